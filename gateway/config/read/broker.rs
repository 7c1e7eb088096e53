//! `[auth.broker]`.

use std::{collections::BTreeMap, time::Duration};

use url::Url;

use super::{
    console,
    field::Field,
    table::Table,
    values,
    vendor::{parameter, scope},
};
use crate::config::{
    BrokerSettings, ListedClient, MAX_TOKEN_TTL, REGISTERED_CLIENT, Settings, is_tamper_proof, names_document,
};

const MAX_REFRESH_GRACE: Duration = Duration::from_mins(1);

/// It comes last, since it rests on the other settings.
pub(super) fn read(field: Field<'_>, settings: &Settings) -> Option<BrokerSettings> {
    field.table(|table| {
        let issuer = (table.field("issuer"))
            .or_else(|| field.lacks("`issuer`", "add `issuer = \"NAME\"`, for an [auth.jwt.NAME] table"))
            .and_then(|field| console::issuer(field, &settings.issuers));
        let token_ttl = table.field("token_ttl").and_then(|field| match field.read()? {
            long if long > MAX_TOKEN_TTL => {
                field.bad_value("a leaver would keep their access for that long", "write \"1h\" or less")
            }
            ttl => Some(ttl),
        });
        let refresh_grace =
            table.field("refresh_grace").and_then(|field| match values::duration_or_zero(field)? {
                long if long > MAX_REFRESH_GRACE => field
                    .bad_value("a stolen refresh token would work for that long", "write \"60s\" or less"),
                grace => Some(grace),
            });
        let clients = clients(table);
        let broker = BrokerSettings {
            token_ttl: token_ttl.unwrap_or(Duration::from_mins(10)),
            grant_ttl: table.get("grant_ttl").unwrap_or(Duration::from_hours(30 * 24)),
            refresh_grace: refresh_grace.unwrap_or_default(),
            metadata_documents: table.get("metadata_documents").unwrap_or(true),
            scopes: table.field("scopes").and_then(|list| list.list(scope)),
            authorization_params: table.entries("authorization_params").filter_map(own_parameter).collect(),
            allow_unlisted: table.get("allow_unlisted").unwrap_or(clients.is_empty()),
            clients,
            resource: resource(field, settings)?,
            issuer: issuer?,
        };
        if settings.store.url.is_some() && settings.store.token_keys.is_empty() {
            return field.bad_key(
                "replicas need one key for the broker's tokens, and none is set",
                "add `token_keys = [\"${PINWALL_TOKEN_KEY}\"]` to [store]; `openssl rand -hex 32` makes one",
            );
        }
        if settings.anonymous.is_some() {
            return field
                .bad_key("with `anonymous`, no client is ever asked to sign in", "remove one of them");
        }
        Some(broker)
    })?
}

fn resource(field: Field<'_>, settings: &Settings) -> Option<Url> {
    let is_fit = |url: &Url| is_tamper_proof(url) && url.query().is_none() && url.fragment().is_none();
    settings.public_url.clone().filter(is_fit).or_else(|| {
        field.bad_key(
            "the broker needs a `public_url` that is HTTPS or loopback, with no query",
            "put `public_url = \"https://mcp.example.com/mcp\"` at the top of the file",
        )
    })
}

fn own_parameter(field: Field<'_>) -> Option<(String, String)> {
    match field.name() {
        // Auth0 and Cognito choose the API of an access token by these.
        name @ ("audience" | "resource") => Some((name.to_owned(), field.text()?.to_owned())),
        "nonce" | "response_mode" => {
            field.bad_key(format!("the gateway sets `{}` itself", field.name()), "remove it from here")
        }
        _ => parameter(field),
    }
}

fn clients(table: &mut Table<'_>) -> BTreeMap<String, ListedClient> {
    let mut clients = BTreeMap::<String, ListedClient>::new();
    for field in table.entries("clients") {
        let read = field.table(|table| client(field, table)).flatten();
        let Some((name, client)) = values::name(field, field.name()).zip(read) else { continue };
        if let Some((other, _)) = clients.iter().find(|(_, other)| other.id == client.id) {
            field.bad_key::<()>(format!("`{name}` has the same `client_id` as `{other}`"), "remove one");
        }
        clients.insert(name, client);
    }
    clients
}

fn client(field: Field<'_>, table: &mut Table<'_>) -> Option<ListedClient> {
    let id: String = table.get("client_id").unwrap_or_else(|| field.name().to_owned());
    let (redirect_uris, secret) = (table.field("redirect_uris"), table.field("client_secret"));
    if id.starts_with(REGISTERED_CLIENT) || id.contains("${") || id.starts_with("http://") {
        let help = "write the HTTPS address of its metadata document, or a name and its `redirect_uris`";
        return field.bad_key("no client can be listed under this `client_id`", help);
    }
    match redirect_uris.or(secret) {
        Some(extra) if names_document(&id) => {
            extra.bad_key(format!("`{}` is for the client's own document to say", extra.name()), "remove it")
        }
        None if !names_document(&id) => field.lacks(
            "`redirect_uris`",
            "add them, or give the address of the client's metadata document as `client_id`; one that \
             only trades ID-JAGs needs a `client_secret` or `redirect_uris = []`",
        ),
        _ => Some(ListedClient {
            id,
            redirect_uris: redirect_uris.and_then(|list| list.list(redirect_uri)).unwrap_or_default(),
            secret: secret.and_then(Field::read),
        }),
    }
}

fn redirect_uri(field: Field<'_>) -> Option<String> {
    let expected = "an HTTPS, loopback or application address in full, with no `*`, `#` or `${…}`";
    field.parse(expected, |text| {
        let url = Url::parse(text).ok().filter(|_| !text.contains(['*', '#', '{', ' ']))?;
        let is_application = !url.is_special() && !matches!(url.scheme(), "javascript" | "data" | "blob");
        (is_tamper_proof(&url) || is_application).then(|| text.to_owned())
    })
}
