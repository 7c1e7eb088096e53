//! A call's way into the ledger: finding a repeat, asking for approval, and the reservation.

use std::{borrow::Cow, time::Duration};

use tokio::time::timeout;

use super::{
    budgets,
    context::Call,
    flow::{self, Held},
    input::Round,
    pipeline::Step,
    refusal::Refusal,
    send::{self, Message},
};
use crate::{
    audit::Event,
    config::{Access, Repeats},
    contract::ValidArguments,
    flow::Hold,
    model::SideEffect,
    store::{
        self, ApprovalCause, ApprovalId, ApprovalNeed, CallId, Charge, HeldFlow, Intent, Permit, Repeat,
        ReserveResult,
    },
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
    pub permit: Permit,
    pub message: Message,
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
