//! Dynamic client registration (RFC 7591). A registration is sealed into the client's id, so none is stored.

use std::time::Duration;

use http::StatusCode;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use url::Url;

use super::{
    Answer, OAuthError, Request,
    client::{Client, ClientProof, claimed_name},
    redirects,
    request::Sealed,
    response,
};
use crate::{
    config::{BrokerSettings, IssuerSettings, ListedClient, REGISTERED_CLIENT},
    model::random_token,
    model::{Digest, is_loopback},
};

const ID_PREFIX: &str = "pwci.";
/// The id goes into an address, and proxies bound those.
const MAX_REDIRECT_BYTES: usize = 2000;
const MAX_REDIRECT_URIS: usize = 20;

#[derive(Serialize, Deserialize)]
struct Registration {
    name: String,
    uris: Vec<String>,
    secret: Option<Digest>,
}

impl Sealed for Registration {
    const KIND: &'static str = "registration";

    /// A client outlives a change of provider.
    fn purpose(settings: &BrokerSettings, _: &IssuerSettings) -> String {
        format!("broker {} {}", Self::KIND, settings.identifier())
    }
}

pub fn register(request: &Request<'_>) -> Answer {
    let bad_metadata = |description| OAuthError::new("invalid_client_metadata", description);
    let metadata = serde_json::from_slice::<Value>(&request.payload).ok().filter(Value::is_object);
    let metadata = metadata.ok_or(bad_metadata("The body must be a JSON object"))?;
    let uris = redirect_uris(&metadata)?;
    let name = claimed_name(&metadata);

    let (id, method, secret) = match listed_client(request.settings, &uris) {
        Some(listed) => (listed.id.clone(), "none", None),
        None => {
            if !uris.iter().all(|uri| redirects::is_acceptable(uri)) {
                let description = "A redirect URI must be HTTPS, loopback, or in the reverse-domain scheme of an \
                                   application, with no fragment. The operator can list a client with another";
                return Err(OAuthError::new("invalid_redirect_uri", description));
            }
            let (method, secret) = match metadata["token_endpoint_auth_method"].as_str() {
                Some(method @ ("client_secret_basic" | "client_secret_post")) => {
                    (method, Some(random_token()))
                }
                Some("none") | None => ("none", None),
                Some(_) => return Err(bad_metadata("This token_endpoint_auth_method cannot be registered")),
            };
            let hash = secret.as_ref().map(|secret| Digest::of(secret.as_bytes()));
            let registration = Registration { name: name.clone(), uris: uris.clone(), secret: hash };
            if request.catalog.config.broker_caller(&registration.key()).is_none() {
                let error = bad_metadata("The operator of the gateway allows only the clients that it lists");
                return Err(error.because(format_args!("`{name}` at {} is not listed", uris.join(" "))));
            }
            (format!("{ID_PREFIX}{}", request.seal(&registration, Duration::MAX)?), method, secret)
        }
    };
    let answer = json!({
        "client_id": id,
        "client_id_issued_at": Timestamp::now().as_second(),
        "client_secret_expires_at": secret.as_ref().map(|_| 0),
        "client_secret": secret,
        "client_name": name,
        "redirect_uris": uris,
        "token_endpoint_auth_method": method,
        "grant_types": ["authorization_code", "refresh_token"],
        "response_types": ["code"],
    });
    Ok(response::json(StatusCode::CREATED, answer))
}

/// `None` unless a registration was answered with this id.
pub fn recall(request: &Request<'_>, id: &str) -> Option<Client> {
    let registration: Registration = request.open(id.strip_prefix(ID_PREFIX)?)?;
    Some(Client {
        key: registration.key(),
        name: registration.name,
        redirect_uris: registration.uris,
        proof: registration.secret.map_or(ClientProof::None, ClientProof::SecretHash),
        is_listed: false,
    })
}

fn redirect_uris(metadata: &Value) -> Result<Vec<String>, OAuthError> {
    let is_bounded = |uris: &Vec<String>| {
        (1..=MAX_REDIRECT_URIS).contains(&uris.len())
            && uris.iter().map(String::len).sum::<usize>() <= MAX_REDIRECT_BYTES
    };
    let description = "redirect_uris must list 1 to 20 addresses, of at most 2000 bytes in all";
    let uris = Vec::<String>::deserialize(&metadata["redirect_uris"]).ok().filter(is_bounded);
    uris.ok_or(OAuthError::new("invalid_redirect_uri", description))
}

/// The listed client that alone would receive the codes. Loopback addresses tell no two programs apart.
fn listed_client<'s>(settings: &'s BrokerSettings, uris: &[String]) -> Option<&'s ListedClient> {
    uris.iter().find(|uri| Url::parse(uri).is_ok_and(|url| !is_loopback(&url)))?;
    let mut public = settings.clients.values().filter(|client| client.secret.is_none());
    public.find(|client| uris.iter().all(|uri| redirects::is_among(uri, &client.redirect_uris)))
}

impl Registration {
    /// A client that registers again stays the same caller, and so keeps its person's logins at vendors.
    fn key(&self) -> String {
        let mut uris = Vec::from_iter(self.uris.iter().map(|uri| redirects::comparable(uri)));
        uris.sort();
        let hash = Digest::of_parts(uris.iter().chain([&self.name]));
        format!("{REGISTERED_CLIENT}{}", hex::encode(&hash.as_bytes()[..16]))
    }
}
