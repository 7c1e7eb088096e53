//! Calls that go through the ledger: the approval, the reservation, the one send and the settlement.

use std::{borrow::Cow, sync::Arc, time::Duration};

use tokio::{sync::oneshot, time::timeout};

use super::{
    Parking, Reply, budgets,
    context::Call,
    flow::{self, Held},
    input::Round,
    pipeline::Step,
    refusal::Refusal,
    replay, response,
    send::{
        self, Failed, MaybeSent, Message, NeverSent, OpenRequest, Received, Repeatable, TIMED_OUT, Write,
    },
};
use crate::{
    audit::Event,
    config::{Access, Repeats},
    contract::ValidArguments,
    flow::Hold,
    model::SideEffect,
    record::Encoded,
    store::{
        self, Answer, ApprovalCause, ApprovalId, ApprovalNeed, CallId, Charge, HeldFlow, Intent, Late,
        Permit, Receipt, Repeat, ReserveResult, Spent,
    },
    upstream::Failure,
};

/// A repeat waits at least this long, which is enough for a crashed gateway's lease to run out.
const MIN_WAIT: Duration = Duration::from_secs(15);

/// A call that cannot be sent without a reservation: it is ledgered, or it spends an approval, a budget, or a
/// round that follows from one.
pub(super) struct Reservable {
    pub message: Message,
    pub arguments: ValidArguments,
    pub is_held_by_scanner: bool,
    pub flow_hold: Option<Hold>,
}

pub(super) struct Reserved {
    permit: Permit,
    message: Message,
}

pub(super) enum Detached {
    Finished(Reply),
    /// Its pin or policy changed before it was sent, so its reservation was released.
    Changed(Box<Call>),
}

/// What is known when the caller is answered.
enum Ended {
    Known(Result<Reply, Refusal>),
    /// A result may yet come on this request.
    TimedOut(Refusal, Box<(OpenRequest, Late)>),
}

/// Says whether this round of the call repeats an earlier one.
pub(super) async fn find_repeat(call: &Call, round: &Round) -> Result<Option<Repeat>, Refusal> {
    if !call.is_ledgered() {
        return Ok(None);
    }
    let intent = intent(call, round, &call.offer().item().access);
    Ok(Box::pin(call.gateway().store.ledger().recall(&intent, max_wait(call))).await?)
}

/// What became of the newest of that call's later input rounds.
pub(super) async fn last_round(call: &Call, first: CallId) -> Result<Option<Repeat>, Refusal> {
    let intent = intent(call, call.round(), &call.offer().item().access);
    Ok(Box::pin(call.gateway().store.ledger().last_round(&intent, first, max_wait(call))).await?)
}

pub(super) async fn reserve(
    call: &Call,
    Reservable { message, arguments, is_held_by_scanner, flow_hold }: Reservable,
) -> Result<Step, Refusal> {
    let needs_approver =
        call.round().is_first() && (is_held_by_scanner || call.offer().item().needs_approval(&arguments));
    let mut charges = budgets::charges(call, &arguments)?;
    let mut held = match flow_hold {
        Some(hold) => Box::pin(flow::for_approval(call, hold, needs_approver)).await?,
        None => None,
    };
    let mut cause = is_held_by_scanner.then_some(ApprovalCause::Scanner);
    let mut result = enter(call, &arguments, &mut charges, held.as_ref(), needs_approver, cause).await?;
    if matches!(result, ReserveResult::OverBudget(shortfall) if budgets::is_approvable(call, shortfall)) {
        held = held.map(|held| HeldFlow { may_agree: false, ..held });
        cause = Some(ApprovalCause::Budget);
        result = Box::pin(enter(call, &arguments, &mut charges, held.as_ref(), true, cause)).await?;
    }
    match result {
        ReserveResult::Permit(permit) => Ok(Step::Reserved(Box::new(Reserved { permit, message }))),
        // No result of a safe class is kept, so there is none to give again.
        ReserveResult::Repeat(repeat) if !call.is_ledgered() && !matches!(repeat, Repeat::TooManyCalls) => {
            Err(Refusal::invalid_params(
                "This requestState has been used, so these answers were not sent. Make the call again without it",
            ))
        }
        ReserveResult::Repeat(repeat) => Ok(Step::Repeat(repeat)),
        ReserveResult::ApprovalRequired(id) => Err(match &held {
            Some(held) => Box::pin(Held::refusal(call, id, held, &arguments)).await,
            None => Refusal::ApprovalRequired(id, cause),
        }),
        ReserveResult::ApprovalDenied(id) => Err(Refusal::ApprovalDenied(id)),
        ReserveResult::OverBudget(shortfall) => Err(budgets::refusal(call, shortfall)),
        ReserveResult::Superseded => Err(Refusal::invalid_params(
            "Nothing was run: this answers a question of a call that has since been made again",
        )),
        ReserveResult::TooManyApprovals => {
            Err(Refusal::RateLimited(Duration::from_secs(60), "too many open approvals"))
        }
    }
}

