//! `pinwall audit verify`

use std::path::PathBuf;

use jiff::Timestamp;

use super::{Location, parse_time};
use crate::{
    audit::read::{Basis, ChainReport, Summary},
    cli::{
        outcome::{Failure, Format, Outcome, Verdict, say, say_json, say_table},
        progress::Progress,
    },
    config::Folder,
    model::text::one_line,
};

/// Of each kind of line in the text report; JSON has more.
const MAX_LISTED: usize = 20;

#[derive(clap::Args)]
#[command(after_help = "Exits 1 if a record is missing or altered.

Examples:
  pinwall audit verify
  pinwall audit verify --checkpoint vault/checkpoints.ndjson --key vault/pinwall.pem")]
pub struct Args {
    /// Checkpoints kept where the gateway's host cannot change them [default: the installation's own]
    #[arg(long, value_name = "FILE")]
    checkpoint: Vec<PathBuf>,
    /// Trust only this public key, in PEM [default: those in the state folder]
    #[arg(long, value_name = "FILE")]
    key: Vec<PathBuf>,
    /// Accept that files older than this were deleted [default: `[audit] retention`, unless --checkpoint is given]
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    pruned_before: Option<Timestamp>,
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    #[command(flatten)]
    location: Location,
}

pub fn run(args: Args, folder: &Folder) -> Outcome {
    if args.checkpoint.is_empty()
        && !args.location.log.is_empty()
        && !folder.root.join("pinwall.toml").exists()
    {
        return Err(Failure::new(
            "outside an installation, --log also needs --checkpoint FILE and --key FILE",
        ));
    }
    let basis = Basis::new(folder, args.checkpoint, args.key, args.pruned_before)?;
    let progress = Progress::start("verifying the audit log");
    let summary = args.location.read(folder, move |log| Ok(basis.verify(&log)?))?;
    drop(progress);
    if summary.report.chains.is_empty() && summary.intact {
        return Err(Failure::new(
            "there is no audit log here to verify; `pinwall serve` starts one, and --log PATH reads a copy",
        ));
    }
    match args.format {
        Format::Json => say_json(&summary)?,
        Format::Text => print(&summary),
    }
    Ok(Verdict::fine_if(summary.intact))
}

fn print(summary: &Summary) {
    let Summary { intact, records, vouched, pending, independent, report } = summary;
    for (label, remarks) in [("finding", &report.findings), ("note", &report.notes)] {
        for remark in remarks.iter().take(MAX_LISTED) {
            say(format_args!("{label}: {}: {}", one_line(&remark.place), one_line(&remark.message)));
        }
    }
    let mut unsettled: Vec<_> =
        report.chains.iter().rev().filter(|chain| chain.broken || !chain.closed).collect();
    unsettled.sort_by_key(|chain| !chain.broken);
    if !unsettled.is_empty() {
        say_table(
            ["CHAIN", "RECORDS", "VOUCHED", "UNTIL", "STATE"],
            unsettled.iter().take(MAX_LISTED).map(|chain| row(chain)),
        );
    }
    if unsettled.len().max(report.findings.len()).max(report.notes.len()) > MAX_LISTED {
        say("There is more; add --format json to see it.");
    }

    let verdict = if *intact {
        "No sign of tampering.".into()
    } else {
        format!("NOT INTACT. Findings: {}.", report.finding_count)
    };
    let (chains, closed) = (report.chains.len(), report.chains.len() - unsettled.len());
    say(format_args!(
        "{verdict} Checkpoints vouch for {vouched} of {records} records. Chains closed and whole: {closed} of {chains}."
    ));
    if unsettled.iter().any(|chain| !chain.closed) {
        say(
            "An open chain's process is running or was killed. Past its last checkpoint, a rewritten or cut end would not show.",
        );
    }
    if *pending > 0 {
        say(format_args!(
            "Records waiting in the store for a gateway to chain them: {pending}. `pinwall audit show` lists them as pending."
        ));
    }
    if !independent {
        say(
            "This relied on checkpoints or keys that the gateway's host can replace. To rule that out, pass copies kept \
             elsewhere with --checkpoint FILE --key FILE.",
        );
    }
    if !intact {
        say(
            "Keep these files as they are, and compare them with another sink or a backup: `pinwall audit show --log PATH`.",
        );
    }
}

fn row(chain: &ChainReport) -> [String; 5] {
    [
        chain.replica.clone(),
        chain.records.to_string(),
        chain.vouched.to_string(),
        chain.vouched_until.map_or("-".into(), |time| format!("{time:.0}")),
        if chain.broken { "broken" } else { "open" }.into(),
    ]
}
