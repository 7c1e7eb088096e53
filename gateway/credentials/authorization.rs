//! The authorization code flow with PKCE: sending a browser off, and taking it back.

use std::collections::HashMap;

use oauth2::{AuthUrl, ClientId, CsrfToken, PkceCodeChallenge, RedirectUrl, Scope, basic::BasicClient};
use serde::{Deserialize, Serialize};
use url::{Url, form_urlencoded};

use super::{
    client::{Ask, Client, Means},
    discovery::{Server, secure},
    tokens::Credential,
};
use crate::{model::Digest, upstream::Cause};

/// A flow that has been started. Whoever holds it can finish it, so it leaves the process only sealed.
#[derive(Serialize, Deserialize)]
pub struct Authorization {
    pub(super) client: Client,
    pub(super) state: String,
    pub(super) verifier: String,
    redirect: String,
    scopes: Vec<String>,
    /// The server has promised to name itself in its answer (RFC 9207).
    names_issuer: bool,
}

impl Authorization {
    /// Returns the address to send the browser to, too.
    pub(super) fn start(
        server: &Server,
        client: Client,
        redirect: &Url,
        scopes: Vec<String>,
        extra: &[(&str, &str)],
    ) -> Result<(Self, Url), Cause> {
        let metadata = &server.metadata;
        if metadata.authorization_endpoint.is_empty() {
            return Err(Cause::new(
                "the authorization server has no `authorization_endpoint`, so nobody can log in at it",
            ));
        }
        if metadata.code_challenge_methods_supported.as_ref().is_some_and(|all| !all.contains(&"S256".into()))
        {
            return Err(Cause::new("the authorization server does not support PKCE with S256"));
        }
        let (challenge, verifier) = PkceCodeChallenge::new_random_sha256();
        let requests = BasicClient::new(ClientId::new(client.id.clone()))
            .set_auth_uri(AuthUrl::from_url(secure(&metadata.authorization_endpoint)?))
            .set_redirect_uri(RedirectUrl::from_url(redirect.clone()));
        let request = requests.authorize_url(CsrfToken::new_random).set_pkce_challenge(challenge);
        let (mut url, state) = request.add_scopes(scopes.iter().cloned().map(Scope::new)).url();
        url.query_pairs_mut()
            .extend_pairs(client.resource.iter().map(|it| ("resource", it)))
            .extend_pairs(extra);
        let promise = metadata.additional_fields.get("authorization_response_iss_parameter_supported");
        let started = Self {
            client,
            state: state.into_secret(),
            verifier: verifier.into_secret(),
            redirect: redirect.to_string(),
            scopes,
            names_issuer: promise.is_some_and(|promise| *promise == true),
        };
        Ok((started, url))
    }

    /// Whether a browser that comes back with this query is the one that was sent off.
    pub fn is_answered_by(&self, query: &str) -> bool {
        parameter(query, "state")
            .is_some_and(|state| Digest::of(state.as_bytes()) == Digest::of(self.state.as_bytes()))
    }

    pub(super) async fn finish(self, means: &Means<'_>, query: &str) -> Result<Credential, Cause> {
        let answer: HashMap<_, _> = form_urlencoded::parse(query.as_bytes()).collect();
        let from_its_server = match answer.get("iss") {
            Some(named) => self.client.issuer.as_ref().is_none_or(|issuer| is_issuer(issuer, named)),
            None => !self.names_issuer,
        };
        if !self.is_answered_by(query) || !from_its_server {
            return Err(Cause::new("the answer is not from the authorization server that was asked"));
        }
        let Some(code) = answer.get("code").filter(|code| !code.is_empty()) else {
            let [error, details] =
                ["error", "error_description"].map(|name| answer.get(name).map_or("", |it| it));
            return Err(Cause::new(
                format!("the authorization server refused: {error} {details}").trim_end(),
            ));
        };
        let ask = Ask::Code { code, verifier: &self.verifier, redirect: &self.redirect };
        let tokens = self.client.request(means, ask).await.map_err(|denial| denial.cause)?;
        Ok(Credential { client: self.client, tokens, login: fastrand::u64(1..), scopes: self.scopes })
    }
}

/// The metadata that Entra's tenants share has a placeholder in its issuer.
fn is_issuer(issuer: &str, named: &str) -> bool {
    let Some((before, after)) = issuer.split_once("{tenantid}") else { return issuer == named };
    let tenant = named.strip_prefix(before).and_then(|rest| rest.strip_suffix(after));
    tenant.is_some_and(|tenant| tenant.bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b'-'))
}

pub(super) fn parameter(query: &str, name: &str) -> Option<String> {
    form_urlencoded::parse(query.as_bytes()).find(|(key, _)| key == name).map(|(_, value)| value.into_owned())
}
