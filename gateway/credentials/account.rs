//! One holder's token in memory: handed out without a lock, and renewed once for all who wait.

use std::{sync::Arc, time::Duration};

use arc_swap::ArcSwapOption;
use async_trait::async_trait;
use futures_util::{
    FutureExt,
    future::{BoxFuture, Shared},
};
use http::HeaderValue;
use jiff::Timestamp;
use parking_lot::Mutex;
use secrecy::{ExposeSecret, SecretString};
use tokio::time::{Instant, timeout_at};
use tokio_util::task::TaskTracker;

use super::{
    Vendor,
    renewal::Renewal,
    resource::Challenge,
    tokens::{Credential, expiry_of},
};
use crate::{
    config::{AuthorizationServer, ClientProof},
    model::Principal,
    upstream::{self, Cause, Token},
};

/// How soon a new login or a removed one reaches a running gateway.
const RECHECK: Duration = Duration::from_secs(2);
/// How long a renewal holds up calls while the old token is still good.
const RENEWAL_WAIT: Duration = Duration::from_secs(1);
const FIRST_PAUSE: Duration = Duration::from_millis(250);
const MAX_PAUSE: Duration = Duration::from_secs(30);
/// An upstream that refuses every token gets this many new ones in `MAX_PAUSE`.
const REPLACEMENTS: u32 = 3;
const MAX_SCOPES_BYTES: usize = 1000;

pub(super) struct Account {
    vendor: Arc<Vendor>,
    source: Source,
    tasks: TaskTracker,
    held: ArcSwapOption<Held>,
    state: Mutex<State>,
}

pub(super) enum Source {
    /// The vault's slot for this principal, or for the installation.
    Stored(Option<Box<Principal>>),
    /// The token endpoint, in exchange for a caller's latest token.
    Exchange(ArcSwapOption<SecretString>),
    /// The token endpoint, with no need for the store.
    Unshared,
}

struct Held {
    token: Arc<Token>,
    credential: Credential,
    check_at: Timestamp,
}

#[derive(Default)]
struct State {
    running: Option<(Instant, Outcome)>,
    /// Given to all who ask before the time is up, which spares a server that is down or says no.
    failed: Option<(Cause, Instant)>,
    failures: u32,
    refused: Option<String>,
    replacements: Option<(Instant, u32)>,
}

type Outcome = Shared<BoxFuture<'static, Result<Arc<Token>, Cause>>>;

impl Account {
    pub fn new(vendor: &Arc<Vendor>, source: Source, tasks: &TaskTracker) -> Arc<Self> {
        let (held, state) = Default::default();
        Arc::new(Self { vendor: Arc::clone(vendor), source, tasks: tasks.clone(), held, state })
    }

    /// Notes the token that the next exchange will offer.
    pub fn present(&self, bearer: &str) {
        if let Source::Exchange(subject) = &self.source
            && subject.load().as_ref().is_none_or(|known| known.expose_secret() != bearer)
        {
            subject.store(Some(Arc::new(bearer.into())));
            self.state.lock().failed = None;
        }
    }

    /// Joins the renewal that is under way, or starts one in a task that no caller can cancel.
    fn renewal(self: &Arc<Self>) -> Result<(Instant, Outcome), Cause> {
        let mut state = self.state.lock();
        if let Some((cause, _)) = state.failed.as_ref().filter(|(_, until)| Instant::now() < *until) {
            return Err(cause.clone());
        }
        let refused = state.refused.clone();
        let start = || {
            let task = tokio::spawn(Arc::clone(self).renew(refused));
            (Instant::now(), task.map(|joined| joined.map_err(Cause::new).flatten()).boxed().shared())
        };
        Ok(state.running.get_or_insert_with(start).clone())
    }

    async fn renew(self: Arc<Self>, refused: Option<String>) -> Result<Arc<Token>, Cause> {
        let obtained = match self.fresh() {
            Some(held) => Ok(held),
            None => self.obtain(refused.as_deref()).await.and_then(|credential| self.hold(credential)),
        };
        let mut state = self.state.lock();
        state.running = None;
        match &obtained {
            Ok(held) => {
                state.failures = 0;
                // The upstream may have refused this very token while the store was being read.
                let is_refused = state.refused.as_ref() == Some(&held.credential.tokens.access)
                    && state.refused != refused;
                if !is_refused {
                    state.refused = None;
                    self.held.store(Some(Arc::clone(held)));
                }
            }
            Err(cause) if cause.login().is_some() => self.held.store(None),
            Err(cause) => {
                let pause = MAX_PAUSE.min(FIRST_PAUSE * (1 << state.failures.min(8)));
                state.failed = Some((cause.clone(), Instant::now() + pause));
                state.failures += 1;
                if self.usable().is_some() {
                    tracing::warn!(upstream = %self.vendor.name, "a token stays in use until it expires: {cause}");
                }
            }
        }
        obtained.map(|held| Arc::clone(&held.token))
    }

