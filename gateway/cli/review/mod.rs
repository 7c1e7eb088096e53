//! `pinwall review`: asks the questions of publishing in a terminal, or writes them as a plan.

mod access;
mod dialogue;
mod labels;
mod prompt;
mod questions;
mod walk;

use std::{
    io::{self, IsTerminal},
    path::{Path, PathBuf},
};

use prompt::Stop;

use super::outcome::{Failure, Outcome, Verdict, note, say};
use crate::{
    config::{Config, Folder},
    model::{ItemPattern, text},
    pins::Pins,
    review::{self, Selection, Workspace, git, page::count, plan, repeats},
};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  pinwall review
  pinwall review 'pay/*' --plan plan.toml
  pinwall review --labels")]
pub struct Args {
    /// Only these: UPSTREAM/TOOL, or UPSTREAM/* for all of an upstream's items
    #[arg(value_name = "ITEM")]
    items: Vec<ItemPattern>,
    /// Write the differences to a file, in groups, for `publish --plan`
    #[arg(long, value_name = "FILE")]
    plan: Option<PathBuf>,
    /// Give the items that are pinned already their data-flow labels, and leave the fetch aside
    #[arg(long, conflicts_with_all = ["reviewer", "reference"])]
    labels: bool,
    /// Who is reviewing [default: git's user.name]
    #[arg(long, value_name = "NAME", conflicts_with = "plan")]
    reviewer: Option<String>,
    /// The ticket or pull request to record in each pin
    #[arg(long = "ref", value_name = "URL", conflicts_with = "plan")]
    reference: Option<String>,
}

pub fn run(args: Args, folder: &Folder) -> Outcome {
    let selection = Selection::from_iter(args.items);
    if args.labels {
        return label_pinned(folder, &selection, args.plan);
    }
    let workspace = Workspace::with_fetches(folder, &selection)?;
    let pins = Pins::load(folder)?;
    workspace.require_comparable(&pins, &selection)?;
    note_undecided(&workspace.config, &pins, &selection);
    if let Some(path) = args.plan {
        return match plan::of_differences(&workspace.registry(&pins), &selection) {
            (_, 0) => {
                say("Nothing is new or changed, so no plan was written.");
                Ok(Verdict::Fine)
            }
            (plan, rows) => save_plan(&folder.root.join(path), &plan, &count(rows, "row")),
        };
    }
    require_terminal("")?;
    let known = args.reviewer.or_else(|| git::user(folder));
    let reviewer = match known.map_or_else(ask_reviewer, Ok) {
        Ok(reviewer) => reviewer,
        Err(Stop::Quit) => return Ok(Verdict::Findings),
        Err(Stop::Failed(failure)) => return Err(failure),
    };
    walk::run(&workspace, &selection, &workspace.sign_off(Some(reviewer), args.reference)?)
}

fn ask_reviewer() -> Result<String, Stop> {
    prompt::ask("Who is reviewing?", "", |name| match name {
        "" => Err("each pin names its reviewer; type your name".into()),
        _ => Ok(name.to_owned()),
    })
}

/// Points out what a review does not ask about for items that are pinned already.
fn note_undecided(config: &Config, pins: &Pins, selection: &Selection) {
    let names = Vec::from_iter(repeats::undecided(config, pins, selection).iter().map(ToString::to_string));
    if !names.is_empty() {
        note(format_args!(
            "note: agents must confirm each equal call to these browser-like tools: {}\n  \
             help: in their access rules, set `repeats = \"keyed-only\"` to let equal calls and retries without \
             a key run, or `repeats = \"all\"` to keep it so",
            text::one_line(&names.join(", "))
        ));
    }
    if !review::labels::are_asked(config, pins) {
        note(
            "note: the data-flow rule is off, so text that an agent reads can make it send data out\n  \
            help: run `pinwall review --labels`, which labels the pinned items and starts by observing",
        );
    }
}

fn save_plan(path: &Path, plan: &str, what: &str) -> Outcome {
    plan::save(path, plan)?;
    let shown = text::shell_word(&path.to_string_lossy());
    say(format_args!("Wrote {what}. Edit them, then run `pinwall publish --plan {shown}`."));
    Ok(Verdict::Fine)
}

fn label_pinned(folder: &Folder, selection: &Selection, plan: Option<PathBuf>) -> Outcome {
    let (config, pins) = (Config::load(folder)?, Pins::load(folder)?);
    if !pins.items().any(|item| selection.contains(&item.id)) {
        return Err(Failure::new("no such item is pinned; `pinwall review` asks for labels as it pins"));
    }
    match plan {
        Some(path) => match plan::of_labels(&config, &pins, selection) {
            Some(plan) => save_plan(&folder.root.join(path), &plan, "the labels to give"),
            None => {
                say("Every pinned item has its labels, so no plan was written.");
                Ok(Verdict::Fine)
            }
        },
        None => require_terminal(" --labels").and_then(|()| labels::walk_pinned(folder, &pins, selection)),
    }
}

fn require_terminal(flags: &str) -> Result<(), Failure> {
    if io::stdin().is_terminal() && io::stdout().is_terminal() {
        return Ok(());
    }
    Err(Failure::new(format!(
        "`review` asks questions, and there is no terminal; run `pinwall review{flags} --plan plan.toml`, \
         edit that file, then run `pinwall publish --plan plan.toml`"
    )))
}
