//! The ledger as the call pipeline sees it: finding an earlier call, and waiting for it.

use std::{sync::Arc, time::Duration};

use dashmap::DashMap;
use tokio::time::{Instant, sleep_until, timeout_at};

use super::{
    ApprovalId, CallId, Confirmed, Intent, Receipt, Result, approvals, delivery,
    holders::{self, Earlier, Finding},
    intent::Claim,
    quota::Quota,
    worker::{Attempt, Worker},
};
use crate::{
    config::Limits,
    model::{Amount, Digest},
};

/// How often a waiter looks for what another process has done.
const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// The same, for a result that is being written to its caller.
const DELIVERY_POLL_INTERVAL: Duration = Duration::from_millis(10);

#[derive(Clone)]
pub struct Ledger {
    pub(super) worker: Arc<Worker>,
    pub(super) retention: Duration,
    pub(super) limits: Arc<Limits>,
    /// Keeps one principal's flood from the store.
    pub(super) open_calls: Arc<Quota>,
    waiters: Arc<Quota>,
    /// Until when each used-up rate stays so, by its total and its limit.
    pub(super) exhausted: Arc<DashMap<(Digest, Option<Amount>), Instant>>,
}

/// The answer to a request that must not be sent.
pub enum Repeat {
    /// It ran, and this request gets its result.
    Replay {
        call: CallId,
        receipt: Receipt,
    },
    /// With no key, this may be a retry or a second intention. It runs only if it confirms the earlier call.
    Possible(Confirmed),
    /// `is_overdue` once a keyless caller who has checked with the vendor may go on.
    Unknown {
        call: CallId,
        is_overdue: bool,
    },
    /// Still in flight when the wait ran out.
    Running(CallId),
    KeyConflict,
    TooManyWaiters,
    /// The store was not asked.
    TooManyCalls,
}

impl Ledger {
    pub(super) fn new(worker: Arc<Worker>, retention: Duration, limits: Limits) -> Self {
        let (open_calls, waiters) = (Quota::new(limits.open_calls), Quota::new(limits.waiters));
        Self { worker, retention, limits: Arc::new(limits), open_calls, waiters, exhausted: Arc::default() }
    }

    /// Says whether this repeats an earlier call, after waiting up to `wait` for one in flight.
    pub async fn recall(&self, intent: &Intent<'_>, wait: Duration) -> Result<Option<Repeat>> {
        let Some(_place) = self.open_calls.place(intent.principal.id()) else {
            return Ok(Some(Repeat::TooManyCalls));
        };
        let claim = Arc::new(intent.claim());
        match self.find(&claim, None).await? {
            Some(earlier) => self.follow(earlier, &claim, intent.window(), deadline(wait)).await,
            None => Ok(None),
        }
    }

    /// What became of the newest of a call's later input rounds, after waiting as [`Self::recall`] does.
    pub async fn last_round(
        &self,
        intent: &Intent<'_>,
        first: CallId,
        wait: Duration,
    ) -> Result<Option<Repeat>> {
        let claim = Arc::new(Claim { keyed: true, slot: None, other_slot: None, ..intent.claim() });
        let theirs = Arc::clone(&claim);
        match self.worker.read_for(claim.principal, move |tx| holders::last_round(tx, &theirs, first)).await?
        {
            Some(earlier) => self.follow(earlier, &claim, None, deadline(wait)).await,
            None => Ok(None),
        }
    }

    /// For the last round of a call, or the end of its task. Delivering that starts the call's window.
    pub fn final_receipt(&self, call: CallId, window: Duration) -> Receipt {
        Receipt::new(&self.worker, call, window, None)
    }

    async fn find(&self, claim: &Arc<Claim>, awaited: Option<CallId>) -> Result<Option<Earlier>> {
        let claim = Arc::clone(claim);
        Ok(
            match self.worker.read_for(claim.principal, move |tx| holders::find(tx, &claim, awaited)).await? {
                Finding::Earlier(earlier) => Some(earlier),
                Finding::Fresh(_) => None,
            },
        )
    }

    /// Waits for an earlier call to end. `None` if it turns out not to have run.
    pub(super) async fn follow(
        &self,
        mut earlier: Earlier,
        claim: &Arc<Claim>,
        window: Option<Duration>,
        deadline: Instant,
    ) -> Result<Option<Repeat>> {
        let (mut place, mut awaited) = (None, None);
        Ok(Some(loop {
            let is_late = Instant::now() >= deadline;
            let running = match earlier {
                Earlier::Done(call) => break Repeat::Replay { call, receipt: Receipt::NONE },
                Earlier::Uncollected(call) => break self.replay_once(call, window.unwrap_or_default()).await,
                Earlier::Answered(call) => break Repeat::Possible(Confirmed { call, ran: true }),
                Earlier::Delivering(call) if is_late => {
                    break Repeat::Possible(Confirmed { call, ran: true });
                }
                Earlier::Unknown { call, is_overdue: true } if !claim.keyed => {
                    break Repeat::Possible(Confirmed { call, ran: false });
                }
                Earlier::Unknown { call, is_overdue } => break Repeat::Unknown { call, is_overdue },
                Earlier::Conflict => break Repeat::KeyConflict,
                Earlier::Running(call) if is_late => break Repeat::Running(call),
                Earlier::Running(call) => Some(call),
                Earlier::Delivering(_) => None,
            };
            place = place.or_else(|| self.waiters.place(claim.principal));
            if place.is_none() {
                break Repeat::TooManyWaiters;
            }
            match running.map(|call| self.worker.leases().ending(call)) {
                Some(Some(ending)) => drop(timeout_at(deadline, ending.cancelled()).await),
                Some(None) => pause(POLL_INTERVAL, deadline).await,
                None => pause(DELIVERY_POLL_INTERVAL, deadline).await,
            }
            awaited = running.or(awaited);
            match self.find(claim, awaited).await? {
                Some(news) => earlier = news,
                None => return Ok(None),
            }
        }))
    }

    /// Of all who ask for an uncollected result, one gets it.
    async fn replay_once(&self, call: CallId, window: Duration) -> Repeat {
        let worker = Arc::clone(&self.worker);
        let claiming = self.worker.change(move |change| {
            Ok(Receipt::new(&worker, call, window, Some(delivery::claim(change, call)?)))
        });
        match claiming.await {
            Ok(Attempt::Applied(receipt)) => Repeat::Replay { call, receipt },
            Ok(Attempt::Stopped(_)) | Err(_) => Repeat::Possible(Confirmed { call, ran: true }),
        }
    }

    pub(super) async fn is_decided_by(
        &self,
        deadline: Instant,
        id: ApprovalId,
        claim: &Claim,
    ) -> Result<bool> {
        let Some(_place) = self.waiters.place(claim.principal) else { return Ok(false) };
        while Instant::now() < deadline {
            pause(POLL_INTERVAL, deadline).await;
            if !self.worker.read_for(claim.principal, move |tx| approvals::is_pending(tx, id)).await? {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

pub(super) fn deadline(wait: Duration) -> Instant {
    Instant::now() + wait.min(Duration::from_hours(24))
}

async fn pause(interval: Duration, deadline: Instant) {
    sleep_until(deadline.min(Instant::now() + interval)).await;
}
