//! From text to the terms that are matched, and from a term to those that may stand for it.

use std::sync::LazyLock;

use foldhash::{HashMap, HashSet};
use rust_stemmers::{Algorithm, Stemmer};

use crate::model::text;

const FILLERS: &str = "a about after all also am an and any anything are as at be because been before being but by \
    can could did do does doing for from had has have he her here him his how i if in into is it its just let m \
    may me might mine must my myself need no not of on one or our out over please re s shall she should so some \
    something such t than that the their them then there these they this those to too up us ve very want was we \
    were what when where whether which while who whom whose why will with would you your";

/// Stems in lower case, without the words that any sentence has.
pub fn terms(text: &str) -> impl Iterator<Item = String> {
    static IGNORED: LazyLock<HashSet<&str>> = LazyLock::new(|| FILLERS.split(' ').collect());
    let stemmer = Stemmer::create(Algorithm::English);
    let words = text::split_words(text).flat_map(pieces).map(str::to_lowercase);
    words.filter(|word| !IGNORED.contains(&**word)).map(move |word| stemmer.stem(&word).into_owned())
}

pub fn synonyms(term: &str) -> impl Iterator<Item = &'static str> + use<> {
    static RELATED: LazyLock<HashMap<String, HashSet<String>>> = LazyLock::new(|| {
        let mut related = HashMap::<String, HashSet<String>>::default();
        for line in include_str!("synonyms.txt").lines().filter(|line| !line.starts_with('#')) {
            for term in terms(line) {
                related.entry(term.clone()).or_default().extend(terms(line).filter(|other| *other != term));
            }
        }
        related
    });
    RELATED.get(term).into_iter().flatten().map(String::as_str)
}

/// Scripts that put no space between words are matched by overlapping pairs of characters.
fn pieces(mut word: &str) -> impl Iterator<Item = &str> {
    let is_unspaced = |c: char| matches!(c, '\u{e00}'..='\u{eff}' | '\u{3040}'..='\u{9fff}');
    std::iter::from_fn(move || {
        let first = word.chars().next()?;
        let (piece, rest) = match word[first.len_utf8()..].chars().next().filter(|c| is_unspaced(*c)) {
            Some(second) if is_unspaced(first) => (first.len_utf8() + second.len_utf8(), first.len_utf8()),
            _ => {
                let end = word.find(|c| is_unspaced(c) != is_unspaced(first)).unwrap_or(word.len());
                (end, end)
            }
        };
        let piece = &word[..piece];
        word = &word[rest..];
        Some(piece)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn forms_of_a_word_meet_and_fillers_go() {
        assert!(terms("Listing all of the openIssues").eq(terms("list_open_issue")));
        assert_eq!(terms("查询PDF文件夹").collect::<Vec<_>>(), ["查询", "询", "pdf", "文件", "件夹", "夹"]);
    }
}
