//! Requests to a token endpoint.

use std::{borrow::Cow, io};

use oauth2::{
    AuthType, AuthorizationCode, ClientId, ClientSecret, ExtraTokenFields, PkceCodeVerifier, RefreshToken,
    RequestTokenError, StandardRevocableToken, StandardTokenResponse, TokenResponse, TokenUrl,
    basic::{
        BasicErrorResponse, BasicRevocationErrorResponse, BasicTokenIntrospectionResponse, BasicTokenType,
    },
};
use serde::{Deserialize, Serialize};
use url::Url;

use super::{
    Vault,
    agent::{Agent, Regranted},
    assertion,
    tokens::Tokens,
};
use crate::{
    config::{ClientAuth, ClientProof},
    net::shown,
    upstream::{Cause, Secrets},
};

const TOKEN_EXCHANGE: &str = "urn:ietf:params:oauth:grant-type:token-exchange";
const ACCESS_TOKEN: &str = "urn:ietf:params:oauth:token-type:access_token";

/// The gateway as one authorization server knows it. The operator's secrets are not part of it.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Client {
    pub id: String,
    /// From dynamic registration.
    pub secret: Option<String>,
    /// It was registered on the fly, so the server may have forgotten it.
    pub is_registered: bool,
    pub issuer: Option<String>,
    pub token_url: String,
    /// The server takes a secret only in the body.
    pub posts_secret: bool,
    pub resource: Option<String>,
}

/// What a request needs besides the client.
pub(super) struct Means<'a> {
    pub agent: Agent,
    pub proof: Option<&'a ClientProof>,
    pub vault: &'a Vault,
}

#[derive(Clone, Copy)]
pub(super) enum Ask<'a> {
    /// For the client itself or, given a token, for that token's subject.
    Direct {
        subject: Option<&'a str>,
        scopes: &'a [String],
        audience: Option<&'a str>,
    },
    Code {
        code: &'a str,
        verifier: &'a str,
        redirect: &'a str,
    },
    Refresh(&'a str),
}

pub(super) struct Denial {
    pub cause: Cause,
    /// The grant is dead, so asking again is no use.
    pub is_final: bool,
}

#[derive(Debug, Serialize, Deserialize)]
struct OpenId {
    id_token: Option<String>,
}

impl ExtraTokenFields for OpenId {}

type Answer = StandardTokenResponse<OpenId, BasicTokenType>;
type Requests = oauth2::Client<
    BasicErrorResponse,
    Answer,
    BasicTokenIntrospectionResponse,
    StandardRevocableToken,
    BasicRevocationErrorResponse,
>;

impl Client {
    pub async fn request(&self, means: &Means<'_>, ask: Ask<'_>) -> Result<Tokens, Denial> {
        let (mut secret, mut posts_secret) = (self.secret.clone(), self.posts_secret);
        let mut extra = ask.parameters();
        extra.extend(self.resource.clone().map(|resource| ("resource", resource)));
        match means.proof {
            Some(ClientProof::Secret { secret: own, sent_as }) => {
                secret = Some(means.vault.fill(own)?);
                posts_secret = sent_as.map_or(posts_secret, |way| way == ClientAuth::Post);
            }
            Some(ClientProof::PrivateKey { pem, key_id }) => {
                let audience = self.issuer.as_ref().unwrap_or(&self.token_url);
                extra.extend(assertion::parameters(
                    &means.vault.fill(pem)?,
                    key_id.as_deref(),
                    &self.id,
                    audience,
                )?);
            }
            None => {}
        }
        let mut requests = Requests::new(ClientId::new(self.id.clone()))
            .set_token_uri(TokenUrl::new(self.token_url.clone()).map_err(Cause::new)?)
            .set_auth_type(if posts_secret { AuthType::RequestBody } else { AuthType::BasicAuth });
        if let Some(secret) = &secret {
            requests = requests.set_client_secret(ClientSecret::new(secret.clone()));
        }

        let is_exchange = matches!(ask, Ask::Direct { subject: Some(_), .. });
        let http = Regranted(&means.agent, is_exchange.then_some(TOKEN_EXCHANGE));
        // The three builders have the same methods, and no trait in common.
        macro_rules! send {
            ($request:expr) => {
                extra
                    .into_iter()
                    .fold($request, |request, (name, value)| request.add_extra_param(name, value))
                    .request_async(&http)
                    .await
            };
        }
        let answer = match ask {
            Ask::Direct { .. } => send!(requests.exchange_client_credentials()),
            Ask::Refresh(token) => {
                send!(requests.exchange_refresh_token(&RefreshToken::new(token.to_owned())))
            }
            Ask::Code { code, verifier, .. } => send!(
                requests
                    .exchange_code(AuthorizationCode::new(code.to_owned()))
                    .set_pkce_verifier(PkceCodeVerifier::new(verifier.to_owned()))
            ),
        };
        let answer = answer.map_err(|error| self.denial(&error, [secret.as_deref(), ask.secret()]))?;

        let access = answer.access_token().secret();
        if is_exchange && ask.secret() == Some(access) {
            return Err(Cause::new(
                "the token endpoint handed back the caller's own token, which no upstream may see",
            )
            .into());
        }
        Ok(Tokens {
            refresh: answer.refresh_token().map(|token| token.secret().clone()),
            id: answer.extra_fields().id_token.clone(),
            ..Tokens::new(access.clone(), answer.expires_in())
        })
    }

