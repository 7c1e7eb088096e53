//! Requests to authorization servers, over the gateway's own transport.

use std::{io, sync::Arc, time::Duration};

use http::{
    HeaderValue,
    header::{ACCEPT, USER_AGENT},
};
use http_body_util::Full;
use oauth2::{HttpRequest, HttpResponse};
use rmcp::transport::{OAuthAddressPolicy, OAuthHttpClient, OAuthHttpClientFuture, OAuthHttpRequest};
use tokio::time::timeout;
use url::{Position, Url};

use crate::{
    config::is_tamper_proof,
    net::{Pool, Reuse, Route, shown},
};

pub(super) const REQUEST_TIMEOUT: Duration = Duration::from_secs(15);
const MAX_RESPONSE_BYTES: usize = 1 << 20;

/// It follows no redirect and repeats nothing, since a code or a refresh token may work only once.
#[derive(Clone, Default)]
pub(super) struct Agent {
    pub route: Route,
    /// The upstream, if it chooses where requests go. It must not steer them into the gateway's network.
    pub steered_by: Option<Url>,
}

/// Gets a client's document. If a stranger chose its address, `gateway` keeps the request out of the gateway's
/// own network.
pub async fn fetch_document(url: &Url, gateway: Option<&Url>) -> io::Result<HttpResponse> {
    if gateway.is_some_and(|gateway| gateway.origin() == url.origin()) {
        return Err(io::Error::other("it is on the gateway itself"));
    }
    let request = http::Request::get(url.as_str()).header(ACCEPT, "application/json").body(Vec::new());
    let agent = Agent { steered_by: gateway.cloned(), ..Agent::default() };
    agent.exchange(url, request.map_err(io::Error::other)?).await
}

impl Agent {
    pub async fn send(&self, request: HttpRequest) -> io::Result<HttpResponse> {
        let url = Url::parse(&request.uri().to_string()).map_err(io::Error::other)?;
        let sent = timeout(REQUEST_TIMEOUT, self.exchange(&url, request)).await;
        sent.unwrap_or_else(|_| Err(io::Error::other("it did not answer in time"))).map_err(|error| {
            let fenced = error.kind() == io::ErrorKind::PermissionDenied && self.steered_by.is_some();
            let advice = if fenced { "; if you trust that server, name it in `issuer`" } else { "" };
            io::Error::other(format!("{}: {error}{advice}", shown(&url)))
        })
    }

    /// `None` unless there is a JSON object at that address.
    pub async fn document(&self, url: &str) -> io::Result<Option<serde_json::Value>> {
        let request = http::Request::get(url).header(ACCEPT, "application/json").body(Vec::new());
        let response = self.send(request.map_err(io::Error::other)?).await?;
        let document = serde_json::from_slice::<serde_json::Value>(response.body()).ok();
        Ok(document.filter(|document| document.is_object() && response.status().is_success()))
    }

    async fn exchange(&self, url: &Url, request: HttpRequest) -> io::Result<HttpResponse> {
        let mut route = self.route.clone();
        match &self.steered_by {
            Some(upstream) if upstream.origin() == url.origin() => {}
            _ if !is_tamper_proof(url) => return Err(io::Error::other("it is neither HTTPS nor loopback")),
            Some(upstream) => {
                let policy = OAuthAddressPolicy::new(upstream);
                route.fence = Some(Arc::new(move |address| policy.allows_resolved_ip(address)));
            }
            None => {}
        }
        let pool = Pool::via(url, &route).ok_or_else(|| io::Error::other("it is not a web address"))?;
        let mut request = request.map(Full::from);
        *request.uri_mut() =
            url[Position::BeforePath..Position::AfterQuery].parse().map_err(io::Error::other)?;
        request.headers_mut().insert(USER_AGENT, HeaderValue::from_static("pinwall"));
        let connection = pool.connection(Reuse::Recent).await?;
        let (head, body) = connection.send(request).await.map_err(io::Error::other)?.into_parts();
        // Discovery knocks at the MCP endpoint itself, which may answer with an endless stream.
        let is_stream = head
            .headers
            .get("content-type")
            .is_some_and(|kind| kind.as_bytes().starts_with(b"text/event-stream"));
        let body = if is_stream { Vec::new() } else { body.read_all(MAX_RESPONSE_BYTES).await?.into() };
        Ok(HttpResponse::from_parts(head, body))
    }
}

impl OAuthHttpClient for Agent {
    fn execute(&self, request: OAuthHttpRequest) -> OAuthHttpClientFuture<'_> {
        Box::pin(async move { Ok(self.send(request.request).await?) })
    }
}
