//! The ledger as operators see it: listing calls, and resolving those whose outcome is unknown.

use jiff::Timestamp;
use serde::Serialize;

use super::{
    CallId, Decider, Origin, Result, Store,
    backend::{Row, params},
    entry::Tenure,
    error::Fault,
    id::Moment,
    outcome,
    record::Record,
    transaction::Transaction,
};
use crate::model::words;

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
            "SELECT id, state, held_until, hold, keyed, idempotency_key,
                caller, subject, tenant, item, version, pin, args_hash, action FROM calls ",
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

    /// The newest calls that the same principal made to the same item with the same arguments,
    /// under any key.
    pub async fn calls_like(&self, origin: Origin, limit: usize) -> Result<Vec<Call>> {
        let sql = select_calls!(
            "WHERE action = ?1 AND item = ?2 AND caller = ?3 AND subject IS NOT DISTINCT FROM ?4
                AND state <> 'unsent' ORDER BY id DESC LIMIT ?5"
        );
        let Origin { action, item, caller, subject, .. } = origin;
        self.worker
            .read(move |tx| tx.all(sql, params![&action, &item, &caller, &subject, limit], reader(tx.now)))
            .await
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
    let Some((tenure, origin)) = outcome::load(tx, call)? else {
        return Ok(Err(ResolutionError::NoSuchCall));
    };
    match (tenure.state_at(tx.now), resolution) {
        (CallState::Unknown, Resolution::Done) => {
            outcome::set_state(tx, call, CallState::Done, tx.now + tenure.hold)?
        }
        (CallState::Unknown, Resolution::NotDone) => outcome::free(tx, call, CallState::NotDone)?,
        (state, _) => return Ok(Err(ResolutionError::NotUnknown(state))),
    }
    let record = Record::decision(tx.now, resolution.as_str(), decider);
    tx.audit_decision(&record.about(&origin).with("call_id", call)).map(Ok)
}

fn reader(now: Moment) -> impl Fn(&mut Row) -> Result<Call, Fault> {
    move |row| {
        let id: CallId = row.take()?;
        let state = Tenure::read(row)?.state_at(now);
        Ok(Call {
            id,
            state,
            started: Moment::of_id(id).timestamp(),
            key: row.take()?,
            origin: Origin::read(row)?,
        })
    }
}
