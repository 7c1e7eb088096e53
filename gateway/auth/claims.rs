//! From what a token says to a principal and its grants.

use std::{borrow::Cow, collections::BTreeSet};

use serde::{Deserialize, Serialize};

use super::{
    identity::{Identity, Proof},
    membership::Membership,
    rejection::Flaw,
};
use crate::{
    config::{Config, Grants, IssuerSettings},
    json::Value,
    model::{Principal, RepeatOwner, text},
};

/// As much as the audit log keeps of a name.
const MAX_NAME_BYTES: usize = 512;
/// More would make up most of every record.
const MAX_RECORDED_SCOPES_BYTES: usize = 1024;

/// What a token claims, in the installation's own words.
#[derive(Debug, Clone)]
pub struct Claims {
    pub caller: String,
    pub subject: String,
    pub tenants: BTreeSet<String>,
    pub scopes: BTreeSet<String>,
    /// Bounds what groups add, too.
    pub scope_limit: Option<BTreeSet<String>>,
    pub groups: Membership,
    /// What each name claim says. The first is the person's name.
    pub names: Vec<String>,
}

impl Claims {
    pub(super) fn read(token: &Value, issuer: &IssuerSettings) -> Result<Self, Flaw> {
        let caller = name(first(token, &issuer.claims.caller).ok_or(Flaw::Lacks("caller"))?, "caller")?;
        Self::read_for(caller, first(token, &issuer.claims.subject), token, issuer)
    }

    /// The broker knows the caller and the subject by itself.
    pub(super) fn read_for(
        caller: String,
        subject: Option<&Value>,
        token: &Value,
        issuer: &IssuerSettings,
    ) -> Result<Self, Flaw> {
        let names = &issuer.claims;
        let scopes = names.scopes.iter().filter_map(|name| find(token, name)).flat_map(scopes);
        Ok(Self {
            caller,
            subject: name(subject.ok_or(Flaw::Lacks("subject"))?, "subject")?,
            tenants: first(token, &names.tenant).map_or(Ok(BTreeSet::new()), |it| tenants(it, issuer))?,
            scopes: scopes.map(str::to_owned).collect(),
            scope_limit: None,
            groups: Membership::read(token, &names.groups),
            names: names.name.iter().filter_map(|claim| name(find(token, claim)?, "name").ok()).collect(),
        })
    }

    /// Adds what the person's groups and the caller's entry grant, within the bounds of that entry and of the
    /// issuer's table.
    pub(super) fn admit(self, config: &Config, issuer: &str, proof: Proof) -> Result<Identity, Flaw> {
        let Self { caller, subject, mut tenants, scopes, scope_limit, groups, names } = self;
        let (entry, settings) = config
            .token_entry(issuer, &caller)
            .zip(config.settings.issuers.get(issuer))
            .ok_or(Flaw::Unlisted)?;
        if let Cow::Owned(_) = entry
            && let Some(written) = respelt_entry(config, issuer, &caller)
        {
            return Err(Flaw::MisspeltEntry(written.clone()));
        }
        if entry.grants.tenant.as_ref().is_some_and(|tenant| !config.may_speak_for(settings, tenant)) {
            return Err(Flaw::ForeignTenant);
        }
        for bound in settings.tenant.iter().chain(&entry.grants.tenant) {
            if !tenants.is_empty() && !tenants.contains(bound) {
                return Err(Flaw::ForeignTenant);
            }
            tenants = BTreeSet::from([bound.clone()]);
        }
        let tenant = tenants.pop_first().ok_or(Flaw::NoTenant)?;
        if !tenants.is_empty() {
            return Err(Flaw::SeveralTenants);
        }
        let groups = groups.groups(config, issuer)?;

        // An operator who stands in for a person gets none of that person's results or vendor accounts.
        let vouched = matches!(proof, Proof::Token { .. }).then_some((issuer, settings.issuer.as_str()));
        let mut principal = Principal::of_subject(vouched, &tenant, &caller, &subject);
        principal.name = names.first().cloned();
        principal.names.clone_from(&names);
        principal.groups = groups.iter().map(|(name, _)| String::clone(name)).collect();
        let is_brief = scopes.iter().map(String::len).sum::<usize>() <= MAX_RECORDED_SCOPES_BYTES;
        principal.scopes = is_brief.then(|| scopes.iter().cloned().collect());
        // Records and bound arguments must not pass it off as another entry's caller.
        if config.policies.callers.get(&caller).is_some_and(|named| named.issuer != entry.issuer) {
            principal.caller = format!("{caller}@{issuer}");
        }
        let mut grants = Grants { tenant: Some(tenant), ..entry.grants_to(scopes, &groups) };
        if let Some(limit) = scope_limit {
            grants.scopes.retain(|scope| limit.contains(scope));
        }
        let mut identity = Identity::new(principal, grants, entry.rate, proof);
        identity.names = names.iter().map(|name| text::lower_name(name)).collect();
        identity.is_interactive = entry.interactive.unwrap_or(identity.principal.name.is_some());
        if let Some((_, address)) = vouched {
            let has_entry =
                config.policies.callers.get(&caller).is_some_and(|named| named.issuer == entry.issuer);
            identity.repeat_owner = RepeatOwner::of_person(&identity.principal, address, has_entry);
        }
        Ok(identity)
    }
}

