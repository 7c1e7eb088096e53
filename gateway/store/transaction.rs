//! What a job works with: the tables and one reading of the clock.

use super::{
    backend::{Backend, Param, Row},
    change::{Change, lock_key},
    error::Fault,
    id::{Clock, Moment},
};
use crate::model::Digest;

pub(super) struct Transaction<'a> {
    pub now: Moment,
    /// Marks the outbox records that this process will move to the audit log.
    pub process: i64,
    pub backend: &'a mut dyn Backend,
    tag: i64,
    last_id: &'a mut Moment,
    /// How many have been opened.
    changes: usize,
}

impl<'a> Transaction<'a> {
    pub fn new(backend: &'a mut dyn Backend, clock: Clock, process: i64, last_id: &'a mut Moment) -> Self {
        Self { now: clock.now, process, backend, tag: clock.tag, last_id, changes: 0 }
    }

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

    /// Waits for other transactions that have locked the same thing, and then sees what they wrote.
    pub fn lock(&mut self, what: Digest) -> Result<(), Fault> {
        self.backend.lock(lock_key(what.as_bytes()))
    }

    pub fn new_id(&mut self) -> i64 {
        self.clock().new_id(self.last_id)
    }

    /// Above `earlier` too. The clock is read before any wait for a lock, and can be set back.
    pub fn new_id_after(&mut self, earlier: Option<i64>) -> i64 {
        *self.last_id = earlier.map_or(Moment::PAST, Moment::of_id).max(*self.last_id);
        self.new_id()
    }

    pub fn open_change(&mut self) -> Result<Change<'_>, Fault> {
        let clock = self.clock();
        self.changes += 1;
        Change::open(self.backend, clock, self.process, self.last_id)
    }

    pub fn changes(&self) -> usize {
        self.changes
    }

    fn clock(&self) -> Clock {
        Clock { now: self.now, tag: self.tag }
    }
}
