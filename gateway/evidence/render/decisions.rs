//! What people decided: approvals, suspensions and the rest.

use std::{
    fs::File,
    io::{self, BufWriter},
};

use super::page::{Block, Cell, Site};
use crate::{
    audit::{
        Event,
        read::{Entry, Export, Exporter},
    },
    evidence::{
        Error,
        records::{Records, Spill},
        suspensions::{Act, Suspension, decider},
    },
    model::text,
    review::page::Tone,
};

const ROWS_PER_PAGE: usize = 500;
/// The JSON and the CSV have arguments whole.
const ARGUMENT_BYTES: usize = 500;

pub fn write(site: &Site, records: &Records, suspensions: &[Suspension]) -> Result<(), Error> {
    let approvals = "Each request, its decisions, and the call that spent it, by time. A name given on the command line is typed; only a sign-in to the console through a provider proves one.";
    let others = "Unknown outcomes that were resolved, trust that was ended, connected accounts, and sign-ins and exports in the console.";
    list(site, "approvals", "Approvals", approvals, &records.approvals)?;
    list(site, "decisions", "Other decisions", others, &records.other_decisions)?;
    write_suspensions(site, suspensions)
}

fn list(site: &Site, name: &str, title: &str, lead: &str, records: &Spill) -> Result<(), Error> {
    let failed = Error::on("write to", site.folder);
    let exporter = |format, ending| {
        let file = File::create(site.folder.join(format!("{name}.{ending}")));
        file.and_then(|file| Exporter::start(format, BufWriter::new(file))).map_err(&failed)
    };
    let mut exporters = [exporter(Export::Csv, "csv")?, exporter(Export::Json, "json")?];
    let (mut entries, total) = (records.entries(), records.count().div_ceil(ROWS_PER_PAGE).max(1));
    for number in 1..=total {
        let export = |entry: io::Result<Entry>| {
            let entry = entry?;
            exporters.iter_mut().try_for_each(|exporter| exporter.write(entry.clone())).map(|()| row(&entry))
        };
        let rows =
            entries.by_ref().take(ROWS_PER_PAGE).map(export).collect::<io::Result<_>>().map_err(&failed)?;
        let columns = &["Time (UTC)", "What", "About", "Asked by", "Decided by", "Why"];
        let table = Block::table_or(columns, rows, "There was none in this period.");
        site.sheet(name, title, (number, total), vec![Block::text(lead), table])?;
    }
    exporters.into_iter().try_for_each(|exporter| exporter.finish().map(drop)).map_err(failed)
}

fn row(entry: &Entry) -> Vec<Cell> {
    let (what, tone) = match (entry.event.parse().ok(), entry.outcome.as_deref().unwrap_or_default()) {
        (Some(Event::Send), _) => ("sent", Tone::Plain),
        (Some(Event::Refusal), "approval_required") => ("requested", Tone::Plain),
        (Some(Event::Refusal), _) => ("call refused", Tone::Plain),
        (_, outcome @ ("granted" | "trusted")) => (outcome, Tone::Fresh),
        (_, outcome @ ("denied" | "withdrawn" | "not_allowed")) => (outcome, Tone::Danger),
        (_, outcome) => (outcome, Tone::Plain),
    };
    let about = [&entry.item, &entry.version, &entry.name].into_iter().flatten().map(String::as_str);
    let arguments = entry.arguments.as_ref().map(|body| text::clip(body.get(), ARGUMENT_BYTES));
    vec![
        Cell::time(entry.time).detail(entry.is_pending().then_some("in no chain yet")),
        Cell::text(what).toned(tone).detail(entry.approval_id.as_ref().or(entry.call_id.as_ref())),
        Cell::code(Vec::from_iter(about).join(" ")).detail(entry.destinations.as_ref()).detail(arguments),
        Cell::maybe(entry.caller.as_ref())
            .detail(entry.person.as_ref().or(entry.subject.as_ref()))
            .detail(entry.tenant.as_ref()),
        Cell::text(decider(entry)),
        Cell::maybe(entry.reason.as_ref()),
    ]
}

fn write_suspensions(site: &Site, suspensions: &[Suspension]) -> Result<(), Error> {
    let columns =
        ["kind", "name", "suspended", "suspended_by", "reason", "resumed", "resumed_by", "resumed_reason"];
    let (mut csv, mut rows) = (site.csv("suspensions.csv", &columns)?, Vec::new());
    for Suspension { kind, name, suspended, resumed, is_in_log } in suspensions {
        let words = |act: &Option<Act>| {
            act.as_ref().map(|it| [it.time.to_string(), it.by.clone(), it.reason.clone().unwrap_or_default()])
        };
        let ([from, by, reason], [until, lifter, why]) =
            (words(suspended).unwrap_or_default(), words(resumed).unwrap_or_default());
        csv.row(&[kind, name, &from, &by, &reason, &until, &lifter, &why])?;
        let began = match suspended {
            Some(act) => {
                Cell::time(act.time).detail((act.time < site.period.since).then_some("before the period"))
            }
            None => Cell::text("not on record").toned(Tone::Caution),
        };
        let ended = match resumed {
            Some(act) => {
                Cell::time(act.time).detail(Some(format!("by {}", act.by))).detail(act.reason.as_ref())
            }
            None => Cell::text("not within the period").toned(Tone::Caution),
        };
        let began = began.detail((!is_in_log).then_some("from the store; no record here shows it"));
        rows.push(vec![
            Cell::code(name).detail(Some(kind)),
            began,
            Cell::text(by),
            Cell::text(reason),
            ended,
        ]);
    }
    csv.finish()?;
    let lead = Block::text(
        "Items, people and callers that were cut off at any time in the period, also where that began earlier.",
    );
    let table = Block::table_or(
        &["What", "From (UTC)", "By", "Why", "Resumed"],
        rows,
        "Nothing was suspended in this period.",
    );
    site.page("suspensions", "Suspensions", &[lead, table])
}
