//! Accepting HTTP connections.

use std::{
    convert::Infallible,
    io,
    net::SocketAddr,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use http::{HeaderValue, header::CONNECTION};
use hyper::{server::conn::http1, service::service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::{TcpListener, TcpStream},
    sync::Semaphore,
    time::{interval, sleep, timeout},
};

use super::{
    Traffic,
    http::Endpoint,
    session::{SWEEP_INTERVAL, Sessions},
    tls::Tls,
};
use crate::call::Gateway;

/// Further connections wait in the kernel's queue.
const MOST_CONNECTIONS: usize = 32 << 10;
/// For a request's head, and so also for an idle connection. It outlasts the usual 60 s of a load balancer.
const HEAD_TIMEOUT: Duration = Duration::from_secs(75);
/// At shutdown, for a connection whose first request is still on its way.
const FIRST_REQUEST: Duration = Duration::from_secs(1);
/// How often issuers' keys are asked whether they are due.
const KEY_TICK: Duration = Duration::from_millis(500);

/// Accepts until the gateway stops. Connections then finish their requests, among the gateway's tasks.
pub async fn serve_http(
    gateway: Arc<Gateway>,
    traffic: Arc<Traffic>,
    listener: TcpListener,
    local: SocketAddr,
    tls: Option<Arc<Tls>>,
) {
    let endpoint = Arc::new(Endpoint { gateway, traffic, sessions: Sessions::default(), local });
    let (places, mut sweeps) = (Arc::new(Semaphore::new(MOST_CONNECTIONS)), interval(SWEEP_INTERVAL));
    let mut key_ticks = interval(KEY_TICK);
    let take = |stream, peer, place| {
        let serving = connection(Arc::clone(&endpoint), tls.clone(), stream, peer);
        endpoint.gateway.tasks.spawn(async move { (serving.await, place) });
    };
    loop {
        let accepting = async { (Arc::clone(&places).acquire_owned().await, accept(&listener).await) };
        tokio::select! {
            () = endpoint.gateway.stopping.cancelled() => break,
            _ = sweeps.tick() => endpoint.sessions.sweep(),
            _ = key_ticks.tick() => endpoint.gateway.catalog().keyring.fetch_due_keys(),
            (place, (stream, peer)) = accepting => take(stream, peer, place.ok()),
        }
    }
    // Closing would reset those in the kernel's queue, whose requests may be on their way already.
    let Ok(listener) = listener.into_std() else { return };
    for (stream, peer) in std::iter::from_fn(|| listener.accept().ok()).take(MOST_CONNECTIONS) {
        if let Ok(stream) = stream.set_nonblocking(true).and_then(|()| TcpStream::from_std(stream)) {
            take(stream, peer, None);
        }
    }
}

/// Waits out a lack of descriptors. Safe to cancel.
pub async fn accept(listener: &TcpListener) -> (TcpStream, SocketAddr) {
    loop {
        match listener.accept().await {
            Ok(accepted) => return accepted,
            Err(error) => tracing::warn!("cannot accept a connection: {error}"),
        }
        sleep(Duration::from_millis(100)).await;
    }
}

async fn connection(endpoint: Arc<Endpoint>, tls: Option<Arc<Tls>>, stream: TcpStream, peer: SocketAddr) {
    let _ = stream.set_nodelay(true);
    let Some(tls) = tls else { return converse(&endpoint, stream, peer).await };
    // Boxed, so that plain connections do not pay for the size of a TLS session.
    let secured = Box::pin(async {
        let too_late = async {
            endpoint.gateway.stopping.cancelled().await;
            sleep(FIRST_REQUEST).await;
        };
        let accepted = tokio::select! {
            accepted = tls.accept(stream) => accepted,
            () = too_late => return,
        };
        match accepted {
            Ok(stream) => converse(&endpoint, stream, peer).await,
            // A port check that hangs up at once is no attempt to get in.
            Err(error) if error.kind() == io::ErrorKind::InvalidData => {
                endpoint.gateway.audit.unauthenticated(Some(peer.ip()), &format!("TLS: {error}"));
            }
            Err(_) => {}
        }
    });
    secured.await;
}

async fn converse(endpoint: &Endpoint, stream: impl AsyncRead + AsyncWrite + Unpin, peer: SocketAddr) {
    let used = &AtomicBool::new(false);
    let service = service_fn(|request| async move {
        used.store(true, Relaxed);
        let mut response = endpoint.serve(request, peer).await;
        if endpoint.traffic.is_leaving() {
            response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
        }
        Ok::<_, Infallible>(response)
    });
    let mut builder = http1::Builder::new();
    builder.timer(TokioTimer::new()).header_read_timeout(HEAD_TIMEOUT);
    let mut serving = std::pin::pin!(builder.serve_connection(TokioIo::new(stream), service));
    // A token of its own, so that polling it takes no lock that other connections share.
    let stopping = endpoint.gateway.stopping.child_token();
    if stopping.run_until_cancelled(serving.as_mut()).await.is_some()
        || !used.load(Relaxed) && timeout(FIRST_REQUEST, serving.as_mut()).await.is_ok()
    {
        return;
    }
    serving.as_mut().graceful_shutdown();
    let _ = serving.await;
}
