//! What replicas share and a crash must not lose: the ledger, approvals, suspensions, usage, and
//! audit records on their way to the log.
//!
//! Each decision is written once, for SQLite and PostgreSQL. What calls write goes as [changes](change), a batch
//! at a time, each of which states what it relies on. What people do goes as a
//! [`Transaction`](transaction::Transaction).

mod answers;
mod approvals;
mod audit;
mod backend;
mod broker_grants;
mod budgets;
mod calls;
mod change;
mod cipher;
mod console_tokens;
mod credentials;
mod decisions;
mod delivery;
mod encryption;
mod entry;
mod error;
mod flow;
mod history;
mod holders;
mod id;
mod intent;
mod ledger;
mod links;
mod origin;
mod outcome;
mod party_suspensions;
mod people;
mod permit;
mod quota;
mod reserve;
mod schema;
mod secrets;
mod suspensions;
mod transaction;
mod trusts;
mod upkeep;
mod usage;
mod worker;

#[cfg(test)]
mod tests;

use std::sync::Arc;

use backend::{Connect, Location};
pub use broker_grants::{BrokerGrant, GrantLease, LEASE_RENEWAL, LeaseOutcome, REVOCATION_MEMORY};
pub use budgets::{Charge, Shortfall, Total};
pub use calls::{Call, CallState, Resolution, ResolutionError};
pub use cipher::{Cipher, Unreadable};
pub use console_tokens::{ConsoleToken, ConsoleTokenKind};
pub use credentials::{Connecting, Reading};
pub use decisions::{Approval, ApprovalCause, ApprovalState, Decision, DecisionError, Stage};
pub use delivery::Receipt;
use encryption::Encryption;
pub use error::StoreError;
pub use flow::{GrantError, HeldFlow, RecentRead};
pub use history::{Act, HistoryEntry, Target};
pub use id::{ApprovalId, CallId, EntryId, RecordId, TrustId, Window};
pub use intent::{Confirmed, Intent, action};
pub use ledger::{Ledger, Repeat};
pub use origin::{Decider, Origin};
pub use party_suspensions::{PartySuspension, Suspending};
pub use people::{KnownPerson, PersonUsage};
pub use permit::{Answer, Late, Permit, Spent};
pub use reserve::{ApprovalNeed, ReserveResult};
pub use suspensions::{Suspension, Switched};
pub use trusts::{Trust, TrustTime};
pub use upkeep::UPKEEP_INTERVAL;
pub use usage::Usage;
use worker::Worker;

use crate::config::{Folder, Limits, Settings, StoreSettings};

type Result<T, E = StoreError> = std::result::Result<T, E>;

/// A handle on the store. Its methods are safe to cancel, and none waits without a bound.
#[derive(Clone)]
pub struct Store {
    worker: Arc<Worker>,
    ledger: Ledger,
}

impl Store {
    /// Connects on first use, and again after every outage.
    pub fn open(folder: &Folder, settings: &Settings) -> Result<Self> {
        Self::at(Location::of(folder, &settings.store)?, folder, &settings.store, settings.limits)
    }

    /// Like [`Self::open`], but never creates a SQLite file.
    pub fn existing(folder: &Folder, settings: &Settings) -> Result<Option<Self>> {
        let location = Location::of(folder, &settings.store)?;
        location.may_exist().then(|| Self::at(location, folder, &settings.store, settings.limits)).transpose()
    }

    /// Connects and migrates. [`StoreError::is_transient`] says whether waiting may help.
    pub async fn ready(&self) -> Result<()> {
        self.worker.read(|tx| schema::format(tx.backend).map(drop)).await
    }

    /// Returns once every outcome handed to the ledger so far is durable.
    pub async fn flush(&self) -> Result<()> {
        self.worker.flush().await
    }

    pub fn ledger(&self) -> &Ledger {
        &self.ledger
    }

    fn at(
        location: impl Connect + 'static,
        folder: &Folder,
        settings: &StoreSettings,
        limits: Limits,
    ) -> Result<Self> {
        let worker = Arc::new(Worker::start(Box::new(location), Encryption::new(folder, settings))?);
        let ledger = Ledger::new(Arc::clone(&worker), settings.retention, limits);
        Ok(Self { worker, ledger })
    }
}
