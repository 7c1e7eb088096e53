//! From TOML to settings and policies, going on past each mistake so that one run finds them all.
//!
//! To add a key, ask its [`Table`](table::Table) for it. Keys that nobody asks for are reported as unknown.
//! Then give it a line in `../schemas`.

mod admin;
mod broker;
mod budget;
mod console;
mod field;
mod flow;
mod identity;
mod inspect;
mod policies;
mod sandbox;
mod search;
mod settings;
mod source;
mod table;
mod upstream;
mod values;
mod vendor;

use std::{collections::BTreeSet, path::Path};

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
