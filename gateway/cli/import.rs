//! `pinwall import`, and what `init` and `connect` share with it.

use std::{collections::BTreeMap, env, path::PathBuf};

use serde::Serialize;

use super::{
    operator::refuse,
    outcome::{Failure, Format, Outcome, Verdict, say, say_json},
};
use crate::{
    config::{
        Folder,
        import::{Import, Selection, Use},
        starter::TEAM,
    },
    model::text,
    rollout::{self, Imported},
};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  pinwall import ~/.claude.json ~/.codex/config.toml
  pinwall import ana.json ben.json --except files,git --owner platform")]
pub struct Args {
    /// MCP clients' config files
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    #[command(flatten)]
    choice: Choice,
    /// The team that answers for the new upstreams
    #[arg(long, value_name = "TEAM", default_value = TEAM)]
    owner: String,
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

#[derive(clap::Args)]
pub struct Choice {
    /// Take only the servers that the files call so
    #[arg(long, value_name = "NAME,…", value_delimiter = ',')]
    only: Vec<String>,
    /// Take all servers but these
    #[arg(long, value_name = "NAME,…", value_delimiter = ',')]
    except: Vec<String>,
}

impl From<Choice> for Selection {
    fn from(Choice { only, except }: Choice) -> Self {
        Self { only, except }
    }
}

#[derive(Serialize)]
struct Report {
    files: Vec<String>,
    #[serde(flatten)]
    import: Import,
    caller: Option<&'static str>,
    next: Vec<Step>,
}

#[derive(Serialize)]
pub struct Step {
    pub command: String,
    pub purpose: &'static str,
}

pub fn run(args: Args, folder: &Folder) -> Outcome {
    let Imported { files, import, caller } =
        rollout::import(folder, &args.files, &args.choice.into(), &args.owner)?;
    let last = [("connect CLIENT", "point each client at the gateway")];
    let next = if import.upstreams.is_empty() { Vec::new() } else { next_steps(folder, &last) };
    let report = Report { files, import, caller, next };
    match args.format {
        Format::Json => say_json(&report)?,
        Format::Text => print(&report),
    }
    Ok(Verdict::Fine)
}

fn print(Report { files, import, caller, next }: &Report) {
    say(if files.is_empty() { "Nothing to add.".to_owned() } else { format!("Wrote {}.", files.join(", ")) });
    let mut by_upstream = BTreeMap::<_, Vec<&Use>>::new();
    for used in &import.uses {
        by_upstream.entry((used.upstream.is_none(), used.upstream.as_deref())).or_default().push(used);
    }
    for ((_, upstream), uses) in by_upstream {
        let age = if uses.iter().any(|it| it.added) { "new" } else { "already there" };
        say(upstream.map_or("\nLeft out:".to_owned(), |name| format!("\n{name} ({age}) is used by:")));
        for Use { file, server, notes, .. } in uses {
            say(format_args!("  {}, as `{}`", text::one_line(file), text::one_line(server)));
            notes.iter().for_each(|note| say(format_args!("    {}", text::one_line(note))));
        }
    }
    say_variables(import);
    if !import.upstreams.is_empty() {
        let holders =
            caller.map_or("No caller was".to_owned(), |caller| format!("Only the caller `{caller}` was"));
        say(format_args!(
            "\nNothing new is served before its review. {holders} given NAME.read and NAME.write."
        ));
    }
    say_section("Next:", next.iter().map(|step| (step.command.as_str(), step.purpose)));
}

/// `None` for a refusal, which has been printed.
pub fn settle<T>(result: Result<T, rollout::Error>) -> Result<Option<T>, Failure> {
    match result {
        Ok(done) => Ok(Some(done)),
        Err(rollout::Error::Refused(reason)) => refuse(reason).map(|_| None),
        Err(rollout::Error::Failed(failure)) => Err(failure),
    }
}

/// The review of new upstreams, and then these commands.
pub fn next_steps(folder: &Folder, last: &[(&str, &'static str)]) -> Vec<Step> {
    let pinwall = match env::current_dir() {
        Ok(here) if here == folder.root => "pinwall".to_owned(),
        here => {
            let near = here.ok().and_then(|here| folder.root.strip_prefix(here).ok()).unwrap_or(&folder.root);
            format!("pinwall -C {}", text::shell_word(&near.to_string_lossy()))
        }
    };
    let first = [
        ("fetch", "save what the servers publish"),
        ("review", "read each item and pin it; in a script, use `publish`"),
    ];
    let steps = first.into_iter().chain(last.iter().copied());
    steps.map(|(command, purpose)| Step { command: format!("{pinwall} {command}"), purpose }).collect()
}

pub fn say_variables(import: &Import) {
    say_section(
        "Export these variables first. No value was copied; look over pinwall.toml for any secret that was missed:",
        import.variables.iter().map(|variable| (variable.name.as_str(), variable.source.as_str())),
    );
}

pub fn say_section<'a>(heading: &str, rows: impl Iterator<Item = (&'a str, &'a str)> + Clone) {
    let Some(width) = rows.clone().map(|(line, _)| line.chars().count()).max() else { return };
    say(format_args!("\n{heading}"));
    for (line, remark) in rows {
        let row = if remark.is_empty() { line.to_owned() } else { format!("{line:width$}  # {remark}") };
        say(format_args!("  {}", text::one_line(&row)));
    }
}
