//! `[auth.jwt.NAME]` and `[tls]`: whose tokens are trusted, and how the listener proves itself.

use std::{
    borrow::Cow,
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
    time::Duration,
};

use url::Url;

use super::{Access, Caller, Config, Grants, Settings};
use crate::model::is_loopback;

/// Stands in where every tenant sees the same.
const ANY_TENANT: &str = "any-tenant";

#[derive(Debug, Clone, PartialEq)]
pub struct IssuerSettings {
    /// Exactly as tokens spell it in `iss`.
    pub issuer: String,
    /// A token must name one of them. With none, only the broker's tokens speak for this issuer.
    pub audiences: Vec<String>,
    pub keys: KeySource,
    /// How often keys are fetched.
    pub refresh: Duration,
    pub claims: ClaimNames,
    /// The only tenant that this issuer speaks for.
    pub tenant: Option<String>,
    /// From the claim's values to tenants. If there are any, other values name no tenant.
    pub tenant_map: BTreeMap<String, String>,
    /// Refuses tokens whose caller has no entry for this issuer.
    pub require_entry: bool,
    /// What clients are told to ask for when they sign in.
    pub advertised_scopes: BTreeSet<String>,
    pub sign_in: Option<super::SignIn>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum KeySource {
    File(PathBuf),
    Url(Url),
    /// Wherever this issuer's discovery document says.
    Discovery(String),
}

/// Where a token says each thing. Scopes and groups add up over their claims; otherwise the first one present
/// counts.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ClaimNames {
    pub audience: Vec<String>,
    pub caller: Vec<String>,
    pub subject: Vec<String>,
    pub tenant: Vec<String>,
    pub scopes: Vec<String>,
    pub groups: Vec<String>,
    pub name: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct TlsSettings {
    pub cert: PathBuf,
    pub key: PathBuf,
    /// Clients must present a certificate that chains to one of these.
    pub client_ca: Option<PathBuf>,
}

impl IssuerSettings {
    /// Whether it speaks only for tenants that its table names.
    pub fn is_bound(&self) -> bool {
        self.tenant.is_some() || !self.tenant_map.is_empty()
    }

    /// The tenants that its table binds it to.
    pub fn tenants(&self) -> impl Iterator<Item = &String> {
        self.tenant.iter().chain(self.tenant_map.values().filter(|_| self.tenant.is_none()))
    }
}

impl Settings {
    pub fn scheme(&self) -> &'static str {
        if self.tls.is_some() { "https" } else { "http" }
    }
}

impl Config {
    /// Beside other issuers, not even a caller's entry takes an issuer's tokens out of its own tenants.
    pub fn may_speak_for(&self, issuer: &IssuerSettings, tenant: &str) -> bool {
        let is_free = issuer.tenant.is_none() && self.settings.issuers.len() == 1;
        is_free || issuer.tenants().any(|own| own == tenant)
    }

    /// The entry that applies to an issuer's tokens for a caller, written or not. `None` if they are refused.
    pub fn token_entry(&self, issuer: &str, caller: &str) -> Option<Cow<'_, Caller>> {
        let settings = self.settings.issuers.get(issuer)?;
        let written = self.policies.callers.get(caller).filter(|it| it.issuer.as_deref() == Some(issuer));
        let unwritten = || Caller { issuer: Some(issuer.to_owned()), any_scopes: true, ..Caller::default() };
        written.map(Cow::Borrowed).or_else(|| (!settings.require_entry).then(|| Cow::Owned(unwritten())))
    }

    /// The only tenant that the issuer's token for this caller can have, or else any if no rule depends on it.
    pub fn evident_tenant(&self, issuer: &str, caller: &str) -> Option<&str> {
        let (settings, callers) = (self.settings.issuers.get(issuer)?, &self.policies.callers);
        // The entry supplies it.
        if self.token_entry(issuer, caller)?.grants.tenant.is_some() {
            return None;
        }
        let of_rules = self.policies.access.values().flat_map(|rule| rule.tenants.iter().flatten());
        let of_upstreams = self.settings.upstreams.values().flat_map(|upstream| upstream.tenants.keys());
        let deciding = BTreeSet::from_iter(of_rules.chain(of_upstreams));
        let mut possible = BTreeSet::from_iter(settings.tenants());
        if possible.is_empty() {
            possible.extend(callers.values().filter_map(|entry| entry.grants.tenant.as_ref()));
            possible.extend(deciding.iter().copied());
        }
        match possible.pop_first() {
            Some(only) if possible.is_empty() => Some(only.as_str()),
            _ => deciding.is_empty().then_some(ANY_TENANT),
        }
    }

    /// Whether a caller sees an item, or could with the most that its entry lets a token claim.
    pub fn could_admit(&self, access: &Access, caller: &Caller) -> bool {
        access.admits(&self.widest_grants(access, caller)).is_ok()
    }

    /// A caller's grants, with whatever its token could claim towards this item.
    pub fn widest_grants<'c>(&self, access: &Access, caller: &'c Caller) -> Cow<'c, Grants> {
        let Some(issuer) = caller.issuer.as_ref().and_then(|name| self.settings.issuers.get(name)) else {
            return Cow::Borrowed(&caller.grants);
        };
        let mut widest = caller.grants.clone();
        if caller.any_scopes {
            widest.scopes.clone_from(&access.scopes);
        }
        if !caller.bounds_clearance {
            let groups = caller.issuer.iter().flat_map(|issuer| self.groups_of(issuer));
            widest.clearance =
                groups.filter_map(|(_, group)| group.clearance).fold(widest.clearance, Ord::max);
        }
        let claimable = |tenant: &&String| {
            issuer.tenant_map.is_empty() || issuer.tenant_map.values().any(|mapped| mapped == *tenant)
        };
        let claimed = access.tenants.iter().flatten().find(claimable);
        widest.tenant = caller.grants.tenant.as_ref().or(issuer.tenant.as_ref()).or(claimed).cloned();
        Cow::Owned(widest)
    }
}

/// Nobody on the network can alter what comes from this address.
pub fn is_tamper_proof(url: &Url) -> bool {
    url.scheme() == "https" || url.scheme() == "http" && is_loopback(url)
}
