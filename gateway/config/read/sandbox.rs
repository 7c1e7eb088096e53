//! `[upstreams.NAME.sandbox]`

use std::{path::PathBuf, time::Duration};

use super::{field::Field, table::Table, values::size};
use crate::{
    config::{Connection, Reference, ResourceLimits, SandboxSettings},
    model::text,
};

pub(super) fn read(upstream: &mut Table<'_>, connection: Option<&Connection>) -> Option<SandboxSettings> {
    let field = upstream.field("sandbox")?;
    if matches!(connection, Some(Connection::Http { .. } | Connection::Skills(_))) {
        return field.bad_key("`sandbox` applies only to an upstream with a `command`", "remove it");
    }
    field.table(|table| SandboxSettings {
        read: paths(table, "read"),
        write: paths(table, "write"),
        network: table.get("network").unwrap_or(false),
        signals: table.get("signals").unwrap_or(false),
        limits: ResourceLimits {
            memory: table.field("memory").and_then(size).map(|bytes| bytes as u64),
            cpu_seconds: table.get("cpu_time").map(|time: Duration| time.as_secs_f64().ceil() as u64),
            file_size: table.field("file_size").and_then(size).map(|bytes| bytes as u64),
            open_files: table.get("open_files").map(|count: usize| count as u64),
            processes: table.get("processes").map(|count: usize| count as u64),
        },
        references: Reference::all(field.source.root()).into(),
    })
}

/// With no placeholders, so that what a reviewer reads is what is granted.
fn paths(table: &mut Table<'_>, key: &'static str) -> Vec<PathBuf> {
    let path = |field: Field<'_>| {
        field.parse("a path with no `${…}` or `*`, such as \"/srv/data\" or \"~/notes\"", |path| {
            let is_plain = !path.contains("${") && !path.contains('*') && text::one_line(path) == path;
            (is_plain && !path.is_empty()).then(|| path.into())
        })
    };
    table.field(key).and_then(|list| list.list(path)).unwrap_or_default()
}
