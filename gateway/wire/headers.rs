//! The `Mcp-*` headers, which repeat parts of the body for load balancers.

use std::borrow::Cow;

use base64::{Engine, engine::general_purpose::STANDARD};
use http::{HeaderMap, HeaderName, HeaderValue};

use crate::json::{Kind, Raw};

pub static VERSION: HeaderName = HeaderName::from_static("mcp-protocol-version");
pub static METHOD: HeaderName = HeaderName::from_static("mcp-method");
pub static NAME: HeaderName = HeaderName::from_static("mcp-name");
pub static SESSION: HeaderName = HeaderName::from_static("mcp-session-id");
pub static LAST_EVENT_ID: HeaderName = HeaderName::from_static("last-event-id");
pub static IDEMPOTENCY_KEY: HeaderName = HeaderName::from_static("idempotency-key");
pub static TRACEPARENT: HeaderName = HeaderName::from_static("traceparent");
pub static TRACESTATE: HeaderName = HeaderName::from_static("tracestate");

pub const JSON: &str = "application/json";
pub const JSON_OR_EVENT_STREAM: &str = "application/json, text/event-stream";
pub const EVENT_STREAM: &str = "text/event-stream";

pub fn param_name(suffix: &str) -> Option<HeaderName> {
    format!("mcp-param-{suffix}").parse().ok()
}

/// Text as it is where that is safe, and otherwise as `=?base64?…?=`.
pub fn encode(text: &str) -> HeaderValue {
    let printable = text.bytes().all(|byte| matches!(byte, b' '..=b'~'));
    let plain = printable && text.trim_ascii() == text && encoded_part(text).is_none();
    let value =
        if plain { Cow::Borrowed(text) } else { format!("=?base64?{}?=", STANDARD.encode(text)).into() };
    // Either form is printable ASCII, which a header always takes.
    HeaderValue::from_str(&value).unwrap_or(HeaderValue::from_static(""))
}

pub fn decode(value: &HeaderValue) -> Option<Cow<'_, str>> {
    let text = value.to_str().ok()?;
    match encoded_part(text) {
        Some(encoded) => String::from_utf8(STANDARD.decode(encoded).ok()?).ok().map(Cow::Owned),
        None => Some(Cow::Borrowed(text)),
    }
}

fn encoded_part(text: &str) -> Option<&str> {
    text.strip_prefix("=?base64?")?.strip_suffix("?=")
}

/// The header's value, unless it is missing or repeated: two readers might each take another one.
pub fn only<'a>(headers: &'a HeaderMap, name: &HeaderName) -> Option<&'a HeaderValue> {
    let mut values = headers.get_all(name).into_iter();
    values.next().filter(|_| values.next().is_none())
}

/// How an argument reads in a header. `None` for values that no header carries.
pub fn param_text(argument: Raw<'_>) -> Option<Cow<'_, str>> {
    match argument.kind() {
        Kind::String => argument.as_str(),
        Kind::Bool | Kind::Number => str::from_utf8(argument.bytes()).ok().map(Cow::Borrowed),
        Kind::Null | Kind::Array | Kind::Object => None,
    }
}

/// Whether the header says what the argument says, or both say nothing.
pub fn mirrors(headers: &HeaderMap, name: &HeaderName, argument: Option<Raw<'_>>) -> bool {
    let Some(expected) = argument.and_then(param_text) else { return !headers.contains_key(name) };
    let Some(found) = only(headers, name).and_then(decode) else { return false };
    let whole = |number: &'_ str| match number.split_once('.') {
        Some((whole, zeros)) if zeros.bytes().all(|digit| digit == b'0') => whole.to_owned(),
        _ => number.to_owned(),
    };
    found == expected || argument.map(Raw::kind) == Some(Kind::Number) && whole(&found) == whole(&expected)
}
