//! The ways out of `running`. Each is safe to apply twice, since a commit that failed may have
//! happened all the same.

use std::time::Duration;

use bytes::Bytes;

use super::{
    CallId, CallState, Origin,
    backend::{Row, params},
    delivery,
    entry::Status,
    error::Fault,
    id::Moment,
    transaction::Transaction,
};
use crate::record::{Encoded, Event, Record};

/// A call as its outcome finds it.
pub(super) struct Stored {
    pub status: Status,
    /// For how long its key lasts once it has run. `None` if it has none.
    retention: Option<Duration>,
    slot: Option<Bytes>,
    predecessor: Option<CallId>,
    is_settled: bool,
}

/// The upstream answered. However late, that outranks what a sweep or an operator concluded; but a
/// call that has lost its slot to a newer one does not get it back.
pub(super) fn settle(
    tx: &mut Transaction<'_>,
    call: CallId,
    is_delivering: bool,
    answer: Option<&[u8]>,
    has_failed: bool,
    record: &Encoded,
) -> Result<(), Fault> {
    let Some(stored) = load(tx, call)?.filter(|stored| !stored.is_settled) else { return Ok(()) };
    // With no slot, no repeat can ask for it.
    if let Some(answer) = answer.filter(|_| stored.slot.is_some()) {
        tx.execute(
            "INSERT INTO answers VALUES (coalesce((SELECT max(end_position) FROM answers), 0) + ?1, ?2, ?3)",
            params![answer.len().max(1), call, answer],
        )?;
    }
    tx.execute(
        "UPDATE calls SET state = 'done', arguments = NULL, ended = ?3, delivery = coalesce(delivery, ?4), has_failed = ?5,
            answer_position = coalesce((SELECT max(end_position) FROM answers), 0),
            held_until = CASE WHEN collected = 0 THEN ?2 ELSE held_until END
        WHERE id = ?1",
        params![call, stored.held_when_done(tx.now), tx.now, is_delivering.then_some(i64::from(call)), has_failed],
    )?;
    if let Some(predecessor) = stored.predecessor {
        delivery::supersede(tx, predecessor)?;
    }
    if stored.status.state == CallState::NotDone {
        tracing::warn!("call {call} was resolved as not done, but its result has now arrived");
        set_approval(tx, call, "granted", "spent")?;
    }
    tx.audit(&record.of_call(&call.to_string()))
}

/// It did not run, so its key, its approval and its repeat token are free again.
pub(super) fn release(tx: &mut Transaction<'_>, call: CallId, record: Option<&Encoded>) -> Result<(), Fault> {
    let Some(stored) = load(tx, call)? else { return Ok(()) };
    if !matches!(stored.status.state, CallState::Running | CallState::Unknown) {
        return Ok(());
    }
    free(tx, call, CallState::Unsent)?;
    // The call before it is the newest identical one again. Its retries must not find the slot free.
    match (stored.predecessor, stored.slot) {
        (None, _) => {}
        (Some(predecessor), Some(slot)) => {
            tx.execute("UPDATE calls SET slot = NULL WHERE id = ?1", params![call])?;
            tx.execute("UPDATE calls SET slot = ?2 WHERE id = ?1", params![predecessor, &slot[..]])?;
        }
        (Some(predecessor), None) => {
            let sql = "UPDATE calls SET predecessor = ?2 WHERE id > ?1 AND predecessor = ?1";
            tx.execute(sql, params![call, predecessor])?;
        }
    }
    audit(tx, call, record, ("upstream_unavailable", "reserved, but never sent"))
}

/// It may have run. Time alone never changes that.
pub(super) fn give_up(tx: &mut Transaction<'_>, call: CallId, record: Option<&Encoded>) -> Result<(), Fault> {
    let Some(Stored { status, .. }) = load(tx, call)? else { return Ok(()) };
    if status.state != CallState::Running {
        return Ok(());
    }
    let sql = "UPDATE calls SET state = 'unknown', held_until = ?2, ended = ?3 WHERE id = ?1";
    tx.execute(sql, params![call, Moment::NEVER, tx.now.min(status.held_until)])?;
    audit(tx, call, record, ("outcome_unknown", "the gateway that sent it stopped"))
}

/// The call did not run: one more may, under the same approval if that has not expired.
pub(super) fn free(tx: &mut Transaction<'_>, call: CallId, state: CallState) -> Result<(), Fault> {
    end(tx, call, state, Moment::PAST)?;
    set_approval(tx, call, "spent", "granted")
}

pub(super) fn end(
    tx: &mut Transaction<'_>,
    call: CallId,
    state: CallState,
    held_until: Moment,
) -> Result<(), Fault> {
    let sql = "UPDATE calls SET state = ?2, held_until = ?3, ended = ?4, arguments = NULL WHERE id = ?1";
    tx.execute(sql, params![call, state.as_str(), held_until, tx.now])
}

pub(super) fn load(tx: &mut Transaction<'_>, call: CallId) -> Result<Option<Stored>, Fault> {
    let sql =
        "SELECT state, held_until, CASE WHEN keyed = 1 THEN hold END, slot, predecessor, answer_position
        FROM calls WHERE id = ?1";
    tx.first(sql, params![call], Stored::read)
}

pub(super) fn origin(tx: &mut Transaction<'_>, call: CallId) -> Result<Origin, Fault> {
    let sql = "SELECT caller, subject, tenant, item, version, pin, args_hash, action, person, group_names FROM calls WHERE id = ?1";
    tx.first(sql, params![call], Origin::read)?
        .ok_or_else(|| Fault::Corrupt(format!("call {call} has vanished")))
}

impl Stored {
    fn read(row: &mut Row) -> Result<Self, Fault> {
        Ok(Self {
            status: Status::read(row)?,
            retention: row.take::<Option<u64>>()?.map(Duration::from_micros),
            slot: row.take()?,
            predecessor: row.take()?,
            is_settled: row.take::<Option<i64>>()?.is_some(),
        })
    }

    /// A keyless call holds its slot until a caller has heard of it.
    pub fn held_when_done(&self, now: Moment) -> Moment {
        self.retention.map_or(Moment::NEVER, |retention| now + retention)
    }
}

/// With no record from the pipeline, the store writes one with this outcome and reason.
fn audit(
    tx: &mut Transaction<'_>,
    call: CallId,
    record: Option<&Encoded>,
    (outcome, reason): (&str, &str),
) -> Result<(), Fault> {
    let id = call.to_string();
    let record = match record {
        Some(record) => record.of_call(&id),
        None => {
            let ending = Record { outcome: Some(outcome), reason: Some(reason), ..Record::new(Event::Call) };
            let origin = origin(tx, call)?;
            tx.encode(origin.describe(Record { call_id: Some(&id), ..ending }))
        }
    };
    tx.audit(&record)
}

fn set_approval(tx: &mut Transaction<'_>, call: CallId, from: &str, to: &str) -> Result<(), Fault> {
    let sql = "UPDATE approvals SET state = ?3 WHERE id = (SELECT approval FROM calls WHERE id = ?1) AND state = ?2";
    tx.execute(sql, params![call, from, to])
}
