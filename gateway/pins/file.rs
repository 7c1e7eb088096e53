//! The format of one item's file: indented JSON, with each new version at the end.

use std::{
    fs,
    io::{self, Read},
    path::Path,
    sync::Arc,
};

use bytes::Bytes;
use semver::Version;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::{Pin, PinnedItem, Retirement, SignOff, pin::plain_json};
use crate::{
    config::decode,
    contract::Terms,
    json::{Raw, Text, Value},
    model::{Digest, ItemId, SideEffect, text},
};

const FORMAT: i64 = 1;
const MAX_DEPTH: usize = 1024;
const MAX_FILE_BYTES: u64 = 1 << 30;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Stored<'a> {
    format: i64,
    item: ItemId,
    seal: Digest,
    #[serde(borrow)]
    versions: Vec<StoredPin<'a>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct StoredPin<'a> {
    version: Version,
    side_effect: SideEffect,
    #[serde(borrow)]
    terms: &'a RawValue,
    review: SignOff,
    definition_hash: Digest,
    hash: Digest,
    retired: Option<Retirement>,
    #[serde(borrow)]
    definition: &'a RawValue,
}

pub(super) fn render(item: &PinnedItem) -> String {
    let entry = |pin: &Arc<Pin>| {
        let definition = ("definition", pin.definition.unpacked().into_owned());
        Value::object(pin.record().into_iter().chain(standing(pin)).chain([definition]))
    };
    let file = Value::object([
        ("format", FORMAT.into()),
        ("item", item.id.to_string().into()),
        ("seal", seal(item).to_string().into()),
        ("versions", Value::Array(item.versions.iter().map(entry).collect())),
    ]);
    file.pretty(text::is_hidden) + "\n"
}

/// Reads a file and verifies every hash in it.
pub(super) fn parse(bytes: &[u8]) -> Result<PinnedItem, String> {
    let text = decode(bytes).map_err(|line| format!("line {line} is not UTF-8 text"))?;
    let stored = match serde_json::from_str::<Stored>(&text) {
        Ok(stored) if stored.format == FORMAT => stored,
        _ if is_newer(text.as_bytes(), FORMAT) => {
            return Err("a newer pinwall wrote it; upgrade this one".into());
        }
        _ if text.contains("\n<<<<<<< ") => {
            return Err("it holds a merge conflict; keep one side, then publish the other again".into());
        }
        Ok(stored) => return Err(format!("there is no format {}", stored.format)),
        Err(error) => return Err(format!("it is not a pin file: {error}")),
    };
    let versions = stored.versions.into_iter().map(|pin| verify(&stored.item, pin).map(Arc::new));
    let item = PinnedItem { versions: versions.collect::<Result<_, _>>()?, id: stored.item };
    if item.versions.is_empty() || !item.versions.is_sorted_by(|older, newer| older.version < newer.version) {
        return Err("it must hold at least one version, in ascending order".into());
    }
    if seal(&item) != stored.seal {
        return Err("a version or a retirement was added or taken out: the `seal` does not match".into());
    }
    Ok(item)
}

fn verify(id: &ItemId, stored: StoredPin<'_>) -> Result<Pin, String> {
    let version = stored.version.clone();
    let unreadable = |part: &str, cause: String| format!("cannot read the {part} of {version}: {cause}");
    let terms = strict_value(stored.terms)
        .and_then(|terms| Terms::from_json(&terms).map_err(|error| error.to_string()))
        .map_err(|cause| unreadable("terms", cause))?;
    let definition = strict_value(stored.definition).map_err(|cause| unreadable("definition", cause))?;
    let pin = Pin::new(id, stored.version, definition, stored.side_effect, terms, stored.review);
    if pin.definition_hash != stored.definition_hash {
        return Err(format!("the definition of {version} was edited: it does not match `definition_hash`"));
    }
    if pin.hash != stored.hash {
        return Err(format!(
            "the item, version, class, terms or review of {version} do not match its `hash`"
        ));
    }
    Ok(Pin { retired: stored.retired, ..pin })
}

/// Covers which versions there are and which are retired, as no version's own hash can.
fn seal(item: &PinnedItem) -> Digest {
    let versions = item.versions.iter().map(|pin| Value::object(standing(pin)));
    Digest::of(&Value::Array(versions.collect()).canonical())
}

fn standing(pin: &Pin) -> impl Iterator<Item = (&'static str, Value)> + use<> {
    let retired = pin.retired.as_ref().map(|retirement| ("retired", plain_json(retirement)));
    [("hash", pin.hash.to_string().into())].into_iter().chain(retired)
}

pub(super) fn strict_value(raw: &RawValue) -> Result<Value, String> {
    Text::parse(Bytes::copy_from_slice(raw.get().as_bytes()), MAX_DEPTH)
        .and_then(|text| Value::from_raw(text.raw()))
        .map_err(|error| error.fault.to_string())
}

pub(super) fn is_newer(bytes: &[u8], known: i64) -> bool {
    Raw::salvage(bytes, "format").and_then(Raw::as_i64).is_some_and(|format| format > known)
}

/// Reads a regular file of bounded size, so that a pipe or a device in its place cannot stall us.
pub(super) fn read(path: &Path) -> io::Result<Vec<u8>> {
    let metadata = fs::metadata(path)?;
    if !metadata.is_file() || metadata.len() > MAX_FILE_BYTES {
        return Err(io::Error::other("not a regular file of at most 1 GiB"));
    }
    let mut bytes = Vec::with_capacity(metadata.len() as usize + 1);
    fs::File::open(path)?.take(MAX_FILE_BYTES).read_to_end(&mut bytes)?;
    Ok(bytes)
}
