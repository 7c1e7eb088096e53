//! A table with fixed keys, which remembers the ones that it was asked for.

use toml_edit::TableLike;

use super::{
    field::{Field, FromField},
    source::Source,
};
use crate::model::text;

pub struct Table<'a> {
    source: &'a Source<'a>,
    table: &'a dyn TableLike,
    known: Vec<&'static str>,
    refused: Vec<&'static str>,
}

impl<'a> Table<'a> {
    pub fn read<T>(source: &'a Source<'a>, table: &'a dyn TableLike, read: impl FnOnce(&mut Self) -> T) -> T {
        let mut table = Self { source, table, known: Vec::new(), refused: Vec::new() };
        let value = read(&mut table);
        table.report_unknown_keys();
        value
    }

    pub fn field(&mut self, key: &'static str) -> Option<Field<'a>> {
        self.known.push(key);
        Field::find(self.source, self.table, key)
    }

    pub fn get<T: FromField>(&mut self, key: &'static str) -> Option<T> {
        self.field(key)?.read()
    }

    /// The members of the table under `key`, if there is one.
    pub fn entries(&mut self, key: &'static str) -> impl Iterator<Item = Field<'a>> + use<'a> {
        self.field(key).into_iter().flat_map(Field::entries)
    }

    /// Reads the table under `key`, or an empty one, so that `read` supplies the defaults.
    pub fn section<T>(&mut self, key: &'static str, read: impl Fn(&mut Table<'_>) -> T) -> T {
        let written = self.field(key).and_then(|field| field.table(|table| read(table)));
        written.unwrap_or_else(|| Table::read(self.source, &toml_edit::Table::new(), |table| read(table)))
    }

    /// Refuses keys that mean something elsewhere. `why` finishes the sentence "`KEY` …".
    pub fn refuse(&mut self, keys: &[&'static str], why: &str, help: &str) {
        self.refused.extend(keys);
        for field in keys.iter().filter_map(|key| Field::find(self.source, self.table, key)) {
            field.bad_key::<()>(format!("`{}` {why}", field.name()), help);
        }
    }

    fn report_unknown_keys(&self) {
        for field in Field::all(self.source, self.table) {
            if self.known.contains(&field.name()) || self.refused.contains(&field.name()) {
                continue;
            }
            let help = match text::nearest(&field.name().to_lowercase(), self.known.iter().copied()) {
                Some(nearest) => format!("did you mean `{nearest}`?"),
                None => format!("the keys here are {}", self.known.join(", ")),
            };
            field.bad_key::<()>(format!("unknown key `{}`", text::clip(field.name(), 100)), help);
        }
    }
}
