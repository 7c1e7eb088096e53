//! What a view holds of one upstream. Views that hold the same share it, however else they differ.

use std::sync::{Arc, OnceLock};

use foldhash::{HashMap, HashSet};

use super::{Catalog, ListKind, Offer, closed::Closed};
use crate::model::{Digest, ItemId};

pub(super) struct Section {
    /// In the order of their ids, and never none.
    pub offers: Vec<Offer>,
    /// Of their pins.
    pub digest: Digest,
    pub closed: Closed,
    pub has_untrusted_item: bool,
    kinds: [KindIndex; ListKind::ALL.len()],
    toolsets: OnceLock<Vec<(String, Arc<Section>)>>,
}

/// A section's offers of one kind.
pub(super) struct KindIndex {
    pub offers: Vec<Offer>,
    /// What all their names begin with. It spares a wide view a look-up in most of its sections.
    stem: String,
    by_name: HashMap<Arc<str>, usize>,
    shown: OnceLock<Digest>,
}

impl Section {
    /// `None` if there are no offers. Without a catalog, it closes no resource and must serve none.
    pub fn new(offers: Vec<Offer>, catalog: Option<&Catalog>) -> Option<Arc<Self>> {
        let upstream = &offers.first()?.id().upstream;
        let of_kind = |kind| offers.iter().filter(|offer| ListKind::of(offer) == kind).cloned().collect();
        let kinds = ListKind::ALL.map(|kind| KindIndex::new(of_kind(kind)));
        let mut closed = Closed::default();
        if let Some(catalog) = catalog.filter(|_| !kinds[ListKind::Templates as usize].offers.is_empty()) {
            let open: HashSet<&ItemId> = offers.iter().map(Offer::id).collect();
            catalog.resources(upstream).filter(|id| !open.contains(id)).for_each(|id| closed.add(id));
        }
        let digest = Digest::of_parts(offers.iter().map(|offer| offer.pin().hash.as_bytes()));
        let has_untrusted_item = offers.iter().any(|offer| offer.item().access.labels.untrusted);
        Some(Arc::new(Self { offers, digest, closed, has_untrusted_item, kinds, toolsets: OnceLock::new() }))
    }

    pub fn of_kind(&self, kind: ListKind) -> &KindIndex {
        &self.kinds[kind as usize]
    }

    /// What is left of it in each toolset that has any of it.
    pub fn toolsets(&self, catalog: &Catalog) -> &[(String, Arc<Self>)] {
        self.toolsets.get_or_init(|| {
            let cuts = catalog.config.policies.toolsets.iter().filter_map(|(name, patterns)| {
                let is_named = |id: &ItemId| patterns.iter().any(|pattern| pattern.matches(id));
                Some((name.clone(), self.cut(is_named, Some(catalog))?))
            });
            cuts.collect()
        })
    }

    pub fn cut(&self, is_kept: impl Fn(&ItemId) -> bool, catalog: Option<&Catalog>) -> Option<Arc<Self>> {
        Self::new(self.offers.iter().filter(|offer| is_kept(offer.id())).cloned().collect(), catalog)
    }
}

impl KindIndex {
    fn new(offers: Vec<Offer>) -> Self {
        let names = || offers.iter().map(Offer::name);
        let mut stem = names().next().map(ToString::to_string).unwrap_or_default();
        for name in names() {
            let common = stem.bytes().zip(name.bytes()).take_while(|(one, other)| one == other).count();
            stem.truncate(stem.floor_char_boundary(common));
        }
        let by_name = names().cloned().zip(0..).collect();
        Self { offers, stem, by_name, shown: OnceLock::new() }
    }

    pub fn find(&self, name: &str) -> Option<&Offer> {
        if !name.starts_with(&self.stem) {
            return None;
        }
        self.offers.get(*self.by_name.get(name)?)
    }

    /// Of the served definitions. `None` if it has none.
    pub fn shown(&self) -> Option<&Digest> {
        let digest = || Digest::of_parts(self.offers.iter().map(|offer| offer.served().bytes()));
        (!self.offers.is_empty()).then(|| self.shown.get_or_init(digest))
    }
}
