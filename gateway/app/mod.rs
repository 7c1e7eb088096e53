//! Wiring: starts the parts, keeps the catalog current, and stops them in order.

mod admin;
mod drift;
mod fingerprint;
mod interrupt;
mod load;
mod metrics;
mod one_call;
mod reconciler;
mod serve;
mod stand_in;
mod upkeep;

use std::{sync::Arc, time::Duration};

pub use interrupt::until_interrupted;
pub use load::{Error, Loaded};
pub use one_call::OneCall;
pub use serve::{Listen, serve};
pub use stand_in::StandIn;

pub use crate::telemetry::start_logging;
use crate::{
    audit::{Audit, read::Entry},
    call::Gateway,
    config::Folder,
    inspect::{Scanner, Scanners},
    notify::{Notice, Notifier},
    record::Who,
    store::Store,
    upstream,
};

/// How long calls in flight get to finish. It fits within the 30 s that orchestrators usually allow.
const DRAIN: Duration = Duration::from_secs(20);

/// A gateway with its store and audit log open.
pub struct App {
    pub gateway: Arc<Gateway>,
    upstreams: upstream::Context,
}

impl App {
    /// Contacts no upstream. A store that is merely unreachable does not keep the gateway from starting.
    pub async fn start(folder: &Folder, loaded: &Loaded) -> Result<Self, Error> {
        let settings = &loaded.catalog.config.settings;
        let store = Store::open(folder, settings)?;
        match store.ready().await {
            Err(error) if error.is_transient() => {
                tracing::warn!("ledgered calls are refused until the store is back: {error}")
            }
            ready => ready?,
        }
        loaded.vault.attach(&store).map_err(Error::TokenKeys)?;
        let notifier = Notifier::start(settings, folder)?;
        Scanner::check_all(settings, &folder.root)?;
        let announcer = notifier.clone();
        let on_decision = Box::new(move |decision: &Entry| announce(decision, &announcer));
        let provenance = loaded.lookup.provenance(Some(Arc::clone(&loaded.files))).await;
        let audit = Audit::open(&settings.audit, folder, store.clone(), provenance, on_decision).await?;
        let (catalog, scanners) = (loaded.catalog.refreshed(), Scanners::new(&folder.root));
        let gateway = Arc::new(Gateway::new(catalog, store, audit, notifier, scanners, loaded.vault.clone()));
        upkeep::start(&gateway, folder).await;
        Ok(Self { gateway, upstreams: loaded.context.clone() })
    }

    /// Lets calls finish, stops every child, and then makes the ledger and the log durable.
    pub async fn stop(self, impatient: impl Future<Output = ()>) -> Result<(), Error> {
        let Self { gateway, upstreams } = self;
        gateway.stopping.cancel();
        gateway.tasks.close();
        tokio::select! {
            () = gateway.tasks.wait() => {}
            () = tokio::time::sleep(DRAIN) => tracing::warn!("stopping with calls still in flight"),
            () = impatient => {}
        }
        upstreams.shut_down().await;
        // Calls that were cut off just now still record their outcome.
        let _ = tokio::time::timeout(Duration::from_secs(1), gateway.tasks.wait()).await;
        gateway.record_not_found();
        if let Err(error) = gateway.store.flush().await {
            tracing::warn!("the store could not be flushed: {error}");
        }
        // The log's last records can hold a decision to announce.
        let closed = gateway.audit.close().await;
        gateway.notifier.close().await;
        Ok(closed?)
    }
}

/// Tells the webhook what became of an approval.
fn announce(decision: &Entry, notifier: &Notifier) {
    let Entry { approval_id: Some(id), item: Some(item), outcome: Some(outcome), approver: Some(by), .. } =
        decision
    else {
        return;
    };
    let who = Who {
        caller: decision.caller.as_deref(),
        subject: decision.subject.as_deref(),
        person: decision.person.as_deref(),
        groups: decision.groups.as_deref().unwrap_or_default(),
        tenant: decision.tenant.as_deref(),
        ..Who::default()
    };
    notifier.post(Notice::Decision {
        id,
        who,
        item,
        outcome,
        by,
        by_name: decision.approver_name.as_deref(),
    });
}
