//! The way into the ledger: is this a repeat, and if not, may it be sent?

use std::time::Duration;

use bytes::Bytes;

use super::{
    ApprovalId, CallId, CallState, Confirmed,
    approvals::{self, ApprovalRequest, ApprovalStatus},
    backend::{Row, params},
    error::Fault,
    id::{Moment, micros},
    intent::Claim,
    permit::LEASE,
    transaction::Transaction,
};
use crate::{model::Digest, record::Encoded};

/// For how long a repeat waits to learn whether a result has reached its caller.
const DELIVERY_WAIT: Duration = Duration::from_secs(2);

/// What the ledger knows of a claim.
pub(super) enum Finding {
    Fresh {
        /// Calls that still have the slot, but do not hold this claim back.
        stale: Vec<CallId>,
        /// The one of them that the claim has confirmed.
        predecessor: Option<CallId>,
    },
    Earlier(Earlier),
}

#[derive(Clone, Copy)]
pub(super) enum Earlier {
    Running(CallId),
    /// It had the same key, and ran.
    Done(CallId),
    /// Keyless, and its result is on its way to a caller.
    Delivering(CallId),
    /// Keyless, and its result waits for a caller that had gone.
    Uncollected(CallId),
    /// Keyless, and a caller may well have heard that it ran.
    Answered(CallId),
    /// `is_overdue` once a caller who has checked with the vendor may go on.
    Unknown {
        call: CallId,
        is_overdue: bool,
    },
    Conflict,
}

pub(super) enum Entry<R> {
    Reserved(R),
    Repeat(Earlier),
    Pending { approval: ApprovalId, opened: bool },
    Denied(ApprovalId),
    TooManyApprovals,
    Superseded,
}

macro_rules! select_holders {
    ($rest:literal) => {
        concat!(
            "SELECT id, state, held_until, slot, collected, delivery, ended, caller, item, args_hash FROM calls ",
            $rest
        )
    };
}

/// Looks for an earlier call. A repeat that found one running names it as `awaited`, and is held back by it
/// even if its window has since ended.
pub(super) fn find(
    tx: &mut Transaction<'_>,
    claim: &Claim,
    awaited: Option<CallId>,
) -> Result<Finding, Fault> {
    if let Some(call) = awaited {
        let holder = tx.first(select_holders!("WHERE id = ?1"), params![call], Holder::read)?;
        if let Some(earlier) = holder.and_then(|holder| holder.earlier(claim, tx.now)) {
            return Ok(Finding::Earlier(earlier));
        }
    }
    let holders = holders(tx, claim)?;
    let fresh = |predecessor| Finding::Fresh { stale: holders.iter().map(|it| it.id).collect(), predecessor };
    let Some(holder) = holders.iter().filter(|holder| holder.holds_at(tx.now)).max_by_key(|holder| holder.id)
    else {
        return Ok(fresh(None));
    };
    if claim.keyed && !claim.is_for(&holder.item, holder.args_hash) {
        return Ok(Finding::Earlier(Earlier::Conflict));
    }
    Ok(match holder.earlier(claim, tx.now) {
        None => fresh(None),
        Some(earlier) if is_confirmed(tx, claim, holder.id, earlier)? => fresh(Some(holder.id)),
        Some(earlier) => Finding::Earlier(earlier),
    })
}

/// What became of the newest of a call's later input rounds that was sent.
pub(super) fn last_round(
    tx: &mut Transaction<'_>,
    claim: &Claim,
    first: CallId,
) -> Result<Option<Earlier>, Fault> {
    let sql = select_holders!(
        "WHERE first_round = ?1 AND state <> 'unsent' AND state <> 'not-done' ORDER BY id DESC LIMIT 1"
    );
    Ok(tx.first(sql, params![first], Holder::read)?.and_then(|round| round.earlier(claim, tx.now)))
}

/// A token holds only while the call stands where it did when the caller was told of it.
fn is_confirmed(
    tx: &mut Transaction<'_>,
    claim: &Claim,
    call: CallId,
    earlier: Earlier,
) -> Result<bool, Fault> {
    let Some(confirmed) = claim.confirmed.filter(|_| !claim.keyed) else { return Ok(false) };
    Ok(last_round(tx, claim, call)?.unwrap_or(earlier).is_confirmed_by(confirmed))
}

