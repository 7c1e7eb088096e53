//! One file, parsed, and the mistakes found in it so far.

use std::{
    cell::{OnceCell, RefCell},
    ops::Range,
};

use toml_edit::{Document, TomlError};

use crate::config::{
    BaselineSettings,
    files::{decode, unix_lines},
    load::NamedFile,
    problems::Problem,
};

pub struct Source<'a> {
    name: &'a str,
    pub text: String,
    document: toml_edit::Table,
    /// If it is not, the document is empty.
    pub is_parsed: bool,
    /// A copied policy file can name thousands of places.
    newlines: OnceCell<Vec<usize>>,
    /// The same for every upstream, of which there may be thousands.
    pub baseline: OnceCell<BaselineSettings>,
    problems: RefCell<Vec<Problem>>,
}

impl<'a> Source<'a> {
    pub fn parse((name, bytes): &'a NamedFile) -> Self {
        let decoded = decode(bytes).map(unix_lines);
        let parsed = match &decoded {
            Ok(text) => Document::parse(text.as_str())
                .map(Document::into_table)
                .map_err(|error| syntax_problem(&error, text)),
            Err(line) => Err(Problem {
                message: format!("line {line} is not UTF-8 text"),
                help: "save the file as UTF-8".into(),
                offset: None,
                excerpt: None,
            }),
        };
        let (document, problems) = match parsed {
            Ok(document) => (Some(document), Vec::new()),
            Err(problem) => (None, vec![problem]),
        };
        Self {
            name,
            text: decoded.unwrap_or_default(),
            is_parsed: document.is_some(),
            document: document.unwrap_or_default(),
            newlines: OnceCell::new(),
            baseline: OnceCell::new(),
            problems: problems.into(),
        }
    }

    pub fn root(&self) -> &toml_edit::Table {
        &self.document
    }

    pub fn place(&self, offset: usize) -> String {
        let newlines =
            self.newlines.get_or_init(|| memchr::memchr_iter(b'\n', self.text.as_bytes()).collect());
        format!("{}:{}", self.name, 1 + newlines.partition_point(|newline| *newline < offset))
    }

    pub fn report(&self, problem: Problem) {
        self.problems.borrow_mut().push(problem);
    }

    /// In the order of the file, each with its name and text.
    pub fn take_problems(&self) -> impl Iterator<Item = (&str, &str, Problem)> {
        let mut problems = self.problems.take();
        problems.sort_by_key(|problem| problem.offset);
        problems.into_iter().map(|problem| (self.name, self.text.as_str(), problem))
    }
}

pub fn line_around(text: &str, offset: usize) -> Range<usize> {
    let (before, after) = text.split_at(text.floor_char_boundary(offset));
    before.rfind('\n').map_or(0, |newline| newline + 1)
        ..before.len() + after.find('\n').unwrap_or(after.len())
}

fn syntax_problem(error: &TomlError, text: &str) -> Problem {
    let offset = error.span().map(|span| span.start);
    let line = text[line_around(text, offset.unwrap_or(0))].trim_start();
    let help = if error.message().starts_with("duplicate key") {
        "this name is defined twice in the file; keep one"
    } else if line.contains(['“', '”', '‘', '’']) {
        "replace the curly quotes with straight ones"
    } else if line.contains(|c: char| c.is_whitespace() && !c.is_ascii()) {
        "replace the non-breaking space with a plain one"
    } else if line.contains('\\') {
        "double each backslash, or put the text in 'single quotes'"
    } else if line.starts_with("```") {
        "remove the Markdown fence"
    } else if line.starts_with("[access") {
        "an item's name goes in quotes: [access.\"UPSTREAM/*\"]"
    } else {
        "a line is `[table]` or `key = value`, and text goes in \"quotes\""
    };
    Problem {
        message: format!("this is not valid TOML: {}", error.message().replace('\n', "; ")),
        help: help.to_owned(),
        offset,
        excerpt: None,
    }
}
