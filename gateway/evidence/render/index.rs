//! The first page: the verdict, what is not known, and what the folder can prove.

use super::{
    Summary,
    page::{Block, Cell, Site, moment},
};
use crate::{
    audit::read::{ChainReport, Report},
    evidence::{Error, manifest::Manifest, records::Records},
    review::page::{Tone, count},
};

/// Of findings, gaps and chains. `evidence.json` has them all.
const MAX_LISTED: usize = 100;

pub fn write(
    site: &Site,
    manifest: &Manifest,
    records: &Records,
    chains: &Report,
    summary: &Summary,
) -> Result<(), Error> {
    let vouched = format!("Checkpoints vouch for {} of {} records.", summary.vouched, summary.records);
    let mut blocks = vec![match summary.findings.len() {
        0 if summary.records == 0 => {
            Block::Verdict(Tone::Caution, "There are no audit records to check.".into())
        }
        0 => Block::Verdict(Tone::Fresh, format!("No sign of tampering. {vouched}")),
        found => Block::Verdict(
            Tone::Danger,
            format!("NOT INTACT: {}. {vouched} Do not rely on these pages.", count(found, "finding")),
        ),
    }];
    blocks
        .extend([Block::List(Tone::Danger, first(&summary.findings)), contents(manifest, records, summary)]);
    if !summary.gaps.is_empty() {
        blocks
            .extend([Block::heading("What is not known"), Block::List(Tone::Caution, first(&summary.gaps))]);
    }

    let mut listed = Vec::from_iter(&chains.chains);
    listed.sort_by_key(|chain| (!chain.broken, chain.closed));
    let rows = listed.iter().take(MAX_LISTED).map(|chain| row(chain)).collect();
    blocks.extend([
        Block::heading("Chains"),
        Block::text("Each gateway process writes one chain. It is here from a checkpoint before the period to one after it, with the earlier stretches that hold its configuration, its views or a suspension."),
        Block::table_or(&["Chain", "Records", "Vouched for", "Signed at", "State"], rows, "There is none."),
    ]);
    blocks.extend((listed.len() > MAX_LISTED).then(|| Block::text(more(listed.len()))));
    blocks.push(Block::List(
        Tone::Plain,
        first(&Vec::from_iter(chains.notes.iter().map(|it| format!("{}: {}", it.place, it.message)))),
    ));

    blocks.extend([Block::heading("Checking this folder"), proofs(manifest, chains, summary)]);
    let files = [
        "evidence.json",
        "access.csv",
        "pin-changes.csv",
        "approvals.csv",
        "approvals.json",
        "suspensions.csv",
        "decisions.csv",
        "decisions.json",
    ];
    blocks.extend([
        Block::heading("For machines"),
        Block::Links(files.map(|name| (name.to_owned(), name.to_owned())).into()),
    ]);
    site.page("index", "Summary", &blocks)
}

fn contents(manifest: &Manifest, records: &Records, summary: &Summary) -> Block {
    let tally = |all, noun, odd, oddity| match odd {
        0 => Cell::text(count(all, noun)),
        _ => Cell::text(format!("{}, {odd} of them {oddity}", count(all, noun))).toned(Tone::Caution),
    };
    let uncommitted = manifest.configurations.iter().filter(|it| it.commit.is_none()).count();
    let configurations = tally(summary.configurations, "configuration", uncommitted, "from no known commit");
    let changes = tally(summary.pin_changes, "change", summary.flagged_pin_changes, "flagged");
    Block::Facts(vec![
        ("Who could use what", configurations.link("access.html")),
        ("Pin changes", changes.link("pin-changes.html")),
        ("Approvals", Cell::text(count(summary.approval_records, "record")).link("approvals.html")),
        ("Suspensions", Cell::text(count(summary.suspensions, "suspension")).link("suspensions.html")),
        (
            "Other decisions",
            Cell::text(count(records.other_decisions.count(), "decision")).link("decisions.html"),
        ),
        ("Records in the period", Cell::text(records.in_period)),
        ("Records from outside it", Cell::text(summary.outside_records)),
    ])
}

fn proofs(manifest: &Manifest, chains: &Report, summary: &Summary) -> Block {
    let signature = match &manifest.signed_by {
        Some(key) => Cell::code(key),
        None => Cell::text("Not signed: it was written where no audit signing key was at hand.")
            .toned(Tone::Caution),
    };
    let bodies = match summary.bodies() {
        None => Cell::text("No record here holds arguments or results."),
        Some(bodies) => Cell::text(bodies).toned(Tone::Caution),
    };
    let command = Cell::code("pinwall evidence verify FOLDER --key KEY.pem --checkpoint CHECKPOINTS.ndjson")
        .detail(Some("A page cannot vouch for itself. This recomputes the chains, the pins and every page, offline."))
        .detail(Some("Get the key and the checkpoints from where they were kept, off the gateway's host. Without them it shows only that the folder agrees with itself."));
    let unproven = "Typed names are not authenticated. Access and commits are as git gave them here, and a clone can confirm them. Whoever wrote the folder could have left out a reload or suspension from before the period. Calls that went around the gateway leave no record.";
    Block::Facts(vec![
        ("Run", command),
        (
            "Without pinwall",
            Cell::code("sha256sum -c SHA256SUMS").detail(Some("This shows accidents, not forgery.")),
        ),
        ("It cannot prove", Cell::text(unproven)),
        ("Folder signed by", signature),
        (
            "Keys of the checkpoints",
            Cell::code(if chains.keys.is_empty() { "none".into() } else { chains.keys.join(", ") }),
        ),
        (
            "Written",
            Cell::text(format!("{} UTC, by pinwall {}", moment(manifest.period.copied), manifest.release)),
        ),
        ("At commit", Cell::code(manifest.head.as_deref().unwrap_or("none"))),
        ("Callers' data", bodies),
    ])
}

fn row(chain: &ChainReport) -> Vec<Cell> {
    let state = match (chain.broken, chain.closed) {
        (true, _) => Cell::text("broken").toned(Tone::Danger),
        (_, true) => Cell::text("closed and whole").toned(Tone::Fresh),
        _ => Cell::text("open"),
    };
    let signed = Cell::maybe(chain.vouched_until.map(moment));
    vec![Cell::code(&chain.replica), Cell::text(chain.records), Cell::text(chain.vouched), signed, state]
}

fn first(all: &[String]) -> Vec<String> {
    all.iter().take(MAX_LISTED).cloned().chain((all.len() > MAX_LISTED).then(|| more(all.len()))).collect()
}

fn more(total: usize) -> String {
    format!("evidence.json has all {total}.")
}
