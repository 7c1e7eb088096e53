//! An HTTP upstream's `oauth` table, and an issuer's `sign_in`.

use super::{
    field::Field,
    keys::{keys, refuse},
    schema::string,
    values::{List, Map, Name, Templated, Text, WebAddress, kinds, web_url, word_kinds},
};
use crate::config::{
    AssertionAudience, AuthorizationServer, ClientAuth, ClientProof, Grant, OAuth, OAuthClient, Settings,
    SignIn, Template, is_tamper_proof,
};

/// What the gateway itself puts in a login's address.
const OWN_PARAMS: &str =
    "response_type client_id redirect_uri scope state code_challenge code_challenge_method resource audience";

keys! {
    pub OAuthKeys {
        /// Whose account a call uses
        #[required = format!("add one of {:?}", Grant::WORDS)]
        grant: Grant,
        /// The authorization server, whose endpoints are discovered
        #[example = "https://login.example.com"]
        issuer: SecureUrl,
        /// In place of `issuer`: the address of the server's metadata
        #[example = "https://login.example.com/.well-known/openid-configuration"]
        metadata_url: SecureUrl,
        /// In place of `issuer`
        #[example = "https://login.example.com/token"]
        token_url: SecureUrl,
        /// With `token_url`, for a login
        #[example = "https://login.example.com/authorize"]
        authorization_url: SecureUrl,
        /// Added to the address at which a person logs in
        authorization_params: Map<Text>,
        /// What to ask for
        scopes: List<Scope>,
        /// The RFC 8707 parameter, or an empty string to leave it out
        resource: Text,
        /// A parameter that some servers want instead
        audience: Name,
        /// For `token_exchange` and `on_behalf_of`: the [auth.jwt.NAME] whose tokens the server may be shown
        caller_issuer: Name,
        ..client: ClientKeys<'a>,
    }
}

keys! {
    #[schema({"required": ["client_id"]})]
    pub SignInKeys {
        /// Further scopes to ask for
        scopes: List<Scope>,
        /// The ID token's claim that equals the subject of access tokens
        subject: Name = "sub".to_owned(),
        ..client: ClientKeys<'a>,
    }
}

keys! {
    ClientKeys {
        /// A client that you registered
        client_id: Templated,
        /// Its secret
        client_secret: Templated,
        /// How the secret is sent
        client_auth: ClientAuth,
        /// In place of a secret: an RSA or P-256 key in PEM
        #[example = "${file:client.pem}"]
        private_key: Templated,
        /// That key's `kid`
        key_id: Name,
        /// The `aud` of what that key signs
        assertion_audience: AssertionAudience,
    }
}

kinds! {
    SecureUrl: Template = secure_url, string();
    Scope: String = scope, string();
}

word_kinds!(AssertionAudience, ClientAuth, Grant);

pub fn oauth(field: Field<'_>, keys: &OAuthKeys<'_>) -> Option<OAuth> {
    let grant = keys.grant.get();
    if grant.is_some_and(|grant| !grant.is_exchange()) {
        refuse(
            &[keys.caller_issuer.field],
            "applies only to `token_exchange` and `on_behalf_of`",
            "remove it",
        );
    }
    if grant == Some(Grant::OnBehalfOf) {
        refuse(&[keys.audience.field], "does not apply to `on_behalf_of`", "name the API in `scopes`");
    }
    if grant.is_some_and(|grant| !grant.is_login()) {
        refuse(
            &[keys.authorization_url.field, keys.authorization_params.field],
            "applies only to a login",
            "remove it",
        );
    }
    let (server, client) = (server(keys), client(field, &keys.client));
    let oauth = OAuth {
        scopes: keys.scopes.get(),
        resource: keys.resource.get(),
        audience: keys.audience.get(),
        authorization_params: keys.authorization_params.entries().filter_map(parameter).collect(),
        caller_issuer: keys.caller_issuer.get(),
        grant: grant?,
        server: server?,
        client: client?,
    };
    match missing(&oauth) {
        Some((what, help)) => field.lacks(what, help),
        None => Some(oauth),
    }
}

