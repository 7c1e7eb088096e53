//! Links in text, in the forms that a mail or chat client would show as one, or load by itself.
//!
//! Clients disagree on where a link ends, and libraries that find links each make one choice and pass over what
//! is malformed. Here a text is read in several ways, and every reading must lead to a trusted place. Each
//! candidate still goes to the URL parser.

use std::borrow::Cow;

use url::Host;

use super::{
    Destination,
    destination::Location,
    hosts::{self, Place},
    markup,
};
use crate::model::text::is_hidden;

/// How often a word's escapes are resolved: a link may be in a link, in HTML, in JSON.
const MAX_DECODINGS: usize = 4;
/// The text that one call's links may add up to. Links can overlap, so without it the search is quadratic.
const MAX_LINK_BYTES: usize = 16 << 20;
const MIN_COST: usize = 64;
const MAX_SCHEME_BYTES: usize = 40;
/// Browsers take any number of slashes after these.
pub(super) const WEB_SCHEMES: [&str; 5] = ["http", "https", "ftp", "ws", "wss"];
const SLASHES: [char; 2] = ['/', '\\'];

pub(super) struct Link<'a> {
    pub text: &'a str,
    /// `None` if clients could differ on where it leads.
    pub destination: Option<Destination>,
}

pub(super) struct Search<F> {
    found: F,
    /// `None` once it is used up, which has been reported as an unclear link.
    budget: Option<usize>,
}

