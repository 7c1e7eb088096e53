//! A person's grant to a client: what the store keeps of it, and the codes and refresh tokens that spend it.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{OAuthError, Request, request::Sealed};
use crate::{
    auth::Delegation,
    credentials::ProviderTokens,
    model::Digest,
    record::{Event, Record, Who},
};

pub const REFRESH_TOKEN_PREFIX: &str = "pwrt.";
/// A grant that is not refreshed for this long expires.
const MAX_IDLE: Duration = Duration::from_hours(14 * 24);

#[derive(Serialize, Deserialize)]
pub struct Grant {
    /// So that whoever can write the store cannot move one grant's person into another.
    pub id: Digest,
    pub delegation: Delegation,
    pub began: Timestamp,
    /// When a code or a refresh token was last spent.
    pub rotated: Timestamp,
    pub provider_refresh: Option<String>,
    /// Set with the delegation's `provider_token`.
    pub provider_token_spent: Option<Timestamp>,
}

/// It is sealed, so whoever shows one for a spent generation once held it, or stole it.
#[derive(Clone, Serialize, Deserialize)]
pub struct Ticket {
    pub grant: Digest,
    pub generation: u64,
    /// The client's binding.
    pub client: Digest,
    /// The grant's, so that a wrong `resource` is refused before the grant is leased.
    pub toolset: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Code {
    pub ticket: Ticket,
    pub challenge: String,
    pub redirect_uri: Digest,
}

#[derive(Serialize, Deserialize)]
pub struct RefreshToken {
    pub ticket: Ticket,
    /// The client has a metadata document that asked for no proof, so a refresh need not wait for its host.
    pub is_public_document: bool,
}

impl Sealed for Grant {
    const KIND: &'static str = "grant";
}

impl Sealed for Code {
    const KIND: &'static str = "code";
}

impl Sealed for RefreshToken {
    const KIND: &'static str = "refresh token";
}

impl Grant {
    /// The provider's access token is kept only if an upstream's is got in exchange for it.
    pub fn keep(&mut self, request: &Request<'_>, tokens: ProviderTokens) {
        let upstreams = request.catalog.config.settings.upstreams.values();
        let connections = upstreams.flat_map(|it| it.tenants.values().chain([&it.connection]));
        let mut issuers = connections.filter_map(|connection| connection.oauth()?.caller_issuer.as_ref());
        let is_needed = issuers.any(|issuer| *issuer == request.settings.issuer);
        (self.delegation.provider_token, self.provider_token_spent) =
            is_needed.then_some((tokens.access, tokens.spent)).unzip();
        self.provider_refresh = tokens.refresh.or(self.provider_refresh.take());
    }

    /// What is left of `grant_ttl`.
    pub fn time_left(&self, request: &Request<'_>) -> Duration {
        time_until(self.began + request.settings.grant_ttl)
    }

    /// Whether the refresh token that was spent last may still be shown.
    pub fn is_in_grace(&self, request: &Request<'_>) -> bool {
        // Another replica's clock may be ahead, which must not make a grace out of none.
        let grace = request.settings.refresh_grace;
        !grace.is_zero() && Timestamp::now() < self.rotated + grace
    }

    pub fn token_lifetime(&self, request: &Request<'_>) -> Duration {
        let lifetime = request.settings.token_ttl.min(self.time_left(request));
        self.provider_token_spent.map_or(lifetime, |spent| lifetime.min(time_until(spent)))
    }

    /// Until it expires, unless it is refreshed.
    pub fn lifetime(&self, request: &Request<'_>) -> Duration {
        let idle = if self.provider_refresh.is_some() { MAX_IDLE } else { request.settings.token_ttl };
        idle.min(self.time_left(request))
    }
}

impl RefreshToken {
    pub fn open(request: &Request<'_>, text: &str) -> Option<Self> {
        request.open(text.strip_prefix(REFRESH_TOKEN_PREFIX)?)
    }
}

/// Its tokens stop working here at once, and elsewhere at the next reading of the store.
pub async fn revoke(request: &Request<'_>, id: Digest, why: String) -> Result<(), OAuthError> {
    request.broker.store.revoke_broker_grant(id, why).await?;
    request.broker.access_tokens.revoke(id);
    Ok(())
}

pub fn record(request: &Request<'_>, id: Digest, who: Who<'_>, outcome: &str, reason: Option<&str>) {
    request.broker.audit.record(&Record {
        who,
        name: Some(&id.short()),
        outcome: Some(outcome),
        reason,
        source: Some(request.source),
        ..Record::new(Event::SignIn)
    });
}

fn time_until(end: Timestamp) -> Duration {
    end.duration_since(Timestamp::now()).try_into().unwrap_or_default()
}
