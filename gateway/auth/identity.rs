//! A principal whose credentials have been checked, and what it is granted.

use std::{sync::Arc, time::SystemTime};

use secrecy::SecretString;
use tokio::sync::SetOnce;

use crate::{
    config::{Caller, Grants, Rate},
    model::{Digest, Principal, RepeatOwner, text},
};

#[derive(Debug)]
pub struct Identity {
    pub principal: Principal,
    pub repeat_owner: RepeatOwner,
    pub grants: Grants,
    /// Equal for identities with equal grants, so that they can share a view.
    pub grants_digest: Digest,
    pub rate: Option<Rate>,
    /// All that the person is called, in lower case.
    pub(super) names: Vec<String>,
    /// A person answers its questions.
    pub is_interactive: bool,
    pub(super) proof: Proof,
}

/// What the identity rests on, so that a long stream can ask whether it still holds.
#[derive(Debug)]
pub(super) enum Proof {
    Key([u8; 32]),
    Token {
        text: SecretString,
        expires: SystemTime,
        /// Set once its signing key is withdrawn, or its grant is revoked.
        withdrawn: Arc<SetOnce<()>>,
        /// The only toolset at which it holds.
        toolset: Option<String>,
        maker: Maker,
    },
    Anonymous,
    /// An operator named the caller on the command line.
    Named,
}

#[derive(Debug)]
pub(super) enum Maker {
    Issuer,
    /// With the issuer's own token, if an upstream needs it.
    Broker(Option<SecretString>),
}

impl Identity {
    pub(super) fn new(principal: Principal, grants: Grants, rate: Option<Rate>, proof: Proof) -> Self {
        // It never leaves the process, so the debug form is stable enough, and it misses no field.
        let grants_digest = Digest::of(format!("{grants:?}").as_bytes());
        let names = Vec::from_iter(principal.subject.is_none().then(|| text::lower_name(&principal.caller)));
        Self {
            repeat_owner: RepeatOwner::of(&principal),
            principal,
            grants,
            grants_digest,
            rate,
            names,
            is_interactive: false,
            proof,
        }
    }

    pub(super) fn of_caller(name: &str, caller: &Caller, proof: Proof) -> Self {
        let principal = Principal::of_caller(name, caller.grants.tenant.as_deref());
        let identity = Self::new(principal, caller.grants.clone(), caller.rate, proof);
        Self { is_interactive: caller.interactive == Some(true), ..identity }
    }

    /// The issuer's token for the caller. It is for an exchange at that issuer, never for an upstream.
    pub fn bearer(&self) -> Option<&SecretString> {
        match &self.proof {
            Proof::Token { text, maker: Maker::Issuer, .. } => Some(text),
            Proof::Token { maker: Maker::Broker(token), .. } => token.as_ref(),
            _ => None,
        }
    }

    /// The only toolset at which its credentials hold.
    pub fn bound_toolset(&self) -> Option<&str> {
        match &self.proof {
            Proof::Token { toolset, .. } => toolset.as_deref(),
            _ => None,
        }
    }

    /// Waits until the token expires or is withdrawn. Other credentials last until a reload.
    pub async fn lapsed(&self) {
        let Proof::Token { expires, withdrawn, .. } = &self.proof else {
            return std::future::pending().await;
        };
        let left = expires.duration_since(SystemTime::now()).unwrap_or_default();
        let _ = tokio::time::timeout(left, withdrawn.wait()).await;
    }

    pub fn has_lapsed(&self) -> bool {
        matches!(&self.proof, Proof::Token { expires, withdrawn, .. }
            if withdrawn.initialized() || *expires <= SystemTime::now())
    }
}
