//! What upstreams list right now against the pins, in the terms of `pinwall diff`.
//!
//! Only definitions whose hash is not their newest pin's are unpacked, so the cost follows the differences.

use std::{
    collections::{BTreeMap, HashSet},
    sync::Arc,
};

use jiff::Timestamp;

use super::widgets::grouped;
use crate::{
    catalog::Catalog,
    model::{Digest, ItemId},
    pins::{Fetched, Pin, PinnedItem, Pins},
    review::{Fetches, Pending, Records, Registry, Selection, Status},
    upstream::{Health, Listing, Upstream},
};

pub struct Survey<'a> {
    catalog: &'a Catalog,
    pins: Pins,
    /// By the tenant whose connection it was listed on, with the items that may differ.
    sightings: BTreeMap<Option<String>, (Fetches, Selection)>,
}

pub struct Change {
    pub id: ItemId,
    pub status: Status,
}

/// Those that have something pinned. The others are never started.
pub fn upstreams(catalog: &Catalog) -> BTreeMap<&str, &Arc<Upstream>> {
    let mut upstreams = BTreeMap::new();
    for item in catalog.items() {
        upstreams.entry(&*item.upstream.name).or_insert(&item.upstream);
    }
    upstreams
}

/// Why it is not known, wholly or in part, whether this upstream still lists what is pinned. With the item
/// that is meant, if it is only one.
pub fn gaps(catalog: &Catalog, name: &str) -> Vec<(Option<ItemId>, String)> {
    let Some(upstream) = catalog.items().map(|item| &item.upstream).find(|it| it.name == name) else {
        let gap = match catalog.config.settings.upstreams.contains_key(name) {
            true => format!(
                "{name} has no pin in service, so it is never started or compared. Run “pinwall review”."
            ),
            false => format!("There is no upstream named {name}."),
        };
        return vec![(None, gap)];
    };
    let mut gaps = Vec::new();
    for tenant in upstream.connections() {
        let name = tenant.map_or_else(|| name.to_owned(), |tenant| format!("{name}, for {tenant},"));
        let listing = upstream.observed(tenant);
        let silence = match (upstream.health_for(tenant), &listing) {
            (Health::Down(_), Some(_)) => {
                Some(format!("{name} is down, so only what it listed before is compared."))
            }
            (Health::Down(_), None) => Some(format!("{name} is down, and has listed nothing to compare.")),
            (_, None) => {
                Some(format!("{name} has listed nothing to this replica yet, so it is not compared."))
            }
            (_, Some(_)) => None,
        };
        gaps.extend(silence.map(|gap| (None, gap)));
        let Some(listing) = listing else { continue };
        gaps.extend(
            listing
                .failed
                .iter()
                .map(|(kind, cause)| (None, format!("{name} could not list any {kind}: {cause}"))),
        );
        gaps.extend(listing.skipped.iter().map(|(id, why)| match id {
            Some(id) => (Some(id.clone()), format!("{id} cannot be compared: {why}")),
            None => (None, format!("An entry of {name} cannot be compared, so no removal is shown: {why}")),
        }));
    }
    gaps
}

/// Such as `2 changed` and `1 new`.
pub fn tally<'a>(changes: impl IntoIterator<Item = &'a Change>) -> Vec<String> {
    let statuses: Vec<Status> = changes.into_iter().map(|change| change.status).collect();
    let count = |status: Status| {
        let number = statuses.iter().filter(|it| **it == status).count();
        (number > 0).then(|| format!("{} {status}", grouped(number)))
    };
    [Status::Changed, Status::Removed, Status::New].into_iter().filter_map(count).collect()
}

