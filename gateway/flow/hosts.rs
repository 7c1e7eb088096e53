//! Hosts that are written with no scheme, and that clients make links of all the same.

use std::{net::Ipv4Addr, ops::Range};

use icu_properties::{
    CodePointMapData,
    props::{GeneralCategory, GeneralCategoryGroup, Script},
    script::ScriptWithExtensions,
};

use super::{Destination, links::is_closing};

/// Browsers take each of these for a dot in a host.
pub(super) const DOTS: [char; 4] = ['.', '。', '．', '｡'];

/// What a name stands in.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Place {
    Text,
    /// The path or fragment of a link.
    UrlPath,
    FilePath,
}

pub(super) fn can_begin_with(c: char) -> bool {
    c.is_alphanumeric() || is_in(GeneralCategoryGroup::Symbol, c)
}

/// How much of the word, from `at`, could be one host.
pub(super) fn name_length(word: &str, at: usize) -> usize {
    let rest = &word[at..];
    let ends = |(offset, c): &(usize, char)| match *c {
        '.' | '-' | '_' => false,
        // Chinese and Japanese put no space after a sentence.
        dot if DOTS.contains(&dot) => {
            rest[..*offset].ends_with(is_east_asian)
                || rest[offset + dot.len_utf8()..].starts_with(is_east_asian)
        }
        c => !can_begin_with(c) && !is_in(GeneralCategoryGroup::Mark, c),
    };
    rest.char_indices().find(ends).map_or(rest.len(), |(offset, _)| offset)
}

/// Where in the word a link begins, if this name has a path or a query, or has `www.` in it.
pub(super) fn link_in(word: &str, name: Range<usize>, place: Place) -> Option<usize> {
    let (before, run, after) = (&word[..name.start], &word[name.clone()], &word[name.end..]);
    let (_, last) = run.trim_end_matches(DOTS).rsplit_once(DOTS)?;
    let is_file = match place {
        Place::Text => false,
        // It may be the next in a list of links.
        Place::UrlPath => !before.ends_with([',', ';', '!']),
        Place::FilePath => before.ends_with('/') && run.is_ascii() && !run.contains(".."),
    };
    if !is_file && leads_on(after) && (is_top_level(last) || ends_in_ip_address(run)) {
        // After an ellipsis, the host starts afresh.
        return Some(name.start + run.trim_end_matches('.').rfind("..").map_or(0, |dots| dots + 2));
    }
    let is_www = |offset: &usize| {
        let is_segment = *offset == 0 && place == Place::UrlPath && before.ends_with('/');
        let (label, rest) = run[*offset..].split_at_checked(3).unwrap_or_default();
        label.eq_ignore_ascii_case("www")
            && rest.strip_prefix(DOTS).is_some_and(|rest| !rest.is_empty() && !rest.starts_with('.'))
            && !run[..*offset].ends_with(|c: char| c.is_ascii_alphanumeric())
            && !is_segment
    };
    let www = name.start + run.char_indices().map(|(offset, _)| offset).find(is_www)?;
    let is_mail_domain =
        before.strip_suffix('@').is_some_and(|it| it.ends_with(|c: char| c.is_ascii_alphanumeric()))
            && run.is_ascii()
            && ends_an_address(after);
    (!is_mail_domain && !is_mailbox(&word[www..])).then_some(www)
}

/// Whether a path or a query follows, after any port.
fn leads_on(after: &str) -> bool {
    let port = after.strip_prefix(':').map(|port| port.trim_start_matches(|c: char| c.is_ascii_digit()));
    // In `see.https://`, the name ends in a scheme.
    let after = port.filter(|_| !after.starts_with("://")).unwrap_or(after);
    after.starts_with('/') || after.starts_with('?') && !after.chars().all(is_closing)
}

fn is_top_level(label: &str) -> bool {
    let is_letter = |c: char| c.is_alphabetic() || is_in(GeneralCategoryGroup::Mark, c);
    label.chars().nth(1).is_some() && label.chars().all(is_letter)
        || label.get(..4).is_some_and(|prefix| prefix.eq_ignore_ascii_case("xn--"))
}

fn ends_in_ip_address(name: &str) -> bool {
    let is_address = |text: &str| text.trim_start_matches(['.', '-', '_']).parse::<Ipv4Addr>().is_ok();
    let ends_in_one = |name: &str| name.rsplit(|c: char| !c.is_ascii()).next().is_some_and(is_address);
    ends_in_one(name) || ends_in_one(&name.replace(DOTS, "."))
}

/// As in `www.smith@example.com`. With another dot, the mailbox is a host to a client that stops at the `@`.
fn is_mailbox(text: &str) -> bool {
    let end = text.find(|c: char| !c.is_ascii_alphanumeric() && !"._+-@".contains(c)).unwrap_or(text.len());
    let (address, after) = text.split_at(end);
    let is_plain = |address| matches!(address, Destination::Address { mailbox, .. } if mailbox.matches('.').count() == 1);
    ends_an_address(after) && Destination::address(address.trim_end_matches('.')).is_some_and(is_plain)
}

/// Whether nothing follows that could make a URL of it.
fn ends_an_address(after: &str) -> bool {
    let rest = after.trim_start_matches(is_closing);
    rest.is_empty() || after.starts_with([',', ';', '"', '<', '>']) && !rest.starts_with(['/', '\\', '#'])
}

/// Never of ASCII, whose symbols are markup.
fn is_in(group: GeneralCategoryGroup, c: char) -> bool {
    !c.is_ascii() && group.contains(CodePointMapData::<GeneralCategory>::new().get(c))
}

fn is_east_asian(c: char) -> bool {
    let scripts = [Script::Han, Script::Hiragana, Script::Katakana];
    c.is_alphabetic() && scripts.into_iter().any(|script| ScriptWithExtensions::new().has_script(c, script))
}
