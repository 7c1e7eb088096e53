//! The console's one-time links and sessions. Only hashes of their secrets are kept, so reading the store
//! signs nobody in.

use std::time::Duration;

use bytes::Bytes;

use super::{
    Decider, Result, Store,
    backend::{Row, params},
    error::Fault,
    transaction::Transaction,
};
use crate::{
    model::{Digest, words},
    record::{Record, Who},
};

/// Of each kind. A further one ends the holder's oldest.
const MAX_TOKENS_EACH: usize = 20;

words! {
    pub enum ConsoleTokenKind {
        Link = "link",
        Session = "session",
    }
}

#[derive(Debug, Clone)]
pub struct ConsoleToken {
    pub kind: ConsoleTokenKind,
    pub secret_hash: Digest,
    /// With how they got it, for the audit log.
    pub holder: Decider,
    pub person: Bytes,
    pub lifetime: Duration,
}

impl Store {
    /// Issues a token, in exchange for a link if one is named. False if that link is spent or has expired.
    pub async fn issue_console_token(&self, token: ConsoleToken, link: Option<Digest>) -> Result<bool> {
        self.worker.write(move |tx| issue(tx, &token, link)).await
    }

    pub async fn console_token_holder(
        &self,
        kind: ConsoleTokenKind,
        secret_hash: Digest,
    ) -> Result<Option<Bytes>> {
        let sql = "SELECT person FROM passes WHERE secret_hash = ?1 AND kind = ?2 AND expires > ?3";
        self.worker
            .read(move |tx| tx.first(sql, params![&secret_hash, kind.as_str(), tx.now], Row::take))
            .await
    }

    pub async fn end_session(&self, secret_hash: Digest) -> Result<()> {
        let sql = "DELETE FROM passes WHERE secret_hash = ?1 RETURNING holder";
        let end = move |tx: &mut Transaction<'_>| {
            let Some(name) = tx.first(sql, params![&secret_hash], Row::take)? else { return Ok(()) };
            tx.audit_decision(Decider::new(name, None).record("signed_out"))
        };
        self.worker.write(end).await
    }

    /// Ends one holder's sessions and links, or everyone's. Returns how many there were.
    pub async fn revoke_console_tokens(&self, holder: Option<String>, decider: Decider) -> Result<usize> {
        let sql = "DELETE FROM passes WHERE (?1 IS NULL OR holder = ?1) AND expires > ?2 RETURNING holder";
        let revoke = move |tx: &mut Transaction<'_>| {
            take_turn(tx)?;
            let ended = tx.all(sql, params![&holder, tx.now], Row::take::<String>)?;
            let who = Who { subject: holder.as_deref(), ..Who::default() };
            tx.audit_decision(Record { who, ..decider.record("sessions_ended") })?;
            Ok(ended.len())
        };
        self.worker.write(revoke).await
    }
}

fn issue(tx: &mut Transaction<'_>, token: &ConsoleToken, link: Option<Digest>) -> Result<bool, Fault> {
    let ConsoleToken { kind, secret_hash, holder, person, lifetime } = token;
    take_turn(tx)?;
    tx.execute("DELETE FROM passes WHERE expires <= ?1", params![tx.now])?;
    let spend = "DELETE FROM passes WHERE secret_hash = ?1 AND kind = 'link' RETURNING holder";
    if let Some(link) = &link
        && tx.first(spend, params![link], |_| Ok(()))?.is_none()
    {
        return Ok(false);
    }
    tx.execute(
        "DELETE FROM passes WHERE holder = ?1 AND kind = ?2 AND secret_hash NOT IN
            (SELECT secret_hash FROM passes WHERE holder = ?1 AND kind = ?2 ORDER BY expires DESC LIMIT ?3)",
        params![&holder.name, kind.as_str(), MAX_TOKENS_EACH - 1],
    )?;
    tx.execute(
        "INSERT INTO passes VALUES (?1, ?2, ?3, ?4, ?5)",
        params![secret_hash, kind.as_str(), &holder.name, &person[..], tx.now + *lifetime],
    )?;
    let outcome = if *kind == ConsoleTokenKind::Link { "link_made" } else { "signed_in" };
    tx.audit_decision(holder.record(outcome))?;
    Ok(true)
}

/// A revocation must not miss the session that a link is just being exchanged for.
fn take_turn(tx: &mut Transaction<'_>) -> Result<(), Fault> {
    tx.lock(Digest::of(b"console tokens"))
}
