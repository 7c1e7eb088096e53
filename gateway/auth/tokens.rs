//! Tokens from the issuers that one configuration trusts, each verified once.

use std::sync::{Arc, Once};

use dashmap::DashMap;
use foldhash::HashMap;

use super::{
    claims::Claims,
    identity::{Identity, Proof},
    jwt::{Jwt, Verified},
    key_set::KeySet,
    rejection::{Flaw, Rejection},
};
use crate::config::{Config, IssuerSettings};

/// Past this many, tokens are forgotten and verified again.
const REMEMBERED: usize = 50_000;

pub(super) struct Tokens {
    config: Arc<Config>,
    /// By `iss`.
    issuers: HashMap<String, Issuer>,
    /// By SHA-256. A reload starts with none, so that no token keeps what an older policy granted.
    verified: DashMap<[u8; 32], Arc<Identity>, foldhash::fast::RandomState>,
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
        let is_misconfigured = matches!(flaw, Flaw::NoTenant | Flaw::MisspeltEntry(_) | Flaw::GroupsLeftOut);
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
        Self { config: Arc::clone(config), issuers: issuers.collect(), verified: DashMap::default() }
    }

    /// Judges by the keys at hand.
    pub fn identify(&self, token: &str, hash: [u8; 32]) -> Result<Arc<Identity>, Rejection> {
        if let Some(known) = self.verified.get(&hash).filter(|known| !known.has_lapsed()) {
            return Ok(Arc::clone(&known));
        }
        let jwt = Jwt::parse(token).ok_or(Rejection::UnknownKey)?;
        let issuer = jwt.issuer().and_then(|iss| self.issuers.get(iss)).ok_or(Rejection::UnknownIssuer)?;
        let identity = Arc::new(self.verify(token, jwt, issuer).map_err(|flaw| issuer.reject(flaw))?);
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

    fn verify(&self, token: &str, jwt: Jwt<'_>, issuer: &Issuer) -> Result<Identity, Flaw> {
        let Verified { claims, expires, key } =
            jwt.verify(&issuer.keys.keys.load(), &issuer.settings.audiences)?;
        let proof = Proof::Token { text: token.into(), expires, key };
        Claims::read(&claims, &issuer.settings)?.admit(&self.config, &issuer.name, proof)
    }
}
