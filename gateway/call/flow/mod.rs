//! The data-flow rule on the way of a call. A tool call that it holds needs an approval. Any other request is
//! withheld, since only tool calls can be approved.

mod agreement;
mod arguments;
mod reads;

pub use agreement::AGREEMENT_ROUND;
pub(super) use agreement::{Held, asks_in_client, take_answer};
pub(super) use arguments::{of_completion, of_uri};
pub(super) use reads::Reads;

use super::{context::Call, methods::Prepared, refusal::Refusal};
use crate::{
    contract::ValidArguments,
    flow::{Flow, Hold, Labels, Mode, Reason},
    json::Text,
    record::FlowAction,
    store::HeldFlow,
};

/// The rule as it applies to one exposed principal and one item.
#[derive(Clone, Copy)]
pub(super) struct Rule<'a> {
    flow: &'a Flow,
    labels: &'a Labels,
}

/// What the rule found in a call, for its records.
pub(super) struct Finding {
    pub action: FlowAction,
    pub hold: Hold,
}

impl<'a> Rule<'a> {
    fn of(call: &'a Call) -> Option<Self> {
        let item = call.offer().item();
        let flow =
            item.flow.as_deref().filter(|flow| flow.exposes(call.request().view().has_untrusted_item()))?;
        Some(Self { flow, labels: &item.access.labels })
    }

    /// For anything but a tool call. With no arguments, it carries nothing.
    pub fn judge(self, arguments: impl FnOnce(&Labels) -> Text) -> Option<Hold> {
        let arguments = self.labels.is_way_out().then(|| arguments(self.labels))?;
        // A task's id is no object, and the gateway has sealed it.
        arguments.raw().members().next()?;
        self.flow.judge(self.labels, arguments.raw())
    }

    pub fn judge_link(self, uri: &str) -> Option<Hold> {
        self.flow.judge_link(self.labels, uri)
    }

    /// The hold, unless the rule only observes.
    fn enforce(self, call: &Call, hold: Hold) -> Option<Hold> {
        if self.flow.mode == Mode::Observe {
            call.note(FlowAction::WouldHold, hold);
            return None;
        }
        Some(hold)
    }
}

/// What a request carries to the upstream, but for a tool's arguments and for answers.
pub(super) fn check_request(call: &Call) -> Result<(), Refusal> {
    let Some(rule) = Rule::of(call) else { return Ok(()) };
    let hold = call.method().judge(call, rule).and_then(|hold| rule.enforce(call, hold));
    hold.map_or(Ok(()), |hold| Err(withhold(call, hold, Refusal::NoWayOut)))
}

/// The `inputResponses` to an upstream's questions.
pub(super) async fn check_answers(call: &Call, prepared: &Prepared) -> Result<(), Refusal> {
    let Some((rule, answers)) = Rule::of(call).zip(call.request().params.get("inputResponses")) else {
        return Ok(());
    };
    // As repaired, since what repair drops was never judged. A call that was held has a reservation in each round.
    let sent = match prepared {
        Prepared::Reservable(reservable) if !call.round().is_first() => {
            Some(reservable.arguments.text().raw())
        }
        _ => None,
    };
    let hold = rule.flow.judge_answers(rule.labels, answers.raw(), sent);
    let Some(hold) = hold.and_then(|hold| rule.enforce(call, hold)) else { return Ok(()) };
    beyond_trust(call, hold).await?.map_or(Ok(()), |hold| Err(withhold(call, hold, Refusal::AnswersWithheld)))
}

fn withhold(call: &Call, hold: Hold, refusal: fn(Reason) -> Refusal) -> Refusal {
    let refusal = refusal(hold.reason);
    call.note(FlowAction::Held, hold);
    refusal
}

/// What is left of a hold under timed trust.
async fn beyond_trust(call: &Call, hold: Hold) -> Result<Option<Hold>, Refusal> {
    if !hold.yields_to_trust() {
        return Ok(Some(hold));
    }
    let (store, person) = (&call.gateway().store, call.principal().person_id());
    let left = hold.beyond(&store.trusted(person, call.offer().id(), people_agree(call)).await?);
    if left.is_none() {
        call.note(FlowAction::Trusted, hold);
    }
    Ok(left)
}

fn people_agree(call: &Call) -> bool {
    call.offer().item().flow.as_deref().is_some_and(Flow::lets_people_agree)
}

/// A later round has the arguments that its first went out with.
pub(super) fn judge_tool_call(call: &Call, arguments: &ValidArguments) -> Option<Hold> {
    let rule = Rule::of(call).filter(|rule| rule.labels.is_guarded() && call.round().is_first())?;
    rule.enforce(call, rule.flow.judge(rule.labels, arguments.text().raw())?)
}

/// What a person is to decide on, or `None` if someone has trusted every destination already. The requester
/// never agrees in place of an approver.
pub(super) async fn for_approval(
    call: &Call,
    hold: Hold,
    needs_approver: bool,
) -> Result<Option<HeldFlow>, Refusal> {
    let (gateway, principal, identity) = (call.gateway(), call.principal(), call.request().identity());
    let Some(hold) = beyond_trust(call, hold).await? else { return Ok(None) };
    call.note(FlowAction::Held, hold.clone());
    let mut recent_reads = gateway.store.recent_reads(principal.id()).await?;
    // What has since left the view is as hidden as anything else.
    let view = gateway.catalog().view(identity, None);
    recent_reads.retain(|read| view.untrusted_sources().any(|source| *source.id() == read.item));
    Ok(Some(HeldFlow {
        hold,
        recent_reads,
        may_agree: people_agree(call) && identity.is_interactive && !needs_approver,
        person_id: principal.person_id(),
        issuer: principal.issuer.clone(),
    }))
}

/// Answers to questions that nobody asked would travel beside the arguments, unseen by whoever agrees.
pub(super) fn drop_unasked_answers(call: &mut Call) {
    let is_guarded = |rule: Rule<'_>| rule.labels.is_guarded() && rule.flow.mode == Mode::Enforce;
    if Rule::of(call).is_some_and(is_guarded) && call.round().is_first() && !call.method().follows_a_task() {
        call.forget_round();
    }
}