/// What an ID token says of a person.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct PersonClaims {
    pub subject: String,
    /// Whatever else the same person's access tokens could have as their subject.
    pub aliases: BTreeSet<String>,
    /// The first of the name claims.
    #[serde(default)]
    pub name: Option<String>,
    /// Theirs to choose, and so only for show.
    pub display_name: Option<String>,
    pub tenants: BTreeSet<String>,
    pub scopes: BTreeSet<String>,
    #[serde(default)]
    pub groups: Membership,
}

impl PersonClaims {
    pub fn read(
        token: &Value,
        subject: &str,
        issuer: &IssuerSettings,
        scope_claims: &[String],
    ) -> Result<Self, Flaw> {
        let said = |claim: &str| name(find(token, claim)?, "name").ok();
        let claimed = first(token, &issuer.claims.tenant).map(|value| tenants(value, issuer));
        let tenants = match (claimed, &issuer.tenant) {
            (None, only) => only.iter().cloned().collect(),
            (Some(claimed), only) => {
                let is_spoken_for = |tenant: &String| only.as_ref().is_none_or(|only| only == tenant);
                claimed.into_iter().flatten().filter(is_spoken_for).collect()
            }
        };
        let naming = issuer.claims.subject.iter().chain(&issuer.claims.name);
        let usual = ["sub", "oid", "upn", "email", "preferred_username"];
        let scopes = scope_claims.iter().filter_map(|name| find(token, name)).flat_map(scopes);
        Ok(Self {
            subject: name(&subject.into(), "subject")?,
            groups: Membership::read(token, &issuer.claims.groups),
            aliases: naming.map(String::as_str).chain(usual).filter_map(said).collect(),
            name: issuer.claims.name.iter().map(String::as_str).find_map(said),
            display_name: ["name", "email", "preferred_username"].into_iter().find_map(said),
            tenants,
            scopes: scopes.map(str::to_owned).collect(),
        })
    }
}

/// An entry for this issuer whose name differs from the caller's only in letter case, spaces or punctuation.
fn respelt_entry<'c>(config: &'c Config, issuer: &str, caller: &str) -> Option<&'c String> {
    let entries = config.policies.callers.iter().filter(|(_, entry)| entry.issuer.as_deref() == Some(issuer));
    entries.map(|(name, _)| name).find(|name| text::fold(name) == text::fold(caller))
}

pub fn gives_claim(token: &Value, names: &[String]) -> bool {
    first(token, names).is_some()
}

pub(super) fn first<'a>(token: &'a Value, names: &[String]) -> Option<&'a Value> {
    let is_given = |value: &&Value| !matches!(value, Value::Null) && value.as_str() != Some("");
    names.iter().find_map(|name| find(token, name).filter(is_given))
}

/// A dot leads into an object, unless it is part of a member's name, as in `https://example.com/roles`.
pub(super) fn find<'a>(object: &'a Value, path: &str) -> Option<&'a Value> {
    let nested = |(dot, _): (usize, &str)| find(object.get(&path[..dot])?, &path[dot + 1..]);
    object.get(path).or_else(|| path.rmatch_indices('.').find_map(nested))
}

fn name(value: &Value, what: &'static str) -> Result<String, Flaw> {
    let name = match (value, value.as_array()) {
        (Value::String(name), _) => name.as_str(),
        (Value::Number(number), _) => number.as_str(),
        (_, Some([Value::String(only)])) => only.as_str(),
        _ => "",
    };
    let is_plain = (1..=MAX_NAME_BYTES).contains(&name.len()) && text::one_line(name) == name;
    is_plain.then(|| name.to_owned()).ok_or(Flaw::Unreadable(what))
}

fn scopes(value: &Value) -> impl Iterator<Item = &str> {
    let words = value.as_str().into_iter().flat_map(str::split_ascii_whitespace);
    words.chain(value.as_array().into_iter().flatten().filter_map(Value::as_str))
}

fn tenants(value: &Value, issuer: &IssuerSettings) -> Result<BTreeSet<String>, Flaw> {
    let read = |value: &Value| name(value, "tenant");
    let claimed: Vec<_> = match value {
        Value::Array(values) => values.iter().map(read).collect(),
        // Keycloak lists organizations so.
        Value::Object(members) => members.keys().map(|key| read(&key.as_str().into())).collect(),
        one => vec![read(one)],
    };
    if issuer.tenant_map.is_empty() || claimed.is_empty() {
        return claimed.into_iter().collect();
    }
    let mapped = claimed.iter().flatten().filter_map(|value| issuer.tenant_map.get(value)).cloned();
    Some(mapped.collect::<BTreeSet<_>>()).filter(|mapped| !mapped.is_empty()).ok_or(Flaw::ForeignTenant)
}
