//! The handle through which the gateway writes its log.

use std::{io, net::IpAddr, sync::Arc, time::Duration};

use bytes::Bytes;
use foldhash::HashSet;
use parking_lot::{Mutex, RwLock};
use tokio::{
    sync::{mpsc, oneshot},
    task::JoinHandle,
    time::timeout,
};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::{
    Error, Event, Record, Shown, Unwritable,
    auth_failures::AuthFailures,
    chain,
    floods::Floods,
    outbox_relay::{Flusher, OnDecision, OutboxRelay},
    queue::{Buffers, Queue},
    retention::Retention,
    writer::Writer,
};
use crate::{
    config::{AuditSettings, AuditSink, Folder},
    model::Digest,
    record::{
        Encoded, Provenance,
        encode::{is_delivered, write_view},
    },
    store::Store,
};

/// Beyond this many, views are forgotten and recorded afresh.
const MAX_KNOWN_VIEWS: usize = 100_000;
/// Flushes that wait for the writer. Further ones wait for room.
const MAX_FLUSHES: usize = 4096;
const FLUSH_TIMEOUT: Duration = Duration::from_secs(5);
/// For each of the two steps of closing.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub struct Audit(Arc<Open>);

struct Open {
    flusher: Flusher,
    store: Store,
    outbox_relay: Mutex<Option<(JoinHandle<()>, DropGuard)>>,
}

/// What requests, the writer and the outbox relay all touch.
pub(super) struct Shared {
    pub queue: Queue,
    pub auth_failures: AuthFailures,
    pub floods: Floods,
    pub known_views: RwLock<HashSet<Digest>>,
    /// The records that the writer has taken and a sink has refused.
    pub unwritten: Mutex<Vec<u8>>,
}

/// For commands whose standard output is the protocol, or their answer.
pub fn spare_stdout(settings: &AuditSettings) -> Result<(), Error> {
    if settings.sinks.contains(&AuditSink::Stdout) { Err(Error::StdoutTaken) } else { Ok(()) }
}

impl Audit {
    /// Starts this process's chain. `on_decision` hears of each decision that this process takes into it.
    pub async fn open(
        settings: &AuditSettings,
        folder: &Folder,
        store: Store,
        provenance: Provenance,
        on_decision: OnDecision,
    ) -> Result<Self, Error> {
        let (queue, wakeup) = Queue::new();
        let shared = Arc::new(Shared {
            queue,
            auth_failures: AuthFailures::default(),
            floods: Floods::new(),
            known_views: RwLock::default(),
            unwritten: Mutex::default(),
        });
        let mut writer = Writer::new(settings, folder, store.clone(), shared.clone())?;

        let (requests, flushes) = mpsc::channel(MAX_FLUSHES);
        let (begun, beginning) = oneshot::channel();
        let write = move || {
            let beginning = writer.begin(&provenance);
            let sound = beginning.is_ok();
            if begun.send(beginning).is_ok() && sound {
                writer.run(&wakeup, flushes);
            }
        };
        let directory = super::directory(folder);
        let no_thread = Error::on("start a writer for", &directory);
        std::thread::Builder::new().name("audit".into()).spawn(write).map_err(&no_thread)?;
        beginning.await.map_err(io::Error::other).map_err(no_thread)??;

        let stop = CancellationToken::new();
        if let Some(retention) = Retention::new(settings, folder, &store, &shared) {
            tokio::spawn(stop.clone().run_until_cancelled_owned(retention.run()));
        }
        let flusher = Flusher { shared, requests };
        let outbox_relay =
            tokio::spawn(OutboxRelay::new(store.clone(), flusher.clone(), on_decision).run(stop.clone()));
        let outbox_relay = Mutex::new(Some((outbox_relay, stop.drop_guard())));
        Ok(Self(Arc::new(Open { flusher, store, outbox_relay })))
    }

