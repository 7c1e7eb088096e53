//! Tokens from the issuers that one configuration trusts, each verified once.

use std::{
    sync::{Arc, Once, OnceLock},
    time::SystemTime,
};

use dashmap::DashMap;
use foldhash::HashMap;

use super::{
    brokered::{BROKER_TOKEN_PREFIX, BrokerToken, BrokerTokens},
    claims::Claims,
    identity::{Identity, Maker, Proof},
    jwt::{Jwt, Verified},
    key_set::KeySet,
    rejection::{Flaw, Rejection},
};
use crate::{
    config::{Config, IssuerSettings},
    json::Value,
};

/// Past this many, tokens are forgotten and verified again.
const REMEMBERED: usize = 50_000;

pub(super) struct Tokens {
    config: Arc<Config>,
    /// By `iss`.
    issuers: HashMap<String, Issuer>,
    /// By SHA-256. A reload starts with none, so that no token keeps what an older policy granted.
    verified: DashMap<[u8; 32], Arc<Identity>, foldhash::fast::RandomState>,
    /// Set once the store is open, and kept through reloads.
    pub broker: Arc<OnceLock<Arc<dyn BrokerTokens>>>,
}

struct Issuer {
    name: String,
    settings: IssuerSettings,
    keys: Arc<KeySet>,
    warning: Once,
}

impl Issuer {
    /// A genuine token that fails for how things are set up is logged, once for each configuration.
    fn reject(&self, flaw: Flaw) -> Rejection {
        let is_misconfigured = matches!(
            flaw,
            Flaw::NoTenant | Flaw::MisspeltEntry(_) | Flaw::MisspeltMember(_) | Flaw::GroupsLeftOut
        );
        let rejection = Rejection::Token { issuer: self.name.clone(), flaw };
        if is_misconfigured {
            self.warning.call_once(|| tracing::warn!("refused {rejection}. The audit log has any others"));
        }
        rejection
    }
}

impl Tokens {
    pub fn new(config: &Arc<Config>, earlier: Option<&Self>) -> Self {
        let issuers = config.settings.issuers.iter().map(|(name, settings)| {
            let earlier = earlier.and_then(|tokens| tokens.issuers.get(&settings.issuer));
            let keys = KeySet::new(name, settings, earlier.map(|issuer| &issuer.keys));
            (
                settings.issuer.clone(),
                Issuer { name: name.clone(), settings: settings.clone(), keys, warning: Once::new() },
            )
        });
        let broker = earlier.map(|earlier| Arc::clone(&earlier.broker)).unwrap_or_default();
        Self { config: Arc::clone(config), issuers: issuers.collect(), verified: DashMap::default(), broker }
    }

    /// Judges by the keys at hand.
    pub fn identify(&self, token: &str, hash: [u8; 32]) -> Result<Arc<Identity>, Rejection> {
        if let Some(known) = self.verified.get(&hash).filter(|known| !known.has_lapsed()) {
            return Ok(Arc::clone(&known));
        }
        let identity = Arc::new(if token.starts_with(BROKER_TOKEN_PREFIX) {
            self.open(token).map_err(Rejection::BrokerToken)?
        } else {
            let jwt = Jwt::parse(token).ok_or(Rejection::UnknownKey)?;
            let issuer =
                jwt.issuer().and_then(|iss| self.issuers.get(iss)).ok_or(Rejection::UnknownIssuer)?;
            self.verify(token, jwt, issuer).map_err(|flaw| issuer.reject(flaw))?
        });
        if self.verified.len() >= REMEMBERED {
            // Dropping half of the rest too keeps this sweep rare.
            self.verified.retain(|_, known| !known.has_lapsed() && fastrand::bool());
        }
        self.verified.insert(hash, Arc::clone(&identity));
        Ok(identity)
    }

    /// The keys that are worth fetching again before a token is refused for this reason.
    pub fn suspects(&self, rejection: &Rejection) -> Option<&Arc<KeySet>> {
        let Rejection::Token { issuer, flaw: Flaw::NoKeys | Flaw::Signature } = rejection else {
            return None;
        };
        self.issuers.values().find(|known| known.name == *issuer).map(|known| &known.keys)
    }

    pub fn fetch_due_keys(&self) {
        self.issuers.values().for_each(|issuer| issuer.keys.fetch_if_due());
    }

    /// The claims and the end of an ID-JAG from the broker's issuer.
    pub async fn verify_grant(&self, text: &str) -> Result<(Value, SystemTime), Flaw> {
        let (broker, settings) = self.config.settings.brokered().ok_or(Flaw::Unrecognized)?;
        let keys = &self.issuers.get(&settings.issuer).ok_or(Flaw::NoKeys)?.keys;
        let verify = || {
            let jwt = Jwt::parse(text).ok_or(Flaw::Unreadable("form"))?;
            if jwt.issuer() != Some(&settings.issuer) {
                return Err(Flaw::Mismatch("iss"));
            }
            jwt.verify_grant(&keys.keys.load(), broker.identifier())
        };
        match verify() {
            Err(Flaw::NoKeys | Flaw::Signature) => {
                keys.fetch_now().await;
                verify()
            }
            verdict => verdict,
        }
    }

    fn open(&self, token: &str) -> Result<Identity, Flaw> {
        let broker = self.broker.get().ok_or(Flaw::Unrecognized)?;
        let BrokerToken { delegation, expires, revoked } = broker.open(token, &self.config.settings)?;
        let (claims, issuer) = delegation.read(&self.config)?;
        let (toolset, maker) = (delegation.toolset, Maker::Broker(delegation.provider_token.map(Into::into)));
        let proof = Proof::Token { text: token.into(), expires, withdrawn: revoked, toolset, maker };
        claims.admit(&self.config, issuer, proof)
    }

    fn verify(&self, token: &str, jwt: Jwt<'_>, issuer: &Issuer) -> Result<Identity, Flaw> {
        let public_url = self.config.settings.public_url.as_ref().map(url::Url::as_str);
        let Verified { claims, expires, key, toolset } =
            jwt.verify(&issuer.keys.keys.load(), &issuer.settings, public_url)?;
        let withdrawn = Arc::clone(&key.withdrawn);
        let proof = Proof::Token { text: token.into(), expires, withdrawn, toolset, maker: Maker::Issuer };
        Claims::read(&claims, &issuer.settings)?.admit(&self.config, &issuer.name, proof)
    }
}
