//! Pins, policies and what upstreams list now, resolved into views.
//!
//! A [`Catalog`] never changes. Whatever it depends on changing makes a new one, swapped in whole.

mod audiences;
mod closed;
mod drift;
mod item;
mod list;
mod offer;
mod own;
mod running;
mod section;
mod standings;
mod topics;
mod view;
mod views;

use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use audiences::Audiences;
pub use drift::Drift;
pub use item::{Exclusion, Item};
pub use list::ListKind;
pub use offer::Offer;
pub use own::{OwnName, OwnTool};
use running::Running;
pub use view::View;
use views::Views;

use crate::{
    auth::{Identity, Keyring},
    config::{Caller, Config},
    contract::{Narrowings, skill::Skill},
    model::{ItemId, ItemKind, text},
    pins::{PinnedItem, Pins},
    upstream::Upstream,
};

type Owners = foldhash::HashMap<(ItemKind, Arc<str>), ItemId>;

pub struct Catalog {
    pub config: Arc<Config>,
    pub keyring: Arc<Keyring>,
    items: Arc<BTreeMap<ItemId, Result<Arc<Item>, Exclusion>>>,
    /// The pins of the items that are excluded.
    unserved: Arc<[PinnedItem]>,
    owners: Arc<Owners>,
    audiences: Arc<Audiences>,
    running: Running,
    views: Views,
    generation: Generation,
}

/// Tells one catalog from every other.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Generation(u64);

/// Settled for the whole catalog, because which item won within a view would tell of a hidden one.
#[derive(Debug, thiserror::Error)]
#[error("{} and {} would both be served as `{}`; give their upstreams different values of `prefix`, or \
    publish one of them with `--name`", .items[0].shell_word(), .items[1].shell_word(), text::one_line(.name))]
pub struct NameClash {
    name: String,
    items: Box<[ItemId; 2]>,
}

impl Catalog {
    pub fn new(
        config: Arc<Config>,
        keyring: Keyring,
        pins: &Pins,
        upstreams: &BTreeMap<String, Arc<Upstream>>,
        earlier: Option<&Self>,
    ) -> Result<Self, NameClash> {
        let narrowings = Arc::new(Narrowings::compile(&config.policies));
        let items = pins.items().map(|pinned| {
            let earlier = earlier.and_then(|earlier| earlier.items.get(&pinned.id)?.as_deref().ok());
            (pinned.id.clone(), Item::new(pinned, &config, &narrowings, upstreams, earlier).map(Arc::new))
        });
        let items: Arc<BTreeMap<_, _>> = Arc::new(items.collect());
        let owners = Arc::new(owners(items.values().flatten())?);
        let is_served = |pinned: &PinnedItem| matches!(items.get(&pinned.id), Some(Ok(_)));
        Ok(Self {
            unserved: pins.items().filter(|pinned| !is_served(pinned)).cloned().collect(),
            config,
            keyring: Arc::new(keyring),
            audiences: Arc::new(Audiences::new(items.values().flatten())),
            running: Running::default().now(items.values().flatten()),
            items,
            owners,
            views: Views::default(),
            generation: Generation::next(),
        })
    }

    /// The same pins and policies, with views that follow what upstreams list now.
    pub fn refreshed(&self) -> Self {
        self.following(self.running.now(self.items()))
    }

    /// The same, or `None` if what upstreams list now changes no view.
    pub fn refreshed_if_stale(&self) -> Option<Self> {
        let running = self.running.now(self.items());
        let is_stale = !running.changed_since(&self.running).is_empty();
        is_stale.then(|| self.following(running))
    }

    fn following(&self, running: Running) -> Self {
        Self {
            config: Arc::clone(&self.config),
            keyring: Arc::clone(&self.keyring),
            items: Arc::clone(&self.items),
            unserved: Arc::clone(&self.unserved),
            owners: Arc::clone(&self.owners),
            audiences: Arc::clone(&self.audiences),
            views: self.views.without(&running.changed_since(&self.running)),
            running,
            generation: Generation::next(),
        }
    }

