//! The quota on requests that wait, for a call in flight or for an approver.

use std::collections::{HashMap, hash_map::Entry};

use parking_lot::Mutex;

use crate::model::Digest;

pub(super) struct Waiters {
    limit: usize,
    by_principal: Mutex<HashMap<Digest, usize>>,
}

/// Given back when dropped.
pub(super) struct Seat<'a> {
    waiters: &'a Waiters,
    principal: Digest,
}

impl Waiters {
    pub fn new(limit: usize) -> Self {
        Self { limit, by_principal: Mutex::default() }
    }

    pub fn seat(&self, principal: Digest) -> Option<Seat<'_>> {
        let mut seats = self.by_principal.lock();
        let taken = seats.get(&principal).copied().unwrap_or(0);
        (taken < self.limit).then(|| {
            seats.insert(principal, taken + 1);
            Seat { waiters: self, principal }
        })
    }
}

impl Drop for Seat<'_> {
    fn drop(&mut self) {
        if let Entry::Occupied(mut taken) = self.waiters.by_principal.lock().entry(self.principal) {
            *taken.get_mut() -= 1;
            if *taken.get() == 0 {
                taken.remove();
            }
        }
    }
}
