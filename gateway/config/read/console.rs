//! The console's keys under `[admin]`.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use super::{field::Field, identity::one_or_more, table::Table};
use crate::config::{ConsoleSettings, ConsoleSignIn, IssuerSettings};

pub(super) fn read(admin: &mut Table<'_>, issuers: &BTreeMap<String, IssuerSettings>) -> ConsoleSettings {
    ConsoleSettings {
        session_ttl: admin.get("session_ttl").unwrap_or(Duration::from_hours(8)),
        sign_in: admin.field("sign_in").and_then(|field| sign_in(field, issuers)),
    }
}

fn sign_in(field: Field<'_>, issuers: &BTreeMap<String, IssuerSettings>) -> Option<ConsoleSignIn> {
    field.table(|table| {
        let issuer = (table.field("issuer"))
            .or_else(|| field.lacks("`issuer`", "add `issuer = \"NAME\"`, for an [auth.jwt.NAME] table"))
            .and_then(|field| issuer(field, issuers));
        let readers = (table.field("readers"))
            .or_else(|| {
                field.lacks("`readers`", "add `readers = [\"SCOPE\"]`: what a person needs to be let in")
            })
            .and_then(one_or_more);
        let all_tenants = table.field("all_tenants").and_then(one_or_more).unwrap_or_default();
        let suspenders = table.field("suspenders").and_then(one_or_more).unwrap_or_default();
        let scope_claims = table.field("scope_claims").and_then(one_or_more);
        Some(ConsoleSignIn {
            issuer: issuer?,
            scope_claims: scope_claims.unwrap_or_else(|| vec!["roles".to_owned()]),
            readers: BTreeSet::from_iter(readers?),
            all_tenants: BTreeSet::from_iter(all_tenants),
            suspenders: BTreeSet::from_iter(suspenders),
        })
    })?
}

pub(super) fn issuer(field: Field<'_>, issuers: &BTreeMap<String, IssuerSettings>) -> Option<String> {
    let name: String = field.read()?;
    if issuers.get(&name).is_some_and(|issuer| issuer.sign_in.is_some()) {
        return Some(name);
    }
    let help = "write the NAME of an [auth.jwt.NAME] table, and give that a `sign_in` with the gateway's `client_id`";
    field.bad_value("`issuer` names no issuer at which people can sign in", help)
}
