//! `pinwall audit show`

use std::io::{self, BufWriter};

use clap::builder::PossibleValue;
use jiff::Timestamp;

use super::{Location, Log, parse_time};
use crate::{
    audit::{
        Event,
        read::{DigestPrefix, Export, Exporter, Filter, ItemQuery, Period, Search},
    },
    cli::outcome::{Outcome, Verdict, note},
    config::{Config, Folder},
    model::UnknownWord,
    pins::Pins,
};

#[derive(clap::Args)]
#[command(after_help = "Names match in any letter case.

Examples:
  pinwall audit show --pin 3fa1c09be2d4       who approved this text, was shown it and called it
  pinwall audit show --caller support-bot --since 2h --event refusal
  pinwall audit show --item pay_release --since 2026-03-05 --until 2026-03-05
  pinwall audit show --since 2026-03-01 --until 2026-04-01 --format csv > march.csv")]
pub struct Args {
    /// Only this caller's records
    #[arg(long, value_name = "NAME")]
    caller: Option<String>,
    /// Only this person's records: a subject or a name
    #[arg(long)]
    subject: Option<String>,
    /// Only this tenant's records
    #[arg(long, value_name = "NAME")]
    tenant: Option<String>,
    /// Only what this person decided, and the calls that they approved
    #[arg(long, value_name = "NAME")]
    approver: Option<String>,
    /// Only records about this item, served name or UPSTREAM/*, and the listings that showed it
    #[arg(long)]
    item: Option<ItemQuery>,
    /// Only records about this pin, and the listings that showed it
    #[arg(long, value_name = "HASH")]
    pin: Option<DigestPrefix>,
    /// Only this view's items, and its listings
    #[arg(long, value_name = "HASH")]
    view: Option<DigestPrefix>,
    /// Only the records of this call or approval
    #[arg(long)]
    id: Option<String>,
    /// Only these events, such as call,refusal
    #[arg(long, value_delimiter = ',', value_parser = event)]
    event: Vec<Event>,
    /// From this time on: 2026-03-01, 2026-03-01T09:30:00Z, or 2h for two hours ago
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    since: Option<Timestamp>,
    /// Before this time. One that is also --since, or is copied from the console, is included
    #[arg(long, value_name = "TIME")]
    until: Option<Period>,
    /// Only the last N that match
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=1_000_000))]
    last: Option<u32>,
    #[arg(long, value_enum, default_value_t)]
    format: Export,
    #[command(flatten)]
    location: Location,
}

impl clap::ValueEnum for Export {
    fn value_variants<'a>() -> &'a [Self] {
        &[Self::Text, Self::Json, Self::Jsonl, Self::Csv, Self::Ocsf]
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        Some(match self {
            Self::Text => PossibleValue::new("text"),
            Self::Json => PossibleValue::new("json").help("One array"),
            Self::Jsonl => PossibleValue::new("jsonl").help("One object a line"),
            Self::Csv => PossibleValue::new("csv"),
            Self::Ocsf => PossibleValue::new("ocsf").help("One OCSF API Activity event a line"),
        })
    }
}

pub fn run(args: Args, folder: &Folder) -> Outcome {
    let Args {
        caller,
        subject,
        tenant,
        approver,
        item,
        pin,
        view,
        id,
        event,
        since,
        until,
        last,
        format,
        location,
    } = args;
    let (item, until) = (item.map(|item| with_pins(item, folder)), until.map(|until| until.as_until(since)));
    if since.zip(until).is_some_and(|(since, until)| until < since) {
        note("warning: --until is earlier than --since");
    }
    let filter =
        Filter { caller, subject, tenant, approver, item, pin, view, id, events: event, since, until };
    location.read(folder, move |log| show(log, &filter, last, format))
}

fn event(word: &str) -> Result<Event, UnknownWord> {
    word.trim().to_lowercase().parse()
}

/// A copy of the log can be read with no installation beside it.
fn with_pins(item: ItemQuery, folder: &Folder) -> ItemQuery {
    match (Config::load(folder), Pins::load(folder)) {
        (Ok(config), Ok(pins)) => item.among(pins.items(), &config.settings),
        _ => item,
    }
}

fn show(log: Log, filter: &Filter, last: Option<u32>, format: Export) -> Outcome {
    let has_chains = !log.chains.is_empty();
    let exporter = Exporter::start(format, BufWriter::with_capacity(64 << 10, io::stdout().lock()))?;
    let mut search = Search::new(filter);
    match log.export(&mut search, last, exporter)? {
        Ok(0) if has_chains => note("No record matches."),
        Ok(0) => note("No record matches: there is no log here yet. `pinwall serve` starts one."),
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => return Err(error.into()),
        _ => {}
    }
    if search.unresolved > 0 {
        let count = search.unresolved;
        note(format_args!(
            "warning: listings left out because their `view` record is in a file that is not here: {count}"
        ));
    }
    if search.unreadable > 0 {
        let count = search.unreadable;
        note(format_args!(
            "warning: lines left out because they are not records: {count}; run `pinwall audit verify`"
        ));
    }
    Ok(Verdict::fine_if(search.unreadable == 0))
}
