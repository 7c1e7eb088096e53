//! Which client is at the token or the revocation endpoint, and whether it has proved that.

use base64::{Engine, engine::general_purpose::STANDARD};
use http::header::AUTHORIZATION;
use jsonwebtoken::dangerous::insecure_decode_claims;
use percent_encoding::percent_decode_str;
use serde_json::Value;

use super::{
    OAuthError, Request,
    client::{Asker, Client, ClientProof},
    request::Params,
};
use crate::{auth::verify_client_assertion, model::Digest, wire::headers};

const JWT_ASSERTION: &str = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer";

/// What a request says of its client. None of it has been checked.
pub struct ClientCredentials {
    pub id: String,
    secret: Option<String>,
    assertion: Option<String>,
}

impl ClientCredentials {
    pub fn read(request: &Request<'_>, params: &Params) -> Result<Self, OAuthError> {
        let given = |name| params.get(name).map(str::to_owned);
        let assertion =
            given("client_assertion").filter(|_| params.get("client_assertion_type") == Some(JWT_ASSERTION));
        let (basic_id, basic_secret) = basic(request).unzip();
        let asserted_id = assertion
            .as_ref()
            .and_then(|text| insecure_decode_claims::<Value>(text).ok()?["sub"].as_str().map(str::to_owned));
        let mut ids = [basic_id, given("client_id"), asserted_id].into_iter().flatten();
        let id = ids.next().ok_or(OAuthError::invalid_client("client_id is missing"))?;
        if ids.any(|other| other != id) {
            return Err(OAuthError::invalid_request("The request names two clients"));
        }
        let secret = basic_secret.filter(|secret| !secret.is_empty()).or_else(|| given("client_secret"));
        Ok(Self { id, secret, assertion })
    }

    pub async fn verify(&self, request: &Request<'_>, asker: Asker) -> Result<Client, OAuthError> {
        let client = Client::find(request, &self.id, asker).await?;
        // Hashes are compared, so the time that it takes tells nothing of the secret.
        let shown = self.secret.as_ref().map(|secret| Digest::of(secret.as_bytes()));
        let shows = |hash| if shown == Some(hash) { Ok(()) } else { Err("its secret is wrong".to_owned()) };
        let signs = |keys: Value| {
            let assertion = self.assertion.as_ref().ok_or("it sent no `client_assertion`")?;
            let audiences = [request.settings.identifier(), &request.settings.endpoint("token")];
            verify_client_assertion(assertion, &keys.into(), &self.id, &audiences)
                .map_err(|flaw| format!("its `client_assertion` is refused: {flaw}"))
        };
        let verdict = match &client.proof {
            ClientProof::None => Ok(()),
            ClientProof::SecretHash(hash) => shows(*hash),
            ClientProof::ListedSecret(template) => {
                let secret = request.broker.vault.fill(template).map_err(OAuthError::unavailable)?;
                shows(Digest::of(secret.as_bytes()))
            }
            ClientProof::Keys(keys) => signs(keys.clone()),
            ClientProof::KeysAt(url) => {
                signs(request.broker.documents.keys(request, &self.id, url, asker).await?)
            }
        };
        let error = OAuthError::invalid_client("The client did not authenticate as it is registered to");
        verdict.map_err(|why| error.because(format_args!("`{}`: {why}", client.key)))?;
        Ok(client)
    }
}

fn basic(request: &Request<'_>) -> Option<(String, String)> {
    let (scheme, pair) = headers::only(&request.headers, &AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    let pair = STANDARD.decode(pair.trim()).ok().filter(|_| scheme.eq_ignore_ascii_case("basic"))?;
    let (id, secret) = str::from_utf8(&pair).ok()?.split_once(':')?;
    let decode = |part| percent_decode_str(part).decode_utf8_lossy().into_owned();
    Some((decode(id), decode(secret)))
}
