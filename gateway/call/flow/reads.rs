//! Which untrusted items a principal has read lately, for whoever is asked to agree. No call waits for it.

use std::{sync::Arc, time::Duration};

use dashmap::DashMap;
use tokio::time::Instant;

use crate::{call::context::Call, flow::Mode, model::Digest};

/// The store hears of one read in this time, for each principal and item.
const INTERVAL: Duration = Duration::from_mins(1);
/// Past it, reads go unnoted until the next tidying.
const MAX_NOTED: usize = 100_000;

/// When the store was last told, by principal and pin.
#[derive(Default)]
pub(in crate::call) struct Reads(DashMap<(Digest, Digest), Instant, foldhash::fast::RandomState>);

impl Reads {
    pub fn note(&self, call: &Call) {
        let item = call.offer().item();
        if !(item.flow.as_ref().is_some_and(|flow| flow.mode == Mode::Enforce)
            && item.access.labels.untrusted)
        {
            return;
        }
        let key @ (principal, _) = (call.principal().id(), call.offer().pin().hash);
        if self.0.contains_key(&key)
            || self.0.len() >= MAX_NOTED
            || self.0.insert(key, Instant::now()).is_some()
        {
            return;
        }
        let (gateway, item) = (Arc::clone(call.gateway()), item.id().clone());
        call.gateway().tasks.spawn(async move {
            if let Err(error) = gateway.store.note_read(principal, &item).await {
                tracing::debug!("a read of an untrusted item was not noted: {error}");
            }
        });
    }

    pub fn tidy(&self) {
        self.0.retain(|_, noted| noted.elapsed() < INTERVAL);
    }
}
