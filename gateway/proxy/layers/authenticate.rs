//! Finding out who is calling, before the body is read.

use std::{
    sync::Arc,
    task::{Context, Poll},
};

use futures_util::{FutureExt, future::Either};
use tower::{Layer, Service, ServiceExt, layer::layer_fn};

use super::MaybeBoxed;
use crate::{
    auth::{Identity, Rejection},
    proxy::{Authenticated, HttpError, HttpRequest, http::toolset_at},
    telemetry,
};

/// Makes the answer to a request whose credentials were rejected.
type Challenge = fn(&HttpRequest, &Rejection) -> HttpError;

#[derive(Clone)]
pub(super) struct Authenticate<S> {
    challenge: Challenge,
    inner: S,
}

impl<S> Authenticate<S> {
    pub fn layer(challenge: Challenge) -> impl Layer<S, Service = Self> {
        layer_fn(move |inner| Self { challenge, inner })
    }
}

impl<S> Service<HttpRequest> for Authenticate<S>
where
    S: Service<Authenticated, Error = HttpError, Future: Send> + Clone + Send + 'static,
{
    type Response = S::Response;
    type Error = HttpError;
    type Future = MaybeBoxed<S::Future>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), HttpError>> {
        self.inner.poll_ready(cx)
    }

    fn call(&mut self, request: HttpRequest) -> Self::Future {
        let rejection = match identify(&request) {
            Ok(identity) => return Either::Left(self.inner.call(authenticated(request, identity))),
            Err(rejection) => rejection,
        };
        let Self { challenge, inner } = self.clone();
        let second_try = async move {
            // The issuer may have a new key.
            let keyring = Arc::clone(&request.connection.gateway.catalog().keyring);
            let outcome =
                if keyring.reconsider(&rejection).await { identify(&request) } else { Err(rejection) };
            let identity = outcome.map_err(|rejection| {
                record(&request, &rejection);
                challenge(&request, &rejection)
            })?;
            inner.oneshot(authenticated(request, identity)).await
        };
        Either::Right(second_try.boxed())
    }
}

fn identify(request: &HttpRequest) -> Result<Arc<Identity>, Rejection> {
    let identity = request.connection.gateway.catalog().keyring.authenticate(&request.head.headers)?;
    match identity.bound_toolset() {
        Some(bound) if toolset_at(request.head.uri.path()).ok() != Some(Some(bound)) => {
            Err(Rejection::OtherResource(bound.to_owned()))
        }
        _ => Ok(identity),
    }
}

fn authenticated(
    HttpRequest { head, body, connection }: HttpRequest,
    identity: Arc<Identity>,
) -> Authenticated {
    Authenticated { head, body, connection, caller: identity }
}

fn record(HttpRequest { head, connection, .. }: &HttpRequest, rejection: &Rejection) {
    let source = connection.source(&head.headers);
    telemetry::Rejection::Unauthenticated.count();
    tracing::debug!("refused {source}: {rejection}");
    connection.gateway.audit.unauthenticated(Some(source), &rejection.to_string());
}
