//! Every page and table, from the folder's sources alone. The same sources give the same bytes.

mod access;
mod decisions;
mod index;
mod page;
mod pins;

use std::path::Path;

use jiff::Timestamp;
use page::Site;
use serde::Serialize;
use serde_json::json;

use super::{Error, LOG, manifest::Manifest, records::Records, suspensions, write_json};
use crate::{
    audit::read::{Excerpt, Report, Source, Trust, verify_excerpt},
    review::page::count,
};

/// What the first page says.
#[derive(Serialize)]
pub struct Summary {
    pub since: Timestamp,
    pub until: Timestamp,
    /// Signs of tampering.
    pub findings: Vec<String>,
    /// What is not known.
    pub gaps: Vec<String>,
    /// In the folder's chains.
    pub records: u64,
    pub vouched: u64,
    pub records_with_bodies: u64,
    /// From outside the period, which cannot be explained or verified without them.
    pub outside_records: u64,
    pub outside_records_with_bodies: u64,
    pub configurations: usize,
    pub pin_changes: usize,
    pub flagged_pin_changes: usize,
    pub approval_records: usize,
    pub suspensions: usize,
}

impl Summary {
    /// What the operator should know before handing the folder over.
    pub fn bodies(&self) -> Option<String> {
        (self.records_with_bodies > 0).then(|| {
            format!(
                "Callers' arguments or results are in {} of the folder, {} of them from outside the period.",
                count(self.records_with_bodies as usize, "record"),
                self.outside_records_with_bodies
            )
        })
    }
}

/// Places are given from the folder, so that they stay the same when it is moved.
pub fn check_chains(evidence: &Path, period: &Excerpt, trust: &Trust) -> Result<Report, Error> {
    let mut report = verify_excerpt(&Source::at(&evidence.join(LOG))?, trust, Some(period))?;
    let outside = evidence.join("").display().to_string();
    for remark in report.findings.iter_mut().chain(&mut report.notes) {
        remark.place = remark.place.strip_prefix(&outside).unwrap_or(&remark.place).to_owned();
    }
    Ok(report)
}

pub fn findings_of(chains: &Report) -> impl Iterator<Item = String> {
    let unlisted = chains.finding_count - chains.findings.len();
    let listed = chains.findings.iter().map(|it| format!("{}: {}", it.place, it.message));
    let more =
        (unlisted > 0).then(|| format!("the chains have {unlisted} findings besides those that follow"));
    more.into_iter().chain(listed)
}

pub fn render(
    evidence: &Path,
    manifest: &Manifest,
    records: &Records,
    chains: &Report,
    into: &Path,
) -> Result<Summary, Error> {
    let period = &manifest.period;
    let site = Site { folder: into, period };
    let suspensions = suspensions::of_period(&records.suspensions, &manifest.suspensions, period);
    let mut summary = Summary {
        since: period.since,
        until: period.until,
        findings: findings_of(chains).chain(manifest.findings.iter().cloned()).collect(),
        gaps: manifest.gaps.iter().cloned().chain(gaps_in_log(manifest, records, chains)).collect(),
        records: chains.chains.iter().map(|chain| chain.records).sum(),
        vouched: chains.chains.iter().map(|chain| chain.vouched).sum(),
        records_with_bodies: records.with_bodies,
        outside_records: records.outside,
        outside_records_with_bodies: records.outside_with_bodies,
        configurations: manifest.configurations.len(),
        pin_changes: manifest.pin_changes.len(),
        flagged_pin_changes: 0,
        approval_records: records.approvals.count(),
        suspensions: suspensions.len(),
    };
    let configurations = access::write(&site, evidence, manifest, records, &mut summary)?;
    let pin_changes = pins::write(&site, evidence, manifest, records, &mut summary)?;
    decisions::write(&site, records, &suspensions)?;
    index::write(&site, manifest, records, chains, &summary)?;
    let data = json!({
        "format": manifest.format,
        "intact": summary.findings.is_empty(),
        "summary": summary,
        "head": manifest.head,
        "chains": chains,
        "configurations": configurations,
        "runs": records.runs,
        "pin_changes": pin_changes,
        "suspensions": suspensions,
    });
    write_json(&into.join("evidence.json"), &data).map(|()| summary)
}

fn gaps_in_log(manifest: &Manifest, records: &Records, chains: &Report) -> impl Iterator<Item = String> {
    let unvouched: u64 = chains.chains.iter().filter(|it| !it.broken).map(|it| it.records - it.vouched).sum();
    let pruned = manifest.pruned_before.filter(|time| *time > manifest.period.since);
    let gaps = [
        (records.in_period == 0).then(|| {
            "The log has no record of this period. If a gateway ran then, its log was elsewhere: pass it with --log.".into()
        }),
        pruned.map(|time| format!("Records from before {} may have been deleted, as retention allows.", page::moment(time))),
        (unvouched > 0).then(|| {
            format!("No checkpoint vouches for the last {} of processes that were running or had been killed.", count(unvouched as usize, "record"))
        }),
        (records.pending > 0).then(|| {
            format!("No hash protects {} that waited in the store for a gateway to chain them.", count(records.pending as usize, "record"))
        }),
    ];
    gaps.into_iter().flatten()
}
