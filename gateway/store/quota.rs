//! How many of something each principal may have at once on this gateway.

use std::sync::Arc;

use dashmap::DashMap;

use crate::model::Digest;

pub(super) struct Quota {
    limit: usize,
    taken: DashMap<Digest, usize>,
}

/// Given back when dropped.
pub(super) struct Place {
    quota: Arc<Quota>,
    principal: Digest,
}

impl Quota {
    pub fn new(limit: usize) -> Arc<Self> {
        Arc::new(Self { limit, taken: DashMap::new() })
    }

    pub fn place(self: &Arc<Self>, principal: Digest) -> Option<Place> {
        let mut taken = self.taken.entry(principal).or_default();
        (*taken < self.limit).then(|| {
            *taken += 1;
            Place { quota: Arc::clone(self), principal }
        })
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        self.quota.taken.remove_if_mut(&self.principal, |_, taken| {
            *taken -= 1;
            *taken == 0
        });
    }
}