    pub fn generation(&self) -> Generation {
        self.generation
    }

    /// The view within a toolset is empty both if there is no such toolset and if all of it is hidden.
    pub fn view(&self, identity: &Identity, toolset: Option<&str>) -> Arc<View> {
        let whole = self.views.of(identity, self);
        match toolset {
            Some(name) => whole.within(name, self),
            None => whole,
        }
    }

    /// Every item that someone could be served.
    pub fn items(&self) -> impl Iterator<Item = &Arc<Item>> {
        self.items.values().flatten()
    }

    /// Every pinned item, served or not. For operators only.
    pub fn pinned(&self) -> impl Iterator<Item = &PinnedItem> {
        self.items().map(|item| item.pinned()).chain(self.unserved.iter())
    }

    /// For operators only.
    pub fn item(&self, id: &ItemId) -> Result<&Item, &Exclusion> {
        self.items.get(id).map_or(Err(&Exclusion::NotPinned), Result::as_deref)
    }

    /// Where a server keeps the skills that are pinned from it.
    pub fn skill_roots(&self, upstream: &str) -> impl Iterator<Item = &str> {
        let first = |kind| ItemId::new(upstream, kind, "");
        let skills = self.items.range(first(ItemKind::Skill)..first(ItemKind::Instructions));
        skills.filter_map(|(_, item)| Skill(&item.as_ref().ok()?.newest.definition).vendors_root())
    }

    /// Pinned items that nobody is served.
    pub fn excluded(&self) -> impl Iterator<Item = (&ItemId, &Exclusion)> {
        self.items.iter().filter_map(|(id, item)| Some((id, item.as_ref().err()?)))
    }

    /// For operators only: requests are answered from views.
    pub fn explain(&self, identity: &Identity, id: &ItemId) -> Result<Offer, Exclusion> {
        self.items.get(id).ok_or(Exclusion::NotPinned)?.clone()?.offer_to(&identity.grants)
    }

    /// The same for a declared caller, with the most that its token could claim. For operators only.
    pub fn best_offer(&self, id: &ItemId, caller: &Caller) -> Result<Offer, Exclusion> {
        let item = self.items.get(id).ok_or(Exclusion::NotPinned)?.clone()?;
        item.offer_to(&self.config.widest_grants(&item.access, caller))
    }

    /// The version that a caller of this tenant gets if nothing bars or constrains it. For operators only.
    pub fn usual_offer(&self, id: &ItemId, tenant: Option<&str>) -> Result<Offer, Exclusion> {
        self.items.get(id).ok_or(Exclusion::NotPinned)?.clone()?.usual_offer(tenant)
    }

    /// The pinned item that has this served name. For operators only.
    pub fn item_named(&self, kind: ItemKind, name: &str) -> Option<&ItemId> {
        self.owners.get(&(kind, name.into()))
    }

    /// Whether the upstream might take this URI for that of a pinned resource, served or not.
    pub fn may_have_pinned(&self, upstream: &str, uri: &str) -> bool {
        closed::may_be_any(self.resources(upstream), uri)
    }

    /// An upstream's pinned resources, served or not.
    fn resources(&self, upstream: &str) -> impl Iterator<Item = &ItemId> {
        let first = |kind| ItemId::new(upstream, kind, "");
        self.items.range(first(ItemKind::Resource)..first(ItemKind::Skill)).map(|(id, _)| id)
    }
}

impl Generation {
    fn next() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self(NEXT.fetch_add(1, Relaxed))
    }
}

fn owners<'a>(items: impl Iterator<Item = &'a Arc<Item>>) -> Result<Owners, NameClash> {
    let mut owners = Owners::default();
    for item in items.filter(|item| item.id().kind != ItemKind::Instructions) {
        for name in item.names() {
            let owner = owners.entry((item.id().kind, Arc::clone(name))).or_insert_with(|| item.id().clone());
            if owner != item.id() {
                return Err(NameClash {
                    name: name.to_string(),
                    items: Box::new([owner.clone(), item.id().clone()]),
                });
            }
        }
    }
    Ok(owners)
}
