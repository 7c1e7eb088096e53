//! Stored results that repeats are reading now. However many repeat one call, its result is in memory once.

use std::{
    sync::{Arc, OnceLock, Weak},
    time::Duration,
};

use dashmap::DashMap;
use tokio::{sync::OnceCell, time::timeout};

use super::stored::{self, Outcome};
use crate::{
    call::{context::Call, refusal::Refusal},
    json::{Members, Text},
    store::CallId,
    wire::budget::{self, Claim},
};

/// For how long a repeat waits for room in `buffered_bytes`.
const ROOM_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(in crate::call) struct SharedResults(DashMap<CallId, Weak<SharedResult>>);

#[derive(Default)]
pub(super) struct SharedResult {
    outcome: OnceCell<Option<Outcome>>,
    /// The result's content with the closing note that every repeat with a key gets.
    noted: OnceLock<Text>,
}

impl SharedResults {
    pub(super) async fn load(&self, call: &Call, id: CallId) -> Result<Arc<SharedResult>, Refusal> {
        let shared = self.entry(id);
        shared.outcome.get_or_try_init(|| read(call, id)).await?;
        Ok(shared)
    }

    pub fn tidy(&self) {
        self.0.retain(|_, shared| shared.strong_count() > 0);
    }

    fn entry(&self, id: CallId) -> Arc<SharedResult> {
        let mut entry = self.0.entry(id).or_default();
        entry.upgrade().unwrap_or_else(|| {
            let shared = Arc::default();
            *entry = Arc::downgrade(&shared);
            shared
        })
    }
}

impl SharedResult {
    /// One that no other repeat finds.
    pub fn of(outcome: Outcome) -> Self {
        Self { outcome: OnceCell::new_with(Some(Some(outcome))), noted: OnceLock::new() }
    }

    /// `None` if it is no longer stored.
    pub fn outcome(&self) -> Option<&Outcome> {
        self.outcome.get()?.as_ref()
    }

    /// Later repeats find the result here for as long as a reply with this content is being written.
    pub fn noted_content(self: &Arc<Self>, make: impl FnOnce() -> Text) -> Text {
        let counted = || {
            let (noted, original) = (make(), self.members().and_then(|result| result.get("content")));
            let count = original.and_then(|original| budget::count_copy(noted.bytes(), original.bytes()));
            noted.keeping(count)
        };
        self.noted.get_or_init(counted).clone().keeping(Arc::clone(self))
    }

    pub fn members(&self) -> Option<&Members> {
        self.outcome()?.as_ref().ok()
    }
}

async fn read(call: &Call, id: CallId) -> Result<Option<Outcome>, Refusal> {
    let (gateway, mut claim) = (call.gateway(), Claim::of(call.principal().id().into()));
    let size = gateway.store.ledger().answer_size(id).await?;
    timeout(ROOM_TIMEOUT, claim.resize(size, gateway.limits.buffered_bytes)).await.map_err(|_| no_room())?;
    Ok(gateway.store.ledger().answer(id).await?.and_then(|stored| stored::unpack(claim.hand_over(stored))))
}

fn no_room() -> Refusal {
    Refusal::busy("`buffered_bytes` has no room for the earlier result")
}
