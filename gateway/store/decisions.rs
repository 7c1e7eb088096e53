//! Approvals as approvers see them.

use std::time::Duration;

use bytes::Bytes;
use jiff::Timestamp;
use serde::Serialize;

use super::{
    Act, ApprovalId, Decider, Origin, Result, Store, Window,
    backend::{Row, params},
    error::Fault,
    history,
    id::Moment,
    origin::full_name,
    transaction::Transaction,
};
use crate::{model::words, record::Record};

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Approval {
    pub id: ApprovalId,
    pub state: ApprovalState,
    pub opened: Timestamp,
    pub expires: Timestamp,
    pub decided_by: Option<String>,
    /// Set where `decided_by` is a subject.
    pub decided_by_name: Option<String>,
    pub reason: Option<String>,
    pub cause: Option<ApprovalCause>,
    #[serde(flatten)]
    pub origin: Origin,
    #[serde(skip)]
    ttl: Duration,
}

words! {
    pub enum ApprovalState {
        Pending = "pending",
        Granted = "granted",
        Denied = "denied",
        Spent = "spent",
        /// Pending or granted when whoever asked was suspended.
        Withdrawn = "withdrawn",
        /// Pending or granted for too long. It is never stored.
        Expired = "expired",
    }
}

/// The lists of approvals. Each approval is on one of the first three.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Stage {
    Waiting,
    /// And neither spent nor expired.
    Granted,
    Closed,
    Any,
}

words! {
    /// What asks for an approval, other than the item's own rule and the data-flow rule.
    pub enum ApprovalCause {
        Scanner = "scanner",
        Budget = "budget",
    }
}

impl ApprovalCause {
    pub fn explanation(self) -> &'static str {
        match self {
            Self::Scanner => "A scanner holds this call for what is in its arguments.",
            Self::Budget => "This call would exceed a budget. A grant lets it past, and it is still charged.",
        }
    }
}

words! {
    pub enum Decision {
        Grant = "granted",
        Deny = "denied",
    }
}

