//! One key and its value, which knows where it was written.

use std::{fmt::Display, ops::Range};

use toml_edit::{Item, Key, TableLike, Value};

use super::{
    source::{Source, line_around},
    values::Kind,
};
use crate::{
    config::problems::{Excerpt, Problem},
    model::text,
};

/// A reader that returns `None` has reported why.
#[derive(Clone, Copy)]
pub struct Field<'a> {
    pub source: &'a Source<'a>,
    key: &'a Key,
    /// `None` for a `[table]`.
    pub value: Option<&'a Value>,
    pub item: &'a Item,
}

impl<'a> Field<'a> {
    pub fn all(source: &'a Source<'a>, table: &'a dyn TableLike) -> impl Iterator<Item = Self> {
        table.iter().filter_map(move |(name, _)| Self::find(source, table, name))
    }

    pub fn find(source: &'a Source<'a>, table: &'a dyn TableLike, name: &str) -> Option<Self> {
        table.get_key_value(name).map(|(key, item)| Self { source, key, value: item.as_value(), item })
    }

    pub fn name(self) -> &'a str {
        self.key.get()
    }

    pub fn place(self) -> String {
        self.source.place(self.key_span().start)
    }

    pub fn read<K: Kind>(self) -> Option<K::Value> {
        K::read(self)
    }

    pub fn text(self) -> Option<&'a str> {
        self.value.and_then(Value::as_str).or_else(|| self.wrong_type("text in quotes"))
    }

    /// Reads text that is no secret. `expected` finishes the sentence "write …".
    pub fn parse<T>(self, expected: &str, parse: impl FnOnce(&str) -> Option<T>) -> Option<T> {
        let parsed = self.value.and_then(Value::as_str).and_then(parse);
        parsed.or_else(|| {
            self.bad_value(
                format!("this is not a valid value for `{}`", self.name()),
                format!("write {expected}"),
            )
        })
    }

    pub fn word<T: std::str::FromStr>(self, words: &[&str]) -> Option<T> {
        self.parse(&format!("one of \"{}\"", words.join("\", \"")), |word| word.parse().ok())
    }

    /// The elements that `read` accepts.
    pub fn list<T, C: FromIterator<T>>(self, read: impl FnMut(Self) -> Option<T>) -> Option<C> {
        let array =
            self.value.and_then(Value::as_array).or_else(|| self.wrong_type("a list in [brackets]"))?;
        Some(array.iter().map(|value| Self { value: Some(value), ..self }).filter_map(read).collect())
    }

    /// The members of a table whose keys the user chooses.
    pub fn entries(self) -> impl Iterator<Item = Self> {
        self.table_like().into_iter().flat_map(move |table| Self::all(self.source, table))
    }

    /// The tables of a list, however it is written. Reports nothing.
    pub fn tables(self) -> Option<Vec<&'a dyn TableLike>> {
        match self.item {
            Item::ArrayOfTables(list) => Some(list.iter().map(|table| table as _).collect()),
            list => list.as_array()?.iter().map(|one| Some(one.as_inline_table()? as _)).collect(),
        }
    }

    pub fn is_empty_list(self) -> bool {
        self.item.as_array().is_some_and(toml_edit::Array::is_empty)
    }

    pub fn table_like(self) -> Option<&'a dyn TableLike> {
        self.item.as_table_like().or_else(|| self.wrong_type("a table"))
    }

    pub fn wrong_type<T>(self, expected: &str) -> Option<T> {
        let found = self.value.map_or(self.item.type_name(), Value::type_name);
        self.bad_key(format!("`{}` cannot be of type {found}", self.name()), format!("write {expected}"))
    }

    pub fn lacks<T>(self, what: &str, help: impl Display) -> Option<T> {
        self.bad_key(format!("`{}` has no {what}", self.name()), help)
    }

    /// Shows a table's header, or the key with its value hidden.
    pub fn bad_key<T>(self, message: impl Display, help: impl Display) -> Option<T> {
        let span = self.key_span();
        let line = line_around(&self.source.text, span.start);
        let is_header = self.value.is_none() && self.source.text[line.clone()].starts_with('[');
        let header_end = self.source.text.get(span.end..line.end).and_then(|rest| rest.find(']'));
        let (shown, tail) = match header_end.filter(|_| is_header) {
            Some(length) => (line.start..span.end + length + 1, ""),
            None => (span, " = …"),
        };
        let (at, text) = (shown.start, self.written(shown));
        self.report(message, help, at, Some(Excerpt { marked: 0..text.len(), text: text + tail }))
    }

    /// Shows the value too, if it is too short to be a credential pasted in the wrong place.
    pub fn bad_value<T>(self, message: impl Display, help: impl Display) -> Option<T> {
        match self.item.as_value().and_then(Value::span).filter(|span| span.len() <= 20) {
            Some(span) => {
                let key = self.written(self.key_span());
                let text = format!("{key} = {}", self.written(span));
                let excerpt = Excerpt { marked: key.len() + 3..text.len(), text };
                self.report(message, help, self.key_span().start, Some(excerpt))
            }
            None => self.bad_secret(message, help),
        }
    }

    /// Shows neither key nor value, and points at the value's own line.
    pub fn bad_secret<T>(self, message: impl Display, help: impl Display) -> Option<T> {
        self.report(message, help, self.value.and_then(Value::span).unwrap_or(self.key_span()).start, None)
    }

    fn report<T>(
        self,
        message: impl Display,
        help: impl Display,
        at: usize,
        excerpt: Option<Excerpt>,
    ) -> Option<T> {
        let (message, help) = (message.to_string(), help.to_string());
        self.source.report(Problem { message, help, offset: Some(at), excerpt });
        None
    }

    fn key_span(self) -> Range<usize> {
        self.key.span().or_else(|| self.item.span()).unwrap_or_default()
    }

    fn written(self, span: Range<usize>) -> String {
        text::one_line(&text::clip(self.source.text.get(span).unwrap_or_default(), 100)).into_owned()
    }
}
