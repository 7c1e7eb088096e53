//! `pinwall flows`: what can mislead each view, where its data can go, and what the rule has held.

mod holds;
mod print;

use holds::{Holds, Whose};
use jiff::Timestamp;
use serde::Serialize;

use super::{
    audit::Location,
    outcome::{Failure, Format, Outcome, Verdict, say_json},
    progress::Progress,
};
use crate::{
    audit::{
        Event,
        read::{Filter, parse_time},
    },
    config::{Config, Folder},
    flow::{Confirm, Mode},
    model::text,
    pins::Pins,
    review::{FlowMap, ViewFlows},
};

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

#[derive(Serialize)]
struct Report<'a> {
    /// `None` if the rule is off.
    mode: Option<Mode>,
    confirm: Option<Confirm>,
    trusted: Vec<String>,
    views: Vec<ViewFlows<'a>>,
    holds: Holds,
}

pub fn run(args: Args, folder: &Folder) -> Outcome {
    let (config, pins) = (Config::load(folder)?, Pins::load(folder)?);
    let map = FlowMap::new(&config, pins.items());
    let mut viewers = map.viewers();
    if let Some(name) = &args.name {
        let hint = text::did_you_mean(name, viewers.iter().map(|viewer| viewer.name));
        viewers.retain(|viewer| viewer.name == name);
        if viewers.is_empty() {
            return Err(Failure::new(text::one_line(&format!(
                "there is no caller, group or issuer `{name}`{hint}"
            ))));
        }
    }
    let filter = Filter { events: vec![Event::Call, Event::Refusal], since: args.since, ..Filter::default() };
    let whose = args.name.map(|name| Whose::named(name, &config));
    let (progress, today) = (Progress::start("reading the audit log"), config.clone());
    let holds = match args.location.is_readable(&config.settings) {
        true => args.location.read(folder, move |log| Holds::find(log, &filter, whose.as_ref(), &today))?,
        false => Holds::default(),
    };
    drop(progress);

    let flow = config.policies.flow.as_deref();
    let report = Report {
        mode: flow.map(|flow| flow.mode),
        confirm: flow.map(|flow| flow.confirm),
        trusted: flow.iter().flat_map(|flow| &flow.trusted).map(ToString::to_string).collect(),
        views: viewers.iter().map(|viewer| map.view(viewer)).collect(),
        holds,
    };
    match args.format {
        Format::Json => say_json(&report)?,
        Format::Text => print::print(&report),
    }
    Ok(Verdict::Fine)
}
