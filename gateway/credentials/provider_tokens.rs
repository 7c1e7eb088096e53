//! The tokens with which the broker asks the provider about a person, at sign-in and at each refresh.

use http::header::{ACCEPT, AUTHORIZATION};
use jiff::Timestamp;
use serde_json::Value;
use url::Url;

use super::{Departure, Provider, answer::Verdict, client::Ask, server::secure, tokens::Tokens};
use crate::upstream::Cause;

pub struct ProviderTokens {
    pub access: String,
    /// When `access` may no longer be sent.
    pub spent: Timestamp,
    pub refresh: Option<String>,
    /// Those of the ID token, which a refresh need not bring.
    pub claims: Option<Value>,
}

pub enum ProviderError {
    /// The provider no longer vouches for the person.
    Refused(Cause),
    /// It says nothing about them.
    Unavailable(Cause),
}

pub enum UserInfo {
    Claims(Value),
    NoEndpoint,
    /// It does not take the token, which may be for another API. What it would have said is unknown.
    Withheld,
}

impl Provider<'_> {
    /// For a browser that has come back with this query.
    pub async fn redeem(
        &self,
        redirect: &Url,
        left: &Departure,
        query: &str,
    ) -> Result<ProviderTokens, Cause> {
        let credential = self.resume(redirect, left).await?.finish(&self.means, query).await?;
        let claims =
            self.read_id_token(credential.tokens.id.as_deref(), &credential.client, Some(&left.nonce))?;
        Ok(ProviderTokens::new(credential.tokens, Some(claims)))
    }

    pub async fn refresh(&self, token: &str) -> Result<ProviderTokens, ProviderError> {
        let (_, client) = self.discover().await.map_err(ProviderError::Unavailable)?;
        let tokens = client.request(&self.means, Ask::Refresh(token)).await;
        let tokens = tokens.map_err(|denial| match denial.verdict {
            Verdict::None => ProviderError::Unavailable(denial.cause),
            // Auth0 answers a wrong client secret with 401 `access_denied`, which must not end every grant.
            Verdict::Doubtful if denial.is_unauthorized => ProviderError::Unavailable(denial.cause),
            Verdict::Doubtful | Verdict::Dead => ProviderError::Refused(denial.cause),
        })?;
        let claims = tokens.id.as_deref().map(|id| self.read_id_token(Some(id), &client, None));
        Ok(ProviderTokens::new(tokens, claims.transpose().map_err(ProviderError::Refused)?))
    }

    pub async fn user_info(&self, tokens: &ProviderTokens) -> Result<UserInfo, Cause> {
        let (server, _) = self.discover().await?;
        let endpoint = server.metadata.text("userinfo_endpoint");
        let Some(endpoint) = endpoint.map(secure).transpose()? else { return Ok(UserInfo::NoEndpoint) };
        let request = http::Request::get(endpoint.as_str())
            .header(ACCEPT, "application/json")
            .header(AUTHORIZATION, format!("Bearer {}", tokens.access));
        let sent = self.means.agent.send(request.body(Vec::new()).map_err(Cause::new)?).await;
        let response = sent.map_err(Cause::new)?;
        let claims = serde_json::from_slice::<Value>(response.body()).ok().filter(Value::is_object);
        match (response.status().as_u16(), claims) {
            (401, _) => Ok(UserInfo::Withheld),
            (200, Some(claims)) => Ok(UserInfo::Claims(claims)),
            (status, _) => Err(Cause::new(format_args!(
                "the UserInfo endpoint answered HTTP {status} with no claims in JSON"
            ))),
        }
    }
}

impl ProviderTokens {
    fn new(Tokens { access, spent, refresh, .. }: Tokens, claims: Option<Value>) -> Self {
        Self { access, spent, refresh, claims }
    }
}
