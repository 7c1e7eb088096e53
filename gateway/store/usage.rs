//! Who called which version of what, how often, and when last.

use jiff::Timestamp;
use semver::Version;

use super::{
    Result, Store,
    backend::{Row, params},
    error::Fault,
    id::Moment,
    transaction::Transaction,
};
use crate::model::ItemId;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Usage {
    pub caller: String,
    pub item: ItemId,
    pub version: Version,
    pub count: u64,
    pub last: Timestamp,
}

impl Store {
    /// Adds to the counts that are there.
    pub async fn add_usage(&self, batch: Vec<Usage>) -> Result<()> {
        let sql = "INSERT INTO usage_counts AS old VALUES (?1, ?2, ?3, ?4, ?5)
            ON CONFLICT (item, caller, version) DO UPDATE SET
                calls = old.calls + ?4,
                last_call = CASE WHEN old.last_call > ?5 THEN old.last_call ELSE ?5 END";
        let add = move |tx: &mut Transaction<'_>| {
            batch.iter().try_for_each(|Usage { caller, item, version, count, last }| {
                tx.execute(
                    sql,
                    params![&item.to_string(), caller, &version.to_string(), *count, last.as_microsecond()],
                )
            })
        };
        self.worker.write(add).await
    }

    pub async fn usage(&self) -> Result<Vec<Usage>> {
        let sql =
            "SELECT caller, item, version, calls, last_call FROM usage_counts ORDER BY item, caller, version";
        self.worker.read(move |tx| tx.all(sql, &[], read)).await
    }

    pub async fn usage_of(&self, items: Vec<ItemId>) -> Result<Vec<Usage>> {
        let sql = "SELECT caller, item, version, calls, last_call FROM usage_counts WHERE item = ?1";
        let gather = move |tx: &mut Transaction<'_>| {
            let mut usage = Vec::new();
            for item in &items {
                usage.extend(tx.all(sql, params![&item.to_string()], read)?);
            }
            Ok(usage)
        };
        self.worker.read(gather).await
    }
}

fn read(row: &mut Row) -> Result<Usage, Fault> {
    Ok(Usage {
        caller: row.take()?,
        item: row.parse()?,
        version: row.parse()?,
        count: row.take()?,
        last: row.take::<Moment>()?.timestamp(),
    })
}
