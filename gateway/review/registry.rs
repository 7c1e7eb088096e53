//! Everything that a review looks at, and which items the last fetch left undecided.

use std::{collections::BTreeMap, sync::OnceLock};

use super::{Records, Selection};
use crate::{
    config::Config,
    contract::{Contract, Narrowings, Neighbours, Terms, UriTemplate, definition_hash},
    json::Value,
    model::{Digest, ItemId, ItemKind, SideEffect, text, words},
    pins::{Fetched, PinnedItem, Pins, in_parallel},
};

/// The last fetch of each upstream that has one.
pub type Fetches = BTreeMap<String, Fetched>;

type ReadRecords<'a> = Box<dyn Fn() -> Records + Sync + 'a>;

pub struct Registry<'a> {
    pub config: &'a Config,
    pub pins: &'a Pins,
    pub fetches: &'a Fetches,
    read_records: ReadRecords<'a>,
    records: OnceLock<Records>,
    neighbours: OnceLock<Neighbours>,
    narrowings: OnceLock<Narrowings>,
    /// Each upstream's reviewer-written URI templates.
    patterns: Vec<(&'a str, UriTemplate)>,
}

/// An item on which the last fetch and the pins disagree.
#[derive(Debug, Clone, Copy)]
pub struct Pending<'a> {
    pub id: &'a ItemId,
    pub status: Status,
    /// With its hash. `None` if the item was removed.
    pub fetched: Option<(&'a Value, Digest)>,
}

words! {
    pub enum Status {
        Changed = "changed",
        Removed = "removed",
        New = "new",
    }
}

/// Names exactly these differences, so that `publish --expect` can refuse any others.
pub fn digest<'p>(pending: impl IntoIterator<Item = &'p Pending<'p>>) -> Digest {
    let parts =
        |it: &Pending| [it.id.to_string(), it.fetched.map(|(_, hash)| hash.to_string()).unwrap_or_default()];
    Digest::of_parts(pending.into_iter().flat_map(parts))
}

impl<'a> Registry<'a> {
    /// `read_records` is called at most once, and only if a change could break a recorded caller.
    pub fn new(
        config: &'a Config,
        pins: &'a Pins,
        fetches: &'a Fetches,
        read_records: ReadRecords<'a>,
    ) -> Self {
        let patterns = pins
            .items()
            .filter(|item| item.newest().is_some_and(|pin| pin.terms.pattern))
            .filter_map(|item| Some((item.id.upstream.as_str(), UriTemplate::parse(&item.id.name).ok()?)))
            .collect();
        let (records, neighbours, narrowings) = Default::default();
        Self { config, pins, fetches, read_records, records, neighbours, narrowings, patterns }
    }

    pub(super) fn narrowings(&self) -> &Narrowings {
        self.narrowings.get_or_init(|| Narrowings::compile(&self.config.policies))
    }

