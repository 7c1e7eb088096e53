//! The ledger as operators see it: listing calls, and resolving those whose outcome is unknown.

use bytes::Bytes;
use jiff::Timestamp;
use serde::Serialize;

use super::{
    Act, ApprovalId, CallId, Decider, Origin, Result, Store, Window,
    backend::{Row, params},
    budgets,
    change::{Change, steps},
    encryption::Body,
    error::Fault,
    history,
    holders::Status,
    id::Moment,
    transaction::Transaction,
    worker::Attempt,
};
use crate::{model::words, record::Record};

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Call {
    pub id: CallId,
    pub state: CallState,
    pub started: Timestamp,
    pub key: Option<String>,
    /// The grant that it spent.
    pub approval: Option<ApprovalId>,
    #[serde(flatten)]
    pub origin: Origin,
}

words! {
    pub enum CallState {
        Running = "running",
        Unknown = "unknown",
        Done = "done",
        /// By an operator's word.
        NotDone = "not-done",
        Unsent = "unsent",
    }
}

words! {
    pub enum Resolution {
        Done = "done",
        NotDone = "not-done",
    }
}

impl From<Resolution> for Act {
    fn from(resolution: Resolution) -> Self {
        match resolution {
            Resolution::Done => Self::Done,
            Resolution::NotDone => Self::NotDone,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ResolutionError {
    NoSuchCall,
    NotUnknown(CallState),
}

steps! {
    require mark_resolved(call: CallId, state: &str, never: Moment) =
        "UPDATE calls SET state = :state, ended = :now, arguments = NULL,
            held_until = CASE WHEN :state = 'not-done' THEN 0 WHEN keyed = 1 THEN :now + hold ELSE :never END
        WHERE id = :call AND (state = 'unknown' OR (state = 'running' AND held_until <= :now))";
    run grant_again(call: CallId) =
        "UPDATE approvals SET state = 'granted'
        WHERE id = (SELECT approval FROM calls WHERE id = :call) AND state = 'spent'";
}

macro_rules! select_calls {
    ($rest:literal) => {
        concat!(
            "SELECT id, state, held_until, idempotency_key, approval,
                caller, subject, tenant, item, version, pin, args_hash, action, person, group_names, names, issuer
                FROM calls ",
            $rest
        )
    };
}

impl Store {
    /// The newest calls that are running or unknown, or with `all` the newest of any state.
    pub async fn calls(&self, all: bool, limit: usize) -> Result<Vec<Call>> {
        let sql = match all {
            true => select_calls!("ORDER BY id DESC LIMIT ?1"),
            false => select_calls!("WHERE state = 'running' OR state = 'unknown' ORDER BY id DESC LIMIT ?1"),
        };
        self.worker.read(move |tx| tx.all(sql, params![limit], reader(tx.now))).await
    }

    pub async fn unknown_calls(&self, Window { tenant, before, limit }: Window) -> Result<Vec<Call>> {
        let sql = select_calls!(
            "WHERE (state = 'running' OR state = 'unknown') AND (state = 'unknown' OR held_until <= ?1)
                AND (?2 IS NULL OR tenant = ?2) AND id + 0 < ?3 ORDER BY id DESC LIMIT ?4"
        );
        self.worker.read(move |tx| tx.all(sql, params![tx.now, &tenant, before, limit], reader(tx.now))).await
    }

    pub async fn call_without_arguments(&self, id: CallId) -> Result<Option<Call>> {
        self.worker.read(move |tx| load(tx, id)).await
    }

    /// One call. Its arguments are kept while its outcome is open, and with its approval.
    pub async fn call(&self, id: CallId) -> Result<Option<(Call, Option<Bytes>)>> {
        let sql = "SELECT coalesce(arguments, (SELECT arguments FROM approvals WHERE approvals.id = calls.approval))
            FROM calls WHERE id = ?1";
        let find = move |tx: &mut Transaction<'_>| {
            let arguments = tx.first(sql, params![id], Row::take)?.flatten();
            Ok(load(tx, id)?.map(|call| (call, arguments)))
        };
        let Some((call, stored)) = self.worker.read(find).await? else { return Ok(None) };
        let decrypt = |stored| self.worker.encryption.decrypt(Body::Arguments, stored);
        Ok(Some((call, stored.map(decrypt).transpose()?.flatten())))
    }

    /// The newest calls that the same principal made to the same item with the same arguments,
    /// under any key.
    pub async fn calls_like(&self, origin: Origin, limit: usize) -> Result<Vec<Call>> {
        let sql = select_calls!(
            "WHERE action = ?1 AND item = ?2 AND caller = ?3 AND subject IS NOT DISTINCT FROM ?4
                AND tenant IS NOT DISTINCT FROM ?5 AND state <> 'unsent' ORDER BY id DESC LIMIT ?6"
        );
        let (item, Origin { action, caller, subject, tenant, .. }) = (origin.item.to_string(), origin);
        let find = move |tx: &mut Transaction<'_>| {
            tx.all(sql, params![&action, &item, &caller, &subject, &tenant, limit], reader(tx.now))
        };
        self.worker.read(find).await
    }

    /// After `not-done` one more may run, under the same approval if that has not expired.
    pub async fn resolve(
        &self,
        call: CallId,
        resolution: Resolution,
        decider: Decider,
    ) -> Result<Result<(), ResolutionError>> {
        let Some(Call { origin, .. }) = self.call_without_arguments(call).await? else {
            return Ok(Err(ResolutionError::NoSuchCall));
        };
        let resolve = move |change: &mut Change<'_>| {
            mark_resolved(change, call, resolution.as_str(), Moment::NEVER)?;
            if resolution == Resolution::NotDone {
                grant_again(change, call)?;
                budgets::give_back(change, call)?;
            }
            history::add_resolution(change, call, resolution.into(), &decider)?;
            let record = origin.describe(decider.record(resolution.as_str()));
            change.audit_decision(Record { call_id: Some(&call.to_string()), ..record })
        };
        if let Attempt::Applied(()) = self.worker.change(resolve).await? {
            return Ok(Ok(()));
        }
        let found = self.call_without_arguments(call).await?;
        Ok(Err(found.map_or(ResolutionError::NoSuchCall, |call| ResolutionError::NotUnknown(call.state))))
    }
}

/// Those whose lease has run out, and that no sweep has marked yet.
pub(super) fn abandoned(tx: &mut Transaction<'_>, limit: usize) -> Result<Vec<Call>, Fault> {
    let sql = select_calls!("WHERE state = 'running' AND held_until <= ?1 ORDER BY id LIMIT ?2");
    tx.all(sql, params![tx.now, limit], reader(tx.now))
}

fn load(tx: &mut Transaction<'_>, call: CallId) -> Result<Option<Call>, Fault> {
    tx.first(select_calls!("WHERE id = ?1"), params![call], reader(tx.now))
}

fn reader(now: Moment) -> impl Fn(&mut Row) -> Result<Call, Fault> {
    move |row| {
        let id: CallId = row.take()?;
        let state = Status::read(row)?.state_at(now);
        let (key, approval) = (row.take()?, row.take()?);
        Ok(Call { id, state, started: id.started(), key, approval, origin: Origin::read(row)? })
    }
}
