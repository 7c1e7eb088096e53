//! The one way from a request for an item to its reply: resolve, admit, prepare, reserve, send, finish.

use std::sync::Arc;

use super::{
    Gateway, Reply, Request, admission,
    context::Call,
    flow, input, inspection,
    ledger::{self, Detached},
    methods::{Action, Method, Prepared},
    refusal::Refusal,
    replay,
    reservation::{self, Reserved},
    response, send,
};
use crate::{config::Stage, store::Repeat, wire::Capabilities};

/// What becomes of a call once it has been checked.
pub(super) enum Step {
    /// It needs nothing of the ledger.
    Run(Action),
    Reserved(Box<Reserved>),
    Repeat(Repeat),
}

pub(super) async fn run(gateway: Arc<Gateway>, request: Request, method: &'static dyn Method) -> Reply {
    let mut call = match Call::resolve(gateway, request, method).await {
        Ok(call) => call,
        Err(unknown) => return unknown.into(),
    };
    if call.offer().item().flow.is_some()
        && let Some(ending) = flow::take_answer(&mut call).await
    {
        return call.finish(ending);
    }
    if call.upstream().allowed.has(Capabilities::ROOTS)
        && let Some(ending) = Box::pin(input::exchange_roots(&mut call)).await
    {
        return call.finish(ending);
    }
    loop {
        let ending = match check(&mut call).await {
            Ok(Step::Run(action)) => perform(&mut call, action).await,
            Ok(Step::Repeat(repeat)) => Box::pin(replay::answer(&mut call, repeat)).await,
            Ok(Step::Reserved(reserved)) => match ledger::send_detached(call, reserved).await {
                Detached::Finished(reply) => return reply,
                Detached::Changed(unsent) => {
                    call = *unsent;
                    Err(Refusal::Changed)
                }
            },
            Err(refusal) => Err(refusal),
        };
        if !(matches!(ending, Err(Refusal::Changed)) && call.start_over()) {
            return call.finish(ending);
        }
    }
}

/// What refuses a new call does not refuse a repeat.
async fn check(call: &mut Call) -> Result<Step, Refusal> {
    call.identify().await?;
    flow::drop_unasked_answers(call);
    // Reserving finds a repeat too, so the ledger is asked ahead only where a new call costs the caller.
    if call.offer().item().is_rationed()
        && let Some(repeat) = reservation::find_repeat(call, call.round()).await?
    {
        return Ok(Step::Repeat(repeat));
    }
    match check_as_new(call).await {
        Err(refusal) => reservation::find_repeat(call, call.round()).await?.map(Step::Repeat).ok_or(refusal),
        step => step,
    }
}

async fn check_as_new(call: &Call) -> Result<Step, Refusal> {
    let admitted = admission::admit_call(call)?;
    if !call.offer().item().budgets.is_empty() {
        Box::pin(admission::charge_stored_rate(call)).await?;
    }
    let mut prepared = call.method().prepare(call, admitted)?;
    if call.offer().item().flow.is_some() && call.request().params.get("inputResponses").is_some() {
        Box::pin(flow::check_answers(call, &prepared)).await?;
    }
    if call.is_inspected(Stage::Arguments) {
        prepared = Box::pin(inspection::arguments(call, prepared)).await?;
    }
    let step = match prepared {
        Prepared::Direct(action) => Step::Run(action),
        Prepared::Reservable(reservable) => Box::pin(reservation::reserve(call, *reservable)).await?,
    };
    call.gateway().reads.note(call);
    Ok(step)
}

async fn perform(call: &mut Call, action: Action) -> Result<Reply, Refusal> {
    match action {
        Action::Send(message) => {
            if call.is_write() {
                Box::pin(call.record_send()).await?;
            }
            let (open, received) = send::repeatable(call, &message).await.map_err(|failed| failed.why)?;
            response::to_reply(call, open, received).await
        }
        Action::ServeFromPin(result) => Box::pin(send::check_drift(call)).await.map(|()| result.into()),
        Action::Subscribe(uri) => Box::pin(send::subscribe(call, &uri)).await,
    }
}
