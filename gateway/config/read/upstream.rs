//! `[upstreams.NAME]` and its tenants.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use http::HeaderName;
use serde_json::json;

use super::{
    field::Field,
    keys::{Keys, keys, refuse},
    rule::{self, JsonObject, ResultKeys},
    sandbox::{self, SandboxKeys},
    schema::string_like,
    values::{
        self, Count, File, Flag, List, Map, Name, Personal, Templated, Text, Time, WebAddress, kinds,
        word_kinds,
    },
    vendor::{self, OAuthKeys},
};
use crate::{
    config::{
        ClientFeature, Connection, Network, OAuth, OnDrift, Share, StartCall, Template, UpstreamSettings,
        settings::is_reserved_header,
    },
    model::{Revision, is_upstream_name},
};

type Templates = BTreeMap<String, Template>;

keys! {
    /// A server, or a folder of skills
    #[refuses(["type", "transport"], "is detected", "remove it")]
    #[schema({"oneOf": [{"required": ["command"]}, {"required": ["url"]}, {"required": ["skills"]}]})]
    pub UpstreamKeys {
        /// A program that speaks MCP on standard input and output
        command: Templated,
        /// Its arguments
        args: List<Personal>,
        /// Its working directory
        cwd: Templated,
        /// A table confines the process further than the baseline, and `false` not at all
        sandbox: SandboxKeys<'a>,
        /// A folder of skills, in place of a server
        skills: Name,
        /// A revision, in place of the one that is detected
        protocol: Revision,
        /// Put before the names of tools and prompts
        prefix: Prefix,
        /// For a call and its retries
        timeout: Time = Duration::from_secs(50),
        /// The most that progress can stretch a call to
        max_timeout: Time = Duration::from_mins(10),
        /// For starting a process or session and listing its items
        start_timeout: Time = Duration::from_mins(1),
        /// How often live definitions are compared with the pins
        refresh: Time = Duration::from_mins(1),
        /// Whether calls go on through a compatible change that nobody has reviewed
        on_drift: OnDrift = OnDrift::Withhold,
        /// Who shares a process or session
        share: Share = Share::Principal,
        /// Processes or sessions open at once
        max_sessions: Count,
        /// When an unused one is stopped
        idle_timeout: Time = Duration::from_mins(10),
        /// Calls that are made on each new process or session, to switch further tools on
        on_start: List<StartCallKeys<'a>>,
        /// Whether the packages that npx or uvx would run are locked and pinned
        pin_code: Flag = true,
        /// Whether an HTTP 401, 403, 407, 413 or 429 proves that a call did not run
        trust_refusals: Flag = true,
        /// Calls in flight
        max_concurrency: Count = 256,
        /// What it may ask of a caller
        allow: List<ClientFeature>,
        results: ResultKeys<'a>,
        /// The only tenants that see it, by name
        tenants: Map<ConnectionKeys<'a>>,
        ..connection: ConnectionKeys<'a>,
    }
}

keys! {
    /// What this tenant has in place of the upstream's own
    ConnectionKeys {
        /// Its variables
        env: Map<Personal>,
        /// An HTTP or HTTPS endpoint
        #[example = "https://vendor.example.com/mcp"]
        url: WebAddress,
        /// Sent with each request
        headers: Map<Templated>,
        /// A PEM file that its certificate must chain to
        ca: File,
        /// A PEM chain, for mutual TLS
        client_cert: File,
        /// That chain's unencrypted key
        client_key: File,
        /// A proxy, or an empty string to connect directly
        proxy: Proxy,
        /// How the gateway gets tokens for this upstream
        oauth: OAuthKeys<'a>,
    }
}

keys! {
    StartCallKeys {
        /// The vendor's name for it
        #[required = WRITE_START_CALLS]
        tool: Text,
        /// Sent as they are written
        arguments: JsonObject,
    }
}

const WRITE_START_CALLS: &str = "write `on_start = [{ tool = \"NAME\", arguments = { KEY = \"VALUE\" } }]`";

kinds! {
    Prefix: String = prefix, json!({"type": "string", "pattern": "^[A-Za-z0-9_.-]{0,100}$"});
    Proxy: Template = proxy, string_like(&["http://proxy.example.com:3128"]);
}

word_kinds!(ClientFeature, Revision, Share);

