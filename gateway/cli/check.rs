//! `pinwall check`: the offline gate for CI.

use super::{
    outcome::{Format, Outcome, Verdict, say, say_json},
    problems::{self, Stream},
};
use crate::{
    config::Folder,
    review::{Workspace, page::count},
};

#[derive(clap::Args)]
#[command(after_help = "Exits 1 if a rule is broken. Warnings alone exit 0.

Examples:
  pinwall check
  pinwall check --base origin/main --format json")]
pub struct Args {
    /// Also require every version published in this commit to be still there, unaltered
    #[arg(long, value_name = "GITREF")]
    base: Option<String>,
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

pub fn run(args: Args, folder: &Folder) -> Outcome {
    let report = Workspace::without_fetches(folder)?.check(args.base.as_deref())?;
    match args.format {
        Format::Json => say_json(&report)?,
        Format::Text => {
            problems::show(&report.problems, Stream::Output);
            let (items, warnings) = (count(report.items, "item"), count(report.warnings, "warning"));
            say(format_args!("Checked {items}: {}, {warnings}.", count(report.errors, "error")));
        }
    }
    Ok(Verdict::fine_if(report.errors == 0))
}
