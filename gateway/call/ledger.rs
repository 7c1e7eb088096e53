//! A reserved call: its one send, and its settlement.

use std::sync::Arc;

use tokio::{sync::oneshot, time::timeout};

use super::{
    Parking, Reply,
    context::Call,
    refusal::Refusal,
    replay,
    reservation::Reserved,
    response,
    send::{
        self, Failed, MaybeSent, Message, NeverSent, OpenRequest, Received, Repeatable, TIMED_OUT, Write,
    },
};
use crate::{
    record::Encoded,
    store::{Answer, CallId, Late, Permit, Receipt, Spent},
    upstream::Failure,
};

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
