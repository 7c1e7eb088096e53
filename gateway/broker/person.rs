//! What the provider says of a person.

use serde_json::Value;

use super::Request;
use crate::{
    auth::{Delegation, gives_claim},
    credentials::{ProviderError, ProviderTokens, UserInfo},
    upstream::Cause,
};

/// Claims about a token, which would only make the broker's longer.
const PROTOCOL_CLAIMS: [&str; 17] = [
    "iss",
    "aud",
    "azp",
    "exp",
    "iat",
    "nbf",
    "jti",
    "nonce",
    "at_hash",
    "c_hash",
    "s_hash",
    "sid",
    "auth_time",
    "aio",
    "rh",
    "uti",
    "picture",
];

pub struct Person {
    pub subject: String,
    pub claims: Value,
    pub are_groups_unknown: bool,
}

impl Person {
    /// From the ID token and, where that leaves something out, the UserInfo endpoint.
    pub async fn ask(
        request: &Request<'_>,
        tokens: &ProviderTokens,
        earlier: Option<&Delegation>,
    ) -> Result<Self, ProviderError> {
        let refused = |why| ProviderError::Refused(Cause::new(why));
        let names = &request.issuer.claims;
        let gives = |claims: &Value, names| gives_claim(&claims.clone().into(), names);
        let is_whole = |claims: &&Value| gives(claims, &names.groups) && gives(claims, &names.name);
        let (user_info, is_withheld) = match tokens.claims.as_ref().filter(is_whole) {
            Some(_) => (None, false),
            None => match request.provider.user_info(tokens).await.map_err(ProviderError::Unavailable)? {
                UserInfo::Claims(claims) => (Some(claims), false),
                UserInfo::NoEndpoint => (None, false),
                UserInfo::Withheld => (None, true),
            },
        };
        let claims = match (tokens.claims.clone(), user_info) {
            (Some(token), Some(info)) if token["sub"] != info["sub"] => {
                return Err(refused("the UserInfo endpoint describes someone else"));
            }
            (Some(Value::Object(token)), Some(Value::Object(info))) => {
                info.into_iter().chain(token).collect()
            }
            (Some(token), _) => token,
            // Groups that only ID tokens carry must not be taken for lost, which would lift their narrowings.
            (None, Some(info))
                if gives(&info, &names.groups)
                    || !earlier.is_some_and(|it| gives(&it.claims, &names.groups)) =>
            {
                info
            }
            (None, _) => {
                return Err(refused("a refresh brought no ID token, and UserInfo does not make up for it"));
            }
        };
        let subject = request.provider.subject(&claims).map_err(ProviderError::Refused)?;
        if earlier.is_some_and(|earlier| earlier.subject != subject) {
            return Err(refused("after a refresh the provider describes someone else"));
        }
        Ok(Self { are_groups_unknown: is_withheld && !gives(&claims, &names.groups), subject, claims })
    }

    pub fn delegate(self, client: String, toolset: Option<String>) -> Delegation {
        let Self { subject, mut claims, are_groups_unknown } = self;
        if let Some(claims) = claims.as_object_mut() {
            claims.retain(|name, _| !PROTOCOL_CLAIMS.contains(&name.as_str()));
        }
        Delegation {
            client,
            subject,
            claims,
            are_groups_unknown,
            scope_limit: None,
            toolset,
            provider_token: None,
        }
    }
}
