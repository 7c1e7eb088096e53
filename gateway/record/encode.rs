//! A record as a line of JSON. It opens with its time, at a fixed width, so that lines sort by it.

use std::{borrow::Cow, fmt::Write as _, io::Write as _, net::IpAddr};

use jiff::{Timestamp, fmt::temporal::DateTimePrinter};
use semver::Version;

use super::{Event, Record, Shown, Worktree};
use crate::{
    json::{Raw, write_string},
    model::{Digest, ItemId, ItemKind, text},
};

/// The length of `{"time":"2026-01-02T03:04:05.678901Z"`.
pub const STAMP_BYTES: usize = 37;

const WORD_BYTES: usize = 512;
const SENTENCE_BYTES: usize = 4096;
const BODY_BYTES: usize = 1 << 20;

/// A record on its way through the store, which adds the ids that it alone knows.
#[derive(Debug, Clone)]
pub struct Encoded(Vec<u8>);

impl Encoded {
    pub fn new(record: &Record) -> Self {
        let mut out = Vec::with_capacity(512);
        write_record(&mut out, record);
        Self(out)
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    pub fn of_call(&self, call_id: &str) -> Self {
        self.extended(|line| line.text("call_id", Some(call_id), WORD_BYTES))
    }

    pub fn approved(&self, approval_id: &str, approver: &str, approver_name: Option<&str>) -> Self {
        self.extended(|line| {
            line.text("approver", Some(approver), WORD_BYTES);
            line.text("approver_name", approver_name, WORD_BYTES);
            line.text("approval_id", Some(approval_id), WORD_BYTES);
        })
    }

    fn extended(&self, add: impl FnOnce(&mut Line<'_>)) -> Self {
        let mut out = Vec::with_capacity(self.0.len() + 64);
        let mut line = Line::reopen(&mut out, &self.0);
        add(&mut line);
        line.close();
        Self(out)
    }
}

pub fn write_record(out: &mut Vec<u8>, record: &Record) {
    let mut line = Line::open(out, record.time.unwrap_or_else(Timestamp::now), record.event.as_str());
    line.text("caller", record.who.caller, WORD_BYTES);
    if let Some(item) = record.item {
        line.item(item);
    } else if let Some(items) = record.items {
        write_string(line.key("item"), &items.to_string());
    }
    if let Some(version) = record.version {
        line.version(version);
    }
    line.digest("pin", record.pin);
    line.text("reviewer", record.reviewer, WORD_BYTES);
    line.digest("code", record.code);
    line.text("subject", record.who.subject, WORD_BYTES);
    line.text("person", record.who.person, WORD_BYTES);
    line.list("groups", Some(record.who.groups).filter(|groups| !groups.is_empty()));
    line.list("scopes", record.scopes);
    line.text("issuer", record.who.issuer, WORD_BYTES);
    line.text("tenant", record.who.tenant, WORD_BYTES);
    line.text("name", record.name, WORD_BYTES);
    line.digest("view", record.view);
    line.digest("args_hash", record.args_hash);
    line.text("outcome", record.outcome, WORD_BYTES);
    line.text("reason", record.reason, SENTENCE_BYTES);
    if let Some((action, hold)) = record.flow {
        line.text("flow", Some(action.as_str()), WORD_BYTES);
        line.text("flow_reason", Some(hold.reason.as_str()), WORD_BYTES);
        // No destination has a comma in it.
        let destinations = Some(hold.destinations.join(", ")).filter(|all| !all.is_empty());
        line.text("destinations", destinations.as_deref(), BODY_BYTES);
    }
    line.text("approver", record.approver, WORD_BYTES);
    line.text("approver_name", record.approver_name, WORD_BYTES);
    line.text("approval_id", record.approval_id, WORD_BYTES);
    line.text("call_id", record.call_id, WORD_BYTES);
    line.text("trace_id", record.trace_id, WORD_BYTES);
    if let Some(source) = record.source {
        write_address(line.key("source"), source);
    }
    if let Some(count) = record.count {
        write_number(line.key("count"), count);
    }
    if let Some(provenance) = record.provenance {
        line.text("commit", provenance.commit.as_deref(), WORD_BYTES);
        line.text("worktree", provenance.worktree.map(Worktree::as_str), WORD_BYTES);
        line.text("worktree_reason", provenance.worktree_reason.as_deref(), SENTENCE_BYTES);
        line.digest("config_hash", provenance.config_hash);
    }
    line.body("arguments", record.arguments);
    line.body("result", record.result);
    line.close();
}

pub fn write_view<'a>(out: &mut Vec<u8>, view: Digest, items: impl Iterator<Item = Shown<'a>>) {
    let mut line = Line::open(out, Timestamp::now(), Event::View.as_str());
    line.digest("view", Some(view));
    line.key("items").push(b'[');
    for (index, shown) in items.enumerate() {
        line.out.extend_from_slice(if index == 0 { b"{\"reviewer\":" } else { b",{\"reviewer\":" });
        write_string(line.out, shown.reviewer);
        line.item(shown.item);
        line.version(shown.version);
        line.digest("pin", Some(shown.pin));
        line.out.push(b'}');
    }
    line.out.push(b']');
    line.close();
}

/// Adds its id to a record from the store's outbox. One that is damaged is kept as text, not dropped.
pub fn write_delivered(out: &mut Vec<u8>, outbox_id: &str, json: &[u8]) {
    let is_a_line = json.starts_with(b"{\"time\":\"")
        && json.ends_with(b"}")
        && memchr::memchr2(b'\n', b'\r', json).is_none()
        && Raw::parse(json).is_ok();
    let mut line = if is_a_line {
        Line::reopen(out, json)
    } else {
        let mut line = Line::open(out, Timestamp::now(), Event::Outage.as_str());
        let reason = format!("unreadable record in the outbox: {}", String::from_utf8_lossy(json));
        line.text("reason", Some(&reason), BODY_BYTES);
        line
    };
    line.text("outbox_id", Some(outbox_id), WORD_BYTES);
    line.close();
}

/// Whether a line is one that [`write_delivered`] made, whose record stays in the outbox until it is logged.
pub fn is_delivered(line: &[u8]) -> bool {
    Raw::parse(line).is_ok_and(|record| record.get("outbox_id").is_some())
}

/// An object being appended to a batch.
struct Line<'a> {
    out: &'a mut Vec<u8>,
    start: usize,
}

