//! The ledger as operators see it: listing calls, and resolving those whose outcome is unknown.

use bytes::Bytes;
use jiff::Timestamp;
use serde::Serialize;

use super::{
    CallId, Decider, Origin, Result, Store,
    backend::{Row, params},
    encryption::Body,
    entry::Status,
    error::Fault,
    id::Moment,
    outcome,
    transaction::Transaction,
};
use crate::{model::words, record::Record};

const SCAN_STEP: usize = 5_000;

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Call {
    pub id: CallId,
    pub state: CallState,
    pub started: Timestamp,
    pub key: Option<String>,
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

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ResolutionError {
    NoSuchCall,
    NotUnknown(CallState),
}

macro_rules! select_calls {
    ($rest:literal) => {
        concat!(
            "SELECT id, state, held_until, idempotency_key,
                caller, subject, tenant, item, version, pin, args_hash, action, person, group_names FROM calls ",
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

    /// The newest calls whose outcome is unknown, of one tenant's callers if one is named.
    pub async fn unknown_calls(&self, tenant: Option<String>, limit: usize) -> Result<Vec<Call>> {
        let sql = select_calls!(
            "WHERE (state = 'running' OR state = 'unknown') AND (state = 'unknown' OR held_until <= ?1)
                AND (?2 IS NULL OR tenant = ?2) ORDER BY id DESC LIMIT ?3"
        );
        self.worker.read(move |tx| tx.all(sql, params![tx.now, &tenant, limit], reader(tx.now))).await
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
            "WHERE id > ?1 AND id <= ?2 AND action = ?3 AND item = ?4 AND caller = ?5
                AND subject IS NOT DISTINCT FROM ?6 AND tenant IS NOT DISTINCT FROM ?7
                AND state <> 'unsent' ORDER BY id DESC LIMIT ?8"
        );
        let (mut found, mut newest) = (Vec::new(), i64::MAX);
        // No index leads to them, so the ledger is read a step at a time, and calls go ahead in between.
        while newest > 0 && found.len() < limit {
            let (Origin { action, item, caller, subject, tenant, .. }, wanted) =
                (origin.clone(), limit - found.len());
            let item = item.to_string();
            let step = move |tx: &mut Transaction<'_>| {
                let below = "SELECT id FROM calls WHERE id <= ?1 ORDER BY id DESC LIMIT 1 OFFSET ?2";
                let rest: i64 = tx.first(below, params![newest, SCAN_STEP], Row::take)?.unwrap_or(0);
                let params = params![rest, newest, &action, &item, &caller, &subject, &tenant, wanted];
                Ok((tx.all(sql, params, reader(tx.now))?, rest))
            };
            let (calls, rest) = self.worker.read(step).await?;
            found.extend(calls);
            newest = rest;
        }
        Ok(found)
    }

    pub async fn resolve(
        &self,
        call: CallId,
        resolution: Resolution,
        decider: Decider,
    ) -> Result<Result<(), ResolutionError>> {
        self.worker.write(move |tx| resolve(tx, call, resolution, &decider)).await
    }
}

pub(super) fn load(tx: &mut Transaction<'_>, call: CallId) -> Result<Option<Call>, Fault> {
    tx.first(select_calls!("WHERE id = ?1"), params![call], reader(tx.now))
}

fn resolve(
    tx: &mut Transaction<'_>,
    call: CallId,
    resolution: Resolution,
    decider: &Decider,
) -> Result<Result<(), ResolutionError>, Fault> {
    let Some(stored) = outcome::load(tx, call)? else {
        return Ok(Err(ResolutionError::NoSuchCall));
    };
    match (stored.status.state_at(tx.now), resolution) {
        (CallState::Unknown, Resolution::Done) => {
            outcome::end(tx, call, CallState::Done, stored.held_when_done(tx.now))?
        }
        (CallState::Unknown, Resolution::NotDone) => outcome::free(tx, call, CallState::NotDone)?,
        (state, _) => return Ok(Err(ResolutionError::NotUnknown(state))),
    }
    let origin = outcome::origin(tx, call)?;
    let record = origin.describe(decider.record(resolution.as_str()));
    tx.audit_decision(Record { call_id: Some(&call.to_string()), ..record }).map(Ok)
}

fn reader(now: Moment) -> impl Fn(&mut Row) -> Result<Call, Fault> {
    move |row| {
        let id: CallId = row.take()?;
        let state = Status::read(row)?.state_at(now);
        Ok(Call { id, state, started: id.started(), key: row.take()?, origin: Origin::read(row)? })
    }
}
