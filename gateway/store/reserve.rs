//! Taking the right to send, or a share of a budget: read, try a change, and start over if it was stopped.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use tokio::time::{Instant, sleep};

use super::{
    ApprovalCause, ApprovalId, CallId, Charge, HeldFlow, Intent, Ledger, Permit, Repeat, Result, Shortfall,
    StoreError,
    approvals::{ApprovalRequest, Grant},
    budgets::{self, Standing},
    encryption::Body,
    entry::{Assessment, Entry},
    holders::Vacancy,
    ledger::deadline,
    permit::Reservation,
    worker::{Attempt, JOB_TIMEOUT},
};
use crate::{json, model::Digest, record::Encoded};

/// Longer arguments are known to the ledger only by their hash.
const MAX_STORED_ARGUMENT_BYTES: usize = 1 << 20;
const MAX_BACKOFF: Duration = Duration::from_millis(20);

pub enum ReserveResult {
    Permit(Permit),
    Repeat(Repeat),
    ApprovalRequired(ApprovalId),
    ApprovalDenied(ApprovalId),
    TooManyApprovals,
    OverBudget(Shortfall),
    /// It answers a question of a call whose place a confirmed repeat has taken.
    Superseded,
}

pub struct ApprovalNeed<'a> {
    /// Exactly what would be sent.
    pub arguments: &'a json::Text,
    pub flow: Option<&'a HeldFlow>,
    pub cause: Option<ApprovalCause>,
    /// Told of a new approval before the request waits for it.
    pub on_open: &'a (dyn Fn(ApprovalId) + Sync),
}

impl Ledger {
    /// Answers as [`Self::recall`] would, or takes the right to send. After an error nothing may be
    /// sent, and a reservation that was committed after all is released.
    pub async fn reserve(
        &self,
        intent: &Intent<'_>,
        wait: Duration,
        approval: Option<ApprovalNeed<'_>>,
        record: Encoded,
    ) -> Result<ReserveResult> {
        let Some(place) = self.open_calls.place(intent.principal.id()) else {
            return Ok(ReserveResult::Repeat(Repeat::TooManyCalls));
        };
        let (entry, window) = (Arc::new(self.entry(intent, approval.as_ref(), record)?), intent.window());
        let (call_deadline, approval_deadline) = (deadline(wait), deadline(intent.access.approval_wait));
        let (mut known, mut backoff) = (entry.guess(), Backoff::default());
        loop {
            let assessment = match known.take() {
                Some(assessment) => assessment,
                None => self.assess(&entry).await?,
            };
            match assessment {
                Assessment::Reserve(vacancy, grant) => {
                    match self.try_reserve(&entry, vacancy, grant).await? {
                        Some(reservation) => {
                            return Ok(ReserveResult::Permit(reservation.permit(window, place)));
                        }
                        None => backoff.pause().await?,
                    }
                }
                Assessment::AskApproval(vacancy) => match self.try_ask(&entry, vacancy).await? {
                    Some(id) => {
                        approval.iter().for_each(|need| (need.on_open)(id));
                        known = Some(Assessment::Pending(id));
                    }
                    None => backoff.pause().await?,
                },
                Assessment::Prune(expired) => self.prune(expired, &mut backoff).await?,
                Assessment::Repeat(earlier) => {
                    match self.follow(earlier, &entry.claim, window, call_deadline).await? {
                        Some(repeat) => return Ok(ReserveResult::Repeat(repeat)),
                        None => backoff = Backoff::default(),
                    }
                }
                Assessment::Pending(id) => {
                    match self.is_decided_by(approval_deadline, id, &entry.claim).await? {
                        true => backoff = Backoff::default(),
                        false => return Ok(ReserveResult::ApprovalRequired(id)),
                    }
                }
                Assessment::Denied(id) => return Ok(ReserveResult::ApprovalDenied(id)),
                Assessment::TooManyApprovals => return Ok(ReserveResult::TooManyApprovals),
                Assessment::OverBudget(shortfall) => return Ok(ReserveResult::OverBudget(shortfall)),
                Assessment::Superseded => return Ok(ReserveResult::Superseded),
            }
        }
    }

