//! `pinwall.toml`, with every default filled in.

use std::{collections::BTreeMap, net::SocketAddr, path::PathBuf, sync::Arc, time::Duration};

use ipnet::IpNet;
use url::Url;

use super::{IssuerSettings, Network, OAuth, Template, TlsSettings};
use crate::model::{Revision, words};

#[derive(Debug, Clone, PartialEq)]
pub struct Settings {
    pub listen: SocketAddr,
    pub public_url: Option<Url>,
    /// Web origins, besides the gateway's own, whose pages may call it: `https://app.example.com`.
    pub allowed_origins: Vec<String>,
    /// Whose `X-Forwarded-For` is believed.
    pub trusted_proxies: Vec<IpNet>,
    /// The caller for requests with no credentials.
    pub anonymous: Option<String>,
    pub tls: Option<TlsSettings>,
    pub admin: Option<super::AdminSettings>,
    /// By the name of their `[auth.jwt]` table.
    pub issuers: BTreeMap<String, IssuerSettings>,
    pub broker: Option<super::BrokerSettings>,
    pub store: StoreSettings,
    pub audit: AuditSettings,
    pub notify: Option<NotifySettings>,
    /// In the order of their names.
    pub scanners: Vec<Arc<super::ScannerSettings>>,
    pub search: Option<super::SearchSettings>,
    pub limits: Limits,
    pub upstreams: BTreeMap<String, UpstreamSettings>,
}

