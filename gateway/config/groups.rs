//! `[groups.NAME]`: what people get, and are kept to, through the groups that their provider puts them in.

use std::{collections::BTreeSet, fmt};

use super::{Caller, Config, Grants};
use crate::model::Clearance;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Group {
    /// The `[auth.jwt]` table whose people can be in it.
    pub issuer: String,
    /// Values of the groups claim. Any one of them is enough. Never empty.
    pub members: BTreeSet<String>,
    pub scopes: BTreeSet<String>,
    pub clearance: Option<Clearance>,
    /// Itself, if it has a `narrow` table.
    pub narrower: Option<Narrower>,
}

/// Whose `narrow` table it is.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Narrower {
    Group(String),
    Caller(String),
}

impl fmt::Display for Narrower {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Group(name) => write!(out, "[groups.{}.narrow]", toml_edit::Key::new(name)),
            Self::Caller(name) => write!(out, "[callers.{}.narrow]", toml_edit::Key::new(name)),
        }
    }
}

impl Config {
    /// In the order of their names.
    pub fn groups_of<'c>(&'c self, issuer: &'c str) -> impl Iterator<Item = (&'c String, &'c Group)> {
        self.policies.groups.iter().filter(move |(_, group)| group.issuer == issuer)
    }
}

impl Caller {
    /// What someone gets through this client, whose token has these scopes and who is in these groups.
    pub fn grants_to(&self, mut scopes: BTreeSet<String>, groups: &[(&String, &Group)]) -> Grants {
        scopes.extend(groups.iter().flat_map(|(_, group)| &group.scopes).cloned());
        scopes.retain(|scope| self.any_scopes || self.grants.scopes.contains(scope));
        let clearance = match groups.iter().filter_map(|(_, group)| group.clearance).max() {
            Some(highest) if self.bounds_clearance => highest.min(self.grants.clearance),
            highest => highest.unwrap_or(self.grants.clearance),
        };
        let mut grants = Grants { scopes, clearance, ..self.grants.clone() };
        grants.narrowed_by.extend(groups.iter().filter_map(|(_, group)| group.narrower.clone()));
        grants
    }
}
