//! Each method's handler, for either transport.

use std::sync::Arc;

use bytes::Bytes;
use futures_util::future::OptionFuture;
use http::HeaderMap;
use tokio::sync::mpsc;

use super::{
    answer::Answer,
    input,
    profile::{Parsed, Profile, log_level, supported_versions},
    session::{ClientSession, InFlight},
    translate, updates,
};
use crate::{
    call::{
        Client, Envelope, Gateway, Reply, Request,
        admission::{self, Charged},
        methods::{completion, list, skill, task},
    },
    catalog::ListKind,
    config::Limits,
    json::{Fault, Members, ObjectWriter, Raw, Text},
    model::Revision,
    telemetry::{Operation, Trace},
    wire::{
        Message, RpcError, budget,
        names::{self, SKILLS_EXTENSION, TASKS_EXTENSION, code, method},
    },
};

pub(super) const MAX_BATCH_MESSAGES: usize = 100;

/// Who sent a request, and how to reach them.
pub(super) struct Sender {
    pub charged: Charged,
    pub toolset: Option<Arc<str>>,
    pub profile: Profile,
    /// Always there in the session era.
    pub session: Option<Arc<ClientSession>>,
    pub headers: Option<HeaderMap>,
    pub side_messages: Option<mpsc::Sender<Text>>,
}

pub(super) fn check_batch(revision: Revision, length: usize) -> Result<(), RpcError> {
    if revision == Revision::V2025_03_26 && (1..=MAX_BATCH_MESSAGES).contains(&length) {
        return Ok(());
    }
    Err(RpcError::invalid_request(format!(
        "Only revision 2025-03-26 has batches, of 1 to {MAX_BATCH_MESSAGES} messages"
    )))
}

/// The answer in the sender's own revision, or `None` if the sender cancels the request.
pub(super) async fn answer(gateway: Arc<Gateway>, sender: Sender, parsed: Box<Parsed>) -> Option<Answer> {
    let (id, revision, session) = (parsed.id.clone(), sender.profile.revision, sender.session.clone());
    let Some(method) = known_method(&parsed.method, revision.is_modern()) else {
        return Some(Answer::error(Some(&id), &RpcError::method_not_found()));
    };
    let trace = parsed.trace(sender.headers.as_ref());
    let (payer, limit) = (sender.charged.identity().principal.id().into(), gateway.limits.buffered_bytes);
    let mut operation = Operation::serving(method, trace.as_ref());
    operation.set_request_id(|| id.raw().as_str().map_or_else(|| id.raw().to_string(), String::from));
    operation.set_resource(&parsed.params);
    let mut cancellation = session.as_ref().map(|session| session.in_flight(&id));
    let mut reply = tokio::select! {
        biased;
        Some(()) = OptionFuture::from(cancellation.as_mut().map(InFlight::cancelled)) => return None,
        reply = handle(gateway, sender, parsed, method, trace) => reply.unwrap_or_else(Reply::from),
    };
    operation.end(reply.ending.with(&reply.outcome));
    translate::for_revision(&mut reply.outcome, revision, method);
    Some(Answer::new(&id, reply, payer, limit))
}

/// Scans what a caller sent. An error comes with the request's id, if that can be made out.
pub(super) fn read_json(bytes: Bytes, limits: &Limits) -> Result<Text, (Option<Text>, RpcError)> {
    let text = Text::parse_lossy(bytes.clone(), limits.json_depth);
    text.map(|text| budget::count_mended(text, &bytes)).map_err(|error| match error.fault {
        Fault::DuplicateKey | Fault::TooDeep(_) | Fault::LoneSurrogate => {
            let id = Raw::salvage(&bytes, "id").filter(|id| Message::is_id(*id)).map(Raw::to_text);
            (id, RpcError::invalid_request(format!("Invalid request: {error}")))
        }
        Fault::Encoding | Fault::Expected(_) => {
            (None, RpcError::new(code::PARSE_ERROR, format!("Parse error: {error}")))
        }
    })
}

/// Only these methods exist; nothing else is relayed.
pub(super) fn known_method(name: &str, modern: bool) -> Option<&'static str> {
    use method::*;
    let shared = [
        CALL_TOOL,
        LIST_TOOLS,
        LIST_PROMPTS,
        GET_PROMPT,
        LIST_RESOURCES,
        LIST_TEMPLATES,
        READ_RESOURCE,
        COMPLETE,
        LIST_SKILLS,
        GET_SKILL,
    ];
    let own = match modern {
        true => [DISCOVER, LISTEN, GET_TASK, UPDATE_TASK, CANCEL_TASK],
        false => [INITIALIZE, PING, SET_LOG_LEVEL, SUBSCRIBE, UNSUBSCRIBE],
    };
    shared.into_iter().chain(own).find(|known| *known == name)
}

