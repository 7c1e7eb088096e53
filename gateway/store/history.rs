//! Who decided what, when and why. Each entry is written in the transaction of its decision.

use std::fmt;

use jiff::Timestamp;
use serde::Serialize;

use super::{
    ApprovalId, CallId, Decider, EntryId, Result, Store,
    backend::{Row, params},
    change::{Change, steps},
    error::Fault,
    id::Moment,
    origin::full_name,
    transaction::Transaction,
};
use crate::model::{ItemPattern, Party, text, words};

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct HistoryEntry {
    #[serde(skip)]
    pub id: EntryId,
    pub time: Timestamp,
    pub outcome: Act,
    pub by: String,
    /// Set where `by` is a subject.
    pub by_name: Option<String>,
    pub reason: Option<String>,
    /// A reason to suspend that has not been lifted.
    #[serde(skip)]
    pub is_in_force: bool,
}

words! {
    pub enum Act {
        Granted = "granted",
        Denied = "denied",
        Withdrawn = "withdrawn",
        Spent = "spent",
        Done = "done",
        NotDone = "not-done",
        Trusted = "trusted",
        TrustEnded = "trust_ended",
        Suspended = "suspended",
        Resumed = "resumed",
    }
}

/// What can be suspended, as the history names it.
#[derive(Debug, Clone)]
pub struct Target(pub(super) String);

steps! {
    run insert_entry(
        id: i64, about: i64, outcome: &str, decider: &str, shown_as: &Option<String>, reason: &Option<String>,
    ) = "INSERT INTO history VALUES (:id, :about, NULL, 0, :outcome, :decider, :shown_as, :reason)";
    pub(super) run delete_entry(id: EntryId) = "DELETE FROM history WHERE id = :id";
}

macro_rules! select_entries {
    ($filter:literal) => {
        concat!(
            "SELECT id, outcome, decided_by, decided_by_name, reason, in_force FROM history WHERE ",
            $filter,
            " ORDER BY id"
        )
    };
}

impl Store {
    /// Of an approval, a call or a trust, oldest first.
    pub async fn history(&self, about: impl Into<i64>) -> Result<Vec<HistoryEntry>> {
        let (sql, about) = (select_entries!("about = ?1"), about.into());
        let mut entries = self.worker.read(move |tx| tx.all(sql, params![about], read)).await?;
        if entries.iter().any(|entry| entry.outcome == Act::Granted) {
            let denials = entries.iter_mut().filter(|entry| entry.outcome == Act::Denied);
            denials.for_each(|denial| denial.outcome = Act::Withdrawn);
        }
        Ok(entries)
    }

    /// Oldest first.
    pub async fn suspension_history(&self, target: impl Into<Target>) -> Result<Vec<HistoryEntry>> {
        let target = target.into();
        self.worker.read(move |tx| of_target(tx, &target)).await
    }

    /// Why it is suspended now, oldest first.
    pub async fn suspension_reasons(&self, target: impl Into<Target>) -> Result<Vec<HistoryEntry>> {
        let mut entries = self.suspension_history(target).await?;
        entries.retain(|entry| entry.is_in_force);
        Ok(entries)
    }
}

impl HistoryEntry {
    /// For people to read.
    pub fn decider(&self) -> String {
        full_name(&self.by, self.by_name.as_deref())
    }

    pub fn is_by(&self, decider: &Decider) -> bool {
        self.by == decider.name
    }

    /// The call that spent a grant.
    pub fn call(&self) -> Option<CallId> {
        (self.outcome == Act::Spent).then_some(CallId(self.id.0))
    }

    /// `Denied by you at 2026-01-05 09:30:00 UTC: wrong payee`
    pub fn told_to(&self, reader: &Decider) -> String {
        if self.is_by(reader) { self.sentence("you") } else { self.to_string() }
    }

    fn sentence(&self, by: &str) -> String {
        let ending = self.reason.as_ref().map_or(".".into(), |reason| format!(": {reason}"));
        format!("{} by {by} at {}{ending}", self.outcome.label(), self.time.strftime("%F %T UTC"))
    }
}

impl fmt::Display for HistoryEntry {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.sentence(&self.decider()))
    }
}

