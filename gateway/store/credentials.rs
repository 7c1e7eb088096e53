//! Upstreams' tokens, which arrive here encrypted, and whose turn it is to renew them.

use std::time::Duration;

use bytes::Bytes;

use super::{
    Decider, Result, Store,
    backend::{Row, params},
    error::Fault,
    id::Moment,
    transaction::Transaction,
};
use crate::{
    model::{Digest, ItemPattern, Principal},
    record::{Record, Who},
};

/// One state of one slot. A change names the state that it builds on, and fails if that is gone.
#[derive(Debug, Clone, Copy)]
pub struct Reading {
    slot: Digest,
    revision: i64,
}

/// A login or its removal, for the audit log.
#[derive(Debug, Clone)]
pub struct Connecting {
    pub upstream: String,
    pub principal: Option<Principal>,
    pub by: Decider,
}

impl Store {
    pub async fn credential(&self, slot: Digest) -> Result<(Option<Bytes>, Reading)> {
        let (sealed, revision, _) = self.worker.read(move |tx| find(tx, slot)).await?;
        Ok((sealed, Reading { slot, revision }))
    }

    /// Whether this process may renew the credential. No other may, until it is done or `span` has passed.
    pub async fn claim_credential(&self, seen: Reading, span: Duration) -> Result<bool> {
        let sql = "INSERT INTO credentials VALUES (?1, NULL, 0, ?2) \
                   ON CONFLICT (slot) DO UPDATE SET claimed_until = ?2";
        let claim = move |tx: &mut Transaction<'_>| {
            tx.lock(seen.slot)?;
            let (_, revision, claimed_until) = find(tx, seen.slot)?;
            let is_free = revision == seen.revision && claimed_until <= tx.now;
            if is_free {
                tx.execute(sql, params![&seen.slot, tx.now + span])?;
            }
            Ok(is_free)
        };
        self.worker.write(claim).await
    }

    /// Ends a claim that brought nothing.
    pub async fn release_credential(&self, Reading { slot, revision }: Reading) -> Result<()> {
        let sql = "UPDATE credentials SET claimed_until = 0 WHERE slot = ?1 AND revision = ?2";
        self.worker.write(move |tx| tx.execute(sql, params![&slot, revision])).await
    }

    /// Ends a claim with new tokens, or with none. False if a login or its removal came in between.
    pub async fn renew_credential(&self, seen: Reading, sealed: Option<Bytes>) -> Result<bool> {
        let renew = move |tx: &mut Transaction<'_>| {
            tx.lock(seen.slot)?;
            let is_current = find(tx, seen.slot)?.1 == seen.revision;
            if is_current {
                put(tx, seen.slot, sealed.as_deref())?;
            }
            Ok(is_current)
        };
        self.worker.write(renew).await
    }

    /// Keeps a login, or removes it. Returns whether there was one before.
    pub async fn connect(&self, slot: Digest, sealed: Option<Bytes>, note: Connecting) -> Result<bool> {
        let connect = move |tx: &mut Transaction<'_>| {
            tx.lock(slot)?;
            let existed = find(tx, slot)?.0.is_some();
            if existed || sealed.is_some() {
                put(tx, slot, sealed.as_deref())?;
                let outcome = if sealed.is_some() { "connected" } else { "disconnected" };
                let who = note.principal.as_ref().map(Who::from).unwrap_or_default();
                let items = Some(&ItemPattern::Upstream(note.upstream.clone()));
                tx.audit_decision(Record { who, items, ..note.by.record(outcome) })?;
            }
            Ok(existed)
        };
        self.worker.write(connect).await
    }
}

fn find(tx: &mut Transaction<'_>, slot: Digest) -> Result<(Option<Bytes>, i64, Moment), Fault> {
    let sql = "SELECT sealed, revision, claimed_until FROM credentials WHERE slot = ?1";
    let read = |row: &mut Row| Ok((row.take()?, row.take()?, row.take()?));
    Ok(tx.first(sql, params![&slot], read)?.unwrap_or((None, 0, Moment::PAST)))
}

fn put(tx: &mut Transaction<'_>, slot: Digest, sealed: Option<&[u8]>) -> Result<(), Fault> {
    let revision = tx.new_id();
    tx.execute("DELETE FROM credentials WHERE slot = ?1", params![&slot])?;
    sealed.map_or(Ok(()), |sealed| {
        tx.execute("INSERT INTO credentials VALUES (?1, ?2, ?3, 0)", params![&slot, sealed, revision])
    })
}
