//! Issuers and callers' entries that would refuse tokens, or take one person for another.

use super::{
    Problem,
    slips::{Items, Slip},
};
use crate::{
    config::{Caller, Config},
    contract::Binding,
    model::ItemPattern,
};

/// Each has the subject `auth.jwt.NAME` or `caller NAME`.
pub fn token_problems(config: &Config) -> Vec<Problem> {
    let mut problems = Vec::new();
    for (name, issuer) in &config.settings.issuers {
        let has_tenant = |(_, entry): (_, &Caller)| entry.grants.tenant.is_some();
        let is_supplied = issuer.require_entry && entries(config, name).all(has_tenant);
        // No provider sends a claim of this name unless it is set up to.
        if !issuer.is_bound() && !is_supplied && issuer.claims.tenant == ["tenant"] {
            let message =
                "its tokens will be refused for having no tenant, unless they have a `tenant` claim";
            let help = "set `tenant = \"NAME\"`, or `claims.tenant` and `tenant_map`, in pinwall.toml";
            problems.push(Problem::warning("no-tenant", format!("auth.jwt.{name}"), message, help));
        }
        for (caller, entry) in entries(config, name) {
            if let Some(own) = entry.grants.tenant.as_ref().filter(|own| !config.may_speak_for(issuer, own)) {
                let message =
                    format!("its tokens will be refused: `{name}` is not bound to its tenant, `{own}`");
                let help = "correct `tenant` in policies/*.toml or pinwall.toml";
                problems.push(Problem::error("unknown-tenant", format!("caller {caller}"), message, help));
            }
        }
    }
    problems.extend(broker_problems(config));
    problems
}

/// Entries whose bounds the broker's clients would not get.
fn broker_problems(config: &Config) -> Vec<Problem> {
    let Some(broker) = &config.settings.broker else { return Vec::new() };
    let is_foreign = |entry: &Caller| entry.issuer.as_ref() != Some(&broker.issuer);
    let strays =
        broker.clients.keys().filter(|name| config.policies.callers.get(*name).is_some_and(is_foreign));
    let warn = |name| {
        let message = "the broker's client of that name does not get this entry, which is not its issuer's";
        let help = format!("add `issuer = \"{}\"` to the entry, or rename one of them", broker.issuer);
        Problem::warning("unmapped-client", format!("caller {name}"), message, help)
    };
    strays.map(warn).collect()
}

/// A vendor is sent the subject without its issuer, so within a tenant only one issuer may supply it.
pub(super) fn shared_subjects(config: &Config, items: &Items<'_>) -> Vec<Slip> {
    let issuers = config.settings.issuers.iter();
    let admitting =
        issuers.filter(|(name, issuer)| !issuer.require_entry || entries(config, name).next().is_some());
    let spoken: Vec<_> =
        admitting.flat_map(|(name, issuer)| issuer.tenants().map(move |it| (name, it))).collect();
    let shared = spoken.iter().filter_map(|(name, tenant)| {
        let (other, _) = spoken.iter().find(|(other, theirs)| other > name && theirs == tenant)?;
        Some((*tenant, *name, *other))
    });
    let shared: Vec<_> = shared.collect();
    let slips = items.values().filter_map(|item| {
        item.active().find(|pin| pin.terms.bind.values().any(|source| *source == Binding::Subject))?;
        let open = config.access(&item.id, item.newest()?.side_effect).ok()?.tenants;
        let (tenant, one, other) =
            shared.iter().find(|(tenant, ..)| open.as_ref().is_none_or(|open| open.contains(*tenant)))?;
        let message =
            format!("it binds the subject, which both `{one}` and `{other}` can give in `{tenant}`");
        let help = "give the issuers different tenants, or close the item to that one with `tenants`";
        let problem = Problem::error("shared-subject", &item.id, message, help);
        Some(Slip { problem, unguarded: Some(ItemPattern::Item(item.id.clone())) })
    });
    slips.collect()
}

fn entries<'c>(config: &'c Config, issuer: &str) -> impl Iterator<Item = (&'c String, &'c Caller)> {
    config.policies.callers.iter().filter(move |(_, entry)| entry.issuer.as_deref() == Some(issuer))
}