/// `usual_subject` takes the place of the default.
pub fn sign_in(field: Field<'_>, keys: &SignInKeys<'_>, usual_subject: Option<&String>) -> Option<SignIn> {
    let scopes = keys.scopes.get().unwrap_or_default();
    let subject =
        usual_subject.filter(|_| keys.subject.field.is_none()).cloned().unwrap_or_else(|| keys.subject.get());
    let help = "register the gateway with the provider as a web application, and add its id";
    let client = client(field, &keys.client)?.or_else(|| field.lacks("`client_id`", help))?;
    Some(SignIn { client, scopes, subject })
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

fn server(keys: &OAuthKeys<'_>) -> Option<AuthorizationServer> {
    let named = (keys.issuer.field, keys.token_url.field, keys.authorization_url.field);
    if keys.metadata_url.field.is_some() {
        return match named.0.or(named.1).or(named.2) {
            Some(other) => other.bad_key(
                format!("`metadata_url` takes the place of `{}`", other.name()),
                "remove one of them",
            ),
            None => keys.metadata_url.get().map(AuthorizationServer::Metadata),
        };
    }
    match named {
        (None, None, None) => Some(AuthorizationServer::NamedByUpstream),
        (Some(_), None, None) => keys.issuer.get().map(AuthorizationServer::Issuer),
        (None, Some(_), authorization) => Some(AuthorizationServer::Endpoints {
            authorization: authorization.map_or(Some(None), |_| keys.authorization_url.get().map(Some))?,
            token: keys.token_url.get()?,
        }),
        (Some(issuer), ..) => {
            issuer.bad_key("the endpoints are discovered from `issuer`", "remove them, or it")
        }
        (None, None, Some(alone)) => alone.bad_key("`authorization_url` needs `token_url`", "add it"),
    }
}

fn secure_url(field: Field<'_>) -> Option<Template> {
    let template = field.read::<WebAddress>()?;
    match template.literal().and_then(web_url) {
        Some(url) if !is_tamper_proof(&url) => {
            field.bad_key(format!("`{}` is neither HTTPS nor loopback", field.name()), "write \"https://…\"")
        }
        _ => Some(template),
    }
}

/// The inner `None` is a table that names no client.
fn client(owner: Field<'_>, keys: &ClientKeys<'_>) -> Option<Option<OAuthClient>> {
    let (secret, sent_as) = (keys.client_secret.field, keys.client_auth.field);
    let (key, key_id) = (keys.private_key.field, keys.key_id.field);
    let audience = keys.assertion_audience.field;
    if let Some(stray) =
        sent_as.filter(|_| secret.is_none()).or(key_id.or(audience).filter(|_| key.is_none()))
    {
        let help =
            "`client_auth` goes with `client_secret`; `key_id` and `assertion_audience` with `private_key`";
        return stray.bad_key(format!("`{}` has nothing to apply to", stray.name()), help);
    }
    let proof = match (secret, key) {
        (Some(_), Some(key)) => return key.bad_key("a client has a secret or a key", "remove one of them"),
        (Some(_), None) => {
            Some(ClientProof::Secret { sent_as: keys.client_auth.get(), secret: keys.client_secret.get()? })
        }
        (None, Some(_)) => Some(ClientProof::PrivateKey {
            key_id: keys.key_id.get(),
            audience: keys.assertion_audience.get(),
            pem: keys.private_key.get()?,
        }),
        (None, None) => None,
    };
    match keys.client_id.field {
        Some(_) => Some(Some(OAuthClient { id: keys.client_id.get()?, proof })),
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

fn scope(field: Field<'_>) -> Option<String> {
    field.parse("one scope in each string, with no spaces", |text| {
        (!text.is_empty() && text.bytes().all(|byte| byte.is_ascii_graphic())).then(|| text.to_owned())
    })
}
