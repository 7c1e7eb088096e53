//! `pinwall diff`: the last fetch against the pins, or the folder against a commit.

use serde::Serialize;

use super::{
    outcome::{Outcome, Verdict, columns, say, say_json},
    simulate::Calls,
};
use crate::{
    config::Folder,
    model::{Failure, ItemPattern, text},
    pins::Pins,
    review::{
        Base, Report, Selection, Workspace,
        page::{Page, Terminal},
    },
    simulate::Simulation,
};

#[derive(clap::Args)]
#[command(after_help = "Exits 1 if there are differences.

Examples:
  pinwall diff
  pinwall diff 'pay/*' --format json
  pinwall diff --base origin/main --format markdown > review.md")]
#[command(group(clap::ArgGroup::new("replay").args(["since", "from", "log"]).multiple(true).requires("base")))]
pub struct Args {
    /// Only these: UPSTREAM/TOOL, or UPSTREAM/* for all of an upstream's items
    #[arg(value_name = "ITEM")]
    items: Vec<ItemPattern>,
    /// Compare the pins, policies and pinwall.toml with this commit's, and replay the recorded calls
    #[arg(long, value_name = "GITREF")]
    base: Option<String>,
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    #[command(flatten, next_help_heading = "With --base")]
    calls: Calls,
}

#[derive(Clone, Copy, Default, clap::ValueEnum)]
pub(super) enum Format {
    #[default]
    Text,
    Json,
    /// For a comment on a pull request
    Markdown,
    /// One page that loads nothing
    Html,
}

#[derive(Serialize)]
struct Json<'a> {
    #[serde(flatten)]
    report: &'a Report<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    simulation: Option<&'a Simulation>,
}

pub fn run(args: Args, folder: &Folder) -> Outcome {
    let selection: Selection = args.items.iter().cloned().collect();
    if let Some(revision) = &args.base {
        return against(revision, &selection, &args, folder);
    }
    let workspace = Workspace::with_fetches(folder, &selection)?;
    let pins = Pins::load(folder)?;
    workspace.require_comparable(&pins, &selection)?;
    print(&workspace.registry(&pins).diff(&selection), None, &args)
}

fn against(revision: &str, selection: &Selection, args: &Args, folder: &Folder) -> Outcome {
    let (workspace, pins) = (Workspace::without_fetches(folder)?, Pins::load(folder)?);
    let base = Base::read(folder, revision)?;
    let mut report = base.diff(&workspace, &pins, selection)?;
    let location = &args.calls.location;
    let is_wanted =
        location.is_named() || !report.is_empty() && location.is_readable(&workspace.config.settings);
    let simulation = match is_wanted.then(|| args.calls.replay(folder, Some(&base), selection)).transpose() {
        Ok(simulation) => simulation.filter(|simulation| simulation.calls > 0 || location.is_named()),
        Err(failure) if location.is_named() => return Err(failure),
        // A pull request's job may be unable to reach the store, and the diff is of use without it.
        Err(_) => {
            report.notes.push("no recorded calls were replayed; `pinwall simulate` says why".into());
            None
        }
    };
    print(&report, simulation.as_ref(), args)
}

fn print(report: &Report, simulation: Option<&Simulation>, args: &Args) -> Outcome {
    if let Format::Json = args.format {
        say_json(&Json { report, simulation })?;
    } else {
        let scope: String =
            args.items.iter().map(|item| format!(" {}", text::shell_word(&item.to_string()))).collect();
        let mut page = Page::of(report, &scope);
        if let Some((simulation, base)) = simulation.zip(args.base.as_deref()) {
            simulation.add_to(&mut page, base);
        }
        args.format.print(&page)?;
    }
    Ok(Verdict::fine_if(report.is_empty()))
}

impl Format {
    /// In any format that is for people.
    pub fn print(self, page: &Page) -> Result<(), Failure> {
        match self {
            Self::Text | Self::Json => say(Terminal(page, columns())),
            Self::Markdown => say(page.markdown()?),
            Self::Html => say(page.html()?),
        }
        Ok(())
    }
}
