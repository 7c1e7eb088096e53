//! One pinned item under its policy: who gets which version, and whether the upstream still matches.

use std::{collections::BTreeMap, sync::Arc};

use super::{
    OwnName,
    offer::{Offer, Version},
    standings::Standings,
};
use crate::{
    config::{Access, Approval, Budget, Config, Grants, OnDrift, Repeats},
    contract::{Declared, Narrowings, Selector, ValidArguments, rides_out},
    flow::{ArgumentPath, Flow},
    json::Value,
    model::{ItemId, ItemKind},
    pins::{Pin, PinnedItem},
    upstream::{Listing, Live, Upstream},
};

pub struct Item {
    pub access: Access,
    /// The data-flow rule, if it is on.
    pub flow: Option<Arc<Flow>>,
    /// All that a call to it is charged to, with its rate if the store keeps that.
    pub budgets: Vec<Budget>,
    pub upstream: Arc<Upstream>,
    /// Whether identical calls with no key are held back, so that it is served with the argument to go on.
    pub takes_repeat_token: bool,
    pub(super) pinned: PinnedItem,
    pub(super) newest: Arc<Pin>,
    /// In step with `pinned.versions`.
    pub(super) versions: Arc<[Version]>,
    pub(super) narrowings: Arc<Narrowings>,
    approval_selector: Option<Selector>,
    standings: Arc<Standings>,
}

/// How a live definition stands to the pins. An index is into the item's versions.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Standing {
    Pinned(usize),
    /// It has drifted, but harmlessly, and the policy says to go on with this version.
    RidingOut(usize),
    /// It has drifted, and whether harmlessly is not known yet.
    Proving,
    Changed,
    Gone,
}

/// Why an item is not in a view. Operators and the audit log may know; callers never do.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Exclusion {
    #[error("it is not pinned; run `pinwall fetch`, then `pinwall review`")]
    NotPinned,
    #[error("every version of it is retired")]
    Retired,
    #[error("it is the code that its upstream runs, which no caller is shown")]
    Code,
    #[error("pinwall.toml has no upstream of that name")]
    NoUpstream,
    #[error("{0}")]
    BrokenPolicy(String),
    #[error("it can only run as a task of revision 2025-11-25, which the gateway does not bridge")]
    NeedsOldTasks,
    #[error("the gateway has a tool of its own named `{0}`; change `prefix`, or publish it with `--name`")]
    ReservedName(OwnName),
    #[error("{0}")]
    Barred(String),
    #[error("no version of it meets the caller's `uses`")]
    NoVersion,
    #[error(
        "{0} hides it, as it has none of the narrowed arguments; an entry of its own there would show it"
    )]
    Unnarrowable(String),
}

