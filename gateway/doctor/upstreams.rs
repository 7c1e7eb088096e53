//! Whether each upstream answers, and still offers what was pinned.

use std::sync::Arc;

use futures_util::{StreamExt, stream};
use jiff::Timestamp;

use super::report::{Area, Pending, Report};
use crate::{
    config::{Config, UpstreamSettings},
    contract::{Agreement, Lock},
    model::{ItemId, ItemKind, text},
    pins::{Fetched, Pins},
    review::{Fetches, Records, Registry, Selection, Status, page::count},
    upstream::{Code, Context, Fetcher, Listing},
};

/// Lists what each connection offers, as `fetch` does, but saves nothing.
pub struct Visit<'a> {
    pub config: &'a Config,
    pub pins: &'a Pins,
    pub context: &'a Context,
}

impl Visit<'_> {
    /// `obstacle` says why an upstream is not to be tried.
    pub async fn check(&self, obstacle: impl Fn(&str) -> Option<&'static str>, report: &mut Report) {
        let mut connections = Vec::new();
        for (name, upstream) in &self.config.settings.upstreams {
            self.check_code(name, upstream, report);
            match obstacle(name) {
                Some(why) => report.on(Area::Upstreams, name).skipped(why),
                None if upstream.tenants.is_empty() => connections.push((name, None, upstream)),
                None => connections.extend(upstream.tenants.keys().map(|it| (name, Some(&**it), upstream))),
            }
        }
        let visits = stream::iter(connections).map(|(name, tenant, upstream)| async move {
            (name, tenant, Fetcher::new(name, tenant, upstream, self.context).list(self.code(name)).await)
        });
        let mut visits = std::pin::pin!(visits.buffered(Fetcher::AT_ONCE));
        while let Some((name, tenant, listed)) = visits.next().await {
            let whose = tenant.map(|tenant| format!(" (tenant {tenant})")).unwrap_or_default();
            let check = report.on(Area::Upstreams, format_args!("{name}{whose}"));
            let flag = tenant.map(|it| format!(" --tenant {}", text::shell_word(it)));
            let fetch = format!("pinwall fetch {name}{}", flag.unwrap_or_default());
            match listed {
                Ok((_, listing)) => self.compare(name, &listing, &fetch, check),
                Err(cause) => check.error(cause, format_args!("`PINWALL_LOG=debug {fetch}` shows more")),
            }
        }
    }

    /// The code that is served, or that will be once something of the last fetch is published.
    fn code(&self, name: &str) -> Option<Arc<Code>> {
        if let Some(pin) = self.pins.code(name) {
            return Some(Code::new((*pin.definition).clone(), Some(pin.hash)));
        }
        let is_new = self.pins.items().all(|item| item.id.upstream != name);
        let launch = self.config.settings.upstreams.get(name)?.launch().ok().filter(|_| is_new)?;
        let lock = Fetched::load(&self.context.folder, name).ok()??.items.remove(&ItemId::code(name))?;
        (Lock(&lock).agreement(&launch) == Agreement::Same).then(|| Code::new(lock, None))
    }

    fn check_code(&self, name: &str, settings: &UpstreamSettings, report: &mut Report) {
        let fetches = Fetches::new();
        let registry = Registry::new(self.config, self.pins, &fetches, Box::new(|| Records::Absent));
        let id = format!("{name} (code)");
        match (registry.code_problem(name, settings), self.pins.code(name)) {
            (Some(it), _) if it.is_error() => report.on(Area::Upstreams, id).error(it.message, it.help),
            (Some(it), _) => report.on(Area::Upstreams, id).warning(it.message, it.help),
            (None, Some(pin)) => report.on(Area::Upstreams, id).ok(format_args!("pinned as {}", pin.version)),
            (None, None) => {}
        }
    }

    fn compare(&self, name: &str, listing: &Listing, fetch: &str, check: Pending<'_>) {
        if let Some((kind, cause)) = listing.failed.first() {
            let message = format_args!("its {kind}s could not be listed: {cause}");
            return check.warning(message, "tell its vendor; calls to its other items go on");
        }
        let fetched = Fetched {
            upstream: name.to_owned(),
            tenant: None,
            time: Timestamp::now(),
            items: listing.items.iter().map(|(id, live)| (id.clone(), live.definition())).collect(),
            skipped: listing.skipped.to_vec(),
            varying: Default::default(),
        };
        let fetches = Fetches::from([(name.to_owned(), fetched)]);
        let registry = Registry::new(self.config, self.pins, &fetches, Box::new(|| Records::Absent));
        let mut pending = registry.pending(&Selection::default());
        pending.retain(|it| it.id.kind != ItemKind::Code);
        let new = pending.iter().filter(|it| it.status == Status::New).count();
        match (pending.len() - new, listing.skipped.len()) {
            (0, 0) => check
                .ok(format_args!("it offers {}, {new} not yet pinned", count(listing.items.len(), "item"))),
            (0, skipped) => check.warning(
                format_args!("{} cannot be used", count(skipped, "item")),
                format_args!("`{fetch}` says why"),
            ),
            (drifted, _) => check.warning(
                format_args!("it has changed or removed {}", count(drifted, "pinned item")),
                format_args!("run `{fetch}`, then `pinwall diff`"),
            ),
        }
    }
}