impl<'a> Line<'a> {
    fn open(out: &'a mut Vec<u8>, time: Timestamp, event: &str) -> Self {
        const MICROSECONDS: DateTimePrinter = DateTimePrinter::new().precision(Some(6));
        let start = out.len();
        out.extend_from_slice(b"{\"time\":\"");
        let _ = MICROSECONDS.print_timestamp(&time, &mut *out);
        out.extend_from_slice(b"\",\"event\":");
        write_string(out, event);
        Self { out, start }
    }

    fn reopen(out: &'a mut Vec<u8>, closed: &[u8]) -> Self {
        let start = out.len();
        out.extend_from_slice(closed.strip_suffix(b"}").unwrap_or(closed));
        Self { out, start }
    }

    #[inline]
    fn key(&mut self, key: &'static str) -> &mut Vec<u8> {
        self.out.extend_from_slice(b",\"");
        self.out.extend_from_slice(key.as_bytes());
        self.out.extend_from_slice(b"\":");
        self.out
    }

    #[inline]
    fn text(&mut self, key: &'static str, value: Option<&str>, limit: usize) {
        if let Some(value) = value {
            write_string(self.key(key), &text::clip(value, limit));
        }
    }

    #[inline]
    fn list(&mut self, key: &'static str, values: Option<&[String]>) {
        let Some(values) = values else { return };
        let out = self.key(key);
        out.push(b'[');
        for (index, value) in values.iter().enumerate() {
            out.extend((index > 0).then_some(b','));
            write_string(out, value);
        }
        out.push(b']');
    }

    #[inline]
    fn digest(&mut self, key: &'static str, value: Option<Digest>) {
        if let Some(digest) = value {
            write_digest(self.key(key), digest);
        }
    }

    fn item(&mut self, item: &ItemId) {
        let plain = |byte: u8| byte.is_ascii_alphanumeric() | matches!(byte, b'_' | b'-' | b'.');
        let is_plain = |word: &str| !word.is_empty() && word.bytes().all(plain);
        let out = self.key("item");
        if item.kind == ItemKind::Tool && is_plain(&item.upstream) && is_plain(&item.name) {
            for part in ["\"", &item.upstream, "/", &item.name, "\""] {
                out.extend_from_slice(part.as_bytes());
            }
        } else {
            write_string(out, &item.to_string());
        }
    }

    fn version(&mut self, version: &Version) {
        let out = self.key("version");
        if !(version.pre.is_empty() && version.build.is_empty()) {
            return write_string(out, &version.to_string());
        }
        for (before, number) in [(b'"', version.major), (b'.', version.minor), (b'.', version.patch)] {
            out.push(before);
            write_number(out, number);
        }
        out.push(b'"');
    }

    /// A body that is too long is kept as a string of its beginning.
    fn body(&mut self, key: &'static str, value: Option<Raw<'_>>) {
        let Some(bytes) = value.map(Raw::bytes) else { return };
        if bytes.len() > BODY_BYTES {
            return self.text(key, Some(&String::from_utf8_lossy(&bytes[..=BODY_BYTES])), BODY_BYTES);
        }
        write_compact(self.key(key), bytes);
    }

    fn close(self) {
        self.out.push(b'}');
        let line = &self.out[self.start..];
        if !line.is_ascii() {
            let escaped = escape_hidden(&String::from_utf8_lossy(line)).into_owned();
            self.out.truncate(self.start);
            self.out.extend_from_slice(escaped.as_bytes());
        }
    }
}

