//! `pinwall publish`: pins what the last fetch saved, and contacts no upstream.

mod flags;

use std::path::PathBuf;

use super::{
    outcome::{Failure, Format, Outcome, Verdict, note, say, say_json},
    problems::{self, Stream},
};
use crate::{
    config::Folder,
    model::{ChangeClass, Digest, ItemPattern, text},
    pins::{Writer, pin_path},
    review::{Flags, Publication, Published, Registry, Selection, Workspace, page::count, plan::Plan},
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
    /// Only items that are pinned already and have changed. Flagged ones are left out, unless you --accept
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
    flags: flags::Flags,
}

pub fn run(args: Args, folder: &Folder) -> Outcome {
    let plan = args.plan.map(|path| Plan::read(&folder.root.join(path), folder)).transpose()?;
    let planned = plan.iter().flat_map(Plan::items).map(|id| ItemPattern::Item(id.clone()));
    let selection: Selection = args.items.into_iter().chain(planned).collect();
    let decisions = Flags::from(args.flags).decisions(folder).map_err(Failure::new)?;
    let mut workspace = Workspace::with_fetches(folder, &selection)?;
    let sign_off = workspace.sign_off(args.reviewer, args.reference)?;

    let unexpected = |registry: &Registry| {
        let problem = args.expect.and_then(|digest| registry.unexpected(&selection, digest));
        problem.map(|problem| Publication::refusal(vec![problem]))
    };
    let refusal = match &plan {
        Some(plan) => plan.adopt_rules(
            &mut workspace,
            |registry| unexpected(registry).unwrap_or_else(|| plan.publish(registry, &sign_off)),
            |line| note(text::one_line(line)),
        )?,
        None => None,
    };

    let writer = Writer::open(folder)?;
    let registry = workspace.registry(writer.pins());
    let publication = match (refusal.or_else(|| unexpected(&registry)), &plan) {
        (Some(refusal), _) => refusal,
        (None, Some(plan)) => plan.publish(&registry, &sign_off),
        (None, None) if args.changed => {
            workspace.require_comparable(writer.pins(), &selection)?;
            let (ids, left) = registry.changed_within(&selection, args.max_class, &decisions.accept);
            for (id, reason) in left {
                note(text::one_line(&format!("left for `pinwall review`: {id} ({reason})")));
            }
            registry.publish_alike(&selection, ids, &decisions, &sign_off)?
        }
        (None, None) => {
            registry.publish_alike(&selection, registry.named(&selection), &decisions, &sign_off)?
        }
    };
    drop(registry);
    writer.commit(&publication.items)?;
    match args.format {
        Format::Json => say_json(&publication)?,
        Format::Text => report(&publication),
    }
    Ok(Verdict::fine_if(!publication.is_refused()))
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
    // A long list has pushed them off the screen.
    let flagged = publication.problems.iter().filter(|problem| problem.finding().is_some()).count();
    if flagged > 0 {
        note(format_args!("Read the {} about flagged text above.", count(flagged, "warning")));
    }
}

pub fn announce(Published { item, version, class, side_effect, broken_callers, .. }: &Published) {
    let class = class.map_or("new", |class| class.max(ChangeClass::Patch).as_str());
    let broken: String = broken_callers.iter().map(|name| format!(", breaks {name}")).collect();
    let line = format!("pinned {item} {version} ({class}, {side_effect}{broken}) in {}", pin_path(item));
    say(text::one_line(&line));
}
