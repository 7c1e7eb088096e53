//! Whether a call would reach an item now. Whatever calls something served, or promises a run, asks here.

use crate::{
    catalog::{Drift, Exclusion, Offer},
    config::Approval,
    model::{ItemId, ItemKind, ItemPattern},
    store::Suspension,
    upstream::Health,
};

/// From the worst to the best, and then what is not meant to be served.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum State {
    /// Its pin, schema or policy cannot be used.
    Broken(String),
    Changed,
    Gone,
    /// The upstream runs a pinned version that cannot stand in for the one on offer.
    NoVersion,
    Suspended,
    UpstreamSuspended,
    CallerSuspended,
    Down,
    /// The upstream could not list items of its kind, so calls cannot be checked.
    Unlisted,
    /// It has changed upstream, and is served as pinned.
    Drifted,
    Served,
    Retired,
    Code,
}

impl State {
    /// On this tenant's connection, leaving suspensions aside. Follows what `call/admission.rs` and
    /// `call/send/session.rs` check.
    pub fn of_offer(offer: &Offer, tenant: Option<&str>) -> Self {
        let (id, item) = (offer.id(), offer.item());
        let listing = item.upstream.observed(tenant);
        let drift = listing.as_ref().and_then(|listing| item.drift(tenant, listing));
        let usual = if drift.is_some() { Self::Drifted } else { Self::Served };
        // Instructions come from the pin with the greeting, and are never called.
        if id.kind == ItemKind::Instructions {
            return usual;
        }
        if id.kind != ItemKind::Tool && item.access.approval != Approval::Never {
            return Self::Broken("only tool calls can be approved; remove `approval` from its rule".into());
        }
        if let Some(fault) = offer.schema_fault() {
            return Self::Broken(format!("its pinned schema is unusable: {fault}"));
        }
        match drift {
            Some(Drift::Changed) => Self::Changed,
            Some(Drift::Gone) => Self::Gone,
            _ if listing.as_ref().is_some_and(|listing| offer.is_outrun(listing)) => Self::NoVersion,
            _ if matches!(item.upstream.health_for(tenant), Health::Down(_)) => Self::Down,
            _ if !offer.pin().terms.pattern && listing.is_some_and(|it| it.find(id).is_err()) => {
                Self::Unlisted
            }
            _ => usual,
        }
    }

    /// One for each suspension that stops the item.
    pub fn of_suspensions(id: &ItemId, suspensions: &[Suspension]) -> impl Iterator<Item = Self> {
        let stops = move |it: &&Suspension| id.kind != ItemKind::Instructions && it.pattern.matches(id);
        suspensions.iter().filter(stops).map(|it| match it.pattern {
            ItemPattern::Item(_) => Self::Suspended,
            ItemPattern::Upstream(_) => Self::UpstreamSuspended,
        })
    }

    pub fn excluded(why: &Exclusion) -> Self {
        match why {
            Exclusion::Code => Self::Code,
            Exclusion::Retired => Self::Retired,
            why => Self::Broken(why.to_string()),
        }
    }

    pub fn is_served(&self) -> bool {
        matches!(self, Self::Drifted | Self::Served)
    }

    /// Meant to be served, and not.
    pub fn is_refused(&self) -> bool {
        *self < Self::Drifted
    }
}
