//! `prompts/get`

use std::sync::Arc;

use super::{Method, Prepared, Target, arguments_of};
use crate::{
    call::{
        Gateway, Reply, Request,
        admission::Admitted,
        context::Call,
        not_found::{NotFound, Sought},
        pipeline,
        refusal::Refusal,
        response,
        send::VerifiedSession,
    },
    catalog::ListKind,
    json::{Members, Text},
    wire::names::method,
};

struct GetPrompt;

pub async fn get(gateway: Arc<Gateway>, request: Request) -> Reply {
    pipeline::run(gateway, request, &GetPrompt).await
}

impl Method for GetPrompt {
    fn name(&self) -> &'static str {
        method::GET_PROMPT
    }

    fn resolve(&self, request: &Request) -> Result<Target, NotFound> {
        let name = request.params.text_of("name").unwrap_or_default();
        let offer = request
            .view()
            .find(ListKind::Prompts, &name)
            .ok_or_else(|| NotFound::new(Sought::Prompt, &name))?;
        Ok(Target::new(offer, arguments_of(request)))
    }

    fn prepare(&self, call: &Call, admitted: Admitted) -> Result<Prepared, Refusal> {
        if !call.arguments().raw().is_object() {
            return Err(Refusal::invalid_params("`arguments` must be an object"));
        }
        let narrowings = call.narrowings().into_iter();
        let violations = Vec::from_iter(
            narrowings.flat_map(|it| it.violations(call.arguments(), call.offer().arguments())),
        );
        if !violations.is_empty() {
            return Err(Refusal::InvalidArguments(violations));
        }
        let params = Members::default().with("name", call.offer().vendors_name().clone());
        Ok(Prepared::send(call, admitted, params.with("arguments", call.arguments().clone())))
    }

    fn shape(
        &self,
        call: &Call,
        result: &Text,
        members: Members,
        session: &VerifiedSession,
    ) -> Result<Members, Refusal> {
        let mut prompt = response::clean(call, result, members, session);
        // The description is part of the definition, so the pin has the last word on it.
        if prompt.remove("description").is_some()
            && let Some(pinned) = call.offer().served().get("description")
        {
            prompt.set("description", pinned);
        }
        Ok(prompt)
    }
}
