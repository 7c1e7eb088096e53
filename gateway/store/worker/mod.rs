//! The queue in front of the thread that commits the ledger's changes, a batch at a time.
//!
//! All other work passes through the same queue, so that it comes after the facts that were queued before it.
//! With SQLite it then runs on the same thread, and with PostgreSQL in a pool.

mod connection;
mod job;
mod pool;

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use connection::{Connection, Database};
use job::Job;
use parking_lot::{Condvar, Mutex};
use pool::Pool;
use tokio::sync::oneshot;

use super::{
    Result, StoreError,
    backend::{Connect, Mode},
    change::Change,
    encryption::Encryption,
    error::Fault,
    permit::{Leases, RENEWAL_INTERVAL},
    transaction::Transaction,
};
use crate::model::Digest;

/// Jobs of each kind that may wait. It is far above the calls that a gateway lets into flight.
const QUEUE_LIMIT: usize = 65_536;
/// How long anyone waits for a job.
pub(super) const JOB_TIMEOUT: Duration = Duration::from_secs(15);
const RETRY_INTERVAL: Duration = Duration::from_millis(250);

/// The threads end when this is dropped.
pub(super) struct Worker {
    shared: Arc<Shared>,
    /// Used before work is queued and after it returns, never on the threads.
    pub encryption: Encryption,
}

/// What became of a change.
pub(super) enum Attempt<T> {
    Applied(T),
    /// Something that it relied on no longer held, or was locked.
    Stopped(T),
}

#[derive(Default)]
struct Shared {
    queue: Mutex<Queue>,
    arrival: Condvar,
    leases: Leases,
}

#[derive(Default)]
struct Queue {
    /// What has already happened outside, so it is retried until it commits. Facts go first: whoever
    /// queues one and then asks a question gets an answer that includes it.
    facts: Vec<Box<dyn Job>>,
    changes: Vec<Box<dyn Job>>,
    others: Vec<Other>,
    closed: bool,
}

/// A job that is no part of the batches of calls.
struct Other {
    mode: Mode,
    /// On whose turn it runs. `None` for the gateway's own work, and its operators'.
    owner: Option<Digest>,
    job: Box<dyn Job>,
}

impl Worker {
    pub fn start(location: Box<dyn Connect>, encryption: Encryption) -> Result<Self> {
        let shared = Arc::new(Shared::default());
        let (place, theirs) = (location.to_string(), Arc::clone(&shared));
        let thread = std::thread::Builder::new().name("store".into());
        let serve = move || theirs.serve(Arc::new(Database::new(location)));
        thread.spawn(serve).map_err(|error| Fault::from(error).at(place))?;
        Ok(Self { shared, encryption })
    }

    pub async fn read<T: Send + 'static>(
        &self,
        work: impl FnMut(&mut Transaction<'_>) -> Result<T, Fault> + Send + 'static,
    ) -> Result<T> {
        self.run_other(Mode::Read, None, job::new(work, |output, _| output)).await
    }

    /// A read that callers can cause at will.
    pub async fn read_for<T: Send + 'static>(
        &self,
        owner: Digest,
        work: impl FnMut(&mut Transaction<'_>) -> Result<T, Fault> + Send + 'static,
    ) -> Result<T> {
        self.run_other(Mode::Read, Some(owner), job::new(work, |output, _| output)).await
    }

    /// A transaction, tried once. After an error it may have been committed, and what it returned is dropped.
    /// Its rows stay locked across round trips, so it is not for those that calls write.
    pub async fn write<T: Send + 'static>(
        &self,
        work: impl FnMut(&mut Transaction<'_>) -> Result<T, Fault> + Send + 'static,
    ) -> Result<T> {
        self.run_other(Mode::Write, None, job::new(work, |output, _| output)).await
    }

    /// A change in the next batch, tried once. After an error it may have been applied.
    pub async fn change<T: Send + 'static>(
        &self,
        mut work: impl FnMut(&mut Change<'_>) -> Result<T, Fault> + Send + 'static,
    ) -> Result<Attempt<T>> {
        let conclude = |output, applied: &[bool]| match applied {
            [true] => Attempt::Applied(output),
            _ => Attempt::Stopped(output),
        };
        let (job, reply) = job::new(move |tx| work(&mut tx.open_change()?), conclude);
        self.submit(|queue| &mut queue.changes, job);
        answer(reply).await
    }

    /// One change for each item, apart from the batches of calls. Says which were applied.
    pub async fn change_each<I: Send + 'static>(
        &self,
        items: Vec<I>,
        work: impl Fn(&mut Change<'_>, &I) -> Result<(), Fault> + Send + 'static,
    ) -> Result<Vec<bool>> {
        if items.is_empty() {
            return Ok(Vec::new());
        }
        let each =
            move |tx: &mut Transaction<'_>| items.iter().try_for_each(|it| work(&mut tx.open_change()?, it));
        self.run_other(Mode::Change, None, job::new(each, |(), applied| applied.to_vec())).await
    }

