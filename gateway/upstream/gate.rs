//! Bounded concurrency for one upstream, shared out so that no principal can take it all.

use std::sync::Arc;

use dashmap::DashMap;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::model::Digest;

/// How many calls of one principal may wait, beyond those in flight.
const WAITING: usize = 1024;
/// Above this many principals, those with no call are forgotten.
const REMEMBERED: usize = 16 << 10;

pub(super) struct Gate {
    everyone: Arc<Semaphore>,
    each: DashMap<Digest, Arc<Semaphore>, foldhash::fast::RandomState>,
    share: usize,
}

/// A place among the calls in flight.
pub struct Slot {
    _own: OwnedSemaphorePermit,
    _shared: OwnedSemaphorePermit,
}

impl Gate {
    pub fn new(limit: usize) -> Self {
        Self {
            everyone: Arc::new(Semaphore::new(limit)),
            each: DashMap::default(),
            share: (limit / 2).max(1),
        }
    }

    pub async fn enter(&self, principal: Digest) -> Option<Slot> {
        let known = self.each.get(&principal).map(|own| Arc::clone(&own));
        let own = known.unwrap_or_else(|| self.admit(principal));
        // Every call of this principal, waiting or in flight, holds one reference.
        if Arc::strong_count(&own) > self.share + WAITING {
            return None;
        }
        let _own = own.acquire_owned().await.ok()?;
        Some(Slot { _own, _shared: Arc::clone(&self.everyone).acquire_owned().await.ok()? })
    }

    fn admit(&self, principal: Digest) -> Arc<Semaphore> {
        if self.each.len() >= REMEMBERED {
            self.each.retain(|_, own| Arc::strong_count(own) > 1);
        }
        Arc::clone(&self.each.entry(principal).or_insert_with(|| Arc::new(Semaphore::new(self.share))))
    }
}
