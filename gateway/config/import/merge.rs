//! Any number of clients' files as one set of upstreams.

use std::{collections::BTreeSet, path::Path};

use serde::Serialize;

use super::{
    ImportError, Match, Server, Upstreams, project,
    upstreams::Candidate,
    variables::{Origin, Variable, Variables},
};
use crate::model::text;

/// Prints and serializes no secret.
#[derive(Default, Serialize)]
pub struct Import {
    /// The new ones.
    pub upstreams: Vec<Upstream>,
    /// What must be set before they can start.
    pub variables: Vec<Variable>,
    /// Whatever was left out or changed.
    pub notes: Vec<String>,
    /// The clients' files that are among the account's own. They hold tokens, and are given the gateway's key.
    pub secret_files: Vec<String>,
    pub uses: Vec<Use>,
}

#[derive(Serialize)]
pub struct Upstream {
    pub name: String,
    #[serde(skip)]
    pub table: toml_edit::Table,
}

/// What became of one server of one file.
#[derive(Serialize)]
pub struct Use {
    pub file: String,
    pub server: String,
    /// `None` if it was left out.
    pub upstream: Option<String>,
    /// The upstream was made from it, and was not there before.
    pub added: bool,
    pub notes: Vec<String>,
}

/// Servers, by the names that the clients have for them.
pub struct Selection {
    /// Empty for all.
    pub only: Vec<String>,
    pub except: Vec<String>,
}

/// `pinned` are the upstreams that have pins. A new one must not inherit those of one that is gone.
pub fn merge(
    files: &[(&Path, Vec<Server<'_>>)],
    selection: &Selection,
    upstreams: Upstreams<'_>,
    pinned: &BTreeSet<&str>,
) -> Result<Import, ImportError> {
    let names = || files.iter().flat_map(|(_, servers)| servers).map(|server| server.name);
    if let Some(name) =
        selection.only.iter().chain(&selection.except).find(|name| !names().any(|it| it == *name))
    {
        return Err(ImportError::NoSuchServer {
            name: name.clone(),
            hint: text::did_you_mean(name, names()),
        });
    }
    let mut merger = Merger { upstreams, pinned, import: Import::default() };
    for (file, servers) in files {
        merger.add_file(file, servers, selection);
    }
    Ok(merger.import)
}

struct Merger<'a> {
    upstreams: Upstreams<'a>,
    pinned: &'a BTreeSet<&'a str>,
    import: Import,
}

impl Merger<'_> {
    fn add_file(&mut self, file: &Path, servers: &[Server<'_>], selection: &Selection) {
        let candidates = Vec::from_iter(servers.iter().map(|server| self.upstreams.candidate(server)));
        let mut claims = self.upstreams.namesakes(&candidates);
        // A secret that took the name of a variable which the file uses would be sent to another vendor.
        let mut variables = Variables::avoiding(self.upstreams.variable_names());
        for origin in candidates.iter().flatten().flat_map(Candidate::origins) {
            if let Origin::Outside(name) = origin {
                variables.reserve(name);
            }
        }
        for (server, candidate) in
            servers.iter().zip(candidates).filter(|(it, _)| selection.includes(it.name))
        {
            let outcome =
                candidate.and_then(|candidate| match self.upstreams.find(&candidate, &mut claims) {
                    Some(found) => match found.doubt() {
                        Some(doubt) => Err(doubt),
                        None => Ok((found.upstream.clone(), false, merge_notes(found, candidate))),
                    },
                    None => {
                        let (name, notes) = self.add(server, &candidate.name, &mut variables)?;
                        claims.add(&name, &candidate);
                        Ok((name, true, notes))
                    }
                });
            let (upstream, added, notes) = match outcome {
                Ok((upstream, added, notes)) => (Some(upstream), added, notes),
                Err(why) => (None, false, vec![format!("not imported, because {why}")]),
            };
            if added || upstream.is_none() {
                self.import.notes.extend(notes.iter().map(|note| format!("{}: {note}", server.name)));
            }
            let (file, server) = (file.display().to_string(), server.name.to_owned());
            self.import.uses.push(Use { file, server, upstream, added, notes });
        }
        self.import.variables.extend(variables.into_needed());
        self.import.secret_files.extend(project::hidden_in_home(file));
    }

    /// Returns the new upstream's name, and the notes on it.
    fn add(
        &mut self,
        server: &Server<'_>,
        base: &str,
        variables: &mut Variables,
    ) -> Result<(String, Vec<String>), String> {
        let is_taken = |name: &str| {
            self.upstreams.has(name) || self.pinned.iter().any(|it| it.eq_ignore_ascii_case(name))
        };
        let (mut name, mut number) = (base.to_owned(), 1);
        while is_taken(&name) {
            number += 1;
            name = format!("{base}-{number}");
        }
        let mut converted = server.convert(&name, self.upstreams.root, variables)?;
        let why = match number {
            1 => String::new(),
            _ if self.upstreams.has(base) => format!(", since `{base}` has other settings"),
            _ => format!(", since `{base}` still has pins"),
        };
        converted.notes.extend((name != server.name).then(|| format!("it is now called `{name}`{why}")));
        self.upstreams.add(&name, &converted.table, variables.all());
        self.import.upstreams.push(Upstream { name: name.clone(), table: converted.table });
        Ok((name, converted.notes))
    }
}

impl Selection {
    fn includes(&self, name: &str) -> bool {
        let has = |names: &[String]| names.iter().any(|it| it == name);
        (self.only.is_empty() || has(&self.only)) && !has(&self.except)
    }
}

/// Whoever reviews the upstream should hear of the tools that any of its users has switched off.
fn merge_notes(found: Match, candidate: Candidate) -> Vec<String> {
    let left_out = candidate.converted.notes.into_iter().filter(|_| found.hides_tools);
    found.notes.into_iter().chain(left_out).collect()
}
