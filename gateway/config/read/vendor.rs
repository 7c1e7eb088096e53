//! An HTTP upstream's certificates, proxy and `oauth` table, and an issuer's `sign_in`.

use std::path::{Path, PathBuf};

use super::{
    field::{Field, FromField},
    settings::path,
    table::Table,
    values::{url_template, web_url},
};
use crate::config::{
    AssertionAudience, AuthorizationServer, ClientAuth, ClientProof, Grant, Network, OAuth, OAuthClient,
    Settings, SignIn, Template, is_tamper_proof,
};

pub const HTTP_KEYS: [&str; 5] = ["ca", "client_cert", "client_key", "proxy", "oauth"];
/// What the gateway itself puts in a login's address.
const OWN_PARAMS: &str =
    "response_type client_id redirect_uri scope state code_challenge code_challenge_method resource audience";

/// A tenant's table is read over the upstream's.
pub fn network(table: &mut Table<'_>, network: &mut Network) {
    let file = |field| -> Option<PathBuf> { path(field, Path::new("")) };
    if let Some(ca) = table.field("ca") {
        network.ca = file(ca);
    }
    match (table.field("client_cert"), table.field("client_key")) {
        (Some(chain), Some(key)) => network.client_certificate = file(chain).zip(file(key)),
        (Some(alone), None) | (None, Some(alone)) => {
            alone.bad_key::<()>("`client_cert` and `client_key` go together", "add the other one");
        }
        (None, None) => {}
    }
    if let Some(proxy) = table.field("proxy") {
        network.proxy = if proxy.item.as_str() == Some("") { proxy.read() } else { url_template(proxy) };
    }
}

impl FromField for OAuth {
    fn from_field(field: Field<'_>) -> Option<Self> {
        field.table(|table| {
            let grant = table.field("grant");
            let grant = grant.or_else(|| field.lacks("`grant`", format!("add one of {:?}", Grant::WORDS)));
            let grant: Option<Grant> = grant.and_then(|grant| grant.word(Grant::WORDS));
            if grant.is_some_and(|grant| !grant.is_exchange()) {
                table.refuse(
                    &["caller_issuer"],
                    "applies only to `token_exchange` and `on_behalf_of`",
                    "remove it",
                );
            }
            if grant == Some(Grant::OnBehalfOf) {
                table.refuse(&["audience"], "does not apply to `on_behalf_of`", "name the API in `scopes`");
            }
            if grant.is_some_and(|grant| !grant.is_login()) {
                table.refuse(
                    &["authorization_url", "authorization_params"],
                    "applies only to a login",
                    "remove it",
                );
            }
            let (server, client) = (server(table), client(field, table));
            let oauth = Self {
                scopes: table.field("scopes").and_then(|list| list.list(scope)),
                resource: table.field("resource").and_then(Field::text).map(str::to_owned),
                audience: table.get("audience"),
                authorization_params: table.entries("authorization_params").filter_map(parameter).collect(),
                caller_issuer: table.get("caller_issuer"),
                grant: grant?,
                server: server?,
                client: client?,
            };
            match missing(&oauth) {
                Some((what, help)) => field.lacks(what, help),
                None => Some(oauth),
            }
        })?
    }
}

impl FromField for SignIn {
    fn from_field(field: Field<'_>) -> Option<Self> {
        field.table(|table| {
            let scopes = table.field("scopes").and_then(|list| list.list(scope));
            let subject = table.get("subject").unwrap_or_else(|| "sub".to_owned());
            let help = "register the gateway with the provider as a web application, and add its id";
            let client = client(field, table)?.or_else(|| field.lacks("`client_id`", help))?;
            Some(Self { client, scopes: scopes.unwrap_or_default(), subject })
        })?
    }
}

/// What an upstream's grants need from the rest of the file.
pub fn check_needs(upstream: Field<'_>, settings: &Settings) -> Option<()> {
    let own = settings.upstreams.get(upstream.name())?;
    for oauth in own.tenants.values().chain([&own.connection]).filter_map(|connection| connection.oauth()) {
        let is_stored = !oauth.grant.is_exchange();
        if is_stored && settings.store.url.is_some() && settings.store.token_keys.is_empty() {
            return upstream.bad_key(
                "its tokens would be kept in PostgreSQL, and no key is set to encrypt them",
                "add `token_keys = [\"${PINWALL_TOKEN_KEY}\"]` to [store]; `openssl rand -hex 32` makes one",
            );
        }
        if let Some(name) = oauth.caller_issuer.as_ref().filter(|name| !settings.issuers.contains_key(*name))
        {
            return upstream
                .bad_key(format!("its `caller_issuer` is unknown: {name}"), "name an [auth.jwt.NAME] table");
        }
        let gives_links = settings.issuers.values().any(|issuer| issuer.sign_in.is_some());
        if oauth.grant == Grant::PerUser && gives_links && settings.public_url.is_none() {
            return upstream.bad_key(
                "its login links need the address at which browsers reach the gateway",
                "add `public_url = \"https://mcp.example.com/mcp\"`",
            );
        }
    }
    Some(())
}

