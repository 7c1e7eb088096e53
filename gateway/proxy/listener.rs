//! Accepting HTTP connections.

use std::{convert::Infallible, io, net::SocketAddr, sync::Arc, time::Duration};

use hyper::{server::conn::http1, service::service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::{
    net::{TcpListener, TcpStream},
    sync::Semaphore,
    time::{interval, sleep},
};

use super::{
    http::Endpoint,
    session::{SWEEP_INTERVAL, Sessions},
};
use crate::call::Gateway;

/// Further connections wait in the kernel's queue.
const MOST_CONNECTIONS: usize = 32 << 10;
/// For a request's head, and so also for an idle connection. It outlasts the usual 60 s of a load balancer.
const HEAD_TIMEOUT: Duration = Duration::from_secs(75);

/// Accepts until the gateway stops. Connections then finish their requests, among the gateway's tasks.
pub async fn serve_http(gateway: Arc<Gateway>, listener: TcpListener) -> io::Result<()> {
    let endpoint =
        Arc::new(Endpoint { gateway, sessions: Sessions::default(), local: listener.local_addr()? });
    let (places, mut sweeps) = (Arc::new(Semaphore::new(MOST_CONNECTIONS)), interval(SWEEP_INTERVAL));
    loop {
        let accepting = async { (Arc::clone(&places).acquire_owned().await, listener.accept().await) };
        tokio::select! {
            () = endpoint.gateway.stopping.cancelled() => return Ok(()),
            _ = sweeps.tick() => endpoint.sessions.sweep(),
            (place, accepted) = accepting => match accepted {
                Ok((stream, peer)) => {
                    let serving = connection(Arc::clone(&endpoint), stream, peer);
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

async fn connection(endpoint: Arc<Endpoint>, stream: TcpStream, peer: SocketAddr) {
    let _ = stream.set_nodelay(true);
    let endpoint = &*endpoint;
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
