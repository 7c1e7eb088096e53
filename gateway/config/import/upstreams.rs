//! Finding the upstream that a client's server is.

use std::{
    collections::{BTreeMap, BTreeSet},
    env,
    path::Path,
};

use toml_edit::{Item, Table, TableLike};

use super::{
    Server,
    server::Converted,
    shape::{Pairs, Shape, is_numbered},
    variables::{Origin, Variable, Variables},
};
use crate::{
    config::{Reference, Referent, Settings, read_text, secrets::identifying_parts, template::Part},
    model::is_upstream_name,
};

/// An installation's upstreams, in the order in which they were added.
pub struct Upstreams<'a> {
    pub(super) root: &'a Path,
    settings: &'a Settings,
    /// Each with its own shape, and then its tenants'.
    shapes: Vec<(String, Vec<Shape>)>,
    /// Every variable in use, with the secret that it replaced if that was imported just now.
    variables: BTreeMap<String, Option<String>>,
}

/// A server on its own, before it has a name or variables among the others.
pub(super) struct Candidate {
    pub converted: Converted,
    pub variables: Variables,
    /// The nearest name that an upstream may have.
    pub name: String,
    shape: Shape,
}

pub struct Match {
    pub upstream: String,
    /// Where the upstream may not be quite what the client had.
    pub notes: Vec<String>,
    /// Its variables and files that say which server it is, and whose values are not known here.
    pub unknown: Vec<String>,
    pub hides_tools: bool,
    /// What the upstream needs in order to start, with the value that the client's file has for it.
    pub variables: BTreeMap<String, Option<String>>,
}

/// What hidden values add to a [`Match`].
#[derive(Default)]
struct Comparison {
    notes: Vec<String>,
    unknown: Vec<String>,
}

/// The upstreams that one file's servers are, with the secrets that each has there. Two accounts of one person
/// are two servers.
#[derive(Default)]
pub(super) struct Claims(BTreeMap<String, Vec<Origin>>);

impl<'a> Upstreams<'a> {
    /// `document` is the `pinwall.toml` that has these settings.
    pub fn new(root: &'a Path, settings: &'a Settings, document: &Table) -> Self {
        let mut upstreams = Self { root, settings, shapes: Vec::new(), variables: BTreeMap::new() };
        tables(document, "upstreams").for_each(|(name, table)| upstreams.add(name, table, &[]));
        upstreams.note_variables(document);
        upstreams
    }

