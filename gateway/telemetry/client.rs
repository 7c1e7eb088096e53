//! Carries the exporter's requests over the gateway's own connections.

use std::{fmt, sync::OnceLock, time::Duration};

use bytes::Bytes;
use http::{Request, Response};
use http_body_util::Full;
use opentelemetry_http::{HttpClient, HttpError};
use tokio::{runtime::Handle, time::timeout};
use url::Url;

use super::environment::Collector;
use crate::net::{Pool, Route};

const MAX_RESPONSE_BYTES: usize = 4 << 20;

pub(super) struct Client {
    /// The SDK exports from threads of its own, which have no runtime.
    runtime: Handle,
    route: Route,
    timeout: Duration,
    /// The exporter works out the collector's address, and tells it with its first request.
    pool: OnceLock<Option<Pool>>,
}

impl Client {
    pub fn new(collector: &Collector, runtime: Handle) -> Self {
        let route = Route { trust: collector.trust.clone(), ..Route::default() };
        Self { runtime, route, timeout: collector.timeout, pool: OnceLock::new() }
    }
}

#[async_trait::async_trait]
impl HttpClient for Client {
    async fn send_bytes(&self, request: Request<Bytes>) -> Result<Response<Bytes>, HttpError> {
        let url = Url::parse(&request.uri().to_string())?;
        let pool = self.pool.get_or_init(|| Pool::via(&url, &self.route)).clone();
        let (pool, limit) = (pool.ok_or("the collector's address is neither http nor https")?, self.timeout);
        let exchange = async move {
            let (head, body) = pool.send_to(&url, request.map(Full::new)).await?.into_parts();
            Ok::<_, HttpError>(Response::from_parts(head, body.read_all(MAX_RESPONSE_BYTES).await?))
        };
        self.runtime.spawn(async move { timeout(limit, exchange).await }).await??
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Client").finish_non_exhaustive()
    }
}
