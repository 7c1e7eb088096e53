//! Charging the caller's rate, before the body is read.

use std::{
    net::IpAddr,
    sync::Arc,
    task::{Context, Poll},
};

use futures_util::future::BoxFuture;
use http::{StatusCode, header::RETRY_AFTER};
use tower::{Service, ServiceExt};

use crate::{
    auth::Identity,
    call::{
        Gateway,
        admission::{self, Charged, OverRate},
    },
    proxy::{Authenticated, HttpError},
};

/// Its box also holds the future of everything further in, so an idle connection keeps no room for that.
#[derive(Clone)]
pub(super) struct RateLimit<S>(pub S);

impl<S> Service<Authenticated> for RateLimit<S>
where
    S: Service<Authenticated<Charged>, Error = HttpError, Future: Send> + Clone + Send + 'static,
{
    type Response = S::Response;
    type Error = HttpError;
    type Future = BoxFuture<'static, Result<S::Response, HttpError>>;

    /// Each request waits for a clone of its own to be ready.
    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), HttpError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Authenticated) -> Self::Future {
        let inner = self.0.clone();
        Box::pin(async move {
            let Authenticated { head, body, connection, caller } = request;
            let caller = charge(&connection.gateway, caller, Some(connection.source(&head.headers))).await?;
            inner.oneshot(Authenticated { head, body, connection, caller }).await
        })
    }
}

pub async fn charge(
    gateway: &Gateway,
    identity: Arc<Identity>,
    source: Option<IpAddr>,
) -> Result<Charged, HttpError> {
    admission::charge(gateway, identity, source).await.map_err(|OverRate { wait }| {
        HttpError::new(StatusCode::TOO_MANY_REQUESTS, "Too many requests")
            .with(RETRY_AFTER, (wait.as_secs() + 1).into())
    })
}
