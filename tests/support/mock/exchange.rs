//! One request at the mock, and everything that a script can do about it.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use super::{Stream, http::Response, stdio::Relay};
use crate::support::{wait::poll, *};

pub struct Exchange {
    pub request: Received,
    /// Counts this tool's calls, or this method's requests, from 1.
    pub nth: usize,
    pub(super) mock: Mock,
    outlet: Outlet,
}

impl Exchange {
    pub(super) fn new(mock: Mock, request: Received, nth: usize, outlet: Outlet) -> Self {
        Self { request, nth, mock, outlet }
    }

    pub(super) fn run(self) {
        let script = self.mock.state().scripts.get(self.request.subject()).cloned();
        match script {
            Some(script) => script(&self),
            None => self.usual(),
        }
    }

    pub fn id(&self) -> &Value {
        &self.request.message["id"]
    }

    pub fn reply(&self, mut result: Value) {
        if self.mock.is_modern() && result.get("resultType").is_none() {
            result["resultType"] = json!("complete");
        }
        self.reply_raw(&result.to_string());
    }

    /// Replies with a tool result of one text block.
    pub fn reply_text(&self, text: &str) {
        self.reply(json!({"content": [{"type": "text", "text": text}]}));
    }

    /// Replies with this text as the result, valid or not.
    pub fn reply_raw(&self, result: &str) {
        self.outlet.send(&format!(r#"{{"jsonrpc":"2.0","id":{},"result":{result}}}"#, self.id()), true);
    }

    pub fn fail(&self, code: i64, message: &str) {
        self.fail_with(json!({"code": code, "message": message}));
    }

    pub fn fail_with(&self, error: Value) {
        self.outlet.send(&json!({"jsonrpc": "2.0", "id": self.id(), "error": error}).to_string(), true);
    }

    /// Sends any message ahead of the answer.
    pub fn send(&self, message: &Value) {
        self.outlet.send(&message.to_string(), false);
    }

    pub fn notify(&self, method: &str, params: Value) {
        self.send(&notification(method, params));
    }

    /// Reports progress, if the request asked for it.
    pub fn progress(&self, progress: u64, message: &str) {
        if let Some(token) = self.request.params()["_meta"].get("progressToken") {
            let params = json!({"progressToken": token, "progress": progress, "message": message});
            self.notify("notifications/progress", params);
        }
    }

    /// Sends a request, as servers of the session era do, and returns the whole response.
    pub fn ask(&self, method: &str, params: Value) -> Value {
        static NEXT_ID: AtomicUsize = AtomicUsize::new(0);
        let id = format!("ask-{}", NEXT_ID.fetch_add(1, Ordering::Relaxed));
        self.send(&json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params}));
        let answer = || self.mock.calls("").into_iter().find(|seen| seen.message["id"] == id);
        self.wait(|| answer().is_some());
        answer().map_or(Value::Null, |seen| seen.message)
    }

    /// Writes bytes as they are: to standard output, or into an event stream.
    pub fn write(&self, bytes: impl AsRef<[u8]>) {
        match &self.outlet {
            Outlet::Post(response) | Outlet::Events(response) => response.write(bytes.as_ref()),
            Outlet::Pipe(relay) => relay.stdout(bytes.as_ref()),
        }
    }

    /// Closes the connection without an answer. Over stdio the process exits.
    pub fn cut(&self) {
        match &self.outlet {
            Outlet::Post(response) | Outlet::Events(response) => response.cut(),
            Outlet::Pipe(relay) => relay.cut(),
        }
    }

    /// The HTTP response itself.
    pub fn http(&self) -> &Response {
        match &self.outlet {
            Outlet::Post(response) | Outlet::Events(response) => response,
            Outlet::Pipe(_) => panic!("a stdio mock has no HTTP response"),
        }
    }

    /// The process itself.
    pub fn process(&self) -> &Relay {
        match &self.outlet {
            Outlet::Pipe(relay) => relay,
            _ => panic!("an HTTP mock has no process"),
        }
    }

    pub fn is_cancelled(&self) -> bool {
        let names_this =
            |seen: &Received| seen.peer == self.request.peer && seen.params()["requestId"] == *self.id();
        self.outlet.is_closed() || self.mock.calls("notifications/cancelled").iter().any(names_this)
    }

    /// Waits for the condition, or for the test to end.
    pub fn wait(&self, mut condition: impl FnMut() -> bool) {
        poll(Duration::MAX, || (condition() || self.mock.state().shut).then_some(()));
    }

    /// Makes this request's stream one that `Mock::push` writes to.
    pub(super) fn subscribe(&self) {
        let (outlet, peer) = (self.outlet.clone(), self.request.peer.clone());
        self.mock.state().streams.push(Stream { outlet, peer, subscription: Some(self.id().clone()) });
    }
}

/// Where messages for the gateway are written.
#[derive(Clone)]
pub(super) enum Outlet {
    /// A POST's own response, which ends with the answer.
    Post(Arc<Response>),
    /// An event stream that outlives any one request.
    Events(Arc<Response>),
    Pipe(Arc<Relay>),
}

impl Outlet {
    pub fn send(&self, message: &str, is_answer: bool) {
        match self {
            Self::Post(response) if is_answer => response.answer(message),
            Self::Post(response) | Self::Events(response) => response.event(message),
            Self::Pipe(relay) => relay.line(message),
        }
    }

    pub fn is_closed(&self) -> bool {
        match self {
            Self::Post(response) | Self::Events(response) => response.is_closed(),
            Self::Pipe(relay) => relay.is_closed(),
        }
    }
}
