//! Who the author of a record would be under other policies.

use std::{collections::BTreeSet, sync::Arc};

use super::{Obstacle, PastCall};
use crate::{
    auth::{Claims, Flaw, Identity, Membership},
    catalog::Catalog,
};

/// `scopes` stand for those of the call's token, if it came with one.
pub(super) fn identify(
    catalog: &Catalog,
    call: &PastCall<'_>,
    scopes: BTreeSet<String>,
) -> Result<Arc<Identity>, Obstacle> {
    let (config, record) = (&catalog.config, call.record);
    let Some((issuer, subject)) = record.issuer.as_ref().zip(record.subject.as_ref()) else {
        return of_entry(catalog, call);
    };
    if !config.settings.issuers.contains_key(issuer) {
        return Err(Obstacle::refused(format_args!("pinwall.toml has no [auth.jwt.{issuer}]")));
    }
    // Records add the issuer to a client id that is also the name of another entry.
    let caller = call.caller.strip_suffix(&format!("@{issuer}")).unwrap_or(call.caller);
    let claims = Claims {
        caller: caller.to_owned(),
        subject: subject.clone(),
        tenants: record.tenant.iter().cloned().collect(),
        scopes,
        scope_limit: None,
        groups: Membership::Named(record.groups.iter().flatten().cloned().collect()),
        names: record.person.iter().cloned().collect(),
    };
    let admit = |claims| catalog.keyring.stand_in(issuer, claims);
    admit(claims.clone()).map_err(|flaw| {
        // The record does not say whether the token claimed its tenant, or was given it.
        let unclaimed = admit(Claims { tenants: BTreeSet::new(), ..claims });
        match unclaimed.ok().filter(|_| matches!(flaw, Flaw::ForeignTenant)) {
            Some(identity) => Obstacle::unknown(
                "its caller or issuer is bound to another tenant, so a token that claims the old one is refused",
                &identity.grants.tenant,
            ),
            None => Obstacle::refused(format_args!("its token would be refused: {flaw}")),
        }
    })
}

fn of_entry(catalog: &Catalog, call: &PastCall<'_>) -> Result<Arc<Identity>, Obstacle> {
    let config = &catalog.config;
    let found = config.policies.callers.get(call.caller).zip(catalog.keyring.named(call.caller));
    let (entry, identity) = found.ok_or_else(|| Obstacle::refused("its caller has no entry"))?;
    let is_anonymous = config.settings.anonymous.as_deref() == Some(call.caller);
    if call.record.source.is_some() && entry.keys.is_empty() && !is_anonymous {
        return Err(Obstacle::refused("its caller has no key"));
    }
    Ok(identity)
}