impl<'a> Survey<'a> {
    pub fn take(catalog: &'a Catalog, is_wanted: impl Fn(&ItemId) -> bool) -> Self {
        let mut survey = Self { catalog, pins: Pins::default(), sightings: BTreeMap::new() };
        for upstream in upstreams(catalog).into_values() {
            for (tenant, listing) in upstream.observations() {
                survey.add(upstream, tenant, &listing, &is_wanted);
            }
        }
        if !survey.sightings.is_empty() {
            survey.pins = catalog.pinned().map(|pinned| survey.lend(pinned)).collect();
        }
        survey
    }

    pub fn changes(&self) -> Vec<Change> {
        let registries = self.registries(&|| Records::Absent);
        let pending = self.pending(&registries).into_iter();
        pending.map(|(_, _, it)| Change { id: it.id.clone(), status: it.status }).collect()
    }

    /// With the tenant that it was listed to. What several tenants see alike is there once.
    pub fn pending<'r, 's>(
        &self,
        registries: &'r BTreeMap<&'s Option<String>, Registry<'s>>,
    ) -> Vec<(Option<&'s str>, &'r Registry<'s>, Pending<'s>)> {
        let (mut all, mut seen) = (Vec::new(), HashSet::<(&ItemId, Option<Digest>)>::new());
        for ((tenant, registry), (_, selection)) in registries.iter().zip(self.sightings.values()) {
            let unseen = registry.pending(selection).into_iter();
            let unseen = unseen.filter(|it| seen.insert((it.id, it.fetched.map(|(_, hash)| hash))));
            all.extend(unseen.map(|pending| (Option::as_deref(tenant), registry, pending)));
        }
        all
    }

    /// One for each tenant's connections.
    pub fn registries<'s>(
        &'s self,
        records: &'s (impl Fn() -> Records + Sync),
    ) -> BTreeMap<&'s Option<String>, Registry<'s>> {
        let registry = |fetches| Registry::new(&self.catalog.config, &self.pins, fetches, Box::new(records));
        self.sightings.iter().map(|(tenant, (fetches, _))| (tenant, registry(fetches))).collect()
    }

    /// Comparing a pin unpacks it for good, so those that will be compared are copies.
    fn lend(&self, pinned: &PinnedItem) -> PinnedItem {
        let is_suspect = self.sightings.values().any(|(_, suspects)| suspects.contains(&pinned.id));
        let lend = |pin: &Arc<Pin>| if is_suspect { Arc::new(Pin::clone(pin)) } else { Arc::clone(pin) };
        PinnedItem { id: pinned.id.clone(), versions: pinned.versions.iter().map(lend).collect() }
    }

    fn add(
        &mut self,
        upstream: &Upstream,
        tenant: Option<&str>,
        listing: &Listing,
        is_wanted: impl Fn(&ItemId) -> bool,
    ) {
        let (catalog, name) = (self.catalog, &upstream.name);
        let is_pinned =
            |id: &ItemId, hash| catalog.item(id).is_ok_and(|it| it.newest().definition_hash == hash);
        let differing = listing.items.iter().filter(|(id, live)| is_wanted(id) && !is_pinned(id, live.hash));
        let items: BTreeMap<_, _> = differing.map(|(id, live)| (id.clone(), live.definition())).collect();
        // One person's account may be offered less than was pinned.
        let pinned =
            catalog.items().filter(|item| item.id().upstream == *name && !upstream.is_personal(tenant));
        let gone =
            pinned.map(|item| item.id()).filter(|id| is_wanted(id) && matches!(listing.find(id), Ok(None)));
        let suspects: Vec<_> = items.keys().chain(gone).cloned().collect();

        if !suspects.is_empty() {
            let (tenant, skipped) = (tenant.map(str::to_owned), listing.skipped.clone());
            let (fetches, selection) = self.sightings.entry(tenant.clone()).or_default();
            fetches.insert(
                name.clone(),
                Fetched {
                    upstream: name.clone(),
                    tenant,
                    time: Timestamp::now(),
                    items,
                    skipped,
                    varying: BTreeMap::new(),
                },
            );
            selection.items.extend(suspects);
        }
    }
}
