//! Access tokens, and the revocations that end them early.

use std::{
    sync::Arc,
    time::{Duration, Instant, UNIX_EPOCH},
};

use dashmap::DashMap;
use jiff::Timestamp;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::SetOnce;

use super::{OAuthError, Request, grant, request::Sealed};
use crate::{
    auth::{BROKER_TOKEN_PREFIX, BrokerToken, BrokerTokens, Delegation, Flaw},
    config::Settings,
    credentials::Vault,
    model::{Digest, Principal, text},
    record::Who,
    store::{REVOCATION_MEMORY, Store},
};

/// As much as a provider's own token may have.
const MAX_TOKEN_BYTES: usize = 32 << 10;

#[derive(Serialize, Deserialize)]
pub struct AccessToken {
    pub grant: Digest,
    /// The client's binding.
    pub client: Digest,
    expires: Timestamp,
    pub delegation: Delegation,
}

/// A token that no client has yet.
pub struct Issued {
    pub text: String,
    pub lifetime: Duration,
    contents: AccessToken,
}

pub struct AccessTokens {
    vault: Vault,
    /// For each grant in use or lately revoked: what its identities watch, and when it was last asked for.
    revocations: DashMap<Digest, (Arc<SetOnce<()>>, Instant)>,
    /// On the store's clock.
    last_read: Mutex<Option<Timestamp>>,
}

impl Sealed for AccessToken {
    const KIND: &'static str = "access token";
}

impl AccessToken {
    pub fn issue(
        request: &Request<'_>,
        grant: Digest,
        client: Digest,
        delegation: Delegation,
        lifetime: Duration,
    ) -> Result<Issued, OAuthError> {
        let contents = Self { grant, client, expires: Timestamp::now() + lifetime, delegation };
        let text = format!("{BROKER_TOKEN_PREFIX}{}", request.seal(&contents, lifetime)?);
        // Otherwise its holder would be refused for a reason that passes.
        if request.broker.access_tokens.last_read.lock().is_none() {
            return Err(OAuthError::unavailable(Flaw::RevocationsUnknown));
        }
        Ok(Issued { text, lifetime, contents })
    }

    pub fn open(request: &Request<'_>, text: &str) -> Option<Self> {
        request.open(text.strip_prefix(BROKER_TOKEN_PREFIX)?)
    }
}

impl Issued {
    /// Whom a call with this token would be from, by the very check that a call gets. A refusal is recorded.
    pub fn holder(&self, request: &Request<'_>) -> Result<Principal, String> {
        let verdict = match self.text.len() {
            ..=MAX_TOKEN_BYTES => request.catalog.keyring.holder(&self.text).map_err(|why| why.to_string()),
            _ => Err(format!("the provider's claims make a token of over {MAX_TOKEN_BYTES} bytes")),
        };
        verdict.map(|identity| identity.principal.clone()).inspect_err(|why| {
            let Delegation { client, subject, .. } = &self.contents.delegation;
            tracing::warn!("the broker refused {}: {why}", text::one_line(&text::clip(subject, 200)));
            let who = Who {
                caller: request.catalog.config.broker_caller(client).or(Some(client.as_str())),
                subject: Some(subject),
                issuer: Some(&request.settings.issuer),
                ..Who::default()
            };
            grant::record(request, self.contents.grant, who, "refused", Some(why));
        })
    }
}

impl AccessTokens {
    pub fn new(vault: Vault) -> Self {
        Self { vault, revocations: DashMap::new(), last_read: Mutex::new(None) }
    }

    /// While the store is down, tokens last until they expire, and none is issued.
    pub async fn follow(&self, store: &Store) {
        let since = *self.last_read.lock();
        if let Ok((revoked, now)) = store.revoked_broker_grants(since).await {
            revoked.into_iter().for_each(|grant| self.revoke(grant));
            *self.last_read.lock() = Some(now);
        }
    }

    pub fn revoke(&self, grant: Digest) {
        let _ = self.revocation(grant).set(());
    }

    pub fn tidy(&self) {
        self.revocations.retain(|_, (_, asked)| asked.elapsed() < REVOCATION_MEMORY);
    }

    fn revocation(&self, grant: Digest) -> Arc<SetOnce<()>> {
        let mut entry = self.revocations.entry(grant).or_insert_with(|| (Arc::default(), Instant::now()));
        entry.1 = Instant::now();
        Arc::clone(&entry.0)
    }
}

impl BrokerTokens for AccessTokens {
    fn open(&self, token: &str, settings: &Settings) -> Result<BrokerToken, Flaw> {
        let (broker, issuer) = settings.brokered().ok_or(Flaw::Unrecognized)?;
        let sealed = token.strip_prefix(BROKER_TOKEN_PREFIX).filter(|_| token.len() <= MAX_TOKEN_BYTES);
        let opened =
            sealed.and_then(|sealed| self.vault.unwrap(&AccessToken::purpose(broker, issuer), sealed));
        let AccessToken { grant, expires, delegation, .. } = opened.ok_or(Flaw::Unrecognized)?;
        if self.last_read.lock().is_none() {
            return Err(Flaw::RevocationsUnknown);
        }
        match self.revocation(grant) {
            revoked if revoked.initialized() => Err(Flaw::Revoked),
            revoked => Ok(BrokerToken {
                delegation,
                expires: UNIX_EPOCH + expires.as_duration().unsigned_abs(),
                revoked,
            }),
        }
    }
}
