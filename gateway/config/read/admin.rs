//! `[admin]`

use std::collections::BTreeMap;

use url::Url;

use super::{console, field::Field, values::duration_or_zero};
use crate::config::{AdminSettings, IssuerSettings};

pub(super) fn read(field: Field<'_>, issuers: &BTreeMap<String, IssuerSettings>) -> Option<AdminSettings> {
    field.table(|table| {
        let public_url = table.field("public_url").and_then(public_url);
        let shutdown_grace = table.field("shutdown_grace").and_then(duration_or_zero).unwrap_or_default();
        let console = console::read(table, issuers);
        let listen =
            table.field("listen").or_else(|| field.lacks("`listen`", "add `listen = \"127.0.0.1:8766\"`"));
        Some(AdminSettings { listen: listen?.read()?, public_url, shutdown_grace, console })
    })?
}

fn public_url(field: Field<'_>) -> Option<Url> {
    let url = super::settings::public_url(field)?;
    if url.path() == "/" {
        return Some(url);
    }
    field.bad_value(
        "the admin listener cannot be served under a path",
        "give it a host name or a port of its own",
    )
}
