//! A signed-in person's request, and the world as far as they may see it.

use std::{collections::BTreeMap, sync::Arc};

use askama::Template;
use bytes::Bytes;
use tokio::runtime::Handle;

use super::{Answer, BrowserRequest, Console, ErrorPage, person::Person, request::Fields, response};
use crate::{
    audit::Record,
    catalog::{Catalog, Item},
    config::Caller,
    model::ItemId,
    store::{Approval, Call, HeldFlow, Origin, Stage, Store, StoreError, Suspension, Trust, TrustId, Usage},
};

/// Its methods block.
pub struct Visit {
    pub console: Arc<Console>,
    pub arrival: BrowserRequest,
    pub person: Person,
    pub runtime: Handle,
}

impl Visit {
    pub fn new(console: Arc<Console>, arrival: BrowserRequest, person: Person) -> Self {
        Self { console, arrival, person, runtime: Handle::current() }
    }

    pub fn catalog(&self) -> &Catalog {
        &self.arrival.catalog
    }

    pub fn query(&self) -> &Fields {
        &self.arrival.query
    }

    pub fn store(&self) -> &Store {
        &self.console.services.store
    }

    pub fn wait<T>(&self, work: impl Future<Output = T>) -> T {
        self.runtime.block_on(work)
    }

    pub fn show(&self, section: &str, title: &str, content: &impl Template) -> Answer {
        Ok(response::page(Some(&self.person), section, title, content))
    }

    /// For what the store does not record by itself. Nothing is done that cannot be recorded.
    pub fn record(&self, record: Record<'_>) -> Result<(), ErrorPage> {
        let audit = &self.console.services.audit;
        self.wait(audit.admit())
            .map_err(|error| ErrorPage::unavailable(format!("Nothing was done: {error}.")))?;
        let (approver, source) = (Some(&*self.person.name), Some(self.arrival.source));
        audit.record(&Record {
            approver,
            approver_name: self.person.recorded_name.as_deref(),
            source,
            ..record
        });
        Ok(())
    }

    pub fn require_everything(&self) -> Result<(), ErrorPage> {
        let bar = "This page is about the whole installation, and you see only your own tenants.";
        if self.person.sees_everything() { Ok(()) } else { Err(ErrorPage::forbidden(bar)) }
    }

    pub fn items(&self) -> impl Iterator<Item = &Item> {
        self.catalog().items().map(|item| &**item).filter(|item| self.person.sees_item(item))
    }

    /// Whether a pinned item exists for this person, served or not.
    pub fn sees(&self, id: &ItemId) -> bool {
        self.person.sees_everything() || self.catalog().item(id).is_ok_and(|item| self.person.sees_item(item))
    }

    pub fn callers(&self) -> BTreeMap<&str, &Caller> {
        let config = &self.catalog().config;
        let seen =
            config.policies.callers.iter().filter(|(_, caller)| self.person.sees_caller(caller, config));
        seen.map(|(name, caller)| (&**name, caller)).collect()
    }

    /// Each as the entry of someone who is in it alone.
    pub fn groups(&self) -> BTreeMap<&str, Caller> {
        let config = &self.catalog().config;
        config.members().filter(|(_, member)| self.person.sees_caller(member, config)).collect()
    }

    pub fn usage(&self, items: impl IntoIterator<Item = ItemId>) -> Result<Vec<Usage>, StoreError> {
        let (mut usage, callers) =
            (self.wait(self.store().usage_of(items.into_iter().collect()))?, self.callers());
        usage.retain(|used| self.person.sees_everything() || callers.contains_key(&*used.caller));
        Ok(usage)
    }

    pub fn suspensions(&self) -> Result<Vec<Suspension>, StoreError> {
        let mut suspensions = self.wait(self.store().suspensions())?;
        let is_seen = |it: &Suspension| self.items().any(|item| it.pattern.matches(item.id()));
        suspensions.retain(|suspension| self.person.sees_everything() || is_seen(suspension));
        Ok(suspensions)
    }

    /// Newest first.
    pub fn waiting_approvals(&self, limit: usize) -> Result<Vec<Approval>, StoreError> {
        let list = |window| self.store().approvals_at(Stage::Waiting, window);
        self.newest(self.person.tenants(), i64::MAX, limit, list, |it: &Approval| it.id.into())
    }

    pub fn unknown_calls(&self, limit: usize) -> Result<Vec<Call>, StoreError> {
        let list = |window| self.store().unknown_calls(window);
        self.newest(self.person.tenants(), i64::MAX, limit, list, |it: &Call| it.id.into())
    }

    /// The one that the path names, with its arguments. Another tenant's is missing like any other.
    pub fn approval(&self) -> Result<(Approval, Option<HeldFlow>, Bytes), ErrorPage> {
        let missing = || ErrorPage::missing("There is no such approval. Closed ones are forgotten in time.");
        let id = self.arrival.segments().1.parse().map_err(|_| missing())?;
        let (approval, arguments) = self.wait(self.store().approval(id))?.ok_or_else(missing)?;
        let flow = self.wait(self.store().held_flow(id))?;
        let origin = &approval.origin;
        let is_seen =
            self.person.sees_tenant(origin.tenant.as_deref()) || self.may_agree(origin, flow.as_ref());
        is_seen.then_some((approval, flow, arguments)).ok_or_else(missing)
    }

    pub fn may_agree(&self, request: &Origin, flow: Option<&HeldFlow>) -> bool {
        flow.is_some_and(|flow| self.person.may_agree(request, flow, &self.catalog().config))
    }

    /// `None` unless it is in force, and theirs to see.
    pub fn trust(&self, id: TrustId) -> Result<Option<Trust>, StoreError> {
        let is_seen =
            |trust: &Trust| self.person.sees_tenant(trust.tenant.as_deref()) || self.person.owns(trust);
        Ok(self.wait(self.store().trust(id))?.filter(is_seen))
    }

    pub fn call(&self) -> Result<(Call, Option<Bytes>), ErrorPage> {
        let missing = || ErrorPage::missing("There is no such call. Settled ones are forgotten in time.");
        let id = self.arrival.segments().1.parse().map_err(|_| missing())?;
        let found = self.wait(self.store().call(id))?;
        found.filter(|(it, _)| self.person.sees_tenant(it.origin.tenant.as_deref())).ok_or_else(missing)
    }
}
