//! `pinwall.toml`, apart from its upstreams.

use std::{
    collections::BTreeSet,
    net::{IpAddr, Ipv4Addr, SocketAddr},
    path::Path,
    time::Duration,
};

use ipnet::IpNet;
use url::Url;

use super::{
    Names,
    admin::{self, AdminKeys},
    broker::{self, BrokerKeys},
    field::Field,
    identity::{self, IssuerKeys, TlsKeys},
    inspect::{self, ScannerKeys},
    keys::{Keys, keys},
    limits::{self, LimitKeys},
    schema::{string, string_like},
    search::{self, SearchKeys},
    source::Source,
    upstream::{self, UpstreamKeys},
    values::{
        Address, File, Flag, List, Map, Name, Size, Templated, Time, WebAddress, kinds, some_of, web_url,
        word_kinds,
    },
    vendor,
};
use crate::{
    config::{AuditSettings, AuditSink, NotifySettings, Settings, StoreSettings},
    model::is_loopback,
};

const DAY: Duration = Duration::from_hours(24);

keys! {
    /// Listeners, upstreams, authentication and the store
    #[refuses(["teams", "access", "callers", "groups", "toolsets"], "is a policy", "move it to policies/*.toml")]
    pub SettingsKeys {
        /// Where MCP is served
        listen: Address = SocketAddr::from((Ipv4Addr::LOCALHOST, 8765)),
        /// The address that clients use, when a proxy is in front
        #[example = "https://mcp.example.com/mcp"]
        public_url: PublicUrl,
        /// Other web origins whose pages may call the gateway
        allowed_origins: List<Origin>,
        /// The addresses and networks whose X-Forwarded-For header is believed
        trusted_proxies: List<Network>,
        /// Further files and folders that no vendor's process may read or change
        secret_files: List<Name>,
        /// The caller for requests with no credentials; on loopback only
        anonymous: Name,
        /// The listeners' certificate
        tls: TlsKeys<'a>,
        /// A second listener, for probes and operators
        admin: AdminKeys<'a>,
        /// Whose tokens are trusted
        auth: AuthKeys<'a>,
        /// The ledger, approvals and stored tokens
        store: StoreKeys<'a>,
        /// The audit log
        audit: AuditKeys<'a>,
        /// Messages for operators
        notify: NotifyKeys<'a>,
        /// Outside scanners, by name
        inspect: Map<ScannerKeys<'a>>,
        /// Search by meaning, for deferred discovery
        search: SearchKeys<'a>,
        /// Bounds on what callers and upstreams can use
        limits: LimitKeys<'a>,
        /// Vendors' servers, by name
        upstreams: Map<UpstreamKeys<'a>>,
    }
}

keys! {
    AuthKeys {
        /// Issuers, by name
        jwt: Map<IssuerKeys<'a>>,
        /// The gateway signs MCP clients in, through one issuer's `sign_in`
        broker: BrokerKeys<'a>,
    }
}

keys! {
    StoreKeys {
        /// A PostgreSQL URL, in place of SQLite in the state folder
        #[example = "${DATABASE_URL}"]
        url: Templated,
        /// A PEM file that PostgreSQL's certificate must chain to
        ca: File,
        /// How long idempotency keys and results are kept; a day at least
        retention: Time = 7 * DAY,
        /// The keys that encrypt OAuth tokens, results and arguments in the store; the first is used for new ones
        token_keys: List<Templated>,
    }
}

keys! {
    AuditKeys {
        /// Where records go
        sinks: Sinks = BTreeSet::from([AuditSink::Files]),
        /// Older records are deleted. Without it, none are
        retention: Time,
        /// The size at which a new file starts
        rotate_bytes: Size = 128 << 20,
        /// Whether records hold calls' arguments
        include_arguments: Flag = false,
        /// Whether records hold calls' results
        include_results: Flag = false,
        /// An Ed25519 key as PKCS#8 PEM
        #[example = "${file:audit.pem}"]
        signing_key: Templated,
        /// Where signed checkpoints are appended
        checkpoint_file: File,
        /// How often one is signed
        checkpoint_interval: Time = Duration::from_mins(1),
    }
}

keys! {
    NotifyKeys {
        /// Where approvals, drift and unknown outcomes are posted
        #[required = "add `webhook = \"${WEBHOOK_URL}\"`"]
        #[example = "${WEBHOOK_URL}"]
        webhook: WebAddress,
        /// The key that signs those posts
        secret: Templated,
    }
}

kinds! {
    PublicUrl: Url = public_url, string();
    Origin: String = origin, string_like(&["https://app.example.com"]);
    Network: IpNet = network, string_like(&["10.0.0.0/8"]);
    Sinks: BTreeSet<AuditSink> = sinks, some_of::<AuditSink>();
}

word_kinds!(AuditSink);

