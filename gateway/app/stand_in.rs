//! The identity of a caller or person whom an operator describes, with no key or token at hand.

use std::{collections::BTreeSet, sync::Arc};

use super::Loaded;
use crate::{
    auth::{Claims, Flaw, Identity, Membership},
    config::Config,
    model::{Failure, text},
};

/// A caller, and what its token would claim if it signs in with one.
pub struct StandIn<'a> {
    pub caller: &'a str,
    pub issuer: Option<&'a String>,
    pub tenant: Option<&'a str>,
    pub scopes: Option<&'a [String]>,
    pub groups: &'a [String],
    pub subject: Option<&'a str>,
}

impl StandIn<'_> {
    pub fn identify(&self, loaded: &Loaded) -> Result<Arc<Identity>, Failure> {
        self.identify_in(self.tenant, loaded)
    }

    /// For a command that only looks. A group has no tenant, so one is supplied where there is no real choice.
    pub fn identify_viewer(&self, loaded: &Loaded) -> Result<Arc<Identity>, Failure> {
        let config = &loaded.catalog.config;
        let issuer = self.issuer(config)?.filter(|_| !self.groups.is_empty());
        let evident = issuer.and_then(|issuer| config.evident_tenant(issuer, self.caller));
        self.identify_in(self.tenant.or(evident), loaded)
    }

    /// Of the token that they stand in for, if any.
    pub fn issuer<'a>(&'a self, config: &'a Config) -> Result<Option<&'a String>, Failure> {
        let entry = config.policies.callers.get(self.caller);
        self.issuer_of_groups(config, self.issuer.or(entry.and_then(|entry| entry.issuer.as_ref())))
    }

    fn identify_in(&self, tenant: Option<&str>, loaded: &Loaded) -> Result<Arc<Identity>, Failure> {
        let (config, caller) = (&loaded.catalog.config, text::one_line(self.caller));
        let Some(issuer) = self.issuer(config)? else {
            if self.tenant.is_some() || self.scopes.is_some() || self.subject.is_some() {
                return Err(Failure::new(format_args!(
                    "--tenant, --scopes and --subject describe a token, and no entry gives `{caller}` an \
                    issuer; add --issuer NAME, or leave them out"
                )));
            }
            return Ok(loaded.caller(self.caller)?);
        };
        if !config.settings.issuers.contains_key(issuer) {
            let issuer = text::one_line(issuer);
            return Err(Failure::new(format_args!(
                "pinwall.toml has no [auth.jwt.{issuer}]; check --issuer"
            )));
        }
        let scopes = match (self.scopes, config.token_entry(issuer, self.caller)) {
            (Some(scopes), _) => scopes.iter().cloned().collect(),
            _ if !self.groups.is_empty() => BTreeSet::new(),
            (None, Some(entry)) if entry.any_scopes => {
                return Err(Failure::new(format_args!(
                    "`{caller}` has whatever scopes its token claims; name them with --scopes A,B, or the person's \
                    --groups"
                )));
            }
            (None, entry) => entry.map(|entry| entry.grants.scopes.clone()).unwrap_or_default(),
        };
        let subject = self.subject.unwrap_or("operator").to_owned();
        let claims = Claims {
            scope_limit: None,
            caller: self.caller.to_owned(),
            subject,
            tenants: tenant.into_iter().map(str::to_owned).collect(),
            scopes,
            groups: Membership::Named(self.groups.iter().cloned().collect()),
            names: Vec::new(),
        };
        loaded.catalog.keyring.stand_in(issuer, claims).map_err(|flaw| {
            let advice = if matches!(flaw, Flaw::Unlisted) { "add an entry" } else { "give its --tenant" };
            Failure::new(format_args!("such a token would be refused: {flaw}; {advice}"))
        })
    }

    /// The one issuer that the groups have, which must be the `known` one if there is one.
    fn issuer_of_groups<'a>(
        &self,
        config: &'a Config,
        mut known: Option<&'a String>,
    ) -> Result<Option<&'a String>, Failure> {
        let defined = &config.policies.groups;
        for name in self.groups {
            let fault = match defined.get(name) {
                Some(group) if **known.get_or_insert(&group.issuer) == group.issuer => continue,
                Some(group) => {
                    format!("the group `{name}` is for tokens of another issuer, `{}`", group.issuer)
                }
                None => {
                    let hint = text::did_you_mean(name, defined.keys().map(String::as_str));
                    format!("no policy has [groups.{name}]{hint}")
                }
            };
            return Err(Failure::new(text::one_line(&fault)));
        }
        Ok(known)
    }
}
