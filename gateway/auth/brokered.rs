//! What the sign-in broker's tokens say. The broker makes and opens them; they are judged like any other.

use std::{collections::BTreeSet, sync::Arc, time::SystemTime};

use serde::{Deserialize, Serialize};
use tokio::sync::SetOnce;

use super::{claims::Claims, rejection::Flaw};
use crate::config::{Config, Settings};

/// Begins each of the broker's access tokens.
pub const BROKER_TOKEN_PREFIX: &str = "pwat.";

/// What the provider said of a person, and which client acts for them where.
#[derive(Clone, Serialize, Deserialize)]
pub struct Delegation {
    /// As [`Config::broker_caller`] takes it.
    pub client: String,
    pub subject: String,
    pub claims: serde_json::Value,
    /// The claims name no groups, and the provider has not said that there are none.
    pub are_groups_unknown: bool,
    /// It has no scope beyond these, whatever the person's groups grant.
    pub scope_limit: Option<BTreeSet<String>>,
    /// The only toolset at which it holds.
    pub toolset: Option<String>,
    /// The provider's own access token, if an upstream's is got in exchange for it.
    pub provider_token: Option<String>,
}

pub struct BrokerToken {
    pub delegation: Delegation,
    pub expires: SystemTime,
    pub revoked: Arc<SetOnce<()>>,
}

pub trait BrokerTokens: Send + Sync {
    /// It must not wait for the store.
    fn open(&self, token: &str, settings: &Settings) -> Result<BrokerToken, Flaw>;
}

impl Delegation {
    /// With the name of the issuer whose claims they are.
    pub(super) fn read<'c>(&self, config: &'c Config) -> Result<(Claims, &'c str), Flaw> {
        let (broker, issuer) = config.settings.brokered().ok_or(Flaw::Unrecognized)?;
        let caller = config.broker_caller(&self.client).ok_or(Flaw::ClientNotAllowed)?;
        if self.are_groups_unknown
            && config.groups_of(&broker.issuer).any(|(_, it)| it.clearance.is_some() || it.narrower.is_some())
        {
            return Err(Flaw::Lacks("groups claim, and some groups take rights away"));
        }
        let subject = self.subject.as_str().into();
        let claims =
            Claims::read_for(caller.to_owned(), Some(&subject), &self.claims.clone().into(), issuer)?;
        Ok((Claims { scope_limit: self.scope_limit.clone(), ..claims }, &broker.issuer))
    }
}
