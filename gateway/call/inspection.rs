//! What a call's scanners are shown, and what their verdicts do to it.
//!
//! A result is inspected before the ledger stores it, so nothing that was denied is kept. It is inspected again
//! for each repeat, since it may have been stored before the scanner was set up.

use std::sync::Arc;

use super::{
    Reply,
    context::Call,
    methods::{Action, Prepared},
    refusal::Refusal,
    reservation::Reservable,
    response,
    send::Message,
};
use crate::{
    audit::{Event, Record},
    config::{ScannerSettings, Stage},
    inspect::{Answer, Failure, Question, Verdict},
    json::{Kind, Members, Raw, Text},
    wire::{
        RpcError,
        names::{meta, method},
    },
};

pub(super) const RESULT_DENIED: &str = "result_denied";

type Outcome = Result<Members, RpcError>;

/// Why something was not let through.
#[derive(Debug, Clone)]
pub(super) struct Denial {
    pub cause: Cause,
    pub reason: String,
}

#[derive(Debug, Clone, Copy)]
pub(super) enum Cause {
    Denied,
    TooLarge,
    NoVerdict,
}

/// Shows the scanners what is about to be sent. A call that one of them holds comes back needing approval.
pub(super) async fn arguments(call: &Call, prepared: Prepared) -> Result<Prepared, Refusal> {
    let arguments = match &prepared {
        Prepared::Direct(Action::ServeFromPin(_)) => return Ok(prepared),
        // They were inspected in the first round, and cannot have changed since.
        _ if !call.round().is_first() || call.method().follows_a_task() => None,
        Prepared::Reservable(reservable) => Some(reservable.arguments.text()),
        Prepared::Direct(_) => Some(call.arguments()),
    };
    let responses = call.request().params.get("inputResponses").filter(|it| it.raw() != Raw::NULL);
    let mut content = Members::default();
    for (key, part) in [("arguments", arguments), ("input_responses", responses)] {
        part.into_iter().for_each(|part| content.set(key, part.clone()));
    }
    // An approver is shown a tool's arguments, and nothing else.
    let can_be_held = responses.is_none() && matches!(prepared, Prepared::Reservable(_));
    let mut is_held = false;
    for scanner in scanners(call, Stage::Arguments).filter(|_| !content.is_empty()) {
        let heed = |answer: &Answer| match answer.verdict {
            Verdict::Allow => Ok(Some(false)),
            Verdict::Hold => Ok(can_be_held.then_some(true)),
            Verdict::Deny => Ok(None),
            Verdict::Replace => Err(Failure::BadAnswer("replaces arguments, which only results can be")),
        };
        is_held |=
            ask(call, scanner, Stage::Arguments, &content, heed).await.map_err(Refusal::ArgumentsDenied)?;
    }
    let Prepared::Reservable(reservable) = prepared else { return Ok(prepared) };
    Ok(match *reservable {
        Reservable { message: Message::Repeatable(message), arguments, flow_hold: None, .. }
            if !is_held
                && call.budgets().is_empty()
                && !call.round().is_single_use()
                && !call.offer().item().needs_approval(&arguments) =>
        {
            Prepared::Direct(Action::Send(message))
        }
        reservable => {
            Prepared::Reservable(Box::new(Reservable { is_held_by_scanner: is_held, ..reservable }))
        }
    })
}

/// Shows the scanners whatever an ending carries of the upstream's answer.
pub(super) async fn results(call: &Call, ending: Result<Reply, Refusal>) -> Result<Reply, Refusal> {
    match ending {
        Ok(mut reply) => {
            reply.outcome = match reply.outcome {
                Ok(task) if call.method().follows_a_task() => Ok(task_state(call, task).await?),
                other => outcome(call, other).await?,
            };
            Ok(reply)
        }
        Err(Refusal::OffSchema(why, content)) => {
            let shown = Members::default().with("content", content).with("isError", Text::TRUE);
            let content = result(call, shown).await?.remove("content");
            Err(Refusal::OffSchema(why, content.unwrap_or_else(|| Text::array([]))))
        }
        Err(refusal) => Err(refusal),
    }
}

