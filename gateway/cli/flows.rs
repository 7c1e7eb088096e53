//! `pinwall flows`

use std::collections::BTreeSet;

use anstyle::Style;
use indexmap::IndexMap;
use jiff::Timestamp;

use super::{
    audit::{Location, warn_of_unreadable_lines},
    outcome::{Format, Outcome, Verdict, say, say_json, say_table},
    progress::Progress,
};
use crate::{
    audit::read::parse_time,
    config::{Config, Folder},
    flow::Mode,
    json::Value,
    model::{ItemId, text},
    pins::Pins,
    review::{FlowMap, ViewFlows, WayOut, page::count},
    usage::{Flows, Holds, Whose},
};

/// How many items of one upstream are named before they are counted instead.
const NAMED: usize = 4;
const MAX_ROWS: usize = 50;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  pinwall flows
  pinwall flows support-bot --since 7d --format json")]
pub struct Args {
    /// Only this caller, group or issuer
    #[arg(value_name = "NAME")]
    name: Option<String>,
    /// Go only by calls from this time on: 2026-03-01, or 30d for thirty days ago
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    since: Option<Timestamp>,
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    #[command(flatten)]
    location: Location,
}

pub fn run(args: Args, folder: &Folder) -> Outcome {
    let (config, pins) = (Config::load(folder)?, Pins::load(folder)?);
    let map = FlowMap::new(&config, pins.items());
    let mut flows = Flows::new(&config, &map, args.name.as_deref())?;
    if args.location.is_readable(&config.settings) {
        let _progress = Progress::start("reading the audit log");
        let (whose, today) = (args.name.map(|name| Whose::named(name, &config)), config.clone());
        flows.holds = args
            .location
            .read(folder, move |log| Ok(Holds::find(log, args.since, whose.as_ref(), &today)?))?;
        warn_of_unreadable_lines(flows.holds.unreadable);
    }
    match args.format {
        Format::Json => say_json(&flows)?,
        Format::Text => print(&flows),
    }
    Ok(Verdict::Fine)
}

fn print(Flows { mode, trusted, views, holds, .. }: &Flows<'_>) {
    say(match mode {
        None => "The data-flow rule is off. `pinwall review --labels` turns it on.",
        Some(Mode::Observe) => {
            "The data-flow rule only observes: calls run, and their records say what it would hold."
        }
        Some(Mode::Enforce) => "The data-flow rule is enforced.",
    });
    if mode.is_some() {
        let entries = if trusted.is_empty() { "nothing".to_owned() } else { trusted.join(", ") };
        say(text::one_line(&format!("Trusted everywhere: {entries}")));
    }
    views.iter().for_each(view);
    held(holds);
}

fn view(view: &ViewFlows<'_>) {
    let state = if view.exposed { "exposed" } else { "not exposed" };
    heading(&format!("{} ({state})", view.title()));
    let sources = if view.sources.is_empty() { "none".to_owned() } else { listed(&view.sources) };
    say(text::one_line(&format!("Untrusted sources: {sources}")));
    if view.ways_out.is_empty() {
        return say("Ways out: none");
    }
    let row = |way: &WayOut<'_>| {
        let guards = [way.rule().to_owned()].into_iter().chain(way.other_guards());
        [way.item.id().to_string(), way.target(), Vec::from_iter(guards).join("; ")]
    };
    say_table(["WAY OUT", "SENDS TO", "GUARD"], view.ways_out.iter().map(row));
}

fn held(Holds { has_log, calls, left_out, .. }: &Holds) {
    heading("Held, or would have been");
    match (has_log, calls.is_empty()) {
        (false, _) => {
            return say("The log goes only to standard output; pass a capture of it with --log FILE.");
        }
        (true, true) => return say("No call in the audit log."),
        (true, false) => {}
    }
    let (shown, rest) = calls.split_at(calls.len().min(MAX_ROWS));
    let rows = shown.iter().map(|calls| {
        let remedy = match &calls.needs {
            None => format!("no entry: {}", calls.reason.explanation()),
            Some(entries) if entries.is_empty() => {
                format!("{} (trusted since)", calls.destinations.join(", "))
            }
            Some(entries) => entries.join(", "),
        };
        let callers = Vec::from_iter(calls.callers.iter().map(String::as_str)).join(", ");
        [calls.item.clone(), calls.would_hold.to_string(), calls.held.to_string(), callers, remedy]
    });
    say_table(["ITEM", "WOULD HOLD", "HELD", "CALLERS", "WOULD PASS WITH"], rows);
    let more = left_out + rest.iter().map(|calls| calls.held + calls.would_hold).sum::<u64>();
    if more > 0 {
        say(format_args!("And {more} more calls; `--format json` has further rows."));
    }
    let entries = BTreeSet::from_iter(shown.iter().flat_map(|calls| &calls.needs).flatten());
    if !entries.is_empty() {
        let quoted = entries.iter().map(|entry| Value::from(entry.as_str()).pretty(text::is_hidden));
        say("\nA misled agent's destinations are among these too. Add only those that you know:");
        say(format_args!("trusted = [{}]", Vec::from_iter(quoted).join(", ")));
    }
}

fn listed(items: &[&ItemId]) -> String {
    let mut by_upstream = IndexMap::<_, Vec<_>>::new();
    items.iter().for_each(|id| by_upstream.entry(&id.upstream).or_default().push(id.to_string()));
    let parts = by_upstream.into_iter().map(|(upstream, items)| match items.len() > NAMED {
        true => format!("{} of {upstream}", count(items.len(), "item")),
        false => items.join(", "),
    });
    Vec::from_iter(parts).join(", ")
}

fn heading(title: &str) {
    say(format_args!("\n{0}{1}{0:#}", Style::new().bold(), text::one_line(title)));
}
