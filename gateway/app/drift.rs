//! Telling operators, once, when an item drifts and when it is back.

use std::collections::BTreeMap;

use crate::{
    audit::{Event, Record},
    call::Gateway,
    catalog::{Catalog, Item, Standing},
    model::{ItemId, ItemKind, text},
    notify::Notice,
    upstream::Listing,
};

/// What was last said about each drifted item, by tenant.
#[derive(Default)]
pub(super) struct DriftReport(BTreeMap<(ItemId, Option<String>), &'static str>);

impl DriftReport {
    pub fn update(&mut self, gateway: &Gateway, catalog: &Catalog) {
        let mut earlier = std::mem::take(&mut self.0);
        for item in catalog.items() {
            for (tenant, listing) in item.upstream.observations() {
                let now = news(item, tenant, &listing);
                if now.is_none() && earlier.is_empty() {
                    continue;
                }
                let key = (item.id().clone(), tenant.map(str::to_owned));
                if earlier.remove(&key) != now {
                    report(gateway, item, tenant, now);
                }
                self.0.extend(now.map(|now| (key, now)));
            }
        }
    }
}

pub(super) fn has_drifted(item: &Item) -> bool {
    item.upstream.observations().any(|(tenant, listing)| news(item, tenant, &listing).is_some())
}

fn news(item: &Item, tenant: Option<&str>, listing: &Listing) -> Option<&'static str> {
    match item.standing(listing).ok()? {
        Standing::Pinned(_) => None,
        Standing::Gone if item.upstream.is_personal(tenant) => None,
        Standing::RidingOut(_) => Some("has changed harmlessly upstream, and is served as pinned"),
        _ if item.id().kind == ItemKind::Instructions => {
            Some("have changed upstream, and are served as pinned")
        }
        Standing::Changed => Some("has changed upstream, and is withheld"),
        Standing::Gone => Some("is no longer listed upstream, and is withheld"),
    }
}

fn report(gateway: &Gateway, item: &Item, tenant: Option<&str>, news: Option<&str>) {
    let (id, pin) = (item.id(), item.newest());
    let word = id.shell_word();
    match news {
        None => tracing::info!("{word} matches a pin again"),
        Some(reason) => {
            let tenant =
                tenant.map(|tenant| format!(" --tenant {}", text::shell_word(tenant))).unwrap_or_default();
            tracing::warn!(
                "{word} {reason}. Run `pinwall fetch {}{tenant} && pinwall diff {word}`",
                id.upstream
            );
            gateway.notifier.post(Notice::Drift { item: id, reason });
        }
    }
    let reason =
        tenant.map(|tenant| format!("for tenant {tenant}, it {}", news.unwrap_or("matches a pin again")));
    gateway.audit.record(&Record {
        item: Some(id),
        version: Some(&pin.version),
        pin: Some(pin.hash),
        outcome: Some(if news.is_some() { "drifted" } else { "restored" }),
        reason: reason.as_deref().or(news),
        ..Record::new(Event::Drift)
    });
}
