//! `pinwall review`, and what it shares with `diff`, `publish`, `retire`, `check` and `impact`.

pub mod labels;
pub mod plan;
pub mod plan_labels;
mod prompt;
mod questions;
mod repeats;
mod walk;

use std::{
    io::{self, IsTerminal},
    path::PathBuf,
};

use super::outcome::{Failure, Outcome};
use crate::{
    config::{Config, Folder},
    model::ItemPattern,
    pins::Pins,
    review::{Selection, Workspace},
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
    /// Write the differences to a file, one row per item, for `publish --plan`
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
    repeats::note_pinned(&workspace.config, &pins, &selection);
    labels::note_if_off(&workspace.config, &pins);
    if let Some(path) = args.plan {
        let registry = workspace.registry(&pins);
        return plan::write(
            &registry.diff(&selection),
            &registry,
            &workspace.config,
            &folder.root.join(path),
        );
    }
    require_terminal("")?;
    let sign_off = workspace.sign_off(args.reviewer, args.reference)?;
    walk::run(workspace, &selection, &sign_off)
}

fn label_pinned(folder: &Folder, selection: &Selection, plan: Option<PathBuf>) -> Outcome {
    let (config, pins) = (Config::load(folder)?, Pins::load(folder)?);
    if !pins.items().any(|item| selection.contains(&item.id)) {
        return Err(Failure::new("no such item is pinned; `pinwall review` asks for labels as it pins"));
    }
    match plan {
        Some(path) => plan::write_labels(&config, &pins, selection, &folder.root.join(path)),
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
