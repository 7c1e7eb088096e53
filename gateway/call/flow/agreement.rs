//! Asking the person who made a held call, in their own client.
//!
//! The call opens an approval like any other, and the person's answer decides it. So the ledger spends an
//! agreement once, on exactly those arguments, and an answer that is sent twice runs nothing twice.

use std::fmt::Write;

use serde_json::json;
use url::Url;

use crate::{
    call::{Reply, context::Call, refusal::Refusal},
    contract::ValidArguments,
    flow::Reason,
    json::{Members, ObjectWriter, Text, Value},
    model::{Digest, text},
    store::{ApprovalId, Decider, HeldFlow},
    wire::{Capabilities, names::method},
};

/// The question's key, and how the round's state begins.
pub const AGREEMENT_ROUND: &str = "pinwall/agreement";
/// Of the arguments in a question. No client shows more in a dialog.
const MAX_SHOWN_BYTES: usize = 16 << 10;

/// A tool call that waits for a person.
#[derive(Debug, Clone)]
pub(in crate::call) struct Held {
    pub approval: ApprovalId,
    reason: Reason,
    /// Where the person who asked can agree.
    url: Option<Url>,
    /// The `input_required` result that asks them.
    pub question: Option<Members>,
}

pub(in crate::call) fn asks_in_client(call: &Call, flow: &HeldFlow) -> bool {
    flow.may_agree && call.client().capabilities.has(Capabilities::FORM_ELICITATION)
}

/// Decides the approval that the request answers for. Returns the call's ending, or leaves it as it first came.
pub(in crate::call) async fn take_answer(call: &mut Call) -> Option<Result<Reply, Refusal>> {
    let state = call.request().params.text_of("requestState")?;
    let sealed = state.strip_prefix(AGREEMENT_ROUND)?.to_owned();
    Box::pin(decide(call, sealed)).await.err().map(Err)
}

async fn decide(call: &mut Call, sealed: String) -> Result<(), Refusal> {
    let (gateway, principal) = (call.gateway(), call.principal());
    let state = gateway.sealer.open(call.request().identity(), |owner| context(call, owner), &sealed).await?;
    let approval = state.and_then(|state| state.text_of("approval")?.parse().ok());
    let approval = approval.ok_or_else(|| Refusal::invalid_params("Invalid or expired requestState"))?;
    let answer = call.request().params.get("inputResponses").and_then(|all| all.get(AGREEMENT_ROUND));
    let name = principal.display_name().to_owned();
    let decider = Decider::new(name, Some("answered in their own client".to_owned()));
    match answer.as_ref().and_then(|answer| answer.raw().text_of("action")).as_deref() {
        Some("accept") => {
            // If it is closed, the call finds out why as it goes on.
            let is_granted = gateway.store.grant(approval, decider, None).await?.is_ok();
            call.forget_round();
            call.set_agreed(is_granted);
            Ok(())
        }
        Some("decline") => {
            // Open or closed, this call ends here.
            _ = gateway.store.decline(approval, decider).await?;
            Err(Refusal::ApprovalDenied(approval))
        }
        _ => {
            let flow =
                gateway.store.held_flow(approval).await?.ok_or(Refusal::ApprovalRequired(approval, None))?;
            call.announce_approval(approval);
            Err(Refusal::Held(Box::new(Held::new(call, approval, &flow))))
        }
    }
}

impl Held {
    /// With a question, if the person can be asked.
    pub async fn refusal(
        call: &Call,
        approval: ApprovalId,
        flow: &HeldFlow,
        arguments: &ValidArguments,
    ) -> Refusal {
        let mut held = Self::new(call, approval, flow);
        if asks_in_client(call, flow) {
            match held.ask(call, flow, arguments).await {
                Ok(question) => held.question = Some(question),
                Err(refusal) => return refusal,
            }
        }
        Refusal::Held(Box::new(held))
    }

    pub fn details(&self, code: &str) -> serde_json::Value {
        let mut details = json!({"code": code, "approvalId": self.approval, "cause": "flow"});
        if let Some(url) = &self.url {
            details["url"] = url.as_str().into();
        }
        details
    }

