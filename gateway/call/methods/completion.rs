//! `completion/complete`

use std::sync::Arc;

use super::{Method, Prepared, Target, resource::MAX_URI_BYTES};
use crate::{
    call::{
        Gateway, Reply, Request,
        admission::Admitted,
        context::Call,
        flow::{self, Rule},
        not_found::{NotFound, Sought},
        pipeline,
        refusal::Refusal,
    },
    catalog::ListKind,
    flow::Hold,
    json::{Kind, Members, ObjectWriter, Raw, Text},
    wire::{
        RpcError,
        names::{code, method},
    },
};

const MAX_COMPLETIONS: usize = 100;

/// Completes an argument of one kind of item.
struct Complete {
    /// The member of `ref` that names the item.
    key: &'static str,
    sought: Sought,
    lists: &'static [ListKind],
}

pub async fn complete(gateway: Arc<Gateway>, request: Request) -> Reply {
    let method = match reference(&request).text_of("type").as_deref() {
        Some("ref/prompt") => &Complete { key: "name", sought: Sought::Prompt, lists: &[ListKind::Prompts] },
        Some("ref/resource") => &Complete {
            key: "uri",
            sought: Sought::Resource,
            lists: &[ListKind::Templates, ListKind::Resources],
        },
        _ => return RpcError::invalid_params("`ref` must name a prompt or a resource template").into(),
    };
    let found = match pipeline::run(gateway, request, method).await.outcome {
        Ok(result) => result.get("completion").cloned().unwrap_or(Text::EMPTY_OBJECT),
        // The gateway offers completions for all upstreams, so one without them has none to give.
        Err(error) if error.code == code::METHOD_NOT_FOUND => Text::EMPTY_OBJECT,
        Err(error) => return error.into(),
    };
    Members::default().with("completion", bounded_completion(found.raw())).into()
}

impl Method for Complete {
    fn name(&self) -> &'static str {
        method::COMPLETE
    }

    fn resolve(&self, request: &Request) -> Result<Target, NotFound> {
        let name = reference(request).text_of(self.key).unwrap_or_default().into_owned();
        let offer = self.lists.iter().find_map(|list| request.view().find(*list, &name));
        let mut arguments = request.params.clone();
        arguments.retain(|key| matches!(key, "argument" | "context"));
        Ok(Target::new(offer.ok_or_else(|| NotFound::new(self.sought, &name))?, arguments.to_text()))
    }

    fn judge(&self, call: &Call, rule: Rule<'_>) -> Option<Hold> {
        rule.judge(|_| flow::of_completion(call.arguments().raw()))
    }

    fn prepare(&self, call: &Call, admitted: Admitted) -> Result<Prepared, Refusal> {
        // The upstream would suggest what lies outside them too.
        if !call.narrowings().is_empty() {
            return Err(Refusal::Protocol(RpcError::method_not_found()));
        }
        let mut reference = reference(call.request()).with(self.key, call.offer().vendors_name().clone());
        reference.retain(|known| known == "type" || known == self.key);
        Ok(Prepared::send(call, admitted, Members::of(call.arguments()).with("ref", reference.to_text())))
    }
}

fn reference(request: &Request) -> Members {
    request.params.get("ref").map(Members::of).unwrap_or_default()
}

fn bounded_completion(found: Raw<'_>) -> Text {
    let fit = |value: &Raw<'_>| value.kind() == Kind::String && value.bytes().len() <= MAX_URI_BYTES;
    let values = || found.get("values").into_iter().flat_map(Raw::elements).filter(fit);
    let mut completion = ObjectWriter::new();
    completion.array("values", values().take(MAX_COMPLETIONS));
    if let Some(total) = found.get("total").and_then(Raw::as_i64) {
        completion.integer("total", total);
    }
    let more =
        found.get("hasMore").and_then(Raw::as_bool) == Some(true) || values().count() > MAX_COMPLETIONS;
    completion.boolean("hasMore", more).finish()
}
