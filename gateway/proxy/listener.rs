//! Accepting HTTP connections.

use std::{convert::Infallible, io, net::SocketAddr, sync::Arc, time::Duration};

use hyper::{server::conn::http1, service::service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::{TcpListener, TcpStream},
    sync::Semaphore,
    time::{interval, sleep},
};

use super::{
    http::Endpoint,
    session::{SWEEP_INTERVAL, Sessions},
    tls::Tls,
};
use crate::call::Gateway;

/// Further connections wait in the kernel's queue.
const MOST_CONNECTIONS: usize = 32 << 10;
/// For a request's head, and so also for an idle connection. It outlasts the usual 60 s of a load balancer.
const HEAD_TIMEOUT: Duration = Duration::from_secs(75);
/// How often issuers' keys are asked whether they are due.
const KEY_TICK: Duration = Duration::from_millis(500);

/// Accepts until the gateway stops. Connections then finish their requests, among the gateway's tasks.
pub async fn serve_http(gateway: Arc<Gateway>, listener: TcpListener, tls: Option<Tls>) -> io::Result<()> {
    let tls = tls.map(Arc::new);
    if let Some(tls) = &tls {
        tokio::spawn(Arc::clone(tls).follow(Arc::clone(&gateway)));
    }
    let endpoint =
        Arc::new(Endpoint { gateway, sessions: Sessions::default(), local: listener.local_addr()? });
    let (places, mut sweeps) = (Arc::new(Semaphore::new(MOST_CONNECTIONS)), interval(SWEEP_INTERVAL));
    let mut key_ticks = interval(KEY_TICK);
    loop {
        let accepting = async { (Arc::clone(&places).acquire_owned().await, listener.accept().await) };
        tokio::select! {
            () = endpoint.gateway.stopping.cancelled() => return Ok(()),
            _ = sweeps.tick() => endpoint.sessions.sweep(),
            _ = key_ticks.tick() => endpoint.gateway.catalog().keyring.fetch_due_keys(),
            (place, accepted) = accepting => match accepted {
                Ok((stream, peer)) => {
                    let serving = connection(Arc::clone(&endpoint), tls.clone(), stream, peer);
                    endpoint.gateway.tasks.spawn(async move { (serving.await, place) });
                }
                Err(error) => {
                    tracing::warn!("cannot accept a connection: {error}");
                    sleep(Duration::from_millis(100)).await;
                }
            },
        }
    }
}

async fn connection(endpoint: Arc<Endpoint>, tls: Option<Arc<Tls>>, stream: TcpStream, peer: SocketAddr) {
    let _ = stream.set_nodelay(true);
    let Some(tls) = tls else { return converse(&endpoint, stream, peer).await };
    // Boxed, so that plain connections do not pay for the size of a TLS session.
    let secured = Box::pin(async {
        match endpoint.gateway.stopping.run_until_cancelled(tls.accept(stream)).await {
            Some(Ok(stream)) => converse(&endpoint, stream, peer).await,
            // A port check that hangs up at once is no attempt to get in.
            Some(Err(error)) if error.kind() == io::ErrorKind::InvalidData => {
                endpoint.gateway.audit.unauthenticated(Some(peer.ip()), &format!("TLS: {error}"));
            }
            _ => {}
        }
    });
    secured.await;
}

async fn converse(endpoint: &Endpoint, stream: impl AsyncRead + AsyncWrite + Unpin, peer: SocketAddr) {
    let service =
        service_fn(|request| async move { Ok::<_, Infallible>(endpoint.serve(request, peer).await) });
    let mut builder = http1::Builder::new();
    builder.timer(TokioTimer::new()).header_read_timeout(HEAD_TIMEOUT);
    let mut serving = std::pin::pin!(builder.serve_connection(TokioIo::new(stream), service));
    // A token of its own, so that polling it takes no lock that other connections share.
    let stopping = endpoint.gateway.stopping.child_token();
    if stopping.run_until_cancelled(serving.as_mut()).await.is_none() {
        serving.as_mut().graceful_shutdown();
        let _ = serving.await;
    }
}
