//! The log's dealings with the store: records come out of its outbox, and usage goes in.
//!
//! A record is acknowledged only once it is durable in the chain, so a crash can repeat one but not
//! lose it. The copies share an `outbox_id`.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;

use super::{Error, Unwritable, log::Shared, read::Entry, usage::Counts, writer::Flush};
use crate::{
    record::encode::{STAMP_BYTES, write_delivered},
    store::{RecordId, Store, StoreError},
};

const PAUSE: Duration = Duration::from_millis(500);
const SWEEP_INTERVAL: Duration = Duration::from_hours(24);
const PAGE: usize = 1000;

/// A way to wait for the writer.
#[derive(Clone)]
pub struct Flusher {
    pub shared: Arc<Shared>,
    pub requests: mpsc::Sender<Flush>,
}

/// Whoever decides, in a shell or in any replica's console, the record comes to one gateway.
pub type OnDecision = Box<dyn Fn(&Entry) + Send + Sync>;

pub struct OutboxRelay {
    on_decision: OnDecision,
    store: Store,
    flusher: Flusher,
    /// Queued for the writer, and not yet acknowledged.
    unacknowledged: Vec<RecordId>,
    /// What the store does not take is kept for the next time.
    usage: Counts,
    usage_saved: Instant,
    people_swept: Option<Instant>,
}

impl Flusher {
    pub async fn flush(&self, closing: bool) -> Result<(), Unwritable> {
        let (done, answer) = oneshot::channel();
        let _ = self.requests.send(Flush { closing, done }).await;
        self.shared.queue.wake();
        answer.await.unwrap_or_else(|_| Err(Unwritable::because("it is closed")))
    }
}

impl OutboxRelay {
    pub fn new(store: Store, flusher: Flusher, on_decision: OnDecision) -> Self {
        Self {
            on_decision,
            store,
            flusher,
            unacknowledged: Vec::new(),
            usage: Counts::default(),
            usage_saved: Instant::now(),
            people_swept: None,
        }
    }

    /// Makes one last round after `stop`.
    pub async fn run(mut self, stop: CancellationToken) {
        let mut failing = false;
        loop {
            let last = stop.run_until_cancelled(tokio::time::sleep(PAUSE)).await.is_none();
            let round = self.round(last).await;
            if let (Err(error), false) = (&round, failing) {
                tracing::warn!("{error}; records in the store's outbox stay there until this is mended");
            }
            failing = round.is_err();
            if last {
                return;
            }
        }
    }

    async fn round(&mut self, last: bool) -> Result<(), Error> {
        while self.relay_page().await? == PAGE {}
        self.flusher.shared.queue.take_usage(&mut self.usage);
        if !last && !self.usage.are_due(self.usage_saved.elapsed()) {
            return Ok(());
        }
        // These come first, as saving them twice does no harm.
        self.save_people().await.map_err(Error::store)?;
        let rows = self.usage.rows();
        if !rows.is_empty() {
            self.store.add_usage(rows).await.map_err(Error::store)?;
        }
        self.usage = Counts::default();
        self.usage_saved = Instant::now();
        Ok(())
    }

    async fn save_people(&mut self) -> Result<(), StoreError> {
        let people = self.usage.people();
        if people.is_empty() {
            return Ok(());
        }
        if self.people_swept.is_none_or(|last| last.elapsed() >= SWEEP_INTERVAL) {
            self.store.forget_absent_people().await?;
            self.people_swept = Some(Instant::now());
        }
        self.store.add_person_usage(people).await
    }

    async fn relay_page(&mut self) -> Result<usize, Error> {
        if self.unacknowledged.is_empty() {
            for record in self.store.outbox(PAGE).await.map_err(Error::store)? {
                self.flusher
                    .shared
                    .queue
                    .push(|out| write_delivered(out, &record.id.to_string(), &record.json));
                self.unacknowledged.push(record.id);
                if let Some(decision) = decision(&record.json) {
                    (self.on_decision)(&decision);
                }
            }
        }
        if self.unacknowledged.is_empty() || self.flusher.flush(false).await.is_err() {
            return Ok(0);
        }
        self.store.acknowledge(self.unacknowledged.clone()).await.map_err(Error::store)?;
        Ok(std::mem::take(&mut self.unacknowledged).len())
    }
}

fn decision(record: &[u8]) -> Option<Entry> {
    let is_decision = record.get(STAMP_BYTES..)?.starts_with(br#","event":"decision""#);
    is_decision.then(|| serde_json::from_slice(record).ok())?
}
