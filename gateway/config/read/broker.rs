//! `[auth.broker]`.

use std::{collections::BTreeMap, time::Duration};

use url::Url;

use super::{
    console,
    field::Field,
    identity::NAME_AN_ISSUER,
    keys::keys,
    schema::string_like,
    values::{self, Flag, List, Map, Name, Templated, Text, Time, TimeOrZero, kinds},
    vendor::{Scope, parameter},
};
use crate::config::{
    BrokerSettings, ListedClient, MAX_TOKEN_TTL, REGISTERED_CLIENT, Settings, is_tamper_proof, names_document,
};

const MAX_REFRESH_GRACE: Duration = Duration::from_mins(1);

keys! {
    pub BrokerKeys {
        /// An [auth.jwt.NAME] table that has a `sign_in`
        #[required = NAME_AN_ISSUER]
        issuer: Name,
        /// How long an access token lasts; an hour at most
        token_ttl: Time = Duration::from_mins(10),
        /// How long after a sign-in its tokens can be refreshed
        grant_ttl: Time = Duration::from_hours(30 * 24),
        /// What to ask the provider for, in place of the usual scopes
        scopes: List<Scope>,
        /// Added to the address at which a person signs in
        authorization_params: Map<Text>,
        /// How long a refresh token still works once it has been replaced; a minute at most
        refresh_grace: TimeOrZero = Duration::ZERO,
        /// Whether clients are offered client ID metadata documents, which the gateway must be able to fetch
        metadata_documents: Flag = true,
        /// Whether clients that are not listed may sign in; by default, only if none is
        allow_unlisted: Flag,
        /// Allowed clients, by the name of the caller that each one is
        clients: Map<ClientKeys<'a>>,
    }
}

keys! {
    /// An allowed client
    ClientKeys {
        /// The address of its metadata document, or an id in place of its name
        client_id: Name,
        /// Where its sign-ins end
        redirect_uris: List<RedirectUri>,
        /// What it must show to get tokens
        client_secret: Templated,
    }
}

kinds! {
    RedirectUri: String = redirect_uri, string_like(&["https://app.example.com/callback"]);
}

/// It comes last, since it rests on the other settings.
pub(super) fn read(field: Field<'_>, keys: &BrokerKeys<'_>, settings: &Settings) -> Option<BrokerSettings> {
    let issuer = keys.issuer.checked(|field, name| console::issuer(field, name, &settings.issuers));
    let clients = clients(keys);
    let broker = BrokerSettings {
        token_ttl: keys.token_ttl.checked(|field, ttl| match ttl > MAX_TOKEN_TTL {
            true => field.bad_value("a leaver would keep their access for that long", "write \"1h\" or less"),
            false => Some(ttl),
        }),
        grant_ttl: keys.grant_ttl.get(),
        refresh_grace: keys.refresh_grace.checked(|field, grace| match grace > MAX_REFRESH_GRACE {
            true => {
                field.bad_value("a stolen refresh token would work for that long", "write \"60s\" or less")
            }
            false => Some(grace),
        }),
        metadata_documents: keys.metadata_documents.get(),
        scopes: keys.scopes.get(),
        authorization_params: keys.authorization_params.entries().filter_map(own_parameter).collect(),
        allow_unlisted: keys.allow_unlisted.get().unwrap_or(clients.is_empty()),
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
        return field.bad_key("with `anonymous`, no client is ever asked to sign in", "remove one of them");
    }
    Some(broker)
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

fn clients(keys: &BrokerKeys<'_>) -> BTreeMap<String, ListedClient> {
    let mut clients = BTreeMap::<String, ListedClient>::new();
    for (field, keys) in keys.clients.tables() {
        let read = keys.and_then(|keys| client(field, &keys));
        let Some((name, client)) = values::name(field, field.name()).zip(read) else { continue };
        if let Some((other, _)) = clients.iter().find(|(_, other)| other.id == client.id) {
            field.bad_key::<()>(format!("`{name}` has the same `client_id` as `{other}`"), "remove one");
        }
        clients.insert(name, client);
    }
    clients
}

fn client(field: Field<'_>, keys: &ClientKeys<'_>) -> Option<ListedClient> {
    let id = keys.client_id.get().unwrap_or_else(|| field.name().to_owned());
    if id.starts_with(REGISTERED_CLIENT) || id.contains("${") || id.starts_with("http://") {
        let help = "write the HTTPS address of its metadata document, or a name and its `redirect_uris`";
        return field.bad_key("no client can be listed under this `client_id`", help);
    }
    match keys.redirect_uris.field.or(keys.client_secret.field) {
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
            redirect_uris: keys.redirect_uris.get().unwrap_or_default(),
            secret: keys.client_secret.get(),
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
