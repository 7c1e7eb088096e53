//! Whether each upstream is confined, answers, and still offers what was pinned.

use futures_util::{StreamExt, stream};
use jiff::Timestamp;

use super::report::{Area, Pending, Report};
use crate::{
    cli::fetch::AT_ONCE,
    config::{Config, Connection, Folder, Settings},
    model::text,
    pins::{Fetched, Pins},
    review::{Fetches, Records, Registry, Selection, Status, page::count},
    sandbox::Sandbox,
    upstream::{self, Context, Listing},
};

/// Returns the upstreams whose sandbox is refused.
pub fn check_sandboxes<'a>(settings: &'a Settings, folder: &Folder, report: &mut Report) -> Vec<&'a str> {
    let mut unfit = Vec::new();
    for (name, upstream) in &settings.upstreams {
        let Connection::Stdio { command, .. } = &upstream.connection else { continue };
        let check = report.on(Area::Sandbox, name);
        match upstream.sandbox.as_ref().map(|own| (own, Sandbox::new(name, None, own, folder).check())) {
            None if command.literal() == Some("pinwall") => check.ok("none, but the server is pinwall's own"),
            None => check.warning(
                "none, so the server can read the gateway's secrets and change what it may write",
                format_args!("add an [upstreams.{name}.sandbox] table with the paths that it needs"),
            ),
            Some((_, Err(error))) => {
                check.failed(error);
                unfit.push(name.as_str());
            }
            Some((own, _)) if own.network && settings.anonymous.is_some() => check.warning(
                "with `network`, the server can call the gateway as the anonymous caller",
                "remove `anonymous` and give callers keys, or install the server so that it needs no network",
            ),
            Some(_) => check.ok("this kernel enforces it, and its grants expose nothing"),
        }
    }
    unfit
}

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
            match obstacle(name) {
                Some(why) => report.on(Area::Upstreams, name).skipped(why),
                None if upstream.tenants.is_empty() => connections.push((name, None, upstream)),
                None => connections.extend(upstream.tenants.keys().map(|it| (name, Some(&**it), upstream))),
            }
        }
        let visits = stream::iter(connections).map(|(name, tenant, upstream)| async move {
            (name, tenant, upstream::fetch(name, tenant, upstream, self.context).await)
        });
        let mut visits = std::pin::pin!(visits.buffered(AT_ONCE));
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
        };
        let fetches = Fetches::from([(name.to_owned(), fetched)]);
        let registry = Registry::new(self.config, self.pins, &fetches, Box::new(|| Records::Absent));
        let pending = registry.pending(&Selection::default());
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
