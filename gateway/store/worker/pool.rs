//! Further connections, for all that calls in flight should not wait behind. Each runs one job at a time,
//! and principals take turns, so that one's flood delays another by one job.

use std::{
    collections::{HashMap, VecDeque},
    sync::Arc,
};

use parking_lot::{Condvar, Mutex};

use super::{
    Other, QUEUE_LIMIT,
    connection::{Connection, Database},
    job,
};
use crate::model::Digest;

const MAX_CONNECTIONS: usize = 4;

/// Its threads start when there is work for them, and end when it is dropped.
pub(super) struct Pool(Arc<Shared>);

struct Shared {
    database: Arc<Database>,
    state: Mutex<State>,
    arrival: Condvar,
}

#[derive(Default)]
struct State {
    jobs: HashMap<Option<Digest>, VecDeque<Other>>,
    /// Each owner that has jobs, once.
    turns: VecDeque<Option<Digest>>,
    waiting: usize,
    threads: usize,
    busy: usize,
    closed: bool,
}

impl Pool {
    pub fn new(database: Arc<Database>) -> Self {
        Self(Arc::new(Shared { database, state: Mutex::default(), arrival: Condvar::new() }))
    }

    pub fn submit(&self, other: Other) {
        let mut state = self.0.state.lock();
        if state.waiting >= QUEUE_LIMIT {
            return;
        }
        if !state.jobs.contains_key(&other.owner) {
            state.turns.push_back(other.owner);
        }
        state.jobs.entry(other.owner).or_default().push_back(other);
        state.waiting += 1;
        if state.threads < MAX_CONNECTIONS.min(state.busy + state.waiting) {
            let shared = Arc::clone(&self.0);
            let thread = std::thread::Builder::new().name("store-pool".into()).spawn(move || shared.serve());
            state.threads += usize::from(thread.is_ok());
        }
        drop(state);
        self.0.arrival.notify_one();
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        self.0.state.lock().closed = true;
        self.0.arrival.notify_all();
    }
}

impl Shared {
    fn serve(&self) {
        let mut connection = Connection::new(Arc::clone(&self.database));
        while let Some(Other { mode, job, .. }) = self.next_job() {
            let mut jobs = [job];
            let commit = jobs[0].is_awaited().then(|| connection.run(mode, &mut [&mut jobs]));
            // Whoever is answered may ask again at once, and should find this connection free.
            self.state.lock().busy -= 1;
            if let Some(commit) = commit {
                job::finish(jobs, &commit);
            }
        }
    }

    fn next_job(&self) -> Option<Other> {
        let mut state = self.state.lock();
        self.arrival.wait_while(&mut state, |state| state.waiting == 0 && !state.closed);
        let owner = state.turns.pop_front()?;
        let mut jobs = state.jobs.remove(&owner)?;
        let next = jobs.pop_front();
        if !jobs.is_empty() {
            state.jobs.insert(owner, jobs);
            state.turns.push_back(owner);
        }
        state.waiting -= 1;
        state.busy += 1;
        next
    }
}
