//! The authorization code flow with PKCE: sending a browser off, and taking it back.

use std::collections::HashMap;

use aws_lc_rs::digest::{SHA256, digest};
use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use serde::{Deserialize, Serialize};
use url::{Url, form_urlencoded};

use super::{
    client::{Ask, Client, Means},
    server::{Server, secure},
    tokens::Credential,
};
use crate::{
    model::{Digest, random_token},
    upstream::Cause,
};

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
        let endpoint = metadata.text("authorization_endpoint").ok_or_else(|| {
            Cause::new("the authorization server has no `authorization_endpoint`, so nobody can log in at it")
        })?;
        if metadata.lists("code_challenge_methods_supported", "S256") == Some(false) {
            return Err(Cause::new("the authorization server does not support PKCE with S256"));
        }
        let (mut url, state, verifier) = (secure(endpoint)?, random_token(), random_token());
        url.query_pairs_mut()
            .append_pair("response_type", "code")
            .append_pair("client_id", &client.id)
            .append_pair("state", &state)
            .append_pair("code_challenge", &URL_SAFE_NO_PAD.encode(digest(&SHA256, verifier.as_bytes())))
            .append_pair("code_challenge_method", "S256")
            .append_pair("redirect_uri", redirect.as_str())
            .extend_pairs((!scopes.is_empty()).then(|| ("scope", scopes.join(" "))))
            .extend_pairs(client.resource.iter().map(|it| ("resource", it)))
            .extend_pairs(extra);
        let started = Self {
            client,
            state,
            verifier,
            redirect: redirect.to_string(),
            scopes,
            names_issuer: metadata.is_set("authorization_response_iss_parameter_supported"),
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
