//! `pinwall publish`: pins what the last fetch saved, and contacts no upstream.

mod flags;
mod labels;

use std::{collections::BTreeSet, path::PathBuf};

pub use flags::{Flags, Mistake};

use super::{
    outcome::{Failure, Format, Outcome, Verdict, note, say, say_json},
    problems::{self, Stream},
    review::plan,
};
use crate::{
    config::Folder,
    model::{ChangeClass, Digest, ItemId, ItemKind, ItemPattern, text},
    pins::{SignOff, Writer, in_parallel, pin_path},
    review::{
        Decisions, Problem, Publication, Published, Registry, Selection, Status, Workspace, digest,
        page::count,
    },
};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  pinwall publish pay/lookup --side-effect read
  pinwall publish pay/refund --side-effect write_non_idempotent --bind account=tenant
  pinwall publish --changed --max-class patch
  pinwall publish --plan plan.toml")]
pub struct Args {
    /// UPSTREAM/TOOL, UPSTREAM/prompt:NAME, UPSTREAM/resource:URI, UPSTREAM/instructions:, UPSTREAM/code: or UPSTREAM/*
    #[arg(value_name = "ITEM", required_unless_present_any = ["plan", "changed"])]
    items: Vec<ItemPattern>,
    /// Publish the rows of a file from `review --plan`
    #[arg(long, value_name = "FILE", conflicts_with_all = ["items", "changed", "Flags"])]
    plan: Option<PathBuf>,
    /// Only items that are pinned already and have changed
    #[arg(long)]
    changed: bool,
    /// With --changed, leave out changes larger than this: patch, minor or major
    #[arg(long, value_name = "CLASS", requires = "changed")]
    max_class: Option<ChangeClass>,
    /// Refuse unless the differences are still those that `diff` printed this digest for
    #[arg(long, value_name = "DIGEST")]
    expect: Option<Digest>,
    /// Who reviewed it [default: git's user.name]
    #[arg(long, value_name = "NAME")]
    reviewer: Option<String>,
    /// The ticket or pull request to record in each pin
    #[arg(long = "ref", value_name = "URL")]
    reference: Option<String>,
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    #[command(flatten)]
    flags: Flags,
}

pub fn run(args: Args, folder: &Folder) -> Outcome {
    let plan = args.plan.map(|path| plan::read(&folder.root.join(path), folder)).transpose()?;
    let (rows, labels) = plan.map(|plan| (plan.rows, plan.labels)).unzip();
    let planned = rows.iter().flatten().map(|row| ItemPattern::Item(row.id.clone()));
    let selection: Selection = args.items.into_iter().chain(planned).collect();
    let decisions = args.flags.decisions(folder).map_err(Failure::new)?;
    let mut workspace = Workspace::with_fetches(folder, &selection)?;
    let sign_off = workspace.sign_off(args.reviewer, args.reference)?;

    let objections = |registry: &Registry| {
        let mut found = Vec::from_iter(args.expect.and_then(|it| unexpected(registry, &selection, it)));
        found.extend(rows.iter().flatten().filter_map(|row| row.staleness(registry)));
        found.extend(rows.iter().flatten().filter_map(|row| row.misplaced_repeats(registry.pins)));
        (!found.is_empty()).then(|| Publication { problems: found, ..Publication::default() })
    };
    let publish_rows = |registry: &Registry| {
        let orders = Vec::from_iter(rows.iter().flatten().map(|row| (&row.id, &row.decisions)));
        registry.publish(&orders, &sign_off)
    };
    let refusal = match rows.as_deref().zip(labels.flatten()) {
        Some((rows, changes)) => labels::adopt(&mut workspace, rows, changes, |registry| {
            objections(registry).unwrap_or_else(|| publish_rows(registry))
        })?,
        None => None,
    };

    let writer = Writer::open(folder)?;
    let registry = workspace.registry(writer.pins());
    let publication = match refusal.or_else(|| objections(&registry)) {
        Some(refusal) => refusal,
        None if rows.is_some() => publish_rows(&registry),
        None if args.changed => {
            workspace.require_comparable(writer.pins(), &selection)?;
            publish_alike(
                &registry,
                &selection,
                changed(&registry, &selection, args.max_class),
                &decisions,
                &sign_off,
            )?
        }
        None => {
            let whole = selection.upstreams.iter().flat_map(|upstream| registry.publishable(upstream));
            let ids: BTreeSet<_> = whole.chain(&selection.items).collect();
            publish_alike(&registry, &selection, ids, &decisions, &sign_off)?
        }
    };
    drop(registry);
    writer.commit(&publication.items)?;
    match args.format {
        Format::Json => say_json(&publication)?,
        Format::Text => report(&publication),
    }
    // Only now, since an edit takes the lock that the writer held.
    if let Some(rows) = rows.filter(|_| !publication.is_refused()) {
        plan::save_repeats(&rows, &workspace.config, folder)?;
    }
    Ok(Verdict::fine_if(!publication.is_refused()))
}

