//! Approvals as a call meets them: opened by the first request, and spent by one execution.

use std::time::Duration;

use bytes::Bytes;

use super::{
    ApprovalCause, ApprovalId, ApprovalState, HeldFlow,
    backend::{Row, params},
    change::{Change, steps},
    error::Fault,
    id::{Moment, micros},
    intent::{Claim, Intent, action},
    origin::join_names,
    transaction::Transaction,
};
use crate::{json, model::Digest};

/// What an approver is asked to allow.
pub(super) struct ApprovalRequest {
    /// Covers the pin too: under another version the same arguments may mean something else.
    digest: Digest,
    /// As the store keeps them.
    arguments: Bytes,
    flow: Option<Bytes>,
    cause: Option<ApprovalCause>,
    ttl: Duration,
    open_limit: usize,
}

pub(super) struct Grant {
    pub approval: ApprovalId,
    pub by: String,
    pub by_name: Option<String>,
}

pub(super) enum ApprovalStatus {
    Granted(Grant),
    Pending(ApprovalId),
    Denied(ApprovalId),
    Unasked,
    TooMany,
}

steps! {
    pub(super) require keep_granted(id: ApprovalId) =
        "SELECT 1 FROM approvals WHERE id = :id AND state = 'granted' AND expires > :now FOR UPDATE SKIP LOCKED";
    pub(super) run move_state(id: ApprovalId, old: &str, new: &str) =
        "UPDATE approvals SET state = :new WHERE id = :id AND state = :old";
    require be_unasked(principal: &Digest, request: &Digest, limit: usize) =
        "SELECT 1 WHERE NOT EXISTS (SELECT 1 FROM approvals
                WHERE principal = :principal AND request = :request AND expires > :now AND state <> 'spent')
            AND (SELECT count(*) FROM approvals
                WHERE principal = :principal AND state = 'pending' AND expires > :now) < :limit";
    require insert_approval(
        id: ApprovalId, principal: &Digest, request: &Digest, expires: Moment, ttl: i64, arguments: &[u8],
        flow: Option<&[u8]>, cause: &Option<String>,
        caller: &str, subject: &Option<String>, tenant: &Option<String>, item: &str, version: &str, pin: &Digest,
        args_hash: &Digest, action: &Digest, person: &Option<String>, groups: &Option<String>,
        names: &Option<String>, issuer: &Option<String>,
    ) = "INSERT INTO approvals (id, principal, request, state, expires, ttl, arguments, flow, cause,
            caller, subject, tenant, item, version, pin, args_hash, action, person, group_names,
            names, issuer)
        VALUES (:id, :principal, :request, 'pending', :expires, :ttl, :arguments, :flow, :cause,
            :caller, :subject, :tenant, :item, :version, :pin, :args_hash, :action, :person, :groups,
            :names, :issuer)
        ON CONFLICT DO NOTHING";
}

impl ApprovalRequest {
    pub fn new(intent: &Intent<'_>, arguments: &json::Text, stored: Bytes, open_limit: usize) -> Self {
        let (item, action) = (intent.item.to_string(), action(arguments, intent.key_argument));
        let digest = Digest::of_parts([item.as_bytes(), intent.pin.as_bytes(), action.as_bytes()]);
        Self {
            digest,
            arguments: stored,
            flow: None,
            cause: None,
            ttl: intent.access.approval_ttl,
            open_limit,
        }
    }

    /// A grant whose approver was not told of the cause is another request's.
    pub fn caused_by(self, cause: Option<ApprovalCause>) -> Self {
        let with =
            |cause: ApprovalCause| Digest::of_parts([self.digest.as_bytes(), cause.as_str().as_bytes()]);
        Self { digest: cause.map_or(self.digest, with), cause, ..self }
    }

    /// For a call that the data-flow rule holds. A grant that did not show what is at issue is another request's,
    /// and so is one that the person who asked could have given.
    pub fn held(self, flow: &HeldFlow, stored: Bytes) -> Self {
        let kind: &[u8] = if flow.may_agree { b"flow, agreed" } else { b"flow, approved" };
        Self { digest: Digest::of_parts([self.digest.as_bytes(), kind]), flow: Some(stored), ..self }
    }

    pub fn status(&self, tx: &mut Transaction<'_>, claim: &Claim) -> Result<ApprovalStatus, Fault> {
        // A release can hand back a grant after a second approval was opened. A denial then goes before
        // the grant, and the grant before what is pending, which is also their alphabetical order.
        let sql = "SELECT id, state, decided_by, decided_by_name FROM approvals
            WHERE principal = ?1 AND request = ?2 AND expires > ?3 AND state <> 'spent' ORDER BY state, id LIMIT 1";
        let read = |row: &mut Row| Ok((row.take()?, row.parse()?, row.take()?, row.take()?));
        Ok(match tx.first(sql, params![&claim.principal, &self.digest, tx.now], read)? {
            Some((approval, ApprovalState::Granted, Some(by), by_name)) => {
                ApprovalStatus::Granted(Grant { approval, by, by_name })
            }
            Some((approval, ApprovalState::Pending, ..)) => ApprovalStatus::Pending(approval),
            Some((approval, ..)) => ApprovalStatus::Denied(approval),
            None if count_open(tx, claim)? >= self.open_limit as u64 => ApprovalStatus::TooMany,
            None => ApprovalStatus::Unasked,
        })
    }

    /// Stops the change unless its status is still [`ApprovalStatus::Unasked`].
    pub fn open(&self, change: &mut Change<'_>, claim: &Claim) -> Result<ApprovalId, Fault> {
        let (Claim { principal, origin, .. }, id) = (claim, ApprovalId(change.new_id()));
        change.lock(principal.as_bytes())?;
        be_unasked(change, principal, &self.digest, self.open_limit)?;
        insert_approval(
            change,
            id,
            principal,
            &self.digest,
            change.clock.now + self.ttl,
            micros(self.ttl),
            &self.arguments,
            self.flow.as_deref(),
            &self.cause.map(|cause| cause.to_string()),
            &origin.caller,
            &origin.subject,
            &origin.tenant,
            &origin.item.to_string(),
            &origin.version.to_string(),
            &origin.pin,
            &origin.args_hash,
            &origin.action,
            &origin.person,
            &join_names(&origin.groups),
            &join_names(&origin.names),
            &origin.issuer,
        )?;
        Ok(id)
    }
}

pub(super) fn is_pending(tx: &mut Transaction<'_>, approval: ApprovalId) -> Result<bool, Fault> {
    let sql = "SELECT id FROM approvals WHERE id = ?1 AND state = 'pending' AND expires > ?2";
    Ok(tx.first(sql, params![approval, tx.now], |_| Ok(()))?.is_some())
}

fn count_open(tx: &mut Transaction<'_>, claim: &Claim) -> Result<u64, Fault> {
    let sql = "SELECT count(*) FROM approvals WHERE principal = ?1 AND state = 'pending' AND expires > ?2";
    Ok(tx.first(sql, params![&claim.principal, tx.now], Row::take)?.unwrap_or(0))
}
