//! The admin listener: probes, metrics and the console.

use std::{
    collections::VecDeque,
    convert::Infallible,
    io,
    net::SocketAddr,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use bytes::Bytes;
use http::{
    HeaderValue, Request, Response, StatusCode,
    header::{CACHE_CONTROL, CONTENT_TYPE},
};
use http_body_util::{BodyExt, Full, combinators::UnsyncBoxBody};
use hyper::{server::conn::http1, service::service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::{TcpListener, TcpStream},
    task::JoinHandle,
};
use tower::ServiceExt;

use crate::{
    call::Gateway,
    config::Folder,
    console::{Console, Services},
    proxy::{
        self, Connection, HttpError, HttpRequest, Tls, Traffic,
        layers::{self, Handler},
    },
    telemetry::Telemetry,
};

/// One more ends the oldest, so that idle connections cannot keep a probe out.
const MAX_CONNECTIONS: usize = 256;
/// For a request's head, and so also for an idle connection.
const HEAD_TIMEOUT: Duration = Duration::from_secs(75);

type Body = UnsyncBoxBody<Bytes, io::Error>;
type Outcome = Result<Response<Body>, HttpError>;

pub(super) struct Admin {
    gateway: Arc<Gateway>,
    traffic: Arc<Traffic>,
    tls: Option<Arc<Tls>>,
    telemetry: Telemetry,
    started: AtomicBool,
    console: Arc<Console>,
}

impl Admin {
    pub fn new(
        gateway: Arc<Gateway>,
        traffic: Arc<Traffic>,
        tls: Option<Arc<Tls>>,
        telemetry: Telemetry,
        folder: &Folder,
    ) -> Self {
        let services = Services {
            catalog: Arc::clone(&gateway.current),
            is_stale: Arc::clone(&gateway.is_stale),
            store: gateway.store.clone(),
            audit: gateway.audit.clone(),
            vault: gateway.vault.clone(),
        };
        let console = Console::new(services, folder.clone());
        Self { gateway, traffic, tls, telemetry, started: AtomicBool::new(false), console }
    }

    /// The MCP listener is open.
    pub fn started(&self) {
        self.started.store(true, Relaxed);
    }

    /// Accepts until the process ends, so that probes are answered all through a shutdown.
    pub async fn listen(self: Arc<Self>, listener: TcpListener, local: SocketAddr) {
        let mut open = VecDeque::<JoinHandle<()>>::new();
        loop {
            let (stream, peer) = proxy::accept(&listener).await;
            open.retain(|connection| !connection.is_finished());
            if open.len() >= MAX_CONNECTIONS
                && let Some(oldest) = open.pop_front()
            {
                oldest.abort();
            }
            let (gateway, traffic) = (Arc::clone(&self.gateway), Arc::clone(&self.traffic));
            let connection = Connection { gateway, traffic, local, peer, place: None, is_certified: true };
            open.push_back(tokio::spawn(Arc::clone(&self).handshake(stream, connection)));
        }
    }

    async fn handshake(self: Arc<Self>, stream: TcpStream, connection: Connection) {
        let _ = stream.set_nodelay(true);
        let Some(tls) = &self.tls else {
            return self.serve_connection(stream, connection).await;
        };
        if let Ok((stream, is_certified)) = tls.accept_anyone(stream).await {
            self.serve_connection(stream, Connection { is_certified, ..connection }).await;
        }
    }

    async fn serve_connection(
        self: &Arc<Self>,
        stream: impl AsyncRead + AsyncWrite + Unpin,
        connection: Connection,
    ) {
        let stack = layers::admin(
            self.handler(Self::probe),
            self.handler(Self::metrics),
            self.handler(Self::console),
        );
        let (stack, connection) = (&stack, &Arc::new(connection));
        let service = service_fn(|request| async move {
            let outcome = stack.clone().oneshot(HttpRequest::new(request, connection)).await;
            Ok::<_, Infallible>(
                outcome.unwrap_or_else(|error| error.into_text().map(|text| whole(text.into()))),
            )
        });
        let mut builder = http1::Builder::new();
        builder.timer(TokioTimer::new()).header_read_timeout(HEAD_TIMEOUT);
        let _ = builder.serve_connection(TokioIo::new(stream), service).await;
    }

    fn handler<F>(
        self: &Arc<Self>,
        answer: fn(Arc<Self>, HttpRequest) -> F,
    ) -> impl Handler<HttpRequest, Body> + use<F>
    where
        F: Future<Output = Outcome> + Send + 'static,
    {
        let admin = Arc::clone(self);
        tower::service_fn(move |request| answer(Arc::clone(&admin), request))
    }

    async fn probe(self: Arc<Self>, request: HttpRequest) -> Outcome {
        let line = match (request.head.uri.path(), self.unreadiness()) {
            ("/healthz", _) => "alive\n",
            (_, None) => "ready\n",
            (_, Some(why)) => return Err(HttpError::new(StatusCode::SERVICE_UNAVAILABLE, why)),
        };
        Ok(respond("text/plain; charset=utf-8", line.into()))
    }

    async fn metrics(self: Arc<Self>, _: HttpRequest) -> Outcome {
        let failed =
            || HttpError::new(StatusCode::INTERNAL_SERVER_ERROR, "The metrics could not be gathered");
        let text = self.telemetry.scrape().await.ok_or_else(failed)?;
        Ok(respond("text/plain; version=0.0.4; charset=utf-8", text.into()))
    }

    async fn console(self: Arc<Self>, HttpRequest { head, body, connection }: HttpRequest) -> Outcome {
        let source = connection.source(&head.headers);
        Ok(self.console.answer(Request::from_parts(*head, body), source).await)
    }

    /// Only what another replica would do better. All of them share the store and the upstreams.
    fn unreadiness(&self) -> Option<&'static str> {
        if self.traffic.is_leaving() {
            Some("stopping")
        } else if !self.started.load(Relaxed) {
            Some("starting")
        } else {
            self.gateway.audit.is_shut().then_some("the audit log cannot be written")
        }
    }
}

fn respond(media_type: &'static str, body: Bytes) -> Response<Body> {
    let mut response = Response::new(whole(body));
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(media_type));
    response.headers_mut().insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
    response
}

fn whole(body: Bytes) -> Body {
    Full::new(body).map_err(io::Error::other).boxed_unsync()
}