pub(super) fn is_in(text: &str) -> bool {
    let mut has_link = false;
    Search::new(|_: Link<'_>| has_link = true).text(text);
    has_link
}

pub(super) fn is_on_web(link: &str) -> bool {
    link.split_once(':').is_some_and(|(scheme, _)| is_web_scheme(scheme))
}

impl<F: FnMut(Link<'_>)> Search<F> {
    pub fn new(found: F) -> Self {
        Self { found, budget: Some(MAX_LINK_BYTES) }
    }

    pub fn text(&mut self, text: &str) {
        for word in text.split([' ', '\t', '\n', '\r']) {
            self.readings(word);
        }
        self.targets(text, Self::readings);
    }

    /// Markup says where a link ends, so no punctuation is cut from it. White space does not end it either, and
    /// browsers drop line breaks and tabs there. Such a target is no word, and is given to `spaced`.
    fn targets(&mut self, text: &str, spaced: fn(&mut Self, &str)) {
        for written in markup::targets(text) {
            if self.budget.is_none() {
                return;
            }
            let target = written.replace(['\t', '\n', '\r'], "");
            let plain = decoded(&target);
            let plain = plain.as_deref().unwrap_or(&target).trim();
            self.spend_exactly(written.len());
            if !plain.starts_with(SLASHES) && !is_on_web(plain) {
                continue;
            }
            if written.contains([' ', '\t', '\n', '\r']) {
                spaced(self, &target);
            }
            let text = &[if plain.starts_with("//") { "https:" } else { "" }, plain].concat();
            // One that does not parse differs from its words in the host, which is judged with them.
            if let Some(url) = Location::parse(text) {
                self.report(Link { text, destination: Some(Destination::Url(url)) }, 0);
            }
        }
    }

    /// As it stands, and after each round of decoding.
    fn readings(&mut self, word: &str) {
        if !word.contains(|c| matches!(c, ':' | '/' | '\\' | '&' | '%') || hosts::DOTS.contains(&c)) {
            return;
        }
        let mut word = Cow::Borrowed(word);
        self.word(&word);
        for _ in 0..MAX_DECODINGS {
            let Some(plainer) = decoded(&word) else { return };
            self.word(&plainer);
            self.targets(&plainer, |_, _| {});
            word = plainer.into();
        }
    }

    fn word(&mut self, word: &str) {
        let climbs = word.contains("/..") || word.contains("\\..");
        // A file's name in the path of a link is no host.
        let (mut at, mut path_end, file_end) = (0, 0, file_path_end(word));
        while let Some(next) = word[at..].chars().next().filter(|_| self.budget.is_some()) {
            let (start, length) = match next {
                ':' => (after_scheme(word, at), 1),
                '/' | '\\' => after_slashes(word, at),
                _ if hosts::can_begin_with(next) => {
                    let end = at + hosts::name_length(word, at);
                    let place = match (end <= path_end, end <= file_end) {
                        (true, _) => Place::UrlPath,
                        (_, true) => Place::FilePath,
                        _ => Place::Text,
                    };
                    let host = hosts::link_in(word, at..end, place);
                    (host.map(|host| Start::Host { scheme: "https", host }), end - at)
                }
                _ => (None, next.len_utf8()),
            };
            at = match start {
                None => at + length,
                Some(Start::Unclear { from }) => {
                    self.report(Link { text: extent(&word[from..]), destination: None }, 0);
                    at + length
                }
                Some(Start::Mail { address }) => address + self.mail(&word[address..]),
                Some(Start::Host { scheme, host }) => {
                    let end = host + self.url(scheme, &word[host..], climbs);
                    if end >= path_end {
                        path_end = end + path_length(&word[end..]);
                    }
                    end.max(at + next.len_utf8())
                }
            };
        }
    }

    /// `rest` begins with the host. Returns how much of it is the host and port.
    fn url(&mut self, scheme: &str, rest: &str, climbs: bool) -> usize {
        let authority = &rest[..rest.find(['/', '?', '#']).unwrap_or(rest.len())];
        let (host, tail) = authority.split_at(host_length(authority));
        let whole = extent(rest);
        let written = if tail.is_empty() { whole } else { host.trim_end_matches(is_closing) };
        let is_clear = !authority.contains('@') && ends_a_host(tail);
        if is_clear && written.is_empty() {
            self.spend(authority.len());
            return host.len();
        }
        let text = format!("{scheme}://{}", if is_clear { written } else { authority });
        let location = is_clear.then(|| Location::parse(&text)).flatten();
        let location = location.map(|url| if climbs { Location { path: None, ..url } } else { url });
        self.report(
            Link { text: &text, destination: location.map(Destination::Url) },
            authority.len() + whole.len(),
        );
        host.len()
    }

    /// `rest` follows `mailto:`. Returns how much of it is the address.
    fn mail(&mut self, rest: &str) -> usize {
        let text = extent(rest);
        let (address, fields) = text.split_once('?').unwrap_or((text, ""));
        if text.contains('@') {
            let destination = Destination::address(address).filter(|_| !fields.contains('@'));
            self.report(Link { text, destination }, 0);
            return address.len();
        }
        self.spend(text.len());
        0
    }

    fn report(&mut self, link: Link<'_>, searched: usize) {
        self.spend(searched.max(link.text.len()));
        (self.found)(link);
    }

    fn spend(&mut self, bytes: usize) {
        self.spend_exactly(bytes.max(MIN_COST));
    }

    fn spend_exactly(&mut self, bytes: usize) {
        self.budget = self.budget.and_then(|left| left.checked_sub(bytes));
        if self.budget.is_none() {
            (self.found)(Link { text: "more links than can be checked", destination: None });
        }
    }
}

/// How a link begins. The numbers are positions in its word.
enum Start<'a> {
    Host { scheme: &'a str, host: usize },
    Mail { address: usize },
    Unclear { from: usize },
}

fn after_scheme(word: &str, colon: usize) -> Option<Start<'_>> {
    let is_in_scheme = |byte: &u8| byte.is_ascii_alphanumeric() || *byte == b'+';
    let run = word[..colon].bytes().rev().take(MAX_SCHEME_BYTES).take_while(is_in_scheme).count();
    let escape = if word[..colon - run].ends_with('%') { run.min(2) } else { 0 };
    let scheme = word[colon - run + escape..colon].trim_start_matches(|c: char| !c.is_ascii_alphabetic());
    let rest = &word[colon + 1..];
    let target = rest.trim_start_matches(SLASHES);
    let has_two_slashes = rest.starts_with("//") && rest.len() - target.len() == 2;
    if scheme.eq_ignore_ascii_case("mailto") {
        Some(Start::Mail { address: colon + 1 })
    } else if has_two_slashes && !scheme.is_empty() {
        Some(Start::Host { scheme, host: colon + 3 })
    } else {
        let has_target = target.starts_with(|c: char| !c.is_whitespace() && !is_closing(c) && c != '<');
        (has_target && is_web_scheme(scheme)).then_some(Start::Unclear { from: colon - scheme.len() })
    }
}

/// A link that takes its page's scheme, or a Windows share. Comments in code and Base64 have two slashes as
/// well, so the host must look like one. Also returns how many slashes there are.
fn after_slashes(word: &str, at: usize) -> (Option<Start<'_>>, usize) {
    let target = word[at..].trim_start_matches(SLASHES);
    let slashes = word.len() - at - target.len();
    if slashes < 2 || word[..at].ends_with(|c: char| c.is_ascii_alphanumeric() || c == '+') {
        return (None, slashes);
    }
    let host = target.split(['/', '\\', '?', '#', '<', '>']).next().unwrap_or_default();
    let host = host.trim_end_matches(is_closing);
    // Browsers read a plain number as an IPv4 address. A small one leads nowhere, and is likelier a divisor.
    let is_address = || {
        let number =
            host.split(is_closing).next().filter(|it| !it.starts_with(|c: char| c.is_ascii_alphabetic()));
        matches!(number.map(Host::parse), Some(Ok(Host::Ipv4(address))) if address.octets()[0] != 0)
    };
    let is_host = host.contains(['.', '。', '．', '｡', '%', '@', '[']) || is_address();
    let start = match &word[at..at + slashes] {
        "//" => Start::Host { scheme: "https", host: at + 2 },
        _ => Start::Unclear { from: at },
    };
    (is_host.then_some(start), slashes)
}

