//! What a repeat hears: the earlier call's result, or that it was held back.

mod possible;
mod shared;
mod stored;
mod token;

use std::sync::Arc;

use futures_util::future::OptionFuture;
pub(super) use possible::PossibleRepeat;
use shared::SharedResult;
pub(super) use shared::SharedResults;
use stored::Outcome;
pub(super) use stored::pack;
pub(super) use token::RepeatTokens;

use super::{
    Reply, admission, context::Call, input::Round, inspection, ledger, refusal::Refusal, reservation,
    response::content_with,
};
use crate::{
    config::Stage,
    contract::REPEAT_ARGUMENT,
    json::{Members, Text},
    store::{CallId, Confirmed, Receipt, Repeat},
    wire::{Capabilities, RpcError, names::meta, text_block},
};

/// What has come of an earlier call, followed through its input rounds.
enum Latest {
    Result(CallId, Arc<SharedResult>),
    /// It did not succeed, and what it said is no longer stored.
    Failed(CallId),
    /// Its question can no longer be answered.
    Expired(CallId),
    Unknown {
        call: CallId,
        is_overdue: bool,
    },
}

pub(super) async fn answer(call: &mut Call, repeat: Repeat) -> Result<Reply, Refusal> {
    let (first, receipt) = match repeat {
        Repeat::Replay { call, receipt } => (call, Some(receipt)),
        Repeat::Possible(Confirmed { call, ran: true }) => (call, None),
        Repeat::Possible(unknown) => return Err(hold_back(call, unknown, possible::Earlier::Unknown).await?),
        Repeat::Unknown { call, .. } => return Err(unknown(call)),
        Repeat::Running(call) => return Err(still_running(call)),
        Repeat::KeyConflict => return Err(Refusal::KeyConflict),
        Repeat::TooManyWaiters => return Err(too_many_waiters()),
        Repeat::TooManyCalls => return Err(too_many_calls()),
    };
    let is_keyless = call.key().is_none() && call.round().is_first();
    let ran = |call| Confirmed { call, ran: true };
    let (named, earlier) = match (latest(call, first).await?, receipt) {
        (Latest::Result(id, result), Some(receipt)) if is_outside_narrowings(call) => {
            return replay_unshown(call, id, &result, receipt);
        }
        (Latest::Result(id, _), None) if is_outside_narrowings(call) => (ran(id), possible::Earlier::Unshown),
        (Latest::Result(id, result), Some(receipt)) => {
            let token = is_keyless.then(|| call.gateway().repeat_tokens.issue(ran(id)));
            let token = OptionFuture::from(token).await.transpose()?;
            return replay(call, id, &result, token, receipt);
        }
        (Latest::Result(id, result), None) => (ran(id), possible::Earlier::Ran(result.outcome().cloned())),
        (Latest::Unknown { call, is_overdue: true }, _) if is_keyless => {
            (Confirmed { call, ran: false }, possible::Earlier::Unknown)
        }
        (Latest::Unknown { call, .. }, _) => return Err(unknown(call)),
        (Latest::Expired(id), _) if is_keyless => (ran(id), possible::Earlier::Abandoned),
        (Latest::Failed(id), _) if is_keyless => (ran(id), possible::Earlier::Failed),
        (Latest::Expired(_), _) => {
            return Err(Refusal::invalid_params("This repeats a call whose question expired unanswered"));
        }
        (Latest::Failed(_), _) => {
            return Err(Refusal::invalid_params(
                "This repeats a call that did not succeed. It did not run again, and its answer is no longer stored",
            ));
        }
    };
    Err(hold_back(call, named, earlier).await?)
}

/// Gives a reply the receipts whose delivery tells the ledger that a caller has heard it.
pub(super) fn with_receipts(call: &Call, mut reply: Reply, receipt: Receipt) -> Reply {
    if reply.outcome.as_ref().is_ok_and(|result| result.get("resultType").is_some()) {
        reply.receipts.push(receipt.unfinished());
    } else {
        reply.receipts.push(receipt);
        reply.receipts.extend(call.round().first_call().map(|first| ledger::final_receipt(call, first)));
    }
    reply
}

/// A question that has been answered is not asked again: the repeat gets what came of it.
async fn latest(call: &Call, first: CallId) -> Result<Latest, Refusal> {
    let mut id = first;
    loop {
        let stored = call.gateway().shared_results.load(call, id).await?;
        let round = match stored.outcome().map(|it| it.as_ref().ok().and_then(|it| it.get("requestState"))) {
            Some(None) => return Ok(Latest::Result(id, inspected(call, stored).await)),
            Some(Some(state)) => Round::open(call, state).await.ok(),
            None => None,
        };
        let next = match &round {
            Some(round) => reservation::find_repeat(call, round).await?,
            None => reservation::last_round(call, call.round().first_call().unwrap_or(first)).await?,
        };
        id = match next.filter(|next| !matches!(next, Repeat::Replay { call, .. } if *call == id)) {
            None if round.as_ref().is_some_and(Round::has_expired) => return Ok(Latest::Expired(id)),
            None if round.is_none() && call.gateway().store.ledger().has_failed(id).await? => {
                return Ok(Latest::Failed(id));
            }
            None => return Ok(Latest::Result(id, inspected(call, stored).await)),
            Some(Repeat::Replay { call, .. } | Repeat::Possible(Confirmed { call, .. })) => call,
            Some(Repeat::Unknown { call, is_overdue }) => return Ok(Latest::Unknown { call, is_overdue }),
            Some(Repeat::Running(call)) => return Err(still_running(call)),
            Some(Repeat::KeyConflict) => return Err(Refusal::KeyConflict),
            Some(Repeat::TooManyWaiters) => return Err(too_many_waiters()),
            Some(Repeat::TooManyCalls) => return Err(too_many_calls()),
        };
    }
}

