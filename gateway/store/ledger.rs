//! The ledger as the call pipeline sees it: the decisions, and the waiting between them.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use tokio::time::{Instant, sleep_until, timeout_at};

use super::{
    ApprovalId, CallId, Confirmed, HeldFlow, Intent, Permit, Receipt, Result,
    approvals::{self, ApprovalRequest},
    backend::{Row, params},
    delivery,
    encryption::Body,
    entry::{self, Earlier, Entry, Finding},
    intent::Claim,
    permit::Reservation,
    waiters::Waiters,
    worker::Worker,
};
use crate::{config::Limits, json, record::Encoded};

/// How often a waiter looks for what another process has done.
const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// The same, for a result that is being written to its caller.
const DELIVERY_POLL_INTERVAL: Duration = Duration::from_millis(10);

#[derive(Clone)]
pub struct Ledger {
    pub(super) worker: Arc<Worker>,
    pub(super) retention: Duration,
    pub(super) limits: Arc<Limits>,
    waiters: Arc<Waiters>,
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
}

pub enum ReserveResult {
    Permit(Permit),
    Repeat(Repeat),
    ApprovalRequired(ApprovalId),
    ApprovalDenied(ApprovalId),
    TooManyApprovals,
    /// It answers a question of a call whose place a confirmed repeat has taken.
    Superseded,
}

pub struct ApprovalNeed<'a> {
    /// Exactly what would be sent.
    pub arguments: &'a json::Text,
    pub flow: Option<&'a HeldFlow>,
    /// Told of a new approval before the request waits for it.
    pub on_open: &'a (dyn Fn(ApprovalId) + Sync),
}

impl Ledger {
    pub(super) fn new(worker: Arc<Worker>, retention: Duration, limits: Limits) -> Self {
        Self { worker, retention, limits: Arc::new(limits), waiters: Arc::new(Waiters::new(limits.waiters)) }
    }

    /// Says whether this repeats an earlier call, after waiting up to `wait` for one in flight.
    pub async fn recall(&self, intent: &Intent<'_>, wait: Duration) -> Result<Option<Repeat>> {
        let claim = Arc::new(intent.claim());
        match self.find(&claim, None).await? {
            Some(earlier) => self.follow(earlier, &claim, intent.window(), deadline(wait)).await,
            None => Ok(None),
        }
    }

    /// Answers as [`Self::recall`] would, or takes the right to send. After an error nothing may be
    /// sent, and a reservation that was committed after all is released.
    pub async fn reserve(
        &self,
        intent: &Intent<'_>,
        wait: Duration,
        approval: Option<ApprovalNeed<'_>>,
        record: Encoded,
    ) -> Result<ReserveResult> {
        let encrypt = |arguments: &Bytes| self.worker.encryption.encrypt(Body::Arguments, arguments);
        let (mut claim, window) = (intent.claim(), intent.window());
        claim.sent = claim.sent.as_ref().map(encrypt).transpose()?;
        let claim = Arc::new(claim);
        let request = match &approval {
            Some(ApprovalNeed { arguments, flow, .. }) => {
                let stored = encrypt(arguments.bytes())?;
                let request = ApprovalRequest::new(intent, arguments, stored, self.limits.open_approvals);
                Some(match flow {
                    Some(flow) => request.held(flow, encrypt(&flow.to_json())?),
                    None => request,
                })
            }
            None => None,
        };
        let (attempt, retention) = (Arc::new((request, record)), self.retention);
        let (call_deadline, approval_deadline) = (deadline(wait), deadline(intent.access.approval_wait));
        loop {
            let (worker, theirs, attempt) =
                (Arc::clone(&self.worker), Arc::clone(&claim), Arc::clone(&attempt));
            let entry = self.worker.write(move |tx| {
                entry::reserve(tx, &theirs, retention, attempt.0.as_ref(), &attempt.1, |call| {
                    Reservation::new(Arc::clone(&worker), call, window)
                })
            });
            match entry.await? {
                Entry::Reserved(reservation) => return Ok(ReserveResult::Permit(reservation.permit())),
                Entry::Repeat(earlier) => {
                    if let Some(repeat) = self.follow(earlier, &claim, window, call_deadline).await? {
                        return Ok(ReserveResult::Repeat(repeat));
                    }
                }
                Entry::Pending { approval: id, opened } => {
                    if let Some(need) = approval.as_ref().filter(|_| opened) {
                        (need.on_open)(id);
                    }
                    if !self.is_decided_by(approval_deadline, id, &claim).await? {
                        return Ok(ReserveResult::ApprovalRequired(id));
                    }
                }
                Entry::Denied(id) => return Ok(ReserveResult::ApprovalDenied(id)),
                Entry::Superseded => return Ok(ReserveResult::Superseded),
                Entry::TooManyApprovals => return Ok(ReserveResult::TooManyApprovals),
            }
        }
    }

