//! Keep-alive HTTP/1.1 connections to one origin.

use std::{error::Error as _, io, sync::Arc, time::Duration};

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::{Bytes, BytesMut};
use http::{
    HeaderValue, Request, Response,
    header::{AUTHORIZATION, USER_AGENT},
};
use http_body_util::{BodyExt, Full};
use hyper::body::{Body as _, Incoming};
use parking_lot::Mutex;
use percent_encoding::percent_decode_str;
use tokio::{
    task::coop::consume_budget,
    time::{Instant, timeout},
};
use url::{Position, Url};

use super::{
    dial::{Dialer, Route, Sender},
    inflate::Inflater,
};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_IDLE_CONNECTIONS: usize = 256;

#[derive(Clone)]
pub struct Pool(Arc<Origin>);

struct Origin {
    dialer: Dialer,
    /// Most recently used last.
    idle: Mutex<Vec<(Sender, Instant)>>,
}

/// Which idle connections a request may use.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Reuse {
    Any,
    /// For a request that cannot be repeated. Servers close idle connections after as little as two
    /// seconds, and a request that crosses that close has an unknown outcome.
    Recent,
}

#[derive(Debug, thiserror::Error)]
pub enum SendError {
    #[error("{0}")]
    NeverSent(io::Error),
    /// Under TLS 1.3 a refused client certificate ends up here, and only the source says so.
    #[error("{0}{why}", why = .0.source().map(|source| format!(": {source}")).unwrap_or_default())]
    MaybeSent(hyper::Error),
}

/// An open connection on which nothing has been sent for this request.
pub struct Connection {
    pool: Pool,
    sender: Sender,
    /// The server had closed the idle connections, as it does when it restarts.
    pub replaces_lost: bool,
}

/// A response body, decompressed. Reading it to the end returns its connection to the pool; dropping it hangs up.
pub struct Body {
    received: Received,
    inflater: Option<Box<Inflater>>,
}

/// A body as it arrives.
struct Received {
    incoming: Incoming,
    connection: Option<Connection>,
}

impl Pool {
    /// `None` unless the URL is `http` or `https`.
    pub fn new(url: &Url) -> Option<Self> {
        Self::via(url, &Route::default())
    }

    pub fn via(url: &Url, route: &Route) -> Option<Self> {
        Some(Self(Arc::new(Origin { dialer: Dialer::new(url, route)?, idle: Mutex::default() })))
    }

    /// Sends a request whose URI is a path and query. The caller bounds the wait.
    pub async fn send(
        &self,
        request: Request<Full<Bytes>>,
        reuse: Reuse,
    ) -> Result<Response<Body>, SendError> {
        self.connection(reuse).await.map_err(SendError::NeverSent)?.send(request).await
    }

    /// The same for a whole URL of this origin, where it does not matter whether a failed request had left.
    pub async fn send_to(&self, url: &Url, mut request: Request<Full<Bytes>>) -> io::Result<Response<Body>> {
        *request.uri_mut() =
            url[Position::BeforePath..Position::AfterQuery].parse().map_err(io::Error::other)?;
        request.headers_mut().entry(USER_AGENT).or_insert(HeaderValue::from_static(super::USER_AGENT));
        if !url.username().is_empty() || url.password().is_some() {
            let written = format!("{}:{}", url.username(), url.password().unwrap_or_default());
            let basic =
                format!("Basic {}", BASE64_STANDARD.encode(Vec::from_iter(percent_decode_str(&written))));
            request.headers_mut().entry(AUTHORIZATION).or_insert(basic.try_into().map_err(io::Error::other)?);
        }
        self.connection(Reuse::Recent).await?.send(request).await.map_err(io::Error::other)
    }

