//! Saving what the upstreams publish now, for a reviewer. Nothing is served or pinned.

use std::{collections::BTreeMap, fmt::Display, sync::Arc};

use futures_util::{StreamExt, stream};
use jiff::Timestamp;
use serde::Serialize;

use crate::{
    app::until_interrupted,
    config::{Config, Folder, Unpinnable, UpstreamSettings},
    contract::{Agreement, Lock, varying_parts},
    credentials::Vault,
    model::{Failure, ItemId, ItemKind, Revision, text},
    pins::{Fetched, Pin, Pins},
    review::page::count,
    upstream::{Cause, Code, Context, Fetcher, Listing},
};

pub struct Request<'a> {
    /// Empty for all of them.
    pub upstreams: &'a [String],
    /// Whose connection to use, where tenants have their own. By default, the first one's.
    pub tenant: Option<&'a String>,
    /// Takes the newest packages in place of the pinned code.
    pub upgrade: bool,
    /// Told what is being installed, and whose code cannot be locked.
    pub announce: fn(&str),
}

#[derive(Serialize, Default)]
pub struct Report {
    pub upstream: String,
    pub tenant: Option<String>,
    pub revision: Option<Revision>,
    pub items: BTreeMap<ItemKind, usize>,
    pub skipped: Vec<Skipped>,
    /// Pointers for `--ignore`, to what differed between two starts.
    pub varying: BTreeMap<ItemId, Vec<String>>,
    pub notes: Vec<String>,
    /// Set if nothing was saved, so that the last good fetch stands.
    pub error: Option<String>,
}

#[derive(Serialize)]
pub struct Skipped {
    pub item: Option<ItemId>,
    pub reason: String,
}

/// Returns a report on each upstream, by name. `progress` hears which ones are awaited: at the start, and with
/// each report as it comes.
pub async fn run(
    folder: &Folder,
    request: &Request<'_>,
    mut progress: impl FnMut(Option<&Report>, &[&str]),
) -> Result<Vec<Report>, Failure> {
    let settings = Config::load(folder)?.settings;
    let chosen = choose(request, &settings.upstreams)?;
    let mut context = Context::new(folder, settings.limits, Vault::new(folder, &settings));
    context.announce = request.announce;
    let has_launcher = chosen.iter().any(|(name, _)| settings.upstreams[*name].launch().is_ok());
    let pins = if has_launcher && !request.upgrade { Pins::load(folder)? } else { Pins::default() };

    let mut awaited = Vec::from_iter(chosen.iter().map(|&(name, _)| name));
    progress(None, &awaited);
    let fetching = stream::iter(chosen)
        .map(|(name, tenant)| fetch(name, tenant, &settings.upstreams[name], pins.code(name), &context));
    let reporting = fetching.buffer_unordered(Fetcher::AT_ONCE).inspect(|report| {
        awaited.retain(|name| *name != report.upstream);
        progress(Some(report), &awaited);
    });
    let reports = until_interrupted(reporting.collect::<Vec<_>>()).await;
    context.shut_down().await;
    let mut reports = reports?;
    reports.sort_by(|a, b| a.upstream.cmp(&b.upstream));
    Ok(reports)
}

/// Each chosen upstream, with the tenant whose connection is used.
fn choose<'a>(
    request: &Request<'a>,
    upstreams: &'a BTreeMap<String, UpstreamSettings>,
) -> Result<Vec<(&'a str, Option<&'a str>)>, Failure> {
    if let Some(unknown) = request.upstreams.iter().find(|name| !upstreams.contains_key(*name)) {
        let known = upstreams.keys().map(String::as_str).collect::<Vec<_>>().join(", ");
        return Err(Failure::new(format_args!("pinwall.toml has no upstream `{unknown}`; it has: {known}")));
    }
    if upstreams.is_empty() {
        return Err(Failure::new(
            "pinwall.toml has no upstream yet; add an [upstreams.NAME] table, or run `pinwall init --from FILE`",
        ));
    }
    let mut chosen = Vec::new();
    for (name, upstream) in
        upstreams.iter().filter(|(name, _)| request.upstreams.is_empty() || request.upstreams.contains(name))
    {
        let tenant = match (request.tenant, upstream.tenants.keys().next()) {
            (_, None) => None,
            (None, first) => first,
            (Some(tenant), _) if upstream.tenants.contains_key(tenant) => Some(tenant),
            (Some(_), _) if request.upstreams.is_empty() => continue,
            (Some(tenant), _) => {
                return Err(Failure::new(format_args!(
                    "there is no [upstreams.{name}.tenants.{tenant}] table"
                )));
            }
        };
        chosen.push((name.as_str(), tenant.map(String::as_str)));
    }
    match request.tenant {
        Some(tenant) if chosen.iter().all(|(_, own)| own.is_none()) => Err(Failure::new(format_args!(
            "no such upstream has a connection for tenant `{tenant}`; leave out `--tenant`"
        ))),
        _ => Ok(chosen),
    }
}

