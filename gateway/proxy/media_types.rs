//! `Content-Type` and `Accept`.

use http::{
    HeaderMap, HeaderValue, StatusCode,
    header::{ACCEPT, CONTENT_TYPE},
};

use super::HttpError;
use crate::wire::headers;

/// The forms in which a client takes its answer.
#[derive(Clone, Copy)]
pub(super) struct Accepted {
    pub json: bool,
    pub events: bool,
}

pub(super) fn check(sent: &HeaderMap) -> Result<Accepted, HttpError> {
    let is_json = |value: &HeaderValue| {
        value == headers::JSON
            || value.to_str().is_ok_and(|found| essence(found).eq_ignore_ascii_case(headers::JSON))
    };
    if !sent.get(CONTENT_TYPE).is_some_and(is_json) {
        return Err(HttpError::new(
            StatusCode::UNSUPPORTED_MEDIA_TYPE,
            "Content-Type must be application/json",
        ));
    }
    let accepted = accepted(sent);
    if !accepted.json && !accepted.events {
        return Err(HttpError::new(
            StatusCode::NOT_ACCEPTABLE,
            "Accept must list application/json or text/event-stream",
        ));
    }
    Ok(accepted)
}

pub(super) fn accepted(sent: &HeaderMap) -> Accepted {
    if sent.get(ACCEPT).is_none_or(|list| list == headers::JSON_OR_EVENT_STREAM) {
        return Accepted { json: true, events: true };
    }
    Accepted { json: lists(sent, headers::JSON), events: lists(sent, headers::EVENT_STREAM) }
}

fn lists(sent: &HeaderMap, media_type: &str) -> bool {
    let covers = |range: &str| {
        range.eq_ignore_ascii_case(media_type)
            || range == "*/*"
            || range.strip_suffix('*').is_some_and(|kind| media_type.starts_with(kind))
    };
    let mut ranges =
        sent.get_all(ACCEPT).iter().filter_map(|value| value.to_str().ok()).flat_map(|list| list.split(','));
    ranges.any(|range| covers(essence(range)))
}

fn essence(media_type: &str) -> &str {
    media_type.split(';').next().unwrap_or_default().trim_ascii()
}