    async fn obtain(&self, refused: Option<&str>) -> Result<Credential, Cause> {
        let vendor = &*self.vendor;
        let subject = match &self.source {
            Source::Stored(owner) => {
                return Renewal { vendor, owner: owner.as_deref(), refused, tasks: &self.tasks }.run().await;
            }
            Source::Exchange(subject) => {
                let is_live = |token: &Arc<SecretString>| {
                    expiry_of(token.expose_secret()).is_none_or(|expiry| expiry > Timestamp::now())
                };
                Some(
                    subject
                        .load_full()
                        .filter(is_live)
                        .ok_or_else(|| Cause::new("the token to exchange has expired"))?,
                )
            }
            Source::Unshared => None,
        };
        vendor
            .ask_directly(subject.as_ref().map(|token| token.expose_secret()))
            .await
            .map_err(|denial| denial.cause)
    }

    fn hold(&self, credential: Credential) -> Result<Arc<Held>, Cause> {
        let (vendor, tokens) = (&self.vendor, &credential.tokens);
        let mut header = HeaderValue::try_from(format!("Bearer {}", tokens.access))
            .map_err(|_| Cause::new("its access token holds a control character"))?;
        header.set_sensitive(true);
        let client_secret = match vendor.oauth.client.as_ref().and_then(|client| client.proof.as_ref()) {
            Some(ClientProof::Secret { secret, .. }) => vendor.vault.fill(secret).ok(),
            _ => credential.client.secret.clone(),
        };
        let secrets = [Some(tokens.access.clone()), tokens.refresh.clone(), client_secret];
        let token =
            Token { header, secrets: secrets.into_iter().flatten().collect(), login: credential.login };
        let check_at =
            if vendor.grant().is_login() { tokens.due.min(Timestamp::now() + RECHECK) } else { tokens.due };
        Ok(Arc::new(Held { token: Arc::new(token), credential, check_at }))
    }

    fn fresh(&self) -> Option<Arc<Held>> {
        self.held.load_full().filter(|held| Timestamp::now() < held.check_at)
    }

    fn usable(&self) -> Option<Arc<Token>> {
        let held = self.held.load_full().filter(|held| Timestamp::now() < held.credential.tokens.spent)?;
        Some(Arc::clone(&held.token))
    }
}

#[async_trait]
impl upstream::Account for Account {
    async fn token(self: Arc<Self>) -> Result<Arc<Token>, Cause> {
        if let Some(held) = self.fresh() {
            return Ok(Arc::clone(&held.token));
        }
        let renewed = match self.renewal() {
            Ok((began, outcome)) => match timeout_at(began + RENEWAL_WAIT, outcome.clone()).await {
                Ok(renewed) => renewed,
                Err(_slow) => match self.usable() {
                    Some(old) => Ok(old),
                    None => outcome.await,
                },
            },
            Err(cause) => Err(cause),
        };
        renewed.or_else(|cause| self.usable().ok_or(cause))
    }

    fn refused(&self, token: &Token) {
        let mut state = self.state.lock();
        let Some(held) = self.held.load_full().filter(|held| held.token.header == token.header) else {
            return;
        };
        let recent = state.replacements.filter(|(since, _)| since.elapsed() < MAX_PAUSE);
        let (since, count) = recent.unwrap_or((Instant::now(), 0));
        if count < REPLACEMENTS {
            state.replacements = Some((since, count + 1));
            state.refused = Some(held.credential.tokens.access.clone());
            self.held.store(None);
        }
    }

    fn challenged(&self, challenge: &str) -> Option<Cause> {
        let (vendor, held) = (&self.vendor, self.held.load_full()?);
        // An upstream gets no say in the scopes where the operator has named them, or the server.
        let has_a_say =
            vendor.oauth.scopes.is_none() && vendor.oauth.server == AuthorizationServer::NamedByUpstream;
        let Source::Stored(owner) = &self.source else { return None };
        let challenge = Challenge(challenge);
        let lacks_scope = challenge.get("error") == Some("insufficient_scope");
        let wanted = challenge.get("scope").filter(|_| has_a_say && lacks_scope)?;
        let mut scopes = held.credential.scopes.clone();
        scopes.extend(
            wanted
                .split_whitespace()
                .map(str::to_owned)
                .filter(|scope| !held.credential.scopes.contains(scope)),
        );
        let would_help =
            scopes.len() > held.credential.scopes.len() && scopes.concat().len() <= MAX_SCOPES_BYTES;
        would_help.then(|| vendor.login_needed(owner.as_deref(), "the login lacks a scope", &scopes))
    }
}