/// Publishes items under one set of flags. Those for tools pass over other items, unless no tool could be meant.
fn publish_alike(
    registry: &Registry,
    selection: &Selection,
    ids: BTreeSet<&ItemId>,
    decisions: &Decisions,
    sign_off: &SignOff,
) -> Result<Publication, Failure> {
    let is_code = |id: &ItemId| id.kind == ItemKind::Code;
    let served = ids.iter().filter(|id| !is_code(id)).count();
    if decisions.terms.name.is_some() && served > 1 {
        return Err(Failure::new("`--name` is for one item; run `pinwall publish` on each by itself"));
    }
    let is_tool = |id: &ItemId| id.kind == ItemKind::Tool;
    let could_mean_a_tool = |id: &&ItemId| is_tool(id) || !selection.items.contains(id);
    let for_others = ids.iter().any(could_mean_a_tool).then(|| decisions.without_tool_flags());
    let for_code = Decisions::default();
    let order = |id| match &for_others {
        _ if is_code(id) && served > 0 => (id, &for_code),
        Some(for_others) if !is_tool(id) => (id, for_others),
        _ => (id, decisions),
    };
    Ok(registry.publish(&Vec::from_iter(ids.into_iter().map(order)), sign_off))
}

fn changed<'a>(
    registry: &Registry<'a>,
    selection: &Selection,
    most: Option<ChangeClass>,
) -> BTreeSet<&'a ItemId> {
    let mut pending = registry.pending(selection);
    pending.retain(|it| it.status == Status::Changed && !registry.is_set_aside(it.id));
    let classes = in_parallel(&pending, |it| registry.class_of_change(it.id));
    let mut ids = BTreeSet::new();
    for (it, class) in pending.iter().zip(classes) {
        match class {
            Some(class) if most.is_some_and(|most| class > most) => {
                note(format_args!(
                    "left for `pinwall review`: {} ({class})",
                    text::one_line(&it.id.to_string())
                ));
            }
            _ => drop(ids.insert(it.id)),
        }
    }
    ids
}

/// The digest may be of these items alone, of their upstreams or of everything: each covers them.
fn unexpected(registry: &Registry, selection: &Selection, expected: Digest) -> Option<Problem> {
    let (all, upstreams) = (registry.pending(&Selection::default()), selection.named_upstreams());
    let digests = [
        digest(all.iter().filter(|it| selection.contains(it.id))),
        digest(all.iter().filter(|it| upstreams.is_empty() || upstreams.contains(it.id.upstream.as_str()))),
        digest(&all),
    ];
    (!digests.contains(&expected)).then(|| {
        let message = "these are not the differences that `diff` printed that digest for";
        Problem::error(
            "unexpected",
            "--expect",
            message,
            "run `pinwall diff` on the same items, and read it again",
        )
    })
}

fn report(publication: &Publication) {
    problems::show(&publication.problems, Stream::Error);
    if publication.is_refused() {
        return note("Nothing was published.");
    }
    publication.published.iter().for_each(announce);
    let skipped = Some(publication.unchanged.len()).filter(|number| *number > 0);
    let skipped = skipped.map(|number| format!(", and skipped {number} unchanged")).unwrap_or_default();
    say(format_args!("Published {}{skipped}.", count(publication.published.len(), "item")));
}

pub fn announce(Published { item, version, class, side_effect, broken_callers, .. }: &Published) {
    let class = class.map_or("new", |class| class.max(ChangeClass::Patch).as_str());
    let broken: String = broken_callers.iter().map(|name| format!(", breaks {name}")).collect();
    let line = format!("pinned {item} {version} ({class}, {side_effect}{broken}) in {}", pin_path(item));
    say(text::one_line(&line));
}
