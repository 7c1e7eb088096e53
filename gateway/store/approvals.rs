//! Approvals as a call meets them: opened by the first request, and spent by one execution.

use std::time::Duration;

use bytes::Bytes;

use super::{
    ApprovalId, ApprovalState, HeldFlow,
    backend::{Row, params},
    error::Fault,
    id::micros,
    intent::{Claim, Intent, action},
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
    ttl: Duration,
    open_limit: usize,
}

pub(super) struct Grant {
    pub approval: ApprovalId,
    pub by: String,
}

pub(super) enum ApprovalStatus {
    Spent(Grant),
    Pending { approval: ApprovalId, opened: bool },
    Denied(ApprovalId),
    TooMany,
}

impl ApprovalRequest {
    pub fn new(intent: &Intent<'_>, arguments: &json::Text, stored: Bytes, open_limit: usize) -> Self {
        let (item, action) = (intent.item.to_string(), action(arguments, intent.key_argument));
        let digest = Digest::of_parts([item.as_bytes(), intent.pin.as_bytes(), action.as_bytes()]);
        Self { digest, arguments: stored, flow: None, ttl: intent.access.approval_ttl, open_limit }
    }

    /// For a call that the data-flow rule holds. A grant that did not show what is at issue is another request's,
    /// and so is one that the person who asked could have given.
    pub fn held(self, flow: &HeldFlow, stored: Bytes) -> Self {
        let kind: &[u8] = if flow.may_agree { b"flow, agreed" } else { b"flow, approved" };
        Self { digest: Digest::of_parts([self.digest.as_bytes(), kind]), flow: Some(stored), ..self }
    }
}

pub(super) fn spend_or_ask(
    tx: &mut Transaction<'_>,
    claim: &Claim,
    request: &ApprovalRequest,
) -> Result<ApprovalStatus, Fault> {
    // A release can hand back a grant after a second approval was opened. A denial then goes before
    // the grant, and the grant before what is pending, which is also their alphabetical order.
    let sql = "SELECT id, state, decided_by FROM approvals
        WHERE principal = ?1 AND request = ?2 AND expires > ?3 AND state <> 'spent' ORDER BY state, id LIMIT 1";
    let read = |row: &mut Row| Ok((row.take()?, row.parse()?, row.take()?));
    match tx.first(sql, params![&claim.principal, &request.digest, tx.now], read)? {
        Some((approval, ApprovalState::Granted, Some(by))) => {
            tx.execute("UPDATE approvals SET state = 'spent' WHERE id = ?1", params![approval])?;
            Ok(ApprovalStatus::Spent(Grant { approval, by }))
        }
        Some((approval, ApprovalState::Pending, _)) => {
            Ok(ApprovalStatus::Pending { approval, opened: false })
        }
        Some((approval, ..)) => Ok(ApprovalStatus::Denied(approval)),
        None => ask(tx, claim, request),
    }
}

pub(super) fn is_pending(tx: &mut Transaction<'_>, approval: ApprovalId) -> Result<bool, Fault> {
    let sql = "SELECT id FROM approvals WHERE id = ?1 AND state = 'pending' AND expires > ?2";
    Ok(tx.first(sql, params![approval, tx.now], |_| Ok(()))?.is_some())
}

fn ask(tx: &mut Transaction<'_>, claim: &Claim, request: &ApprovalRequest) -> Result<ApprovalStatus, Fault> {
    let sql = "SELECT count(*) FROM approvals WHERE principal = ?1 AND state = 'pending' AND expires > ?2";
    let open: Option<u64> = tx.first(sql, params![&claim.principal, tx.now], Row::take)?;
    if open >= Some(request.open_limit as u64) {
        return Ok(ApprovalStatus::TooMany);
    }
    let approval = ApprovalId(tx.new_id());
    claim.origin.insert(
        tx,
        "INSERT INTO approvals (id, principal, request, state, expires, ttl, arguments, flow,
            caller, subject, tenant, item, version, pin, args_hash, action, person, group_names)
        VALUES (?1, ?2, ?3, 'pending', ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12, ?13, ?14, ?15, ?16, ?17)",
        params![
            approval,
            &claim.principal,
            &request.digest,
            tx.now + request.ttl,
            micros(request.ttl),
            &request.arguments[..],
            request.flow.as_deref(),
        ],
    )?;
    Ok(ApprovalStatus::Pending { approval, opened: true })
}
