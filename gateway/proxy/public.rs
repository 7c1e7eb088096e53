//! What the MCP listener answers without asking for credentials.

use futures_util::future::BoxFuture;
use http::{Method, Response, StatusCode, header::ORIGIN, request::Parts};

use super::{
    HttpError, HttpRequest,
    body::{Body, empty},
    connect, credentials,
    http::toolset_at,
};

/// Everything but MCP itself.
pub(super) fn matches(request: &HttpRequest) -> bool {
    let (head, gateway) = (&request.head, &request.connection.gateway);
    toolset_at(head.uri.path()).is_err() || is_preflight(head) || connect::matches(gateway, head)
}

pub(super) fn serve(request: HttpRequest) -> BoxFuture<'static, Result<Response<Body>, HttpError>> {
    Box::pin(async move {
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