    /// In the order of their ids.
    pub fn pending(&self, selection: &Selection) -> Vec<Pending<'a>> {
        let listed: Vec<_> = self.fetched_items().filter(|(id, _)| selection.contains(id)).collect();
        let compared = in_parallel(&listed, |&(id, definition)| self.compare(id, definition));
        let removed = self.pins.items().filter(|item| selection.contains(&item.id) && self.is_removed(item));
        let removed = removed.map(|item| Pending { id: &item.id, status: Status::Removed, fetched: None });
        let mut pending: Vec<_> = compared.into_iter().flatten().chain(removed).collect();
        pending.sort_by_key(|it| it.id);
        pending
    }

    pub fn pending_on(&self, id: &ItemId) -> Option<Pending<'a>> {
        self.pending(&Selection { items: [id.clone()].into(), ..Selection::default() }).pop()
    }

    /// The fetched items that `UPSTREAM/*` publishes. What was retired comes back only by name.
    pub fn publishable(&self, upstream: &str) -> impl Iterator<Item = &'a ItemId> {
        let listed = self.fetches.get(upstream).into_iter().flat_map(|fetched| fetched.items.keys());
        listed.filter(|id| !self.is_set_aside(id))
    }

    pub fn fetched(&self, id: &ItemId) -> Option<&'a Value> {
        self.fetches.get(&id.upstream)?.items.get(id)
    }

    /// Pointers to the parts of an item that differed between the two starts of the last fetch.
    pub fn varying(&self, id: &ItemId) -> &'a [String] {
        self.fetches.get(&id.upstream).and_then(|fetched| fetched.varying.get(id)).map_or(&[], Vec::as_slice)
    }

    /// Why an item is not among the fetched ones, with the likeliest slip of the keyboard.
    pub fn why_not_fetched(&self, id: &ItemId) -> String {
        let Some(fetched) = self.fetches.get(&id.upstream) else {
            return format!("`{}` has not been fetched", id.upstream);
        };
        if let Some((_, why)) = fetched.skipped.iter().find(|(skipped, _)| skipped.as_ref() == Some(id)) {
            return format!("the last fetch skipped it: {why}");
        }
        let known: Vec<_> = fetched.items.keys().map(ToString::to_string).collect();
        let nearest = text::nearest(&id.to_string(), known.iter().map(String::as_str));
        let hint = nearest.map(|name| format!(" (the nearest is `{name}`)")).unwrap_or_default();
        format!("the last fetch does not list it{hint}")
    }

    pub fn prefix(&self, id: &ItemId) -> &'a str {
        self.config.settings.upstreams.get(&id.upstream).map_or("", |upstream| &upstream.prefix)
    }

    pub(super) fn records(&self) -> &Records {
        self.records.get_or_init(&self.read_records)
    }

    pub(super) fn neighbours(&self) -> &Neighbours {
        self.neighbours.get_or_init(|| {
            let named =
                |item: &'a PinnedItem| Some((&item.id, item.newest()?.served_name(self.prefix(&item.id))));
            let terms = Terms::default();
            let unpinned = self.fetched_items().filter(|(id, _)| self.pins.get(id).is_none());
            let unpinned = unpinned.map(|(id, definition)| {
                (id, Contract { kind: id.kind, definition, side_effect: SideEffect::Read, terms: &terms })
            });
            let served = |(id, contract): (_, Contract)| (id, contract.served_name(self.prefix(id)));
            Neighbours::new(self.pins.items().filter_map(named).chain(unpinned.map(served)))
        })
    }

    fn fetched_items(&self) -> impl Iterator<Item = (&'a ItemId, &'a Value)> + use<'a> {
        self.fetches.values().flat_map(|fetched| &fetched.items)
    }

    fn compare(&self, id: &'a ItemId, definition: &'a Value) -> Option<Pending<'a>> {
        let hash = definition_hash(definition);
        let status = match self.pins.get(id) {
            None if self.is_covered(id, definition) => return None,
            None => Status::New,
            Some(item) => match (item.newest(), item.live_version(hash, definition)) {
                // Only the newest version of code runs.
                (Some(newest), _) if id.kind == ItemKind::Code && newest.definition_hash != hash => {
                    Status::Changed
                }
                (Some(newest), Some(live)) if item.can_honour(newest, live) => return None,
                (Some(_), _) => Status::Changed,
                (None, Some(_)) => return None,
                (None, None) => Status::New,
            },
        };
        Some(Pending { id, status, fetched: Some((definition, hash)) })
    }

    fn is_removed(&self, item: &PinnedItem) -> bool {
        item.newest().is_some_and(|pin| !pin.terms.pattern)
            && self.fetches.get(&item.id.upstream).is_some_and(|fetched| fetched.lacks(&item.id))
    }

    /// Whether a reviewer has retired this definition or the whole item, or pinned a pattern in its place.
    pub fn is_set_aside(&self, id: &ItemId) -> bool {
        let Some(definition) = self.fetched(id) else { return false };
        let Some(item) = self.pins.get(id) else { return self.is_covered(id, definition) };
        let live = item.live_version(definition_hash(definition), definition);
        item.newest().is_none() || live.is_some_and(|pin| pin.retired.is_some())
    }

    fn is_covered(&self, id: &ItemId, definition: &Value) -> bool {
        let covers = |(upstream, pattern): &(&str, UriTemplate)| {
            *upstream == id.upstream && pattern.capture(&id.name).is_some()
        };
        id.kind == ItemKind::Resource
            && definition.get("uriTemplate").is_none()
            && self.patterns.iter().any(covers)
    }
}
