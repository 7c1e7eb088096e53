//! Single requests to authorization servers, and for the documents that they and their clients publish.

use std::{io, time::Duration};

use http::{Request, Response, header::ACCEPT};
use http_body_util::Full;
use serde_json::Value;
use tokio::time::timeout;
use url::Url;

use super::{Fence, Pool, Route, redirect, shown};
use crate::config::is_tamper_proof;

const MAX_RESPONSE_BYTES: usize = 1 << 20;
const MAX_REDIRECTS: usize = 5;

/// It repeats nothing, since a code or a refresh token may work only once.
#[derive(Clone, Default)]
pub struct Agent {
    pub route: Route,
    /// Whoever chooses where requests go, if not the operator. They must not steer them into the gateway's network.
    pub steered_by: Option<Url>,
}

impl Agent {
    pub const TIMEOUT: Duration = Duration::from_secs(15);

    /// Follows no redirect. An error names the address.
    pub async fn send(&self, request: Request<Vec<u8>>) -> io::Result<Response<Vec<u8>>> {
        let url = Url::parse(&request.uri().to_string()).map_err(io::Error::other)?;
        let sent = timeout(Self::TIMEOUT, self.exchange(&url, request)).await;
        sent.unwrap_or_else(|_| Err(io::Error::other("it did not answer in time"))).map_err(|error| {
            let fenced = error.kind() == io::ErrorKind::PermissionDenied && self.steered_by.is_some();
            let advice = if fenced { "; if you trust that server, name it in `issuer`" } else { "" };
            io::Error::other(format!("{}: {error}{advice}", shown(&url)))
        })
    }

    /// Follows no redirect. The caller bounds the wait.
    pub async fn get(&self, url: &Url) -> io::Result<Response<Vec<u8>>> {
        self.exchange(url, get(url)?).await
    }

    /// The JSON object at that address, or at one of the same origin that it redirects to. `None` if there is
    /// none. An answer that says neither is an [`io::ErrorKind::InvalidData`], so that nobody goes on to guess.
    pub async fn document(&self, url: &Url) -> io::Result<Option<Value>> {
        let unclear =
            |what: &str| io::Error::new(io::ErrorKind::InvalidData, format!("{}: {what}", shown(url)));
        let mut place = url.clone();
        for _ in 0..MAX_REDIRECTS {
            let response = self.send(get(&place)?).await?;
            let status = response.status();
            match redirect(&response, &place) {
                Some(next) if next.origin() == url.origin() => place = next,
                Some(_) => return Err(unclear("it redirects to another origin")),
                None if status.is_server_error() || matches!(status.as_u16(), 408 | 425 | 429) => {
                    return Err(unclear(&format!("the answer was HTTP {status}")));
                }
                None => {
                    let document = serde_json::from_slice::<Value>(response.body()).ok();
                    return Ok(document.filter(|document| document.is_object() && status.is_success()));
                }
            }
        }
        Err(unclear("it redirects too often"))
    }

    async fn exchange(&self, url: &Url, request: Request<Vec<u8>>) -> io::Result<Response<Vec<u8>>> {
        let mut route = self.route.clone();
        match &self.steered_by {
            Some(stranger) if stranger.origin() == url.origin() => {}
            _ if !is_tamper_proof(url) => return Err(io::Error::other("it is neither HTTPS nor loopback")),
            stranger => route.fence = stranger.as_ref().map(Fence::around),
        }
        let pool = Pool::via(url, &route).ok_or_else(|| io::Error::other("it is not a web address"))?;
        let (head, body) = pool.send_to(url, request.map(Full::from)).await?.into_parts();
        // Discovery knocks at the MCP endpoint itself, which may answer with an endless stream.
        let is_stream = head
            .headers
            .get("content-type")
            .is_some_and(|kind| kind.as_bytes().starts_with(b"text/event-stream"));
        let body = if is_stream { Vec::new() } else { body.read_all(MAX_RESPONSE_BYTES).await?.into() };
        Ok(Response::from_parts(head, body))
    }
}

fn get(url: &Url) -> io::Result<Request<Vec<u8>>> {
    Request::get(url.as_str()).header(ACCEPT, "application/json").body(Vec::new()).map_err(io::Error::other)
}
