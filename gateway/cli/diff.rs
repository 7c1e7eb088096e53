//! `pinwall diff`: the last fetch against the pins, or the folder against a commit.

use super::outcome::{Outcome, Verdict, columns, say, say_json};
use crate::{
    config::Folder,
    model::{ItemPattern, text},
    pins::Pins,
    review::{
        Base, Report, Selection, Workspace,
        page::{Page, Terminal},
    },
};

#[derive(clap::Args)]
#[command(after_help = "Exits 1 if there are differences.

Examples:
  pinwall diff
  pinwall diff 'pay/*' --format json
  pinwall diff --base origin/main --format markdown > review.md")]
pub struct Args {
    /// Only these: UPSTREAM/TOOL, or UPSTREAM/* for all of an upstream's items
    #[arg(value_name = "ITEM")]
    items: Vec<ItemPattern>,
    /// Compare the pins, policies and pinwall.toml with this commit's, and leave the fetch aside
    #[arg(long, value_name = "GITREF")]
    base: Option<String>,
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

#[derive(Clone, Copy, Default, clap::ValueEnum)]
enum Format {
    #[default]
    Text,
    Json,
    /// For a comment on a pull request
    Markdown,
    /// One page that loads nothing
    Html,
}

pub fn run(args: Args, folder: &Folder) -> Outcome {
    let selection: Selection = args.items.iter().cloned().collect();
    if let Some(revision) = &args.base {
        let (workspace, pins) = (Workspace::without_fetches(folder)?, Pins::load(folder)?);
        return print(&Base::read(folder, revision)?.diff(&workspace, &pins, &selection)?, &args);
    }
    let workspace = Workspace::with_fetches(folder, &selection)?;
    let pins = Pins::load(folder)?;
    workspace.require_comparable(&pins, &selection)?;
    print(&workspace.registry(&pins).diff(&selection), &args)
}

fn print(report: &Report, args: &Args) -> Outcome {
    let scope: String =
        args.items.iter().map(|item| format!(" {}", text::shell_word(&item.to_string()))).collect();
    let page = || Page::of(report, &scope);
    match args.format {
        Format::Text => say(Terminal(&page(), columns()).to_string()),
        Format::Json => say_json(report)?,
        Format::Markdown => say(page().markdown()?),
        Format::Html => say(page().html()?),
    }
    Ok(Verdict::fine_if(report.is_empty()))
}