impl Act {
    /// Goes before `by NAME`.
    pub fn label(self) -> &'static str {
        match self {
            Self::Granted => "Granted",
            Self::Denied => "Denied",
            Self::Withdrawn => "Withdrawn",
            Self::Spent => "Spent",
            Self::Done => "Resolved as done",
            Self::NotDone => "Resolved as not done",
            Self::Trusted => "Destinations trusted",
            Self::TrustEnded => "Ended",
            Self::Suspended => "Suspended",
            Self::Resumed => "Resumed",
        }
    }
}

impl From<&ItemPattern> for Target {
    fn from(pattern: &ItemPattern) -> Self {
        Self(pattern.to_string())
    }
}

/// No upstream's name has a space in it, so these are no item's.
impl From<&Party> for Target {
    fn from(party: &Party) -> Self {
        Self(match party {
            Party::Person(name) => format!("person {}", text::lower_name(name)),
            Party::Caller(name) => format!("caller {name}"),
        })
    }
}

pub(super) fn add(
    tx: &mut Transaction<'_>,
    about: impl Into<i64>,
    act: Act,
    Decider { name, shown_as, reason }: &Decider,
) -> Result<(), Fault> {
    let (sql, about) = ("SELECT id FROM history WHERE about = ?1 ORDER BY id DESC LIMIT 1", about.into());
    let last = tx.first(sql, params![about], Row::take)?;
    let (sql, id) = ("INSERT INTO history VALUES (?1, ?2, NULL, 0, ?3, ?4, ?5, ?6)", tx.new_id_after(last));
    tx.execute(sql, params![id, about, act.as_str(), name, shown_as, reason])
}

/// For [`Act::Suspended`] and [`Act::Resumed`]. The latter lifts every reason.
pub(super) fn add_switch(
    tx: &mut Transaction<'_>,
    Target(target): &Target,
    act: Act,
    Decider { name, shown_as, reason }: &Decider,
) -> Result<(), Fault> {
    if act == Act::Resumed {
        tx.execute("UPDATE history SET in_force = 0 WHERE target = ?1", params![target])?;
    }
    // Forms tell by its id whether they were shown an entry.
    let sql = "SELECT id FROM history WHERE target = ?1 ORDER BY id DESC LIMIT 1";
    let last = tx.first(sql, params![target], Row::take)?;
    let (sql, id) = ("INSERT INTO history VALUES (?1, NULL, ?2, ?3, ?4, ?5, ?6, ?7)", tx.new_id_after(last));
    tx.execute(sql, params![id, target, act == Act::Suspended, act.as_str(), name, shown_as, reason])
}

pub(super) fn add_resolution(
    change: &mut Change<'_>,
    call: CallId,
    act: Act,
    Decider { name, shown_as, reason }: &Decider,
) -> Result<(), Fault> {
    let id = change.new_id();
    insert_entry(change, id, call.into(), act.as_str(), name, shown_as, reason)
}

pub(super) fn add_spending(
    change: &mut Change<'_>,
    approval: ApprovalId,
    call: CallId,
    caller: &str,
) -> Result<(), Fault> {
    insert_entry(change, call.into(), approval.into(), Act::Spent.as_str(), caller, &None, &None)
}

pub(super) fn of_target(tx: &mut Transaction<'_>, target: &Target) -> Result<Vec<HistoryEntry>, Fault> {
    tx.all(select_entries!("target = ?1"), params![&target.0], read)
}

/// Those from before `old` that are about nothing that is still there.
pub(super) fn expired(tx: &mut Transaction<'_>, old: Moment, limit: usize) -> Result<Vec<EntryId>, Fault> {
    let sql = "SELECT id FROM history WHERE id < ?1 AND in_force = 0
        AND NOT EXISTS (SELECT 1 FROM approvals WHERE approvals.id = about)
        AND NOT EXISTS (SELECT 1 FROM calls WHERE calls.id = about) ORDER BY id LIMIT ?2";
    tx.all(sql, params![old.first_id(), limit], Row::take)
}

fn read(row: &mut Row) -> Result<HistoryEntry, Fault> {
    let id: EntryId = row.take()?;
    Ok(HistoryEntry {
        id,
        time: Moment::of_id(id).timestamp(),
        outcome: row.parse()?,
        by: row.take()?,
        by_name: row.take()?,
        reason: row.take()?,
        is_in_force: row.take()?,
    })
}
