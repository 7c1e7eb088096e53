//! Settings as they may be shown.

use super::{is_secret, is_secret_name};

pub const HIDDEN: &str = "(hidden)";

/// The text if it only says where a secret comes from, as `Bearer ${TOKEN}` does.
pub fn only_references(text: &str) -> &str {
    let reference = text.strip_prefix("Bearer ").or(text.strip_prefix("Basic ")).unwrap_or(text);
    let name = reference.strip_prefix("${").and_then(|rest| rest.strip_suffix('}'));
    if name.is_some_and(|name| !name.contains('}') && !name.contains(":-")) { text } else { HIDDEN }
}

/// An address or an argument, without a URL's credentials and query or anything that looks like a token.
pub fn plain_part(text: &str) -> String {
    if let Some((scheme, rest)) = text.split_once("://") {
        let (place, query) = rest.split_at(rest.find(['?', '#']).unwrap_or(rest.len()));
        let (authority, path) = place.split_at(place.find('/').unwrap_or(place.len()));
        let host =
            authority.rsplit_once('@').map_or(authority.into(), |(_, host)| format!("{HIDDEN}@{host}"));
        let query = if query.is_empty() { String::new() } else { format!("?{HIDDEN}") };
        return format!("{}://{host}{}{query}", plain_part(scheme), without_tokens(path));
    }
    match text.find(['=', ':', ' ']).map(|at| text.split_at(at + 1)) {
        Some((name, value)) if is_secret_name(name) => {
            format!("{name}{}", only_references(value.trim_start()))
        }
        Some((name, value)) if name.ends_with(' ') => without_tokens(name) + &plain_part(value),
        _ => without_tokens(text),
    }
}

fn without_tokens(text: &str) -> String {
    let hide = |piece: &str| {
        let word = piece.trim_end_matches(is_separator);
        if is_secret("", word) { piece.replacen(word, HIDDEN, 1) } else { piece.to_owned() }
    };
    text.split_inclusive(is_separator).map(hide).collect()
}

fn is_separator(c: char) -> bool {
    !c.is_alphanumeric() && !matches!(c, '_' | '-' | '+' | '%')
}