/// In valid JSON a control character can only be white space between tokens.
fn write_compact(out: &mut Vec<u8>, json: &[u8]) {
    out.extend(json.iter().filter(|byte| **byte >= b' '));
}

/// Nearly every record has one, and `Display` takes several times as long.
fn write_address(out: &mut Vec<u8>, address: IpAddr) {
    let IpAddr::V4(address) = address else { return drop(write!(out, "\"{address}\"")) };
    for (before, octet) in b"\"...".iter().zip(address.octets()) {
        out.push(*before);
        write_number(out, octet.into());
    }
    out.push(b'"');
}

pub fn write_number(out: &mut Vec<u8>, number: u64) {
    out.extend_from_slice(itoa::Buffer::new().format(number).as_bytes());
}

pub fn write_digest(out: &mut Vec<u8>, digest: Digest) {
    let digit = |nibble: u8| nibble + if nibble < 10 { b'0' } else { b'a' - 10 };
    let pairs = digest.as_bytes().map(|byte| [digit(byte >> 4), digit(byte & 15)]);
    out.extend_from_slice(b"\"blake3:");
    out.extend_from_slice(pairs.as_flattened());
    out.push(b'"');
}

/// The same JSON, with nothing in it that a terminal obeys or another tool takes for a line break.
pub fn escape_hidden(json: &str) -> Cow<'_, str> {
    if json.is_ascii() {
        return Cow::Borrowed(json);
    }
    let mut out = String::with_capacity(json.len());
    for c in json.chars() {
        if c.is_ascii() || !text::is_hidden(c) {
            out.push(c);
            continue;
        }
        for unit in c.encode_utf16(&mut [0; 2]) {
            let _ = write!(out, "\\u{unit:04x}");
        }
    }
    Cow::Owned(out)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn read(record: Record) -> Value {
        let line = String::from_utf8(Encoded::new(&record).0).unwrap();
        assert!(!line.contains(|c| c == '\n' || text::is_hidden(c)), "{line:?}");
        assert!(line[STAMP_BYTES..].starts_with(",\"event\":"), "{line}");
        serde_json::from_str(&line).unwrap()
    }

    #[test]
    fn items_versions_and_digests_are_written_as_everywhere_else() {
        let pin = Digest::of(b"pin");
        for (name, version) in [("release", "1.20.3"), ("prompt:\"x\"", "2.0.0-rc.1"), ("", "1.0.0+b")] {
            let item = ItemId::new("pay", ItemKind::Tool, name);
            let parsed = version.parse().unwrap();
            let call = Record::new(Event::Call);
            let line = read(Record { item: Some(&item), version: Some(&parsed), pin: Some(pin), ..call });
            assert_eq!(json!([line["item"], line["version"], line["pin"]]), json!([item, version, pin]));
        }
    }

    #[test]
    fn a_callers_text_stays_one_bounded_field() {
        let name = "x\"}\n{\"event\":\"call\u{2028}\u{202e}\u{e0041}é";
        assert_eq!(read(Record { name: Some(name), ..Record::new(Event::Refusal) })["name"], name);

        let long = "é".repeat(100_000);
        let record = Record { name: Some(&long), trace_id: Some(&long), ..Record::new(Event::Refusal) };
        assert!(Encoded::new(&record).0.len() < 3 * WORD_BYTES);
    }

    #[test]
    fn bodies_are_kept_within_a_bound() {
        let long = format!("\"{}\"", "é".repeat(BODY_BYTES));
        let record = Record {
            arguments: Raw::parse(b"{\r\n\t\"a\": \"b c\"\n}").ok(),
            result: Raw::parse(long.as_bytes()).ok(),
            ..Record::new(Event::Call)
        };
        let line = read(record);
        assert_eq!(line["arguments"], json!({"a": "b c"}));
        assert!(line["result"].as_str().is_some_and(|kept| kept.ends_with('…') && kept.len() < long.len()));
    }

    #[test]
    fn an_outbox_record_gets_its_id_and_an_unreadable_one_is_kept() {
        let delivered = |json: &str| {
            let mut out = Vec::new();
            write_delivered(&mut out, "7", json.as_bytes());
            String::from_utf8(out).unwrap()
        };
        let stored = r#"{"time":"2026-01-02T03:04:05.006Z","event":"send","z":1,"a":2}"#;
        assert_eq!(delivered(stored), stored.replace('}', r#","outbox_id":"7"}"#));
        assert!(!delivered(&stored.replace(":1", ":\n1")).contains('\n'));
        assert!(delivered(&stored.replace(":1", ":")).contains("unreadable record"));
        let kept: Value = serde_json::from_str(&delivered("half\na record")).unwrap();
        assert!(kept["reason"].as_str().unwrap().ends_with("half\na record"));
    }
}