fn missing(oauth: &OAuth) -> Option<(&'static str, &'static str)> {
    let has_proof = oauth.client.as_ref().is_some_and(|client| client.proof.is_some());
    Some(match (&oauth.server, oauth.grant) {
        (AuthorizationServer::NamedByUpstream, grant) if has_proof || !grant.is_login() => (
            "`issuer` or `token_url`",
            "add one: secrets go only to a server that you name, never to one that the upstream names",
        ),
        (AuthorizationServer::Endpoints { authorization: None, .. }, grant) if grant.is_login() => {
            ("`authorization_url`", "add it, or replace `token_url` with `issuer`")
        }
        (server, grant)
            if oauth.client.is_none()
                && (!grant.is_login() || matches!(server, AuthorizationServer::Endpoints { .. })) =>
        {
            ("`client_id`", "register the gateway with the authorization server, and add its id")
        }
        (_, Grant::OnBehalfOf) if oauth.scopes.is_none() => {
            ("`scopes`", "they name the upstream's API, as in [\"api://crm/.default\"]")
        }
        (_, grant) if grant.is_exchange() && oauth.caller_issuer.is_none() => {
            ("`caller_issuer`", "name the [auth.jwt.NAME] table whose tokens this server may be shown")
        }
        _ => return None,
    })
}

fn server(table: &mut Table<'_>) -> Option<AuthorizationServer> {
    let named = (table.field("issuer"), table.field("token_url"), table.field("authorization_url"));
    if let Some(metadata) = table.field("metadata_url") {
        return match named.0.or(named.1).or(named.2) {
            Some(other) => other.bad_key(
                format!("`metadata_url` takes the place of `{}`", other.name()),
                "remove one of them",
            ),
            None => secure_url(metadata).map(AuthorizationServer::Metadata),
        };
    }
    match named {
        (None, None, None) => Some(AuthorizationServer::NamedByUpstream),
        (Some(issuer), None, None) => secure_url(issuer).map(AuthorizationServer::Issuer),
        (None, Some(token), authorization) => Some(AuthorizationServer::Endpoints {
            authorization: authorization.map_or(Some(None), |field| secure_url(field).map(Some))?,
            token: secure_url(token)?,
        }),
        (Some(issuer), ..) => {
            issuer.bad_key("the endpoints are discovered from `issuer`", "remove them, or it")
        }
        (None, None, Some(alone)) => alone.bad_key("`authorization_url` needs `token_url`", "add it"),
    }
}

fn secure_url(field: Field<'_>) -> Option<Template> {
    let template = url_template(field)?;
    match template.literal().and_then(web_url) {
        Some(url) if !is_tamper_proof(&url) => {
            field.bad_key(format!("`{}` is neither HTTPS nor loopback", field.name()), "write \"https://…\"")
        }
        _ => Some(template),
    }
}

/// The inner `None` is a table that names no client.
fn client(owner: Field<'_>, table: &mut Table<'_>) -> Option<Option<OAuthClient>> {
    let id = table.field("client_id");
    let (secret, sent_as) = (table.field("client_secret"), table.field("client_auth"));
    let (key, key_id) = (table.field("private_key"), table.field("key_id"));
    let audience = table.field("assertion_audience");
    if let Some(stray) =
        sent_as.filter(|_| secret.is_none()).or(key_id.or(audience).filter(|_| key.is_none()))
    {
        let help =
            "`client_auth` goes with `client_secret`; `key_id` and `assertion_audience` with `private_key`";
        return stray.bad_key(format!("`{}` has nothing to apply to", stray.name()), help);
    }
    let proof = match (secret, key) {
        (Some(_), Some(key)) => return key.bad_key("a client has a secret or a key", "remove one of them"),
        (Some(secret), None) => Some(ClientProof::Secret {
            sent_as: sent_as.and_then(|field| field.word(ClientAuth::WORDS)),
            secret: secret.read()?,
        }),
        (None, Some(key)) => Some(ClientProof::PrivateKey {
            key_id: key_id.and_then(Field::read),
            audience: audience.and_then(|field| field.word(AssertionAudience::WORDS)),
            pem: key.read()?,
        }),
        (None, None) => None,
    };
    match id {
        Some(id) => Some(Some(OAuthClient { id: id.read()?, proof })),
        None if proof.is_some() => owner.lacks("`client_id`", "add the id that goes with the secret or key"),
        None => Some(None),
    }
}

pub(super) fn parameter(field: Field<'_>) -> Option<(String, String)> {
    if OWN_PARAMS.split(' ').any(|own| own == field.name()) {
        return field.bad_key(format!("the gateway sets `{}` itself", field.name()), "remove it from here");
    }
    Some((field.name().to_owned(), field.text()?.to_owned()))
}

pub(super) fn scope(field: Field<'_>) -> Option<String> {
    field.parse("one scope in each string, with no spaces", |text| {
        (!text.is_empty() && text.bytes().all(|byte| byte.is_ascii_graphic())).then(|| text.to_owned())
    })
}