    /// The result of a call that ran. `None` if it was evicted, no key opens it, or an operator resolved the
    /// call as done.
    pub async fn answer(&self, call: CallId) -> Result<Option<Bytes>> {
        let sql = "SELECT body FROM calls JOIN answers ON end_position = answer_position AND call_id = id WHERE id = ?1";
        match self.worker.read(move |tx| tx.first(sql, params![call], Row::take)).await? {
            Some(stored) => self.worker.encryption.decrypt(Body::ResultOf(call), stored),
            None => Ok(None),
        }
    }

    /// Whether the answer was an error or a question. That outlasts the answer itself.
    pub async fn has_failed(&self, call: CallId) -> Result<bool> {
        let sql = "SELECT has_failed FROM calls WHERE id = ?1";
        Ok(self.worker.read(move |tx| tx.first(sql, params![call], Row::take)).await?.unwrap_or(false))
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
        match self.worker.read(move |tx| entry::last_round(tx, &theirs, first)).await? {
            Some(earlier) => self.follow(earlier, &claim, None, deadline(wait)).await,
            None => Ok(None),
        }
    }

    /// How many bytes [`Self::answer`] would read.
    pub async fn answer_size(&self, call: CallId) -> Result<usize> {
        let sql = "SELECT CAST(length(body) AS BIGINT) FROM calls
            JOIN answers ON end_position = answer_position AND call_id = id WHERE id = ?1";
        let size: Option<u64> = self.worker.read(move |tx| tx.first(sql, params![call], Row::take)).await?;
        Ok(size.map_or(0, |size| size as usize))
    }

    /// For the last round of a call, or the end of its task. Delivering that starts the call's window.
    pub fn final_receipt(&self, call: CallId, window: Duration) -> Receipt {
        Receipt::new(&self.worker, call, window, None)
    }

    async fn find(&self, claim: &Arc<Claim>, awaited: Option<CallId>) -> Result<Option<Earlier>> {
        let claim = Arc::clone(claim);
        Ok(match self.worker.read(move |tx| entry::find(tx, &claim, awaited)).await? {
            Finding::Earlier(earlier) => Some(earlier),
            Finding::Fresh { .. } => None,
        })
    }

    /// Waits for an earlier call to end. `None` if it turns out not to have run.
    async fn follow(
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
        let claiming = self.worker.write(move |tx| {
            Ok(delivery::claim(tx, call)?.map(|delivery| Receipt::new(&worker, call, window, Some(delivery))))
        });
        match claiming.await {
            Ok(Some(receipt)) => Repeat::Replay { call, receipt },
            Ok(None) | Err(_) => Repeat::Possible(Confirmed { call, ran: true }),
        }
    }

    async fn is_decided_by(&self, deadline: Instant, id: ApprovalId, claim: &Claim) -> Result<bool> {
        let Some(_place) = self.waiters.place(claim.principal) else { return Ok(false) };
        while Instant::now() < deadline {
            pause(POLL_INTERVAL, deadline).await;
            if !self.worker.read(move |tx| approvals::is_pending(tx, id)).await? {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

fn deadline(wait: Duration) -> Instant {
    Instant::now() + wait.min(Duration::from_hours(24))
}

async fn pause(interval: Duration, deadline: Instant) {
    sleep_until(deadline.min(Instant::now() + interval)).await;
}
