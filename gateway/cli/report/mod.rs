//! `pinwall report`: what the views cost, against what is really called.

mod print;
mod sequences;

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::ControlFlow,
    sync::Arc,
};

use jiff::Timestamp;
use sequences::{Sequence, Sequences};
use serde::Serialize;

use super::{
    audit::{Location, Log},
    operator,
    outcome::{Failure, Format, Outcome, Verdict, note, say_json},
    progress::Progress,
};
use crate::{
    app::Loaded,
    audit::{
        Event,
        read::{Filter, Search, parse_time},
    },
    catalog::{Catalog, Item, View},
    config::Folder,
    model::{ItemId, ItemKind},
    store::{PersonUsage, Store, Usage},
};

#[derive(clap::Args)]
#[command(after_help = "Example:\n  pinwall report --since 30d")]
pub struct Args {
    /// Go only by calls from this time on: 2026-03-01, or 30d for thirty days ago
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    since: Option<Timestamp>,
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    #[command(flatten)]
    location: Location,
}

#[derive(Serialize)]
struct Report<'a> {
    /// Without any, nothing can be said to be unused.
    has_records: bool,
    callers: Vec<Caller<'a>>,
    groups: Vec<Group<'a>>,
    unused: Vec<Tool<'a>>,
    orphaned: Vec<Tool<'a>>,
    sequences: Vec<Sequence>,
}

#[derive(Serialize)]
struct Caller<'a> {
    name: &'a str,
    /// What its view costs on every turn. `None` if only its tokens say what it sees.
    tokens: Option<usize>,
    /// The items that it has used and still sees, with their upstreams' instructions.
    toolset: Vec<&'a ItemId>,
    /// `None` if it has used nothing.
    saving: Option<usize>,
}

#[derive(Serialize)]
struct Group<'a> {
    name: &'a str,
    /// What the view of someone who is in it alone costs on every turn.
    tokens: usize,
    items_seen: usize,
    /// Of those, the ones that its people have used.
    items_used: usize,
    /// Those who have called.
    people: BTreeSet<&'a str>,
}

#[derive(Serialize)]
struct Tool<'a> {
    item: &'a ItemId,
    owner: &'a str,
    seen_by: Vec<&'a str>,
    seen_by_groups: Vec<&'a str>,
    called_by: BTreeSet<&'a str>,
}

/// Each declared caller's view, and the items in it.
type Views<'a> = BTreeMap<&'a str, (&'a View, BTreeSet<&'a ItemId>)>;

pub fn run(args: Args, folder: &Folder) -> Outcome {
    let loaded = Loaded::read(folder)?;
    let both = async |store: &Store| Ok((store.usage().await?, store.person_usage(None).await?));
    let (mut usage, mut people) = operator::ask(folder, both)?.unwrap_or_default();
    people.retain(|used| args.since.is_none_or(|since| used.person.last_call >= since));
    let has_records = !usage.is_empty();
    usage.retain(|used| args.since.is_none_or(|since| used.last >= since));
    let filter = Filter { events: vec![Event::Call], since: args.since, ..Filter::default() };
    let progress = Progress::start("reading the audit log");
    let sequences = args.location.read(folder, move |log| find_sequences(log, &filter))?;
    drop(progress);

    let catalog = &loaded.catalog;
    let view = |name: &str| Some(catalog.view(&*catalog.keyring.named(name)?, None));
    let declared = catalog.config.policies.callers.keys();
    let declared: Vec<(&str, Arc<View>)> = declared.filter_map(|name| Some((&**name, view(name)?))).collect();
    let views: Views<'_> =
        declared.iter().map(|(name, view)| (*name, (&**view, view.ids().collect()))).collect();
    let (unused, orphaned) = tools(catalog, &views, &usage);
    let unused = if has_records { unused } else { Vec::new() };
    let report = Report {
        has_records,
        callers: callers(&views, &usage),
        groups: groups(catalog, &people),
        unused,
        orphaned,
        sequences,
    };
    match args.format {
        Format::Json => say_json(&report)?,
        Format::Text => print::print(&report),
    }
    Ok(Verdict::Fine)
}

