//! API keys and the anonymous caller.

use std::sync::Arc;

use aws_lc_rs::digest::{SHA256, digest};
use foldhash::HashMap;
use http::{HeaderMap, header::AUTHORIZATION};

use super::identity::{Identity, Proof};
use crate::{config::Config, wire::headers};

pub struct Keyring {
    config: Arc<Config>,
    /// By SHA-256. The time that a look-up takes can tell only about a hash, which opens nothing.
    keys: HashMap<[u8; 32], Arc<Identity>>,
    anonymous: Option<Arc<Identity>>,
}

/// For the audit log. The caller learns only that it needs valid credentials.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum Rejection {
    #[error("no credentials")]
    Missing,
    #[error("not one bearer credential")]
    Malformed,
    #[error("unknown key")]
    UnknownKey,
}

impl Keyring {
    pub fn new(config: &Arc<Config>) -> Self {
        let keys = config.policies.callers.iter().flat_map(|(name, caller)| {
            caller
                .keys
                .iter()
                .map(move |key| (*key, Arc::new(Identity::of_caller(name, caller, Proof::Key(*key)))))
        });
        let anonymous =
            config.settings.anonymous.as_deref().and_then(|name| identify(config, name, Proof::Anonymous));
        Self { config: Arc::clone(config), keys: keys.collect(), anonymous }
    }

    /// Bad credentials never fall back to the anonymous caller.
    pub fn authenticate(&self, headers: &HeaderMap) -> Result<Arc<Identity>, Rejection> {
        if !headers.contains_key(AUTHORIZATION) {
            return self.anonymous.clone().ok_or(Rejection::Missing);
        }
        let bearer = bearer(headers).ok_or(Rejection::Malformed)?;
        let hash = digest(&SHA256, bearer.as_bytes());
        hash.as_ref().first_chunk().and_then(|hash| self.keys.get(hash)).cloned().ok_or(Rejection::UnknownKey)
    }

    /// For `--caller`: whoever runs commands in the folder is an operator.
    pub fn named(&self, caller: &str) -> Option<Arc<Identity>> {
        identify(&self.config, caller, Proof::Named)
    }

    /// The same principal under this keyring's policies, unless its credentials have been revoked.
    pub fn renew(&self, identity: &Identity) -> Option<Arc<Identity>> {
        let renewed = match &identity.proof {
            Proof::Key(hash) => self.keys.get(hash).cloned(),
            Proof::Anonymous => self.anonymous.clone(),
            Proof::Named => self.named(&identity.principal.caller),
        };
        renewed.filter(|renewed| renewed.principal.id() == identity.principal.id())
    }
}

fn identify(config: &Config, name: &str, proof: Proof) -> Option<Arc<Identity>> {
    config.policies.callers.get(name).map(|caller| Arc::new(Identity::of_caller(name, caller, proof)))
}

fn bearer(headers: &HeaderMap) -> Option<&str> {
    let (scheme, credential) = headers::only(headers, &AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| credential.trim_ascii())
}