impl Settings {
    /// Where a client on the same machine reaches the gateway.
    pub fn local_url(&self) -> Option<Url> {
        let mut address = self.listen;
        if address.ip().is_unspecified() {
            address.set_ip(std::net::Ipv4Addr::LOCALHOST.into());
        }
        format!("{}://{address}/mcp", self.scheme()).parse().ok()
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct UpstreamSettings {
    pub connection: Connection,
    /// Each tenant's connection, already merged over the shared one. If there are any, other tenants
    /// do not see the upstream.
    pub tenants: BTreeMap<String, Connection>,
    /// Skips revision detection.
    pub protocol: Option<Revision>,
    pub prefix: String,
    /// For a call and its retries. Progress restarts it, up to `max_timeout` in all.
    pub timeout: Duration,
    pub max_timeout: Duration,
    /// For starting a process or session and listing what it has.
    pub start_timeout: Duration,
    pub refresh: Duration,
    pub on_drift: OnDrift,
    pub share: Share,
    /// How many processes or sessions may be open at once.
    pub max_sessions: usize,
    pub idle_timeout: Duration,
    /// Calls in flight. One principal gets at most half of what the others leave.
    pub max_concurrency: usize,
    /// Whether an HTTP 401, 403, 407, 413 or 429 proves that a call did not run.
    pub trust_refusals: bool,
    pub allow: Vec<ClientFeature>,
    pub results: ResultPolicy,
    pub sandbox: super::Confinement,
    /// Whether what `npx` or `uvx` would run is locked and installed by the gateway.
    pub pin_code: bool,
    pub on_start: Vec<StartCall>,
}

/// A call that the gateway makes on each new process or session, to switch further tools on.
#[derive(Debug, Clone, PartialEq)]
pub struct StartCall {
    /// By the vendor's own name.
    pub tool: String,
    pub arguments: serde_json::Map<String, serde_json::Value>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Connection {
    Stdio {
        command: Template,
        args: Vec<Template>,
        env: BTreeMap<String, Template>,
        cwd: Option<Template>,
    },
    Http {
        url: Template,
        headers: BTreeMap<String, Template>,
        network: Box<Network>,
        oauth: Option<Arc<OAuth>>,
    },
    /// A folder with a subfolder for each skill.
    Skills(PathBuf),
}

impl Connection {
    pub fn names_person(&self) -> bool {
        let Self::Stdio { args, env, .. } = self else { return false };
        args.iter().chain(env.values()).any(Template::names_person)
    }

    pub fn oauth(&self) -> Option<&OAuth> {
        if let Self::Http { oauth, .. } = self { oauth.as_deref() } else { None }
    }
}

/// Headers that frame or route a message, or that would make every call look like a repeat.
pub(super) fn is_reserved_header(name: &str) -> bool {
    const RESERVED: &str = "accept accept-encoding connection content-encoding content-length content-type expect \
        host idempotency-key keep-alive last-event-id mcp-method mcp-name mcp-protocol-version mcp-session-id te \
        trailer transfer-encoding upgrade";
    let name = name.to_ascii_lowercase();
    name.starts_with("mcp-param-") || RESERVED.split(' ').any(|reserved| reserved == name)
}

words! {
    pub enum OnDrift {
        Withhold = "withhold",
        ServePinned = "serve-pinned",
    }
}

words! {
    /// Who shares one process or upstream session.
    pub enum Share {
        Principal = "principal",
        Tenant = "tenant",
        All = "all",
    }
}

words! {
    /// Something that an upstream may ask of the caller in the middle of a call.
    pub enum ClientFeature {
        Sampling = "sampling",
        Elicitation = "elicitation",
        Roots = "roots",
    }
}

/// What is done to the text of results. An access rule overrides its upstream's, key by key.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct ResultPolicy {
    pub strip_invisible: Option<bool>,
    pub redact_secrets: Option<bool>,
    pub max_text_bytes: Option<usize>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct StoreSettings {
    /// PostgreSQL. Without it, SQLite in the state folder.
    pub url: Option<Template>,
    /// Certificates that PostgreSQL's must chain to, in place of the system's.
    pub ca: Option<PathBuf>,
    /// How long keys and results are kept. At least 24 hours.
    pub retention: Duration,
    /// For upstreams' tokens: the first encrypts, and all decrypt. Without any, a key in the state folder.
    pub token_keys: Vec<Template>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct AuditSettings {
    /// Never empty.
    pub sinks: Vec<AuditSink>,
    pub rotate_bytes: usize,
    /// Without it, no record is deleted.
    pub retention: Option<Duration>,
    pub include_arguments: bool,
    pub include_results: bool,
    /// An Ed25519 key in PKCS#8 PEM. Without it, one is made in the state folder.
    pub signing_key: Option<Template>,
    /// Where signed checkpoints are appended. Without it, the state folder.
    pub checkpoint_file: Option<PathBuf>,
    pub checkpoint_interval: Duration,
}

words! {
    pub enum AuditSink {
        Files = "files",
        Store = "store",
        Stdout = "stdout",
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct NotifySettings {
    pub webhook: Template,
    /// The HMAC key for the signature header.
    pub secret: Option<Template>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Limits {
    pub request_bytes: usize,
    pub result_bytes: usize,
    pub json_depth: usize,
    /// Per upstream.
    pub items: usize,
    pub pages: usize,
    pub definition_bytes: usize,
    /// Bodies of ledgered results, kept for repeats. The oldest go first.
    pub stored_result_bytes: usize,
    /// Repeats of one principal that wait for a call in flight.
    pub waiters: usize,
    /// One principal's calls in the ledger at once, on one gateway.
    pub open_calls: usize,
    /// Undecided approvals per principal.
    pub open_approvals: usize,
    /// Times that one call may come back for input.
    pub input_rounds: usize,
    /// `check` warns of a view that costs more.
    pub view_tokens: usize,
    /// On the MCP listener.
    pub connections: usize,
    /// Listening streams. One principal gets at most half.
    pub streams: usize,
    /// Callers' sessions that are remembered.
    pub sessions: usize,
    pub subscriptions: usize,
    /// Large requests and results in memory, all together.
    pub buffered_bytes: usize,
    /// For a client to send a request, or to take more of a response.
    pub client_timeout: Duration,
    /// Unanswered calls in a row that open an upstream's breaker.
    pub breaker_failures: usize,
}
