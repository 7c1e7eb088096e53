//! Input rounds for session-era callers, who expect the server's own requests in place of `input_required`.

use std::{sync::Arc, time::Duration};

use tokio::time::{sleep, timeout};

use super::session::ClientSession;
use crate::{
    auth::Identity,
    call::{
        AGREEMENT_ROUND, Gateway, ROOTS_ROUND, Reply, Request,
        methods::{prompt, resource, tool},
    },
    json::{Members, ObjectWriter, Raw, Text},
    wire::{
        self, RpcError,
        names::{code, method},
    },
};

const TIME_TO_ANSWER: Duration = Duration::from_secs(10 * 60);

pub(super) async fn one_round(gateway: Arc<Gateway>, request: Request, method: &str) -> Reply {
    match method {
        method::CALL_TOOL => tool::call(gateway, request).await,
        method::GET_PROMPT => Box::pin(prompt::get(gateway, request)).await,
        _ => Box::pin(resource::read(gateway, request)).await,
    }
}

/// Plays the modern client: asks the caller each question, and comes back with the answers.
pub(super) async fn all_rounds(
    gateway: Arc<Gateway>,
    mut request: Request,
    method: &str,
    session: &ClientSession,
) -> Reply {
    request.params.retain(|key| !matches!(key, "requestState" | "inputResponses"));
    let mut _parking;
    // If the caller goes before the end, these are dropped, and its retry takes the call up again.
    let mut receipts = Vec::new();
    loop {
        let mut reply = one_round(Arc::clone(&gateway), request.clone(), method).await;
        receipts.append(&mut reply.receipts);
        let asking = match &reply.outcome {
            Ok(result) if result.text_of("resultType").as_deref() == Some("input_required") => result,
            _ => return Reply { receipts, ..reply },
        };
        let responses = Box::pin(ask(asking, &request, session, reply.parking.is_some())).await;
        // A client that cannot give its roots can still call, and one that cannot ask its user gets a link.
        let is_optional = (asking.text_of("requestState"))
            .is_some_and(|state| state == ROOTS_ROUND || state.starts_with(AGREEMENT_ROUND));
        let responses =
            responses.or_else(|| is_optional.then(|| (Text::EMPTY_OBJECT, Arc::clone(request.identity()))));
        // A person may take minutes to answer, so the next round is authorised like a request of its own.
        let renewed =
            |(_, credentials): &(Text, Arc<Identity>)| request.renew_with(&gateway, credentials).is_some();
        let Some((responses, _)) = responses.filter(renewed) else {
            return RpcError::new(
                code::INTERNAL_ERROR,
                "The service needs input that the client did not give",
            )
            .into();
        };
        request.params.set("requestState", asking.get("requestState").cloned().unwrap_or(Text::EMPTY_OBJECT));
        request.params.remove("inputResponses");
        if responses != Text::EMPTY_OBJECT {
            request.params.set("inputResponses", responses);
        }
        _parking = reply.parking;
    }
}

/// `None` if the call cannot go on. A parked one can, without an answer: its upstream hears of the failure.
/// The answers come with the credentials that they were sent with, since the request's own may have expired.
async fn ask(
    asking: &Members,
    request: &Request,
    session: &ClientSession,
    parked: bool,
) -> Option<(Text, Arc<Identity>)> {
    let (mut responses, mut credentials) = (ObjectWriter::new(), Arc::clone(request.identity()));
    let Some(questions) = asking.get("inputRequests") else {
        // Only a state: the upstream wants to be asked again later.
        sleep(Duration::from_millis(250)).await;
        return Some((responses.finish(), credentials));
    };
    for (key, question) in questions.raw().members() {
        let asked =
            session.ask(request.envelope.client.side_messages.as_ref()?, |id| as_request(id, question));
        let (answer, identity) = timeout(TIME_TO_ANSWER, asked).await.ok()??;
        credentials = identity;
        match answer {
            Ok(answer) => _ = responses.raw(&key, answer.raw()),
            Err(_) if parked => {}
            Err(_) => return None,
        }
    }
    Some((responses.finish(), credentials))
}

fn as_request(id: u64, question: Raw<'_>) -> Text {
    let params = question.get("params").unwrap_or(Raw::EMPTY_OBJECT);
    wire::request(id, &question.text_of("method").unwrap_or_default(), params.bytes().len(), |out| {
        params.members().for_each(|(key, value)| _ = out.raw(&key, value));
        if params.text_of("mode").as_deref() == Some("url") {
            out.string("elicitationId", &id.to_string());
        }
    })
}
