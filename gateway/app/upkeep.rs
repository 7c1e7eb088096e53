//! Background chores: following suspensions, and sweeping what has expired.

use std::{path::PathBuf, sync::Arc, time::Duration};

use serde::{Deserialize, Serialize};
use tokio::time::sleep;

use crate::{
    call::Gateway,
    config::{self, Folder},
    model::{ItemPattern, SuspendedParty},
    store::UPKEEP_INTERVAL,
    telemetry::Vital,
};

const TICK: Duration = Duration::from_millis(250);

/// Returns once the suspensions are in force.
pub(super) async fn start(gateway: &Arc<Gateway>, folder: &Folder) {
    let mut suspensions = Suspensions::remembered(folder);
    gateway.suspend(suspensions.patterns.clone());
    gateway.suspend_parties(&suspensions.parties);
    suspensions.follow(gateway).await;
    Vital("the follower of suspensions").spawn(follow_suspensions(Arc::clone(gateway), suspensions));
    Vital("the recorder of suspended subjects").spawn(hold_suspended(Arc::clone(gateway)));
    follow_revocations(gateway).await;
    Vital("the follower of revocations").spawn(keep_following_revocations(Arc::clone(gateway)));
    Vital("the recorder of unknown names").spawn(record_not_found(Arc::clone(gateway)));
    Vital("the sweep of the ledger").spawn(sweep(Arc::clone(gateway)));
}

async fn follow_suspensions(gateway: Arc<Gateway>, mut suspensions: Suspensions) {
    while pause(&gateway, TICK).await {
        suspensions.follow(&gateway).await;
    }
}

async fn hold_suspended(gateway: Arc<Gateway>) {
    let mut unheld = Vec::new();
    while pause(&gateway, TICK).await {
        if unheld.is_empty() {
            unheld = gateway.catalog().keyring.take_unheld();
        }
        if !unheld.is_empty() && gateway.store.hold_suspended(unheld.clone()).await.is_ok() {
            unheld.clear();
        }
    }
}

async fn keep_following_revocations(gateway: Arc<Gateway>) {
    while pause(&gateway, TICK).await {
        follow_revocations(&gateway).await;
    }
}

async fn follow_revocations(gateway: &Gateway) {
    let has_broker = gateway.catalog().config.settings.broker.is_some();
    if has_broker {
        gateway.broker.follow_revocations().await;
    }
}

async fn record_not_found(gateway: Arc<Gateway>) {
    while pause(&gateway, TICK).await {
        gateway.record_not_found();
    }
}

async fn sweep(gateway: Arc<Gateway>) {
    while pause(&gateway, UPKEEP_INTERVAL).await {
        gateway.tidy();
        for call in gateway.store.ledger().upkeep().await.unwrap_or_default() {
            gateway.report_unknown(call.id, call.origin.who(), &call.origin.item.to_string());
        }
    }
}

/// False when the gateway stops.
async fn pause(gateway: &Gateway, duration: Duration) -> bool {
    gateway.stopping.run_until_cancelled(sleep(duration)).await.is_some()
}

/// The last known suspensions. A copy is kept on disk, so that a restart while the store is down lifts none.
struct Suspensions {
    path: PathBuf,
    patterns: Vec<ItemPattern>,
    parties: Vec<SuspendedParty>,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    format: u32,
    suspended: Vec<String>,
    #[serde(default)]
    parties: Vec<SuspendedParty>,
}

impl Suspensions {
    fn remembered(folder: &Folder) -> Self {
        let path = folder.state.join("suspended.json");
        let stored =
            std::fs::read(&path).ok().and_then(|bytes| serde_json::from_slice::<Stored>(&bytes).ok());
        let patterns =
            stored.iter().flat_map(|stored| &stored.suspended).filter_map(|pattern| pattern.parse().ok());
        Self { patterns: patterns.collect(), parties: stored.map(|it| it.parties).unwrap_or_default(), path }
    }

    async fn follow(&mut self, gateway: &Gateway) {
        let Ok((items, parties)) =
            tokio::try_join!(gateway.store.suspensions(), gateway.store.party_suspensions())
        else {
            return;
        };
        let patterns: Vec<_> = items.into_iter().map(|suspension| suspension.pattern).collect();
        let parties: Vec<_> = parties.into_iter().map(|suspension| suspension.who).collect();
        if patterns == self.patterns && parties == self.parties {
            return;
        }
        gateway.suspend(patterns.clone());
        if parties != self.parties {
            gateway.suspend_parties(&parties);
        }
        let stored =
            Stored { format: 1, suspended: patterns.iter().map(ToString::to_string).collect(), parties };
        if let Ok(Err(error)) =
            serde_json::to_vec(&stored).map(|bytes| config::write_atomically(&self.path, &bytes))
        {
            tracing::warn!("{error}");
        }
        (self.patterns, self.parties) = (patterns, stored.parties);
    }
}
