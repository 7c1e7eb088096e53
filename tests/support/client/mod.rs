//! MCP clients for every revision. They send only what a test asks for, and never retry.

mod reply;
mod request;
mod stdio;

use std::{
    net::SocketAddr,
    sync::atomic::{AtomicU64, Ordering},
};

pub use reply::*;
pub use request::*;
pub use stdio::*;

use super::*;

/// A client over streamable HTTP. Each request has its own connection, so threads may share one client.
#[derive(Clone)]
pub struct Client {
    pub address: SocketAddr,
    pub token: Option<String>,
    pub session: Option<String>,
    path: String,
    dialect: Dialect,
}

impl Client {
    /// A client that has sent nothing yet.
    pub fn new(address: SocketAddr, token: Option<&str>, revision: &'static str) -> Self {
        let dialect = Dialect { revision, capabilities: json!({}) };
        Self { address, token: token.map(str::to_owned), session: None, path: "/mcp".into(), dialect }
    }

    pub fn at(self, path: &str) -> Self {
        Self { path: path.into(), ..self }
    }

    pub fn declaring(mut self, capabilities: Value) -> Self {
        self.dialect.capabilities = capabilities;
        self
    }

    /// Completes the handshake, if the revision has one.
    #[track_caller]
    pub fn opened(mut self) -> Self {
        if !self.is_modern() {
            let greeting = self.greet();
            assert_eq!(greeting.result()["protocolVersion"], self.dialect.revision);
            self.session = greeting.header("mcp-session-id").map(str::to_owned);
            assert_eq!(self.notify("notifications/initialized", json!({})).status, 202);
        }
        self
    }

    pub fn is_modern(&self) -> bool {
        self.dialect.revision == MODERN
    }

    /// Sends `initialize` or `server/discover`.
    #[track_caller]
    pub fn greet(&self) -> Reply {
        self.post(self.dialect.greeting()).without("mcp-session-id").send()
    }

    #[track_caller]
    pub fn request(&self, method: &str, params: Value) -> Reply {
        self.prepare(method, params).send()
    }

    #[track_caller]
    pub fn notify(&self, method: &str, params: Value) -> Reply {
        self.post(notification(method, params)).send()
    }

    /// Answers a request that came from the server.
    #[track_caller]
    pub fn answer(&self, request: &Value, result: Value) -> Reply {
        self.post(json!({"jsonrpc": "2.0", "id": request["id"], "result": result})).send()
    }

    #[track_caller]
    pub fn call(&self, tool: &str, arguments: Value) -> Reply {
        self.prepare_call(tool, arguments).send()
    }

    /// Calls with an idempotency key in `_meta`.
    #[track_caller]
    pub fn call_keyed(&self, tool: &str, arguments: Value, key: &str) -> Reply {
        self.prepare_call(tool, arguments).key(key).send()
    }

    /// Calls with no arguments until the gateway refuses with this code or, for `None`, does not refuse.
    #[track_caller]
    pub fn await_refusal(&self, tool: &str, code: Option<&str>) -> Reply {
        wait_for(&format!("{tool} to give {code:?}"), || {
            Some(self.call(tool, json!({})))
                .filter(|reply| reply.rpc_error().is_none() && reply.code() == code)
        })
    }

    /// Every entry of a list, over all its pages.
    #[track_caller]
    pub fn list(&self, list: List) -> Vec<Value> {
        let (mut entries, mut params) = (Vec::new(), json!({}));
        loop {
            let reply = self.request(list.method(), params);
            entries.extend_from_slice(reply.result()[list.field()].as_array().unwrap());
            match reply.result().get("nextCursor") {
                Some(cursor) => params = json!({"cursor": cursor}),
                None => return entries,
            }
        }
    }

    /// The names or URIs in a list, sorted.
    #[track_caller]
    pub fn names(&self, list: List) -> Vec<String> {
        let mut names: Vec<_> =
            self.list(list).iter().map(|entry| entry[list.key()].as_str().unwrap().to_owned()).collect();
        names.sort();
        names
    }

