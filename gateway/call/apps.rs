//! Keeping MCP apps out of results. A host runs such a page, and no reviewer has seen it.

use std::sync::LazyLock;

use regex_automata::meta::Regex;

use crate::{
    contract::is_app,
    json::{Members, Raw, Text},
};

const LISTS: [&str; 3] = ["content", "messages", "contents"];

/// The key `uri`, or an escape for one of its letters. Most results have neither, and need not be read.
static URI_KEY: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(r#"(?i-u)uri"|\\u00[4-7][259]"#).ok());

/// Drops the blocks of a tool's result, the messages of a prompt and the contents of a resource that embed or
/// link to an app.
pub(super) fn strip(result: &mut Members) {
    // A parser that ignores letter case would take `Content` for the list.
    result.retain(|key| LISTS.iter().all(|list| key == *list || !key.eq_ignore_ascii_case(list)));
    for list in LISTS {
        let Some(entries) = result.get(list) else { continue };
        if may_have_uri(entries) && entries.raw().elements().any(holds_app) {
            let kept = Text::array(entries.raw().elements().filter(|entry| !holds_app(*entry)));
            result.set(list, kept);
        }
    }
}

fn may_have_uri(json: &Text) -> bool {
    URI_KEY.as_ref().is_none_or(|key| json.around_long_strings().any(|piece| key.is_match(piece)))
}

/// Some JSON libraries match keys in any letter case.
fn holds_app(entry: Raw<'_>) -> bool {
    entry.members().any(|(key, value)| match &*key.to_ascii_lowercase() {
        "uri" => value.as_str_lossy().is_some_and(|uri| is_app(&uri)),
        "mimetype" => value.as_str_lossy().is_some_and(|media_type| is_app_type(&media_type)),
        "resource" | "content" => holds_app(value),
        _ => false,
    })
}

fn is_app_type(media_type: &str) -> bool {
    let media_type = media_type.to_ascii_lowercase();
    media_type.contains("mcp-app") || media_type.contains("+skybridge")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_is_found_beside_long_strings() {
        let long = "x".repeat(5_000);
        let has_uri = |key: &str| {
            let json = format!(r#"[{{"a":"{long}","{key}":"{long}"}}]"#);
            may_have_uri(&Text::parse(json.into(), 8).unwrap())
        };
        assert_eq!(
            ["uri", r"\u0075\u0072\u0069", r"\u0055ri", "url"].map(has_uri),
            [true, true, true, false]
        );
    }
}
