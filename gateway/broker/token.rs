//! The token endpoint: codes and refresh tokens, each of which works once.

use std::{convert::Infallible, time::Duration};

use aws_lc_rs::digest::{SHA256, digest};
use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use http::StatusCode;
use jiff::Timestamp;
use serde_json::json;
use tokio::time::{Instant, sleep};

use super::{
    Answer, OAuthError, Reply, Request,
    access_tokens::{AccessToken, Issued},
    assertion_grant,
    client::{Asker, ClientProof},
    client_auth::ClientCredentials,
    grant::{self, Code, Grant, REFRESH_TOKEN_PREFIX, RefreshToken, Ticket},
    person::Person,
    request::Params,
    response,
};
use crate::{
    auth::Delegation,
    config::names_document,
    credentials::ProviderError,
    model::{Digest, Principal},
    store::{BrokerGrant, GrantLease, LEASE_RENEWAL, LeaseOutcome},
};

pub const JWT_BEARER: &str = "urn:ietf:params:oauth:grant-type:jwt-bearer";
/// How long a request waits for another that is spending the same refresh token.
const OVERLAP_WAIT: Duration = Duration::from_secs(20);
const OVERLAP_POLL: Duration = Duration::from_millis(200);
/// Clients are told to refresh this early. Some open a browser if a token expires on its way.
const EXPIRY_MARGIN: Duration = Duration::from_secs(10);

/// A request by the client whose code or refresh token it shows.
struct Redemption<'r> {
    request: &'r Request<'r>,
    ticket: Ticket,
    is_public_document: bool,
    /// What the access token is to be for.
    toolset: Option<String>,
}

pub async fn answer(request: &Request<'_>) -> Answer {
    let params = request.params()?;
    let grant_type = params.require("grant_type", "grant_type is missing")?;
    let (ticket, is_public_document) = match grant_type {
        "authorization_code" => check_code(request, &params).await?,
        "refresh_token" => check_refresh_token(request, &params).await?,
        JWT_BEARER => return assertion_grant::redeem(request, &params).await,
        _ => return Err(OAuthError::new("unsupported_grant_type", "This grant_type is not supported")),
    };
    let toolset = request.narrow(ticket.toolset.as_deref(), params.get("resource"))?;
    let place = request.broker.token_requests.try_acquire();
    let _place = place.map_err(|_| OAuthError::unavailable("too many token requests are under way"))?;
    Redemption { request, ticket, is_public_document, toolset }.run().await
}

/// A request that fails here leaves the code as it was, so that whoever overhears one cannot spoil it.
async fn check_code(request: &Request<'_>, params: &Params) -> Result<(Ticket, bool), OAuthError> {
    let credentials = ClientCredentials::read(request, params)?;
    let code = request.open::<Code>(params.require("code", "code is missing")?);
    let code =
        code.ok_or_else(|| OAuthError::invalid_grant("the code is not the broker's, or has expired"))?;
    let verifier = params.require("code_verifier", "code_verifier is missing")?;
    let challenge = URL_SAFE_NO_PAD.encode(digest(&SHA256, verifier.as_bytes()));
    if challenge != code.challenge || !(43..=128).contains(&verifier.len()) {
        return Err(OAuthError::invalid_grant("the code came with the wrong `code_verifier`"));
    }
    if params.get("redirect_uri").is_some_and(|uri| Digest::of(uri.as_bytes()) != code.redirect_uri) {
        return Err(OAuthError::invalid_grant("the code came with another `redirect_uri`"));
    }
    let is_public_document = check_client(request, &credentials, code.ticket.client).await?;
    Ok((code.ticket, is_public_document))
}

async fn check_refresh_token(request: &Request<'_>, params: &Params) -> Result<(Ticket, bool), OAuthError> {
    let credentials = ClientCredentials::read(request, params)?;
    let text = params.require("refresh_token", "refresh_token is missing")?;
    let Some(RefreshToken { ticket, is_public_document }) = RefreshToken::open(request, text) else {
        // After a change of key its registration is lost too, and it must hear that in order to register again.
        if !names_document(&credentials.id) {
            credentials.verify(request, Asker::Anyone).await?;
        }
        return Err(OAuthError::invalid_grant("the refresh token is not the broker's"));
    };
    if is_public_document && Digest::of(credentials.id.as_bytes()) == ticket.client {
        return Ok((ticket, true));
    }
    let is_public_document = check_client(request, &credentials, ticket.client).await?;
    Ok((ticket, is_public_document))
}

