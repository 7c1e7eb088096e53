//! Keeping other people's text visible and inert.

use std::{borrow::Cow, fmt::Write};

use icu_properties::{CodePointSetData, props::DefaultIgnorableCodePoint};

/// Claude Code cuts a tool's description, and a server's instructions, here.
pub const MAX_DESCRIPTION_CHARS: usize = 2048;

/// Whether a reader could miss the character, or a terminal obey it. Line feeds and tabs are neither.
pub fn is_hidden(c: char) -> bool {
    match c {
        '\n' | '\t' | ' '..='~' => false,
        '\u{2028}' | '\u{2029}' | '\u{fff9}'..='\u{fffb}' => true,
        _ => c.is_control() || CodePointSetData::new::<DefaultIgnorableCodePoint>().contains(c),
    }
}

/// Spells hidden characters as `\u{…}`, and keeps line breaks.
pub fn visible(text: &str) -> Cow<'_, str> {
    escape(text, is_hidden)
}

/// Like [`visible`], for text that must stay on one line.
pub fn one_line(text: &str) -> Cow<'_, str> {
    escape(text, |c| matches!(c, '\n' | '\t') || is_hidden(c))
}

fn escape(text: &str, needs_escape: impl Fn(char) -> bool) -> Cow<'_, str> {
    if !text.contains(&needs_escape) {
        return Cow::Borrowed(text);
    }
    let mut out = String::with_capacity(text.len() + 16);
    for c in text.chars() {
        if needs_escape(c) {
            let _ = write!(out, "{}", c.escape_default());
        } else {
            out.push(c);
        }
    }
    Cow::Owned(out)
}

/// At most `bytes` of the text, with an ellipsis where it was cut.
pub fn clip(text: &str, bytes: usize) -> Cow<'_, str> {
    if text.len() <= bytes {
        return Cow::Borrowed(text);
    }
    Cow::Owned(format!("{}…", &text[..text.floor_char_boundary(bytes)]))
}

/// Quotes one word of a command that we suggest, so that pasting it runs nothing else.
pub fn shell_word(word: &str) -> String {
    let plain = |c: char| c.is_ascii_alphanumeric() || "_-./:@=+,".contains(c);
    if !word.is_empty() && word.chars().all(plain) {
        return word.to_owned();
    }
    if one_line(word) == word {
        return format!("'{}'", word.replace('\'', r"'\''"));
    }
    let bytes = word
        .bytes()
        .map(|byte| if plain(byte.into()) { char::from(byte).into() } else { format!("\\x{byte:02x}") });
    format!("$'{}'", bytes.collect::<String>())
}

/// The candidate that `word` is most likely a slip for.
pub fn nearest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let scored = candidates.into_iter().map(|candidate| (strsim::jaro_winkler(word, candidate), candidate));
    scored
        .filter(|(score, _)| *score > 0.7)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, candidate)| candidate)
}

/// The end of a message that offers the nearest candidate, or nothing.
pub fn did_you_mean<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> String {
    let candidates: Vec<_> = candidates.into_iter().collect();
    let respelt = candidates.iter().copied().find(|candidate| fold(candidate) == fold(word));
    let meant = respelt.or_else(|| nearest(word, candidates));
    meant.map(|meant| format!("; did you mean `{}`?", one_line(&clip(meant, 120)))).unwrap_or_default()
}

/// A name without letter case, spaces and punctuation, in which people differ when they write it.
pub fn fold(name: &str) -> String {
    name.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

/// A person's name as it is compared.
pub fn lower_name(name: &str) -> String {
    name.trim().chars().flat_map(char::to_lowercase).collect()
}

/// Whether two names of people are the same in any letter case.
pub fn is_same_name(one: &str, other: &str) -> bool {
    let [one, other] = [one, other].map(|name| name.trim().chars().flat_map(char::to_lowercase));
    one.eq(other)
}

/// Whether two names fold alike, or are long enough to be one slip of the keyboard apart.
pub fn is_near(one: &str, other: &str) -> bool {
    let (one, other) = (fold(one), fold(other));
    one == other
        || one.len().min(other.len()) >= 4
            && one.len().abs_diff(other.len()) <= 1
            && strsim::osa_distance(&one, &other) == 1
}

/// The words of prose or of an identifier: `getHTTPStatus_code` is `get`, `HTTP`, `Status` and `code`.
pub fn split_words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric()).flat_map(|mut rest| {
        std::iter::from_fn(move || {
            let mut pairs = rest.chars().zip(rest.char_indices().skip(1));
            let hump = pairs.find(|&(before, (at, c))| {
                // One small letter after capitals is an ending, as in `URLs`.
                let opens_word =
                    || rest[at..].chars().skip(1).take(2).filter(|c| c.is_lowercase()).count() == 2;
                c.is_uppercase() && (before.is_lowercase() || opens_word())
            });
            let word;
            (word, rest) = rest.split_at(hump.map_or(rest.len(), |(_, (at, _))| at));
            (!word.is_empty()).then_some(word)
        })
    })
}

/// An error with what caused it, for crates that leave the cause out of their message.
pub fn with_causes(error: &dyn std::error::Error) -> String {
    let causes = std::iter::successors(error.source(), |cause| cause.source());
    causes.fold(error.to_string(), |all, cause| format!("{all}: {cause}"))
}

/// A rough count of the tokens that this many bytes of JSON cost a model.
pub fn estimate_tokens(bytes: usize) -> usize {
    bytes.div_ceil(4)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hidden_characters_are_spelled_out() {
        assert_eq!(visible("é\u{202e}\x1b[2J\n\u{e0041}"), "é\\u{202e}\\u{1b}[2J\n\\u{e0041}");
        assert_eq!(one_line("a\r\nb"), "a\\r\\nb");
    }

    #[test]
    fn identifiers_split_into_words() {
        let words: Vec<_> = split_words("getHTTPStatus_code, list-URLs größeÄndern s3").collect();
        assert_eq!(words, ["get", "HTTP", "Status", "code", "list", "URLs", "größe", "Ändern", "s3"]);
    }

    #[test]
    fn a_shell_word_stays_one_inert_word() {
        assert_eq!(shell_word("pay/release"), "pay/release");
        assert_eq!(shell_word("pay/it's $(x)"), r"'pay/it'\''s $(x)'");
        assert_eq!(shell_word("a\n'b"), r"$'a\x0a\x27b'");
    }
}
