//! From a token's groups claim to the groups of the policies.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::{claims::find, rejection::Flaw};
use crate::{
    config::{Config, Group},
    json::Value,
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
                Ok(groups.filter(|(_, group)| !group.members.is_disjoint(values)).collect())
            }
            Self::Named(names) => Ok(groups.filter(|(name, _)| names.contains(*name)).collect()),
            Self::LeftOut => Err(Flaw::GroupsLeftOut),
            Self::Unreadable => Err(Flaw::Unreadable("groups claim")),
        }
    }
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
