//! A principal whose credentials have been checked, and what it is granted.

use crate::{
    config::{Caller, Grants, Rate},
    model::{Digest, Principal},
};

#[derive(Debug)]
pub struct Identity {
    pub principal: Principal,
    pub grants: Grants,
    /// Equal for identities with equal grants, so that they can share a view.
    pub grants_digest: Digest,
    pub rate: Option<Rate>,
    pub(super) proof: Proof,
}

/// What the identity rests on, so that a long stream can ask whether it still holds.
#[derive(Debug, Clone)]
pub(super) enum Proof {
    Key([u8; 32]),
    Anonymous,
    /// An operator named the caller on the command line.
    Named,
}

impl Identity {
    pub(super) fn of_caller(name: &str, caller: &Caller, proof: Proof) -> Self {
        Self {
            principal: Principal::of_caller(name, caller.grants.tenant.as_deref()),
            grants: caller.grants.clone(),
            // It never leaves the process, so the debug form is stable enough, and it misses no field.
            grants_digest: Digest::of(format!("{:?}", caller.grants).as_bytes()),
            rate: caller.rate,
            proof,
        }
    }
}
