//! The credentials that the gateway gave an upstream, so that they can be kept out of whatever it says.

use std::{
    borrow::Cow,
    collections::BTreeSet,
    sync::{Arc, OnceLock},
};

use aho_corasick::{AhoCorasick, MatchKind};
use arc_swap::ArcSwapOption;
use base64::{
    Engine,
    engine::general_purpose::{STANDARD_NO_PAD, URL_SAFE_NO_PAD},
};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use url::form_urlencoded;

use crate::{
    config::{Resolved, Template, secrets::certain},
    json::Text,
    model::Digest,
};

/// Shorter values turn up in ordinary text by chance.
const MIN_SECRET_BYTES: usize = 8;
/// Enough for the last few generations of a token.
const PASSING: usize = 12;
const ESCAPED_IN_URLS: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

#[derive(Default)]
pub struct Secrets {
    /// Longest first, so that one which holds another is replaced whole.
    values: Vec<String>,
    /// Each value as it can be spelled inside a JSON string.
    spellings: Vec<String>,
    /// What each value becomes inside Base64 text.
    in_base64: Vec<String>,
    /// Finds all of those in one pass.
    finder: OnceLock<Option<AhoCorasick>>,
    /// Those that come and go during a session, newest first, and the means to find them.
    passing: ArcSwapOption<(Vec<String>, Self)>,
}

impl Secrets {
    pub const REDACTED: &str = "[redacted]";

    /// Notes what is secret in one setting.
    pub(super) fn learn(&mut self, name: &str, template: &Template, resolved: &Resolved) {
        certain::in_setting(name, template, resolved, |secret| self.add(secret));
    }

    /// Calls must not overlap.
    pub(super) fn add_passing(&self, new: &[String]) {
        let earlier = self.passing.load_full();
        let earlier = earlier.iter().flat_map(|earlier| &earlier.0).filter(|value| !new.contains(value));
        let values: Vec<_> = new.iter().chain(earlier).take(PASSING).cloned().collect();
        let mut secrets = Self::default();
        values.iter().for_each(|value| secrets.add(value));
        self.passing.store(Some(Arc::new((values, secrets))));
    }

    pub(super) fn add(&mut self, value: &str) {
        // So do plain words, such as the `postgres` that is many a test database's password.
        let is_word = value.len() < 12 && value.bytes().all(|byte| byte.is_ascii_lowercase());
        if value.len() < MIN_SECRET_BYTES || is_word || self.values.iter().any(|known| known == value) {
            return;
        }
        // An error message often quotes the URL or the form that a credential was sent in.
        let in_url = utf8_percent_encode(value, ESCAPED_IN_URLS).to_string();
        let in_form = form_urlencoded::byte_serialize(value.as_bytes()).collect();
        let (plain, encoded) = (BTreeSet::from([value.to_owned(), in_url, in_form]), in_base64(value));
        for form in plain.iter().chain(&encoded) {
            let quoted = Text::string(form).raw().to_string();
            let usual = &quoted[1..quoted.len() - 1];
            self.spellings.extend([usual.to_owned(), usual.replace('/', "\\/")]);
        }
        self.spellings.dedup();
        self.finder.take();
        self.in_base64.extend(encoded);
        self.values.extend(plain);
        self.values.sort_by_key(|value| std::cmp::Reverse(value.len()));
    }

    pub(super) fn digest(&self) -> Digest {
        Digest::of_parts(&self.values)
    }

    /// A quick look that errs towards yes.
    pub fn may_be_in(&self, json: &[u8]) -> bool {
        // Any character can be written as `\uXXXX`, so an escape of one that is in a secret earns a closer look.
        let escapes_a_part = |at: usize| {
            let digits = json.get(at + 2..at + 6).and_then(|digits| str::from_utf8(digits).ok());
            let unit = digits.and_then(|digits| u16::from_str_radix(digits, 16).ok());
            self.values
                .iter()
                .chain(&self.in_base64)
                .any(|value| value.encode_utf16().any(|part| Some(part) == unit))
        };
        let build =
            || AhoCorasick::builder().match_kind(MatchKind::LeftmostFirst).build(&self.spellings).ok();
        let is_spelled =
            || self.finder.get_or_init(build).as_ref().is_none_or(|finder| finder.is_match(json));
        !self.values.is_empty()
            && (is_spelled() || memchr::memmem::find_iter(json, b"\\u").any(escapes_a_part))
            || self.passing.load().as_ref().is_some_and(|passing| passing.1.may_be_in(json))
    }

    pub fn redact<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let text = self.passing.load().as_ref().map_or(Cow::Borrowed(text), |passing| passing.1.redact(text));
        let text = self.values.iter().fold(text, |text, value| {
            if text.contains(value) { Cow::Owned(text.replace(value, Self::REDACTED)) } else { text }
        });
        // Letters of the same length keep an image or a blob decodable.
        let mask = |encoded: &str| String::from_iter("REDACTED".chars().cycle().take(encoded.len()));
        self.in_base64.iter().fold(text, |text, encoded| {
            if text.contains(encoded) { Cow::Owned(text.replace(encoded, &mask(encoded))) } else { text }
        })
    }
}

/// The characters that the value alone decides, for each place in a group of three bytes at which it can begin.
fn in_base64(value: &str) -> BTreeSet<String> {
    let mut forms = BTreeSet::new();
    for offset in 0..3_usize {
        let shifted = [&[0; 2][..offset], value.as_bytes()].concat();
        let own = (offset * 8).div_ceil(6)..shifted.len() * 8 / 6;
        forms.extend(
            [STANDARD_NO_PAD, URL_SAFE_NO_PAD].map(|code| code.encode(&shifted)[own.clone()].to_owned()),
        );
    }
    forms
}
