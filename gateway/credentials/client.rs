//! Requests to a token endpoint.

use base64::{Engine, engine::general_purpose::STANDARD};
use http::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE};
use serde::{Deserialize, Serialize};
use url::{Url, form_urlencoded};

use super::{
    Vault,
    answer::{Answer, Verdict},
    assertion,
    tokens::Tokens,
};
use crate::{
    config::{AssertionAudience, ClientAuth, ClientProof},
    net::Agent,
    net::shown,
    upstream::{Cause, Secrets},
};

const JWT_BEARER: &str = "urn:ietf:params:oauth:grant-type:jwt-bearer";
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
    /// Entra's way to trade a caller's token.
    OnBehalfOf {
        subject: &'a str,
        scopes: &'a [String],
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
    pub verdict: Verdict,
    /// The status was 401, which OAuth keeps for a client that is not recognised.
    pub is_unauthorized: bool,
}

type Form = Vec<(&'static str, String)>;

impl Client {
    pub async fn request(&self, means: &Means<'_>, ask: Ask<'_>) -> Result<Tokens, Denial> {
        let mut form = ask.form();
        form.extend(self.resource.clone().map(|resource| ("resource", resource)));
        let (secret, sent_as) = match means.proof {
            Some(ClientProof::Secret { secret, sent_as }) => (Some(means.vault.fill(secret)?), *sent_as),
            _ => (self.secret.clone(), None),
        };
        let answer = match means.proof {
            Some(ClientProof::PrivateKey { pem, key_id, audience }) => {
                let pem = means.vault.fill(pem)?;
                let (first, second) = self.audiences(*audience);
                let signed_for = |audience| {
                    let proof = assertion::parameters(&pem, key_id.as_deref(), &self.id, audience)?;
                    Ok::<Form, Cause>(form.iter().cloned().chain(proof).collect())
                };
                let answer = self.post(&means.agent, signed_for(first)?, None).await?;
                // A client that was not recognised has spent no code or refresh token.
                match second.filter(|_| matches!(answer.error(), Some("invalid_client" | "invalid_request")))
                {
                    Some(second) => self.post(&means.agent, signed_for(second)?, None).await?,
                    None => answer,
                }
            }
            _ if sent_as.map_or(self.posts_secret, |way| way == ClientAuth::Post) => {
                form.extend(secret.clone().map(|secret| ("client_secret", secret)));
                self.post(&means.agent, form, None).await?
            }
            _ => self.post(&means.agent, form, secret.as_deref()).await?,
        };
        match answer.tokens() {
            Some(tokens) if ask.subject() == Some(&tokens.access) => Err(Cause::new(
                "the token endpoint handed back the caller's own token, which no upstream may see",
            )
            .into()),
            Some(tokens) => Ok(tokens),
            None => Err(self.denial(&answer, [secret.as_deref(), ask.secret()])),
        }
    }

    /// Whom to address an assertion to, and whom if that is refused. Some servers take only their issuer, and
    /// others only their token endpoint, which must be their own: an assertion for another's could be used there.
    fn audiences(&self, chosen: Option<AssertionAudience>) -> (&str, Option<&str>) {
        let Some(issuer) = self.issuer.as_deref().filter(|_| chosen != Some(AssertionAudience::TokenUrl))
        else {
            return (&self.token_url, None);
        };
        let origin = |url: &str| Url::parse(url).map(|url| url.origin());
        (issuer, (chosen.is_none() && origin(issuer) == origin(&self.token_url)).then_some(&self.token_url))
    }

    async fn post(&self, agent: &Agent, mut form: Form, basic: Option<&str>) -> Result<Answer, Cause> {
        let mut request = http::Request::post(&self.token_url)
            .header(ACCEPT, "application/json")
            .header(CONTENT_TYPE, "application/x-www-form-urlencoded");
        match basic {
            Some(secret) => {
                let pair = [&self.id, secret]
                    .map(|it| String::from_iter(form_urlencoded::byte_serialize(it.as_bytes())));
                request = request.header(AUTHORIZATION, format!("Basic {}", STANDARD.encode(pair.join(":"))));
            }
            None => form.push(("client_id", self.id.clone())),
        }
        let body = form_urlencoded::Serializer::new(String::new()).extend_pairs(form).finish();
        let sent = agent.send(request.body(body.into_bytes()).map_err(Cause::new)?).await;
        sent.map(|response| Answer::read(&response))
            .map_err(|error| Cause::new(format_args!("no token from {error}")))
    }

    fn denial(&self, answer: &Answer, sent: [Option<&str>; 2]) -> Denial {
        let endpoint = Url::parse(&self.token_url).map(|url| shown(&url)).unwrap_or_default();
        let secrets = sent.into_iter().flatten().filter(|secret| !secret.is_empty());
        let words =
            secrets.fold(answer.complaint(), |words, secret| words.replace(secret, Secrets::REDACTED));
        let is_forgotten = self.is_registered && answer.error() == Some("invalid_client");
        let verdict = if is_forgotten { Verdict::Dead } else { answer.verdict() };
        Denial {
            cause: Cause::new(format_args!("{endpoint} {words}")),
            verdict,
            is_unauthorized: answer.is_unauthorized(),
        }
    }
}

impl<'a> Ask<'a> {
    fn form(self) -> Form {
        let (mut form, mut scope) = (Vec::new(), String::new());
        let grant_type = match self {
            Self::Direct { subject, scopes, audience } => {
                scope = scopes.join(" ");
                form.extend(audience.map(|audience| ("audience", audience)));
                form.extend(subject.into_iter().flat_map(|subject| {
                    [
                        ("subject_token", subject),
                        ("subject_token_type", ACCESS_TOKEN),
                        ("requested_token_type", ACCESS_TOKEN),
                    ]
                }));
                if subject.is_some() { TOKEN_EXCHANGE } else { "client_credentials" }
            }
            Self::OnBehalfOf { subject, scopes } => {
                scope = scopes.join(" ");
                form.extend([("assertion", subject), ("requested_token_use", "on_behalf_of")]);
                JWT_BEARER
            }
            Self::Code { code, verifier, redirect } => {
                form.extend([("code", code), ("code_verifier", verifier), ("redirect_uri", redirect)]);
                "authorization_code"
            }
            Self::Refresh(token) => {
                form.push(("refresh_token", token));
                "refresh_token"
            }
        };
        let scope = (!scope.is_empty()).then_some(("scope", scope.as_str()));
        let all = [("grant_type", grant_type)].into_iter().chain(form).chain(scope);
        all.map(|(name, value)| (name, value.to_owned())).collect()
    }

    /// The caller's token.
    fn subject(self) -> Option<&'a str> {
        match self {
            Self::Direct { subject, .. } => subject,
            Self::OnBehalfOf { subject, .. } => Some(subject),
            Self::Code { .. } | Self::Refresh(_) => None,
        }
    }

    fn secret(self) -> Option<&'a str> {
        if let Self::Code { code: secret, .. } | Self::Refresh(secret) = self {
            Some(secret)
        } else {
            self.subject()
        }
    }
}

impl From<Cause> for Denial {
    fn from(cause: Cause) -> Self {
        Self { cause, verdict: Verdict::None, is_unauthorized: false }
    }
}