impl From<Decision> for Act {
    fn from(decision: Decision) -> Self {
        match decision {
            Decision::Grant => Self::Granted,
            Decision::Deny => Self::Denied,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum DecisionError {
    NoSuchApproval,
    /// The approver is the principal that asked.
    OwnRequest,
    Closed(ApprovalState),
}

macro_rules! select_approvals {
    ($rest:literal) => {
        concat!(
            "SELECT id, state, expires, ttl, decided_by, decided_by_name, reason, cause,
                caller, subject, tenant, item, version, pin, args_hash, action, person, group_names, names, issuer
                FROM approvals ",
            $rest
        )
    };
}

impl Approval {
    /// Who decided it, for people to read.
    pub fn decider(&self) -> Option<String> {
        Some(full_name(self.decided_by.as_ref()?, self.decided_by_name.as_deref()))
    }

    /// Whether a call may still run under it.
    pub fn is_open(&self) -> bool {
        matches!(self.state, ApprovalState::Pending | ApprovalState::Granted)
    }
}

impl Store {
    /// The newest approvals that wait for a decision, or with `all` the newest of any state.
    pub async fn approvals(&self, all: bool, limit: usize) -> Result<Vec<Approval>> {
        self.approvals_at(if all { Stage::Any } else { Stage::Waiting }, Window::newest(limit)).await
    }

    pub async fn approvals_at(&self, stage: Stage, window: Window) -> Result<Vec<Approval>> {
        let Window { tenant, before, limit } = window;
        // Each case has an index of its own. `id + 0` keeps the planner from reading all rows by id instead.
        let sql = match (stage, &tenant) {
            (Stage::Waiting, _) => select_approvals!(
                "WHERE state = 'pending' AND expires > ?1 AND coalesce(tenant = ?2, ?2 IS NULL) AND id + 0 < ?3
                    ORDER BY id + 0 DESC LIMIT ?4"
            ),
            (Stage::Granted, _) => select_approvals!(
                "WHERE state = 'granted' AND expires > ?1 AND coalesce(tenant = ?2, ?2 IS NULL) AND id + 0 < ?3
                    ORDER BY id + 0 DESC LIMIT ?4"
            ),
            (_, Some(_)) => select_approvals!(
                "WHERE tenant = ?2 AND id < ?3 AND (expires <= ?1 OR state NOT IN ('pending', 'granted'))
                    ORDER BY id DESC LIMIT ?4"
            ),
            (_, None) => select_approvals!(
                "WHERE id < ?3 AND (expires <= ?1 OR state NOT IN ('pending', 'granted')) ORDER BY id DESC LIMIT ?4"
            ),
        };
        let list = move |tx: &mut Transaction<'_>| {
            // In the end every approval is closed.
            let time = if stage == Stage::Any { Moment::NEVER } else { tx.now };
            tx.all(sql, params![time, &tenant, before, limit], reader(tx.now))
        };
        self.worker.read(list).await
    }

    /// The same principal's other requests for the same call, as it was sent or as it was repaired, under any key
    /// and version. Denials come first, so that the limit does not hide them.
    pub async fn approvals_like(&self, id: ApprovalId, limit: usize) -> Result<Vec<Approval>> {
        // `coalesce` keeps the planner from reading all of the tenant's rows.
        let sql = select_approvals!(
            "WHERE id <> ?1 AND id IN (
                SELECT other.id FROM approvals AS own JOIN approvals AS other
                    ON other.action = own.action AND other.item = own.item AND other.principal = own.principal
                    WHERE own.id = ?1 AND coalesce(other.tenant, '') = coalesce(own.tenant, '')
                UNION SELECT other.id FROM approvals AS own JOIN approvals AS other
                    ON other.principal = own.principal AND other.request = own.request
                    WHERE own.id = ?1 AND coalesce(other.tenant, '') = coalesce(own.tenant, ''))
            ORDER BY state <> 'denied', id DESC LIMIT ?2"
        );
        self.worker.read(move |tx| tx.all(sql, params![id, limit], reader(tx.now))).await
    }

    /// One approval, with the exact arguments that it covers.
    pub async fn approval(&self, id: ApprovalId) -> Result<Option<(Approval, Bytes)>> {
        let sql = "SELECT arguments FROM approvals WHERE id = ?1";
        let found =
            self.worker.read(move |tx| Ok(load(tx, id)?.zip(tx.first(sql, params![id], Row::take)?)));
        let Some((approval, stored)) = found.await? else { return Ok(None) };
        Ok(Some((approval, self.worker.encryption.decrypt_arguments(stored)?)))
    }

    /// A decision lasts for the approval's lifetime, counted afresh. A denial also withdraws a grant
    /// that has not been spent.
    pub async fn decide(
        &self,
        id: ApprovalId,
        decision: Decision,
        decider: Decider,
    ) -> Result<Result<(), DecisionError>> {
        self.worker.write(move |tx| decide(tx, id, decision, &decider)).await
    }
}

fn decide(
    tx: &mut Transaction<'_>,
    id: ApprovalId,
    decision: Decision,
    decider: &Decider,
) -> Result<Result<(), DecisionError>, Fault> {
    // Locks the row, so that no call spends it and nobody else decides it meanwhile.
    tx.execute("UPDATE approvals SET state = state WHERE id = ?1 AND state <> 'spent'", params![id])?;
    let Some(Approval { state, origin, ttl, .. }) = load(tx, id)? else {
        return Ok(Err(DecisionError::NoSuchApproval));
    };
    match (state, decision) {
        (ApprovalState::Pending, Decision::Grant) if origin.is_by(&decider.name) => {
            return Ok(Err(DecisionError::OwnRequest));
        }
        (ApprovalState::Pending, _) | (ApprovalState::Granted, Decision::Deny) => {}
        _ => return Ok(Err(DecisionError::Closed(state))),
    }
    tx.execute(
        "UPDATE approvals SET state = ?2, expires = ?3, decided_by = ?4, reason = ?5, decided_by_name = ?6
            WHERE id = ?1",
        params![id, decision.as_str(), tx.now + ttl, &decider.name, &decider.reason, &decider.shown_as],
    )?;
    history::add(tx, id, decision.into(), decider)?;
    let record = origin.describe(decider.record(decision.as_str()));
    tx.audit_decision(Record { approval_id: Some(&id.to_string()), ..record }).map(Ok)
}

fn load(tx: &mut Transaction<'_>, id: ApprovalId) -> Result<Option<Approval>, Fault> {
    tx.first(select_approvals!("WHERE id = ?1"), params![id], reader(tx.now))
}

fn reader(now: Moment) -> impl Fn(&mut Row) -> Result<Approval, Fault> {
    move |row| {
        let (id, state, expires): (ApprovalId, _, Moment) = (row.take()?, row.parse()?, row.take()?);
        let lapsed = expires <= now && matches!(state, ApprovalState::Pending | ApprovalState::Granted);
        Ok(Approval {
            id,
            state: if lapsed { ApprovalState::Expired } else { state },
            opened: Moment::of_id(id).timestamp(),
            expires: expires.timestamp(),
            ttl: Duration::from_micros(row.take()?),
            decided_by: row.take()?,
            decided_by_name: row.take()?,
            reason: row.take()?,
            cause: row.take::<Option<String>>()?.and_then(|cause| cause.parse().ok()),
            origin: Origin::read(row)?,
        })
    }
}
