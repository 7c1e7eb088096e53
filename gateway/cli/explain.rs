//! `pinwall explain`

use super::{
    caller::Who,
    outcome::{Format, Outcome, Verdict, block_on, say, say_json},
};
use crate::{app::Loaded, config::Folder, explain::Explanation, model::text};

#[derive(clap::Args)]
#[command(
    after_help = "Exits 1 if the item is not in the view.\n\nExample:\n  pinwall explain --caller support-bot pay/release"
)]
pub struct Args {
    /// An item such as pay/release, or the name that it is served under
    item: String,
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    #[command(flatten)]
    who: Who,
}

pub fn run(args: Args, folder: &Folder) -> Outcome {
    let loaded = Loaded::read(folder)?;
    let report = block_on(Explanation::of(&args.item, &args.who.stand_in(), &loaded, folder))?;
    match args.format {
        Format::Json => say_json(&report)?,
        Format::Text => print(&report, &args.who.label()),
    }
    Ok(Verdict::fine_if(report.visible))
}

fn print(report: &Explanation, caller: &str) {
    let Explanation { item, reason, .. } = report;
    let line = match (&report.name, &report.version, report.side_effect) {
        (Some(name), Some(version), Some(class)) => {
            format!("{caller} sees {item} as `{name}` ({version}, {class}): {reason}.")
        }
        _ => format!("{caller} does not see {item}: {reason}."),
    };
    std::iter::once(&line).chain(&report.notes).for_each(|line| say(text::one_line(line)));
}
