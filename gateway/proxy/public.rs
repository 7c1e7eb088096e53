//! What the MCP listener answers without asking for credentials.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use http::{Method, Response, StatusCode, header::ORIGIN, request::Parts};

use super::{
    HttpError, HttpRequest,
    body::{Body, empty},
    connect, credentials,
    http::toolset_at,
};
use crate::broker::Endpoint;

/// Everything but MCP itself.
pub(super) fn matches(request: &HttpRequest) -> bool {
    let (head, gateway) = (&request.head, &request.connection.gateway);
    toolset_at(head.uri.path()).is_err() || is_preflight(head) || connect::matches(gateway, head)
}

pub(super) fn serve(request: HttpRequest) -> BoxFuture<'static, Result<Response<Body>, HttpError>> {
    Box::pin(async move {
        let catalog = request.connection.gateway.current.load_full();
        if let Some(endpoint) = Endpoint::at(request.head.uri.path(), &catalog.config.settings) {
            if is_preflight(&request.head) {
                return Ok(empty(StatusCode::NO_CONTENT));
            }
            let HttpRequest { head, body, connection } = request;
            let gateway = Arc::clone(&connection.gateway);
            // A provider's refresh token may work only once, so a client that hangs up must not cut this short.
            let answering = connection.gateway.tasks.spawn({
                let source = connection.source(&head.headers);
                async move { gateway.broker.answer(endpoint, *head, body, source, &catalog).await }
            });
            let failed =
                |_| HttpError::new(StatusCode::INTERNAL_SERVER_ERROR, "The request was not finished");
            return Ok(answering.await.map_err(failed)?.map(Body::whole));
        }
        let (head, gateway) = (&request.head, &request.connection.gateway);
        if let Some(page) = connect::serve(gateway, head, request.connection.source(&head.headers)).await {
            return Ok(page);
        }
        credentials::metadata(gateway, head)
            .unwrap_or_else(|| toolset_at(head.uri.path()).map(|_| empty(StatusCode::NO_CONTENT)))
    })
}

pub(super) fn is_preflight(head: &Parts) -> bool {
    head.method == Method::OPTIONS && head.headers.contains_key(ORIGIN)
}
