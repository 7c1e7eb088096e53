//! The ways out of `running`. Each is safe to apply twice, since a commit that failed may have
//! happened all the same.

use super::{
    CallId, Origin, answers, approvals, budgets,
    change::{Change, steps},
    delivery,
    error::Fault,
    holders,
    id::Moment,
    permit::Entered,
};
use crate::record::{Encoded, Event, Record};

steps! {
    require lock_unsettled(call: CallId) = "UPDATE calls SET answer = NULL WHERE id = :call AND answer IS NULL";
    require be_not_done(call: CallId) = "SELECT 1 FROM calls WHERE id = :call AND state = 'not-done'";
    /// A keyless call holds its slot until a caller has heard of it.
    require mark_done(call: CallId, answer: i64, delivery: Option<CallId>, has_failed: bool, never: Moment) =
        "UPDATE calls SET state = 'done', arguments = NULL, ended = :now, answer = :answer, has_failed = :has_failed,
            delivery = coalesce(delivery, :delivery),
            held_until = CASE WHEN collected = 1 THEN held_until WHEN keyed = 1 THEN :now + hold ELSE :never END
        WHERE id = :call AND answer IS NULL";
    require mark_unsent(call: CallId, is_tracked: bool) =
        "UPDATE calls SET state = 'unsent', held_until = 0, ended = :now, arguments = NULL
        WHERE id = :call AND (state = 'running' OR state = 'unknown' OR (state = 'done' AND :is_tracked = 0))";
    require mark_unknown(call: CallId, lease_end: Moment, never: Moment) =
        "UPDATE calls SET state = 'unknown', held_until = :never,
            ended = CASE WHEN held_until < :now THEN held_until ELSE :now END
        WHERE id = :call AND state = 'running' AND held_until <= :lease_end";
    run pass_on_predecessor(call: CallId) =
        "UPDATE calls SET predecessor = (SELECT predecessor FROM calls WHERE id = :call)
        WHERE id > :call AND predecessor = :call AND (SELECT slot FROM calls WHERE id = :call) IS NULL";
    run hand_slot_back(call: CallId, slot: Option<&[u8]>) =
        "UPDATE calls SET slot = :slot WHERE id = (SELECT predecessor FROM calls WHERE id = :call)";
}

/// Comes before [`settle`]. It stops unless an operator has resolved the call as not done, and then takes again
/// what that gave back, whatever the limits.
pub(super) fn overrule(change: &mut Change<'_>, entered: &Entered) -> Result<(), Fault> {
    lock_unsettled(change, entered.call)?;
    be_not_done(change, entered.call)?;
    entered
        .approval
        .map_or(Ok(()), |approval| approvals::move_state(change, approval, "granted", "spent"))?;
    let id = CallId(change.new_id());
    budgets::charge(change, id, entered.charges.as_deref().unwrap_or_default())
}

/// The upstream answered. However late, that outranks what a sweep or an operator concluded; but a
/// call that has lost its slot to a newer one does not get it back.
pub(super) fn settle(
    change: &mut Change<'_>,
    entered: &Entered,
    is_delivering: bool,
    answer: Option<&[u8]>,
    has_failed: bool,
    record: &Encoded,
) -> Result<(), Fault> {
    let (call, answer_id) = (entered.call, change.new_id());
    let answer = answer.filter(|_| entered.claim.slot.is_some());
    let (kept, delivery) = (answer.map_or(0, |_| answer_id), is_delivering.then_some(call));
    mark_done(change, call, kept, delivery, has_failed, Moment::NEVER)?;
    if entered.has_predecessor {
        delivery::supersede_predecessor(change, call)?;
    }
    change.audit(&record.of_call(&call.to_string()))?;
    answer.map_or(Ok(()), |answer| answers::keep(change, answer_id, call, answer))
}

/// It did not run, so its key, its approval, its charges and its repeat token are free again.
pub(super) fn release(
    change: &mut Change<'_>,
    entered: &Entered,
    record: Option<&Encoded>,
) -> Result<(), Fault> {
    let Entered { call, ref claim, approval, has_predecessor, is_tracked, .. } = *entered;
    mark_unsent(change, call, is_tracked)?;
    approval.map_or(Ok(()), |approval| approvals::move_state(change, approval, "spent", "granted"))?;
    budgets::give_back(change, call)?;
    audit(change, call, &claim.origin, record, ("upstream_unavailable", "reserved, but never sent"))?;
    // The call before it is the newest identical one again. Its retries must not find the slot free.
    if has_predecessor {
        pass_on_predecessor(change, call)?;
        holders::give_up_slot(change, call)?;
        hand_slot_back(change, call, claim.slots()[0])?;
    }
    Ok(())
}

/// It may have run. Time alone never changes that. A call whose lease lasts beyond `lease_end` is left alone.
pub(super) fn give_up(
    change: &mut Change<'_>,
    call: CallId,
    origin: &Origin,
    lease_end: Moment,
    record: Option<&Encoded>,
) -> Result<(), Fault> {
    mark_unknown(change, call, lease_end, Moment::NEVER)?;
    audit(change, call, origin, record, ("outcome_unknown", "the gateway that sent it stopped"))
}

/// With no record from the pipeline, the store writes one with this outcome and reason.
fn audit(
    change: &mut Change<'_>,
    call: CallId,
    origin: &Origin,
    record: Option<&Encoded>,
    (outcome, reason): (&str, &str),
) -> Result<(), Fault> {
    let id = call.to_string();
    let record = match record {
        Some(record) => record.of_call(&id),
        None => {
            let ending = Record { outcome: Some(outcome), reason: Some(reason), ..Record::new(Event::Call) };
            super::audit::dated(origin.describe(Record { call_id: Some(&id), ..ending }), change.clock.now)
        }
    };
    change.audit(&record)
}