pub(super) async fn outcome(call: &Call, outcome: Outcome) -> Result<Outcome, Refusal> {
    match outcome {
        Ok(denial) if is_denial(&denial) => Ok(Ok(denial)),
        Ok(unfinished) if unfinished.get("resultType").is_some() => interim(call, unfinished).await.map(Ok),
        Ok(finished) => result(call, finished).await.map(Ok),
        Err(failed) => error(call, failed).await.map(Err),
    }
}

/// Whether this stands for a result that was withheld. No upstream can say so, as its `pinwall/` keys are dropped.
pub(super) fn is_denial(result: &Members) -> bool {
    let details = result.get("_meta").and_then(|marks| marks.raw().get(meta::ERROR));
    details.and_then(|details| details.text_of("code")).is_some_and(|code| code == RESULT_DENIED)
}

/// A task ends whatever the verdict, so a denial takes the place of its result or its error.
async fn task_state(call: &Call, mut task: Members) -> Result<Members, Refusal> {
    let (finished, failed) = (task.remove("result"), task.remove("error"));
    if !task.is_empty() {
        task = interim(call, task).await?;
    }
    if let Some(finished) = finished {
        let mut finished = Members::of(&finished);
        finished.remove("resultType");
        let checked =
            result(call, finished).await.or_else(Refusal::into_result).map_err(Refusal::Protocol)?;
        task.set("result", checked.with("resultType", Text::string("complete")).to_text());
    }
    if let Some(failed) = failed.as_ref().and_then(RpcError::read) {
        task.set("error", error(call, failed).await.unwrap_or_else(Refusal::into_error).to_text());
    }
    Ok(task)
}

/// Questions for the caller, or the state of a task. What the gateway has sealed stays out.
async fn interim(call: &Call, members: Members) -> Result<Members, Refusal> {
    let mut shown = members.clone();
    shown.retain(|key| !matches!(key, "requestState" | "taskId"));
    let refuse = |_: &Text| Err("replaces an `interim`, which can only be allowed or denied");
    replaced(call, "interim", shown.to_text(), refuse).await.map(|_| members)
}

async fn result(call: &Call, members: Members) -> Result<Members, Refusal> {
    let is_of_tool = call.is_tool_call() || call.method().follows_a_task();
    let list = match call.method().name() {
        _ if is_of_tool => Some("content"),
        method::GET_PROMPT => Some("messages"),
        method::READ_RESOURCE => Some("contents"),
        _ => None,
    };
    let vet = |replacement: &Text| {
        let is_list = |key| replacement.raw().get(key).is_some_and(|list| list.kind() == Kind::Array);
        if !list.is_none_or(is_list) {
            return Err("lacks the `content`, `messages` or `contents` that such a result has");
        }
        let mut members = Members::of(replacement);
        response::drop_gateways_members(&mut members);
        Ok(members.to_text())
    };
    let Some(replacement) = replaced(call, "result", members.to_text(), vet).await? else {
        return Ok(members);
    };
    let rules = call.offer().rules().ok().filter(|_| is_of_tool);
    let members = Members::of(&replacement);
    match rules.and_then(|rules| rules.check_result(&members).err()) {
        Some(why) => Err(Refusal::OffSchema(why, response::content_alone(call, members))),
        None => Ok(members),
    }
}

/// It keeps its code, by which a client may decide to send the call again.
async fn error(call: &Call, error: RpcError) -> Result<RpcError, Refusal> {
    let vet = |replacement: &Text| match replacement.raw().text_of("message") {
        Some(_) => Ok(replacement.clone()),
        None => Err("has an `error` with no `message`"),
    };
    Ok(match replaced(call, "error", error.to_text(), vet).await? {
        Some(replacement) => RpcError {
            code: error.code,
            message: replacement.raw().text_of("message").unwrap_or_default().into_owned(),
            data: replacement.get("data"),
        },
        None => error,
    })
}