fn host_length(authority: &str) -> usize {
    let name = match authority.strip_prefix('[') {
        Some(address) => address.find(']').map_or(0, |end| end + 2),
        None => {
            authority.bytes().take_while(|byte| byte.is_ascii_alphanumeric() || b".-_".contains(byte)).count()
        }
    };
    let digits =
        authority[name..].strip_prefix(':').map(|port| port.bytes().take_while(u8::is_ascii_digit).count());
    name + digits.filter(|digits| *digits > 0).map_or(0, |digits| digits + 1)
}

/// Whether a client that reads on into the tail still reaches no other host. Browsers allow quotes and
/// brackets in a host, but no top-level domain has one, and what follows a colon can only be a port.
fn ends_a_host(tail: &str) -> bool {
    let tail = tail.split(|c: char| c.is_whitespace() || "<>|]".contains(c)).next().unwrap_or_default();
    let tail = tail.trim_end_matches(is_closing);
    let is_inert = |c: char| c.is_ascii() && !matches!(c, '.' | '%' | '&');
    tail.is_empty()
        || tail
            .strip_prefix(['"', '\'', '`', ')', ',', ';', '*', '\\', '—'])
            .is_some_and(|rest| rest.chars().take_while(|c| *c != ':').all(is_inert))
}

/// The link at the start of the text, as most clients would cut it.
fn extent(text: &str) -> &str {
    let ends =
        |(at, c): &(usize, char)| c.is_whitespace() || "<>\"|`".contains(*c) || text[*at..].starts_with("](");
    let link = &text[..text.char_indices().find(ends).map_or(text.len(), |(at, _)| at)];
    let trimmed = link.trim_end_matches(is_closing);
    // The bracket of an IPv6 address is part of it.
    link.find(']')
        .filter(|end| link.starts_with('[') && *end >= trimmed.len())
        .map_or(trimmed, |end| &link[..=end])
}

/// How much of the text every client takes for the path and fragment of the link before it.
fn path_length(text: &str) -> usize {
    let mut open = 0_usize;
    let ends = |c: char| match c {
        '(' => {
            open += 1;
            false
        }
        ')' => open.checked_sub(1).map(|left| open = left).is_none(),
        _ => !(c.is_ascii_alphanumeric() || "/.-_~%+@=:,;!#".contains(c) || c.is_alphabetic()),
    };
    if text.starts_with(['/', '#']) { text.find(ends).unwrap_or(text.len()) } else { 0 }
}

/// Where the path of a file ends, if the word begins with one.
fn file_path_end(word: &str) -> usize {
    let path = word.trim_start_matches(['"', '\'', '`', '(', '[']);
    let is_path = path.strip_prefix('/').is_some_and(|rest| !rest.starts_with(SLASHES));
    if is_path { word.len() - path.len() + path_length(path) } else { 0 }
}

/// Punctuation that follows a link in a sentence or in markup.
pub(super) fn is_closing(c: char) -> bool {
    ".,;:!?)]}>\"'`*_~”’»…。，、！？）」".contains(c)
}

fn is_web_scheme(scheme: &str) -> bool {
    WEB_SCHEMES.iter().any(|web| scheme.eq_ignore_ascii_case(web))
}

/// With one layer of entities, backslash escapes and percent escapes resolved, and without invisible
/// characters. `None` if that changes nothing.
fn decoded(word: &str) -> Option<String> {
    if !word.contains(|c| matches!(c, '&' | '%' | '\\') || is_hidden(c)) {
        return None;
    }
    let unescaped = htmlize::unescape(word);
    let (mut plain, mut rest) = (String::with_capacity(word.len()), &*unescaped);
    while let Some(next) = rest.chars().next() {
        let (meant, length) = escape_at(rest).unwrap_or((next, next.len_utf8()));
        if !is_hidden(meant) && !matches!(meant, '\t' | '\n') {
            plain.push(meant);
        }
        rest = &rest[length..];
    }
    (plain != word).then_some(plain)
}

/// The character that the text begins with an escape for, and the escape's length. Of percent escapes, only
/// those count that can spell a link: the others would cut up the path that they stand in.
fn escape_at(text: &str) -> Option<(char, usize)> {
    let code = |digits: Option<&str>| char::from_u32(u32::from_str_radix(digits?, 16).ok()?);
    match text.as_bytes() {
        [b'%', ..] => {
            let meant = code(text.get(1..3))?;
            (meant.is_ascii_alphanumeric() || ":/?.\\%@=&".contains(meant)).then_some((meant, 3))
        }
        [b'\\', b'u', ..] => Some((code(text.get(2..6))?, 6)),
        [b'\\', mark, ..] if mark.is_ascii_punctuation() => Some((char::from(*mark), 2)),
        _ => None,
    }
}
