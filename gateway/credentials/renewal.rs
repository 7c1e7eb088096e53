//! Renewing a stored credential, with replicas taking turns: a refresh token may work only once.

use std::time::Duration;

use jiff::Timestamp;
use tokio::time::{Instant, sleep};
use tokio_util::task::TaskTracker;

use super::{Vendor, answer::Verdict, client::Denial, tokens::Credential};
use crate::{
    model::{Digest, Principal},
    net::Agent,
    store::Reading,
    upstream::Cause,
};

/// Long enough for the request and for storing its answer. A replica that dies holds others up this long.
const TURN: Duration = Agent::TIMEOUT.saturating_mul(3);
const LOOK_AGAIN: Duration = Duration::from_millis(100);
const AFTER_A_DOUBTFUL_REFUSAL: Duration = Duration::from_mins(1);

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
        let (slot, deadline) = (vendor.slot(self.owner)?, Instant::now() + TURN + Agent::TIMEOUT);
        while Instant::now() < deadline {
            let (stored, reading) = match vault.read(slot).await {
                Ok(found) => found,
                Err(cause) => return self.without_the_store(cause).await,
            };
            if let Some(good) = stored.as_ref().filter(|stored| self.serves(stored)) {
                return Ok(good.clone());
            }
            let refreshable = stored.as_ref().and_then(|old| Some((old, old.tokens.refresh.as_deref()?)));
            let refreshable = refreshable.filter(|(old, _)| {
                vendor.grant().is_login() && old.tokens.paused_until.is_none_or(|end| end <= Timestamp::now())
            });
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
            if let Some(outcome) = self.settle(slot, reading, stored, answer).await? {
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
        old: Option<Credential>,
        answer: Result<Credential, Denial>,
    ) -> Result<Option<Credential>, Cause> {
        let (vendor, store) = (self.vendor, self.vendor.vault.store()?);
        let is_used_up = |Credential { tokens, .. }: &Credential| {
            self.refused == Some(&tokens.access) || tokens.spent <= Timestamp::now()
        };
        let credential = match answer {
            Ok(credential) => credential,
            Err(Denial { cause, verdict, .. })
                if vendor.grant().is_login()
                    && (verdict == Verdict::Dead
                        || verdict == Verdict::Doubtful && old.as_ref().is_some_and(is_used_up)) =>
            {
                // A new login is offered either way, but one fault at the server must not erase everybody's.
                let kept = old.filter(|_| verdict == Verdict::Doubtful).map(|mut kept| {
                    (kept.tokens.due, kept.tokens.spent) = (Timestamp::UNIX_EPOCH, Timestamp::UNIX_EPOCH);
                    kept.tokens.paused_until = Timestamp::now().checked_add(AFTER_A_DOUBTFUL_REFUSAL).ok();
                    vendor.vault.seal(slot, &kept)
                });
                let is_current = store.renew_credential(turn, kept.transpose()?).await.map_err(Cause::new)?;
                let ended = vendor.login_needed(self.owner, &format!("the login has ended: {cause}"), &[]);
                return if is_current { Err(ended) } else { Ok(None) };
            }
            Err(Denial { cause, .. }) => {
                let _lapses_anyway = store.release_credential(turn).await;
                return Err(cause);
            }
        };
        let (sealed, deadline) = (vendor.vault.seal(slot, &credential)?, Instant::now() + Agent::TIMEOUT);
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