async fn fetch(
    name: &str,
    tenant: Option<&str>,
    settings: &UpstreamSettings,
    pinned: Option<&Pin>,
    context: &Context,
) -> Report {
    let mut report =
        Report { upstream: name.to_owned(), tenant: tenant.map(str::to_owned), ..Report::default() };
    let fetcher = Fetcher::new(name, tenant, settings, context);
    let saving = async {
        let code = choose_code(name, settings, pinned, &fetcher, context.announce).await?;
        let (revision, listing) = fetcher.list(code.clone()).await?;
        if listing.disowns_tools && (listing.items.is_empty() || had_tools(name, &context.folder)) {
            return Err(Cause::new("it declares tools, but answers `tools/list` with \"method not found\""));
        }
        // A folder of skills has no revision, and nothing to start.
        if revision.is_some() {
            match fetcher.list(code.clone()).await {
                Ok((_, second)) => compare_starts(&listing, &second, &mut report),
                Err(cause) => {
                    report.notes.push(format!("a second start, to see what varies, failed: {cause}"))
                }
            }
        }
        let mut fetched = snapshot(&report, &listing, &context.folder);
        fetched.items.extend(code.map(|code| (ItemId::code(name), code.definition.clone())));
        fetched.save(&context.folder).map(|()| (revision, fetched)).map_err(Cause::new)
    };
    match saving.await {
        Ok((revision, fetched)) => {
            report.revision = revision;
            fetched.items.keys().for_each(|id| *report.items.entry(id.kind).or_default() += 1);
            report.skipped =
                fetched.skipped.into_iter().map(|(item, reason)| Skipped { item, reason }).collect();
        }
        Err(cause) => report.error = Some(cause.to_string()),
    }
    report
}

/// The pinned code, for as long as `args` asks for the same. `None` where the command runs as it is written.
async fn choose_code(
    name: &str,
    settings: &UpstreamSettings,
    pinned: Option<&Pin>,
    fetcher: &Fetcher,
    announce: fn(&str),
) -> Result<Option<Arc<Code>>, Cause> {
    let unpinned = |why: &dyn Display| {
        announce(&text::one_line(&format!("{name}: its code is not locked, since {why}")))
    };
    let launch = match settings.launch() {
        Ok(launch) => launch,
        Err(Unpinnable::NoLauncher | Unpinnable::TurnedOff) => return Ok(None),
        Err(why) => {
            unpinned(&why);
            return Ok(None);
        }
    };
    if let Some(pin) = pinned.filter(|pin| Lock(&pin.definition).agreement(&launch) == Agreement::Same) {
        return Ok(Some(Code::new((*pin.definition).clone(), Some(pin.hash))));
    }
    let code = fetcher.newest_code(&launch).await?;
    if code.is_none() {
        unpinned(&format_args!(
            "`{}` finds the package on this host; add `@latest` to take the registry's",
            launch.launcher
        ));
    }
    Ok(code)
}

fn compare_starts(first: &Listing, second: &Listing, report: &mut Report) {
    for (id, one) in &first.items {
        let Some(other) = second.items.get(id).filter(|other| other.hash != one.hash) else { continue };
        let parts = varying_parts(id.kind, &one.definition(), &other.definition());
        report.varying.extend((!parts.is_empty()).then(|| (id.clone(), parts)));
    }
    let only_in = |this: &Listing, that: &Listing| {
        Vec::from_iter(this.items.keys().filter(|id| matches!(that.find(id), Ok(None))).cloned())
    };
    let unsteady = [only_in(first, second), only_in(second, first)].concat();
    report.notes.extend(unsteady.iter().min().map(|id| {
        format!(
            "only one of two starts listed {}, such as {}",
            count(unsteady.len(), "item"),
            id.shell_word()
        )
    }));
}

fn had_tools(upstream: &str, folder: &Folder) -> bool {
    let earlier = Fetched::load(folder, upstream).ok().flatten();
    earlier.is_some_and(|earlier| earlier.items.keys().any(|id| id.kind == ItemKind::Tool))
}

/// Where a list of prompts or resources failed, the last good fetch of that kind is carried over.
fn snapshot(report: &Report, listing: &Listing, folder: &Folder) -> Fetched {
    let failed = |id: &ItemId| listing.failed.iter().any(|(kind, _)| *kind == id.kind);
    let earlier = (!listing.failed.is_empty())
        .then(|| Fetched::load(folder, &report.upstream).ok().flatten())
        .flatten();
    let carried = earlier.into_iter().flat_map(|earlier| earlier.items).filter(|(id, _)| failed(id));
    let listed = listing.items.iter().map(|(id, live)| (id.clone(), live.definition()));
    let unlisted = listing
        .failed
        .iter()
        .map(|(kind, cause)| (None, format!("its {kind}s could not be listed: {cause}")));
    Fetched {
        upstream: report.upstream.clone(),
        tenant: report.tenant.clone(),
        time: Timestamp::now(),
        items: carried.chain(listed).collect(),
        skipped: listing.skipped.iter().cloned().chain(unlisted).collect(),
        varying: report.varying.clone(),
    }
}
