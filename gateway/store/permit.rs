//! The right to send one call once, and what it turns into afterwards.

use std::{collections::HashMap, sync::Arc, time::Duration};

use bytes::Bytes;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::{
    ApprovalId, CallId, Charge, Receipt, Result,
    change::{Change, steps},
    encryption::Body,
    entry,
    error::Fault,
    id::Moment,
    intent::Claim,
    outcome,
    quota::Place,
    transaction::Transaction,
    worker::{Commit, Worker},
};
use crate::record::Encoded;

/// A call whose gateway has been silent for this long is unknown.
pub(super) const LEASE: Duration = Duration::from_secs(10);
pub(super) const RENEWAL_INTERVAL: Duration = Duration::from_secs(2);

/// An answer above this size is given up if it has failed to commit for this long. It may be what
/// does not fit the disk or the network, and no new call is let in until its call is settled.
const LARGE_ANSWER: (usize, Duration) = (1 << 20, Duration::from_secs(60));

/// What is kept of an upstream's answer.
#[derive(Default)]
pub struct Answer {
    pub body: Bytes,
    /// It is an error or a question.
    pub has_failed: bool,
}

/// Its lease is renewed for as long as it lives. Dropping it makes the outcome unknown.
#[must_use]
pub struct Permit {
    reservation: Reservation,
}

/// A permit whose call may have left. It can only record the outcome, and dropping it makes that unknown.
#[must_use]
pub struct Spent {
    reservation: Reservation,
}

/// A call whose outcome is unknown, and whose result may still come.
pub struct Late {
    worker: Arc<Worker>,
    entered: Entered,
}

/// What a reservation wrote, so that its outcome can be recorded with no read.
#[derive(Clone)]
pub(super) struct Entered {
    pub call: CallId,
    pub claim: Arc<Claim>,
    pub approval: Option<ApprovalId>,
    pub charges: Option<Arc<[Charge]>>,
    pub has_predecessor: bool,
    pub is_tracked: bool,
}

/// A reservation that has not reached the pipeline: its commit may yet fail, or the request be
/// dropped. Nothing can have been sent, so dropping it releases the call.
pub(super) struct Reservation {
    worker: Arc<Worker>,
    entered: Entered,
    window: Option<Duration>,
    place: Option<Place>,
    stage: Stage,
}

#[derive(Clone, Copy)]
enum Stage {
    Unsent,
    Permitted,
    Ended,
}

steps! {
    run renew_lease(call: CallId, until: Moment) =
        "UPDATE calls SET held_until = :until WHERE id = :call AND state = 'running'";
}

impl Permit {
    pub fn call(&self) -> CallId {
        self.reservation.entered.call
    }

    /// Whether it matters how it ends. Otherwise it was reserved only to be charged.
    pub fn is_tracked(&self) -> bool {
        self.reservation.entered.is_tracked
    }

    /// For a call that provably did not leave. Frees its key, its approval and its charges.
    pub async fn release(mut self, record: Encoded) {
        let commit = self.reservation.release(Some(record));
        drop(self);
        let _ = commit.durable().await;
    }

    pub fn spend(self) -> Spent {
        Spent { reservation: self.reservation }
    }
}

impl Spent {
    pub fn call(&self) -> CallId {
        self.reservation.entered.call
    }

    /// The upstream's front end turned it away unread, so it is released as if it had not left.
    pub async fn refused(self, record: Encoded) {
        Permit { reservation: self.reservation }.release(record).await;
    }

    /// Returns once the answer is durable. After an error it is still retried, and repeats will get it.
    pub async fn settle(mut self, answer: Answer, record: Encoded) -> Result<Receipt> {
        let (call, Reservation { worker, entered, window, stage, .. }) = (self.call(), &mut self.reservation);
        *stage = Stage::Ended;
        let commit = settle(
            worker,
            entered.clone(),
            if window.is_some() { Arrival::Delivering } else { Arrival::InTime },
            answer,
            record,
        );
        // The first delivery has the call's own id.
        let receipt =
            window.map_or(Receipt::NONE, |window| Receipt::new(worker, call, window, Some(call.into())));
        drop(self);
        commit.durable().await?;
        Ok(receipt)
    }

    /// If the store cannot be told, the lease runs out and says the same.
    pub async fn unknown(mut self, record: Encoded) -> Late {
        let commit = self.reservation.give_up(Some(record));
        let late =
            Late { worker: Arc::clone(&self.reservation.worker), entered: self.reservation.entered.clone() };
        drop(self);
        let _ = commit.durable().await;
        late
    }
}

