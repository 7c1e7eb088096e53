//! `pinwall report`

use jiff::Timestamp;

use super::{
    audit::{Location, warn_of_unreadable_lines},
    operator,
    outcome::{Format, Outcome, Verdict, say, say_json, say_table},
    progress::Progress,
};
use crate::{
    app::Loaded,
    audit::read::parse_time,
    config::Folder,
    json::Value,
    model::{is_upstream_name, text},
    usage::{Caller, Calls, Group, Report, Sequence, Tool, find_sequences},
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

pub fn run(Args { since, format, location }: Args, folder: &Folder) -> Outcome {
    let loaded = Loaded::read(folder)?;
    let calls = operator::ask(folder, async |store| Calls::read(store, since).await)?.unwrap_or_default();
    let progress = Progress::start("reading the audit log");
    let (sequences, unreadable) = location.read(folder, move |log| Ok(find_sequences(log, since)?))?;
    drop(progress);
    warn_of_unreadable_lines(unreadable);
    let report = Report::new(&loaded.catalog, &calls, sequences);
    match format {
        Format::Json => say_json(&report)?,
        Format::Text => print(&report),
    }
    Ok(Verdict::Fine)
}

fn print(Report { has_records, callers, groups, unused, orphaned, sequences }: &Report<'_>) {
    let number = |number: Option<usize>| number.map_or("-".into(), |number| number.to_string());
    let cost = |it: &Caller<'_>| {
        [it.name.into(), number(it.tokens), it.toolset.len().to_string(), number(it.saving)]
    };
    section(
        "Tokens on every turn",
        ["CALLER", "TOKENS", "ITEMS USED", "A TOOLSET WOULD SAVE"],
        callers,
        cost,
    );
    for (number, Caller { name, toolset, .. }) in (1..).zip(callers.iter().filter(|it| it.saving > Some(0))) {
        // A caller may be called anything, but a toolset's name is part of a URL.
        let (set, whose) = match is_upstream_name(name) {
            true => ((*name).to_owned(), String::new()),
            false => (format!("caller-{number}"), format!("  # for {}", text::one_line(name))),
        };
        let quoted = |word: &str| Value::from(word).pretty(text::is_hidden);
        let items: Vec<_> = toolset.iter().map(|item| quoted(&item.to_string())).collect();
        say(format_args!("[toolsets.{set}]{whose}\ntools = [{}]\n", items.join(", ")));
    }
    if !groups.is_empty() {
        let row = |it: &Group<'_>| {
            let [people, tokens, seen, used] =
                [it.people.len(), it.tokens, it.items_seen, it.items_used].map(|it| it.to_string());
            [it.name.into(), people, tokens, seen, used]
        };
        section("Groups", ["GROUP", "PEOPLE", "TOKENS", "ITEMS SEEN", "ITEMS USED"], groups, row);
    }
    if *has_records {
        let row = |tool: &Tool<'_>| [tool.item.to_string(), tool.owner.into(), audience(tool)];
        section("Tools that nobody calls", ["ITEM", "OWNER", "SEEN BY"], unused, row);
    } else {
        say("No call is on record, so nothing is known about use. `pinwall serve` keeps the counts.\n");
    }
    let row = |it: &Tool<'_>| [it.item.to_string(), it.owner.into(), list(&it.called_by), audience(it)];
    section("Tools whose owner is gone", ["ITEM", "OWNER", "CALLED BY", "SEEN BY"], orphaned, row);
    let row = |it: &Sequence| {
        [it.caller.clone(), it.count.to_string(), format!("{:.0}%", it.share * 100.0), it.tools.join(" > ")]
    };
    section("Sequences that could be one tool", ["CALLER", "TIMES", "SHARE", "CALLS"], sequences, row);
}

fn section<T, const N: usize>(
    title: &str,
    heading: [&str; N],
    entries: &[T],
    row: impl Fn(&T) -> [String; N],
) {
    if entries.is_empty() {
        return say(format_args!("{title}: none.\n"));
    }
    say(format_args!("{title}:"));
    say_table(heading, entries.iter().map(row));
    say("");
}

fn audience(tool: &Tool<'_>) -> String {
    let groups = Vec::from_iter(tool.seen_by_groups.iter().map(|name| format!("group {name}")));
    list(&Vec::from_iter(groups.iter().map(String::as_str).chain(tool.seen_by.iter().copied())))
}

fn list<'a>(names: impl IntoIterator<Item = &'a &'a str>) -> String {
    let names: Vec<&str> = names.into_iter().copied().collect();
    if names.is_empty() { "-".into() } else { names.join(", ") }
}
