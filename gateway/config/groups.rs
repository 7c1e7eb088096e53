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

    /// An entry for someone who is in this group alone, and whose token and client add nothing.
    pub fn member_of(&self, group: &str) -> Option<Caller> {
        let (name, group) = self.policies.groups.get_key_value(group)?;
        Some(self.person_in(&group.issuer, &[(name, group)]))
    }

    /// The same for each group, by name.
    pub fn members(&self) -> impl Iterator<Item = (&str, Caller)> {
        self.policies.groups.keys().filter_map(|name| Some((name.as_str(), self.member_of(name)?)))
    }

    /// The same for someone who is in exactly these.
    pub fn person_in(&self, issuer: &str, groups: &[(&String, &Group)]) -> Caller {
        let grants = Caller { any_scopes: true, ..Caller::default() }.grants_to(BTreeSet::new(), groups);
        let tenant = self.settings.issuers.get(issuer).and_then(|issuer| issuer.tenant.clone());
        let (grants, issuer) = (Grants { tenant, ..grants }, Some(issuer.to_owned()));
        Caller { grants, issuer, bounds_clearance: true, ..Caller::default() }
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
