//! Response bodies: one JSON message, or an event stream that drives its own request.

use std::{
    collections::VecDeque,
    convert::Infallible,
    pin::Pin,
    task::{Context, Poll, ready},
    time::Duration,
};

use bytes::Bytes;
use futures_util::{FutureExt, future::BoxFuture};
use http::{HeaderValue, Response, StatusCode, header::CONTENT_TYPE};
use hyper::body::{Frame, SizeHint};
use tokio::{
    sync::mpsc,
    time::{Instant, Sleep, sleep},
};
use tokio_util::task::TaskTracker;

use super::{answer::Answer, traffic::StreamPlace};
use crate::{
    json::{Rope, Text},
    store::Receipt,
    wire::sse,
};

const KEEP_ALIVE: Duration = Duration::from_secs(15);
/// What a socket takes without waiting for its reader.
const WRITTEN_AT_ONCE: usize = 16 << 10;

/// A request in progress. `None` comes out of one that was cancelled.
pub(super) struct Work {
    future: Option<BoxFuture<'static, Option<Answer>>>,
    /// In the session era a disconnect is not a cancellation, so unfinished work moves here.
    outlives_in: Option<TaskTracker>,
}

#[derive(Default)]
pub(super) struct Body {
    ready: VecDeque<Bytes>,
    /// The answer that ends a stream. It follows what is ready.
    last_event: sse::Encoder,
    /// Marked when hyper takes the last piece, which it does only while the caller is connected.
    receipts: Vec<Receipt>,
    stream: Option<Box<Stream>>,
}

struct Stream {
    work: Work,
    side_messages: mpsc::Receiver<Text>,
    quiet: Pin<Box<Sleep>>,
    place: Option<StreamPlace>,
}

impl Work {
    pub fn new(
        future: impl Future<Output = Option<Answer>> + Send + 'static,
        outlives_in: Option<TaskTracker>,
    ) -> Self {
        Self { future: Some(future.boxed()), outlives_in }
    }
}

impl Future for Work {
    type Output = Option<Answer>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Answer>> {
        let Some(future) = &mut self.future else { return Poll::Ready(None) };
        let answer = ready!(future.poll_unpin(cx));
        self.future = None;
        Poll::Ready(answer)
    }
}

impl Drop for Work {
    fn drop(&mut self) {
        if let (Some(future), Some(tasks)) = (self.future.take(), &self.outlives_in)
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            tasks.spawn_on(future, &runtime);
        }
    }
}

impl Body {
    pub fn json(message: Rope) -> Self {
        Self { ready: message.into_pieces().collect(), ..Self::default() }
    }

    pub fn answer(Answer { message, receipts, .. }: Answer) -> Self {
        Self { receipts, ..Self::json(message) }
    }

    /// A stream of nothing but the answer.
    pub fn only_event(Answer { message, receipts, .. }: Answer) -> Self {
        Self { last_event: sse::Encoder::new(message.into_pieces()), receipts, ..Self::default() }
    }

    pub fn whole(bytes: Bytes) -> Self {
        Self { ready: [bytes].into(), ..Self::default() }
    }

    /// Sends `first`, then the side messages as they come, and the answer last.
    pub fn events(first: Bytes, side_messages: mpsc::Receiver<Text>, work: Work) -> Self {
        let stream = Stream { work, side_messages, quiet: Box::pin(sleep(KEEP_ALIVE)), place: None };
        Self { stream: Some(Box::new(stream)), ..Self::whole(first) }
    }

    /// Keeps the place for as long as this is an open stream.
    pub fn occupy(&mut self, place: Option<StreamPlace>) {
        if let Some(stream) = &mut self.stream {
            stream.place = place;
        }
    }

    /// Whether it is a stream for messages that belong to no call, which ends only when one side leaves.
    pub fn is_standing(&self) -> bool {
        self.stream.as_ref().is_some_and(|stream| stream.place.is_some())
    }

    fn poll_stream(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        let Some(stream) = &mut self.stream else { return Poll::Ready(()) };
        if let Poll::Ready(answer) = stream.work.poll_unpin(cx) {
            while let Ok(side_message) = stream.side_messages.try_recv() {
                self.ready.push_back(event(&side_message));
            }
            if let Some(answer) = answer {
                self.last_event = sse::Encoder::new(answer.message.into_pieces());
                self.receipts = answer.receipts;
            }
            self.stream = None;
            return Poll::Ready(());
        }
        self.ready.push_back(match stream.side_messages.poll_recv(cx) {
            Poll::Ready(Some(side_message)) => event(&side_message),
            _ => ready!(stream.quiet.poll_unpin(cx).map(|()| sse::KEEP_ALIVE)),
        });
        stream.quiet.as_mut().reset(Instant::now() + KEEP_ALIVE);
        Poll::Ready(())
    }
}

pub(super) fn event(message: &Text) -> Bytes {
    sse::event([message.bytes().clone()])
}

impl hyper::body::Body for Body {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        if self.ready.is_empty() {
            ready!(self.poll_stream(cx));
        }
        let mut piece = self.ready.pop_front().or_else(|| self.last_event.next_part());
        // hyper takes a piece of any length at once, but the next only when most of it has been written.
        if self.is_end_stream()
            && !self.receipts.is_empty()
            && let Some(last) = piece.as_mut().filter(|last| last.len() > WRITTEN_AT_ONCE)
        {
            self.ready.push_back(last.split_off(last.len() - 1));
        }
        if self.is_end_stream() {
            self.receipts.drain(..).for_each(Receipt::delivered);
        }
        Poll::Ready(piece.map(|piece| Ok(Frame::data(piece))))
    }

    fn is_end_stream(&self) -> bool {
        self.ready.is_empty() && self.stream.is_none() && self.last_event.is_done()
    }

    fn size_hint(&self) -> SizeHint {
        if self.stream.is_some() || !self.last_event.is_done() {
            return SizeHint::default();
        }
        SizeHint::with_exact(self.ready.iter().map(|piece| piece.len() as u64).sum())
    }
}

pub(super) fn respond(status: StatusCode, media_type: &'static str, body: Body) -> Response<Body> {
    let mut response = Response::new(body);
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(media_type));
    response
}

pub(super) fn empty(status: StatusCode) -> Response<Body> {
    let mut response = Response::default();
    *response.status_mut() = status;
    response
}
