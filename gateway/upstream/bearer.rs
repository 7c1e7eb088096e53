//! OAuth tokens as an upstream's connections see them. Getting and keeping them is a [`Broker`]'s job.

use std::sync::Arc;

use async_trait::async_trait;
use http::{HeaderMap, HeaderValue, StatusCode, header::WWW_AUTHENTICATE};
use tokio_util::task::TaskTracker;

use super::{Cause, channel::Channel};
use crate::{config::Connection, model::Principal};

pub trait Broker: Send + Sync {
    /// `None` unless the connection has an `oauth` table. Shutdown waits for `tasks`.
    fn accounts(
        &self,
        upstream: &str,
        tenant: Option<&str>,
        connection: &Connection,
        tasks: &TaskTracker,
    ) -> Option<Arc<dyn Accounts>>;
}

/// The accounts at one upstream.
pub trait Accounts: Send + Sync {
    /// The one that serves everybody, unless each principal has its own.
    fn shared(&self) -> Option<Arc<dyn Account>>;

    /// `bearer` is the verified token that the principal sent to the gateway.
    fn personal(&self, principal: &Principal, bearer: Option<&str>) -> Result<Arc<dyn Account>, Cause>;

    /// The one that `fetch` lists with.
    fn for_review(&self) -> Arc<dyn Account>;
}

#[async_trait]
pub trait Account: Send + Sync {
    /// A token that is not about to expire. Safe to cancel.
    async fn token(self: Arc<Self>) -> Result<Arc<Token>, Cause>;

    /// The upstream answered 401 to this token.
    fn refused(&self, token: &Token);

    /// What to make of a 403 with this challenge, if a wider login would help.
    fn challenged(&self, challenge: &str) -> Option<Cause>;
}

pub struct Token {
    pub header: HeaderValue,
    /// The token itself, and whatever else a vendor might know and echo.
    pub secrets: Vec<String>,
    /// Stays the same across refreshes. Another login may be another account.
    pub login: u64,
}

impl Channel {
    /// Takes up the account's current token. What a server lists may depend on it, so a new one raises a doubt.
    pub async fn authorize(&self) -> Result<(), Cause> {
        let Some(account) = &self.spec.account else { return Ok(()) };
        let token = Arc::clone(account).token().await?;
        if self.token.read().as_ref().is_some_and(|known| known.header == token.header) {
            return Ok(());
        }
        // Held to the end, so that nobody finds the new token without the doubt.
        let mut in_use = self.token.write();
        match &*in_use {
            Some(known) if known.header == token.header => return Ok(()),
            Some(known) if known.login != token.login => {
                self.expired.cancel();
                return Err(Cause::new("its session belongs to an earlier login"));
            }
            Some(_) => self.doubt(),
            None => {}
        }
        self.secrets.add_passing(&token.secrets);
        *in_use = Some(token);
        Ok(())
    }

    pub fn token_in_use(&self) -> Option<Arc<Token>> {
        self.spec.account.as_ref().and_then(|_| self.token.read().clone())
    }

    /// Tells the account that a request with this token was turned away, so that the next one fares
    /// better. Whether there is a next one is for the caller's class to say.
    pub fn turned_away(&self, token: &Token, status: StatusCode, headers: &HeaderMap) -> Cause {
        let account = self.spec.account.as_ref();
        let mut challenges = headers.get_all(WWW_AUTHENTICATE).iter().filter_map(|value| value.to_str().ok());
        let remedy = if status == StatusCode::UNAUTHORIZED {
            account.inspect(|account| account.refused(token));
            None
        } else {
            challenges.find_map(|challenge| account?.challenged(challenge))
        };
        let advice = "check `scopes`, `resource` and `audience` in its `oauth` table";
        let mut cause = remedy
            .unwrap_or_else(|| Cause::new(format_args!("it answered HTTP {status} to its token; {advice}")));
        cause.status = Some(status);
        cause
    }
}
