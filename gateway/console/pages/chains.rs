//! What `pinwall audit verify` would say of each chain.

use askama::Template;

use crate::{
    audit::read::{ChainReport, Remark, parse_time},
    config::AuditSink,
    console::{
        Answer, ErrorPage, Visit,
        log::Verdict,
        response::unfinished,
        widgets::{Cell, Filters, Pager, Table, Tabs, grouped, utc},
    },
    review::page::Tone,
};

const PAGE_SIZE: usize = 50;

#[derive(Template)]
#[template(path = "chains.htm")]
struct Chains {
    tabs: Tabs,
    filters: Filters,
    /// `None` while it is being worked out.
    state: Option<State>,
}

struct State {
    tone: Tone,
    headline: String,
    began: String,
    /// Whether the files were read, and the store has a copy that was not.
    leaves_store_out: bool,
    lacks_other_replicas: bool,
    more_remarks: usize,
    records: String,
    vouched: String,
    remarks: Table,
    chains: Table,
    pager: Pager,
}

pub fn chains(visit: &Visit) -> Answer {
    visit.require_everything()?;
    let written = visit.query().typed("pruned");
    let pruned = written.map(parse_time).transpose().map_err(|error| ErrorPage::field("pruned", error))?;
    let state = visit.verdict(pruned.zip(written))?.map(|verdict| state(visit, verdict)).transpose()?;
    let filters =
        Filters::new(visit, "Verify").text("pruned", "Files were deleted before", "90d or 2026-03-01");
    let page = Chains { tabs: super::audit::tabs(visit, "/audit/chains"), filters, state };
    let reply = visit.show("/audit", "Audit chains", &page)?;
    Ok(if page.state.is_none() { unfinished(reply) } else { reply })
}

fn state(visit: &Visit, Verdict { began, report, sink, .. }: Verdict) -> Result<State, ErrorPage> {
    let report = report?;
    let mut chains: Vec<_> = report.chains.iter().rev().collect();
    chains.sort_by_key(|chain| (!chain.broken, chain.closed));
    let (shown, pager) = Pager::over(visit, ("page", "Chains"), &chains, PAGE_SIZE)?;
    let chain = |chain: &&ChainReport| {
        let state = match (chain.broken, chain.closed) {
            (true, _) => Cell::tag("broken", Tone::Danger),
            (false, true) => Cell::tag("closed", Tone::Fresh),
            (false, false) => Cell::tag("open", Tone::Plain),
        };
        let signed = chain.vouched_until.map(Cell::time).unwrap_or_default();
        [Cell::code(&chain.replica), state, Cell::number(chain.records), Cell::number(chain.vouched), signed]
    };
    let remark =
        |kind, tone, it: &Remark| [Cell::text(&it.message).detail(it.place.clone()), Cell::tag(kind, tone)];
    let findings = report.findings.iter().map(|it| remark("finding", Tone::Danger, it));
    let remarks = findings.chain(report.notes.iter().map(|it| remark("note", Tone::Plain, it)));
    let vouched = chains.iter().map(|chain| chain.vouched).sum::<u64>();
    let has_store = visit.arrival.settings().audit.sinks.contains(&AuditSink::Store);
    let (leaves_store_out, lacks_other_replicas) =
        (has_store && sink == AuditSink::Files, visit.lacks_other_replicas());
    let scope = if leaves_store_out || lacks_other_replicas { " in this replica's files" } else { "" };
    let (tone, headline) = match report.finding_count {
        0 if chains.is_empty() => {
            (Tone::Danger, "Nothing could be verified: not even this gateway's own chain is there.".into())
        }
        0 if vouched == 0 => {
            (Tone::Caution, format!("No sign of tampering{scope}, but nothing is signed yet."))
        }
        0 => (Tone::Fresh, format!("No sign of tampering{scope}.")),
        count => (Tone::Danger, format!("Not intact. Findings: {}.", grouped(count))),
    };
    Ok(State {
        tone,
        headline,
        began: utc(began),
        leaves_store_out,
        lacks_other_replicas,
        more_remarks: (report.finding_count + report.notes.len()).saturating_sub(PAGE_SIZE),
        records: grouped(chains.iter().map(|chain| chain.records).sum::<u64>()),
        vouched: grouped(vouched),
        remarks: Table::new(["What was found", "Kind"], remarks.take(PAGE_SIZE), ""),
        chains: Table::new(
            ["Chain", "State", "Records", "Vouched for", "Last checkpoint"],
            shown.iter().map(chain),
            "There are no chains.",
        ),
        pager,
    })
}
