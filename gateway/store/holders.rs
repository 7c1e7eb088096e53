//! The calls that hold a slot: is a request a repeat of one, and if not, does the slot stay free?

use std::time::Duration;

use bytes::Bytes;

use super::{
    CallId, CallState, Confirmed,
    backend::{Row, params},
    change::{Change, steps},
    error::Fault,
    id::Moment,
    intent::Claim,
    transaction::Transaction,
};
use crate::model::Digest;

/// For how long a repeat waits to learn whether a result has reached its caller.
const DELIVERY_WAIT: Duration = Duration::from_secs(2);

/// What the ledger knows of a claim.
pub(super) enum Finding {
    Fresh(Vacancy),
    Earlier(Earlier),
}

/// Why nothing holds a claim back. By default, that no call has its slot.
#[derive(Default)]
pub(super) struct Vacancy {
    /// Calls that still have the slot, but do not hold this claim back.
    stale: Vec<Seen>,
    /// The one of them that the claim has confirmed, and its later rounds.
    predecessor: Option<(CallId, Vec<Seen>)>,
}

/// A call as it was read.
#[derive(Clone, Copy)]
pub(super) struct Seen {
    pub call: CallId,
    status: Status,
    has_slot: bool,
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

steps! {
    require keep_unchanged(call: CallId, state: &str, held_until: Moment, has_slot: bool) =
        "SELECT 1 FROM calls WHERE id = :call AND state = :state AND held_until = :held_until
            AND (slot IS NOT NULL) = (:has_slot = 1) FOR UPDATE SKIP LOCKED";
    require have_rounds(first: CallId, count: usize) =
        "SELECT 1 WHERE (SELECT count(*) FROM calls WHERE first_round = :first) = :count";
    require have_holders(slot: Option<&[u8]>, other: Option<&[u8]>, caller: &str, count: usize) =
        "SELECT 1 WHERE (SELECT count(*) FROM calls WHERE slot = :slot)
            + (SELECT count(*) FROM calls WHERE slot = :other AND caller = :caller) = :count";
    pub(super) require give_up_slot(call: CallId) =
        "UPDATE calls SET slot = NULL WHERE id = :call AND length(slot) > 0";
    run take_slot(call: CallId, slot: Option<&[u8]>) = "UPDATE calls SET slot = :slot WHERE id = :call";
}

macro_rules! select_holders {
    ($rest:literal) => {
        concat!(
            "SELECT id, state, held_until, slot, collected, delivery, ended, item, args_hash FROM calls ",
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
    let (sql, [slot, other]) =
        (select_holders!("WHERE slot = ?1 OR (slot = ?2 AND caller = ?3)"), claim.slots());
    let holders = tx.all(sql, params![slot, other, &claim.origin.caller], Holder::read)?;
    let fresh = |predecessor| Finding::Fresh(Vacancy { stale: seen(&holders), predecessor });
    let holding = holders.iter().filter(|holder| holder.holds_at(tx.now));
    let Some(holder) = holding.max_by_key(|holder| holder.seen.call) else { return Ok(fresh(None)) };
    if claim.keyed && !claim.is_for(&holder.item, holder.args_hash) {
        return Ok(Finding::Earlier(Earlier::Conflict));
    }
    let Some(earlier) = holder.earlier(claim, tx.now) else { return Ok(fresh(None)) };
    // A token holds only while the call stands where it did when the caller was told of it.
    if let Some(confirmed) = claim.confirmed.filter(|_| !claim.keyed) {
        let rounds = rounds(tx, holder.seen.call)?;
        let last = rounds.iter().find_map(|round| round.earlier(claim, tx.now));
        if last.unwrap_or(earlier).is_confirmed_by(confirmed) {
            return Ok(fresh(Some((holder.seen.call, seen(&rounds)))));
        }
    }
    Ok(Finding::Earlier(earlier))
}

/// What became of the newest of a call's later input rounds that was sent.
pub(super) fn last_round(
    tx: &mut Transaction<'_>,
    claim: &Claim,
    first: CallId,
) -> Result<Option<Earlier>, Fault> {
    Ok(rounds(tx, first)?.iter().find_map(|round| round.earlier(claim, tx.now)))
}

/// Newest first.
fn rounds(tx: &mut Transaction<'_>, first: CallId) -> Result<Vec<Holder>, Fault> {
    tx.all(select_holders!("WHERE first_round = ?1 ORDER BY id DESC"), params![first], Holder::read)
}

fn seen(holders: &[Holder]) -> Vec<Seen> {
    holders.iter().map(|holder| holder.seen).collect()
}

impl Vacancy {
    pub fn predecessor(&self) -> Option<CallId> {
        self.predecessor.as_ref().map(|(call, _)| *call)
    }

    /// Stops the change unless all is still as it was read, and keeps it so until the commit.
    pub fn keep(&self, change: &mut Change<'_>, claim: &Claim) -> Result<(), Fault> {
        let [slot, other] = claim.slots();
        if slot.is_none() {
            return Ok(());
        }
        // The index alone would decide a race for one slot, but would make the loser's whole batch wait.
        slot.into_iter().chain(other).try_for_each(|slot| change.lock(slot))?;
        self.stale.iter().try_for_each(|stale| stale.keep(change))?;
        if let Some((first, rounds)) = &self.predecessor {
            rounds.iter().try_for_each(|round| round.keep(change))?;
            have_rounds(change, *first, rounds.len())?;
        }
        have_holders(change, slot, other, &claim.origin.caller, self.stale.len())
    }

    /// Whether the new call can have the slot from the start.
    pub fn is_empty(&self) -> bool {
        self.stale.is_empty()
    }

    /// For one that is not empty. The slot moves only once the new call's row is certain.
    pub fn hand_over(&self, change: &mut Change<'_>, call: CallId, claim: &Claim) -> Result<(), Fault> {
        self.stale.iter().try_for_each(|stale| give_up_slot(change, stale.call))?;
        take_slot(change, call, claim.slots()[0])
    }
}

impl Seen {
    /// From the columns `id, state, held_until, slot`.
    pub fn read(row: &mut Row) -> Result<Self, Fault> {
        Ok(Self {
            call: row.take()?,
            status: Status::read(row)?,
            has_slot: row.take::<Option<Bytes>>()?.is_some(),
        })
    }

    /// Stops the change if the call has moved on, and locks it otherwise.
    pub fn keep(self, change: &mut Change<'_>) -> Result<(), Fault> {
        keep_unchanged(change, self.call, self.status.state.as_str(), self.status.held_until, self.has_slot)
    }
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
    seen: Seen,
    collected: bool,
    delivery: Option<i64>,
    ended: Option<Moment>,
    item: String,
    args_hash: Digest,
}

impl Holder {
    fn read(row: &mut Row) -> Result<Self, Fault> {
        Ok(Self {
            seen: Seen::read(row)?,
            collected: row.take()?,
            delivery: row.take()?,
            ended: row.take()?,
            item: row.take()?,
            args_hash: row.take()?,
        })
    }

    fn holds_at(&self, now: Moment) -> bool {
        self.seen.status.state == CallState::Running || self.seen.status.held_until > now
    }

    /// `None` if it did not run.
    fn earlier(&self, claim: &Claim, now: Moment) -> Option<Earlier> {
        let (call, ended) = (self.seen.call, self.ended_at());
        let is_recent = now < ended + claim.unknown_window;
        Some(match (self.seen.status.state_at(now), self.delivery) {
            (CallState::NotDone | CallState::Unsent, _) => return None,
            (CallState::Running, _) => Earlier::Running(call),
            (CallState::Unknown, _) => {
                Earlier::Unknown { call, is_overdue: !is_recent && !claim.is_irreversible }
            }
            (CallState::Done, _) if claim.keyed => Earlier::Done(call),
            (CallState::Done, Some(delivery)) if now < ended.max(Moment::of_id(delivery)) + DELIVERY_WAIT => {
                Earlier::Delivering(call)
            }
            (CallState::Done, None) if !self.collected && self.seen.has_slot && is_recent => {
                Earlier::Uncollected(call)
            }
            (CallState::Done, _) => Earlier::Answered(call),
        })
    }

    fn ended_at(&self) -> Moment {
        match self.seen.status.state {
            CallState::Running => self.seen.status.held_until,
            _ => self.ended.unwrap_or(Moment::of_id(self.seen.call)),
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