pub fn read_all(fields: &[Field<'_>]) -> BTreeMap<String, UpstreamSettings> {
    let (mut upstreams, mut folders) = (BTreeMap::new(), BTreeMap::new());
    for &field in fields {
        let name = field.name();
        if !is_upstream_name(name) {
            let help = "use up to 64 letters, digits, `_` and `-`, and start with a letter or digit";
            field.bad_key::<()>(format!("`{name}` cannot be an upstream's name"), help);
        } else if let Some(twin) = folders.insert(name.to_ascii_lowercase(), name) {
            let help = "rename one; their pins would share a folder on some disks";
            field.bad_key::<()>(format!("`{name}` and `{twin}` differ only in case"), help);
        }
        if let Some(upstream) = UpstreamKeys::open(field).and_then(|keys| upstream(field, &keys)) {
            upstreams.insert(name.to_owned(), upstream);
        }
    }
    upstreams
}

fn upstream(field: Field<'_>, keys: &UpstreamKeys<'_>) -> Option<UpstreamSettings> {
    let connection = connection(field, keys);
    let tenants = BTreeMap::from_iter(keys.tenants.tables().filter_map(|(tenant, keys)| {
        let own = tenant_connection(&keys?, connection.as_ref())?;
        Some((values::name(tenant, tenant.name())?, own))
    }));
    let timeout = keys.timeout.get();
    let max_timeout = keys.max_timeout.checked(|field, max| match max < timeout {
        true => field.bad_value("`max_timeout` is below `timeout`", "raise it, or lower `timeout`"),
        false => Some(max),
    });
    let usual_sessions = if matches!(connection, Some(Connection::Http { .. })) { 1024 } else { 64 };
    let names_person = connection.iter().chain(tenants.values()).any(Connection::names_person);
    let share = keys.share.checked(|field, share| match share {
        Share::Tenant | Share::All if names_person => {
            field.bad_value("a process that names `${person:id}` cannot be shared", "remove `share`")
        }
        share => Some(share),
    });
    Some(UpstreamSettings {
        tenants,
        protocol: keys.protocol.get(),
        prefix: keys.prefix.get().unwrap_or_else(|| format!("{}_", field.name())),
        timeout,
        max_timeout: max_timeout.max(timeout),
        start_timeout: keys.start_timeout.get(),
        refresh: keys.refresh.get(),
        on_drift: keys.on_drift.get(),
        share,
        max_sessions: keys.max_sessions.get().unwrap_or(usual_sessions),
        idle_timeout: keys.idle_timeout.get(),
        max_concurrency: keys.max_concurrency.get(),
        trust_refusals: keys.trust_refusals.get(),
        allow: keys.allow.get().unwrap_or_default(),
        results: rule::results(&keys.results.section()),
        sandbox: sandbox::read(&keys.sandbox, field.source, connection.as_ref()),
        pin_code: pin_code(keys, connection.as_ref()),
        on_start: keys.on_start.field.and_then(on_start).unwrap_or_default(),
        // Last, so that the other keys are checked without it.
        connection: connection?,
    })
}

fn on_start(field: Field<'_>) -> Option<Vec<StartCall>> {
    let tables =
        field.tables().or_else(|| field.bad_key("`on_start` is not a list of calls", WRITE_START_CALLS))?;
    let call = |keys: StartCallKeys<'_>| {
        Some(StartCall { arguments: keys.arguments.get().unwrap_or_default(), tool: keys.tool.get()? })
    };
    Some(tables.into_iter().filter_map(|table| call(StartCallKeys::under(field, table))).collect())
}

fn pin_code(keys: &UpstreamKeys<'_>, connection: Option<&Connection>) -> bool {
    if let Some(Connection::Http { .. } | Connection::Skills(_)) = connection {
        only_for(&[keys.pin_code.field], "command");
        return true;
    }
    keys.pin_code.get()
}

fn prefix(field: Field<'_>) -> Option<String> {
    field.parse("up to 100 letters, digits, `_`, `.` and `-`, or \"\" for none", |text| {
        let plain = text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_.-".contains(&byte));
        (plain && text.len() <= 100).then(|| text.to_owned())
    })
}

fn proxy(field: Field<'_>) -> Option<Template> {
    if field.item.as_str() == Some("") { field.read::<Templated>() } else { field.read::<WebAddress>() }
}

fn connection(upstream: Field<'_>, keys: &UpstreamKeys<'_>) -> Option<Connection> {
    let own = &keys.connection;
    let of_process = [keys.args.field, own.env.field, keys.cwd.field];
    if keys.skills.field.is_some() {
        let of_any_server = [
            keys.command.field,
            keys.tenants.field,
            keys.protocol.field,
            keys.share.field,
            keys.allow.field,
            keys.results.field,
            keys.on_start.field,
        ];
        let fields = [&of_any_server[..], &of_process, &own.of_http()].concat();
        refuse(&fields, "does not apply to a folder of skills", "remove it, or remove `skills`");
        return keys.skills.get().map(|path| Connection::Skills(path.into()));
    }
    match (keys.command.field, own.url.field) {
        (Some(command), None) => {
            only_for(&own.of_http(), "url");
            let (args, env, cwd) = (keys.args.get().unwrap_or_default(), env(own), keys.cwd.get());
            if command.text()?.trim().is_empty() {
                return command.bad_key("`command` is empty", "name the program that starts the server");
            }
            Some(Connection::Stdio { command: keys.command.get()?, args, env, cwd })
        }
        (None, Some(_)) => {
            only_for(&of_process, "command");
            let (mut headers, mut network, mut oauth) = Default::default();
            read_http(own, &mut headers, Box::as_mut(&mut network), &mut oauth);
            Some(Connection::Http { url: own.url.get()?, headers, network, oauth })
        }
        (_, url) => {
            drop((env(own), headers(own)));
            match url {
                Some(url) => url.bad_key("an upstream has either `command` or `url`", "remove one of them"),
                None => {
                    upstream.lacks("`command` or `url`", "add the program to start, or the address to call")
                }
            }
        }
    }
}

