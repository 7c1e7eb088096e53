//! The thread that owns the chain. A batch that a sink refuses is kept, and offered again each tick.

use std::{
    collections::VecDeque,
    ops::Range,
    sync::{Arc, mpsc::Receiver},
    time::{Duration, Instant},
};

use tokio::sync::{
    mpsc::{self, error::TryRecvError},
    oneshot,
};

use super::{
    Error, Event, Record, Unwritable,
    chain::{self, Chain, Head},
    checkpoint::Signer,
    log::Shared,
    queue::Buffers,
    sinks::Sinks,
};
use crate::{
    config::{AuditSettings, Folder},
    record::{Provenance, encode::STAMP_BYTES},
    store::Store,
};

const TICK: Duration = Duration::from_millis(250);
const DAY: Duration = Duration::from_hours(24);
const MAX_BATCH_BYTES: usize = 2 << 20;

/// Asks the writer to answer once everything queued so far is durable.
pub struct Flush {
    /// Also ends the chain.
    pub closing: bool,
    pub done: oneshot::Sender<Result<(), Unwritable>>,
}

pub struct Writer {
    shared: Arc<Shared>,
    chain: Chain,
    taken: Buffers,
    /// Lines of the chain, and the batches of them that some sink still lacks.
    linked: Vec<u8>,
    pending: VecDeque<(Range<usize>, Head)>,
    batch_bytes: usize,
    sinks: Sinks,
    durable: Head,
    signer: Signer,
    checkpoint_interval: Duration,
    /// The last checkpoint, unless another is due at once.
    signed: Option<(Head, Instant)>,
    failure: Option<Unwritable>,
    /// When the current day of the chain began, if old records are deleted.
    day: Option<Instant>,
}

impl Writer {
    pub fn new(
        settings: &AuditSettings,
        folder: &Folder,
        store: Store,
        shared: Arc<Shared>,
    ) -> Result<Self, Error> {
        let chain = Chain::start();
        Ok(Self {
            shared,
            taken: Buffers::default(),
            linked: Vec::new(),
            pending: VecDeque::new(),
            // Files are rotated between batches.
            batch_bytes: MAX_BATCH_BYTES.min(settings.rotate_bytes / 4),
            sinks: Sinks::new(settings, folder, store, &chain.replica),
            durable: chain.head,
            signer: Signer::new(settings, folder)?,
            checkpoint_interval: settings.checkpoint_interval,
            signed: None,
            failure: None,
            day: settings.retention.map(|_| Instant::now()),
            chain,
        })
    }

    /// Writes and signs the first line, so that even a chain cut short by a crash can be missed.
    pub fn begin(&mut self, provenance: &Provenance) -> Result<(), Error> {
        let release = concat!("pinwall ", env!("CARGO_PKG_VERSION"));
        self.shared.queue.record(&Record {
            reason: Some(release),
            provenance: Some(provenance),
            ..Record::new(Event::Start)
        });
        match self.write(false) {
            // Like one that goes down later, a store that is down now may come back.
            Err(error @ Error::Store(_)) => {
                self.fail(&error);
                Ok(())
            }
            begun => begun,
        }
    }

    pub fn run(mut self, wakeup: &Receiver<()>, mut flushes: mpsc::Receiver<Flush>) {
        loop {
            if flushes.is_empty() {
                let _ = wakeup.recv_timeout(TICK);
            }
            // All who asked before the queue is taken are answered by one write.
            let mut waiting = Vec::new();
            let closing = loop {
                match flushes.try_recv() {
                    Ok(flush) => waiting.push(flush),
                    Err(TryRecvError::Empty) => break waiting.iter().any(|flush| flush.closing),
                    Err(TryRecvError::Disconnected) => break true,
                }
            };
            let written = self.write(closing).map_err(|error| self.fail(&error));
            if written.is_ok() && self.failure.is_some() {
                tracing::warn!("the audit log can be written again");
                self.shared.queue.reopen();
            }
            if closing && written.is_err() {
                self.hand_back_unwritten();
            }
            waiting.into_iter().for_each(|flush| _ = flush.done.send(written.clone()));
            self.failure = written.err();
            if closing {
                return;
            }
        }
    }

