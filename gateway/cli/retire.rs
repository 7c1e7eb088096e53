//! `pinwall retire`: stops serving an item or a version, and keeps its record.

use super::{
    outcome::{Format, Outcome, Verdict, note, say, say_json},
    problems::{self, Stream},
};
use crate::{
    config::Folder,
    model::text,
    review::{CLASS_LOWERED, Retired, TERMS_LIFTED, Workspace},
};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  pinwall retire pay/refund
  pinwall retire pay/refund@1.2.0")]
pub struct Args {
    /// An item, one version of it, or UPSTREAM/* for all of an upstream's items
    #[arg(value_name = "ITEM[@VERSION]")]
    target: String,
    /// Go ahead although the version that becomes the newest has a lower class, or lacks a narrowing or binding
    #[arg(long, value_name = "RULE", value_parser = [CLASS_LOWERED, TERMS_LIFTED])]
    accept: Vec<String>,
    /// Who decided [default: git's user.name]
    #[arg(long, value_name = "NAME")]
    reviewer: Option<String>,
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

pub fn run(args: Args, folder: &Folder) -> Outcome {
    let report = Workspace::without_fetches(folder)?.retire(&args.target, args.reviewer, &args.accept)?;
    let is_refused = report.is_refused();
    match args.format {
        Format::Json => say_json(&report)?,
        Format::Text => {
            problems::show(&report.problems, Stream::Error);
            for Retired { item, version } in &report.retired {
                say(text::one_line(&format!("retired {item} {version}")));
            }
            if report.retired.is_empty() {
                note(if is_refused { "Nothing was retired." } else { "That is retired already." });
            }
        }
    }
    Ok(Verdict::fine_if(!is_refused))
}
