//! `pinwall impact`: who breaks if an item is published as it was fetched.

use super::{
    outcome::{Format, Outcome, Verdict, say, say_json, say_table},
    problems::{self, Stream},
};
use crate::{
    config::Folder,
    model::{ItemId, ItemPattern, text},
    pins::Pins,
    review::{Impact, Selection, Status, Workspace},
};

#[derive(clap::Args)]
#[command(after_help = "Example:
  pinwall impact pay/refund")]
pub struct Args {
    /// UPSTREAM/TOOL, or any other item
    item: ItemId,
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

pub fn run(args: Args, folder: &Folder) -> Outcome {
    let selection = Selection::from_iter([ItemPattern::Item(args.item.clone())]);
    let workspace = Workspace::with_fetches(folder, &selection)?;
    let pins = Pins::load(folder)?;
    workspace.require_comparable(&pins, &selection)?;
    let impact = workspace.registry(&pins).impact(&args.item);
    match args.format {
        Format::Json => say_json(&impact)?,
        Format::Text => report(&impact),
    }
    Ok(Verdict::fine_if(!impact.callers.iter().any(|caller| caller.breaks)))
}

fn report(Impact { item, status, class, version, witness, callers, groups, warnings, no_records }: &Impact) {
    let change = match (status, version) {
        (Some(Status::Removed), _) => "is gone from its upstream".into(),
        (Some(Status::New), _) => "is new, so nobody can break".into(),
        (_, Some(version)) => format!("has a {class} change, and would become {version}"),
        _ => "is unchanged".into(),
    };
    say(text::one_line(&format!("{item} {change}.")));
    if let Some(witness) = witness {
        say(text::one_line(&format!("This call was valid and would be refused: {witness}")));
    }
    if !callers.is_empty() {
        say("");
        let rows = callers.iter().map(|caller| {
            [
                caller.name.clone(),
                if caller.breaks { "yes" } else { "no" }.into(),
                caller.uses.as_ref().map_or("-".into(), ToString::to_string),
                caller.last_call.map_or("-".into(), |time| time.strftime("%F %R UTC").to_string()),
                caller.reason.clone(),
            ]
        });
        say_table(["CALLER", "BREAKS", "USES", "LAST CALL", "WHY"], rows);
    }
    if !groups.is_empty() {
        say(format_args!("\nGroups that see it: {}.", groups.join(", ")));
    }
    let broken = callers.iter().filter(|caller| caller.breaks);
    let people =
        Vec::from_iter(broken.flat_map(|caller| caller.people.iter().map(move |person| (caller, person))));
    if !people.is_empty() {
        say("\nPeople who use it through a caller that breaks:");
        let rows = people.into_iter().map(|(caller, person)| {
            let last_call = person.last_call.strftime("%F %R UTC").to_string();
            [person.shown_as().to_owned(), person.groups.join(", "), caller.name.clone(), last_call]
        });
        say_table(["PERSON", "GROUPS", "CALLER", "LAST CALL"], rows);
    }
    problems::show(warnings, Stream::Output);
    if let Some(gap) = no_records {
        say(format_args!("\nOnly declared callers are listed: {}.", text::one_line(gap)));
    }
}
