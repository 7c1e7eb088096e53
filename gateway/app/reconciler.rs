//! The one task that swaps the catalog: when files change, on SIGHUP, and when an upstream lists anew.

use std::{
    sync::{Arc, atomic::Ordering::Relaxed},
    time::{Duration, Instant},
};

use jiff::Timestamp;
use tokio::{signal::unix::Signal, sync::Notify, time::sleep};

use super::{Error, Loaded, drift, fingerprint::Fingerprint};
use crate::{
    audit::{Event, Record},
    call::Gateway,
    catalog::Exclusion,
    model::text,
    telemetry::Vital,
};

/// Files are polled, which works on every kind of disk and mount. A large folder is polled less often.
const MIN_POLL: Duration = Duration::from_millis(400);
const MAX_POLL: Duration = Duration::from_secs(5);
/// An edit is read once the files have been still for this long, so that a checkout is read whole.
const DEBOUNCE: Duration = Duration::from_millis(100);
/// Files that keep changing are read all the same, since one of the changes may be a revocation.
const MAX_CONFIG_DEBOUNCE: Duration = Duration::from_millis(500);
/// A checkout writes thousands of pins before the policies that go with them.
const MAX_PINS_DEBOUNCE: Duration = Duration::from_secs(10);

pub(super) struct Reconciler {
    gateway: Arc<Gateway>,
    loaded: Arc<Loaded>,
    /// Of the files, taken before they were last read.
    fingerprint: Fingerprint,
    /// Wakes the task that reports drift.
    may_have_drifted: Arc<Notify>,
    /// Since the last poll.
    has_loaded: bool,
}

impl Reconciler {
    pub fn new(gateway: Arc<Gateway>, loaded: Loaded, fingerprint: Fingerprint) -> Self {
        activate(&loaded);
        Self {
            gateway,
            loaded: Arc::new(loaded),
            fingerprint,
            may_have_drifted: Arc::default(),
            has_loaded: true,
        }
    }

    pub async fn run(mut self, mut hangups: Signal) {
        let reporting = drift::keep_reporting(Arc::clone(&self.gateway), Arc::clone(&self.may_have_drifted));
        Vital("the report of drift").spawn(reporting);
        let listed = Arc::clone(&self.loaded.context.listed);
        let mut poll = std::pin::pin!(sleep(MIN_POLL));
        loop {
            tokio::select! {
                _ = hangups.recv() => self.reload().await,
                () = listed.notified() => self.follow_listings(),
                () = &mut poll => {
                    // The allocator would keep what a load has freed until it is next busy.
                    if std::mem::take(&mut self.has_loaded) {
                        mimalloc::collect(true);
                    }
                    let began = Instant::now();
                    let seen = self.look().await;
                    poll.set(sleep((began.elapsed() * 100).clamp(MIN_POLL, MAX_POLL)));
                    if seen != self.fingerprint {
                        self.debounce(seen).await;
                        self.reload().await;
                    }
                }
            }
        }
    }

    async fn debounce(&self, mut seen: Fingerprint) {
        let mut deadline = Instant::now() + MAX_PINS_DEBOUNCE;
        while Instant::now() < deadline {
            if seen.config != self.fingerprint.config {
                deadline = deadline.min(Instant::now() + MAX_CONFIG_DEBOUNCE);
            }
            sleep(DEBOUNCE).await;
            if std::mem::replace(&mut seen, self.look().await) == seen {
                return;
            }
        }
    }

    async fn reload(&mut self) {
        self.fingerprint = self.look().await;
        let loaded = Arc::clone(&self.loaded);
        let Some(reread) = Vital("a reload").blocking(move || loaded.reread()).await else { return };
        self.gateway.is_stale.store(reread.is_err(), Relaxed);
        self.record(&reread);
        match reread {
            Ok(loaded) => {
                activate(&loaded);
                let earlier = std::mem::replace(&mut self.loaded, Arc::new(loaded));
                self.swap();
                // A subscription can hold an old view, and so a replaced upstream, for days.
                let is_kept =
                    |upstream| self.loaded.upstreams.values().any(|kept| Arc::ptr_eq(kept, upstream));
                earlier
                    .upstreams
                    .values()
                    .filter(|upstream| !is_kept(upstream))
                    .for_each(|upstream| upstream.retire());
                tracing::info!("reloaded");
            }
            Err(error) => tracing::error!(
                "the last good configuration stays in force:\n{}",
                text::visible(&error.to_string())
            ),
        }
    }

    /// The record bears the present time, and waits for its commit while the reload goes on.
    fn record(&self, reread: &Result<Loaded, Error>) {
        let (time, audit, lookup) =
            (Timestamp::now(), self.gateway.audit.clone(), self.loaded.lookup.clone());
        let files = reread.as_ref().ok().map(|loaded| Arc::clone(&loaded.files));
        let failure = reread.as_ref().err().map(ToString::to_string);
        self.gateway.tasks.spawn(async move {
            let provenance = lookup.provenance(files).await;
            audit.record(&Record {
                time: Some(time),
                outcome: Some(if failure.is_some() { "failed" } else { "ok" }),
                reason: failure.as_deref(),
                provenance: Some(&provenance),
                ..Record::new(Event::Reload)
            });
        });
    }

    fn swap(&mut self) {
        self.has_loaded = true;
        self.gateway.swap(self.loaded.catalog.refreshed());
        self.may_have_drifted.notify_one();
    }

    fn follow_listings(&mut self) {
        self.has_loaded = true;
        let refreshed = self.gateway.catalog().refreshed_if_stale();
        refreshed.into_iter().for_each(|catalog| self.gateway.swap(catalog));
        self.may_have_drifted.notify_one();
    }

    async fn look(&self) -> Fingerprint {
        let folder = self.loaded.context.folder.clone();
        Vital("the poll of the files")
            .blocking(move || Fingerprint::of(&folder))
            .await
            .unwrap_or(self.fingerprint)
    }
}

/// Starts the upstreams that have something to serve, and says which pins have nobody to serve them to.
fn activate(loaded: &Loaded) {
    loaded.catalog.items().for_each(|item| item.upstream.start());
    let unintended =
        loaded.catalog.excluded().filter(|(_, why)| !matches!(why, Exclusion::Retired | Exclusion::Code));
    for (item, why) in unintended.take(20) {
        tracing::warn!("{} is pinned but not served: {why}", item.shell_word());
    }
}
