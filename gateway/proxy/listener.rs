//! Accepting HTTP connections.

use std::{
    convert::Infallible,
    future::poll_fn,
    io,
    net::SocketAddr,
    pin::{Pin, pin},
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use futures_util::FutureExt;
use http::{HeaderValue, Request, Version, header::CONNECTION};
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::{TcpListener, TcpStream},
    sync::Semaphore,
    time::{interval, sleep, timeout},
};
use tower::ServiceExt;

use super::{
    Connection, HttpError, HttpRequest, Traffic,
    activity::{Activity, Monitored},
    body::Body,
    layers,
    session::SWEEP_INTERVAL,
    standing,
    tls::Tls,
};
use crate::{call::Gateway, net::Socket, telemetry::Rejection, wire::budget};

/// Connections beyond the limit that are being told so. Further ones wait in the kernel's queue.
const MAX_REFUSALS: usize = 128;
/// How long such a connection is kept.
const REFUSAL_TIMEOUT: Duration = Duration::from_secs(2);
/// The most that a connection buffers, and so the longest head of a request.
const BUFFER_BYTES: usize = 64 << 10;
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
    let most = traffic.connections.limit;
    if most < gateway.limits.connections {
        tracing::info!("the limit on open files leaves room for {most} connections");
    }
    let descriptors = Arc::new(Semaphore::new(most + MAX_REFUSALS));
    let (mut sweeps, mut key_ticks) = (interval(SWEEP_INTERVAL), interval(KEY_TICK));
    let mut swaps = gateway.swaps();
    let take = |stream, peer, descriptor| {
        let (place, evicted) = traffic.connections.enter().unzip();
        let connection = Arc::new(Connection {
            gateway: Arc::clone(&gateway),
            traffic: Arc::clone(&traffic),
            local,
            peer,
            place,
            is_certified: true,
        });
        let tls = tls.clone();
        // The future is made inside the task, which would otherwise have room for it twice.
        gateway.tasks.spawn(async move {
            let _held = descriptor;
            let serving = pin!(handshake(connection, tls, stream));
            let Some(evicted) = evicted else { return drop(timeout(REFUSAL_TIMEOUT, serving).await) };
            tokio::select! {
                biased;
                () = serving => {}
                Ok(()) = evicted => Rejection::Connections.count(),
            }
        });
    };
    loop {
        let accepting = async { (Arc::clone(&descriptors).acquire_owned().await, accept(&listener).await) };
        tokio::select! {
            () = gateway.stopping.cancelled() => break,
            _ = sweeps.tick() => traffic.sessions.sweep(),
            Ok(()) = swaps.changed() => traffic.sessions.end_suspended(&gateway.catalog().keyring),
            _ = key_ticks.tick() => gateway.catalog().keyring.fetch_due_keys(),
            (descriptor, (stream, peer)) = accepting => take(stream, peer, descriptor.ok()),
        }
    }
    // Closing would reset those in the kernel's queue, whose requests may be on their way already.
    let Ok(listener) = listener.into_std() else { return };
    for (stream, peer) in std::iter::from_fn(|| listener.accept().ok()).take(most) {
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

async fn handshake(connection: Arc<Connection>, tls: Option<Arc<Tls>>, stream: TcpStream) {
    let Some(tls) = tls else { return serve_connection(&connection, Socket::new(stream)).await };
    let _ = stream.set_nodelay(true);
    // Boxed, so that plain connections do not pay for the size of a TLS session.
    let secured = Box::pin(async {
        let too_late = async {
            connection.gateway.stopping.cancelled().await;
            sleep(FIRST_REQUEST).await;
        };
        let accepted = tokio::select! {
            accepted = tls.accept(stream) => accepted,
            () = too_late => return,
        };
        match accepted {
            Ok(stream) => serve_connection(&connection, stream).await,
            // A port check that hangs up at once is no attempt to get in.
            Err(error) if error.kind() == io::ErrorKind::InvalidData => {
                connection
                    .gateway
                    .audit
                    .unauthenticated(Some(connection.peer.ip()), &format!("TLS: {error}"));
            }
            Err(_) => {}
        }
    });
    secured.await;
}

async fn serve_connection(connection: &Arc<Connection>, stream: impl AsyncRead + AsyncWrite + Unpin) {
    let activity = &Activity::default();
    let mut stream = Monitored(stream, activity);
    let until_done = async {
        // Boxed, so that a standing stream keeps none of it.
        let Some(body) = Box::pin(serve_requests(connection, &mut stream, activity)).await else { return };
        let _ = standing::write(body, &mut stream).await;
    };
    let is_in_the_way =
        || connection.place.as_ref().is_some_and(|place| budget::is_in_the_way(place.caller()));
    tokio::select! {
        biased;
        () = until_done => {}
        () = activity.obstructing(is_in_the_way) => {}
        () = activity.stalled(connection.gateway.limits.client_timeout) => {}
    }
}

/// Until the connection ends, or the head of a standing stream has been written. Then it returns the body.
async fn serve_requests(
    connection: &Arc<Connection>,
    stream: impl AsyncRead + AsyncWrite + Unpin,
    activity: &Activity,
) -> Option<Body> {
    let (stack, detached) = (&layers::mcp(), &Mutex::new(None));
    let service = service_fn(|request: Request<Incoming>| {
        activity.begin_request();
        let has_chunks = request.version() == Version::HTTP_11;
        stack.clone().oneshot(HttpRequest::new(request, connection)).map(move |outcome| {
            let mut response = outcome.unwrap_or_else(HttpError::into_json);
            if has_chunks && response.body().is_standing() {
                *detached.lock() = Some(standing::detach(&mut response));
            } else if connection.place.is_none() || connection.traffic.is_leaving() {
                response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
            }
            activity.begin_response();
            Ok::<_, Infallible>(response)
        })
    });
    let mut builder = http1::Builder::new();
    builder.header_read_timeout(None).max_buf_size(BUFFER_BYTES);
    let mut serving = pin!(builder.serve_connection(TokioIo::new(stream), service));
    // hyper waits only once it has flushed all that it has, or the client takes no more.
    let serve = |serving: Pin<&mut http1::Connection<_, _>>, cx: &mut Context<'_>| match serving.poll(cx) {
        Poll::Ready(_) => Poll::Ready(None),
        Poll::Pending if activity.is_blocked() => Poll::Pending,
        Poll::Pending => detached.lock().take().map_or(Poll::Pending, |body| Poll::Ready(Some(body))),
    };
    // A token of its own, so that polling it takes no lock that other connections share.
    let stopping = connection.gateway.stopping.child_token();
    if let Some(ending) = stopping.run_until_cancelled(poll_fn(|cx| serve(serving.as_mut(), cx))).await {
        return ending;
    }
    if !activity.is_used()
        && let Ok(ending) = timeout(FIRST_REQUEST, poll_fn(|cx| serve(serving.as_mut(), cx))).await
    {
        return ending;
    }
    serving.as_mut().graceful_shutdown();
    poll_fn(|cx| serve(serving.as_mut(), cx)).await
}
