//! The state that all requests share.

use std::sync::{Arc, atomic::AtomicBool};

use arc_swap::{ArcSwap, Guard};
use tokio::sync::{Semaphore, watch};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use super::{
    flow::Reads,
    input::{Parked, Sealer},
    not_found::NotFoundQueue,
    rates::Rates,
    replay::{RepeatTokens, SharedResults},
};
use crate::{
    audit::Audit,
    broker::Broker,
    catalog::Catalog,
    config::Limits,
    credentials::Vault,
    inspect::Scanners,
    model::{ItemId, ItemPattern, SuspendedParty, text},
    net,
    notify::{Notice, Notifier},
    record::Who,
    search::Searcher,
    store::{CallId, Store},
    telemetry::count_unknown_outcome,
    upstream::Limiter,
};

/// How many timed-out calls are kept open at once for their late results.
const MAX_LATE_RESULTS: usize = 4096;

pub struct Gateway {
    pub current: Arc<ArcSwap<Catalog>>,
    swapped: watch::Sender<()>,
    suspended: ArcSwap<Vec<ItemPattern>>,
    pub limits: Limits,
    pub audit: Audit,
    pub store: Store,
    pub notifier: Notifier,
    pub vault: Vault,
    pub broker: Broker,
    /// Work that outlives its request, and that shutdown waits for.
    pub tasks: TaskTracker,
    /// Ends long streams, and the wait for late results.
    pub stopping: CancellationToken,
    pub searcher: Searcher,
    /// One for each caller's subscription to a resource.
    pub subscriptions: Limiter,
    /// The files on disk were refused, so an earlier configuration is in force.
    pub is_stale: Arc<AtomicBool>,
    pub(super) scanners: Scanners,
    pub(super) rates: Rates,
    pub(super) sealer: Sealer,
    pub(super) repeat_tokens: RepeatTokens,
    pub(super) shared_results: SharedResults,
    pub(super) parked: Parked,
    pub(super) reads: Reads,
    pub(super) not_found: NotFoundQueue,
    pub(super) late_results: Semaphore,
}

impl Gateway {
    pub fn new(
        catalog: Catalog,
        store: Store,
        audit: Audit,
        notifier: Notifier,
        scanners: Scanners,
        vault: Vault,
    ) -> Self {
        Self {
            limits: catalog.config.settings.limits,
            broker: Broker::new(&store, &audit, &vault, &catalog.keyring),
            // Each may hold a connection to its upstream.
            subscriptions: Limiter::new(
                catalog.config.settings.limits.subscriptions.min(net::max_descriptors() / 8),
            ),
            current: Arc::new(ArcSwap::from_pointee(catalog)),
            swapped: watch::Sender::new(()),
            suspended: ArcSwap::default(),
            sealer: Sealer::new(store.clone()),
            repeat_tokens: RepeatTokens::new(store.clone()),
            not_found: NotFoundQueue::new(audit.clone()),
            audit,
            store,
            notifier,
            scanners,
            vault,
            tasks: TaskTracker::new(),
            stopping: CancellationToken::new(),
            searcher: Searcher::new(),
            is_stale: Arc::default(),
            rates: Rates::new(),
            shared_results: SharedResults::default(),
            parked: Parked::default(),
            reads: Reads::default(),
            late_results: Semaphore::new(MAX_LATE_RESULTS),
        }
    }

    /// Don't hold it across an `await`.
    pub fn catalog(&self) -> Guard<Arc<Catalog>> {
        self.current.load()
    }

    pub fn swap(&self, catalog: Catalog) {
        self.current.store(Arc::new(catalog));
        self.swapped.send_replace(());
    }

    pub fn swaps(&self) -> watch::Receiver<()> {
        self.swapped.subscribe()
    }

    pub fn suspend(&self, patterns: Vec<ItemPattern>) {
        self.suspended.store(Arc::new(patterns));
    }

    /// Wakes whatever watches credentials, as a new catalog does.
    pub fn suspend_parties(&self, parties: &[SuspendedParty]) {
        self.catalog().keyring.suspend(parties);
        self.swapped.send_replace(());
    }

    pub(super) fn is_suspended(&self, item: &ItemId) -> bool {
        self.suspended.load().iter().any(|pattern| pattern.matches(item))
    }

    pub fn report_unknown(&self, call: CallId, who: Who<'_>, item: &str) {
        count_unknown_outcome();
        tracing::warn!(
            "the outcome of call {call} to {} is unknown. Ask the vendor, then run `pinwall calls resolve {call} --outcome done|not-done`",
            text::one_line(item)
        );
        self.notifier.post(Notice::UnknownOutcome { id: &call.to_string(), who, item });
    }

    /// Call it several times a second, and before the log is closed.
    pub fn record_not_found(&self) {
        self.not_found.record_all(&self.catalog());
    }

    /// Forgets what has expired.
    pub fn tidy(&self) {
        self.rates.tidy();
        self.broker.tidy();
        self.parked.expire();
        self.reads.tidy();
        self.shared_results.tidy();
    }
}