fn tenant_connection(keys: &ConnectionKeys<'_>, shared: Option<&Connection>) -> Option<Connection> {
    let mut connection = shared.cloned();
    match &mut connection {
        Some(Connection::Stdio { env: merged, .. }) => {
            only_for(&keys.of_http(), "url");
            merged.extend(env(keys));
        }
        Some(Connection::Http { url, headers, network, oauth }) => {
            only_for(&[keys.env.field], "command");
            if let Some(own) = keys.url.get() {
                *url = own;
            }
            read_http(keys, headers, network, oauth);
        }
        Some(Connection::Skills(_)) | None => drop((env(keys), headers(keys))),
    }
    connection
}

impl<'a> ConnectionKeys<'a> {
    fn of_http(&self) -> [Option<Field<'a>>; 7] {
        let Self { env: _, url, headers, ca, client_cert, client_key, proxy, oauth } = self;
        [url.field, headers.field, ca.field, client_cert.field, client_key.field, proxy.field, oauth.field]
    }
}

/// Reads the table over what is there. A tenant's `oauth` replaces the upstream's as a whole.
fn read_http(
    keys: &ConnectionKeys<'_>,
    merged: &mut Templates,
    network: &mut Network,
    oauth: &mut Option<Arc<OAuth>>,
) {
    for (name, value) in headers(keys) {
        merged.retain(|shared, _| !shared.eq_ignore_ascii_case(&name));
        merged.insert(name, value);
    }
    read_network(keys, network);
    if let Some((field, own)) = keys.oauth.table() {
        *oauth = vendor::oauth(field, &own).map(Arc::new);
    }
    if oauth.is_some() && merged.keys().any(|name| name.eq_ignore_ascii_case("authorization")) {
        let message = "`oauth` and an `Authorization` header exclude each other";
        keys.oauth
            .field
            .or(keys.headers.field)
            .and_then(|field| field.bad_key::<()>(message, "remove one of them"));
    }
}

fn read_network(keys: &ConnectionKeys<'_>, network: &mut Network) {
    network.ca = keys.ca.get().or(network.ca.take());
    network.proxy = keys.proxy.get().or(network.proxy.take());
    match (keys.client_cert.field, keys.client_key.field) {
        (Some(_), Some(_)) => network.client_certificate = keys.client_cert.get().zip(keys.client_key.get()),
        (Some(alone), None) | (None, Some(alone)) => {
            alone.bad_key::<()>("`client_cert` and `client_key` go together", "add the other one");
        }
        (None, None) => {}
    }
}

fn only_for(fields: &[Option<Field<'_>>], kind: &str) {
    refuse(fields, &format!("applies only to an upstream with a `{kind}`"), "remove it");
}

fn env(keys: &ConnectionKeys<'_>) -> Templates {
    let variable = |field: Field<'_>| {
        if field.name().is_empty() || field.name().contains(['=', '\0']) {
            return field.bad_secret("this is not a variable's name", "write `env = { NAME = \"value\" }`");
        }
        Some((field.name().to_owned(), field.read::<Personal>()?))
    };
    keys.env.entries().filter_map(variable).collect()
}

fn headers(keys: &ConnectionKeys<'_>) -> Templates {
    let mut headers = Templates::new();
    for field in keys.headers.entries() {
        let header = header(field, &headers);
        headers.extend(header);
    }
    headers
}

fn header(field: Field<'_>, earlier: &Templates) -> Option<(String, Template)> {
    let name = field.name();
    if HeaderName::try_from(name).is_err() {
        return field.bad_secret("this is not a header's name", "write `headers = { Name = \"value\" }`");
    }
    if is_reserved_header(name) {
        return field.bad_key(format!("the gateway sets the header `{name}` itself"), "remove it");
    }
    if earlier.keys().any(|earlier| earlier.eq_ignore_ascii_case(name)) {
        return field
            .bad_key(format!("the header `{name}` is set twice"), "keep one; case makes no difference");
    }
    // The path in a `${file:…}` may be in any script.
    if field.text()?.contains(|c: char| c.is_control() && c != '\t') {
        return field
            .bad_key(format!("the header `{name}` has a control character in it"), "keep it to one line");
    }
    Some((name.to_owned(), field.read::<Templated>()?))
}