impl Item {
    pub(super) fn new(
        pinned: &PinnedItem,
        config: &Config,
        narrowings: &Arc<Narrowings>,
        upstreams: &BTreeMap<String, Arc<Upstream>>,
        earlier: Option<&Self>,
    ) -> Result<Self, Exclusion> {
        let newest = Arc::clone(pinned.newest().ok_or(Exclusion::Retired)?);
        let upstream = Arc::clone(upstreams.get(&pinned.id.upstream).ok_or(Exclusion::NoUpstream)?);
        if pinned.id.kind == ItemKind::Code {
            return Err(Exclusion::Code);
        }
        let access = config
            .access(&pinned.id, newest.side_effect)
            .map_err(|rule| Exclusion::BrokenPolicy(rule.to_string()))?;
        let is_required = |support: &Value| support.as_str() == Some("required");
        if newest.definition.part(&["execution"]).pointer("/execution/taskSupport").is_some_and(is_required) {
            return Err(Exclusion::NeedsOldTasks);
        }
        let approval_selector = match &access.approval {
            Approval::When(schema) => Some(
                Selector::compile(schema)
                    .map_err(|error| {
                        Exclusion::BrokenPolicy(format!("its `approval` schema cannot be used: {error}"))
                    })?
                    .for_tool(|| newest.arguments()),
            ),
            Approval::Always | Approval::Never => None,
        };
        let prefix = &upstream.settings.prefix;
        let takes_repeat_token =
            newest.side_effect.is_ledgered() && access.repeats == Repeats::All && !access.require_key;
        // What was compiled and written out for the very same pins outlives a reload.
        let unchanged = earlier.filter(|earlier| {
            earlier.upstream.settings.prefix == *prefix
                && earlier.takes_repeat_token == takes_repeat_token
                && earlier.pinned.versions.iter().map(Arc::as_ptr).eq(pinned.versions.iter().map(Arc::as_ptr))
        });
        let versions = match unchanged {
            Some(earlier) => Arc::clone(&earlier.versions),
            None => pinned.versions.iter().map(|pin| Version::new(pin, prefix)).collect(),
        };
        let standings = unchanged
            .filter(|earlier| earlier.access.on_drift == access.on_drift)
            .map_or_else(Arc::default, |earlier| Arc::clone(&earlier.standings));
        let item = Self {
            budgets: budgets(pinned, &access),
            access,
            flow: config.policies.flow.clone(),
            upstream,
            takes_repeat_token,
            pinned: pinned.clone(),
            newest,
            versions,
            narrowings: Arc::clone(narrowings),
            approval_selector,
            standings,
        };
        let reserved =
            item.names().find_map(|name| name.parse().ok()).filter(|_| pinned.id.kind == ItemKind::Tool);
        reserved.map_or(Ok(item), |name| Err(Exclusion::ReservedName(name)))
    }

    pub fn id(&self) -> &ItemId {
        &self.pinned.id
    }

    pub fn pinned(&self) -> &PinnedItem {
        &self.pinned
    }

    pub fn newest(&self) -> &Pin {
        &self.newest
    }

    pub fn needs_approval(&self, arguments: &ValidArguments) -> bool {
        let selected = self.approval_selector.as_ref().map(|selector| selector.matches(arguments));
        selected.unwrap_or(self.access.approval == Approval::Always)
    }

    /// Validated arguments without those that the gateway filled in, which are no caller's business.
    pub fn callers_arguments(&self, mut arguments: Value) -> Value {
        let is_bound =
            |name: &String| self.pinned.versions.iter().any(|pin| pin.terms.bind.contains_key(name));
        if let Some(members) = arguments.as_object_mut() {
            members.retain(|name, _| !is_bound(name));
        }
        arguments
    }

    /// Whether a call to it can use up a rate, or trouble an approver.
    pub fn is_rationed(&self) -> bool {
        self.access.rate.is_some_and(|rate| !rate.is_stored()) || self.access.approval != Approval::Never
    }

