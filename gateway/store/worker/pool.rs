//! Further connections, for all that calls in flight should not wait behind. Each runs one job at a time.

use std::{collections::VecDeque, sync::Arc};

use parking_lot::{Condvar, Mutex};

use super::{
    QUEUE_LIMIT,
    connection::{Connection, Database},
    job::{self, Job},
};
use crate::store::backend::Mode;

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
    jobs: VecDeque<(Mode, Box<dyn Job>)>,
    threads: usize,
    busy: usize,
    closed: bool,
}

impl Pool {
    pub fn new(database: Arc<Database>) -> Self {
        Self(Arc::new(Shared { database, state: Mutex::default(), arrival: Condvar::new() }))
    }

    pub fn submit(&self, mode: Mode, job: Box<dyn Job>) {
        let mut state = self.0.state.lock();
        if state.jobs.len() >= QUEUE_LIMIT {
            return;
        }
        state.jobs.push_back((mode, job));
        if state.threads < MAX_CONNECTIONS.min(state.busy + state.jobs.len()) {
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
        while let Some((mode, job)) = self.next_job() {
            let mut jobs = [job];
            let commit = jobs[0].is_awaited().then(|| connection.run(mode, &mut [&mut jobs]));
            // Whoever is answered may ask again at once, and should find this connection free.
            self.state.lock().busy -= 1;
            if let Some(commit) = commit {
                job::finish(jobs, &commit);
            }
        }
    }

    fn next_job(&self) -> Option<(Mode, Box<dyn Job>)> {
        let mut state = self.state.lock();
        self.arrival.wait_while(&mut state, |state| state.jobs.is_empty() && !state.closed);
        state.busy += 1;
        state.jobs.pop_front()
    }
}
