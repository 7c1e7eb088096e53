//! What the views cost, against what is really called.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use jiff::Timestamp;
use serde::Serialize;

use super::Sequence;
use crate::{
    catalog::{Catalog, Item, View},
    model::{ItemId, ItemKind},
    store::{PersonUsage, Store, StoreError, Usage},
};

/// Who has called what, by the store's counts.
#[derive(Default)]
pub struct Calls {
    /// From any time.
    has_records: bool,
    callers: Vec<Usage>,
    people: Vec<PersonUsage>,
}

#[derive(Serialize)]
pub struct Report<'a> {
    /// Without any, nothing can be said to be unused.
    pub has_records: bool,
    pub callers: Vec<Caller<'a>>,
    pub groups: Vec<Group<'a>>,
    pub unused: Vec<Tool<'a>>,
    pub orphaned: Vec<Tool<'a>>,
    pub sequences: Vec<Sequence>,
}

#[derive(Serialize)]
pub struct Caller<'a> {
    pub name: &'a str,
    /// What its view costs on every turn. `None` if only its tokens say what it sees.
    pub tokens: Option<usize>,
    /// The items that it has used and still sees, with their upstreams' instructions.
    pub toolset: Vec<ItemId>,
    /// `None` if it has used nothing.
    pub saving: Option<usize>,
}

#[derive(Serialize)]
pub struct Group<'a> {
    pub name: &'a str,
    /// What the view of someone who is in it alone costs on every turn.
    pub tokens: usize,
    pub items_seen: usize,
    /// Of those, the ones that its people have used.
    pub items_used: usize,
    /// Those who have called.
    pub people: BTreeSet<&'a str>,
}

#[derive(Serialize)]
pub struct Tool<'a> {
    pub item: &'a ItemId,
    pub owner: &'a str,
    pub seen_by: Vec<&'a str>,
    pub seen_by_groups: Vec<&'a str>,
    pub called_by: BTreeSet<&'a str>,
}

/// Each declared caller's view, and the items in it.
type Views<'a, 'v> = BTreeMap<&'a str, (&'v View, BTreeSet<&'v ItemId>)>;

impl Calls {
    pub async fn read(store: &Store, since: Option<Timestamp>) -> Result<Self, StoreError> {
        let (mut callers, mut people) = (store.usage().await?, store.person_usage(None).await?);
        let has_records = !callers.is_empty();
        callers.retain(|used| since.is_none_or(|since| used.last >= since));
        people.retain(|used| since.is_none_or(|since| used.person.last_call >= since));
        Ok(Self { has_records, callers, people })
    }
}

impl<'a> Report<'a> {
    pub fn new(catalog: &'a Catalog, calls: &'a Calls, sequences: Vec<Sequence>) -> Self {
        let view = |name: &str| Some(catalog.view(&*catalog.keyring.named(name)?, None));
        let declared = catalog.config.policies.callers.keys();
        let declared: Vec<(&str, Arc<View>)> =
            declared.filter_map(|name| Some((&**name, view(name)?))).collect();
        let views: Views<'_, '_> =
            declared.iter().map(|(name, view)| (*name, (&**view, view.ids().collect()))).collect();
        let (unused, orphaned) = tools(catalog, &views, &calls.callers);
        Self {
            has_records: calls.has_records,
            callers: callers(&views, &calls.callers),
            groups: groups(catalog, &calls.people),
            unused: if calls.has_records { unused } else { Vec::new() },
            orphaned,
            sequences,
        }
    }
}

fn callers<'a>(views: &Views<'a, '_>, usage: &'a [Usage]) -> Vec<Caller<'a>> {
    let mut used: BTreeMap<&str, BTreeSet<&ItemId>> =
        views.keys().map(|name| (*name, BTreeSet::new())).collect();
    for record in usage {
        used.entry(&record.caller).or_default().insert(&record.item);
    }
    let caller = |(name, used): (&'a str, BTreeSet<&'a ItemId>)| {
        let Some((view, seen)) = views.get(name) else {
            return Caller { name, tokens: None, toolset: used.into_iter().cloned().collect(), saving: None };
        };
        let upstreams: BTreeSet<_> = used.intersection(seen).map(|id| &id.upstream).collect();
        let is_kept = |id: &ItemId| {
            used.contains(id) || id.kind == ItemKind::Instructions && upstreams.contains(&id.upstream)
        };
        let toolset: Vec<_> = seen.iter().copied().filter(|id| is_kept(id)).cloned().collect();
        let saving = (!toolset.is_empty()).then(|| view.tokens().saturating_sub(view.tokens_of(is_kept)));
        Caller { name, tokens: Some(view.tokens()), toolset, saving }
    };
    used.into_iter().map(caller).collect()
}

fn groups<'a>(catalog: &'a Catalog, usage: &'a [PersonUsage]) -> Vec<Group<'a>> {
    let group = |name: &'a String| {
        let view = catalog.view(&catalog.keyring.member_of(name)?, None);
        let theirs = || usage.iter().filter(move |used| used.person.groups.contains(name));
        let used: BTreeSet<&ItemId> = theirs().map(|used| &used.item).collect();
        Some(Group {
            name,
            tokens: view.tokens(),
            items_seen: view.ids().count(),
            items_used: view.ids().filter(|id| used.contains(id)).count(),
            people: theirs().map(|used| used.person.shown_as()).collect(),
        })
    };
    catalog.config.policies.groups.keys().filter_map(group).collect()
}

/// The tools and skills that nobody uses, and the items that no team answers for.
fn tools<'a>(
    catalog: &'a Catalog,
    views: &Views<'a, '_>,
    usage: &'a [Usage],
) -> (Vec<Tool<'a>>, Vec<Tool<'a>>) {
    let mut users = BTreeMap::<&ItemId, BTreeSet<&str>>::new();
    for record in usage {
        users.entry(&record.item).or_default().insert(&record.caller);
    }
    let members = Vec::from_iter(catalog.config.members());
    let tool = |item: &'a Arc<Item>| Tool {
        item: item.id(),
        owner: &item.access.owner,
        seen_by: views
            .iter()
            .filter(|(_, (_, seen))| seen.contains(item.id()))
            .map(|(name, _)| *name)
            .collect(),
        seen_by_groups: (members.iter().filter(|(_, member)| catalog.best_offer(item.id(), member).is_ok()))
            .map(|(name, _)| *name)
            .collect(),
        called_by: users.get(item.id()).cloned().unwrap_or_default(),
    };
    let is_unused =
        |id: &ItemId| matches!(id.kind, ItemKind::Tool | ItemKind::Skill) && !users.contains_key(id);
    let is_gone = |owner: &str| catalog.config.policies.teams.get(owner).is_none_or(|team| team.retired);
    (
        catalog.items().filter(|item| is_unused(item.id())).map(tool).collect(),
        catalog.items().filter(|item| is_gone(&item.access.owner)).map(tool).collect(),
    )
}