    /// Queued at once and retried until it commits, awaited or not. It must be safe to apply twice, and must
    /// not stop for a lock.
    pub fn record_fact(
        &self,
        mut work: impl FnMut(&mut Change<'_>) -> Result<(), Fault> + Send + 'static,
    ) -> Commit {
        self.record_facts(move |tx| work(&mut tx.open_change()?), |(), _| ())
    }

    /// The same for several changes, which `work` opens. `conclude` learns which were applied.
    pub fn record_facts<T: Send + 'static>(
        &self,
        work: impl FnMut(&mut Transaction<'_>) -> Result<T, Fault> + Send + 'static,
        conclude: fn(T, &[bool]),
    ) -> Commit {
        let (job, reply) = job::new(work, conclude);
        self.submit(|queue| &mut queue.facts, job);
        Commit(reply)
    }

    pub async fn flush(&self) -> Result<()> {
        self.change(|_| Ok(())).await.map(drop)
    }

    pub fn leases(&self) -> &Leases {
        &self.shared.leases
    }

    fn run_other<T>(
        &self,
        mode: Mode,
        owner: Option<Digest>,
        (job, reply): (Box<dyn Job>, oneshot::Receiver<Result<T>>),
    ) -> impl Future<Output = Result<T>> {
        self.submit(|queue| &mut queue.others, Other { mode, owner, job });
        answer(reply)
    }

    fn submit<J>(&self, jobs: fn(&mut Queue) -> &mut Vec<J>, job: J) {
        let mut queue = self.shared.queue.lock();
        if jobs(&mut queue).len() < QUEUE_LIMIT {
            jobs(&mut queue).push(job);
        }
        drop(queue);
        self.shared.arrival.notify_one();
    }
}

/// A fact on its way to the disk.
pub(super) struct Commit(oneshot::Receiver<Result<()>>);

impl Commit {
    pub async fn durable(self) -> Result<()> {
        answer(self.0).await
    }
}

async fn answer<T>(reply: oneshot::Receiver<Result<T>>) -> Result<T> {
    match tokio::time::timeout(JOB_TIMEOUT, reply).await {
        Ok(Ok(answer)) => answer,
        _ => Err(StoreError::Overloaded),
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.shared.queue.lock().closed = true;
        self.shared.arrival.notify_one();
    }
}

impl Shared {
    fn serve(&self, database: Arc<Database>) {
        let pool = (!database.location.has_one_writer()).then(|| Pool::new(Arc::clone(&database)));
        let mut connection = Connection::new(database);
        let mut backlog = Vec::new();
        let mut renewal = Instant::now() + RENEWAL_INTERVAL;
        loop {
            let wake = if backlog.is_empty() { renewal } else { Instant::now() + RETRY_INTERVAL };
            let mut group = self.next_group(wake);
            if Instant::now() >= renewal {
                renewal = Instant::now() + RENEWAL_INTERVAL;
                if let Some(work) = self.leases.renewal() {
                    group.changes.insert(0, job::new(move |tx| work(&mut tx.open_change()?), |(), _| ()).0);
                }
            }
            let closed = group.closed;
            match &pool {
                Some(pool) => group.run_with(pool, &mut connection, &mut backlog),
                None => group.run_alone(&mut connection, &mut backlog),
            }
            if closed {
                return;
            }
        }
    }

    fn next_group(&self, deadline: Instant) -> Queue {
        let mut queue = self.queue.lock();
        self.arrival.wait_while_until(&mut queue, |queue| queue.is_idle(), deadline);
        let mut group = std::mem::take(&mut *queue);
        drop(queue);
        group.changes.retain(|job| job.is_awaited());
        group.others.retain(|other| other.job.is_awaited());
        group
    }
}

impl Queue {
    fn is_idle(&self) -> bool {
        self.facts.is_empty() && self.changes.is_empty() && self.others.is_empty() && !self.closed
    }

    fn run_with(mut self, pool: &Pool, connection: &mut Connection, backlog: &mut Vec<Box<dyn Job>>) {
        let others = std::mem::take(&mut self.others);
        self.commit(Mode::Change, connection, backlog);
        others.into_iter().for_each(|other| pool.submit(other));
    }

    fn run_alone(mut self, connection: &mut Connection, backlog: &mut Vec<Box<dyn Job>>) {
        let mut reads = Vec::new();
        for Other { mode, job, .. } in self.others.drain(..) {
            if mode == Mode::Read { reads.push(job) } else { self.changes.push(job) }
        }
        self.commit(Mode::Write, connection, backlog);
        // Reads go apart, so that a full disk does not stop replays.
        let read = connection.run(Mode::Read, &mut [&mut reads]);
        job::finish(reads, &read);
    }

    fn commit(mut self, mode: Mode, connection: &mut Connection, backlog: &mut Vec<Box<dyn Job>>) {
        // No new call is let in while the outcome of an older one cannot be recorded.
        let commit = connection.run(mode, &mut [backlog]).and_then(|applied| {
            job::finish(backlog.drain(..), &Ok(applied));
            connection.run(mode, &mut [&mut self.facts, &mut self.changes])
        });
        match commit {
            Ok(_) => job::finish(self.facts, &commit),
            Err(_) => {
                backlog.append(&mut self.facts);
                backlog.truncate(QUEUE_LIMIT);
            }
        }
        job::finish(self.changes, &commit);
    }
}
