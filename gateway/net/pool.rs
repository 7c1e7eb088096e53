//! Keep-alive HTTP/1.1 connections to one origin.

use std::{io, sync::Arc, time::Duration};

use bytes::{Bytes, BytesMut};
use http::{HeaderValue, Request, Response, header::HOST};
use http_body_util::{BodyExt, Full};
use hyper::{
    body::{Body as _, Incoming},
    client::conn::http1::{self, SendRequest},
};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use rustls::pki_types::ServerName;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::TcpStream,
    time::{Instant, timeout},
};
use url::{Host, Position, Url};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_IDLE_CONNECTIONS: usize = 256;

type Sender = SendRequest<Full<Bytes>>;

#[derive(Clone)]
pub struct Pool(Arc<Origin>);

struct Origin {
    host: String,
    port: u16,
    tls: bool,
    authority: HeaderValue,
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
    #[error("{0}")]
    MaybeSent(hyper::Error),
}

/// An open connection on which nothing has been sent for this request.
pub struct Connection {
    pool: Pool,
    sender: Sender,
    /// The server had closed the idle connections, as it does when it restarts.
    pub replaces_lost: bool,
}

/// A response body. Reading it to the end returns its connection to the pool; dropping it hangs up.
pub struct Body {
    incoming: Incoming,
    connection: Option<Connection>,
}

impl Pool {
    /// `None` unless the URL is `http` or `https`.
    pub fn new(url: &Url) -> Option<Self> {
        let host = match url.host()? {
            Host::Ipv6(address) => address.to_string(),
            other => other.to_string(),
        };
        Some(Self(Arc::new(Origin {
            host,
            port: url.port_or_known_default()?,
            tls: ["http", "https"].iter().position(|scheme| *scheme == url.scheme())? == 1,
            authority: url[Position::BeforeHost..Position::AfterPort].parse().ok()?,
            idle: Mutex::default(),
        })))
    }

    /// Sends a request whose URI is a path and query. The caller bounds the wait.
    pub async fn send(
        &self,
        request: Request<Full<Bytes>>,
        reuse: Reuse,
    ) -> Result<Response<Body>, SendError> {
        self.connection(reuse).await.map_err(SendError::NeverSent)?.send(request).await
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
        let sender = timeout(CONNECT_TIMEOUT, Box::pin(self.0.connect())).await??;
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
        request.headers_mut().insert(HOST, self.pool.0.authority.clone());
        match self.sender.try_send_request(request).await {
            Ok(response) => Ok(response.map(|incoming| Body { incoming, connection: Some(self) })),
            // hyper hands a request back only if it wrote none of it.
            Err(mut error) => Err(match error.take_message() {
                Some(_) => SendError::NeverSent(io::Error::other(error.into_error())),
                None => SendError::MaybeSent(error.into_error()),
            }),
        }
    }
}

impl Origin {
    async fn connect(&self) -> io::Result<Sender> {
        let tcp = TcpStream::connect((self.host.as_str(), self.port)).await?;
        tcp.set_nodelay(true)?;
        if !self.tls {
            return handshake(tcp).await;
        }
        let name = ServerName::try_from(self.host.clone()).map_err(io::Error::other)?;
        handshake(super::tls::connector().map_err(io::Error::other)?.connect(name, tcp).await?).await
    }
}

async fn handshake(stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static) -> io::Result<Sender> {
    let (sender, driver) = http1::handshake(TokioIo::new(stream)).await.map_err(io::Error::other)?;
    tokio::spawn(driver);
    Ok(sender)
}

impl Body {
    /// The length that the server announced, if it did.
    pub fn announced_length(&self) -> Option<usize> {
        self.incoming.size_hint().exact().map(|length| usize::try_from(length).unwrap_or(usize::MAX))
    }

    /// The next piece, or `None` at the end.
    pub async fn chunk(&mut self) -> io::Result<Option<Bytes>> {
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

    fn release(&mut self) {
        if let Some(Connection { pool, sender, .. }) = self.connection.take() {
            let mut idle = pool.0.idle.lock();
            if idle.len() < MAX_IDLE_CONNECTIONS {
                idle.push((sender, Instant::now()));
            }
        }
    }
}
