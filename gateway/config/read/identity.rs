//! `[auth.jwt.NAME]` and `[tls]`.

use std::{collections::BTreeMap, path::Path, time::Duration};

use super::{
    field::Field,
    settings::path,
    table::Table,
    values::{self, web_url},
};
use crate::config::{ClaimNames, IssuerSettings, KeySource, SignIn, TlsSettings, is_tamper_proof};

/// `brokered` names the one that `[auth.broker]` sends people to.
pub(super) fn issuers(
    auth: &mut Table<'_>,
    root: &Path,
    brokered: Option<&str>,
) -> BTreeMap<String, IssuerSettings> {
    let mut issuers = BTreeMap::<String, IssuerSettings>::new();
    let fields: Vec<_> = auth.entries("jwt").collect();
    for &field in &fields {
        let name = values::name(field, field.name());
        let is_brokered = brokered == Some(field.name());
        let settings = field.table(|table| issuer(field, table, root, is_brokered)).flatten();
        let Some((name, settings)) = name.zip(settings) else { continue };
        if let Some((other, _)) = issuers.iter().find(|(_, other)| other.issuer == settings.issuer) {
            let help = "merge the two; `audience` takes a list";
            field.bad_key::<()>(format!("`{name}` has the same `issuer` as `{other}`"), help);
        }
        if fields.len() > 1 && !settings.is_bound() {
            let message = format!("`{name}` could speak for the tenants of the other issuers");
            let help = "add `tenant = \"NAME\"`, or `tenant_map` with each tenant that it may speak for";
            field.bad_key::<()>(message, help);
        }
        issuers.insert(name, settings);
    }
    issuers
}

pub(super) fn tls(field: Field<'_>, root: &Path) -> Option<TlsSettings> {
    field.table(|table| {
        let [cert, key] = ["cert", "key"].map(|key| {
            let lacks = || field.lacks(&format!("`{key}`"), format!("add `{key} = \"{key}.pem\"`"));
            path(table.field(key).or_else(lacks)?, root)
        });
        let client_ca = table.field("client_ca").and_then(|field| path(field, root));
        Some(TlsSettings { cert: cert?, key: key?, client_ca })
    })?
}

fn issuer(field: Field<'_>, table: &mut Table<'_>, root: &Path, is_brokered: bool) -> Option<IssuerSettings> {
    let jwks = table.field("jwks");
    let issuer = (table.field("issuer"))
        .or_else(|| field.lacks("`issuer`", "add `issuer = \"URL\"`, exactly as tokens have it in `iss`"))
        .and_then(|field| issuer_url(field, jwks.is_none()));
    let audiences = match table.field("audience") {
        Some(field) => one_or_more(field),
        None if is_brokered => Some(Vec::new()),
        None => field.lacks("`audience`", "add `audience = \"…\"`: what tokens for pinwall have in `aud`"),
    };
    let keys = match jwks {
        Some(field) => key_source(field, root),
        None => issuer.clone().map(KeySource::Discovery),
    };
    let refresh = table.get("refresh").unwrap_or(Duration::from_mins(5));
    let claims = table.section("claims", claims);
    let tenant = table.get("tenant");
    let mapping = |field: Field<'_>| Some((field.name().to_owned(), field.read()?));
    let tenant_map = table.entries("tenant_map").filter_map(mapping).collect();
    let require_entry = table.get("require_entry").unwrap_or(false);
    let advertised_scopes = table.get("advertised_scopes").unwrap_or_default();
    let sign_in = table.field("sign_in").and_then(|field| {
        let mut sign_in: SignIn = field.read()?;
        // A person must be the same one with the broker's token as with the issuer's own.
        if let ([only], true, None) = (&claims.subject[..], is_brokered, field.item.get("subject")) {
            sign_in.subject.clone_from(only);
        }
        Some(sign_in)
    });
    Some(IssuerSettings {
        issuer: issuer?,
        audiences: audiences?,
        keys: keys?,
        refresh,
        claims,
        tenant,
        tenant_map,
        require_entry,
        advertised_scopes,
        sign_in,
    })
}

fn issuer_url(field: Field<'_>, is_contacted: bool) -> Option<String> {
    field.parse("the issuer's HTTPS address, with no `${…}` or query, as tokens have it in `iss`", |text| {
        let url = web_url(text).filter(|_| !text.contains(['?', '#', '{', ' ']))?;
        (!is_contacted || is_tamper_proof(&url)).then(|| text.to_owned())
    })
}

fn key_source(field: Field<'_>, root: &Path) -> Option<KeySource> {
    if !field.text()?.contains("://") {
        return path(field, root).map(KeySource::File);
    }
    field.parse("an HTTPS address with no `${…}` in it, or the path of a file", |text| {
        web_url(text).filter(|url| is_tamper_proof(url) && !text.contains("${")).map(KeySource::Url)
    })
}

fn claims(table: &mut Table<'_>) -> ClaimNames {
    let mut names = |key, usual: &[&str]| {
        let written = table.field(key).and_then(one_or_more);
        written.unwrap_or_else(|| usual.iter().map(|&name| name.to_owned()).collect())
    };
    ClaimNames {
        audience: names("audience", &["aud"]),
        caller: names("caller", &["client_id", "azp", "cid"]),
        subject: names("subject", &["sub"]),
        tenant: names("tenant", &["tenant"]),
        scopes: names("scopes", &["scope", "scp"]),
        groups: names("groups", &["groups"]),
        name: names("name", &["email", "preferred_username", "upn"]),
    }
}

pub(super) fn one_or_more(field: Field<'_>) -> Option<Vec<String>> {
    let names: Vec<String> = match field.item.as_array() {
        Some(list) if list.is_empty() => {
            return field.bad_value(format!("`{}` is empty", field.name()), "name at least one");
        }
        Some(_) => field.read()?,
        None => vec![field.read()?],
    };
    if names.iter().any(|name| name.contains("${")) {
        return field.bad_key(format!("`${{…}}` is not filled in for `{}`", field.name()), "write it out");
    }
    Some(names)
}