async fn handle(
    gateway: Arc<Gateway>,
    sender: Sender,
    parsed: Box<Parsed>,
    method: &'static str,
    trace: Option<Arc<Trace>>,
) -> Result<Reply, RpcError> {
    if method == method::PING {
        return Ok(Members::default().into());
    }
    let Sender { charged, toolset, profile, session, headers, side_messages } = sender;
    let (modern, Profile { capabilities, logs, .. }) = (profile.revision.is_modern(), profile);
    let envelope = Envelope {
        toolset,
        key: if method == method::CALL_TOOL { parsed.key(headers.as_ref())? } else { None },
        trace,
        mirrored: headers.filter(|_| modern),
        client: Client { capabilities, logs, progress_token: parsed.progress_token, side_messages },
    };
    let request = match admission::admit_request(&gateway, charged, method, parsed.params, envelope).await {
        Ok(request) => request,
        Err(refusal) => return Ok(*refusal),
    };
    let list = |kind, field| list(&gateway, &request, method, kind, field, modern).map(Reply::from);
    // Large futures are boxed, or every open stream would have room for the largest.
    match (method, session.filter(|_| !modern)) {
        (method::CALL_TOOL | method::GET_PROMPT | method::READ_RESOURCE, None) => {
            let mut reply = Box::pin(input::one_round(gateway, request, method)).await;
            reply.parking.iter_mut().for_each(|parking| parking.keep());
            Ok(reply)
        }
        (method::CALL_TOOL | method::GET_PROMPT | method::READ_RESOURCE, Some(session)) => {
            Ok(Box::pin(input::all_rounds(gateway, request, method, &session)).await)
        }
        (method::LIST_TOOLS, _) => list(ListKind::Tools, "tools"),
        (method::LIST_PROMPTS, _) => list(ListKind::Prompts, "prompts"),
        (method::LIST_RESOURCES, _) => list(ListKind::Resources, "resources"),
        (method::LIST_TEMPLATES, _) => list(ListKind::Templates, "resourceTemplates"),
        (method::LIST_SKILLS, _) => list(ListKind::Skills, "skills"),
        (method::GET_SKILL, _) => Ok(skill::get(&gateway, &request)),
        (method::INITIALIZE | method::DISCOVER, _) => {
            Ok(greeting(&gateway, &request, profile, method).into())
        }
        (method::COMPLETE, _) => Ok(Box::pin(completion::complete(gateway, request)).await),
        (method::GET_TASK | method::UPDATE_TASK | method::CANCEL_TASK, _) => {
            Ok(Box::pin(task::follow(gateway, request, method)).await)
        }
        (method::LISTEN, _) => Box::pin(updates::listen(gateway, request, parsed.id)).await.map(Reply::from),
        (method::SET_LOG_LEVEL, Some(session)) => {
            session.profile.lock().logs = log_level(request.params.get("level"))?;
            Ok(Members::default().into())
        }
        (method::SUBSCRIBE, Some(session)) => {
            Box::pin(updates::subscribe(gateway, request, &session)).await.map(Reply::from)
        }
        (method::UNSUBSCRIBE, Some(session)) => {
            session.subscriptions.lock().remove(&*request.params.text_of("uri").unwrap_or_default());
            Ok(Members::default().into())
        }
        _ => Err(RpcError::method_not_found()),
    }
}

/// Always one page, so that no cursor or page size can tell what was filtered out.
fn list(
    gateway: &Gateway,
    request: &Request,
    method: &str,
    kind: ListKind,
    field: &'static str,
    modern: bool,
) -> Result<Members, RpcError> {
    if request
        .params
        .get("cursor")
        .is_some_and(|cursor| cursor.raw() != Raw::NULL && cursor.bytes() != r#""""#)
    {
        return Err(RpcError::invalid_params("Invalid cursor"));
    }
    list::record(gateway, request, method, kind);
    Ok(Members::default().with(field, request.view().list(kind).list(modern)))
}

fn greeting(gateway: &Gateway, request: &Request, profile: Profile, method: &str) -> Members {
    // The same for every caller, so that they say nothing about what stands behind the gateway.
    let mut capabilities = ObjectWriter::new();
    let announces = |flags: &mut ObjectWriter| _ = flags.boolean("listChanged", true);
    capabilities.object("tools", announces).object("prompts", announces);
    capabilities.object("resources", |flags| announces(flags.boolean("subscribe", true)));
    capabilities.raw("logging", Raw::EMPTY_OBJECT).raw("completions", Raw::EMPTY_OBJECT);
    capabilities.object("extensions", |all| {
        all.raw(SKILLS_EXTENSION, Raw::EMPTY_OBJECT);
        if profile.revision.is_modern() {
            all.raw(TASKS_EXTENSION, Raw::EMPTY_OBJECT);
        }
    });
    let mut greeting = if profile.revision.is_modern() {
        Members::default().with("supportedVersions", supported_versions())
    } else {
        let mut info = ObjectWriter::new();
        names::introduce(&mut info);
        Members::default()
            .with("protocolVersion", Text::string(profile.revision.as_str()))
            .with("serverInfo", info.finish())
    };
    if let Some(instructions) = request.view().instructions() {
        list::record(gateway, request, method, ListKind::Instructions);
        greeting.set("instructions", Text::string(&instructions));
    }
    greeting.with("capabilities", capabilities.finish())
}
