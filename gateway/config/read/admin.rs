//! `[admin]`

use super::{field::Field, settings::public_url, values::duration_or_zero};
use crate::config::AdminSettings;

pub(super) fn read(field: Field<'_>) -> Option<AdminSettings> {
    field.table(|table| {
        let public_url = table.field("public_url").and_then(public_url);
        let shutdown_grace = table.field("shutdown_grace").and_then(duration_or_zero).unwrap_or_default();
        let listen =
            table.field("listen").or_else(|| field.lacks("`listen`", "add `listen = \"127.0.0.1:8766\"`"));
        Some(AdminSettings { listen: listen?.read()?, public_url, shutdown_grace })
    })?
}
