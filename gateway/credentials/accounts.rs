//! Whose account a request uses, grant by grant.

use std::sync::Arc;

use arc_swap::ArcSwapOption;
use dashmap::DashMap;
use tokio_util::task::TaskTracker;

use super::{
    Vault, Vendor,
    account::{Account, Source},
};
use crate::{
    config::{Connection, Grant},
    model::{Digest, Principal},
    upstream::{self, Broker, Cause},
};

/// Holds the operator's own token, for `fetch` to exchange.
const SUBJECT_TOKEN: &str = "PINWALL_SUBJECT_TOKEN";
/// Above this many principals, those with no session are forgotten.
const REMEMBERED: usize = 4 << 10;

struct Accounts {
    vendor: Arc<Vendor>,
    tasks: TaskTracker,
    personal: DashMap<Digest, Arc<Account>, foldhash::fast::RandomState>,
}

impl Broker for Vault {
    fn accounts(
        &self,
        upstream: &str,
        tenant: Option<&str>,
        connection: &Connection,
        tasks: &TaskTracker,
    ) -> Option<Arc<dyn upstream::Accounts>> {
        let vendor = Arc::new(Vendor::new(self, upstream, tenant, connection)?);
        Some(Arc::new(Accounts { vendor, tasks: tasks.clone(), personal: DashMap::default() }))
    }
}

impl upstream::Accounts for Accounts {
    fn shared(&self) -> Option<Arc<dyn upstream::Account>> {
        (!self.vendor.grant().is_personal()).then(|| self.open(Source::Stored(None)) as _)
    }

    fn personal(
        &self,
        principal: &Principal,
        bearer: Option<&str>,
    ) -> Result<Arc<dyn upstream::Account>, Cause> {
        let Some(issuer) = &self.vendor.oauth.caller_issuer else {
            return Ok(self.of(principal, || Source::Stored(Some(principal.clone().into()))));
        };
        // An API key or another issuer's token is no business of this server's.
        let bearer = bearer.filter(|_| principal.issuer.as_ref() == Some(issuer)).ok_or_else(|| {
            Cause::login_needed(format_args!("only tokens of [auth.jwt.{issuer}] are exchanged"), &[])
        })?;
        let account = self.of(principal, || Source::Exchange(ArcSwapOption::empty()));
        account.present(bearer);
        Ok(account)
    }

    fn for_review(&self) -> Arc<dyn upstream::Account> {
        self.open(match (self.vendor.grant(), std::env::var(SUBJECT_TOKEN)) {
            (Grant::SharedLogin | Grant::PerUser, _) => Source::Stored(None),
            (Grant::TokenExchange | Grant::OnBehalfOf, Ok(token)) if !token.trim().is_empty() => {
                Source::Exchange(ArcSwapOption::from_pointee(Some(token.trim().into())))
            }
            (Grant::TokenExchange | Grant::OnBehalfOf, _) => {
                let upstream = &self.vendor.name;
                tracing::warn!(%upstream, "listing with client credentials; set {SUBJECT_TOKEN} to exchange your own token");
                Source::Unshared
            }
            (Grant::ClientCredentials, _) => Source::Unshared,
        })
    }
}

impl Accounts {
    fn of(&self, principal: &Principal, source: impl FnOnce() -> Source) -> Arc<Account> {
        if let Some(known) = self.personal.get(&principal.id()) {
            return Arc::clone(&known);
        }
        if self.personal.len() >= REMEMBERED {
            self.personal.retain(|_, account| Arc::strong_count(account) > 1);
        }
        Arc::clone(&self.personal.entry(principal.id()).or_insert_with(|| self.open(source())))
    }

    fn open(&self, source: Source) -> Arc<Account> {
        Account::new(&self.vendor, source, &self.tasks)
    }
}
