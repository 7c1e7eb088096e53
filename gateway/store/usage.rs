//! Who called which version of what, how often, and when last.

use jiff::Timestamp;
use semver::Version;

use super::{
    Result, Store,
    backend::{Row, params},
    change::{Change, steps},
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

steps! {
    run add_calls(item: &str, caller: &str, version: &str, calls: u64, last: i64) =
        "INSERT INTO usage_counts AS counted VALUES (:item, :caller, :version, :calls, :last)
        ON CONFLICT (item, caller, version) DO UPDATE SET calls = counted.calls + :calls,
            last_call = CASE WHEN counted.last_call > :last THEN counted.last_call ELSE :last END";
}

impl Store {
    /// Adds to the counts that are there, all or none.
    pub async fn add_usage(&self, mut batch: Vec<Usage>) -> Result<()> {
        // Replicas that take rows in one order cannot deadlock.
        batch.sort_by(|a, b| (&a.item, &a.caller, &a.version).cmp(&(&b.item, &b.caller, &b.version)));
        let add = |change: &mut Change<'_>, batch: &Vec<Usage>| {
            batch.iter().try_for_each(|Usage { caller, item, version, count, last }| {
                add_calls(
                    change,
                    &item.to_string(),
                    caller,
                    &version.to_string(),
                    *count,
                    last.as_microsecond(),
                )
            })
        };
        self.worker.change_each(vec![batch], add).await.map(drop)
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
