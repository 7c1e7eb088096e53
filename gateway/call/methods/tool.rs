//! `tools/call`

use std::sync::Arc;

use super::{Action, Method, Prepared, Target, arguments_of, builtin};
use crate::{
    call::{
        Gateway, Reply, Request,
        admission::Admitted,
        context::Call,
        flow::{self, Rule},
        not_found::{NotFound, Sought},
        pipeline,
        refusal::Refusal,
        reservation::Reservable,
        response,
        send::{Message, VerifiedSession},
    },
    catalog::{ListKind, OwnName},
    config::Stage,
    contract::{HeaderParam, REPEAT_ARGUMENT, ToolRules},
    flow::Hold,
    json::{Members, Raw, Text},
    wire::{
        RpcError, headers,
        names::{code, method},
        text_block,
    },
};

const MAX_KEY_BYTES: usize = 255;
const NEW_SESSION: &str = "Note from the gateway: this call went to a new process or session of the server. What it \
    kept in memory from your earlier calls, such as open pages or a chosen folder, is gone. Set up again what you need.";

pub(super) struct CallTool;

pub async fn call(gateway: Arc<Gateway>, request: Request) -> Reply {
    let Some(name) = request.params.text_of("name") else {
        return RpcError::invalid_params("`name` must be a string").into();
    };
    // No pin can have such a name.
    let own = OwnName::WORDS.contains(&&*name).then(|| request.view().own_tool(&name).cloned());
    match own.flatten() {
        Some(own) => Box::pin(builtin::call(gateway, request, &own)).await,
        None => pipeline::run(gateway, request, &CallTool).await,
    }
}

impl Method for CallTool {
    fn name(&self) -> &'static str {
        method::CALL_TOOL
    }

    fn resolve(&self, request: &Request) -> Result<Target, NotFound> {
        let name = request.params.text_of("name").unwrap_or_default();
        let offer =
            request.view().find(ListKind::Tools, &name).ok_or_else(|| NotFound::new(Sought::Tool, &name))?;
        let mut target = Target::new(offer, arguments_of(request));
        // It is no part of what is validated, approved, compared or sent.
        if offer.item().takes_repeat_token && target.arguments.raw().get(REPEAT_ARGUMENT).is_some() {
            let mut arguments = Members::of(&target.arguments);
            let token = arguments.remove(REPEAT_ARGUMENT);
            target.repeat_token = token.and_then(|token| Some(token.raw().as_str()?.trim().to_owned()));
            target.arguments = arguments.to_text();
        }
        Ok(target)
    }

    fn key(&self, call: &Call) -> Result<Option<String>, Refusal> {
        check_mirrored_headers(call)?;
        let (beside, within) =
            (call.request().envelope.key.as_deref(), rules(call)?.key_in(call.arguments().raw()));
        // Picking one of two keys could let a repeat through.
        if beside.zip(within.as_deref()).is_some_and(|(one, other)| one != other) {
            return Err(Refusal::invalid_params(
                "The idempotency key differs from the one in the key argument",
            ));
        }
        match beside.or(within.as_deref()).map(str::to_owned) {
            Some(key) if key.is_empty() || key.len() > MAX_KEY_BYTES => {
                Err(Refusal::invalid_params(format!("an idempotency key has 1 to {MAX_KEY_BYTES} bytes")))
            }
            None if call.offer().item().access.require_key && call.is_ledgered() => Err(Refusal::KeyRequired),
            key => Ok(key),
        }
    }

    /// Its arguments are judged once they are repaired.
    fn judge(&self, _: &Call, _: Rule<'_>) -> Option<Hold> {
        None
    }

    fn prepare(&self, call: &Call, admitted: Admitted) -> Result<Prepared, Refusal> {
        let rules = rules(call)?;
        let arguments =
            rules.validate_narrowed(call.arguments(), call.principal(), call.key(), &call.narrowings());
        let arguments = arguments.map_err(Refusal::InvalidArguments)?;
        let mirror = |param: &HeaderParam| {
            let text = headers::param_text(argument(arguments.text().raw(), param)?)?;
            Some((headers::param_name(&param.header)?, headers::encode(&text)))
        };
        let mirrored = rules.header_params().iter().filter_map(mirror).collect();
        let flow_hold = flow::judge_tool_call(call, &arguments);
        Ok(match Message::tool_call(call, admitted, &arguments, mirrored) {
            // A scanner may yet hold it.
            Message::Repeatable(message)
                if flow_hold.is_none()
                    && !call.offer().item().needs_approval(&arguments)
                    && call.budgets().is_empty()
                    && !call.round().is_single_use()
                    && !call.is_inspected(Stage::Arguments) =>
            {
                Prepared::Direct(Action::Send(message))
            }
            message => Prepared::Reservable(Box::new(Reservable {
                message,
                arguments,
                is_held_by_scanner: false,
                flow_hold,
            })),
        })
    }

    fn shape(
        &self,
        call: &Call,
        result: &Text,
        members: Members,
        session: &VerifiedSession,
    ) -> Result<Members, Refusal> {
        let mut result = response::tool_result(call, result, members, session)?;
        if session.is_new_to(call) {
            result.set("content", response::content_with(&result, text_block(NEW_SESSION).raw()));
        }
        Ok(result)
    }
}

fn rules(call: &Call) -> Result<&ToolRules, Refusal> {
    call.offer()
        .rules()
        .map_err(|error| Refusal::Withheld(format!("its pinned schema is unusable: {error}").into()))
}

/// It comes after the look-up, since its error names an argument and so shows that the tool exists.
fn check_mirrored_headers(call: &Call) -> Result<(), Refusal> {
    let Some(sent) = &call.request().envelope.mirrored else { return Ok(()) };
    let bound = |name: &String| {
        [call.offer().pin(), call.offer().item().newest()].iter().any(|pin| pin.terms.bind.contains_key(name))
    };
    for param in rules(call)?.header_params().iter().filter(|param| !param.path.first().is_some_and(bound)) {
        let name = headers::param_name(&param.header);
        if !name.is_some_and(|name| headers::mirrors(sent, &name, argument(call.arguments().raw(), param))) {
            let message = format!("Header mismatch: Mcp-Param-{} does not match the body", param.header);
            return Err(Refusal::Protocol(RpcError::new(code::HEADER_MISMATCH, message)));
        }
    }
    Ok(())
}

fn argument<'a>(arguments: Raw<'a>, param: &HeaderParam) -> Option<Raw<'a>> {
    param.path.iter().try_fold(arguments, |value, key| value.get(key))
}
