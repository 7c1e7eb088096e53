//! Learning whose browser this is, from the OpenID provider that issues the callers' tokens.

use std::collections::HashSet;

use jiff::Timestamp;
use jsonwebtoken::dangerous::insecure_decode_claims;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use url::Url;

use super::{
    Authorization, Vault,
    client::{Client, Means},
    server::Server,
};
use crate::{
    config::{BrokerSettings, Settings, SignIn},
    model::random_token,
    net::Agent,
    upstream::Cause,
};

const LEEWAY_SECONDS: i64 = 60;
/// The broker asks for those that the provider offers.
const USUAL_SCOPES: [&str; 4] = ["profile", "email", "groups", "offline_access"];

pub struct Provider<'a> {
    issuer: &'a str,
    sign_in: &'a SignIn,
    pub(super) means: Means<'a>,
    /// Set if it is the broker that asks, which needs more than a name.
    broker: Option<&'a BrokerSettings>,
}

/// What a browser carries to the provider and back. It names no address, so it needs no seal.
#[derive(Serialize, Deserialize)]
pub struct Departure {
    state: String,
    verifier: String,
    pub(super) nonce: String,
}

impl Departure {
    pub fn state(&self) -> &str {
        &self.state
    }
}

impl<'a> Provider<'a> {
    /// `None` unless that issuer has a `sign_in` table.
    pub fn named(name: &str, settings: &'a Settings, vault: &'a Vault) -> Option<Self> {
        let issuer = settings.issuers.get(name)?;
        let sign_in = issuer.sign_in.as_ref()?;
        let means = Means { agent: Agent::default(), proof: sign_in.client.proof.as_ref(), vault };
        Some(Self { issuer: &issuer.issuer, sign_in, means, broker: None })
    }

    pub fn of_broker(settings: &'a Settings, vault: &'a Vault) -> Option<Self> {
        let broker = settings.broker.as_ref()?;
        Some(Self { broker: Some(broker), ..Self::named(&broker.issuer, settings, vault)? })
    }

    /// Returns the address to send the browser to, too.
    pub async fn send_off(&self, redirect: &Url) -> Result<(Departure, Url), Cause> {
        let nonce = random_token();
        let (Authorization { state, verifier, .. }, url) = self.start(redirect, &nonce).await?;
        Ok((Departure { state, verifier, nonce }, url))
    }

    /// The subject who has come back with this query, and all that their ID token claims.
    pub async fn receive(
        &self,
        redirect: &Url,
        left: Departure,
        query: &str,
    ) -> Result<(String, Value), Cause> {
        self.finish(self.resume(redirect, &left).await?, query, &left.nonce).await
    }

    pub(super) async fn resume(&self, redirect: &Url, left: &Departure) -> Result<Authorization, Cause> {
        let (mut started, _) = self.start(redirect, &left.nonce).await?;
        (started.state, started.verifier) = (left.state.clone(), left.verifier.clone());
        Ok(started)
    }

    pub(super) async fn start(&self, redirect: &Url, nonce: &str) -> Result<(Authorization, Url), Cause> {
        let (server, client) = self.discover().await?;
        let further = self.broker.iter().flat_map(|broker| &broker.authorization_params);
        let parameters =
            Vec::from_iter(further.map(|(name, value)| (&**name, &**value)).chain([("nonce", nonce)]));
        Authorization::start(&server, client, redirect, self.scopes(&server), &parameters)
    }

    pub(super) async fn discover(&self) -> Result<(Server, Client), Cause> {
        let server = self.means.vault.providers().server(&self.means.agent, self.issuer).await?;
        let client = server.client(self.means.vault.fill(&self.sign_in.client.id)?, None)?;
        Ok((server, client))
    }

    fn scopes(&self, server: &Server) -> Vec<String> {
        let usual = USUAL_SCOPES.into_iter().filter(|scope| self.broker.is_some() && server.offers(scope));
        let further = match self.broker.and_then(|broker| broker.scopes.as_ref()) {
            Some(chosen) => Vec::from_iter(chosen.iter().map(String::as_str)),
            None => usual.chain(self.sign_in.scopes.iter().map(String::as_str)).collect(),
        };
        let mut seen = HashSet::new();
        std::iter::once("openid")
            .chain(further)
            .filter(|scope| seen.insert(*scope))
            .map(str::to_owned)
            .collect()
    }

    /// The subject who has signed in, and the claims of their ID token.
    pub(super) async fn finish(
        &self,
        started: Authorization,
        query: &str,
        nonce: &str,
    ) -> Result<(String, Value), Cause> {
        let credential = started.finish(&self.means, query).await?;
        let claims = self.read_id_token(credential.tokens.id.as_deref(), &credential.client, Some(nonce))?;
        Ok((self.subject(&claims)?, claims))
    }

    /// The ID token comes straight from the token endpoint over TLS, which vouches for it in place of its
    /// signature (OpenID Connect Core, 3.1.3.7).
    pub(super) fn read_id_token(
        &self,
        token: Option<&str>,
        client: &Client,
        nonce: Option<&str>,
    ) -> Result<Value, Cause> {
        let claims = token.and_then(|token| insecure_decode_claims::<Value>(token).ok());
        let claims = claims.ok_or_else(|| Cause::new("the provider sent no ID token"))?;
        let (client, audience) = (Value::from(client.id.as_str()), &claims["aud"]);
        let checks = [
            ("iss", claims["iss"] == self.issuer),
            ("aud", *audience == client || audience.as_array().is_some_and(|all| all.contains(&client))),
            ("nonce", nonce.is_none_or(|nonce| claims["nonce"] == nonce)),
            (
                "exp",
                claims["exp"].as_i64().is_some_and(|end| end > Timestamp::now().as_second() - LEEWAY_SECONDS),
            ),
        ];
        match checks.iter().find(|(_, holds)| !holds) {
            Some((claim, _)) => Err(Cause::new(format_args!("the ID token has the wrong `{claim}`"))),
            None => Ok(claims),
        }
    }

    pub fn subject(&self, claims: &Value) -> Result<String, Cause> {
        let name = &self.sign_in.subject;
        let lacks = || Cause::new(format_args!("the ID token has no `{name}`; check `subject` in `sign_in`"));
        claims[name].as_str().map(str::to_owned).ok_or_else(lacks)
    }
}
