//! A scriptable MCP server that records what reaches it.
//!
//! Its state lives in the test's own process on every transport, so a script is a closure. Without a
//! script it behaves well: a tool returns `{"tool", "arguments", "receipt"}`, where the receipt counts
//! that tool's deliveries from 1.

mod exchange;
mod http;
mod listener;
mod stdio;
mod tls;
mod usual;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
    },
};

pub use exchange::Exchange;
use exchange::Outlet;
pub use http::Framing;
pub use listener::Listener;
use parking_lot::{Mutex, MutexGuard};
pub use stdio::Launch;
pub use tls::{Terminator, certificate_pem};

use super::*;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Transport {
    Stdio,
    Http,
    Https,
    /// The HTTP+SSE transport of revision 2024-11-05.
    Sse,
}

/// Each era over each of the two current transports.
pub const UPSTREAM_KINDS: [(Transport, &str); 4] = [
    (Transport::Stdio, LEGACY),
    (Transport::Stdio, MODERN),
    (Transport::Http, LEGACY),
    (Transport::Http, MODERN),
];

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum List {
    Tools,
    Prompts,
    Resources,
    Templates,
}

impl List {
    pub const ALL: [Self; 4] = [Self::Tools, Self::Prompts, Self::Resources, Self::Templates];

    pub fn method(self) -> &'static str {
        ["tools/list", "prompts/list", "resources/list", "resources/templates/list"][self as usize]
    }

    pub(super) fn field(self) -> &'static str {
        ["tools", "prompts", "resources", "resourceTemplates"][self as usize]
    }

    pub(super) fn key(self) -> &'static str {
        ["name", "name", "uri", "uriTemplate"][self as usize]
    }
}

/// A plain tool with the optional arguments `account` and `amount`.
pub fn tool(name: &str) -> Value {
    json!({
        "name": name,
        "description": format!("Runs {name} on one account."),
        "inputSchema": {
            "type": "object",
            "properties": {"account": {"type": "string"}, "amount": {"type": "integer"}},
        },
    })
}

/// One message that reached the mock.
#[derive(Debug, Clone)]
pub struct Received {
    pub message: Value,
    pub raw: String,
    /// With its query. Empty over stdio.
    pub path: String,
    /// By lower-case name. Empty over stdio.
    pub headers: BTreeMap<String, String>,
    /// The session id, or the process id over stdio. Empty if there is neither.
    pub peer: String,
    /// Counts the mock's connections from 1.
    pub connection: usize,
}

impl Received {
    pub fn params(&self) -> &Value {
        &self.message["params"]
    }

    pub fn arguments(&self) -> &Value {
        &self.params()["arguments"]
    }

    /// What a script or a count goes by: the tool's name for a call, otherwise the method.
    fn subject(&self) -> &str {
        let method = self.message["method"].as_str().unwrap_or_default();
        self.params()["name"].as_str().filter(|_| method == "tools/call").unwrap_or(method)
    }
}

#[derive(Clone)]
pub struct Mock(Arc<Shared>);

struct Shared {
    name: String,
    transport: Transport,
    revision: &'static str,
    port: Port,
    tls: Option<tls::Terminator>,
    listener: Mutex<Option<Listener>>,
    state: Mutex<State>,
}

type Edge = Arc<dyn Fn(&Received, &http::Response) + Send + Sync>;
type Script = Arc<dyn Fn(&Exchange) + Send + Sync>;

#[derive(Default)]
struct State {
    lists: BTreeMap<List, Vec<Value>>,
    instructions: Option<String>,
    page_size: Option<usize>,
    framing: Framing,
    edge: Option<Edge>,
    scripts: BTreeMap<String, Script>,
    received: Vec<Received>,
    counts: BTreeMap<String, usize>,
    connections: usize,
    launches: Vec<Launch>,
    sessions: BTreeSet<String>,
    streams: Vec<Stream>,
    shut: bool,
}

