//! Tasks of revision 2026-07-28. The id that a caller holds is the upstream's, sealed to its owner.

use std::sync::Arc;

use super::{Method, Prepared, Target};
use crate::{
    call::{
        Gateway, Reply, Request,
        admission::Admitted,
        context::Call,
        input::{missing_capability, vet_questions},
        not_found::{NotFound, Sought},
        pipeline,
        refusal::Refusal,
        response::{keep_vendors_meta, tool_result, upstream_error},
        sanitize::Sanitizer,
        send::VerifiedSession,
    },
    catalog::ListKind,
    json::{Members, Text},
    model::{Digest, text},
    store::CallId,
    upstream::Secrets,
    wire::{Capabilities, RpcError, names::method},
};

const MAX_ID_BYTES: usize = 1024;
const KNOWN: [&str; 6] = ["status", "createdAt", "lastUpdatedAt", "ttlMs", "pollIntervalMs", "_meta"];
const NARROWED: &str = "This task was started and may have had its effect, but it can no longer be followed, since \
    the limits on this caller's arguments have changed. Do not start it again; tell the user";

/// The request's parameters are what was sealed in the task's id, with that id and the caller's answers.
struct Follow(&'static str);

/// `tasks/get`, `tasks/update` and `tasks/cancel`. Each is authorised afresh, through the task's tool.
pub async fn follow(gateway: Arc<Gateway>, mut request: Request, method: &str) -> Reply {
    if !request.envelope.client.capabilities.has(Capabilities::TASKS) {
        return missing_capability(Capabilities::TASKS).into();
    }
    let sealed = request.params.text_of("taskId").unwrap_or_default().into_owned();
    let mut task = match gateway.sealer.open(request.identity(), context, &sealed).await {
        Ok(task) => task.unwrap_or_default().with("taskId", Text::string(&sealed)),
        Err(refusal) => return refusal.into_error().into(),
    };
    if let Some(responses) = request.params.remove("inputResponses") {
        task.set("inputResponses", responses);
    }
    request.params = task;
    let method = match method {
        method::UPDATE_TASK => &Follow(method::UPDATE_TASK),
        method::CANCEL_TASK => &Follow(method::CANCEL_TASK),
        _ => &Follow(method::GET_TASK),
    };
    pipeline::run(gateway, request, method).await
}

impl Method for Follow {
    fn name(&self) -> &'static str {
        self.0
    }

    fn resolve(&self, request: &Request) -> Result<Target, NotFound> {
        let task = &request.params;
        let offer = task.text_of("tool").and_then(|name| request.view().find(ListKind::Tools, &name));
        let offer =
            offer.filter(|offer| task.text_of("item").is_some_and(|item| item == offer.id().to_string()));
        let (offer, id) = offer.zip(task.get("id")).ok_or_else(|| NotFound::new(Sought::Task, ""))?;
        Ok(Target::new(offer, id.clone()))
    }

    fn prepare(&self, call: &Call, admitted: Admitted) -> Result<Prepared, Refusal> {
        if self.0 != method::CANCEL_TASK && !was_made_under_its_narrowings(call) {
            return Err(Refusal::invalid_params(NARROWED));
        }
        let mut params = Members::default().with("taskId", call.arguments().clone());
        if let Some(responses) = call.request().params.get("inputResponses") {
            params.set("inputResponses", responses.clone());
        }
        Ok(Prepared::send(call, admitted, params))
    }

    /// A task's payloads get the checks that they would get in a direct call.
    fn shape(
        &self,
        call: &Call,
        _: &Text,
        task: Members,
        session: &VerifiedSession,
    ) -> Result<Members, Refusal> {
        let Some(sealed) = call.request().params.get("taskId").filter(|_| self.0 == method::GET_TASK) else {
            return Ok(Members::default());
        };
        let mut detailed = status(call, &task, sealed.clone(), session.secrets());
        if let Some(questions) = task.get("inputRequests") {
            detailed.set("inputRequests", vet_questions(call, Some(questions), session.secrets())?);
        }
        if let Some(result) = task.get("result") {
            let checked =
                tool_result(call, result, Members::of(result), session).or_else(Refusal::into_result);
            let complete = checked.map_err(Refusal::Protocol)?.with("resultType", Text::string("complete"));
            detailed.set("result", complete.to_text());
        }
        if let Some(error) = task.get("error").and_then(RpcError::read) {
            detailed.set("error", upstream_error(call, error, session.secrets()).to_text());
        }
        Ok(detailed)
    }

    fn ended_call(&self, call: &Call, task: &Members) -> Option<CallId> {
        task.text_of("status").filter(|status| matches!(&**status, "completed" | "failed" | "cancelled"))?;
        call.request().params.text_of("call")?.parse().ok()
    }

    fn follows_a_task(&self) -> bool {
        true
    }
}

pub(in crate::call) async fn created(
    call: &Call,
    task: Members,
    secrets: &Secrets,
) -> Result<Reply, Refusal> {
    let wanted = call.is_tool_call() && call.client().capabilities.has(Capabilities::TASKS);
    let id = task
        .get("taskId")
        .filter(|id| wanted && id.raw().as_str().is_some_and(|id| id.len() <= MAX_ID_BYTES));
    let id =
        id.ok_or_else(|| Refusal::InvalidResult("it became a task that this client cannot follow".into()))?;
    let mut contents = Members::default()
        .with("tool", Text::string(call.offer().name()))
        .with("item", Text::string(&call.offer().id().to_string()))
        .with("id", id.clone());
    if let Some(first) = call.first_call() {
        contents.set("call", Text::string(&first.to_string()));
    }
    let narrowings = Vec::from_iter(call.narrowings().iter().map(|narrowing| narrowing.digest.short()));
    if !narrowings.is_empty() {
        contents.set("narrowings", Text::string(&narrowings.join(" ")));
    }
    let sealed = call.gateway().sealer.seal(call.request().identity(), context, &contents).await?;
    Ok(status(call, &task, sealed, secrets).with("resultType", Text::string("task")).into())
}

/// The call's arguments are gone, so a narrowing that they were not checked against counts as broken.
fn was_made_under_its_narrowings(call: &Call) -> bool {
    let passed = call.request().params.text_of("narrowings").unwrap_or_default();
    call.narrowings().iter().all(|narrowing| passed.split(' ').any(|it| it == narrowing.digest.short()))
}

fn status(call: &Call, task: &Members, sealed: Text, secrets: &Secrets) -> Members {
    let sanitizer = Sanitizer::of(call, secrets);
    let mut status = Members::default().with("taskId", sealed);
    for key in KNOWN {
        if let Some(value) = task.get(key).filter(|value| value.bytes().len() <= 4 << 10) {
            status.set(key, sanitizer.value(value));
        }
    }
    if let Some(message) = task.text_of("statusMessage") {
        status.set("statusMessage", Text::string(&text::clip(&sanitizer.text(&message), 2 << 10)));
    }
    keep_vendors_meta(&mut status);
    status
}

fn context(owner: Digest) -> Digest {
    Digest::of_parts([&b"task"[..], owner.as_bytes()])
}
