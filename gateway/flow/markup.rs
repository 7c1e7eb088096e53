//! What HTML, CSS and Markdown mark as the target of a link, from its first character to its last.

use super::links::WEB_SCHEMES;

pub(super) fn targets(text: &str) -> impl Iterator<Item = &str> {
    let marks = memchr::memchr3_iter(b'"', b'\'', b'<', text.as_bytes());
    let signs = memchr::memchr3_iter(b'(', b':', b'=', text.as_bytes());
    marks.filter_map(|at| enclosed(text, at)).chain(signs.filter_map(|at| bare(text, at)))
}

/// Between quotes or angle brackets, of which the first is at `at`.
fn enclosed(text: &str, at: usize) -> Option<&str> {
    let (before, opening, rest) = (text[..at].trim_end(), char::from(text.as_bytes()[at]), &text[at + 1..]);
    let end = match opening {
        '<' if before.ends_with(['(', ':']) => {
            rest.match_indices(['<', '>']).map(|(at, _)| at).find(|at| !rest[..*at].ends_with('\\'))
        }
        // An autolink, to which Slack adds a label after a bar.
        '<' if may_be_link(rest) => rest.find(|c: char| c.is_whitespace() || "<>|".contains(c)),
        '"' | '\'' if before.ends_with(['=', '(']) => rest.find(opening),
        _ => return None,
    };
    Some(&rest[..end.unwrap_or(rest.len())])
}

/// After `](`, `url(`, `]:` or an attribute's `=`, whose last character is at `at`.
fn bare(text: &str, at: usize) -> Option<&str> {
    let (before, rest) = (&text[..at], Some(text[at + 1..].trim_start()).filter(|rest| may_be_link(rest))?);
    let after_url =
        before.split_at_checked(at.saturating_sub(3)).filter(|it| it.1.eq_ignore_ascii_case("url"));
    // As in `<meta content="0; url=…">`, where the attribute's own quote ends it.
    let is_refresh = |(head, _): (&str, &str)| {
        head.trim_end().strip_suffix([';', ',']).is_some_and(|it| it.ends_with(|c: char| c.is_ascii_digit()))
    };
    let is_in_query = || {
        before.trim_end_matches(|c: char| c.is_alphanumeric() || "_-".contains(c)).ends_with(['?', '&', ';'])
    };
    let mut open = 0_usize;
    let closes = |c: char| {
        open += usize::from(c == '(');
        c.is_ascii_whitespace() || c == ')' && open.checked_sub(1).map(|left| open = left).is_none()
    };
    let end = match text.as_bytes()[at] {
        b'(' if before.ends_with(']') || after_url.is_some() => rest.find(closes),
        b':' if before.ends_with(']') => rest.find(|c: char| c.is_ascii_whitespace()),
        b'=' if after_url.is_some_and(is_refresh) => rest.find(['"', '\'']),
        b'=' if !is_in_query() => rest.find(|c: char| c.is_ascii_whitespace() || c == '>'),
        _ => return None,
    };
    Some(&rest[..end.unwrap_or(rest.len())])
}

/// Whether it begins as a web address does, up to its first escape.
fn may_be_link(text: &str) -> bool {
    let (letters, rest) = text.split_at(text.bytes().take(6).take_while(u8::is_ascii_alphabetic).count());
    let begins =
        |scheme: &&str| scheme.get(..letters.len()).is_some_and(|it| it.eq_ignore_ascii_case(letters));
    let separators = [":/", "//", ":&", "/&", "&#", "&sol;", "&colon;", ":\\", "\\:", "\\/", "/\\"];
    WEB_SCHEMES.iter().any(begins) && separators.iter().any(|start| rest.starts_with(start))
}
