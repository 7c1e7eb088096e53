//! Searching a view, away from the threads that serve requests.

use std::sync::{Arc, OnceLock};

use dashmap::DashMap;
use tokio::task::{JoinError, spawn_blocking};

use super::{document::Document, lexical::Lexical};
use crate::{
    catalog::{ListKind, Offer, View},
    model::{Digest, text},
};

const CACHED_INDEXES: usize = 64;
const LONGEST_QUERY: usize = 2 << 10;

#[derive(Default)]
pub struct Searcher {
    indexes: DashMap<Digest, Arc<OnceLock<Lexical>>>,
}

impl Searcher {
    /// Best first.
    pub async fn search<'v>(
        &self,
        view: &'v Arc<View>,
        query: &str,
        limit: usize,
    ) -> Result<Vec<&'v Offer>, JoinError> {
        if self.indexes.len() >= CACHED_INDEXES {
            self.indexes.clear();
        }
        let tools = view.shelf(ListKind::Tools);
        let index = Arc::clone(&self.indexes.entry(tools.contents()).or_default());
        let (shared, query) = (Arc::clone(view), text::clip(query, LONGEST_QUERY).into_owned());
        let rank = move || {
            let offers = shared.shelf(ListKind::Tools).offers.iter();
            let documents = || offers.map(|offer| Document::of(offer.served().raw())).collect::<Vec<_>>();
            let scores = index.get_or_init(|| Lexical::new(&documents())).scores(&query);
            let mut hits: Vec<usize> = (0..scores.len()).filter(|at| scores[*at] > 0.0).collect();
            hits.sort_by(|one, other| scores[*other].total_cmp(&scores[*one]));
            hits
        };
        Ok(spawn_blocking(rank).await?.into_iter().take(limit).map(|at| &tools.offers[at]).collect())
    }
}
