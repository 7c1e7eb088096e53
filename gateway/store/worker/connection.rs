//! Runs a group of jobs as one transaction, on a connection that is replaced after any failure.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::Relaxed},
};

use super::job::Job;
use crate::store::{
    Result,
    backend::{Backend, Connect, Mode},
    error::Fault,
    id::{Clock, Moment},
    transaction::Transaction,
};

/// What a process's connections have in common.
pub(super) struct Database {
    pub location: Box<dyn Connect>,
    seen: AtomicBool,
    failing: AtomicBool,
    process: i64,
}

pub(super) struct Connection {
    database: Arc<Database>,
    backend: Option<Box<dyn Backend>>,
    last_id: Moment,
}

type Groups<'a, 'b> = &'a mut [&'b mut [Box<dyn Job>]];

impl Database {
    pub fn new(location: Box<dyn Connect>) -> Self {
        Self { location, seen: false.into(), failing: false.into(), process: fastrand::i64(1..) }
    }
}

impl Connection {
    pub fn new(database: Arc<Database>) -> Self {
        Self { database, backend: None, last_id: Moment::PAST }
    }

    /// Says of each change that the jobs made whether it was applied.
    pub fn run(&mut self, mode: Mode, groups: Groups<'_, '_>) -> Result<Vec<bool>> {
        if groups.iter().all(|jobs| jobs.is_empty()) {
            return Ok(Vec::new());
        }
        let commit = self.transact(mode, groups);
        let Database { location, seen, failing, .. } = &*self.database;
        let commit = commit.map_err(|fault| fault.at(location.to_string()));
        match &commit {
            Err(error) if seen.load(Relaxed) && !failing.swap(true, Relaxed) => tracing::error!("{error}"),
            Ok(_) if mode != Mode::Read && failing.swap(false, Relaxed) => {
                tracing::info!("the store is back")
            }
            _ => {}
        }
        commit
    }

    fn transact(&mut self, mode: Mode, groups: Groups<'_, '_>) -> Result<Vec<bool>, Fault> {
        // A connection that went stale while idle fails here, before any job has run.
        let begun = self.backend.take().and_then(|mut backend| Some((backend.begin(mode).ok()?, backend)));
        let (clock, mut backend) = match begun {
            Some(begun) => begun,
            None => self.reconnect(mode)?,
        };
        let mut tx = Transaction::new(backend.as_mut(), clock, self.database.process, &mut self.last_id);
        groups.iter_mut().flat_map(|jobs| jobs.iter_mut()).try_for_each(|job| job.run(&mut tx))?;
        let applied = backend.commit()?;
        self.backend = Some(backend);
        Ok(applied)
    }

    fn reconnect(&self, mode: Mode) -> Result<(Clock, Box<dyn Backend>), Fault> {
        let mut backend = self.database.location.connect(self.database.seen.load(Relaxed))?;
        self.database.seen.store(true, Relaxed);
        Ok((backend.begin(mode)?, backend))
    }
}
