//! Noticing a connection that has stalled or gone idle, with one slow timer for all its requests.

use std::{
    future::poll_fn,
    io::{self, IoSlice},
    pin::Pin,
    sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
    task::{Context, Poll},
    time::Duration,
};

use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    time::sleep,
};

use crate::telemetry::Rejection;

/// Between requests. It outlasts the usual 60 s of a load balancer, and a stream's keep-alive comments.
const IDLE_TIMEOUT: Duration = Duration::from_secs(75);
/// While others wait for the memory that it holds, a client must take this much in each window.
const MIN_BYTES_PER_WINDOW: usize = 4 << 20;
const WINDOW: Duration = Duration::from_secs(2);

/// Only the connection's own task touches it.
#[derive(Default)]
pub(super) struct Activity {
    used: AtomicBool,
    /// A request waits for the gateway, not the other way round.
    serving: AtomicBool,
    /// The client's side takes no more.
    blocked: AtomicBool,
    /// Something has happened since the last look.
    moved: AtomicBool,
    /// Since the window began.
    written: AtomicUsize,
}

/// A stream whose writes are reported to a [`Activity`].
pub(super) struct Monitored<'a, S>(pub S, pub &'a Activity);

impl Activity {
    pub fn begin_request(&self) {
        self.used.store(true, Relaxed);
        self.serving.store(true, Relaxed);
    }

    pub fn begin_response(&self) {
        self.serving.store(false, Relaxed);
        self.moved.store(true, Relaxed);
    }

    pub fn is_blocked(&self) -> bool {
        self.blocked.load(Relaxed)
    }

    pub fn is_used(&self) -> bool {
        self.used.load(Relaxed)
    }

    /// Returns when the connection is to be closed, because its client reads slowly and others pay for that.
    /// Poll it after the connection, whose writes wake it.
    pub async fn obstructing(&self, is_in_the_way: impl Fn() -> bool) {
        loop {
            poll_fn(|_| if self.blocked.load(Relaxed) { Poll::Ready(()) } else { Poll::Pending }).await;
            self.written.store(0, Relaxed);
            Box::pin(sleep(WINDOW)).await;
            let is_slow = self.blocked.load(Relaxed) && self.written.load(Relaxed) < MIN_BYTES_PER_WINDOW;
            if is_slow && is_in_the_way() {
                return Rejection::SlowClient.count();
            }
        }
    }

    /// Returns when the connection is to be closed.
    pub async fn stalled(&self, client_timeout: Duration) {
        let (tick, mut still) = (client_timeout.min(IDLE_TIMEOUT) / 4, Duration::ZERO);
        loop {
            sleep(tick).await;
            let is_slow = self.blocked.load(Relaxed) || !self.is_used();
            let is_alive = self.moved.swap(false, Relaxed) || self.serving.load(Relaxed) && !is_slow;
            still = if is_alive { Duration::ZERO } else { still + tick };
            match is_slow {
                true if still >= client_timeout => return Rejection::SlowClient.count(),
                false if still >= IDLE_TIMEOUT => return,
                _ => {}
            }
        }
    }

    fn wrote(&self, written: Poll<io::Result<usize>>) -> Poll<io::Result<usize>> {
        if let Poll::Ready(Ok(bytes)) = written {
            self.moved.store(true, Relaxed);
            self.written.store(self.written.load(Relaxed).saturating_add(bytes), Relaxed);
        }
        self.flushed(written)
    }

    /// A flush with nothing to do is no progress.
    fn flushed<T>(&self, flushed: Poll<T>) -> Poll<T> {
        if self.blocked.load(Relaxed) != flushed.is_pending() {
            self.blocked.store(flushed.is_pending(), Relaxed);
            self.moved.store(true, Relaxed);
        }
        flushed
    }
}

impl<S: AsyncRead + Unpin> AsyncRead for Monitored<'_, S> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        into: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_read(cx, into)
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for Monitored<'_, S> {
    fn poll_write(self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        let Self(stream, activity) = self.get_mut();
        activity.wrote(Pin::new(stream).poll_write(cx, bytes))
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        pieces: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let Self(stream, activity) = self.get_mut();
        activity.wrote(Pin::new(stream).poll_write_vectored(cx, pieces))
    }

    fn is_write_vectored(&self) -> bool {
        self.0.is_write_vectored()
    }

    fn poll_flush(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let Self(stream, activity) = self.get_mut();
        activity.flushed(Pin::new(stream).poll_flush(cx))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_shutdown(cx)
    }
}
