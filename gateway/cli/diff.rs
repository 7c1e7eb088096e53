//! `pinwall diff`: the last fetch against the pins, or the folder against a commit.

use super::outcome::{Outcome, Verdict, columns, say, say_json};
use crate::{
    config::{self, Config, Folder},
    model::{ItemPattern, text},
    pins::Pins,
    review::{
        Report, Selection, Workspace, git, mark_loosened_sandboxes,
        page::{Page, Terminal},
        setting_changes,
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
        return against(revision, &selection, &args, folder);
    }
    let workspace = Workspace::with_fetches(folder, &selection)?;
    let pins = Pins::load(folder)?;
    workspace.require_comparable(&pins, &selection)?;
    print(&workspace.registry(&pins).diff(&selection), &args)
}

fn against(revision: &str, selection: &Selection, args: &Args, folder: &Folder) -> Outcome {
    let workspace = Workspace::without_fetches(folder)?;
    let pins = Pins::load(folder)?;
    let mut files = git::files_at(folder, revision)?;
    let (old_pins, faults) = Pins::from_files(&files);
    let mut notes: Vec<_> =
        faults.iter().map(|it| format!("{} is unsound there: {}", it.path, it.problem)).collect();

    files.retain(|(path, _)| path.to_ascii_lowercase().ends_with(".toml"));
    // Before the installation's first commit there is nothing, and a change may be the one that mends a file.
    let old_config = match Config::from_files(folder, files.clone()) {
        Ok(config) => config,
        Err(_) => {
            notes.extend(
                (!files.is_empty()).then(|| "the config is invalid there, so nobody had access".into()),
            );
            Config::from_files(folder, vec![("pinwall.toml".into(), Vec::new())])?
        }
    };
    let base = workspace.registry_under(&old_config, &old_pins);
    let mut report = workspace.registry(&pins).diff_against(&base, revision, selection);
    let texts = |files: &[(String, Vec<u8>)]| {
        Vec::from_iter(files.iter().filter_map(|it| config::decode(&it.1).ok()))
    };
    report.settings = setting_changes(&texts(&files), &texts(&config::read_files(folder)?), selection);
    mark_loosened_sandboxes(&mut report.settings, &old_config.settings, &workspace.config.settings);
    report.notes.extend(notes);
    print(&report, args)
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