    /// The first half of [`Self::send`], for callers who must know on which side a timeout fell.
    pub async fn connection(&self, reuse: Reuse) -> io::Result<Connection> {
        let mut replaces_lost = false;
        while let Some(mut sender) = self.take_idle(reuse) {
            if sender.ready().await.is_ok() {
                return Ok(Connection { pool: self.clone(), sender, replaces_lost: false });
            }
            replaces_lost = true;
        }
        let sender = timeout(CONNECT_TIMEOUT, shareable(self.0.dialer.connect())).await??;
        Ok(Connection { pool: self.clone(), sender, replaces_lost })
    }

    fn take_idle(&self, reuse: Reuse) -> Option<Sender> {
        let limit = Duration::from_secs(if reuse == Reuse::Recent { 1 } else { 55 });
        let mut idle = self.0.idle.lock();
        let (sender, since) = idle.pop()?;
        if since.elapsed() > limit {
            idle.clear();
            return None;
        }
        Some(sender)
    }
}

impl Connection {
    pub async fn send(mut self, mut request: Request<Full<Bytes>>) -> Result<Response<Body>, SendError> {
        self.pool
            .0
            .dialer
            .address(&mut request)
            .map_err(|error| SendError::NeverSent(io::Error::other(error)))?;
        match self.sender.try_send_request(request).await {
            Ok(response) => {
                let inflater = Inflater::for_response(response.headers());
                let connection = Some(self);
                Ok(response.map(|incoming| Body { received: Received { incoming, connection }, inflater }))
            }
            // hyper hands a request back only if it wrote none of it.
            Err(mut error) => Err(match error.take_message() {
                Some(_) => SendError::NeverSent(io::Error::other(error.into_error())),
                None => SendError::MaybeSent(error.into_error()),
            }),
        }
    }
}

/// A tunnel is not `Sync`, and whatever waits for a response must be.
fn shareable<F: Future>(future: F) -> impl Future<Output = F::Output> {
    let mut future = Mutex::new(Box::pin(future));
    std::future::poll_fn(move |cx| future.get_mut().as_mut().poll(cx))
}

impl Body {
    /// Its length, if the server's announcement tells it.
    pub fn announced_length(&self) -> Option<usize> {
        let length = self.received.incoming.size_hint().exact().filter(|_| self.inflater.is_none())?;
        Some(usize::try_from(length).unwrap_or(usize::MAX))
    }

    /// The next piece, or `None` at the end. Safe to cancel.
    pub async fn chunk(&mut self) -> io::Result<Option<Bytes>> {
        let Some(inflater) = &mut self.inflater else { return self.received.chunk().await };
        // A few packets can keep the decoder busy for long, and other tasks must get their turn.
        consume_budget().await;
        if inflater.needs_input() {
            let Some(input) = self.received.chunk().await? else { return inflater.end().map(|()| None) };
            inflater.push(input);
        }
        inflater.piece().map(Some)
    }

    /// The whole body, or an error if it is longer than `limit`.
    pub async fn read_all(mut self, limit: usize) -> io::Result<Bytes> {
        let mut all = BytesMut::new();
        while let Some(chunk) = self.chunk().await? {
            if all.len() + chunk.len() > limit {
                return Err(io::Error::other(format!("the response is longer than {limit} bytes")));
            }
            all.extend_from_slice(&chunk);
        }
        Ok(all.freeze())
    }
}

impl Received {
    async fn chunk(&mut self) -> io::Result<Option<Bytes>> {
        while let Some(frame) = self.incoming.frame().await {
            if let Ok(data) = frame.map_err(io::Error::other)?.into_data() {
                if self.incoming.is_end_stream() {
                    self.release();
                }
                return Ok(Some(data));
            }
        }
        self.release();
        Ok(None)
    }

    fn release(&mut self) {
        if let Some(Connection { pool, sender, .. }) = self.connection.take() {
            let mut idle = pool.0.idle.lock();
            if idle.len() < MAX_IDLE_CONNECTIONS {
                idle.push((sender, Instant::now()));
            }
        }
    }
}