/// Each scanner sees what the one before has left. Returns the last replacement, if there is any.
async fn replaced(
    call: &Call,
    key: &'static str,
    original: Text,
    vet: impl Fn(&Text) -> Result<Text, &'static str>,
) -> Result<Option<Text>, Refusal> {
    let mut replacement = None;
    for scanner in scanners(call, Stage::Results) {
        let content = Members::default().with(key, replacement.clone().unwrap_or_else(|| original.clone()));
        let heed = |answer: &Answer| match answer.verdict {
            Verdict::Allow => Ok(Some(None)),
            Verdict::Deny => Ok(None),
            Verdict::Hold => Err(Failure::BadAnswer("holds a result, which only arguments can be")),
            Verdict::Replace => {
                let given = answer.members.get(key).filter(|given| given.raw().is_object());
                let vetted = given.ok_or("has no object under the name that it was sent by").and_then(&vet);
                vetted.map(|vetted| Some(Some(vetted))).map_err(Failure::BadAnswer)
            }
        };
        let newer =
            ask(call, scanner, Stage::Results, &content, heed).await.map_err(Refusal::ResultDenied)?;
        replacement = newer.or(replacement);
    }
    Ok(replacement)
}

/// Asks one scanner and records its verdict. `heed` gives `None` for an answer that denies.
async fn ask<T>(
    call: &Call,
    scanner: &Arc<ScannerSettings>,
    stage: Stage,
    content: &Members,
    heed: impl FnOnce(&Answer) -> Result<Option<T>, Failure>,
) -> Result<T, Denial> {
    let question = Question {
        stage,
        method: call.method().name(),
        item: &call.offer().id().to_string(),
        who: call.principal().into(),
        args_hash: call.args_hash(),
        trace_id: call.request().trace_id(),
        content,
    };
    let answered = async {
        let answer = call.gateway().scanners.get(scanner)?.ask(&question).await?;
        Ok::<_, Failure>((heed(&answer)?, answer))
    };
    let (heeded, outcome, why) = match answered.await {
        Ok((heeded, answer)) => (heeded.ok_or(Cause::Denied), answer.verdict.as_str(), answer.reason),
        Err(failure) => {
            let cause = if matches!(failure, Failure::TooLarge) { Cause::TooLarge } else { Cause::NoVerdict };
            (Err(cause), "failed", Some(failure.to_string()))
        }
    };
    let reason =
        format!("{} on {stage}{}", scanner.name, why.map(|it| format!(": {it}")).unwrap_or_default());
    call.gateway().audit.record(&Record {
        outcome: Some(outcome),
        reason: Some(&reason),
        arguments: None,
        ..call.record(Event::Inspection)
    });
    heeded.map_err(|cause| Denial { cause, reason })
}

fn scanners(call: &Call, stage: Stage) -> impl Iterator<Item = &Arc<ScannerSettings>> {
    call.offer().item().access.scanners.iter().filter(move |scanner| scanner.on.contains(&stage))
}

impl Denial {
    pub fn advice(&self, stage: Stage) -> &'static str {
        match (stage, self.cause) {
            (Stage::Arguments, Cause::Denied) => {
                "Nothing was run: the organisation's scanner denied these arguments. Tell the user, and do not try \
                another way round."
            }
            (Stage::Arguments, Cause::TooLarge) => {
                "Nothing was run: the arguments are too large for the organisation's scanner. Send less at a time."
            }
            (Stage::Arguments, Cause::NoVerdict) => {
                "Nothing was run: the organisation's scanner could not check the arguments. It is safe to make the \
                same call again later."
            }
            (Stage::Results, Cause::Denied) => {
                "The call ran, but the organisation's scanner denied its result. Do not repeat the call, and do not \
                try another way round. Tell the user."
            }
            (Stage::Results, Cause::TooLarge) => {
                "The call ran, but its result is too large for the organisation's scanner, and is withheld. Do not \
                repeat a call that changes anything; otherwise ask for less at a time."
            }
            (Stage::Results, Cause::NoVerdict) => {
                "The call ran, but the organisation's scanner could not check its result, so that is withheld. Do \
                not repeat a call that changes anything; any other may be made again later."
            }
        }
    }
}
