//! Keeping out web pages of other origins, and letting the allowed ones read their responses.

use std::task::{Context, Poll};

use futures_util::{FutureExt, future::Either};
use http::{
    HeaderMap, HeaderValue, Response, StatusCode,
    header::{self, ORIGIN},
    uri::Authority,
};
use tower::Service;

use super::MaybeBoxed;
use crate::{
    broker::Endpoint,
    proxy::{HttpError, HttpRequest},
};

/// It allows whatever origin reaches it, so it belongs inside [`check_origin`].
#[derive(Clone)]
pub(super) struct Cors<S>(pub S);

impl<S, B: 'static> Service<HttpRequest> for Cors<S>
where
    S: Service<HttpRequest, Response = Response<B>, Error = HttpError, Future: Send + 'static>,
{
    type Response = Response<B>;
    type Error = HttpError;
    type Future = MaybeBoxed<S::Future>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), HttpError>> {
        self.0.poll_ready(cx)
    }

    fn call(&mut self, request: HttpRequest) -> Self::Future {
        let sent = &request.head.headers;
        let Some(origin) = sent.get(ORIGIN).filter(|_| !is_broker_page(&request)).cloned() else {
            return Either::Left(self.0.call(request));
        };
        let requested = sent.get(header::ACCESS_CONTROL_REQUEST_HEADERS).cloned();
        let allowed = self.0.call(request).map(|mut outcome| {
            allow(
                outcome.as_mut().map_or_else(HttpError::headers_mut, Response::headers_mut),
                origin,
                requested,
            );
            outcome
        });
        Either::Right(allowed.boxed())
    }
}

pub(super) fn check_origin(request: &HttpRequest) -> Result<(), HttpError> {
    let is_allowed = |origin: &str| {
        let catalog = request.connection.gateway.catalog();
        let settings = &catalog.config.settings;
        let own = origin
            .strip_prefix(settings.scheme())
            .and_then(|rest| rest.strip_prefix("://")?.parse::<Authority>().ok());
        own.is_some_and(|own| {
            matches!(own.host(), "localhost" | "127.0.0.1" | "[::1]")
                && own.port_u16() == Some(request.connection.local.port())
        }) || settings.public_url.as_ref().is_some_and(|url| url.origin().ascii_serialization() == origin)
            || settings.allowed_origins.iter().any(|allowed| allowed == origin)
    };
    if request.head.headers.get_all(ORIGIN).iter().all(|origin| origin.to_str().is_ok_and(is_allowed)) {
        return Ok(());
    }
    Err(HttpError::new(
        StatusCode::FORBIDDEN,
        "This origin is not allowed; the operator lists others in `allowed_origins`",
    ))
}

fn is_broker_page(request: &HttpRequest) -> bool {
    let catalog = request.connection.gateway.catalog();
    Endpoint::at(request.head.uri.path(), &catalog.config.settings).is_some_and(Endpoint::is_page)
}

fn allow(response: &mut HeaderMap, origin: HeaderValue, requested_headers: Option<HeaderValue>) {
    let fixed = HeaderValue::from_static;
    response.insert(header::ACCESS_CONTROL_ALLOW_ORIGIN, origin);
    response.insert(header::VARY, fixed("origin"));
    response.insert(
        header::ACCESS_CONTROL_EXPOSE_HEADERS,
        fixed("mcp-session-id, www-authenticate, retry-after"),
    );
    if let Some(requested) = requested_headers {
        response.insert(header::ACCESS_CONTROL_ALLOW_HEADERS, requested);
        response.insert(header::ACCESS_CONTROL_ALLOW_METHODS, fixed("GET, POST, DELETE"));
    }
}