/// With `needs_approver`, the grant must come from someone other than whoever asks.
async fn enter(
    call: &Call,
    arguments: &ValidArguments,
    charges: &mut [Charge],
    held: Option<&HeldFlow>,
    needs_approver: bool,
    cause: Option<ApprovalCause>,
) -> Result<ReserveResult, Refusal> {
    let (gateway, item) = (call.gateway(), call.offer().item());
    if needs_approver {
        budgets::leave_to_approver(call, charges);
    }
    let needs_approval = needs_approver || held.is_some();
    if needs_approval {
        // Nobody should be asked to approve a call that would be withheld.
        let _reachable =
            timeout(item.upstream.settings.timeout, send::verified_session(call)).await.ok().transpose()?;
    }
    // A call of a safe class is here only to spend its approval, its budgets or its round, and has no repeats.
    let (key, mut access) = match call.is_ledgered() {
        true => (call.key(), Cow::Borrowed(&item.access)),
        false => (None, Cow::Owned(Access { repeats: Repeats::KeyedOnly, ..item.access.clone() })),
    };
    // A person who is asked in their own client troubles no approver, and waits for none.
    let asks_in_client = held.as_ref().is_some_and(|held| flow::asks_in_client(call, held));
    if asks_in_client {
        access.to_mut().approval_wait = Duration::ZERO;
    }
    let on_open = |id: ApprovalId| {
        if !asks_in_client {
            call.announce_approval(id);
        }
    };
    let approval = needs_approval.then_some(ApprovalNeed {
        arguments: arguments.text(),
        flow: held,
        cause,
        on_open: &on_open,
    });
    let intent = Intent { key, charges, sent: Some(arguments.text()), ..intent(call, call.round(), &access) };
    let record = gateway.audit.encode(&call.record(Event::Send));
    let reserving = gateway.store.ledger().reserve(&intent, max_wait(call), approval, record);
    let result = if needs_approval && !access.approval_wait.is_zero() {
        let waited = Box::pin(gateway.stopping.run_until_cancelled(reserving)).await;
        waited.ok_or_else(|| Refusal::unavailable("the gateway stopped"))?
    } else {
        reserving.await
    };
    Ok(result?)
}

/// Sends and settles in a task of its own, because a caller that hangs up drops this future.
pub(super) async fn send_detached(mut call: Call, reserved: Box<Reserved>) -> Detached {
    let (id, (caller, answer)) = (reserved.permit.call(), oneshot::channel());
    call.set_entry(Some(id));
    Arc::clone(call.gateway()).tasks.spawn(send_and_settle(call, *reserved, caller));
    let abandoned = |_| Detached::Finished(Refusal::OutcomeUnknown(id, String::new()).into_result().into());
    answer.await.unwrap_or_else(abandoned)
}

async fn send_and_settle(
    mut call: Call,
    Reserved { permit, message }: Reserved,
    mut caller: oneshot::Sender<Detached>,
) {
    let ended = match message {
        Message::Write(write) => send_write(&mut call, &write, permit).await,
        Message::Repeatable(message) => {
            // One that has only been charged is cancelled like any read, and stays charged.
            let may_cancel = !permit.is_tracked();
            tokio::select! {
                biased;
                ending = Box::pin(send_approved(&mut call, &message, permit)) => Ended::Known(ending),
                () = caller.closed(), if may_cancel => return call.set_entry(None),
            }
        }
    };
    match ended {
        Ended::Known(Err(Refusal::Changed)) => {
            call.set_entry(None);
            let _ = caller.send(Detached::Changed(Box::new(call)));
        }
        Ended::Known(ending) => _ = caller.send(Detached::Finished(call.finish(ending))),
        Ended::TimedOut(unknown, late) => {
            let _ = caller.send(Detached::Finished(call.finish(Err(unknown))));
            call.stop_side_messages();
            Box::pin(await_late_result(&call, late.0, late.1)).await;
        }
    }
}

