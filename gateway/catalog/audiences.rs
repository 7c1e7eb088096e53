//! Items grouped by whom they admit, so that finding a view costs what is in it, not what is pinned.

use std::{collections::BTreeMap, sync::Arc};

use foldhash::HashMap;
use semver::VersionReq;

use super::{Item, Offer, running::Running};
use crate::{
    config::{Grants, Narrower},
    model::ItemPattern,
};

pub(super) struct Audiences {
    /// In the order of their upstreams.
    all: Vec<Audience>,
    /// Each gate under one of the scopes that it demands.
    by_scope: HashMap<String, Vec<usize>>,
    unscoped: Vec<usize>,
}

/// Items of one upstream that admit the same callers. It is never empty.
struct Audience {
    items: Vec<Arc<Item>>,
    has_several_versions: bool,
}

/// Everything that decides what a caller is offered of one upstream.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Share {
    audiences: Vec<usize>,
    uses: Vec<(ItemPattern, VersionReq)>,
    narrowed_by: Vec<Narrower>,
    /// Which of the upstream's connections the caller's tenant has, where that chooses among versions.
    connection: Option<usize>,
}

impl Audiences {
    pub fn new<'a>(items: impl Iterator<Item = &'a Arc<Item>>) -> Self {
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for item in items {
            groups.entry((&item.id().upstream, item.access.demands())).or_default().push(Arc::clone(item));
        }
        let mut audiences = Self { all: Vec::new(), by_scope: HashMap::default(), unscoped: Vec::new() };
        for (index, items) in groups.into_values().enumerate() {
            match items[0].access.scopes.first() {
                Some(scope) => audiences.by_scope.entry(scope.clone()).or_default().push(index),
                None => audiences.unscoped.push(index),
            }
            let has_several_versions = items.iter().any(|item| item.versions.len() > 1);
            audiences.all.push(Audience { items, has_several_versions });
        }
        audiences
    }

    /// One for each upstream that admits these grants to anything, in order.
    pub fn shares(&self, grants: &Grants, running: &Running) -> Vec<Share> {
        let scoped = grants.scopes.iter().filter_map(|scope| self.by_scope.get(scope)).flatten();
        let mut open: Vec<usize> = scoped.chain(&self.unscoped).copied().collect();
        open.retain(|audience| self.sample(*audience).access.admits(grants).is_ok());
        open.sort_unstable();
        let upstream = |audience: &usize| &self.sample(*audience).id().upstream;
        let share = |audiences: &[usize]| {
            let uses =
                grants.uses.iter().filter(|(pattern, _)| pattern.upstream() == upstream(&audiences[0]));
            let choosing = audiences.iter().find(|audience| self.all[**audience].has_several_versions);
            let connection = choosing
                .and_then(|audience| running.connection_number(upstream(audience), grants.tenant.as_deref()));
            let narrowings = &self.sample(audiences[0]).narrowings;
            let narrowed_by =
                grants.narrowed_by.iter().filter(|it| narrowings.reaches(it, upstream(&audiences[0])));
            Share {
                narrowed_by: narrowed_by.cloned().collect(),
                audiences: audiences.to_vec(),
                uses: uses.map(|(pattern, versions)| (pattern.clone(), versions.clone())).collect(),
                connection,
            }
        };
        open.chunk_by(|one, next| upstream(one) == upstream(next)).map(share).collect()
    }

    /// In the order of their ids. They are the same for all grants that have this share.
    pub fn offers(&self, share: &Share, grants: &Grants, running: &Running) -> Vec<Offer> {
        let items = share.audiences.iter().flat_map(|audience| &self.all[*audience].items);
        let offer = |item: &Arc<Item>| {
            item.offer_while_running(grants, running.version(item.id(), grants.tenant.as_deref())).ok()
        };
        let mut offers: Vec<Offer> = items.filter_map(offer).collect();
        offers.sort_by(|one, other| one.id().cmp(other.id()));
        offers
    }

    fn sample(&self, audience: usize) -> &Item {
        &self.all[audience].items[0]
    }
}
