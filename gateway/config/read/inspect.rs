//! `[inspect.NAME]`

use std::{sync::Arc, time::Duration};

use toml_edit::Array;

use super::{
    Names,
    field::Field,
    policies::parse_pattern,
    values::{size, url_template},
};
use crate::{
    config::{ScannerSettings, Stage},
    model::is_upstream_name,
};

pub(super) fn read(field: Field<'_>, upstreams: &Names<'_>) -> Option<Arc<ScannerSettings>> {
    if !is_upstream_name(field.name()) {
        field.bad_key::<()>("this cannot be a scanner's name", "write up to 64 letters, digits, `_` and `-`");
    }
    let pattern = |entry: Field<'_>| {
        parse_pattern(entry.text()?, upstreams).map_or_else(|(why, help)| entry.bad_secret(why, help), Some)
    };
    field.table(|table| {
        let secret = table.get("secret");
        let items = table.field("items").and_then(filled).and_then(|list| list.list(pattern));
        let on = table.field("on").and_then(filled).and_then(|list| list.list(|it| it.word(Stage::WORDS)));
        let timeout = table.get("timeout").unwrap_or(Duration::from_secs(5));
        let max_bytes = table.field("max_bytes").and_then(size).unwrap_or(16 << 20);
        let url = table.field("url").or_else(|| field.lacks("`url`", "add `url = \"https://…\"`"));
        Some(Arc::new(ScannerSettings {
            name: field.name().to_owned(),
            url: url_template(url?)?,
            secret,
            items,
            on: on.unwrap_or_else(|| [Stage::Arguments, Stage::Results].into()),
            timeout,
            max_bytes,
        }))
    })?
}

/// An empty list would turn the scanner off unseen.
fn filled(list: Field<'_>) -> Option<Field<'_>> {
    if list.item.as_array().is_some_and(Array::is_empty) {
        let message = format!("`{}` is empty, so the scanner would see nothing", list.name());
        return list.bad_value(message, "fill it, or remove it to have the scanner see everything");
    }
    Some(list)
}