fn callers<'a>(views: &Views<'a>, usage: &'a [Usage]) -> Vec<Caller<'a>> {
    let mut used: BTreeMap<&str, BTreeSet<&ItemId>> =
        views.keys().map(|name| (*name, BTreeSet::new())).collect();
    for record in usage {
        used.entry(&record.caller).or_default().insert(&record.item);
    }
    let caller = |(name, used): (&'a str, BTreeSet<&'a ItemId>)| {
        let Some((view, seen)) = views.get(name) else {
            return Caller { name, tokens: None, toolset: used.into_iter().collect(), saving: None };
        };
        let upstreams: BTreeSet<_> = used.intersection(seen).map(|id| &id.upstream).collect();
        let is_kept = |id: &ItemId| {
            used.contains(id) || id.kind == ItemKind::Instructions && upstreams.contains(&id.upstream)
        };
        let toolset: Vec<_> = seen.iter().copied().filter(|id| is_kept(id)).collect();
        let saving = (!toolset.is_empty()).then(|| view.tokens().saturating_sub(view.tokens_of(is_kept)));
        Caller { name, tokens: Some(view.tokens()), toolset, saving }
    };
    used.into_iter().map(caller).collect()
}

fn groups<'a>(catalog: &'a Catalog, usage: &'a [PersonUsage]) -> Vec<Group<'a>> {
    let group = |name: &'a String| {
        let view = catalog.view(&catalog.keyring.member_of(name)?, None);
        let theirs = || usage.iter().filter(move |used| used.person.groups.contains(name));
        let used: BTreeSet<&ItemId> = theirs().map(|used| &used.item).collect();
        Some(Group {
            name,
            tokens: view.tokens(),
            items_seen: view.ids().count(),
            items_used: view.ids().filter(|id| used.contains(id)).count(),
            people: theirs().map(|used| used.person.shown_as()).collect(),
        })
    };
    catalog.config.policies.groups.keys().filter_map(group).collect()
}

/// The tools and skills that nobody uses, and the items that no team answers for.
fn tools<'a>(catalog: &'a Catalog, views: &Views<'a>, usage: &'a [Usage]) -> (Vec<Tool<'a>>, Vec<Tool<'a>>) {
    let mut users = BTreeMap::<&ItemId, BTreeSet<&str>>::new();
    for record in usage {
        users.entry(&record.item).or_default().insert(&record.caller);
    }
    let members = Vec::from_iter(catalog.config.members());
    let tool = |item: &'a Arc<Item>| Tool {
        item: item.id(),
        owner: &item.access.owner,
        seen_by: views
            .iter()
            .filter(|(_, (_, seen))| seen.contains(item.id()))
            .map(|(name, _)| *name)
            .collect(),
        seen_by_groups: (members.iter().filter(|(_, member)| catalog.best_offer(item.id(), member).is_ok()))
            .map(|(name, _)| *name)
            .collect(),
        called_by: users.get(item.id()).cloned().unwrap_or_default(),
    };
    let is_unused =
        |id: &ItemId| matches!(id.kind, ItemKind::Tool | ItemKind::Skill) && !users.contains_key(id);
    let is_gone = |owner: &str| catalog.config.policies.teams.get(owner).is_none_or(|team| team.retired);
    (
        catalog.items().filter(|item| is_unused(item.id())).map(tool).collect(),
        catalog.items().filter(|item| is_gone(&item.access.owner)).map(tool).collect(),
    )
}

fn find_sequences(log: Log, filter: &Filter) -> Result<Vec<Sequence>, Failure> {
    let sources: Vec<_> = log.chains.into_iter().chain(log.pending.map(|(source, _)| source)).collect();
    let (mut search, mut sequences) = (Search::new(filter), Sequences::default());
    search.run(&sources, |entry| {
        let is_tool = |item: &String| item.parse().is_ok_and(|id: ItemId| id.kind == ItemKind::Tool);
        if let (Some("ok"), Some(caller), Some(item)) =
            (entry.outcome.as_deref(), entry.caller, entry.item.filter(is_tool))
        {
            sequences.add(caller, [entry.tenant, entry.subject], item, entry.time);
        }
        ControlFlow::Continue(())
    })?;
    if search.unreadable > 0 {
        note("warning: some lines of the audit log are not records; run `pinwall audit verify`");
    }
    Ok(sequences.reliable())
}