    fn fail(&mut self, error: &Error) -> Unwritable {
        let failure = Unwritable::because(error);
        if self.failure.replace(failure.clone()).is_none() {
            tracing::error!("{failure}; requests are refused until it can");
        }
        self.shared.queue.shut(failure.clone());
        failure
    }

    fn write(&mut self, closing: bool) -> Result<(), Error> {
        self.write_pending()?;
        self.start_day_if_due();
        self.record_counts(closing);
        if closing {
            self.shared.queue.record(&Record::new(Event::Stop));
        }
        self.link_queued();
        self.write_pending()?;
        if closing { self.signer.sign(&self.chain.replica, self.durable, true) } else { Ok(()) }
    }

    /// Files are deleted whole, so each day gets its own, and records afresh the views that its listings name.
    fn start_day_if_due(&mut self) {
        if self.day.is_some_and(|began| began.elapsed() >= DAY) {
            self.sinks.end_file();
            self.shared.known_views.write().clear();
            (self.day, self.signed) = (Some(Instant::now()), None);
        }
    }

    fn record_counts(&self, closing: bool) {
        let Shared { queue, auth_failures, floods, .. } = &*self.shared;
        floods.report(closing, |count| queue.record(count));
        let counted = |event, count, reason| {
            if count > 0 {
                queue.record(&Record { count: Some(count), reason: Some(reason), ..Record::new(event) });
            }
        };
        counted(
            Event::Unauthenticated,
            auth_failures.take_unrecorded(closing),
            "more failures in the same minute",
        );
        let cause = self.failure.as_ref().map_or("the sinks were not keeping up", |failure| &failure.0);
        counted(Event::Outage, queue.take_turned_away(), cause);
    }

    fn link_queued(&mut self) {
        self.shared.queue.take(&mut self.taken);
        let records = in_order(&self.taken);

        self.linked.clear();
        self.linked.shrink_to(2 * MAX_BATCH_BYTES);
        let mut start = 0;
        for (index, record) in records.iter().enumerate() {
            self.chain.link(record, &mut self.linked);
            if self.linked.len() - start >= self.batch_bytes || index + 1 == records.len() {
                self.pending.push_back((start..self.linked.len(), self.chain.head));
                start = self.linked.len();
            }
        }
    }

    /// They are the last of those taken, since nothing more is taken while some are pending.
    fn hand_back_unwritten(&self) {
        let count = usize::try_from(self.chain.head.seq - self.durable.seq).unwrap_or(usize::MAX);
        let (records, mut unwritten) = (in_order(&self.taken), self.shared.unwritten.lock());
        for record in &records[records.len().saturating_sub(count)..] {
            unwritten.extend_from_slice(record);
            unwritten.push(b'\n');
        }
    }

    fn write_pending(&mut self) -> Result<(), Error> {
        self.sign_if_due()?;
        while let Some((range, head)) = self.pending.front().cloned() {
            // A checkpoint at the end of each file dates it, which lets old files be pruned.
            if self.sinks.write(self.durable.seq + 1, &self.linked[range])? {
                self.signed = None;
            }
            self.durable = head;
            self.pending.pop_front();
            self.sign_if_due()?;
        }
        Ok(())
    }

    fn sign_if_due(&mut self) -> Result<(), Error> {
        let due = |(head, when): (Head, Instant)| {
            head != self.durable && when.elapsed() >= self.checkpoint_interval
        };
        if self.durable.seq > 0 && self.signed.is_none_or(due) {
            self.signer.sign(&self.chain.replica, self.durable, false)?;
            self.signed = Some((self.durable, Instant::now()));
        }
        Ok(())
    }
}

fn in_order(buffers: &Buffers) -> Vec<&[u8]> {
    let mut records: Vec<&[u8]> = buffers.iter().flat_map(|buffer| chain::lines(buffer)).collect();
    records.sort_by_key(|record| record.first_chunk::<STAMP_BYTES>());
    records
}
