//! Turning what an upstream sent into what the caller gets.

use super::{
    Reply, apps,
    context::Call,
    input, inspection, ledger, links,
    methods::task,
    refusal::Refusal,
    sanitize::Sanitizer,
    send::{OpenRequest, Received, TIMED_OUT, VerifiedSession},
};
use crate::{
    config::Stage,
    contract::points_to_app,
    json::{Kind, Members, ObjectWriter, Raw, Text},
    model::text,
    upstream::Secrets,
    wire::{
        self, LogLevel, Notification, RpcError,
        names::{code, meta, method},
    },
};

const MAX_MESSAGE_BYTES: usize = 2 << 10;
const MAX_DATA_BYTES: usize = 16 << 10;

pub(super) async fn to_reply(call: &Call, open: OpenRequest, received: Received) -> Result<Reply, Refusal> {
    let ending = translate(call, open, received).await;
    if call.is_inspected(Stage::Results) { Box::pin(inspection::results(call, ending)).await } else { ending }
}

async fn translate(call: &Call, open: OpenRequest, received: Received) -> Result<Reply, Refusal> {
    let secrets = open.session.secrets();
    match received {
        Received::Answer(Ok(result)) => {
            let members = Members::of(&result);
            match members.text_of("resultType").filter(|_| !call.method().follows_a_task()).as_deref() {
                None | Some("complete") => {
                    let shaped = call.method().shape(call, &result, members, &open.session);
                    if links::may_be_in(&shaped) {
                        Box::pin(links::remember(call, &shaped)).await;
                    }
                    let shaped = shaped?;
                    let ended =
                        call.method().ended_call(call, &shaped).map(|id| ledger::final_receipt(call, id));
                    let claim = wire::budget::claim_on(result.bytes());
                    Ok(Reply { receipts: Vec::from_iter(ended), claim, ..shaped.into() })
                }
                // A session-era server knows no rounds, and would take each for a fresh call.
                Some("input_required") if open.session.is_modern() => {
                    Box::pin(input::ask_on(call, &members, secrets)).await
                }
                Some("task") => Box::pin(task::created(call, members, secrets)).await,
                Some(_) => Err(Refusal::InvalidResult("its result is of an unknown type".into())),
            }
        }
        Received::Answer(Err(error)) if error.code == code::URL_ELICITATION_REQUIRED => {
            Box::pin(input::ask_to_visit(call, &error, secrets)).await
        }
        Received::Answer(Err(error)) => Ok(upstream_error(call, error, secrets).into()),
        Received::Question(id, question) => Box::pin(input::park(call, open, id, &question)).await,
        Received::Unreadable(cause) => Err(Refusal::InvalidResult(cause.to_string())),
        Received::Refused(cause) | Received::Lost(cause) => Err(Refusal::unavailable(cause)),
        Received::TimedOut => Err(Refusal::unavailable(TIMED_OUT)),
    }
}

/// Sanitizes a finished result, and drops what only the gateway may say. `members` is `result`, already split.
pub(super) fn clean(call: &Call, result: &Text, members: Members, session: &VerifiedSession) -> Members {
    let sanitized = Sanitizer::of(call, session.secrets()).result(result, session.live().has_output_schema());
    let mut members = sanitized.as_ref().map_or(members, Members::of);
    drop_gateways_members(&mut members);
    members
}

/// Drops from a finished result what only the gateway may say.
pub(super) fn drop_gateways_members(members: &mut Members) {
    members.retain(|key| {
        !matches!(key, "resultType" | "ttlMs" | "cacheScope" | "requestState" | "inputRequests")
    });
    keep_vendors_meta(members);
    apps::strip(members);
}

/// The same for a tool's result, which must also meet the output schema.
pub(super) fn tool_result(
    call: &Call,
    result: &Text,
    members: Members,
    session: &VerifiedSession,
) -> Result<Members, Refusal> {
    let miss = session.live().rules().ok().and_then(|rules| rules.check_result(&members).err());
    let mut members = clean(call, result, members, session);
    match members.get("content").map(|content| content.raw().kind()) {
        Some(Kind::Array) => {}
        None | Some(Kind::Null) => members.set("content", Text::array([])),
        Some(_) => return Err(Refusal::InvalidResult("the `content` of its result is not a list".into())),
    }
    match miss {
        None => Ok(members),
        Some(why) => Err(Refusal::OffSchema(why, content_alone(call, members))),
    }
}

