//! Whether a call would reach an item, on the connections that a visitor may know of, and how pages show that.

use super::{ErrorPage, Visit, request::link, widgets::Cell};
pub use crate::decisions::reach::State;
use crate::{
    catalog::{Item, Offer},
    config::Caller,
    model::ItemId,
    review::page::Tone,
    store::{PartySuspension, Suspension},
};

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

    fn of_offer(&self, offer: &Offer, tenant: Option<&str>) -> State {
        State::of_suspensions(offer.id(), &self.suspensions).fold(State::of_offer(offer, tenant), Ord::min)
    }
}

impl State {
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
}
