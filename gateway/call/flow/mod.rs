//! The data-flow rule on the way of a call. A tool call that it holds needs an approval. Any other request is
//! withheld, since only tool calls can be approved.

mod arguments;

pub(super) use arguments::{of_completion, of_uri};

use super::{context::Call, refusal::Refusal};
use crate::{
    contract::ValidArguments,
    flow::{Flow, Hold, Labels, Mode, Reason},
    json::Text,
    record::FlowAction,
    store::ApprovalId,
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

/// A tool call that waits for a person.
#[derive(Debug, Clone)]
pub(super) struct Held {
    pub approval: ApprovalId,
    pub reason: Reason,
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

    /// Notes the hold, and says whether it stops the call.
    fn stops(self, call: &Call, hold: Hold) -> bool {
        let is_enforced = self.flow.mode == Mode::Enforce;
        call.note(Finding {
            action: if is_enforced { FlowAction::Held } else { FlowAction::WouldHold },
            hold,
        });
        is_enforced
    }
}

/// Everything that a request carries to the upstream, but for a tool's arguments.
pub(super) fn check_request(call: &Call) -> Result<(), Refusal> {
    let Some(rule) = Rule::of(call) else { return Ok(()) };
    let in_answers = || {
        let answers = rule.labels.is_way_out().then(|| call.request().params.get("inputResponses"))??;
        rule.flow.judge_answers(rule.labels, answers.raw())
    };
    match call.method().judge(call, rule).or_else(in_answers) {
        Some(hold) => {
            let reason = hold.reason;
            if rule.stops(call, hold) { Err(Refusal::NoWayOut(reason)) } else { Ok(()) }
        }
        None => Ok(()),
    }
}

/// Whether the call needs a person's agreement. A later round has the arguments that its first went out with.
pub(super) fn holds(call: &Call, arguments: &ValidArguments) -> bool {
    let Some(rule) = Rule::of(call).filter(|rule| rule.labels.is_guarded() && call.round().is_first()) else {
        return false;
    };
    rule.flow.judge(rule.labels, arguments.text().raw()).is_some_and(|hold| rule.stops(call, hold))
}

/// Answers to questions that nobody asked would travel beside the arguments, unseen by whoever agrees.
pub(super) fn drop_unasked_answers(call: &mut Call) {
    let is_guarded = |rule: Rule<'_>| rule.labels.is_guarded() && rule.flow.mode == Mode::Enforce;
    if Rule::of(call).is_some_and(is_guarded) && call.round().is_first() && !call.method().follows_a_task() {
        call.forget_round();
    }
}
