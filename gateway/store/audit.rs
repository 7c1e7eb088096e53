//! The outbox, where an audit record is committed together with what it describes, and the table
//! behind the `store` audit sink.

use bytes::Bytes;

use super::{
    RecordId, Result, Store,
    backend::{Row, params},
    change::{Change, steps},
    error::Fault,
    id::Moment,
    permit::LEASE,
    transaction::Transaction,
};
use crate::record::{Encoded, Record};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct OutboxRecord {
    /// Tells the copies apart from the records, should a crash make two processes log this one.
    pub id: RecordId,
    pub json: Bytes,
}

steps! {
    run put_in_outbox(id: i64, holder: i64, held_until: Moment, record: &[u8]) =
        "INSERT INTO outbox VALUES (:id, :holder, :held_until, :record)";
    require take_over(id: RecordId, holder: i64, held_until: Moment) =
        "UPDATE outbox SET holder = :holder, held_until = :held_until WHERE id = (SELECT id FROM outbox
            WHERE id = :id AND (holder = :holder OR held_until <= :now) FOR UPDATE SKIP LOCKED)";
    run take_out(id: RecordId) = "DELETE FROM outbox WHERE id = :id";
    run append_line(chain: &str, seq: u64, line: &[u8]) =
        "INSERT INTO audit_lines VALUES (:chain, :seq, :line) ON CONFLICT DO NOTHING";
}

impl Store {
    /// The oldest records that are this process's to log: its own, operators', and those that another
    /// process has sat on for too long. They come again until they are acknowledged.
    pub async fn outbox(&self, limit: usize) -> Result<Vec<OutboxRecord>> {
        let due = self.worker.read(move |tx| due(tx, limit)).await?;
        let unheld = due.iter().filter(|(_, is_held)| !is_held).map(|(record, _)| record.id).collect();
        let take = |change: &mut Change<'_>, id: &RecordId| {
            take_over(change, *id, change.process, change.clock.now + LEASE)
        };
        let mut taken = self.worker.change_each(unheld, take).await?.into_iter();
        let own = due.into_iter().filter(|(_, is_held)| *is_held || taken.next() == Some(true));
        Ok(own.map(|(record, _)| record).collect())
    }

    /// Forgets records that are now durable in the log.
    pub async fn acknowledge(&self, ids: Vec<RecordId>) -> Result<()> {
        self.worker.change_each(ids, |change, id| take_out(change, *id)).await.map(drop)
    }

    /// Takes records that this process could not log, for any gateway to log.
    pub async fn keep_for_audit(&self, records: Vec<Bytes>) -> Result<()> {
        let keep = move |change: &mut Change<'_>| {
            records.iter().try_for_each(|record| change.put_in_outbox(record, Moment::PAST))
        };
        self.worker.change(keep).await.map(drop)
    }

    /// Records that no log has taken yet, whoever holds them.
    pub async fn pending_audit(&self, limit: usize) -> Result<Vec<OutboxRecord>> {
        let sql = "SELECT id, record FROM outbox ORDER BY id LIMIT ?1";
        self.worker.read(move |tx| tx.all(sql, params![limit], read)).await
    }

    /// A line that is already there stays as it is.
    pub async fn append_audit(&self, chain: &str, lines: Vec<(u64, Bytes)>) -> Result<()> {
        let chain = chain.to_owned();
        let append = move |change: &mut Change<'_>, (seq, line): &(u64, Bytes)| {
            append_line(change, &chain, *seq, line)
        };
        self.worker.change_each(lines, append).await.map(drop)
    }

    /// Deletes the beginning of a chain, up to and including this line.
    pub async fn delete_audit_lines(&self, chain: &str, last_seq: u64) -> Result<()> {
        let (sql, chain) = ("DELETE FROM audit_lines WHERE chain = ?1 AND seq <= ?2", chain.to_owned());
        self.worker.write(move |tx| tx.execute(sql, params![&chain, last_seq])).await
    }

    pub async fn audit_chains(&self) -> Result<Vec<String>> {
        // Hops from one chain to the next in the index; DISTINCT would read every line.
        let sql = "WITH RECURSIVE chains (name) AS (
                SELECT min(chain) FROM audit_lines
                UNION ALL SELECT (SELECT min(chain) FROM audit_lines WHERE chain > name) FROM chains WHERE name IS NOT NULL
            ) SELECT name FROM chains WHERE name IS NOT NULL";
        self.worker.read(move |tx| tx.all(sql, &[], Row::take)).await
    }

    pub async fn audit_lines(&self, chain: &str, from_seq: u64, limit: usize) -> Result<Vec<(u64, Bytes)>> {
        let sql = "SELECT seq, line FROM audit_lines WHERE chain = ?1 AND seq >= ?2 ORDER BY seq LIMIT ?3";
        let chain = chain.to_owned();
        let line = |row: &mut Row| Ok((row.take()?, row.take()?));
        self.worker.read(move |tx| tx.all(sql, params![&chain, from_seq, limit], line)).await
    }

    /// Newest first.
    pub async fn audit_lines_before(&self, chain: &str, seq: u64, limit: usize) -> Result<Vec<(u64, Bytes)>> {
        let sql =
            "SELECT seq, line FROM audit_lines WHERE chain = ?1 AND seq < ?2 ORDER BY seq DESC LIMIT ?3";
        let chain = chain.to_owned();
        let line = |row: &mut Row| Ok((row.take()?, row.take()?));
        self.worker.read(move |tx| tx.all(sql, params![&chain, seq, limit], line)).await
    }
}

impl Change<'_> {
    /// For this process to log, or for another if it dies first.
    pub(super) fn audit(&mut self, record: &Encoded) -> Result<(), Fault> {
        self.put_in_outbox(record.as_bytes(), self.clock.now + LEASE)
    }

    /// For any gateway to log: an operator's command keeps no log of its own.
    pub(super) fn audit_decision(&mut self, record: Record<'_>) -> Result<(), Fault> {
        self.put_in_outbox(dated(record, self.clock.now).as_bytes(), Moment::PAST)
    }

    fn put_in_outbox(&mut self, record: &[u8], held_until: Moment) -> Result<(), Fault> {
        let id = self.new_id();
        put_in_outbox(self, id, self.process, held_until, record)
    }
}

impl Transaction<'_> {
    /// As [`Change::audit_decision`].
    pub(super) fn audit_decision(&mut self, record: Record<'_>) -> Result<(), Fault> {
        let (id, record) = (self.new_id(), dated(record, self.now));
        self.execute(
            "INSERT INTO outbox VALUES (?1, ?2, 0, ?3)",
            params![id, self.process, record.as_bytes()],
        )
    }
}

/// One of the store's own records, dated by its clock.
pub(super) fn dated(record: Record<'_>, now: Moment) -> Encoded {
    Encoded::new(&Record { time: Some(now.timestamp()), ..record })
}

/// Each record comes with whether this process holds it already.
fn due(tx: &mut Transaction<'_>, limit: usize) -> Result<Vec<(OutboxRecord, bool)>, Fault> {
    let sql = "SELECT id, record, held_until FROM outbox WHERE holder = ?1 OR held_until <= ?2 ORDER BY id LIMIT ?3";
    let now = tx.now;
    tx.all(sql, params![tx.process, now, limit], |row| {
        Ok((read(row)?, row.take::<Moment>()? > now + LEASE / 2))
    })
}

fn read(row: &mut Row) -> Result<OutboxRecord, Fault> {
    Ok(OutboxRecord { id: row.take()?, json: row.take()? })
}
