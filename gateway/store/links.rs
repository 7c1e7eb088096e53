//! Which principal was given a link to which resource, and by what. Only a hash of each URI is kept.

use std::time::Duration;

use super::{
    Result, Store,
    backend::{Row, params},
    change::{Change, steps},
    id::Moment,
};
use crate::model::{Digest, ItemId};

const LIFETIME: Duration = Duration::from_hours(1);
/// Beyond it, those of the principal's oldest results go.
const MAX_LINKS_EACH: usize = 5_000;

steps! {
    run expire_links(count: usize) =
        "DELETE FROM links WHERE (principal, uri_hash) IN
            (SELECT principal, uri_hash FROM links WHERE expires <= :now LIMIT :count FOR UPDATE SKIP LOCKED)";
    run add_link(principal: &Digest, uri_hash: &Digest, item: &str, expires: Moment) =
        "INSERT INTO links VALUES (:principal, :uri_hash, :item, :expires)
        ON CONFLICT (principal, uri_hash) DO UPDATE SET item = :item, expires = :expires";
    run trim_links(principal: &Digest, most: usize) =
        "DELETE FROM links WHERE principal = :principal AND uri_hash IN
            (SELECT uri_hash FROM links WHERE principal = :principal ORDER BY expires DESC LIMIT :most OFFSET :most)";
}

impl Store {
    /// A link that the principal already has now counts as this item's.
    pub async fn add_links(
        &self,
        principal: Digest,
        item: &ItemId,
        mut uri_hashes: Vec<Digest>,
    ) -> Result<()> {
        // Replicas that take rows in one order cannot deadlock.
        uri_hashes.sort_by_key(|hash| *hash.as_bytes());
        let item = item.to_string();
        let add = move |change: &mut Change<'_>, uri_hashes: &Vec<Digest>| {
            for uri_hash in uri_hashes {
                add_link(change, &principal, uri_hash, &item, change.clock.now + LIFETIME)?;
            }
            trim_links(change, &principal, MAX_LINKS_EACH)?;
            // It deletes more than one call adds, and never so much that it holds up others.
            expire_links(change, 2 * uri_hashes.len())
        };
        self.worker.change_each(vec![uri_hashes], add).await.map(drop)
    }

    /// The item whose result gave this principal the link, unless that is too long ago.
    pub async fn link_source(&self, principal: Digest, uri_hash: Digest) -> Result<Option<ItemId>> {
        let sql = "SELECT item FROM links WHERE principal = ?1 AND uri_hash = ?2 AND expires > ?3";
        self.worker
            .read_for(principal, move |tx| tx.first(sql, params![&principal, &uri_hash, tx.now], Row::parse))
            .await
    }
}