/// Clients hold even an error's structured content against the schema, so that goes only as text, where there
/// is no other.
pub(super) fn content_alone(call: &Call, mut result: Members) -> Text {
    let limit = call.offer().item().access.results.max_text_bytes.unwrap_or(usize::MAX);
    let content = result.remove("content").filter(|content| content.raw().elements().next().is_some());
    content.unwrap_or_else(|| {
        let data = result.get("structuredContent").filter(|data| data.bytes().len() <= limit);
        let block = data.map(|data| wire::text_block(&data.raw().to_string()));
        Text::array(block.iter().map(Text::raw))
    })
}

/// Bounded, and without the codes that make a client send the call again.
pub(super) fn upstream_error(call: &Call, error: RpcError, secrets: &Secrets) -> RpcError {
    let sanitizer = Sanitizer::of(call, secrets);
    let code = match error.code {
        code::HEADER_MISMATCH | code::UNSUPPORTED_VERSION | code::REFUSED => code::INTERNAL_ERROR,
        code::PARSE_ERROR | code::INVALID_REQUEST | code::URL_ELICITATION_REQUIRED => code::INTERNAL_ERROR,
        code::RESOURCE_NOT_FOUND => code::INVALID_PARAMS,
        other => other,
    };
    let message = text::clip(&sanitizer.text(&error.message), MAX_MESSAGE_BYTES).into_owned();
    let data =
        error.data.filter(|data| data.bytes().len() <= MAX_DATA_BYTES).map(|data| sanitizer.value(&data));
    RpcError { code, message, data }
}

/// Passes progress and logs to the caller, rebuilt from known members. A slow caller misses some.
pub(super) fn relay(call: &Call, notification: &Notification, secrets: &Secrets) {
    let (client, params) = (&call.client(), notification.params.raw());
    let Some(side_messages) = &client.side_messages else { return };
    let sanitizer = Sanitizer::of(call, secrets);
    // No scanner sees these, so where one is set up, only numbers pass.
    let may_have_text = !call.is_inspected(Stage::Results);
    let copy_text = |out: &mut ObjectWriter, key| {
        if let Some(words) = params.text_of(key).filter(|_| may_have_text) {
            out.string(key, &text::clip(&sanitizer.text(&words), MAX_MESSAGE_BYTES));
        }
    };
    let number =
        |key| params.get(key).filter(|value| value.kind() == Kind::Number && value.bytes().len() <= 64);
    let level = params.text_of("level").and_then(|level| level.parse::<LogLevel>().ok());
    let message = match (&*notification.method, &client.progress_token, number("progress"), level) {
        (method::PROGRESS, Some(token), Some(progress), _) => wire::notification(method::PROGRESS, |out| {
            out.raw(meta::PROGRESS_TOKEN, token.raw()).raw("progress", progress);
            number("total").into_iter().for_each(|total| _ = out.raw("total", total));
            copy_text(out, "message");
        }),
        (method::LOG, .., Some(level)) if may_have_text && client.logs.admit(level) => {
            wire::notification(method::LOG, |out| {
                let data =
                    notification.params.get("data").filter(|data| data.bytes().len() <= MAX_DATA_BYTES);
                let data =
                    data.map_or_else(|| Text::string("(too long to relay)"), |data| sanitizer.value(&data));
                out.string("level", level.as_str()).raw("data", data.raw());
                copy_text(out, "logger");
            })
        }
        _ => return,
    };
    let _ = side_messages.try_send(message);
}

/// Drops from `_meta` what only the gateway may say, and what points to an app.
pub(super) fn keep_vendors_meta(result: &mut Members) {
    let Some(sent) = result.remove("_meta") else { return };
    let is_ours = |key: &str| key.get(..8).is_some_and(|start| start.eq_ignore_ascii_case("pinwall/"));
    let mut kept = Members::of(&sent);
    let leads_to_app =
        |key: &str| points_to_app(key, sent.raw().get(key).and_then(Raw::as_str_lossy).as_deref());
    kept.retain(|key| !(is_ours(key) || key.starts_with("io.modelcontextprotocol/") || leads_to_app(key)));
    if !kept.is_empty() {
        result.set("_meta", kept.to_text());
    }
}

/// A tool result's content, with one more block at its end.
pub(super) fn content_with(result: &Members, block: Raw<'_>) -> Text {
    let content = result.get("content").map(Text::raw).into_iter().flat_map(Raw::elements);
    Text::array(content.chain([block]))
}