/// Returns whether the client has a metadata document that asks for no proof.
async fn check_client(
    request: &Request<'_>,
    credentials: &ClientCredentials,
    owner: Digest,
) -> Result<bool, OAuthError> {
    let foreign = || OAuthError::invalid_grant("the code or refresh token is another client's");
    let has_document = names_document(&credentials.id);
    // Holding a ticket must not have the gateway fetch any other address.
    if has_document && Digest::of(credentials.id.as_bytes()) != owner {
        return Err(foreign());
    }
    let client = credentials.verify(request, Asker::Holder).await?;
    if client.binding() != owner {
        return Err(foreign());
    }
    Ok(has_document && matches!(client.proof, ClientProof::None))
}

impl Redemption<'_> {
    /// An editor's windows refresh at the same moment. Refreshes that overlap count as one, and all get its
    /// outcome. One that comes afterwards is a reuse, unless it is within `refresh_grace`.
    async fn run(&self) -> Answer {
        let Ticket { grant: id, generation, .. } = self.ticket;
        let (deadline, mut has_overlapped) = (Instant::now() + OVERLAP_WAIT, false);
        loop {
            match self.request.broker.store.lease_broker_grant(id, generation).await? {
                LeaseOutcome::Leased(lease, sealed) => {
                    if let Some(reply) = self.spend(lease, self.open(&sealed)?).await? {
                        return Ok(reply);
                    }
                }
                LeaseOutcome::Busy if Instant::now() < deadline => sleep(OVERLAP_POLL).await,
                LeaseOutcome::Busy => {
                    return Err(OAuthError::unavailable("another request is refreshing the grant"));
                }
                LeaseOutcome::Spent(..) if self.is_code() => {
                    return Err(self.end("its code was used again").await);
                }
                LeaseOutcome::Spent(current, sealed) => {
                    let (grant, is_previous) = (self.open(&sealed)?, current == generation + 1);
                    return if is_previous && has_overlapped {
                        self.repeat(&grant, "it overlapped another refresh with the same token")
                    } else if is_previous && grant.is_in_grace(self.request) {
                        self.repeat(&grant, "a spent refresh token was used within `refresh_grace`")
                    } else {
                        Err(self.end("a refresh token was used again").await)
                    };
                }
                LeaseOutcome::Gone => {
                    return Err(OAuthError::invalid_grant("the grant has expired or is revoked"));
                }
            }
            has_overlapped = true;
        }
    }

    /// `None` if the grant was revoked meanwhile, or the lease ran out and another request came first.
    async fn spend(&self, lease: GrantLease, mut grant: Grant) -> Result<Option<Reply>, OAuthError> {
        let (request, id, generation) = (self.request, self.ticket.grant, self.ticket.generation);
        let outcome = tokio::select! {
            outcome = self.renew(&mut grant) => outcome,
            never = self.keep_leased(lease) => match never {},
        };
        let (token, holder) = match outcome {
            Ok(renewed) => renewed,
            Err(error) => {
                // The provider may have replaced its own refresh token before the trouble began.
                request
                    .broker
                    .store
                    .release_broker_grant(lease, request.seal(&grant, Duration::MAX)?)
                    .await?;
                return Err(error);
            }
        };
        grant.rotated = Timestamp::now();
        let stored = BrokerGrant {
            id,
            holder: holder.clone(),
            sealed: Some(request.seal(&grant, Duration::MAX)?),
            lifetime: grant.lifetime(request),
        };
        if !request.broker.store.advance_broker_grant(stored, generation).await? {
            return Ok(None);
        }
        if !self.is_code() {
            grant::record(request, id, (&holder).into(), "refreshed", None);
        }
        request.broker.documents.note_use(&grant.delegation.client);
        self.reply(&grant, token).map(Some)
    }

    async fn keep_leased(&self, lease: GrantLease) -> Infallible {
        loop {
            sleep(LEASE_RENEWAL).await;
            if let Err(error) = self.request.broker.store.renew_broker_lease(lease).await {
                tracing::debug!("the lease on a grant was not renewed: {error}");
            }
        }
    }

    /// Gives the outcome of the last refresh once more. It could be to a thief, so it is always recorded.
    fn repeat(&self, grant: &Grant, why: &str) -> Answer {
        let token = self.issue(grant)?;
        let holder = token.holder(self.request).map_err(OAuthError::invalid_grant)?;
        grant::record(self.request, grant.id, (&holder).into(), "refreshed", Some(why));
        self.reply(grant, token)
    }

    async fn renew(&self, grant: &mut Grant) -> Result<(Issued, Principal), OAuthError> {
        if grant.time_left(self.request).is_zero() {
            return Err(self.end("it is older than `grant_ttl`").await);
        }
        if !self.is_code() {
            match self.ask_provider(grant).await {
                Ok(()) => {}
                Err(ProviderError::Refused(cause)) => return Err(self.end(&cause.to_string()).await),
                Err(ProviderError::Unavailable(cause)) => {
                    tracing::warn!("a token was not refreshed: {cause}");
                    return Err(OAuthError::unavailable(cause));
                }
            }
        }
        let token = self.issue(grant)?;
        match token.holder(self.request) {
            Ok(holder) => Ok((token, holder)),
            Err(why) => Err(self.end(&why).await),
        }
    }

    async fn ask_provider(&self, grant: &mut Grant) -> Result<(), ProviderError> {
        let tokens =
            self.request.provider.refresh(grant.provider_refresh.as_deref().unwrap_or_default()).await?;
        let person = Person::ask(self.request, &tokens, Some(&grant.delegation)).await;
        let asked = person.map(|person| {
            let Delegation { client, toolset, .. } = &grant.delegation;
            grant.delegation = person.delegate(client.clone(), toolset.clone());
        });
        grant.keep(self.request, tokens);
        asked
    }

    fn issue(&self, grant: &Grant) -> Result<Issued, OAuthError> {
        let Ticket { grant: id, client, .. } = self.ticket;
        let delegation = Delegation { toolset: self.toolset.clone(), ..grant.delegation.clone() };
        AccessToken::issue(self.request, id, client, delegation, grant.token_lifetime(self.request))
    }

    /// With no refresh token of the provider's, there is no way to ask it again, and so none for the client.
    fn reply(&self, grant: &Grant, token: Issued) -> Answer {
        let ticket = Ticket { generation: self.ticket.generation + 1, ..self.ticket.clone() };
        let next = RefreshToken { ticket, is_public_document: self.is_public_document };
        let sealed =
            grant.provider_refresh.as_ref().map(|_| self.request.seal(&next, Duration::MAX)).transpose()?;
        Ok(hand_out(token, sealed.map(|sealed| format!("{REFRESH_TOKEN_PREFIX}{sealed}")), None))
    }

    /// Revokes the grant, and returns what to tell the client.
    async fn end(&self, why: &str) -> OAuthError {
        let revoked = grant::revoke(self.request, self.ticket.grant, why.to_owned()).await;
        revoked.err().unwrap_or_else(|| OAuthError::invalid_grant(why))
    }

    fn open(&self, sealed: &str) -> Result<Grant, OAuthError> {
        let grant = self.request.open::<Grant>(sealed).filter(|grant| grant.id == self.ticket.grant);
        grant.ok_or_else(|| OAuthError::invalid_grant("no key opens the stored grant"))
    }

    fn is_code(&self) -> bool {
        self.ticket.generation == 0
    }
}

pub fn hand_out(token: Issued, refresh_token: Option<String>, scope: Option<String>) -> Reply {
    let answer = json!({
        "access_token": token.text,
        "token_type": "Bearer",
        "expires_in": (token.lifetime - EXPIRY_MARGIN.min(token.lifetime / 3)).as_secs().max(1),
        "refresh_token": refresh_token,
        "scope": scope,
    });
    response::json(StatusCode::OK, answer)
}