/// Reserves the call, spends its approval and its repeat token, and records it for audit, all or nothing.
pub(super) fn reserve<R>(
    tx: &mut Transaction<'_>,
    claim: &Claim,
    retention: Duration,
    approval: Option<&ApprovalRequest>,
    record: &Encoded,
    reserved: impl FnOnce(CallId) -> R,
) -> Result<Entry<R>, Fault> {
    let (stale, predecessor) = match find(tx, claim, None)? {
        Finding::Fresh { stale, predecessor } => (stale, predecessor),
        Finding::Earlier(earlier) => return Ok(Entry::Repeat(earlier)),
    };
    if let Some(first) = claim.first_round.filter(|_| claim.can_be_superseded)
        && tx
            .first("SELECT id FROM calls WHERE id = ?1 AND slot IS NULL", params![first], |_| Ok(()))?
            .is_some()
    {
        return Ok(Entry::Superseded);
    }
    let grant = match approval.map(|request| approvals::spend_or_ask(tx, claim, request)).transpose()? {
        None => None,
        Some(ApprovalStatus::Spent(grant)) => Some(grant),
        Some(ApprovalStatus::Pending { approval, opened }) => return Ok(Entry::Pending { approval, opened }),
        Some(ApprovalStatus::Denied(approval)) => return Ok(Entry::Denied(approval)),
        Some(ApprovalStatus::TooMany) => return Ok(Entry::TooManyApprovals),
    };
    for stale in stale {
        tx.execute("UPDATE calls SET slot = NULL WHERE id = ?1", params![stale])?;
    }
    let (call, lease) = (CallId(tx.new_id()), tx.now + LEASE);
    claim.origin.insert(
        tx,
        "INSERT INTO calls (id, slot, state, held_until, hold, keyed, approval, predecessor, idempotency_key,
            arguments, first_round, caller, subject, tenant, item, version, pin, args_hash, action, person, group_names)
        VALUES (?1, ?2, 'running', ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12, ?13, ?14, ?15, ?16, ?17, ?18, ?19, ?20)",
        params![
            call,
            claim.slot.as_ref().map(|slot| &slot[..]),
            lease,
            micros(retention),
            claim.keyed,
            grant.as_ref().map(|grant| i64::from(grant.approval)),
            predecessor.map(i64::from),
            &claim.key,
            claim.sent.as_deref(),
            claim.first_round.map(i64::from),
        ],
    )?;
    let record = record.of_call(&call.to_string());
    tx.audit(&match grant {
        Some(grant) => record.approved(&grant.approval.to_string(), &grant.by),
        None => record,
    })?;
    Ok(Entry::Reserved(reserved(call)))
}

fn holders(tx: &mut Transaction<'_>, claim: &Claim) -> Result<Vec<Holder>, Fault> {
    let mut holder = |slot: Option<[u8; 16]>| {
        let find =
            |slot: [u8; 16]| tx.first(select_holders!("WHERE slot = ?1"), params![&slot[..]], Holder::read);
        slot.map(find).transpose().map(Option::flatten)
    };
    let (own, other) = (holder(claim.slot)?, holder(claim.other_slot)?);
    Ok(own.into_iter().chain(other.filter(|other| other.caller == claim.origin.caller)).collect())
}

impl Earlier {
    fn is_confirmed_by(self, confirmed: Confirmed) -> bool {
        match self {
            Self::Delivering(call) | Self::Uncollected(call) | Self::Answered(call) => {
                confirmed == Confirmed { call, ran: true }
            }
            Self::Unknown { call, is_overdue } => is_overdue && confirmed == Confirmed { call, ran: false },
            Self::Running(_) | Self::Done(_) | Self::Conflict => false,
        }
    }
}

/// A call that has, or had, a slot.
struct Holder {
    id: CallId,
    status: Status,
    has_slot: bool,
    collected: bool,
    delivery: Option<i64>,
    ended: Option<Moment>,
    caller: String,
    item: String,
    args_hash: Digest,
}

impl Holder {
    fn read(row: &mut Row) -> Result<Self, Fault> {
        Ok(Self {
            id: row.take()?,
            status: Status::read(row)?,
            has_slot: row.take::<Option<Bytes>>()?.is_some(),
            collected: row.take()?,
            delivery: row.take()?,
            ended: row.take()?,
            caller: row.take()?,
            item: row.take()?,
            args_hash: row.take()?,
        })
    }

    fn holds_at(&self, now: Moment) -> bool {
        self.status.state == CallState::Running || self.status.held_until > now
    }

    /// `None` if it did not run.
    fn earlier(&self, claim: &Claim, now: Moment) -> Option<Earlier> {
        let (call, ended) = (self.id, self.ended_at());
        let is_recent = now < ended + claim.unknown_window;
        Some(match (self.status.state_at(now), self.delivery) {
            (CallState::NotDone | CallState::Unsent, _) => return None,
            (CallState::Running, _) => Earlier::Running(call),
            (CallState::Unknown, _) => {
                Earlier::Unknown { call, is_overdue: !is_recent && !claim.is_irreversible }
            }
            (CallState::Done, _) if claim.keyed => Earlier::Done(call),
            (CallState::Done, Some(delivery)) if now < ended.max(Moment::of_id(delivery)) + DELIVERY_WAIT => {
                Earlier::Delivering(call)
            }
            (CallState::Done, None) if !self.collected && self.has_slot && is_recent => {
                Earlier::Uncollected(call)
            }
            (CallState::Done, _) => Earlier::Answered(call),
        })
    }

    fn ended_at(&self) -> Moment {
        match self.status.state {
            CallState::Running => self.status.held_until,
            _ => self.ended.unwrap_or(Moment::of_id(self.id)),
        }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Status {
    pub state: CallState,
    /// While it runs, the end of its lease. Afterwards, when identical calls may run again.
    pub held_until: Moment,
}

impl Status {
    pub fn read(row: &mut Row) -> Result<Self, Fault> {
        Ok(Self { state: row.parse()?, held_until: row.take()? })
    }

    /// An expired lease means unknown, whether or not a sweep has said so yet.
    pub fn state_at(self, now: Moment) -> CallState {
        match self.state {
            CallState::Running if self.held_until <= now => CallState::Unknown,
            state => state,
        }
    }
}
