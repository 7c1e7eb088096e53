//! Items and upstreams that an operator has withheld without a commit.

use jiff::Timestamp;
use serde::{Serialize, Serializer};

use super::{
    Act, Decider, EntryId, HistoryEntry, Result, Store, Target,
    backend::{Row, params},
    error::Fault,
    history,
    id::Moment,
    transaction::Transaction,
};
use crate::{
    model::{Digest, ItemPattern},
    record::Record,
};

/// With its first reason. [`Store::suspension_reasons`] has them all.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Suspension {
    #[serde(rename = "item", serialize_with = "as_text")]
    pub pattern: ItemPattern,
    pub by: String,
    pub reason: Option<String>,
    pub since: Timestamp,
}

/// What came of suspending or resuming.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Switched {
    Done,
    /// It was suspended already, and now has one more reason.
    ReasonAdded,
    /// The decider has done just this before, and it stands.
    Repeated(HistoryEntry),
    /// Nothing was changed, because of this later decision, which the decider had not seen.
    Overtaken(HistoryEntry),
    /// There was nothing to resume. With who last did, if that is remembered.
    NotSuspended(Option<HistoryEntry>),
}

impl Store {
    /// One read of a small table, cheap enough to poll.
    pub async fn suspensions(&self) -> Result<Vec<Suspension>> {
        let sql = "SELECT pattern, suspended_by, reason, since FROM suspensions ORDER BY since, pattern";
        let read = |row: &mut Row| {
            Ok(Suspension {
                pattern: row.parse()?,
                by: row.take()?,
                reason: row.take()?,
                since: row.take::<Moment>()?.timestamp(),
            })
        };
        self.worker.read(move |tx| tx.all(sql, &[], read)).await
    }

    /// `seen` is the latest entry of its history that the decider was shown, if they were shown any.
    pub async fn suspend(
        &self,
        pattern: &ItemPattern,
        decider: Decider,
        seen: Option<EntryId>,
    ) -> Result<Switched> {
        let sql = "INSERT INTO suspensions VALUES (?1, ?2, ?3, ?4) ON CONFLICT DO NOTHING RETURNING pattern";
        let pattern = pattern.clone();
        let suspend = move |tx: &mut Transaction<'_>| {
            let record = Record { items: Some(&pattern), ..decider.record("suspended") };
            switch(tx, &Target::from(&pattern), Act::Suspended, Some(record), &decider, seen, |tx| {
                let name = pattern.to_string();
                Ok(tx
                    .first(sql, params![&name, &decider.name, &decider.reason, tx.now], |_| Ok(()))?
                    .is_some())
            })
        };
        self.worker.write(suspend).await
    }

    /// Lifts exactly this pattern, with all its reasons. `seen` is as for [`Self::suspend`].
    pub async fn resume(
        &self,
        pattern: &ItemPattern,
        decider: Decider,
        seen: Option<EntryId>,
    ) -> Result<Switched> {
        let (sql, pattern) =
            ("DELETE FROM suspensions WHERE pattern = ?1 RETURNING pattern", pattern.clone());
        let resume = move |tx: &mut Transaction<'_>| {
            let record = Record { items: Some(&pattern), ..decider.record("resumed") };
            switch(tx, &Target::from(&pattern), Act::Resumed, Some(record), &decider, seen, |tx| {
                Ok(tx.first(sql, params![&pattern.to_string()], |_| Ok(()))?.is_some())
            })
        };
        self.worker.write(resume).await
    }
}

/// Suspends or resumes. `apply` writes the suspension itself, and says whether that changed it. Without a `record`
/// for the audit log, `apply` also writes that.
pub(super) fn switch(
    tx: &mut Transaction<'_>,
    target: &Target,
    act: Act,
    record: Option<Record<'_>>,
    decider: &Decider,
    seen: Option<EntryId>,
    apply: impl FnOnce(&mut Transaction<'_>) -> Result<bool, Fault>,
) -> Result<Switched, Fault> {
    tx.lock(Digest::of_parts(["suspension", &target.0]))?;
    let past = history::of_target(tx, target)?;
    let is_same = |it: &&HistoryEntry| it.outcome == act && it.is_by(decider) && it.reason == decider.reason;
    let unseen = || past.iter().filter(|it| seen.is_some_and(|seen| it.id > seen));
    // A form that is sent again must not undo what others have done since, and nobody lifts a reason unread.
    let own = unseen().find(is_same);
    let contrary = match act {
        Act::Resumed => unseen().rfind(|it| it.is_in_force),
        _ => past.last().filter(|last| own.is_some() && last.outcome == Act::Resumed),
    };
    if let Some(later) = contrary {
        return Ok(Switched::Overtaken(later.clone()));
    }
    let switched = match (apply(tx)?, act) {
        (true, _) => Switched::Done,
        (false, Act::Resumed) => {
            let resumed = own.or(past.last()).cloned();
            return Ok(match resumed {
                Some(own) if own.is_by(decider) => Switched::Repeated(own),
                other => Switched::NotSuspended(other),
            });
        }
        (false, _) => match past.iter().filter(|it| it.is_in_force).find(is_same) {
            Some(own) => return Ok(Switched::Repeated(own.clone())),
            None => Switched::ReasonAdded,
        },
    };
    history::add_switch(tx, target, act, decider)?;
    record.map_or(Ok(()), |record| tx.audit_decision(record))?;
    Ok(switched)
}

fn as_text<S: Serializer>(pattern: &ItemPattern, out: S) -> Result<S::Ok, S::Error> {
    out.collect_str(pattern)
}
