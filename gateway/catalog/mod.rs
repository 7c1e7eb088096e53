//! Pins, policies and what upstreams list now, resolved into views.
//!
//! A [`Catalog`] never changes. Whatever it depends on changing makes a new one, swapped in whole.

mod closed;
mod item;
mod offer;
mod own;
mod topics;
mod view;

use std::{collections::BTreeMap, sync::Arc};

use dashmap::DashMap;
pub use item::{Exclusion, Item, Standing};
pub use offer::Offer;
pub use own::{OwnName, OwnTool};
pub use view::{ListKind, View};

use crate::{
    auth::{Identity, Keyring},
    config::Config,
    contract::skill::Skill,
    model::{Digest, ItemId, ItemKind, text},
    pins::Pins,
    upstream::Upstream,
};

/// Past these, the cache starts again. A view is cheap to rebuild.
const CACHED_VIEWS: usize = 1024;
const CACHED_GRANTS: usize = 64 << 10;

type Owners = foldhash::HashMap<(ItemKind, Arc<str>), ItemId>;
type Views = DashMap<Digest, Arc<View>, foldhash::fast::RandomState>;

pub struct Catalog {
    pub config: Arc<Config>,
    pub keyring: Arc<Keyring>,
    items: Arc<BTreeMap<ItemId, Result<Arc<Item>, Exclusion>>>,
    owners: Arc<Owners>,
    by_grants: Views,
    /// Grants that differ only in ways that decide nothing lead to one view.
    by_contents: Views,
}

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
    ) -> Result<Self, NameClash> {
        let items = pins
            .items()
            .map(|pinned| (pinned.id.clone(), Item::new(pinned, &config, upstreams).map(Arc::new)));
        let items: Arc<BTreeMap<_, _>> = Arc::new(items.collect());
        let owners = Arc::new(owners(items.values().flatten())?);
        Ok(Self {
            config,
            keyring: Arc::new(keyring),
            items,
            owners,
            by_grants: Views::default(),
            by_contents: Views::default(),
        })
    }

    /// The same pins and policies, with views that follow what upstreams list now.
    pub fn refreshed(&self) -> Self {
        Self {
            config: Arc::clone(&self.config),
            keyring: Arc::clone(&self.keyring),
            items: Arc::clone(&self.items),
            owners: Arc::clone(&self.owners),
            by_grants: Views::default(),
            by_contents: Views::default(),
        }
    }

    /// The view within a toolset is empty both if there is no such toolset and if all of it is hidden.
    pub fn view(&self, identity: &Identity, toolset: Option<&str>) -> Arc<View> {
        let whole = self.whole_view(identity);
        match toolset {
            Some(name) => whole.within(name, self),
            None => whole,
        }
    }

    fn whole_view(&self, identity: &Identity) -> Arc<View> {
        if let Some(view) = self.by_grants.get(&identity.grants_digest) {
            return Arc::clone(&view);
        }
        if self.by_contents.len() >= CACHED_VIEWS || self.by_grants.len() >= CACHED_GRANTS {
            self.by_contents.clear();
            self.by_grants.clear();
        }
        let offers: Vec<Offer> =
            self.items().filter_map(|item| item.offer_to(&identity.grants).ok()).collect();
        let discovery = identity.grants.discovery;
        let pins = offers.iter().map(|offer| &offer.pin().hash.as_bytes()[..]);
        let contents = Digest::of_parts(pins.chain([discovery.as_str().as_bytes()]));
        let view = Arc::clone(
            &self
                .by_contents
                .entry(contents)
                .or_insert_with(|| Arc::new(View::new(offers, discovery, self.items.keys()))),
        );
        self.by_grants.insert(identity.grants_digest, Arc::clone(&view));
        view
    }

    /// Every item that someone could be served.
    pub fn items(&self) -> impl Iterator<Item = &Arc<Item>> {
        self.items.values().flatten()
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

    /// The pinned item that has this served name. For operators only.
    pub fn item_named(&self, kind: ItemKind, name: &str) -> Option<&ItemId> {
        self.owners.get(&(kind, name.into()))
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