impl Late {
    pub fn call(&self) -> CallId {
        self.entered.call
    }

    pub async fn settle(self, answer: Answer, record: Encoded) -> Result<()> {
        settle(&self.worker, self.entered, Arrival::Late, answer, record).durable().await
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Arrival {
    InTime,
    /// In time, and for a caller with no key.
    Delivering,
    Late,
}

fn settle(worker: &Worker, entered: Entered, arrival: Arrival, answer: Answer, record: Encoded) -> Commit {
    // That it ran must be recorded even if its result cannot be.
    let body = worker.encryption.encrypt(Body::ResultOf(entered.call), &answer.body).ok();
    let ((size, timeout), has_failed, mut first_try) = (LARGE_ANSWER, answer.has_failed, None);
    let work = move |tx: &mut Transaction<'_>| {
        let now = tx.now;
        let may_be_resolved = arrival == Arrival::Late || now > Moment::of_id(entered.call) + LEASE / 2;
        if may_be_resolved || entered.approval.is_some() || entered.charges.is_some() {
            outcome::overrule(&mut tx.open_change()?, &entered)?;
        }
        let is_kept = |body: &&[u8]| body.len() <= size || now < *first_try.get_or_insert(now) + timeout;
        let (kept, is_delivering) = (body.as_deref().filter(is_kept), arrival == Arrival::Delivering);
        outcome::settle(&mut tx.open_change()?, &entered, is_delivering, kept, has_failed, &record)?;
        Ok(entered.call)
    };
    worker.record_facts(work, |call, applied| {
        if let [true, _] = applied {
            tracing::warn!("call {call} was resolved as not done, but its result has now arrived");
        }
    })
}

impl Reservation {
    pub fn new(worker: Arc<Worker>, entered: Entered) -> Self {
        worker.leases().0.lock().insert(entered.call, None);
        Self { worker, entered, window: None, place: None, stage: Stage::Unsent }
    }

    pub fn permit(mut self, window: Option<Duration>, place: Place) -> Permit {
        (self.stage, self.window, self.place) = (Stage::Permitted, window, Some(place));
        Permit { reservation: self }
    }

    /// Its change was stopped, so there is nothing to release.
    pub fn discard(mut self) {
        self.stage = Stage::Ended;
    }

    fn release(&mut self, record: Option<Encoded>) -> Commit {
        let (stage, entered) = (std::mem::replace(&mut self.stage, Stage::Ended), self.entered.clone());
        let work = move |tx: &mut Transaction<'_>| {
            if let Stage::Unsent = stage {
                entry::forestall(&mut tx.open_change()?, &entered)?;
            }
            outcome::release(&mut tx.open_change()?, &entered, record.as_ref())
        };
        self.worker.record_facts(work, |(), _| ())
    }

    fn give_up(&mut self, record: Option<Encoded>) -> Commit {
        self.stage = Stage::Ended;
        let Entered { call, claim, .. } = self.entered.clone();
        self.worker.record_fact(move |change| {
            outcome::give_up(change, call, &claim.origin, Moment::NEVER, record.as_ref())
        })
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        match self.stage {
            Stage::Unsent => drop(self.release(None)),
            Stage::Permitted => drop(self.give_up(None)),
            Stage::Ended => {}
        }
        // The outcome is queued by now, so a repeat that wakes up will read it.
        let waiters = self.worker.leases().0.lock().remove(&self.entered.call);
        if let Some(Some(waiters)) = waiters {
            waiters.cancel();
        }
    }
}

/// The calls that this process has in flight, each with a signal if a repeat waits for it.
#[derive(Default)]
pub(super) struct Leases(Mutex<HashMap<CallId, Option<CancellationToken>>>);

impl Leases {
    /// Fires when the call ends. `None` if it is not in flight here.
    pub fn ending(&self, call: CallId) -> Option<CancellationToken> {
        self.0.lock().get_mut(&call).map(|signal| signal.get_or_insert_default().clone())
    }

    pub fn renewal(&self) -> Option<impl Fn(&mut Change<'_>) -> Result<(), Fault> + use<>> {
        let calls: Vec<CallId> = self.0.lock().keys().copied().collect();
        (!calls.is_empty()).then_some(move |change: &mut Change<'_>| {
            calls.iter().try_for_each(|call| renew_lease(change, *call, change.clock.now + LEASE))
        })
    }
}
