//! What the data-flow rule keeps for the people who decide, and their decisions. The rule itself needs none of it.

use std::time::Duration;

use bytes::Bytes;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{
    Act, ApprovalId, ApprovalState, Decider, Decision, DecisionError, Origin, Result, Store, StoreError,
    TrustTime,
    backend::{Row, params},
    change::{Change, steps},
    error::Fault,
    history,
    id::Moment,
    transaction::Transaction,
    trusts,
};
use crate::{
    flow::Hold,
    model::{Digest, ItemId},
    record::{FlowAction, Record},
};

/// For how long a read counts as recent.
const RECENT: Duration = Duration::from_hours(1);
const MAX_RECENT_READS: usize = 20;

steps! {
    run put_read(principal: &Digest, item: &str) =
        "INSERT INTO untrusted_reads VALUES (:principal, :item, :now)
        ON CONFLICT (principal, item) DO UPDATE SET last_read = :now";
    /// It deletes more than one read adds, and never so much that it holds up others.
    run expire_reads(old: Moment) =
        "DELETE FROM untrusted_reads WHERE (principal, item) IN
            (SELECT principal, item FROM untrusted_reads WHERE last_read <= :old LIMIT 2 FOR UPDATE SKIP LOCKED)";
}

/// Kept with the approval of a call that the rule holds.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct HeldFlow {
    #[serde(flatten)]
    pub hold: Hold,
    /// Newest first.
    pub recent_reads: Vec<RecentRead>,
    /// Whoever asked may agree. Such an approval is never spent on a call that needs someone else's.
    pub may_agree: bool,
    pub person_id: Digest,
    pub issuer: Option<String>,
}

/// Of an untrusted item.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct RecentRead {
    pub item: ItemId,
    pub time: Timestamp,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum GrantError {
    Decision(DecisionError),
    /// The call is held for something other than its destinations.
    NothingToTrust,
}

impl HeldFlow {
    pub(super) fn to_json(&self) -> Bytes {
        serde_json::to_vec(self).unwrap_or_default().into()
    }
}

impl Store {
    /// `None` unless the rule holds the approval's call.
    pub async fn held_flow(&self, id: ApprovalId) -> Result<Option<HeldFlow>> {
        let sql = "SELECT flow FROM approvals WHERE id = ?1 AND flow IS NOT NULL";
        let Some(stored) = self.worker.read(move |tx| tx.first(sql, params![id], Row::take)).await? else {
            return Ok(None);
        };
        let json = self.worker.encryption.decrypt_arguments(stored)?;
        let damaged = |_| StoreError::Misconfigured(format!("approval {id} is damaged"));
        serde_json::from_slice(&json).map(Some).map_err(damaged)
    }

    /// Grants any approval. Where the rule holds its call, whoever asked may be allowed to, and its destinations
    /// can be trusted for a time.
    pub async fn grant(
        &self,
        id: ApprovalId,
        decider: Decider,
        trust: Option<TrustTime>,
    ) -> Result<Result<(), GrantError>> {
        let Some((approval, _)) = self.approval(id).await? else {
            return Ok(Err(GrantError::Decision(DecisionError::NoSuchApproval)));
        };
        let flow = self.held_flow(id).await?;
        if trust.is_some() && !flow.as_ref().is_some_and(|flow| flow.hold.yields_to_trust()) {
            return Ok(Err(GrantError::NothingToTrust));
        }
        let (origin, may_agree) = (approval.origin, flow.as_ref().is_some_and(|flow| flow.may_agree));
        let Some(flow) = flow.filter(|_| may_agree || !origin.is_by(&decider.name)) else {
            return Ok(self.decide(id, Decision::Grant, decider).await?.map_err(GrantError::Decision));
        };
        let sql = "UPDATE approvals SET state = 'granted', expires = ?2 + ttl, decided_by = ?3, reason = ?4,
            decided_by_name = ?5
            WHERE id = ?1 AND state = 'pending' AND expires > ?2 RETURNING id";
        let grant = move |tx: &mut Transaction<'_>| {
            if tx
                .first(sql, params![id, tx.now, &decider.name, &decider.reason, &decider.shown_as], |_| {
                    Ok(())
                })?
                .is_none()
            {
                return Ok(false);
            }
            record(tx, id, &origin, &flow, Decision::Grant, &decider)?;
            trust.map_or(Ok(()), |time| trusts::add(tx, id, &origin, &flow, &decider, time))?;
            Ok(true)
        };
        if self.worker.write(grant).await? {
            return Ok(Ok(()));
        }
        Ok(Err(GrantError::Decision(self.closed(id).await?)))
    }

    /// For the person who asked. Unlike a denial it does not last, so they can change their mind.
    pub async fn decline(&self, id: ApprovalId, decider: Decider) -> Result<Result<(), DecisionError>> {
        let Some(((approval, _), flow)) = self.approval(id).await?.zip(self.held_flow(id).await?) else {
            return Ok(Err(DecisionError::NoSuchApproval));
        };
        let sql = "UPDATE approvals SET state = 'denied', expires = ?2, decided_by = ?3, reason = ?4,
            decided_by_name = ?5
            WHERE id = ?1 AND (state = 'pending' OR state = 'granted') AND expires > ?2 RETURNING id";
        let decline = move |tx: &mut Transaction<'_>| {
            let row = params![id, tx.now, &decider.name, &decider.reason, &decider.shown_as];
            let declined = tx.first(sql, row, |_| Ok(()))?;
            declined.map(|()| record(tx, id, &approval.origin, &flow, Decision::Deny, &decider)).transpose()
        };
        Ok(match self.worker.write(decline).await? {
            Some(()) => Ok(()),
            None => Err(self.closed(id).await?),
        })
    }

    async fn closed(&self, id: ApprovalId) -> Result<DecisionError> {
        let state = self.approval(id).await?.map_or(ApprovalState::Expired, |(approval, _)| approval.state);
        Ok(DecisionError::Closed(state))
    }

    pub async fn note_read(&self, principal: Digest, item: &ItemId) -> Result<()> {
        let note = move |change: &mut Change<'_>, item: &String| {
            put_read(change, &principal, item)?;
            expire_reads(change, change.clock.now.before(RECENT))
        };
        self.worker.change_each(vec![item.to_string()], note).await.map(drop)
    }

    /// Newest first.
    pub async fn recent_reads(&self, principal: Digest) -> Result<Vec<RecentRead>> {
        let sql = "SELECT item, last_read FROM untrusted_reads WHERE principal = ?1 AND last_read > ?2
            ORDER BY last_read DESC LIMIT ?3";
        let read =
            |row: &mut Row| Ok(RecentRead { item: row.parse()?, time: row.take::<Moment>()?.timestamp() });
        self.worker
            .read_for(principal, move |tx| {
                tx.all(sql, params![&principal, tx.now.before(RECENT), MAX_RECENT_READS], read)
            })
            .await
    }
}

fn record(
    tx: &mut Transaction<'_>,
    id: ApprovalId,
    origin: &Origin,
    flow: &HeldFlow,
    decision: Decision,
    decider: &Decider,
) -> Result<(), Fault> {
    history::add(tx, id, Act::from(decision), decider)?;
    let (id, flow) = (id.to_string(), Some((FlowAction::Held, &flow.hold)));
    let record = origin.describe(decider.record(decision.as_str()));
    tx.audit_decision(Record { approval_id: Some(&id), flow, ..record })
}
