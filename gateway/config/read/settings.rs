//! `pinwall.toml`, apart from its upstreams.

use std::{
    collections::BTreeSet,
    net::{IpAddr, Ipv4Addr, SocketAddr},
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use ipnet::IpNet;
use url::Url;

use super::{
    Names,
    field::Field,
    identity, search,
    source::Source,
    table::Table,
    upstream,
    values::{count, size, url_template, web_url},
};
use crate::config::{
    AuditSettings, AuditSink, Limits, NotifySettings, ScannerSettings, Settings, StoreSettings,
};
use crate::model::is_loopback;

const DAY: Duration = Duration::from_hours(24);

pub(super) fn read<'a>(source: &'a Source<'a>, root: &Path, callers: &Names<'_>) -> Settings {
    Table::read(source, source.root(), |table| {
        table.refuse(
            &["teams", "access", "callers", "groups", "toolsets"],
            "is a policy",
            "move it to policies/*.toml",
        );
        let listen = table.get("listen").unwrap_or(SocketAddr::from((Ipv4Addr::LOCALHOST, 8765)));
        let public_url = table.field("public_url").and_then(public_url);
        let local = listen.ip().to_canonical().is_loopback() && public_url.as_ref().is_none_or(is_loopback);
        let upstreams: Vec<_> = table.entries("upstreams").collect();
        let auth = table.field("auth").and_then(|auth| {
            auth.table(|table| {
                let broker = table.field("broker");
                let brokered = broker.and_then(|broker| broker.item.get("issuer")?.as_str());
                (identity::issuers(table, root, brokered), broker)
            })
        });
        let (issuers, broker) = auth.unwrap_or_default();
        // The sandbox reads them from the text, along with all other references.
        table.get::<Vec<String>>("secret_files");
        let mut settings = Settings {
            listen,
            public_url,
            allowed_origins: table
                .field("allowed_origins")
                .and_then(|list| list.list(origin))
                .unwrap_or_default(),
            trusted_proxies: (table.field("trusted_proxies").and_then(|list| list.list(network)))
                .unwrap_or_default(),
            anonymous: table.field("anonymous").and_then(|field| anonymous(field, local, callers)),
            tls: table.field("tls").and_then(|field| identity::tls(field, root)),
            admin: table.field("admin").and_then(|field| super::admin::read(field, &issuers)),
            issuers,
            broker: None,
            store: table.section("store", |table| store(table, root)),
            audit: table.section("audit", |table| audit(table, root)),
            notify: table.field("notify").and_then(notify),
            scanners: scanners(table, &Names::under("upstreams", [source])),
            search: table.field("search").and_then(|field| search::read(field, root)),
            limits: table.section("limits", limits),
            upstreams: upstream::read_all(upstreams.iter().copied()),
        };
        settings.broker = broker.and_then(|field| super::broker::read(field, &settings));
        upstreams.into_iter().for_each(|upstream| _ = super::vendor::check_needs(upstream, &settings));
        settings
    })
}