    fn denial(
        &self,
        error: &RequestTokenError<io::Error, BasicErrorResponse>,
        sent: [Option<&str>; 2],
    ) -> Denial {
        // Some servers give their refusal the status 200.
        let refusal = match error {
            RequestTokenError::ServerResponse(refusal) => Some(Cow::Borrowed(refusal)),
            RequestTokenError::Parse(_, body) => serde_json::from_slice(body).ok().map(Cow::Owned),
            _ => None,
        };
        let endpoint = Url::parse(&self.token_url).map(|url| shown(&url)).unwrap_or_default();
        let words = match (&refusal, error) {
            (Some(refusal), _) => format!("{endpoint} refused a token: {refusal}"),
            (None, RequestTokenError::Request(error)) => format!("no token from {error}"),
            // The parser's message could quote a token.
            (None, _) => {
                format!("{endpoint} did not answer as a token endpoint does (redirects are not followed)")
            }
        };
        let secrets = sent.into_iter().flatten().filter(|secret| !secret.is_empty());
        let words = secrets.fold(words, |words, secret| words.replace(secret, Secrets::REDACTED));
        let is_final = refusal.is_some_and(|refusal| {
            matches!(refusal.error().as_ref(), "invalid_grant" | "bad_refresh_token")
                || self.is_registered && refusal.error().as_ref() == "invalid_client"
        });
        Denial { cause: Cause::new(words), is_final }
    }
}

impl<'a> Ask<'a> {
    fn parameters(self) -> Vec<(&'static str, String)> {
        let parameters = match self {
            Self::Direct { subject, scopes, audience } => vec![
                ("scope", (!scopes.is_empty()).then(|| scopes.join(" "))),
                ("audience", audience.map(str::to_owned)),
                ("subject_token", subject.map(str::to_owned)),
                ("subject_token_type", subject.map(|_| ACCESS_TOKEN.to_owned())),
                ("requested_token_type", subject.map(|_| ACCESS_TOKEN.to_owned())),
            ],
            Self::Code { redirect, .. } => vec![("redirect_uri", Some(redirect.to_owned()))],
            Self::Refresh(_) => Vec::new(),
        };
        parameters.into_iter().filter_map(|(name, value)| Some((name, value?))).collect()
    }

    fn secret(self) -> Option<&'a str> {
        match self {
            Self::Direct { subject, .. } => subject,
            Self::Code { code: secret, .. } | Self::Refresh(secret) => Some(secret),
        }
    }
}

impl From<Cause> for Denial {
    fn from(cause: Cause) -> Self {
        Self { cause, is_final: false }
    }
}
