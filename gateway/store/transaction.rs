//! What a decision works with: the tables and one reading of the clock.

use super::{
    backend::{Backend, Param, Row},
    error::Fault,
    id::Moment,
};

pub(super) struct Transaction<'a> {
    pub now: Moment,
    /// Marks the outbox records that this process will move to the audit log.
    pub process: i64,
    pub backend: &'a mut dyn Backend,
    pub last_id: &'a mut Moment,
}

impl Transaction<'_> {
    pub fn execute(&mut self, sql: &'static str, params: &[Param<'_>]) -> Result<(), Fault> {
        self.backend.execute(sql, params)
    }

    pub fn all<T>(
        &mut self,
        sql: &'static str,
        params: &[Param<'_>],
        mut read: impl FnMut(&mut Row) -> Result<T, Fault>,
    ) -> Result<Vec<T>, Fault> {
        self.backend.query(sql, params)?.iter_mut().map(&mut read).collect()
    }

    pub fn first<T>(
        &mut self,
        sql: &'static str,
        params: &[Param<'_>],
        read: impl FnOnce(&mut Row) -> Result<T, Fault>,
    ) -> Result<Option<T>, Fault> {
        self.backend.query(sql, params)?.first_mut().map(read).transpose()
    }

    /// Writers take turns, and a row takes over a microsecond to write, so no two share a moment.
    pub fn new_id(&mut self) -> i64 {
        *self.last_id = self.now.max(Moment(self.last_id.0 + 1));
        self.last_id.random_id()
    }
}
