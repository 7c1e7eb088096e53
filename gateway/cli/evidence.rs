//! `pinwall evidence`: one folder for an auditor, and its verification.

use std::path::PathBuf;

use jiff::Timestamp;

use super::{
    audit::Location,
    outcome::{Failure, Format, Outcome, Verdict, block_on, say, say_json, until_interrupted},
    progress::Progress,
};
use crate::{
    audit::read::{Basis, Period, Trust, parse_time},
    config::{AuditSink, Folder},
    evidence::{self, Request, Summary},
    model::text::{one_line, shell_word},
    review::page::count,
};

/// Of each kind of line in the text report; JSON has them all.
const MAX_LISTED: usize = 20;

#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true, subcommand_negates_reqs = true)]
#[command(after_help = "Exits 1 if the log or a pin was altered. The folder is still written, and says so.

Examples:
  pinwall evidence --since 2026-01-01 --until 2026-04-01 --out first-quarter
  pinwall evidence verify first-quarter")]
pub struct Args {
    #[command(subcommand)]
    command: Option<Command>,
    /// From this time on: 2026-03-01, 2026-03-01T09:30:00Z, or 7d for a week ago
    #[arg(long, value_name = "TIME", value_parser = parse_time, required = true)]
    since: Option<Timestamp>,
    /// Before this time. A day that is also --since is included [default: now]
    #[arg(long, value_name = "TIME")]
    until: Option<Period>,
    /// The folder to create [default: evidence-SINCE-to-UNTIL]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    /// Each replica's checkpoints [default: the installation's own]
    #[arg(long, value_name = "FILE")]
    checkpoint: Vec<PathBuf>,
    /// Each replica's public key, in PEM [default: those in the state folder]
    #[arg(long, value_name = "FILE")]
    key: Vec<PathBuf>,
    /// Accept that records older than this were deleted [default: `[audit] retention`, unless --checkpoint is given]
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    pruned_before: Option<Timestamp>,
    #[command(flatten)]
    location: Location,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Recompute a folder's checksums, chains, pins and pages; it needs no installation
    Verify(VerifyArgs),
}

#[derive(clap::Args)]
#[command(after_help = "Exits 1 if anything was altered, added or removed.

Examples:
  pinwall evidence verify first-quarter --key pinwall.pem --checkpoint checkpoints.ndjson")]
struct VerifyArgs {
    #[arg(value_name = "FOLDER")]
    evidence: PathBuf,
    /// Checkpoints that were kept elsewhere [default: the folder's own]
    #[arg(long, value_name = "FILE")]
    checkpoint: Vec<PathBuf>,
    /// Trust only this public key, in PEM [default: the folder's own]
    #[arg(long, value_name = "FILE")]
    key: Vec<PathBuf>,
    /// Accept that records older than this were deleted [default: as the folder says, unless --checkpoint is given]
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    pruned_before: Option<Timestamp>,
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

pub fn run(mut args: Args, folder: &Folder) -> Outcome {
    match args.command.take() {
        Some(Command::Verify(args)) => verify(args),
        None => write(args, folder),
    }
}

fn write(args: Args, folder: &Folder) -> Outcome {
    let since = args.since.ok_or_else(|| Failure::new("add --since TIME"))?;
    let until = args.until.map_or_else(Timestamp::now, |until| until.as_until(Some(since)));
    let by_dates = || format!("evidence-{}-to-{}", since.strftime("%F"), until.strftime("%F")).into();
    let out: PathBuf = args.out.unwrap_or_else(by_dates);
    let trust = Basis::new(folder, args.checkpoint, args.key, args.pruned_before)?.trust;
    let (sink, copies) = (args.location.from.map(AuditSink::from), args.location.log);
    let request = Request { since, until, sink, copies, trust };
    let progress = Progress::start("gathering the evidence");
    let summary = block_on(async { until_interrupted(evidence::write(request, folder, &out)).await? })?;
    drop(progress);

    if args.format == Format::Json {
        say_json(&serde_json::json!({"folder": out.to_string_lossy(), "summary": summary}))?;
    } else {
        list("finding", &summary.findings);
        list("not known", &summary.gaps);
        conclude(&summary.findings, Some(&summary));
        let (index, out) = (out.join("index.html"), shell_word(&out.to_string_lossy()));
        say(format_args!(
            "Open {}, and check the folder with `pinwall evidence verify {out}`.",
            one_line(&index.to_string_lossy())
        ));
    }
    Ok(Verdict::fine_if(summary.findings.is_empty()))
}

fn verify(args: VerifyArgs) -> Outcome {
    let outside = Trust {
        checkpoints: args.checkpoint,
        keys: args.key,
        is_copy: true,
        pruned_before: args.pruned_before,
    };
    let progress = Progress::start("verifying the evidence");
    let verification = evidence::verify(&args.evidence, &outside)?;
    drop(progress);
    if args.format == Format::Json {
        say_json(&verification)?;
    } else {
        list("finding", &verification.findings);
        verification.summary.iter().for_each(|summary| list("not known", &summary.gaps));
        conclude(&verification.findings, verification.summary.as_ref());
        if let Some(key) = &verification.signed_by {
            say(format_args!("All {} files are as the key {key} signed them.", verification.files));
        }
        list("limit", &verification.limits);
    }
    Ok(Verdict::fine_if(verification.intact))
}

fn list(label: &str, lines: &[String]) {
    lines.iter().take(MAX_LISTED).for_each(|line| say(format_args!("{label}: {}", one_line(line))));
    if lines.len() > MAX_LISTED {
        say(format_args!("{label}: and {} more, which --format json lists", lines.len() - MAX_LISTED));
    }
}

fn conclude(findings: &[String], summary: Option<&Summary>) {
    let vouched =
        summary.map(|it| format!(" Checkpoints vouch for {} of {} records.", it.vouched, it.records));
    match (findings.len(), vouched.unwrap_or_default()) {
        (0, vouched) => say(format_args!("No sign of tampering.{vouched}")),
        (found, vouched) => say(format_args!("NOT INTACT. Findings: {found}.{vouched}")),
    }
    let Some(summary) = summary else { return };
    say(format_args!(
        "From {:.0} to {:.0}: {}, {} ({} flagged), {}, {}.",
        summary.since,
        summary.until,
        count(summary.configurations, "configuration"),
        count(summary.pin_changes, "pin change"),
        summary.flagged_pin_changes,
        count(summary.approval_records, "approval record"),
        count(summary.suspensions, "suspension"),
    ));
    summary.bodies().into_iter().for_each(say);
}