    /// An error if the upstream could not list items of this kind.
    pub(super) fn standing<'l>(&self, listing: &'l Listing) -> Result<Standing, &'l crate::upstream::Cause> {
        let newest = || self.index_of(&self.newest);
        // A pattern is the reviewer's own text, so there is nothing to drift.
        if self.newest.terms.pattern {
            return Ok(Standing::Pinned(newest()));
        }
        Ok(match listing.find(self.id())? {
            None => Standing::Gone,
            Some(live) if live.hash == self.newest.definition_hash => Standing::Pinned(newest()),
            Some(live) => {
                self.standings.get(live.hash).map_or_else(|| self.judge(live), |known| *known.borrow())
            }
        })
    }

    /// The same, after a bounded wait for any proof.
    pub(super) async fn proven_standing<'l>(
        &self,
        listing: &'l Listing,
    ) -> Result<Standing, &'l crate::upstream::Cause> {
        let standing = self.standing(listing)?;
        if standing != Standing::Proving {
            return Ok(standing);
        }
        let Some(mut proof) = listing.find(self.id())?.and_then(|live| self.standings.get(live.hash)) else {
            return Ok(Standing::Changed);
        };
        let found = Box::pin(proof.wait_for(|standing| *standing != Standing::Proving)).await;
        Ok(found.map_or(Standing::Changed, |found| *found))
    }

    /// The version that the upstream runs, where there are several to choose from. One that has drifted
    /// chooses none, so no view waits for a proof.
    pub(super) fn running_version(&self, listing: &Listing) -> Option<usize> {
        match (self.versions.len() > 1).then(|| self.standing(listing))? {
            Ok(Standing::Pinned(index)) => Some(index),
            _ => None,
        }
    }

    /// Going by what the upstream lists now.
    pub(super) fn offer_to(self: &Arc<Self>, grants: &Grants) -> Result<Offer, Exclusion> {
        let listing = self.upstream.observed(grants.tenant.as_deref());
        self.offer_while_running(grants, listing.and_then(|listing| self.running_version(&listing)))
    }

    pub(super) fn usual_offer(self: &Arc<Self>, tenant: Option<&str>) -> Result<Offer, Exclusion> {
        let running = self.upstream.observed(tenant).and_then(|listing| self.running_version(&listing));
        let live = running.and_then(|index| self.pinned.versions.get(index));
        let pin = self.pinned.select(None, live.map(|pin| &**pin)).ok_or(Exclusion::NoVersion)?;
        Ok(Offer::new(self, self.index_of(pin)))
    }

    pub(super) fn offer_while_running(
        self: &Arc<Self>,
        grants: &Grants,
        running: Option<usize>,
    ) -> Result<Offer, Exclusion> {
        self.access.admits(grants).map_err(|barrier| Exclusion::Barred(barrier.to_string()))?;
        let live = running.and_then(|index| self.pinned.versions.get(index));
        let pin = self.pinned.select(grants.constraint(self.id()), live.map(|pin| &**pin));
        let offer = Offer::new(self, self.index_of(pin.ok_or(Exclusion::NoVersion)?));
        match self.narrowings.hider(self.id(), grants, || offer.arguments()) {
            Some(whose) => Err(Exclusion::Unnarrowable(whose.to_string())),
            None => Ok(offer),
        }
    }

    /// The names of the versions that can be served.
    pub(super) fn names(&self) -> impl Iterator<Item = &Arc<str>> {
        self.versions.iter().filter(|version| version.pin.retired.is_none()).map(|version| &version.name)
    }

    fn judge(&self, live: &Live) -> Standing {
        if let Some(pin) = self.pinned.live_version(live.hash, &live.definition()) {
            return self.standings.remember(live.hash, Standing::Pinned(self.index_of(pin)));
        }
        if self.access.on_drift != OnDrift::ServePinned || self.id().kind == ItemKind::Instructions {
            return self.standings.remember(live.hash, Standing::Changed);
        }
        let (newest, index, changed) = (Arc::clone(&self.newest), self.index_of(&self.newest), live.clone());
        self.standings.prove(live.hash, &self.upstream, move || {
            let is_harmless = rides_out(newest.contract(), &changed.definition());
            if is_harmless { Standing::RidingOut(index) } else { Standing::Changed }
        })
    }

    fn index_of(&self, pin: &Pin) -> usize {
        self.pinned.versions.partition_point(|earlier| earlier.version < pin.version)
    }
}

fn budgets(pinned: &PinnedItem, Access { budgets: [own, shared], rate, .. }: &Access) -> Vec<Budget> {
    let has = |path: &ArgumentPath| {
        pinned
            .active()
            .any(|pin| pin.contract_for(&pin.definition.unpacked()).declares(path) == Declared::Yes)
    };
    let shared = shared.iter().filter(|budget| budget.sum.as_ref().is_none_or(has));
    let budgets = own.iter().chain(shared).filter(|_| pinned.id.kind == ItemKind::Tool).cloned();
    budgets.chain(rate.and_then(|rate| rate.as_budget(&pinned.id.to_string()))).collect()
}
