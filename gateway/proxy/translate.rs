//! Putting a reply into the caller's revision.

use std::sync::LazyLock;

use crate::{
    json::{Members, ObjectWriter, Raw, Text, Value},
    model::Revision,
    wire::{
        RpcError,
        names::{self, code, meta, method},
        text_block,
    },
};

/// How long a client may keep a list without asking again. It is the gateway's own, whatever upstreams say.
const LIST_TTL_MS: i64 = 5_000;

static COMPLETE: LazyLock<Text> = LazyLock::new(|| Text::string("complete"));
static OWN_META: LazyLock<Text> =
    LazyLock::new(|| ObjectWriter::new().object(meta::SERVER, names::introduce).finish());

pub(super) fn for_revision(outcome: &mut Result<Members, RpcError>, revision: Revision, method: &str) {
    match outcome {
        Ok(result) if revision.is_modern() => modern(result, method),
        Ok(result) => legacy(result, revision, method),
        Err(error) => {
            let about_a_resource = matches!(method, method::READ_RESOURCE | method::SUBSCRIBE);
            if !revision.is_modern() && about_a_resource && error.code == code::INVALID_PARAMS {
                error.code = code::RESOURCE_NOT_FOUND;
            }
        }
    }
}

fn modern(result: &mut Members, method: &str) {
    if result.get("resultType").is_none() {
        result.set("resultType", COMPLETE.clone());
        let ttl = match method {
            method::READ_RESOURCE | method::GET_SKILL => Some(0),
            _ => (method.ends_with("/list") || method == method::DISCOVER).then_some(LIST_TTL_MS),
        };
        if let Some(ttl) = ttl {
            result.set("ttlMs", Value::from(ttl).to_text());
            result.set("cacheScope", Text::string("private"));
        }
    }
    let merged = result.get("_meta").and_then(|theirs| {
        Some(Members::of(theirs).with(meta::SERVER, OWN_META.get(meta::SERVER)?).to_text())
    });
    result.set("_meta", merged.unwrap_or_else(|| OWN_META.clone()));
}

fn legacy(result: &mut Members, revision: Revision, method: &str) {
    let field = if method == method::GET_PROMPT { "messages" } else { "content" };
    let unreadable = result.get("structuredContent").is_some_and(|data| !data.raw().is_object());
    if !unreadable && revision >= Revision::V2025_06_18 {
        return;
    }
    let Some(entries) = result.get(field) else { return };
    let downgrade = |entry: Raw<'_>| match entry.get("content").filter(|_| field == "messages") {
        Some(block) => Members::of(&entry.to_text()).with("content", known_block(block, revision)).to_text(),
        None => known_block(entry, revision),
    };
    let mut entries: Vec<Text> = entries.raw().elements().map(downgrade).collect();
    let data = if unreadable {
        result.remove("structuredContent")
    } else {
        result.get("structuredContent").cloned()
    };
    // Servers should repeat their data as text. Where one has not, an older caller would get nothing.
    if let Some(data) = data.filter(|data| data.raw() != Raw::NULL) {
        let canonical = |json: &[u8]| Value::parse(json).ok();
        let repeats = |entry: &Text| {
            entry
                .raw()
                .text_of("text")
                .is_some_and(|text| canonical(text.as_bytes()) == canonical(data.bytes()))
        };
        if entries.is_empty() || unreadable && !entries.iter().any(repeats) {
            entries.push(text_block(&data.raw().to_string()));
        }
    }
    result.set(field, Text::array(entries.iter().map(Text::raw)));
}

/// The block, or text in place of one that the revision does not have.
fn known_block(block: Raw<'_>, revision: Revision) -> Text {
    let field = |key| block.text_of(key).unwrap_or_default();
    match &*field("type") {
        "resource_link" if revision < Revision::V2025_06_18 => {
            text_block(&format!("Resource {}: {}", field("name"), field("uri")))
        }
        "audio" if revision < Revision::V2025_03_26 => {
            text_block("[Audio, which this client's protocol revision cannot carry]")
        }
        _ => block.to_text(),
    }
}
