//! Renewing a stored credential, with replicas taking turns: a refresh token may work only once.

use std::time::Duration;

use jiff::Timestamp;
use tokio::time::{Instant, sleep};
use tokio_util::task::TaskTracker;

use super::{Vendor, agent::REQUEST_TIMEOUT, client::Denial, tokens::Credential};
use crate::{
    model::{Digest, Principal},
    store::Reading,
    upstream::Cause,
};

/// Long enough for the request and for storing its answer. A replica that dies holds others up this long.
const TURN: Duration = REQUEST_TIMEOUT.saturating_mul(3);
const LOOK_AGAIN: Duration = Duration::from_millis(100);

pub(super) struct Renewal<'a> {
    pub vendor: &'a Vendor,
    pub owner: Option<&'a Principal>,
    /// An access token that the upstream has turned away.
    pub refused: Option<&'a str>,
    pub tasks: &'a TaskTracker,
}

impl Renewal<'_> {
    /// The stored credential, renewed if it is due. Cancelling this may lose a refresh token.
    pub async fn run(&self) -> Result<Credential, Cause> {
        let (vendor, vault) = (self.vendor, &self.vendor.vault);
        let (slot, deadline) = (vendor.slot(self.owner)?, Instant::now() + TURN + REQUEST_TIMEOUT);
        while Instant::now() < deadline {
            let (stored, reading) = match vault.read(slot).await {
                Ok(found) => found,
                Err(cause) => return self.without_the_store(cause).await,
            };
            if let Some(good) = stored.as_ref().filter(|stored| self.serves(stored)) {
                return Ok(good.clone());
            }
            let refreshable = stored.as_ref().and_then(|old| Some((old, old.tokens.refresh.as_deref()?)));
            let refreshable = refreshable.filter(|_| vendor.grant().is_login());
            if vendor.grant().is_login() && refreshable.is_none() {
                let why = if stored.is_some() { "the login has expired" } else { "no account is connected" };
                return Err(vendor.login_needed(self.owner, why, &[]));
            }
            let _delays_shutdown = self.tasks.token();
            match vault.store()?.claim_credential(reading, TURN).await {
                Ok(true) => {}
                Ok(false) => {
                    sleep(LOOK_AGAIN).await;
                    continue;
                }
                Err(error) => return self.without_the_store(Cause::new(error)).await,
            }
            let answer = match refreshable {
                Some((old, token)) => vendor.refresh(old, token).await,
                None => vendor.ask_directly(None).await,
            };
            if let Some(outcome) = self.settle(slot, reading, answer).await? {
                return Ok(outcome);
            }
        }
        Err(Cause::new("another process has been renewing its token for too long"))
    }

    /// Sharing a token that needs no login is a courtesy to the server, and no reason to refuse calls.
    async fn without_the_store(&self, cause: Cause) -> Result<Credential, Cause> {
        if self.vendor.grant().is_login() {
            return Err(cause);
        }
        tracing::warn!(upstream = %self.vendor.name, "its token is not shared with other processes: {cause}");
        self.vendor.ask_directly(None).await.map_err(|denial| denial.cause)
    }

    fn serves(&self, Credential { tokens, .. }: &Credential) -> bool {
        let is_last = self.vendor.grant().is_login() && tokens.refresh.is_none();
        self.refused != Some(&tokens.access)
            && Timestamp::now() < if is_last { tokens.spent } else { tokens.due }
    }

    /// Ends the turn. `None` if a login or its removal has overtaken it.
    async fn settle(
        &self,
        slot: Digest,
        turn: Reading,
        answer: Result<Credential, Denial>,
    ) -> Result<Option<Credential>, Cause> {
        let (vendor, store) = (self.vendor, self.vendor.vault.store()?);
        let credential = match answer {
            Ok(credential) => credential,
            Err(Denial { cause, is_final: true }) if vendor.grant().is_login() => {
                let removed = store.renew_credential(turn, None).await.map_err(Cause::new)?;
                let ended = vendor.login_needed(self.owner, &format!("the login has ended: {cause}"), &[]);
                return if removed { Err(ended) } else { Ok(None) };
            }
            Err(Denial { cause, .. }) => {
                let _lapses_anyway = store.release_credential(turn).await;
                return Err(cause);
            }
        };
        let (sealed, deadline) = (vendor.vault.seal(slot, &credential)?, Instant::now() + REQUEST_TIMEOUT);
        loop {
            match store.renew_credential(turn, Some(sealed.clone())).await {
                Ok(is_current) => return Ok(is_current.then_some(credential)),
                Err(error) if error.is_transient() && Instant::now() < deadline => {
                    sleep(5 * LOOK_AGAIN).await
                }
                Err(error) => {
                    tracing::warn!(upstream = %vendor.name, "a renewed token could not be stored: {error}");
                    return Ok(Some(credential));
                }
            }
        }
    }
}
