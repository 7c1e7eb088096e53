//! Records on their way to the writer, and the back-pressure that bounds their number.

use std::{
    sync::{
        atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed},
        mpsc::{Receiver, SyncSender, sync_channel},
    },
    time::Duration,
};

use jiff::Timestamp;
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::watch;

use super::{Record, Unwritable, usage::Counts};
use crate::record::{Encoded, encode::write_record};

const SHARDS: usize = 16;
/// A shard this full wakes the writer before its next tick. Calls on the writer's core wait for all of a batch.
pub const BATCH_BYTES: usize = 128 << 10;
/// A shard this full makes new requests wait.
const BACKLOG_BYTES: usize = 16 << 20;
const BACKLOG_TIMEOUT: Duration = Duration::from_secs(5);

/// Lines of JSON, each ending in a line feed, in one buffer per shard.
pub type Buffers = [Vec<u8>; SHARDS];

pub struct Queue {
    /// A thread keeps to one shard, so the lock is contended only while the writer swaps buffers.
    shards: [Shard; SHARDS],
    wakeup: SyncSender<()>,
    /// Whether `state` is open, readable without its lock.
    open: AtomicBool,
    state: watch::Sender<State>,
    turned_away: AtomicU64,
}

/// On a cache line of its own.
#[derive(Default)]
#[repr(align(128))]
struct Shard(Mutex<Pending>);

#[derive(Default)]
struct Pending {
    lines: Vec<u8>,
    usage: Counts,
}

enum State {
    Open,
    Behind,
    Shut(Unwritable),
}

impl Queue {
    /// The receiver is woken when the writer should not wait for its tick.
    pub fn new() -> (Self, Receiver<()>) {
        let (wakeup, wakeups) = sync_channel(1);
        let (open, state) = (AtomicBool::new(true), watch::Sender::new(State::Open));
        (Self { shards: Default::default(), wakeup, open, state, turned_away: 0.into() }, wakeups)
    }

    pub async fn admit(&self) -> Result<(), Unwritable> {
        if self.open.load(Relaxed) {
            return Ok(());
        }
        Box::pin(self.wait_until_open()).await.inspect_err(|_| {
            self.turned_away.fetch_add(1, Relaxed);
        })
    }

    async fn wait_until_open(&self) -> Result<(), Unwritable> {
        let mut state = self.state.subscribe();
        let _ =
            tokio::time::timeout(BACKLOG_TIMEOUT, state.wait_for(|state| !matches!(state, State::Behind)))
                .await;
        match &*state.borrow() {
            State::Open => Ok(()),
            State::Behind => Err(Unwritable::because("its sinks are not keeping up")),
            State::Shut(cause) => Err(cause.clone()),
        }
    }

    pub fn record(&self, record: &Record) {
        let (time, mut shard) = (record.time.unwrap_or_else(Timestamp::now), self.shard());
        shard.usage.count(record, time);
        let record = Record { time: Some(time), ..*record };
        self.append(&mut shard.lines, |out| write_record(out, &record));
    }

    /// For a record that reaches the log by way of the store.
    pub fn encode(&self, record: &Record) -> Encoded {
        self.shard().usage.count(record, Timestamp::now());
        Encoded::new(record)
    }

    /// Appends the one JSON object that `write` produces.
    pub fn push(&self, write: impl FnOnce(&mut Vec<u8>)) {
        self.append(&mut self.shard().lines, write);
    }

    /// Moves what has been counted so far to `total`.
    pub fn take_usage(&self, total: &mut Counts) {
        for shard in &self.shards {
            let counted = std::mem::take(&mut shard.0.lock().usage);
            total.merge(counted);
        }
    }

    fn shard(&self) -> MutexGuard<'_, Pending> {
        static THREADS: AtomicUsize = AtomicUsize::new(0);
        thread_local!(static SHARD: usize = THREADS.fetch_add(1, Relaxed) % SHARDS);

        self.shards[SHARD.with(|index| *index)].0.lock()
    }

    fn append(&self, buffer: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>)) {
        let before = buffer.len();
        write(buffer);
        buffer.push(b'\n');
        if before < BATCH_BYTES && buffer.len() >= BATCH_BYTES {
            self.wake();
        }
        if buffer.len() >= BACKLOG_BYTES && self.open.load(Relaxed) {
            self.set_state(|state| matches!(state, State::Open).then_some(State::Behind));
        }
    }

    pub fn wake(&self) {
        let _ = self.wakeup.try_send(());
    }

    /// Swaps everything queued for the writer's spent buffers. All shards are held at once, so that no
    /// record overtakes one that was queued before it.
    pub fn take(&self, spent: &mut Buffers) {
        for buffer in spent.iter_mut() {
            buffer.clear();
            buffer.shrink_to(8 * BATCH_BYTES);
        }
        let mut shards = self.shards.each_ref().map(|shard| shard.0.lock());
        for (shard, buffer) in shards.iter_mut().zip(spent) {
            std::mem::swap(&mut shard.lines, buffer);
        }
        self.set_state(|state| matches!(state, State::Behind).then_some(State::Open));
    }

    pub fn shut(&self, cause: Unwritable) {
        self.set_state(|_| Some(State::Shut(cause)));
    }

    pub fn is_shut(&self) -> bool {
        matches!(*self.state.borrow(), State::Shut(_))
    }

    pub fn reopen(&self) {
        self.set_state(|state| matches!(state, State::Shut(_)).then_some(State::Open));
    }

    /// How many requests were refused since this was last asked.
    pub fn take_turned_away(&self) -> u64 {
        self.turned_away.swap(0, Relaxed)
    }

    fn set_state(&self, next: impl FnOnce(&State) -> Option<State>) {
        self.state.send_if_modified(|state| {
            let Some(next) = next(state) else { return false };
            self.open.store(matches!(next, State::Open), Relaxed);
            *state = next;
            true
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_backlog_holds_requests_until_it_is_taken_but_not_for_ever() {
        let (queue, _rings) = Queue::new();
        queue.push(|out| out.resize(BACKLOG_BYTES, b' '));
        assert!(queue.admit().await.is_err());
        assert_eq!(queue.take_turned_away(), 1);

        let mut taken = Buffers::default();
        let (admitted, ()) = tokio::join!(queue.admit(), async {
            tokio::time::sleep(BACKLOG_TIMEOUT / 2).await;
            queue.take(&mut taken);
        });
        assert!(admitted.is_ok());
        assert_eq!(taken.concat().len(), BACKLOG_BYTES + 1);
    }
}
