//! Lists from the store, of any length, a page at a time. A page begins at an id, so that no row is passed over
//! when those before it are decided.

use std::cmp::Reverse;

use askama::Template;

use super::{ErrorPage, Visit};
use crate::store::{StoreError, Window};

const PAGE_SIZE: usize = 25;

#[derive(Template)]
#[template(path = "older.htm")]
pub struct Older {
    newest: Option<String>,
    older: Option<String>,
}

impl Visit {
    /// The page that the query's `field` names, of these tenants' rows. `field` is also the list's anchor.
    pub fn page_of<T, F: Future<Output = Result<Vec<T>, StoreError>>>(
        &self,
        field: &str,
        tenants: Vec<Option<String>>,
        list: impl Fn(Window) -> F,
        id: impl Fn(&T) -> i64,
    ) -> Result<(Vec<T>, Older), ErrorPage> {
        let before = self.query().parse::<i64>(field)?;
        let mut rows = self.newest(tenants, before.unwrap_or(i64::MAX), PAGE_SIZE + 1, list, &id)?;
        let has_older = rows.len() > PAGE_SIZE;
        rows.truncate(PAGE_SIZE);
        let page =
            |start: &str| format!("{}#{field}", self.query().link(self.arrival.uri.path(), field, start));
        let older = rows.last().filter(|_| has_older).map(|last| page(&id(last).to_string()));
        Ok((rows, Older { newest: before.map(|_| page("")), older }))
    }

    pub(super) fn newest<T, F: Future<Output = Result<Vec<T>, StoreError>>>(
        &self,
        tenants: Vec<Option<String>>,
        before: i64,
        limit: usize,
        list: impl Fn(Window) -> F,
        id: impl Fn(&T) -> i64,
    ) -> Result<Vec<T>, StoreError> {
        let mut rows = Vec::new();
        for tenant in tenants {
            rows.extend(self.wait(list(Window { tenant, before, limit }))?);
        }
        rows.sort_by_key(|row| Reverse(id(row)));
        rows.truncate(limit);
        Ok(rows)
    }
}

impl Older {
    /// What to say of an empty page. A later one says nothing of the whole list.
    pub fn none(&self, whole: &'static str) -> &'static str {
        if self.newest.is_some() { "There are no older ones." } else { whole }
    }
}
