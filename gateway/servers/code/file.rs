//! One file, cut into chunks and indexed by itself, so that an edit touches nothing else.

use std::ops::Range;

use foldhash::{HashMap, HashMapExt};

use super::{
    language::{Kind, Language},
    outline::{Symbol, outline},
    words::{Splitter, Term, identifiers},
};

/// Text outside any definition is cut at the first blank line after the one, or else at the other.
const SHORT_BLOCK: usize = 20;
const LONG_BLOCK: usize = 40;

pub struct File {
    pub text: String,
    pub symbols: Vec<Symbol>,
    /// One for each symbol, in their order, and then the blocks of other text.
    pub chunks: Vec<Chunk>,
    /// For each row, the innermost chunk.
    pub owners: Vec<u32>,
    /// In terms.
    pub length: usize,
    pub path_terms: Vec<Term>,
    /// How often its code uses each identifier, apart from defining it.
    pub mentions: Vec<(Term, u32)>,
    /// A test, an example or somebody else's code.
    pub is_peripheral: bool,
    /// Those of one term are together.
    postings: Vec<Posting>,
    spans: HashMap<Term, (u32, u32)>,
}

/// It has all that ranking needs, since going to every symbol's name would take most of a request's time.
#[derive(Default)]
pub struct Chunk {
    pub rows: Range<usize>,
    /// In terms, without the chunks inside it.
    pub length: u32,
    /// Of its symbol's own name, for counting references.
    pub name: Option<Term>,
    pub certainty: f32,
    pub is_test: bool,
}

pub struct Posting {
    pub chunk: u32,
    pub count: u16,
    pub in_name: bool,
}

impl File {
    pub fn new(path: &str, text: String, splitter: &mut Splitter) -> Self {
        let language = Language::of(path);
        let symbols = language.map(|language| outline(language, &text)).unwrap_or_default();
        let (mut chunks, owners) = cut(&text, &symbols);
        let (mut found, mut mentions) = (Vec::<(Term, u32, bool)>::new(), HashMap::<Term, u32>::default());
        for (line, &chunk) in text.lines().zip(&owners) {
            let is_code = language.is_some()
                && !["//", "/*", "* ", "# "].iter().any(|it| line.trim_start().starts_with(it));
            for identifier in identifiers(line) {
                found.extend(splitter.terms(identifier).iter().map(|term| (*term, chunk, false)));
                if is_code {
                    *mentions.entry(Term::exactly(identifier)).or_default() += 1;
                }
            }
        }
        for (chunk, symbol) in (0..).zip(&symbols) {
            for (outward, part) in symbol.name.rsplit('.').enumerate() {
                found.extend(splitter.all_terms(part).into_iter().map(|term| (term, chunk, outward == 0)));
            }
            mentions
                .entry(Term::exactly(symbol.own_name()))
                .and_modify(|count| *count = count.saturating_sub(1));
        }
        // A file can be found by its name, at its first line.
        let path_terms = splitter.all_terms(topic(path));
        found.extend(
            owners.iter().take(1).flat_map(|first| path_terms.iter().map(|term| (*term, *first, false))),
        );
        found.iter().for_each(|(_, chunk, _)| chunks[*chunk as usize].length += 1);
        let length = found.len();
        let (postings, spans) = postings(found);
        Self {
            length,
            postings,
            spans,
            mentions: mentions.into_iter().collect(),
            is_peripheral: is_peripheral(path),
            text,
            symbols,
            chunks,
            owners,
            path_terms,
        }
    }

    pub fn postings(&self, term: Term) -> &[Posting] {
        self.spans.get(&term).map_or(&[], |&(start, end)| &self.postings[start as usize..end as usize])
    }

    /// Each line with its row.
    pub fn lines(&self, rows: Range<usize>) -> impl Iterator<Item = (usize, &str)> {
        self.text.lines().enumerate().skip(rows.start).take(rows.len())
    }
}

fn cut(text: &str, symbols: &[Symbol]) -> (Vec<Chunk>, Vec<u32>) {
    let (mut chunks, mut owners) = (Vec::new(), vec![None; text.lines().count()]);
    for symbol in symbols {
        owners
            .iter_mut()
            .take(symbol.rows.end)
            .skip(symbol.rows.start)
            .for_each(|it| *it = Some(chunks.len()));
        chunks.push(Chunk {
            rows: symbol.rows.clone(),
            length: 0,
            name: Some(Term::exactly(symbol.own_name())),
            certainty: certainty(symbol),
            is_test: symbol.name.starts_with("tests."),
        });
    }
    let owner = |(row, (line, owner)): (usize, (&str, Option<usize>))| {
        let longest = if line.trim().is_empty() { SHORT_BLOCK } else { LONG_BLOCK };
        match chunks.last_mut() {
            _ if owner.is_some() => {}
            Some(block) if block.name.is_none() && block.rows.end == row && block.rows.len() < longest => {
                block.rows.end += 1;
            }
            _ => chunks.push(Chunk { rows: row..row + 1, ..Chunk::default() }),
        }
        owner.unwrap_or(chunks.len() - 1) as u32
    };
    let owners = text.lines().zip(owners).enumerate().map(owner).collect();
    (chunks, owners)
}

fn postings(mut found: Vec<(Term, u32, bool)>) -> (Vec<Posting>, HashMap<Term, (u32, u32)>) {
    found.sort_unstable();
    let posting = |same: &[(Term, u32, bool)]| {
        let (_, chunk, in_name) = *same.last()?;
        Some(Posting { chunk, count: same.len().try_into().unwrap_or(u16::MAX), in_name })
    };
    let terms = found.chunk_by(|a, b| a.0 == b.0);
    let mut spans = HashMap::with_capacity(terms.clone().count());
    let mut postings = Vec::new();
    for of_term in terms {
        let start = postings.len() as u32;
        postings.extend(of_term.chunk_by(|a, b| a.1 == b.1).filter_map(posting));
        spans.insert(of_term[0].0, (start, postings.len() as u32));
    }
    postings.shrink_to_fit();
    (postings, spans)
}

/// How likely a use of the name is to mean this definition. A plain word such as `len` or `error` is also
/// the name of library methods and local variables.
fn certainty(symbol: &Symbol) -> f32 {
    let name = symbol.own_name();
    let is_plain = name.len() < 3 || name.chars().all(char::is_lowercase);
    match (symbol.kind, name.len() < symbol.name.len()) {
        (Kind::Value, true) => 0.02,
        (Kind::Type, true) => 0.1,
        (Kind::Function, false) if is_plain => 0.5,
        _ if is_plain => 0.1,
        _ => 1.0,
    }
}

/// The part of a path that says what the file is about: its name, or its folder's if it stands for that.
fn topic(path: &str) -> &str {
    let mut parts = path.rsplit('/');
    let name = parts.next().unwrap_or_default();
    match name.rsplit_once('.').map_or(name, |(stem, _)| stem) {
        stem @ ("mod" | "index" | "__init__") => parts.next().unwrap_or(stem),
        stem => stem,
    }
}

fn is_peripheral(path: &str) -> bool {
    const MARKS: [&str; 9] =
        ["test", "tests", "testdata", "spec", "examples", "benches", "fixtures", "vendor", "min"];
    path.ends_with("Test.java")
        || path.contains("node_modules/")
        || path.split(['/', '_', '.']).any(|part| MARKS.contains(&part))
}
