//! `[auth.jwt.NAME]` and `[tls]`.

use std::{collections::BTreeMap, path::Path, time::Duration};

use super::{
    field::Field,
    keys::{Setting, keys},
    values::{self, File, Flag, Map, Name, OneOrMore, Set, Text, Time, web_url},
    vendor::{self, SignInKeys},
};
use crate::config::{ClaimNames, IssuerSettings, KeySource, TlsSettings, is_tamper_proof};

pub(super) const NAME_AN_ISSUER: &str = "add `issuer = \"NAME\"`, for an [auth.jwt.NAME] table";

keys! {
    /// An issuer of callers' tokens
    pub IssuerKeys {
        /// Exactly the token's `iss`
        #[required = "add `issuer = \"URL\"`, exactly as tokens have it in `iss`"]
        #[example = "https://login.example.com"]
        issuer: Text,
        /// The token's `aud` must name one. Only the broker's issuer can do without
        audience: OneOrMore,
        /// The public keys, as a file or an HTTPS address, in place of discovery
        jwks: Text,
        /// How often keys are fetched
        refresh: Time = Duration::from_mins(5),
        /// Which claims to read
        claims: ClaimKeys<'a>,
        /// The one tenant that this issuer speaks for
        tenant: Name,
        /// From the tenant claim's values to your tenants
        tenant_map: Map<Name>,
        /// Refuse tokens whose caller has no entry for this issuer
        require_entry: Flag = false,
        /// Scopes that clients should ask for
        advertised_scopes: Set<Name>,
        /// The gateway's own client there, with which people sign in
        sign_in: SignInKeys<'a>,
    }
}

keys! {
    ClaimKeys {
        /// Says whom the token is for
        audience: OneOrMore = names(&["aud"]),
        /// Names the client application
        caller: OneOrMore = names(&["client_id", "azp", "cid"]),
        /// Names the person or service
        subject: OneOrMore = names(&["sub"]),
        /// Names the tenant
        tenant: OneOrMore = names(&["tenant"]),
        /// Hold scopes
        scopes: OneOrMore = names(&["scope", "scp"]),
        /// Hold the person's groups at the provider
        groups: OneOrMore = names(&["groups"]),
        /// Names the person in records and approvals
        name: OneOrMore = names(&["email", "preferred_username", "upn"]),
    }
}

keys! {
    pub TlsKeys {
        /// A PEM file with the chain
        #[required = "add `cert = \"cert.pem\"`"]
        cert: File,
        /// A PEM file with its unencrypted key
        #[required = "add `key = \"key.pem\"`"]
        key: File,
        /// A PEM file that clients' certificates must chain to
        client_ca: File,
    }
}

/// `brokered` names the one that `[auth.broker]` sends people to.
pub(super) fn issuers<'a>(
    tables: &Setting<'a, Map<IssuerKeys<'a>>>,
    root: &Path,
    brokered: Option<&str>,
) -> BTreeMap<String, IssuerSettings> {
    let mut issuers = BTreeMap::<String, IssuerSettings>::new();
    let tables: Vec<_> = tables.tables().collect();
    for &(field, ref keys) in &tables {
        let name = values::name(field, field.name());
        let is_brokered = brokered == Some(field.name());
        let settings = keys.as_ref().and_then(|keys| issuer(field, keys, root, is_brokered));
        let Some((name, settings)) = name.zip(settings) else { continue };
        if let Some((other, _)) = issuers.iter().find(|(_, other)| other.issuer == settings.issuer) {
            let help = "merge the two; `audience` takes a list";
            field.bad_key::<()>(format!("`{name}` has the same `issuer` as `{other}`"), help);
        }
        if tables.len() > 1 && !settings.is_bound() {
            let message = format!("`{name}` could speak for the tenants of the other issuers");
            let help = "add `tenant = \"NAME\"`, or `tenant_map` with each tenant that it may speak for";
            field.bad_key::<()>(message, help);
        }
        issuers.insert(name, settings);
    }
    issuers
}

pub(super) fn tls(keys: &TlsKeys<'_>, root: &Path) -> Option<TlsSettings> {
    let [cert, key, client_ca] =
        [&keys.cert, &keys.key, &keys.client_ca].map(|file| Some(root.join(file.get()?)));
    Some(TlsSettings { cert: cert?, key: key?, client_ca })
}

fn issuer(field: Field<'_>, keys: &IssuerKeys<'_>, root: &Path, is_brokered: bool) -> Option<IssuerSettings> {
    let issuer = keys.issuer.field.and_then(|field| issuer_url(field, keys.jwks.field.is_none()));
    let audiences = match keys.audience.field {
        Some(_) => keys.audience.get(),
        None if is_brokered => Some(Vec::new()),
        None => field.lacks("`audience`", "add `audience = \"…\"`: what tokens for pinwall have in `aud`"),
    };
    let key_source = match keys.jwks.field {
        Some(field) => key_source(field, root),
        None => issuer.clone().map(KeySource::Discovery),
    };
    let claims = claims(&keys.claims.section());
    // A person must be the same one with the broker's token as with the issuer's own.
    let subject = claims.subject.first().filter(|_| is_brokered && claims.subject.len() == 1);
    let mapping =
        keys.tenant_map.values().filter_map(|(field, tenant)| Some((field.name().to_owned(), tenant?)));
    Some(IssuerSettings {
        sign_in: keys.sign_in.table().and_then(|(field, keys)| vendor::sign_in(field, &keys, subject)),
        refresh: keys.refresh.get(),
        claims,
        tenant: keys.tenant.get(),
        tenant_map: mapping.collect(),
        require_entry: keys.require_entry.get(),
        advertised_scopes: keys.advertised_scopes.get().unwrap_or_default(),
        // Last, so that the other keys are checked without them.
        issuer: issuer?,
        audiences: audiences?,
        keys: key_source?,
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
        return field.read::<File>().map(|path| KeySource::File(root.join(path)));
    }
    field.parse("an HTTPS address with no `${…}` in it, or the path of a file", |text| {
        web_url(text).filter(|url| is_tamper_proof(url) && !text.contains("${")).map(KeySource::Url)
    })
}

fn claims(keys: &ClaimKeys<'_>) -> ClaimNames {
    ClaimNames {
        audience: keys.audience.get(),
        caller: keys.caller.get(),
        subject: keys.subject.get(),
        tenant: keys.tenant.get(),
        scopes: keys.scopes.get(),
        groups: keys.groups.get(),
        name: keys.name.get(),
    }
}

fn names(names: &[&str]) -> Vec<String> {
    names.iter().map(|&name| name.to_owned()).collect()
}