    /// Charges a request that has no reservation, and so gets nothing back. An inner error is how long to wait,
    /// and until then the store is not asked again.
    pub async fn charge(&self, principal: Digest, charge: Charge) -> Result<Result<(), Duration>> {
        let (rate, window) = ((charge.id, charge.limit), charge.window);
        let wait = self.exhausted.get(&rate).and_then(|until| until.checked_duration_since(Instant::now()));
        if let Some(wait) = wait {
            return Ok(Err(wait));
        }
        let _place = self.open_calls.place(principal).ok_or(StoreError::Overloaded)?;
        let (charges, mut backoff) = (Arc::<[Charge]>::from([charge]), Backoff::default());
        loop {
            let theirs = Arc::clone(&charges);
            let attempt = self.worker.change(move |change| {
                let id = CallId(change.new_id());
                budgets::keep_room(change, &theirs)?;
                budgets::charge(change, id, &theirs)
            });
            if let Attempt::Applied(()) = attempt.await? {
                return Ok(Ok(()));
            }
            let theirs = Arc::clone(&charges);
            match self.worker.read_for(principal, move |tx| budgets::standing(tx, &theirs)).await? {
                Standing::Within => backoff.pause().await?,
                Standing::Prune(expired) => self.prune(expired, &mut backoff).await?,
                Standing::Over(shortfall) => {
                    let wait = shortfall.wait.unwrap_or(window);
                    self.exhausted.insert(rate, Instant::now() + wait);
                    return Ok(Err(wait));
                }
            }
        }
    }

    fn entry(
        &self,
        intent: &Intent<'_>,
        approval: Option<&ApprovalNeed<'_>>,
        record: Encoded,
    ) -> Result<Entry> {
        let encrypt = |arguments: &Bytes| self.worker.encryption.encrypt(Body::Arguments, arguments);
        let request = |ApprovalNeed { arguments, flow, cause, .. }: &ApprovalNeed<'_>| {
            let stored = encrypt(arguments.bytes())?;
            let request = ApprovalRequest::new(intent, arguments, stored, self.limits.open_approvals);
            let request = request.caused_by(*cause);
            Ok(match flow {
                Some(flow) => request.held(flow, encrypt(&flow.to_json())?),
                None => request,
            })
        };
        let is_tracked = intent.is_ledgered || approval.is_some();
        let sent = intent
            .sent
            .map(json::Text::bytes)
            .filter(|sent| is_tracked && sent.len() <= MAX_STORED_ARGUMENT_BYTES);
        Ok(Entry {
            claim: Arc::new(intent.claim()),
            sent: sent.map(encrypt).transpose()?,
            approval: approval.map(request).transpose()?,
            charges: (!intent.charges.is_empty()).then(|| intent.charges.into()),
            is_tracked,
            retention: self.retention,
            record,
        })
    }

    async fn assess(&self, entry: &Arc<Entry>) -> Result<Assessment> {
        let entry = Arc::clone(entry);
        self.worker.read_for(entry.claim.principal, move |tx| entry.assess(tx)).await
    }

    async fn try_reserve(
        &self,
        entry: &Arc<Entry>,
        vacancy: Vacancy,
        grant: Option<Grant>,
    ) -> Result<Option<Reservation>> {
        let (worker, entry) = (Arc::clone(&self.worker), Arc::clone(entry));
        let attempt = self.worker.change(move |change| {
            Ok(Reservation::new(Arc::clone(&worker), entry.reserve(change, &vacancy, grant.as_ref())?))
        });
        Ok(match attempt.await? {
            Attempt::Applied(reservation) => Some(reservation),
            Attempt::Stopped(reservation) => {
                reservation.discard();
                None
            }
        })
    }

    async fn try_ask(&self, entry: &Arc<Entry>, vacancy: Vacancy) -> Result<Option<ApprovalId>> {
        let entry = Arc::clone(entry);
        Ok(match self.worker.change(move |change| entry.ask(change, &vacancy)).await? {
            Attempt::Applied(approval) => approval,
            Attempt::Stopped(_) => None,
        })
    }

    async fn prune(&self, expired: Vec<budgets::Expired>, backoff: &mut Backoff) -> Result<()> {
        if budgets::prune(&self.worker, expired).await?.contains(&true) {
            Ok(())
        } else {
            backoff.pause().await
        }
    }
}

/// Keeps requests that race for one key, approval or budget from meeting again, and from trying forever.
#[derive(Default)]
struct Backoff {
    losses: u32,
    since: Option<Instant>,
}

impl Backoff {
    async fn pause(&mut self) -> Result<()> {
        if self.since.get_or_insert_with(Instant::now).elapsed() > JOB_TIMEOUT {
            return Err(StoreError::Overloaded);
        }
        // The first loss is usually a wrong guess, and no race.
        if self.losses > 0 {
            sleep(MAX_BACKOFF.min(Duration::from_millis(self.losses.into())).mul_f32(fastrand::f32())).await;
        }
        self.losses += 1;
        Ok(())
    }
}