pub(super) fn read<'a>(source: &'a Source<'a>, root: &Path, callers: &Names<'_>) -> Settings {
    let keys = SettingsKeys::of_file(source);
    let (listen, public_url) = (keys.listen.get(), keys.public_url.get());
    let local = listen.ip().to_canonical().is_loopback() && public_url.as_ref().is_none_or(is_loopback);
    let auth = keys.auth.section();
    let brokered = auth.broker.field.and_then(|broker| broker.item.get("issuer")?.as_str());
    let issuers = identity::issuers(&auth.jwt, root, brokered);
    let upstreams: Vec<_> = keys.upstreams.entries().collect();
    // The sandbox reads them from the text, along with all other references.
    keys.secret_files.get();
    let mut settings = Settings {
        listen,
        public_url,
        allowed_origins: keys.allowed_origins.get().unwrap_or_default(),
        trusted_proxies: keys.trusted_proxies.get().unwrap_or_default(),
        anonymous: keys.anonymous.checked(|field, caller| anonymous(field, caller, local, callers)),
        tls: keys.tls.table().and_then(|(_, tls)| identity::tls(&tls, root)),
        admin: keys.admin.table().and_then(|(_, admin)| admin::read(&admin, &issuers)),
        issuers,
        broker: None,
        store: store(&keys.store.section(), root),
        audit: audit(&keys.audit.section(), root),
        notify: keys.notify.table().and_then(|(_, keys)| notify(&keys)),
        scanners: inspect::read_all(&keys.inspect, &Names::under("upstreams", [source])),
        search: search::read(&keys.search.section(), root),
        limits: limits::read(&keys.limits.section()),
        upstreams: upstream::read_all(&upstreams),
    };
    settings.broker = auth.broker.table().and_then(|(field, keys)| broker::read(field, &keys, &settings));
    upstreams.iter().for_each(|upstream| _ = vendor::check_needs(*upstream, &settings));
    settings
}

fn public_url(field: Field<'_>) -> Option<Url> {
    field.parse("the address that clients use, such as \"https://mcp.example.com/mcp\"", |text| {
        web_url(text).filter(|url| url.username().is_empty() && url.password().is_none())
    })
}

/// In the form that browsers send.
fn origin(field: Field<'_>) -> Option<String> {
    field.parse("a scheme and a host with no path or wildcard, such as \"https://app.example.com\"", |text| {
        let url =
            Url::parse(text).ok().filter(|url| matches!(url.path(), "" | "/") && !text.contains('*'))?;
        let port = url.port().map(|port| format!(":{port}")).unwrap_or_default();
        Some(format!("{}://{}{port}", url.scheme(), url.host_str()?))
    })
}

fn network(field: Field<'_>) -> Option<IpNet> {
    field.parse("an IP address or a network, such as \"10.0.0.0/8\"", |text| {
        text.parse().ok().or_else(|| Some(text.parse::<IpAddr>().ok()?.to_canonical().into()))
    })
}

fn anonymous(field: Field<'_>, caller: String, local: bool, callers: &Names<'_>) -> Option<String> {
    if !local {
        field.bad_key::<()>(
            "`anonymous` needs `listen` and `public_url` to be loopback addresses",
            "remove it, and give each caller a key with `pinwall keys new CALLER`",
        );
    }
    match callers.advice(&caller, "add its [callers.NAME] table to policies/*.toml") {
        Some(help) => field.bad_value("`anonymous` names a caller that is not defined", help),
        None => Some(caller),
    }
}

fn store(keys: &StoreKeys<'_>, root: &Path) -> StoreSettings {
    StoreSettings {
        url: keys.url.get(),
        ca: keys.ca.checked(|field, path| match keys.url.field {
            Some(_) => Some(root.join(path)),
            None => field.bad_key("`ca` applies only to PostgreSQL", "set `url` too, or remove it"),
        }),
        retention: keys.retention.checked(|field, retention| match retention < DAY {
            true => field.bad_value("keys must be kept for a day at least", "write \"24h\" or more"),
            false => Some(retention),
        }),
        token_keys: keys.token_keys.get().unwrap_or_default(),
    }
}

fn audit(keys: &AuditKeys<'_>, root: &Path) -> AuditSettings {
    AuditSettings {
        sinks: Vec::from_iter(keys.sinks.get()),
        retention: keys.retention.checked(|field, retention| match retention < DAY {
            true => field
                .bad_value("records must be kept for a day at least", "write it in days, such as \"400d\""),
            false => Some(retention),
        }),
        rotate_bytes: keys.rotate_bytes.get(),
        include_arguments: keys.include_arguments.get(),
        include_results: keys.include_results.get(),
        signing_key: keys.signing_key.get(),
        checkpoint_file: keys.checkpoint_file.get().map(|path| root.join(path)),
        checkpoint_interval: keys.checkpoint_interval.get(),
    }
}

fn sinks(field: Field<'_>) -> Option<BTreeSet<AuditSink>> {
    if field.is_empty_list() {
        return field.bad_value("the audit log cannot be turned off", "name a sink, such as [\"files\"]");
    }
    field.list(Field::read::<AuditSink>)
}

fn notify(keys: &NotifyKeys<'_>) -> Option<NotifySettings> {
    Some(NotifySettings { secret: keys.secret.get(), webhook: keys.webhook.get()? })
}