    pub fn advice(&self) -> String {
        let place = self.url.as_ref().map(|url| format!(" They can agree to it themselves at {url}"));
        format!(
            "Nothing was run: a person must agree to this call first, because {}. Do not try another way round. Tell \
            the user that approval {} is waiting, and once it is granted, repeat the call with exactly the same \
            arguments.{}",
            self.reason.explanation(),
            self.approval,
            place.unwrap_or_default()
        )
    }

    fn new(call: &Call, approval: ApprovalId, flow: &HeldFlow) -> Self {
        let console = call.gateway().catalog().config.settings.console_url().filter(|_| flow.may_agree);
        let url = console.and_then(|console| console.join(&format!("approvals/{approval}")).ok());
        Self { approval, reason: flow.hold.reason, url, question: None }
    }

    async fn ask(
        &self,
        call: &Call,
        flow: &HeldFlow,
        arguments: &ValidArguments,
    ) -> Result<Members, Refusal> {
        let state = Members::default().with("approval", Text::string(&self.approval.to_string()));
        let sealed = call
            .gateway()
            .sealer
            .seal(call.request().identity(), |owner| context(call, owner), &state)
            .await?;
        let state = format!("{AGREEMENT_ROUND}{}", sealed.raw().as_str().unwrap_or_default());
        let arguments = Value::from_raw(arguments.text().raw()).map_err(Refusal::unavailable)?;
        let message = self.message(call, flow, &call.offer().item().callers_arguments(arguments));
        let params = json!({"message": message, "requestedSchema": {"type": "object", "properties": {}}});
        let question = Value::from(json!({"method": method::ELICIT, "params": params})).to_text();
        Ok(Members::default()
            .with("resultType", Text::string("input_required"))
            .with("inputRequests", ObjectWriter::new().raw(AGREEMENT_ROUND, question.raw()).finish())
            .with("requestState", Text::string(&state)))
    }

    /// Whatever a model or a vendor wrote is indented. It then cannot pass for the gateway's words, and a client
    /// that renders Markdown loads no image from it.
    fn message(&self, call: &Call, flow: &HeldFlow, arguments: &Value) -> String {
        let mut message =
            format!("[pinwall asks] Let this call run? It is held because {}.", self.reason.explanation());
        let mut add = |heading: &str, lines: &mut dyn Iterator<Item = &str>| {
            let block = String::from_iter(lines.map(|line| format!("\n    {}", text::one_line(line))));
            if !block.is_empty() {
                let _ = write!(message, "\n\n{heading}:\n{block}");
            }
        };
        let view = call.gateway().catalog().view(call.request().identity(), None);
        let sources = flow
            .recent_reads
            .iter()
            .filter_map(|read| view.untrusted_sources().find(|it| *it.id() == read.item));
        let arguments = arguments.pretty(text::is_hidden);
        add("Data would go to", &mut flow.hold.at_issue());
        add(
            "Your assistant may be obeying outsiders. It has lately read",
            &mut sources.map(|source| &**source.name()),
        );
        add("Tool", &mut [&**call.offer().name()].into_iter());
        add("Arguments", &mut text::clip(&arguments, MAX_SHOWN_BYTES).lines());
        if let Some(hidden) = arguments.len().checked_sub(MAX_SHOWN_BYTES).filter(|hidden| *hidden > 0) {
            let _ = write!(
                message,
                "\n\nAnother {hidden} bytes of the arguments are not shown, and would be sent too."
            );
        }
        if let Some(url) = &self.url {
            let more =
                if flow.hold.yields_to_trust() { ", or to trust these destinations for a time" } else { "" };
            let _ = write!(message, "\n\nTo see all of it{more}: {url}");
        }
        message
    }
}

fn context(call: &Call, owner: Digest) -> Digest {
    let item = call.offer().id().to_string();
    Digest::of_parts([b"agreement", &owner.as_bytes()[..], item.as_bytes(), call.args_hash().as_bytes()])
}
