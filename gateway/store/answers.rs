//! The results that are kept for repeats, and how many bytes they take.

use bytes::Bytes;

use super::{
    CallId, Ledger, Result,
    backend::{Row, params},
    change::{Change, steps},
    encryption::Body,
    error::Fault,
    transaction::Transaction,
};
use crate::model::Digest;

/// One row of `answers`.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Stored {
    pub id: i64,
    pub bytes: i64,
}

steps! {
    /// With no slot, no repeat can ask for it.
    require insert_answer(id: i64, call: CallId, body: &[u8]) =
        "INSERT INTO answers SELECT :id, id, :body FROM calls WHERE id = :call AND length(slot) > 0";
    require delete_answer(id: i64) =
        "DELETE FROM answers WHERE id = (SELECT id FROM answers WHERE id = :id FOR UPDATE SKIP LOCKED)";
    run count_bytes(tag: i64, bytes: i64) =
        "INSERT INTO answer_bytes AS total VALUES (:tag, :bytes)
        ON CONFLICT (tag) DO UPDATE SET bytes = total.bytes + :bytes";
}

macro_rules! select_answer {
    ($columns:literal) => {
        concat!(
            "SELECT ",
            $columns,
            " FROM calls JOIN answers ON answers.id = answer AND call_id = calls.id WHERE calls.id = ?1"
        )
    };
}

impl Ledger {
    /// The result of a call that ran. `None` if it was evicted, no key opens it, or an operator resolved the
    /// call as done.
    pub async fn answer(&self, call: CallId) -> Result<Option<Bytes>> {
        match self
            .worker
            .read_for(replays(), move |tx| tx.first(select_answer!("body"), params![call], Row::take))
            .await?
        {
            Some(stored) => self.worker.encryption.decrypt(Body::ResultOf(call), stored),
            None => Ok(None),
        }
    }

    /// How many bytes [`Self::answer`] would read.
    pub async fn answer_size(&self, call: CallId) -> Result<usize> {
        let sql = select_answer!("CAST(length(body) AS BIGINT)");
        let size: Option<u64> =
            self.worker.read_for(replays(), move |tx| tx.first(sql, params![call], Row::take)).await?;
        Ok(size.map_or(0, |size| size as usize))
    }

    /// Whether the answer was an error or a question. That outlasts the answer itself.
    pub async fn has_failed(&self, call: CallId) -> Result<bool> {
        let sql = "SELECT has_failed FROM calls WHERE id = ?1";
        Ok(self
            .worker
            .read_for(replays(), move |tx| tx.first(sql, params![call], Row::take))
            .await?
            .unwrap_or(false))
    }
}

/// Their reads share one turn in the pool.
fn replays() -> Digest {
    Digest::of(b"replays")
}

/// It may stop the change, so it goes last.
pub(super) fn keep(change: &mut Change<'_>, id: i64, call: CallId, body: &[u8]) -> Result<(), Fault> {
    insert_answer(change, id, call, body)?;
    count_bytes(change, change.clock.tag, body.len().try_into().unwrap_or(i64::MAX))
}

impl Stored {
    /// Stops the change if it is gone already.
    pub fn delete(self, change: &mut Change<'_>) -> Result<(), Fault> {
        delete_answer(change, self.id)?;
        count_bytes(change, change.clock.tag, -self.bytes)
    }
}

/// The oldest answers, as many as must go besides those that are `going` for the rest to be within the quota.
pub(super) fn over_quota(
    tx: &mut Transaction<'_>,
    going: &foldhash::HashSet<Stored>,
    quota: i64,
    limit: usize,
) -> Result<Vec<Stored>, Fault> {
    let allowed = quota.saturating_add(going.iter().map(|answer| answer.bytes).sum());
    let total = "SELECT CAST(sum(bytes) AS BIGINT) FROM answer_bytes";
    if tx.first(total, &[], Row::take::<Option<i64>>)?.flatten() <= Some(allowed) {
        return Ok(Vec::new());
    }
    // One statement, so that the total is that of these very answers.
    let sql = "SELECT id, CAST(length(body) AS BIGINT), (SELECT CAST(sum(bytes) AS BIGINT) FROM answer_bytes)
        FROM answers ORDER BY id LIMIT ?1";
    let read = |row: &mut Row| Ok((Stored { id: row.take()?, bytes: row.take()? }, row.take::<i64>()?));
    let (mut evicted, mut freed) = (Vec::new(), 0);
    for (answer, total) in tx.all(sql, params![limit], read)? {
        if total - freed > allowed && !going.contains(&answer) {
            freed += answer.bytes;
            evicted.push(answer);
        }
    }
    Ok(evicted)
}