    /// Opens the stream of notifications: changes to every list, and to these resources.
    #[track_caller]
    pub fn listen(&self, uris: &[&str]) -> Feed {
        if self.is_modern() {
            let wanted = json!({"toolsListChanged": true, "promptsListChanged": true,
                "resourcesListChanged": true, "resourceSubscriptions": uris});
            let feed = self.prepare("subscriptions/listen", json!({"notifications": wanted})).start().feed();
            feed.await_message("notifications/subscriptions/acknowledged");
            return feed;
        }
        let feed = self.post(json!({})).method("GET").body("").start().feed();
        for uri in uris {
            self.request("resources/subscribe", json!({"uri": uri}));
        }
        feed
    }

    pub fn prepare_call(&self, tool: &str, arguments: Value) -> Request {
        self.prepare("tools/call", json!({"name": tool, "arguments": arguments}))
    }

    /// A correct request for this revision, to be altered before it is sent.
    pub fn prepare(&self, method: &str, params: Value) -> Request {
        self.post(self.dialect.request(method, params))
    }

    /// Any message, with the headers that this revision requires for it.
    pub fn post(&self, message: Value) -> Request {
        let text = |value: &Value| value.as_str().map(str::to_owned);
        let (revision, params) = (self.dialect.revision, &message["params"]);
        let name = ["name", "uri", "taskId"].iter().find_map(|key| text(&params[key]));
        let headers = [
            ("authorization", self.token.as_ref().map(|token| format!("Bearer {token}"))),
            ("mcp-session-id", self.session.clone()),
            ("mcp-protocol-version", (revision >= "2025-06-18").then(|| revision.to_owned())),
            ("mcp-method", text(&message["method"]).filter(|_| self.is_modern())),
            ("mcp-name", name.filter(|_| self.is_modern()).map(|name| header_text(&name))),
        ];
        let present = headers.into_iter().filter_map(|(name, value)| Some((name, value?)));
        present.fold(Request::new(self.address, message).path(&self.path), |request, (name, value)| {
            request.header(name, &value)
        })
    }
}

/// How one revision wraps its messages.
#[derive(Clone)]
struct Dialect {
    revision: &'static str,
    capabilities: Value,
}

impl Dialect {
    fn greeting(&self) -> Value {
        if self.revision == MODERN {
            return self.request("server/discover", json!({}));
        }
        let params = json!({"protocolVersion": self.revision, "capabilities": self.capabilities,
            "clientInfo": {"name": "test-client", "version": "1"}});
        self.request("initialize", params)
    }

    fn request(&self, method: &str, mut params: Value) -> Value {
        static NEXT_ID: AtomicU64 = AtomicU64::new(1000);
        if self.revision == MODERN {
            let meta = &mut params["_meta"];
            meta[reserved("protocolVersion")] = json!(MODERN);
            meta[reserved("clientInfo")] = json!({"name": "test-client", "version": "1"});
            meta[reserved("clientCapabilities")] = self.capabilities.clone();
        }
        let id = NEXT_ID.fetch_add(1, Ordering::Relaxed);
        json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params})
    }
}

pub fn notification(method: &str, params: Value) -> Value {
    json!({"jsonrpc": "2.0", "method": method, "params": params})
}

/// One of the protocol's own `_meta` keys.
pub fn reserved(key: &str) -> String {
    format!("io.modelcontextprotocol/{key}")
}

/// Text as an `Mcp-*` header carries it.
pub fn header_text(text: &str) -> String {
    use base64::prelude::*;
    let plain = text.trim() == text && text.bytes().all(|byte| (b' '..=b'~').contains(&byte));
    if plain { text.to_owned() } else { format!("=?base64?{}?=", BASE64_STANDARD.encode(text)) }
}