async fn send_write(call: &mut Call, write: &Write, permit: Permit) -> Ended {
    let refusal = match send::once(call, write, permit).await {
        // The upstream had the call when its question was lost.
        Err(NeverSent { permit, why }) if call.round().is_parked() => {
            give_up(call, permit.spend(), why.reason().unwrap_or_default()).await.0
        }
        Err(NeverSent { permit, why }) => release(call, permit, why).await,
        Ok(MaybeSent { spent, open, received: Received::Refused(cause) }) if !call.round().is_parked() => {
            drop(open);
            let why = Box::pin(send::explain_refusal(call, &cause)).await;
            spent.refused(call.encode_ending(&Err(why.clone()))).await;
            why
        }
        Ok(MaybeSent { spent, received: Received::Lost(cause) | Received::Refused(cause), .. }) => {
            give_up(call, spent, &cause.to_string()).await.0
        }
        Ok(MaybeSent { spent, open, received: Received::TimedOut }) => {
            let (unknown, late) = give_up(call, spent, TIMED_OUT).await;
            return Ended::TimedOut(unknown, Box::new((open, late)));
        }
        Ok(MaybeSent { spent, open, received }) => {
            let id = spent.call();
            let (reply, record) = conclude(call, id, open, received).await;
            let settled = spent.settle(replay::pack(&reply.outcome), record).await;
            let settled = settled.map_err(|error| Refusal::OutcomeUnknown(id, error.to_string()));
            return Ended::Known(settled.map(|receipt| replay::with_receipts(call, reply, receipt)));
        }
    };
    Ended::Known(Err(refusal))
}

/// A call of a safe class, whose reservation stands for its approval and its charges alone.
async fn send_approved(call: &mut Call, message: &Repeatable, permit: Permit) -> Result<Reply, Refusal> {
    let ending = match send::repeatable(call, message).await {
        Err(Failed { why, may_have_run: false }) => return Err(release(call, permit, why).await),
        Err(Failed { why, .. }) => Err(why),
        Ok((open, received)) => response::to_reply(call, open, received).await,
    };
    let _retried_until_it_holds = permit.spend().settle(Answer::default(), call.encode_ending(&ending)).await;
    ending
}

async fn release(call: &Call, permit: Permit, why: Refusal) -> Refusal {
    permit.release(call.encode_ending(&Err(why.clone()))).await;
    why
}

async fn give_up(call: &Call, spent: Spent, reason: &str) -> (Refusal, Late) {
    let id = spent.call();
    let unknown = Refusal::OutcomeUnknown(id, reason.to_owned());
    let late = spent.unknown(call.encode_ending(&Err(unknown.clone()))).await;
    call.gateway().report_unknown(id, call.principal().into(), &call.offer().id().to_string());
    (unknown, late)
}

/// The reply to a write that the upstream has answered, and its record.
async fn conclude(call: &Call, id: CallId, open: OpenRequest, received: Received) -> (Reply, Encoded) {
    let ending = response::to_reply(call, open, received).await.map_err(|refusal| match refusal {
        // It has run, so whatever went wrong since, the caller must not hear that a repeat is safe.
        Refusal::Unavailable(reason) | Refusal::Unrecordable(reason) => Refusal::OutcomeUnknown(id, reason),
        other => other,
    });
    let record = call.encode_ending(&ending);
    let mut reply = ending.unwrap_or_else(|refusal| refusal.into_result().into());
    // A caller that gives up does not cancel a ledgered call.
    reply.parking.iter_mut().for_each(Parking::keep);
    (reply, record)
}

async fn await_late_result(call: &Call, mut open: OpenRequest, late: Late) {
    let Some(_place) = call.gateway().late_results.try_acquire().ok() else { return };
    open.slot = None;
    let waiting = timeout(call.upstream().settings.max_timeout, open.exchange.answer());
    let received = match call.gateway().stopping.run_until_cancelled(waiting).await {
        Some(Ok(Ok(answer))) => Received::Answer(answer),
        Some(Ok(Err(Failure::Unreadable { cause, .. }))) => Received::Unreadable(cause),
        _ => return,
    };
    let (reply, record) = conclude(call, late.call(), open, received).await;
    let _retried_until_it_holds = late.settle(replay::pack(&reply.outcome), record).await;
}

/// For the end of a call that went on after its first answer, in input rounds or as a task.
pub(super) fn final_receipt(call: &Call, first: CallId) -> Receipt {
    call.gateway().store.ledger().final_receipt(first, call.offer().item().access.repeat_window)
}

fn intent<'a>(call: &'a Call, round: &'a Round, access: &'a Access) -> Intent<'a> {
    let pin = call.offer().pin();
    let key_argument = pin.terms.key_argument.as_deref();
    Intent {
        principal: call.principal(),
        owner: call.request().identity().repeat_owner,
        item: call.offer().id(),
        version: &pin.version,
        pin: pin.hash,
        arguments: call.args_hash(),
        action: key_argument.map_or(call.args_hash(), |_| store::action(call.arguments(), key_argument)),
        sent: None,
        key: call.key(),
        key_argument,
        round: round.name(),
        first_round: round.first_call().filter(|_| call.is_ledgered()),
        confirmed: call.confirmed(),
        is_ledgered: call.is_ledgered(),
        is_irreversible: call.offer().side_effect() == SideEffect::Irreversible,
        access,
        charges: &[],
    }
}

fn max_wait(call: &Call) -> Duration {
    call.upstream().settings.timeout.max(MIN_WAIT)
}