pub(super) fn public_url(field: Field<'_>) -> Option<Url> {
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

fn anonymous(field: Field<'_>, local: bool, callers: &Names<'_>) -> Option<String> {
    let caller: String = field.read()?;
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

pub(super) fn path(field: Field<'_>, root: &Path) -> Option<PathBuf> {
    let plain = |text: &str| (!text.is_empty() && !text.contains("${")).then(|| root.join(text));
    field.parse("the path of a file, with no `${…}` in it", plain)
}

fn store(table: &mut Table<'_>, root: &Path) -> StoreSettings {
    let url = table.field("url");
    let ca = table.field("ca").and_then(|field| match url {
        Some(_) => path(field, root),
        None => field.bad_key("`ca` applies only to PostgreSQL", "set `url` too, or remove it"),
    });
    let retention = table.field("retention").and_then(|field| match field.read()? {
        short if short < DAY => {
            field.bad_value("keys must be kept for a day at least", "write \"24h\" or more")
        }
        retention => Some(retention),
    });
    let token_keys = table.get("token_keys").unwrap_or_default();
    StoreSettings { token_keys, url: url.and_then(Field::read), ca, retention: retention.unwrap_or(7 * DAY) }
}

fn audit(table: &mut Table<'_>, root: &Path) -> AuditSettings {
    let sinks = table.field("sinks").and_then(|field| {
        if field.item.as_array().is_some_and(toml_edit::Array::is_empty) {
            return field.bad_value("the audit log cannot be turned off", "name a sink, such as [\"files\"]");
        }
        field.read::<BTreeSet<AuditSink>>()
    });
    let retention = table.field("retention").and_then(|field| match field.read()? {
        short if short < DAY => {
            field.bad_value("records must be kept for a day at least", "write it in days, such as \"400d\"")
        }
        retention => Some(retention),
    });
    AuditSettings {
        retention,
        sinks: sinks.map_or(vec![AuditSink::Files], Vec::from_iter),
        rotate_bytes: table.field("rotate_bytes").and_then(size).unwrap_or(128 << 20),
        include_arguments: table.get("include_arguments").unwrap_or(false),
        include_results: table.get("include_results").unwrap_or(false),
        signing_key: table.get("signing_key"),
        checkpoint_file: table.field("checkpoint_file").and_then(|field| path(field, root)),
        checkpoint_interval: table.get("checkpoint_interval").unwrap_or(Duration::from_mins(1)),
    }
}

fn notify(field: Field<'_>) -> Option<NotifySettings> {
    field.table(|table| {
        let secret = table.get("secret");
        let webhook =
            table.field("webhook").or_else(|| field.lacks("`webhook`", "add `webhook = \"${WEBHOOK_URL}\"`"));
        Some(NotifySettings { webhook: url_template(webhook?)?, secret })
    })?
}

fn scanners(table: &mut Table<'_>, upstreams: &Names<'_>) -> Vec<Arc<ScannerSettings>> {
    let read = |field| super::inspect::read(field, upstreams);
    let mut scanners = Vec::from_iter(table.entries("inspect").filter_map(read));
    scanners.sort_by(|one, other| one.name.cmp(&other.name));
    scanners
}

fn limits(table: &mut Table<'_>) -> Limits {
    let usual = Limits::default();
    let mut bytes = |key, usual| table.field(key).and_then(size).unwrap_or(usual);
    let request_bytes = bytes("request_bytes", usual.request_bytes);
    Limits {
        request_bytes,
        result_bytes: bytes("result_bytes", usual.result_bytes),
        definition_bytes: bytes("definition_bytes", usual.definition_bytes),
        stored_result_bytes: bytes("stored_result_bytes", usual.stored_result_bytes),
        // Less would refuse the protocol's own messages, and more could exhaust a thread's stack.
        json_depth: table
            .field("json_depth")
            .and_then(|field| count(field, 8..=512))
            .unwrap_or(usual.json_depth),
        items: table.get("items").unwrap_or(usual.items),
        pages: table.get("pages").unwrap_or(usual.pages),
        waiters: table.get("waiters").unwrap_or(usual.waiters),
        open_calls: table.get("open_calls").unwrap_or(usual.open_calls),
        open_approvals: table.get("open_approvals").unwrap_or(usual.open_approvals),
        input_rounds: table.get("input_rounds").unwrap_or(usual.input_rounds),
        view_tokens: table.get("view_tokens").unwrap_or(usual.view_tokens),
        connections: table.get("connections").unwrap_or(usual.connections),
        streams: table.get("streams").unwrap_or(usual.streams),
        sessions: table.get("sessions").unwrap_or(usual.sessions),
        subscriptions: table.get("subscriptions").unwrap_or(usual.subscriptions),
        buffered_bytes: table
            .field("buffered_bytes")
            .and_then(|field| buffered_bytes(field, request_bytes))
            .unwrap_or(usual.buffered_bytes.max(request_bytes)),
        client_timeout: table.get("client_timeout").unwrap_or(usual.client_timeout),
        breaker_failures: table.get("breaker_failures").unwrap_or(usual.breaker_failures),
    }
}

fn buffered_bytes(field: Field<'_>, request_bytes: usize) -> Option<usize> {
    match size(field)? {
        small if small < request_bytes => field.bad_value(
            "`buffered_bytes` is below `request_bytes`, so the largest request would never fit",
            "raise it, or lower `request_bytes`",
        ),
        bytes => Some(bytes),
    }
}