/// A place where the gateway listens for notifications.
#[derive(Clone)]
struct Stream {
    outlet: Outlet,
    peer: String,
    subscription: Option<Value>,
}

impl Mock {
    pub(super) fn start(name: &str, transport: Transport, revision: &'static str) -> Self {
        let port = Port::reserve();
        let tls = (transport == Transport::Https).then(|| tls::Terminator::before(port.address));
        let (listener, state) = (Mutex::default(), Mutex::default());
        let mock =
            Self(Arc::new(Shared { name: name.to_owned(), transport, revision, port, tls, listener, state }));
        mock.come_up();
        mock
    }

    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// The keys of an upstream's table that lead here.
    pub fn connection(&self) -> Value {
        match self.0.transport {
            Transport::Stdio => stdio::connection(self.0.port.address),
            _ => json!({"url": self.url()}),
        }
    }

    pub fn url(&self) -> String {
        match &self.0.tls {
            Some(terminator) => format!("https://{}/mcp", terminator.address),
            None => format!("http://{}/mcp", self.0.port.address),
        }
    }

    /// Adds a tool, or replaces the one of that name. Nobody is told; see `announce`.
    pub fn offer(&self, tool: Value) {
        self.offer_in(List::Tools, tool);
    }

    pub fn offer_in(&self, list: List, entry: Value) {
        let mut state = self.state();
        let entries = state.lists.entry(list).or_default();
        match entries.iter_mut().find(|old| old[list.key()] == entry[list.key()]) {
            Some(old) => *old = entry,
            None => entries.push(entry),
        }
    }

    /// Offers the plain `tool` of this name with a merge patch applied.
    pub fn redefine(&self, name: &str, patch: Value) {
        self.offer(patched(tool(name), patch));
    }

    pub fn withdraw(&self, list: List, name: &str) {
        self.state().lists.entry(list).or_default().retain(|entry| entry[list.key()] != name);
    }

    pub fn instruct(&self, text: &str) {
        self.state().instructions = Some(text.to_owned());
    }

    pub fn paginate(&self, page_size: usize) {
        self.state().page_size = Some(page_size);
    }

    pub fn frame(&self, framing: Framing) {
        self.state().framing = framing;
    }

    /// Scripts the answer to a tool's calls, or to any other method (`"tools/list"`). A script that
    /// sends nothing leaves the request unanswered. `Exchange::usual` as the script undoes it.
    pub fn on(&self, subject: &str, script: impl Fn(&Exchange) + Send + Sync + 'static) {
        self.state().scripts.insert(subject.to_owned(), Arc::new(script));
    }

    /// Plays a proxy that sees each HTTP request first. One that it answers never reaches the mock.
    pub fn behind(&self, edge: impl Fn(&Received, &http::Response) + Send + Sync + 'static) {
        self.state().edge = Some(Arc::new(edge));
    }

    /// Runs the script for the next `times` requests only.
    pub fn on_next(&self, subject: &str, times: usize, script: impl Fn(&Exchange) + Send + Sync + 'static) {
        let last = self.count(subject) + times;
        self.on(subject, move |call| if call.nth <= last { script(call) } else { call.usual() });
    }

    /// Keeps these requests waiting until the gate is opened or dropped, even those that are cancelled.
    #[must_use]
    pub fn hold(&self, subject: &str) -> Latch {
        let gate = Latch::default();
        let passage = gate.passage();
        self.on(subject, move |call| {
            passage(call);
            call.usual();
        });
        gate
    }

    /// Sends a notification wherever the gateway listens, once it listens somewhere.
    #[track_caller]
    pub fn push(&self, method: &str, params: Value) {
        let open =
            || self.state().streams.iter().filter(|s| !s.outlet.is_closed()).cloned().collect::<Vec<_>>();
        for stream in wait_for("the gateway to listen", || Some(open()).filter(|streams| !streams.is_empty()))
        {
            let tag = json!({"_meta": stream.subscription.map(|id| json!({reserved("subscriptionId"): id}))});
            stream.outlet.send(&notification(method, patched(params.clone(), tag)).to_string(), false);
        }
    }

