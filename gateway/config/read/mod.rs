//! From TOML to settings and policies, going on past each mistake so that one run finds them all.
//!
//! To add a key, give it a line in its table's [`keys!`](keys::keys), and use it where that table is read. The
//! reader, its reports and `pinwall schema` all go by that line.

mod admin;
mod broker;
mod budget;
mod console;
mod field;
mod flow;
mod identity;
mod inspect;
mod keys;
mod limits;
mod policies;
mod rule;
mod sandbox;
mod schema;
mod search;
mod settings;
mod source;
mod upstream;
mod values;
mod vendor;

use std::{collections::BTreeSet, path::Path};

pub use schema::{policy_schema, settings_schema};
use source::Source;
pub use values::parse_duration;
pub(super) use values::web_url;

use super::{Config, Problems, Reference, load::NamedFile};
use crate::model::text;

pub(super) fn config<'a>(
    root: &Path,
    settings: &'a NamedFile,
    policies: impl Iterator<Item = &'a NamedFile>,
) -> Result<Config, Problems> {
    let (main, others) = (Source::parse(settings), policies.map(Source::parse).collect::<Vec<_>>());
    let config = Config {
        settings: settings::read(&main, root, &Names::under("callers", &others)),
        policies: policies::read(
            &others,
            &Names::under("upstreams", [&main]),
            &Names::under("auth.jwt", [&main]),
        ),
    };
    let problems = std::iter::once(&main).chain(&others).flat_map(Source::take_problems);
    Problems::report(problems).map_or(Ok(config), Err)
}

pub(super) fn references(settings: &NamedFile) -> Vec<Reference> {
    Reference::all(Source::parse(settings).root())
}

/// What other files define, mistakes and all. `None` if a syntax error hides some of it.
struct Names<'a>(Option<BTreeSet<&'a str>>);

impl<'a> Names<'a> {
    fn under(section: &str, sources: impl IntoIterator<Item = &'a Source<'a>>) -> Self {
        let mut names = BTreeSet::new();
        for source in sources {
            if !source.is_parsed {
                return Self(None);
            }
            let root: &dyn toml_edit::TableLike = source.root();
            let table = section.split('.').try_fold(root, |table, key| table.get(key)?.as_table_like());
            names.extend(table.into_iter().flat_map(|table| table.iter().map(|(name, _)| name)));
        }
        Self(Some(names))
    }

    /// What to do about `name`, if it is not defined.
    fn advice(&self, name: &str, otherwise: &str) -> Option<String> {
        let names = self.0.as_ref().filter(|names| !names.contains(name))?;
        Some(match text::nearest(name, names.iter().copied()) {
            Some(nearest) => format!("did you mean `{nearest}`? If not, {otherwise}"),
            None => otherwise.to_owned(),
        })
    }
}
