//! Whether a call would reach an item now. Every page that calls something served asks here.

use super::{ErrorPage, Visit, request::link, widgets::Cell};
use crate::{
    catalog::{Drift, Exclusion, Item, Offer},
    config::{Approval, Caller},
    model::{ItemId, ItemKind, ItemPattern},
    review::page::Tone,
    store::{PartySuspension, Suspension},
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

/// The state of items, as far as the visitor may know of it.
pub struct Reach<'v> {
    visit: &'v Visit,
    pub suspensions: Vec<Suspension>,
    parties: Vec<PartySuspension>,
}

impl<'v> Reach<'v> {
    pub fn new(visit: &'v Visit) -> Result<Self, ErrorPage> {
        let parties = visit.wait(visit.store().party_suspensions())?;
        Ok(Self { visit, suspensions: visit.suspensions()?, parties })
    }

    /// For a caller that is free to take any version. Where tenants have their own connections, the worst.
    pub fn of_item(&self, id: &ItemId) -> State {
        let item = match self.visit.catalog().item(id) {
            Ok(item) => item,
            Err(why) => return State::excluded(why),
        };
        self.connections(item).map(|tenant| self.on_connection(id, tenant)).min().unwrap_or(State::Down)
    }

    pub fn on_connection(&self, id: &ItemId, tenant: Option<&str>) -> State {
        let offer = self.visit.catalog().usual_offer(id, tenant);
        offer.map_or_else(|why| State::excluded(&why), |offer| self.of_offer(&offer, tenant))
    }

    /// For the version that a declared caller, or with no name a group, is offered.
    pub fn of_entry(&self, offer: &Offer, name: Option<&str>, entry: &Caller) -> State {
        let issuers = &self.visit.arrival.settings().issuers;
        let fixed = || issuers.get(entry.issuer.as_ref()?)?.tenant.as_deref();
        self.of_caller(offer, name, entry.grants.tenant.as_deref().or_else(fixed))
    }

    /// Without a tenant, its token may name any.
    pub fn of_caller(&self, offer: &Offer, caller: Option<&str>, tenant: Option<&str>) -> State {
        let on_any = || self.connections(offer.item()).map(|tenant| self.of_offer(offer, tenant)).min();
        let state = tenant.map_or_else(on_any, |_| Some(self.of_offer(offer, tenant))).unwrap_or(State::Down);
        let is_cut_off =
            caller.is_some_and(|name| self.parties.iter().any(|it| it.who.covers(name, None, &[])));
        if is_cut_off { state.min(State::CallerSuspended) } else { state }
    }

    pub fn cell(&self, id: &ItemId, state: &State) -> Cell {
        let has_drifted = matches!(state, State::Changed | State::Gone | State::Drifted);
        let is_linked = has_drifted && self.visit.person.sees_everything();
        state
            .tag()
            .detail(state.cause())
            .link(is_linked.then(|| link("/drift", &[("item", &id.to_string())])))
    }

    /// Another tenant's connection is that tenant's affair.
    fn connections<'i>(&self, item: &'i Item) -> impl Iterator<Item = Option<&'i str>> {
        let is_open = |tenant: &str| item.access.tenants.as_ref().is_none_or(|open| open.contains(tenant));
        let is_seen = move |tenant: &str| is_open(tenant) && self.visit.person.sees_tenant(Some(tenant));
        item.upstream.connections().filter(move |tenant| tenant.is_none_or(is_seen))
    }

    /// Follows what `call/admission.rs` and `call/send/session.rs` check.
    fn of_offer(&self, offer: &Offer, tenant: Option<&str>) -> State {
        let (id, item) = (offer.id(), offer.item());
        let listing = item.upstream.observed(tenant);
        let drift = listing.as_ref().and_then(|listing| item.drift(tenant, listing));
        let usual = if drift.is_some() { State::Drifted } else { State::Served };
        // Instructions come from the pin with the greeting, and are never called.
        if id.kind == ItemKind::Instructions {
            return usual;
        }
        if id.kind != ItemKind::Tool && item.access.approval != Approval::Never {
            return State::Broken("only tool calls can be approved; remove `approval` from its rule".into());
        }
        if let Some(fault) = offer.schema_fault() {
            return State::Broken(format!("its pinned schema is unusable: {fault}"));
        }
        let suspension = self.suspensions.iter().map(|it| &it.pattern).filter(|it| it.matches(id)).max();
        match (drift, suspension) {
            (Some(Drift::Changed), _) => State::Changed,
            (Some(Drift::Gone), _) => State::Gone,
            _ if listing.as_ref().is_some_and(|listing| offer.is_outrun(listing)) => State::NoVersion,
            (_, Some(ItemPattern::Item(_))) => State::Suspended,
            (_, Some(ItemPattern::Upstream(_))) => State::UpstreamSuspended,
            _ if matches!(item.upstream.health_for(tenant), Health::Down(_)) => State::Down,
            _ if !offer.pin().terms.pattern && listing.is_some_and(|it| it.find(id).is_err()) => {
                State::Unlisted
            }
            _ => usual,
        }
    }
}

impl State {
    pub fn is_served(&self) -> bool {
        matches!(self, Self::Drifted | Self::Served)
    }

    /// Meant to be served, and not.
    pub fn is_refused(&self) -> bool {
        *self < Self::Drifted
    }

    pub fn tag(&self) -> Cell {
        let (word, tone) = match self {
            Self::Broken(_) => ("broken", Tone::Danger),
            Self::Changed | Self::Gone | Self::NoVersion => ("withheld", Tone::Danger),
            Self::Suspended | Self::UpstreamSuspended | Self::CallerSuspended => ("suspended", Tone::Caution),
            Self::Down | Self::Unlisted => ("unavailable", Tone::Danger),
            Self::Drifted => ("drifted", Tone::Caution),
            Self::Served => ("served", Tone::Fresh),
            Self::Retired => ("retired", Tone::Plain),
            Self::Code => ("code", Tone::Plain),
        };
        Cell::tag(word, tone)
    }

    pub fn cause(&self) -> Option<String> {
        let cause = match self {
            Self::Broken(why) => why,
            Self::Changed => "changed upstream",
            Self::Gone => "no longer listed",
            Self::NoVersion => "the upstream runs another version",
            Self::UpstreamSuspended => "with its upstream",
            Self::CallerSuspended => "with the caller",
            Self::Down => "its upstream is down",
            Self::Unlisted => "its upstream could not list it",
            Self::Drifted => "served as pinned",
            Self::Suspended | Self::Served | Self::Retired | Self::Code => return None,
        };
        Some(cause.to_owned())
    }

    fn excluded(why: &Exclusion) -> Self {
        match why {
            Exclusion::Code => Self::Code,
            Exclusion::Retired => Self::Retired,
            why => Self::Broken(why.to_string()),
        }
    }
}
