//! Every credential that one configuration accepts: API keys, tokens, and none at all.

use std::{sync::Arc, time::SystemTime};

use arc_swap::ArcSwap;
use aws_lc_rs::digest::{SHA256, digest};
use foldhash::HashMap;
use http::{HeaderMap, header::AUTHORIZATION};
use secrecy::ExposeSecret;

use super::{
    brokered::BrokerTokens,
    claims::{Claims, PersonClaims},
    identity::{Identity, Proof},
    rejection::{Flaw, Rejection},
    suspended::{Suspended, Unheld},
    tokens::Tokens,
};
use crate::{
    config::Config,
    json::Value,
    model::{NameBearer, Principal, SuspendedParty},
    wire::headers,
};

pub struct Keyring {
    config: Arc<Config>,
    /// By SHA-256. The time that a look-up takes can tell only about a hash, which opens nothing.
    keys: HashMap<[u8; 32], Arc<Identity>>,
    tokens: Tokens,
    anonymous: Option<Arc<Identity>>,
    /// Shared with the keyrings before and after this one.
    suspended: Arc<ArcSwap<Suspended>>,
    /// So is this.
    unheld: Arc<Unheld>,
}

impl Keyring {
    /// Contacts nobody. Issuers' keys are taken over from the keyring that this one replaces.
    pub fn new(config: &Arc<Config>, earlier: Option<&Self>) -> Self {
        let keys = config.policies.callers.iter().flat_map(|(name, caller)| {
            caller
                .keys
                .iter()
                .map(move |key| (*key, Arc::new(Identity::of_caller(name, caller, Proof::Key(*key)))))
        });
        let anonymous =
            config.settings.anonymous.as_deref().and_then(|name| identify(config, name, Proof::Anonymous));
        let tokens = Tokens::new(config, earlier.map(|earlier| &earlier.tokens));
        let suspended = earlier.map_or_else(Arc::default, |earlier| Arc::clone(&earlier.suspended));
        let unheld = earlier.map_or_else(Arc::default, |earlier| Arc::clone(&earlier.unheld));
        Self { config: Arc::clone(config), keys: keys.collect(), tokens, anonymous, suspended, unheld }
    }

    /// Bad credentials never fall back to the anonymous caller.
    pub fn authenticate(&self, headers: &HeaderMap) -> Result<Arc<Identity>, Rejection> {
        if headers.contains_key(AUTHORIZATION) {
            return self.holder(bearer(headers).ok_or(Rejection::Malformed)?);
        }
        let anonymous = self.anonymous.clone().ok_or(Rejection::Missing)?;
        self.check_suspension(&anonymous).map(|()| anonymous)
    }

    /// Replaces the list.
    pub fn suspend(&self, parties: &[SuspendedParty]) {
        self.suspended.store(Arc::new(Suspended::new(parties)));
    }

    pub fn is_suspended(&self, identity: &Identity) -> bool {
        self.suspended.load().has(identity, &self.unheld)
    }

    /// Those who were refused by name since it was last asked, and whom the store should hold by their subject.
    pub fn take_unheld(&self) -> Vec<NameBearer> {
        self.unheld.lock().drain().collect()
    }

    /// The same for someone whom this `[auth.jwt]` table has signed in with a browser.
    pub fn is_person_suspended(&self, issuer: &str, person: &PersonClaims) -> bool {
        self.suspended.load().has_any_of(issuer, person.aliases.iter().chain([&person.subject]))
    }

    pub fn check_suspension(&self, identity: &Identity) -> Result<(), Rejection> {
        if !self.is_suspended(identity) {
            return Ok(());
        }
        let Principal { caller, subject, name, .. } = &identity.principal;
        let person = name.as_ref().or(subject.as_ref()).map(|person| format!(" for `{person}`"));
        Err(Rejection::Suspended(format!("`{caller}`{}", person.unwrap_or_default())))
    }

    /// Fetches an issuer's keys if a new one could undo this rejection. True if another try is worthwhile.
    pub async fn reconsider(&self, rejection: &Rejection) -> bool {
        let Some(keys) = self.tokens.suspects(rejection) else { return false };
        keys.fetch_now().await
    }

    /// Starts the fetches that are due, and waits for none.
    pub fn fetch_due_keys(&self) {
        self.tokens.fetch_due_keys();
    }

    /// From now on it takes the broker's tokens, and so does every keyring that replaces it.
    pub fn attach_broker(&self, broker: Arc<dyn BrokerTokens>) {
        self.tokens.broker.get_or_init(|| broker);
    }

    /// The claims and the end of an identity assertion grant (ID-JAG) from the broker's issuer.
    pub async fn verify_grant(&self, assertion: &str) -> Result<(Value, SystemTime), Flaw> {
        self.tokens.verify_grant(assertion).await
    }

    /// For `--caller`: whoever runs commands in the folder is an operator.
    pub fn named(&self, caller: &str) -> Option<Arc<Identity>> {
        identify(&self.config, caller, Proof::Named)
    }

    /// For an operator who asks what someone gets who is in this group alone.
    pub fn member_of(&self, group: &str) -> Option<Identity> {
        Some(Identity::of_caller(group, &self.config.member_of(group)?, Proof::Named))
    }

    /// For an operator who asks what a token with these claims would get.
    pub fn stand_in(&self, issuer: &str, claims: Claims) -> Result<Arc<Identity>, Flaw> {
        claims.admit(&self.config, issuer, Proof::Named).map(Arc::new)
    }

    /// The same principal under this keyring's policies, unless its credentials no longer hold or it is
    /// suspended.
    pub fn renew(&self, identity: &Identity) -> Option<Arc<Identity>> {
        let renewed = match &identity.proof {
            Proof::Key(hash) => self.keys.get(hash).cloned(),
            Proof::Token { text, .. } => self.holder(text.expose_secret()).ok(),
            Proof::Anonymous => self.anonymous.clone(),
            // A stand-in has no entry to look up, and lasts for one command.
            Proof::Named if identity.principal.subject.is_some() => {
                let Identity { principal, grants, rate, .. } = identity;
                Some(Arc::new(Identity::new(principal.clone(), grants.clone(), *rate, Proof::Named)))
            }
            Proof::Named => self.named(&identity.principal.caller),
        };
        renewed.filter(|renewed| {
            renewed.principal.id() == identity.principal.id() && !self.is_suspended(renewed)
        })
    }

    pub fn holder(&self, bearer: &str) -> Result<Arc<Identity>, Rejection> {
        let hash = *digest(&SHA256, bearer.as_bytes()).as_ref().first_chunk().ok_or(Rejection::Malformed)?;
        let identity =
            self.keys.get(&hash).cloned().map_or_else(|| self.tokens.identify(bearer, hash), Ok)?;
        self.check_suspension(&identity).map(|()| identity)
    }
}

fn identify(config: &Config, name: &str, proof: Proof) -> Option<Arc<Identity>> {
    config.policies.callers.get(name).map(|caller| Arc::new(Identity::of_caller(name, caller, proof)))
}

fn bearer(headers: &HeaderMap) -> Option<&str> {
    let (scheme, credential) = headers::only(headers, &AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| credential.trim_ascii())
}