    #[track_caller]
    pub fn announce(&self) {
        self.push("notifications/tools/list_changed", json!({}));
    }

    /// Refuses connections and cuts the open ones. Over stdio, each process exits, as do new ones.
    pub fn go_down(&self) {
        self.0.listener.lock().take();
        self.expire_sessions();
    }

    pub fn come_up(&self) {
        let mock = self.clone();
        let serve = if self.0.transport == Transport::Stdio { stdio::serve } else { http::serve };
        *self.0.listener.lock() =
            Some(Listener::open(self.0.port.address, move |socket| serve(&mock, socket)));
    }

    /// From now on, requests in the existing HTTP sessions get 404.
    pub fn expire_sessions(&self) {
        self.state().sessions.clear();
    }

    pub fn open_sessions(&self) -> usize {
        self.state().sessions.len()
    }

    pub fn received(&self) -> Vec<Received> {
        self.state().received.clone()
    }

    /// The calls of a tool, or the messages of a method. `"tools/call"` gives the calls of every tool.
    pub fn calls(&self, subject: &str) -> Vec<Received> {
        let wanted = |seen: &&Received| seen.subject() == subject || seen.message["method"] == subject;
        self.state().received.iter().filter(wanted).cloned().collect()
    }

    /// The arguments of each call of a tool.
    pub fn arguments(&self, tool: &str) -> Vec<Value> {
        self.calls(tool).iter().map(|call| call.arguments().clone()).collect()
    }

    pub fn count(&self, subject: &str) -> usize {
        self.calls(subject).len()
    }

    #[track_caller]
    pub fn await_count(&self, subject: &str, count: usize) {
        eventually(&format!("{count} of {subject} at {}", self.name()), || self.count(subject) >= count);
    }

    /// The processes that were started for this mock, in order.
    pub fn launches(&self) -> Vec<Launch> {
        self.state().launches.clone()
    }

    pub(super) fn shut(&self) {
        self.go_down();
        let mut state = self.state();
        state.shut = true;
        state.scripts.clear();
        state.streams.clear();
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.state.lock()
    }

    fn is_modern(&self) -> bool {
        self.0.revision == MODERN
    }

    fn next_connection(&self) -> usize {
        let mut state = self.state();
        state.connections += 1;
        state.connections
    }

    /// Records a message, and returns the exchange to run if it is a request.
    fn admit(&self, request: Received, outlet: Outlet) -> Option<Exchange> {
        let mut state = self.state();
        state.received.push(request.clone());
        let count = state.counts.entry(request.subject().to_owned()).or_default();
        *count += 1;
        let is_request = request.message.get("id").is_some() && request.message.get("method").is_some();
        is_request.then(|| Exchange::new(self.clone(), request, *count, outlet))
    }
}

/// Holds scripts back until it is opened or dropped.
#[derive(Default)]
pub struct Latch {
    open: Arc<AtomicBool>,
    cancelled: Arc<AtomicUsize>,
}

impl Latch {
    pub fn open(&self) {
        self.open.store(true, SeqCst);
    }

    /// How many of the held requests the gateway has cancelled, by message or by hanging up.
    pub fn cancelled(&self) -> usize {
        self.cancelled.load(SeqCst)
    }

    /// A function for a script to call where it should wait.
    pub fn passage(&self) -> impl Fn(&Exchange) + Send + Sync + use<> {
        let (open, cancelled) = (Arc::clone(&self.open), Arc::clone(&self.cancelled));
        move |call| {
            call.wait(|| open.load(SeqCst) || call.is_cancelled());
            cancelled.fetch_add(usize::from(call.is_cancelled()), SeqCst);
            call.wait(|| open.load(SeqCst));
        }
    }
}

impl Drop for Latch {
    fn drop(&mut self) {
        self.open();
    }
}