    /// Comes before anything that will be recorded, and is what bounds the queue. It waits a little
    /// while the writer is behind. Its own refusals are counted, and recorded as one `outage`.
    pub async fn admit(&self) -> Result<(), Unwritable> {
        self.queue().admit().await
    }

    /// Whether requests are refused because a sink has failed.
    pub fn is_shut(&self) -> bool {
        self.queue().is_shut()
    }

    /// Never waits for I/O. The record is written, or in a flood counted.
    pub fn record(&self, record: &Record) {
        if !self.0.flusher.shared.floods.absorb(record) {
            self.queue().record(record);
        }
    }

    /// Returns once the record is on disk. Those that arrive together share one sync.
    pub async fn record_durably(&self, record: &Record<'_>) -> Result<(), Unwritable> {
        self.record(record);
        let flushed = timeout(FLUSH_TIMEOUT, self.0.flusher.flush(false)).await;
        flushed.unwrap_or_else(|_| Err(Unwritable::because("its sinks are not keeping up")))
    }

    /// The record, for a transaction of the ledger.
    pub fn encode(&self, record: &Record) -> Encoded {
        self.queue().encode(record)
    }

    /// Records that a principal was shown a view. `view` must cover the pins of `items`, which are asked
    /// for only the first time.
    pub fn listed<'a, I>(&self, asked: Record<'_>, method: &str, view: Digest, items: impl FnOnce() -> I)
    where
        I: Iterator<Item = Shown<'a>>,
    {
        let known_views = &self.0.flusher.shared.known_views;
        if !known_views.read().contains(&view) {
            // Held while the view is queued, so that no listing of it gets ahead.
            let mut known = known_views.write();
            if known.len() >= MAX_KNOWN_VIEWS {
                known.clear();
            }
            if known.insert(view) {
                self.queue().push(|out| write_view(out, view, items()));
            }
        }
        self.record(&Record { name: Some(method), view: Some(view), ..asked });
    }

    /// Needs no [`Self::admit`]: only a few a minute get a record of their own.
    pub fn unauthenticated(&self, source: Option<IpAddr>, reason: &str) {
        if self.0.flusher.shared.auth_failures.note() {
            self.record(&Record { source, reason: Some(reason), ..Record::new(Event::Unauthenticated) });
        }
    }

    /// Empties the outbox and the queue, saves usage, and signs the end of the chain.
    pub async fn close(&self) -> Result<(), Unwritable> {
        let Some((outbox_relay, stop)) = self.0.outbox_relay.lock().take() else { return Ok(()) };
        drop(stop);
        let _ = timeout(CLOSE_TIMEOUT, outbox_relay).await;
        let closed = timeout(CLOSE_TIMEOUT, self.0.flusher.flush(true)).await;
        self.queue().shut(Unwritable::because("it is closed"));
        let late = |_| Err(Unwritable::because("a sink did not take the last records in time"));
        match closed.unwrap_or_else(late) {
            Ok(()) => Ok(()),
            Err(failure) => Err(self.save_unwritten(failure).await),
        }
    }

    /// Leaves what no sink took in the store's outbox, and says what became of it.
    async fn save_unwritten(&self, Unwritable(cause): Unwritable) -> Unwritable {
        let mut queued = Buffers::default();
        self.queue().take(&mut queued);
        let taken = std::mem::take(&mut *self.0.flusher.shared.unwritten.lock());
        let lines = std::iter::once(&taken).chain(&queued).flat_map(|buffer| chain::lines(buffer));
        let records: Vec<_> = lines.filter(|line| !is_delivered(line)).map(Bytes::copy_from_slice).collect();
        let count = records.len();
        if count == 0 {
            return Unwritable(cause);
        }
        Unwritable::because(match self.0.store.keep_for_audit(records).await {
            Ok(()) => {
                format!("{cause}. {count} records wait in the store, and the next gateway to run logs them")
            }
            Err(error) => {
                format!("{cause}. {count} records are lost, as the store did not take them either: {error}")
            }
        })
    }

    fn queue(&self) -> &Queue {
        &self.0.flusher.shared.queue
    }
}