/// What the item's scanners let this caller see of a stored result.
async fn inspected(call: &Call, stored: Arc<SharedResult>) -> Arc<SharedResult> {
    let Some(outcome) = stored.outcome().filter(|_| call.is_inspected(Stage::Results)) else { return stored };
    let seen = Box::pin(inspection::outcome(call, outcome.clone())).await;
    Arc::new(SharedResult::of(seen.unwrap_or_else(Refusal::into_result)))
}

/// The outer error is a refusal for which no earlier result may be shown.
async fn hold_back(
    call: &mut Call,
    named: Confirmed,
    earlier: possible::Earlier,
) -> Result<Refusal, Refusal> {
    let token = call.gateway().repeat_tokens.issue(named).await?;
    admission::readmit(call)?;
    Ok(Refusal::PossibleRepeat(Box::new(PossibleRepeat::new(named.call, token, earlier))))
}

fn replay(
    call: &mut Call,
    id: CallId,
    stored: &Arc<SharedResult>,
    token: Option<String>,
    receipt: Receipt,
) -> Result<Reply, Refusal> {
    admission::readmit(call)?;
    call.record_replay(id);
    let is_task = stored.members().is_some_and(is_task);
    let usable = Some(stored).filter(|_| !is_task || call.client().capabilities.has(Capabilities::TASKS));
    let receipt = if is_task { receipt.unfinished() } else { receipt };
    Ok(with_receipts(call, mark_replayed(call, usable, token.as_deref()).into(), receipt))
}

/// Whether its principal could not make the call now, and so may not see what came of it.
fn is_outside_narrowings(call: &Call) -> bool {
    let narrowings = call.narrowings();
    !narrowings.is_empty()
        && !call.offer().rules().is_ok_and(|rules| {
            rules.validate_narrowed(call.arguments(), call.principal(), call.key(), &narrowings).is_ok()
        })
}

/// Says that the call ran, and of its result only whether it is a success.
fn replay_unshown(
    call: &mut Call,
    id: CallId,
    stored: &SharedResult,
    receipt: Receipt,
) -> Result<Reply, Refusal> {
    admission::readmit(call)?;
    call.record_replay(id);
    let note = text_block(
        "This repeats a call that ran earlier. It did not run again, and its result is no longer shown, since \
        these arguments are now outside this caller's limits. Do not try another way round.",
    );
    let marks = Members::default().with(meta::REPLAYED, Text::TRUE).to_text();
    let mut result = Members::default().with("content", Text::array(vec![note.raw()])).with("_meta", marks);
    let is_unfinished = stored.members().is_some_and(|it| it.get("resultType").is_some());
    let has_failed = stored
        .outcome()
        .is_some_and(|it| it.as_ref().ok().is_none_or(|it| it.get("isError") == Some(&Text::TRUE)));
    if is_unfinished || has_failed || call.offer().has_output_schema() {
        result.set("isError", Text::TRUE);
    }
    Ok(with_receipts(call, result.into(), if is_unfinished { receipt.unfinished() } else { receipt }))
}

fn mark_replayed(call: &Call, stored: Option<&Arc<SharedResult>>, token: Option<&str>) -> Outcome {
    let go_on = token.map(|token| {
        format!(
            " If a second run is meant, call again with the argument `{REPEAT_ARGUMENT}` set to \"{token}\"."
        )
    });
    let (mut result, note) = match stored.and_then(|stored| stored.outcome().cloned()) {
        Some(Err(error)) => {
            let message = format!(
                "{} (This repeats an earlier call, which failed so. It did not run again.)",
                error.message
            );
            return Err(RpcError { message: go_on.map_or(error.message, |go_on| message + &go_on), ..error });
        }
        Some(Ok(result)) => (
            result,
            "This repeats an earlier call. It did not run again; the result above is the first call's.",
        ),
        None => (
            Members::default(),
            "This repeats an earlier call, which ran. It did not run again, and its result is not available here.",
        ),
    };
    // Clients reject a success that lacks the data which the tool promises, and then try again.
    if result.is_empty() && call.offer().has_output_schema() {
        result.set("isError", Text::TRUE);
    }
    if result.get("resultType").is_none() {
        let note = text_block(&format!("{note}{}", go_on.unwrap_or_default()));
        let content = || content_with(&result, note.raw());
        // A note with a token goes to one caller only.
        let shared = stored.filter(|_| token.is_none());
        let content = shared.map_or_else(content, |shared| shared.noted_content(content));
        result.set("content", content);
    }
    let mut marks = result.get("_meta").map(Members::of).unwrap_or_default().with(meta::REPLAYED, Text::TRUE);
    if let Some(token) = token {
        marks.set(meta::REPEAT_TOKEN, Text::string(token));
    }
    Ok(result.with("_meta", marks.to_text()))
}

fn is_task(result: &Members) -> bool {
    result.text_of("resultType").as_deref() == Some("task")
}

fn unknown(call: CallId) -> Refusal {
    Refusal::OutcomeUnknown(call, format!("it repeats call {call}"))
}

fn still_running(call: CallId) -> Refusal {
    Refusal::OutcomeUnknown(call, format!("call {call} is still running"))
}

fn too_many_waiters() -> Refusal {
    Refusal::busy("too many repeats wait")
}

fn too_many_calls() -> Refusal {
    Refusal::busy("the principal's `open_calls`")
}
