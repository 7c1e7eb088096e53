//! `pinwall check`: the offline gate for CI.

use serde::Serialize;

use super::{
    outcome::{Format, Outcome, Verdict, say, say_json},
    problems::{self, Stream},
};
use crate::{
    auth,
    config::Folder,
    pins::{self, Fault, Pins},
    review::{Problem, Workspace, git, page::count},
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

#[derive(Serialize)]
struct Report {
    items: usize,
    errors: usize,
    warnings: usize,
    problems: Vec<Problem>,
}

pub fn run(args: Args, folder: &Folder) -> Outcome {
    let workspace = Workspace::without_fetches(folder)?;
    let (items, mut problems) = match Pins::load(folder) {
        Ok(pins) => {
            let registry = workspace.registry(&pins);
            let mut problems = registry.check();
            problems.extend(auth::check_key_files(&workspace.config.settings).err().map(|error| {
                Problem::warning("unusable-keys", "pinwall.toml", error, "`serve` needs that file to start")
            }));
            if let Some(revision) = &args.base {
                let (base, faults) = Pins::from_files(&git::files_at(folder, revision)?);
                problems.extend(registry.check_against(&base, revision));
                problems.extend(faults.iter().map(|Fault { path, problem }| {
                    let message = format!("it is unsound in {revision}, so it is not compared: {problem}");
                    Problem::warning("unsound-base", path, message, "compare it by hand with `git diff`")
                }));
            }
            (pins.items().count(), problems)
        }
        Err(pins::Error::Faults(faults)) => (
            0,
            faults
                .iter()
                .map(|it| Problem::error("unsound-pin", &it.path, &it.problem, Fault::REMEDY))
                .collect(),
        ),
        Err(error) => return Err(error.into()),
    };
    problems.sort_by_key(Problem::urgency);
    let errors = problems.iter().filter(|problem| problem.is_error()).count();
    let report = Report { items, errors, warnings: problems.len() - errors, problems };
    match args.format {
        Format::Json => say_json(&report)?,
        Format::Text => {
            problems::show(&report.problems, Stream::Output);
            let (items, warnings) = (count(items, "item"), count(report.warnings, "warning"));
            say(format_args!("Checked {items}: {}, {warnings}.", count(errors, "error")));
        }
    }
    Ok(Verdict::fine_if(errors == 0))
}