    /// For each of one file's servers, its upstream or the reason why it has none.
    pub fn of(&self, servers: &[Server<'_>]) -> Vec<Result<Match, String>> {
        let candidates = Vec::from_iter(servers.iter().map(|server| self.candidate(server)));
        let mut claims = self.namesakes(&candidates);
        let unknown = || "no upstream has its settings; `pinwall import` adds it".to_owned();
        candidates
            .into_iter()
            .map(|candidate| self.find(&candidate?, &mut claims).ok_or_else(unknown))
            .collect()
    }

    /// The variables without which an upstream does not start.
    pub fn needs(&self, upstream: &str) -> BTreeSet<String> {
        let shapes = self.shapes.iter().filter(|(name, _)| name == upstream).flat_map(|(_, shapes)| shapes);
        shapes.flat_map(Shape::variables).map(str::to_owned).collect()
    }

    pub(super) fn candidate(&self, server: &Server<'_>) -> Result<Candidate, String> {
        if server.is_a_gateway(self.settings) {
            return Err("it is pinwall itself".into());
        }
        let (name, mut variables) = (upstream_name(server.name), Variables::default());
        let converted = server.convert(&name, self.root, &mut variables)?;
        Ok(Candidate { shape: Shape::default().with(&converted.table), converted, variables, name })
    }

    /// A server has the first claim to the upstream that was named after it.
    pub(super) fn namesakes(&self, candidates: &[Result<Candidate, String>]) -> Claims {
        let mut claims = Claims::default();
        for candidate in candidates.iter().flatten() {
            self.claim(candidate, &mut claims, true);
        }
        claims
    }

    pub(super) fn find(&self, candidate: &Candidate, claims: &mut Claims) -> Option<Match> {
        self.claim(candidate, claims, true).or_else(|| self.claim(candidate, claims, false))
    }

    pub(super) fn add(&mut self, name: &str, table: &dyn TableLike, variables: &[Variable]) {
        let own = Shape::default().with(table);
        let tenants = tables(table, "tenants").map(|(_, tenant)| own.clone().with(tenant));
        self.shapes.push((name.to_owned(), std::iter::once(own.clone()).chain(tenants).collect()));
        self.note_variables(table);
        for variable in variables {
            if let Origin::Inline { value, .. } = &variable.origin {
                self.variables.insert(variable.name.clone(), Some(value.clone()));
            }
        }
    }

    pub(super) fn has(&self, name: &str) -> bool {
        self.shapes.iter().any(|(taken, _)| taken.eq_ignore_ascii_case(name))
    }

    pub(super) fn variable_names(&self) -> BTreeSet<String> {
        self.variables.keys().cloned().collect()
    }

    fn note_variables(&mut self, table: &dyn TableLike) {
        for reference in Reference::all(table) {
            let Referent::Placeholders(template) = reference.target else { continue };
            for part in template.parts {
                if let Part::Variable { name, .. } = part {
                    self.variables.entry(name).or_default();
                }
            }
        }
    }

    fn claim(&self, candidate: &Candidate, claims: &mut Claims, by_name: bool) -> Option<Match> {
        let is_open = |name: &str| !by_name || is_numbered(name, &candidate.name, '-');
        let open = self.shapes.iter().filter(|(name, _)| is_open(name) && claims.admits(name, candidate));
        let shapes = open.flat_map(|(name, shapes)| shapes.iter().map(move |shape| (name, shape)));
        let found = shapes.filter_map(|(name, shape)| {
            let pairs = candidate.shape.pairs_with(
                shape,
                candidate.variables.all(),
                candidate.converted.needs_folder,
            )?;
            Some((name, shape, self.compare_secrets(&pairs)?, pairs))
        });
        let (name, shape, Comparison { mut notes, unknown }, pairs) =
            found.min_by_key(|(_, _, it, _)| (it.unknown.len(), it.notes.len()))?;
        claims.add(name, candidate);

        let folder = candidate.converted.table.get("cwd").and_then(Item::as_str);
        if let Some(folder) = folder.filter(|_| !shape.has_folder_of(&candidate.shape)) {
            notes.push(format!("the client starts it in {folder}, and the gateway does not"));
        }
        let is_called =
            |part: &Part, wanted: &str| matches!(part, Part::Variable { name, .. } if name == wanted);
        let value = |name: &str| match &pairs.iter().find(|(theirs, _)| is_called(theirs, name))?.1.origin {
            Origin::Inline { value, .. } if !value.contains("${") => Some(value.clone()),
            _ => None,
        };
        Some(Match {
            upstream: name.clone(),
            notes,
            unknown,
            hides_tools: candidate.converted.hides_tools,
            variables: shape.variables().map(|name| (name.to_owned(), value(name))).collect(),
        })
    }

    /// `None` if hidden values show that they are different servers.
    fn compare_secrets(&self, pairs: &Pairs<'_>) -> Option<Comparison> {
        let mut comparison = Comparison::default();
        for (theirs, variable) in pairs {
            let Origin::Inline { name, value } = &variable.origin else { continue };
            let (own, source) = (identifying_parts(name, value), &variable.source);
            let (theirs, other) = match theirs {
                Part::Variable { name, .. } => (
                    name.clone(),
                    self.variables.get(name).cloned().flatten().or_else(|| env::var(name).ok()),
                ),
                Part::File(path) => {
                    (format!("file {path}"), read_text(&self.root.join(path)).ok().map(|it| it.trim().into()))
                }
                Part::Text(_) | Part::Person => continue,
            };
            match other {
                Some(other) if other == *value => {}
                Some(other) if identifying_parts(name, &other) != own => return None,
                None if !own.is_empty() => comparison.unknown.push(theirs),
                _ => comparison
                    .notes
                    .push(format!("the gateway's {theirs} takes the place of its own secret ({source})")),
            }
        }
        Some(comparison)
    }
}

impl Match {
    /// Why the server cannot be taken for the upstream, if that is so.
    pub fn doubt(&self) -> Option<String> {
        let (upstream, unknown) = (&self.upstream, self.unknown.join(" and "));
        (!unknown.is_empty()).then(|| {
            format!(
                "only the gateway's {unknown} can tell whether it is `{upstream}` or another server; provide that \
                 here, and run this again"
            )
        })
    }
}

impl Claims {
    pub fn add(&mut self, upstream: &str, candidate: &Candidate) {
        self.0.insert(upstream.to_owned(), candidate.origins().cloned().collect());
    }

    fn admits(&self, upstream: &str, candidate: &Candidate) -> bool {
        self.0.get(upstream).is_none_or(|held| {
            held.len() == candidate.origins().count()
                && candidate.origins().all(|origin| held.contains(origin))
        })
    }
}

impl Candidate {
    pub fn origins(&self) -> impl Iterator<Item = &Origin> {
        self.variables.all().iter().map(|variable| &variable.origin)
    }
}

fn tables<'t>(
    table: &'t dyn TableLike,
    key: &str,
) -> impl Iterator<Item = (&'t str, &'t dyn TableLike)> + use<'t> {
    let entries = table.get(key).and_then(Item::as_table_like).into_iter().flat_map(|it| it.iter());
    entries.filter_map(|(name, item)| Some((name, item.as_table_like()?)))
}

fn upstream_name(wanted: &str) -> String {
    let words = wanted.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let mut name =
        if is_upstream_name(wanted) { wanted.to_owned() } else { words.collect::<Vec<_>>().join("-") };
    // That leaves room for a number.
    name.truncate(58);
    if name.is_empty() { "server".to_owned() } else { name }
}
