//! From a token's groups claim to the groups of the policies.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::{claims::find, rejection::Flaw};
use crate::{
    config::{Config, Group},
    json::Value,
    model::text,
};

/// What is known of a person's groups.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Membership {
    /// The values of the groups claim.
    Claimed(BTreeSet<String>),
    /// The names of `[groups]` tables, from an operator who stands in for a person.
    Named(BTreeSet<String>),
    /// There were too many for the token.
    LeftOut,
    Unreadable,
}

impl Default for Membership {
    fn default() -> Self {
        Self::Claimed(BTreeSet::new())
    }
}

impl Membership {
    pub(super) fn read(token: &Value, claims: &[String]) -> Self {
        let mut all = BTreeSet::new();
        for claim in claims {
            if is_left_out(token, claim) {
                return Self::LeftOut;
            }
            let Some(values) = find(token, claim).map_or(Some(Vec::new()), values) else {
                return Self::Unreadable;
            };
            all.extend(values.into_iter().map(str::to_owned));
        }
        Self::Claimed(all)
    }

    /// A group can also take rights away, so nobody whose groups are unknown passes for being in none.
    pub fn groups<'c>(
        &self,
        config: &'c Config,
        issuer: &'c str,
    ) -> Result<Vec<(&'c String, &'c Group)>, Flaw> {
        let mut groups = config.groups_of(issuer).peekable();
        match self {
            _ if groups.peek().is_none() => Ok(Vec::new()),
            Self::Claimed(values) => {
                check_spelling(values, config, issuer)?;
                Ok(groups.filter(|(_, group)| !group.members.is_disjoint(values)).collect())
            }
            Self::Named(names) => Ok(groups.filter(|(name, _)| names.contains(*name)).collect()),
            Self::LeftOut => Err(Flaw::GroupsLeftOut),
            Self::Unreadable => Err(Flaw::Unreadable("groups claim")),
        }
    }
}

/// A member that differs from the token's value only in letter case or punctuation would leave its people
/// without their narrowing.
fn check_spelling(values: &BTreeSet<String>, config: &Config, issuer: &str) -> Result<(), Flaw> {
    let groups = || config.groups_of(issuer);
    let mut escaped =
        groups().filter(|(_, it)| it.narrower.is_some() && it.members.is_disjoint(values)).peekable();
    if escaped.peek().is_none() {
        return Ok(());
    }
    let unlisted = values.iter().filter(|value| !groups().any(|(_, group)| group.members.contains(*value)));
    let folded =
        BTreeSet::from_iter(unlisted.map(|value| text::fold(value)).filter(|value| !value.is_empty()));
    let misspelt = escaped.find(|(_, group)| group.members.iter().any(|it| folded.contains(&text::fold(it))));
    misspelt.map_or(Ok(()), |(name, _)| Err(Flaw::MisspeltMember(name.clone())))
}

/// `_claim_names` is OpenID's way to say that a claim is elsewhere. `hasgroups` is Entra ID's own.
fn is_left_out(token: &Value, claim: &str) -> bool {
    let is_set = |flag: &Value| flag.as_bool() == Some(true) || flag.as_str() == Some("true");
    token.get("_claim_names").is_some_and(|elsewhere| elsewhere.get(claim).is_some())
        || claim == "groups" && token.get("hasgroups").is_some_and(is_set)
}

/// A string is one group, as names of groups have spaces in them.
fn values(claim: &Value) -> Option<Vec<&str>> {
    fn scalar(value: &Value) -> Option<&str> {
        if let Value::Number(number) = value { Some(number.as_str()) } else { value.as_str() }
    }
    match claim {
        Value::Null => Some(Vec::new()),
        Value::Array(values) => values.iter().map(scalar).collect(),
        // ZITADEL lists roles so.
        Value::Object(members) => Some(members.keys().map(String::as_str).collect()),
        one => scalar(one).map(|value| vec![value]),
    }
}
