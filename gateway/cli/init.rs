//! `pinwall init`

use std::path::PathBuf;

use serde::Serialize;

use super::{
    import::{Choice, Step, next_steps, say_section, say_variables, settle},
    outcome::{Format, Outcome, Verdict, say, say_json},
    serve::client_config,
};
use crate::{
    config::{
        Folder,
        import::Import,
        starter::{CALLER, LISTEN},
    },
    rollout::{self, Imported},
};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  pinwall init
  pinwall -C gateway init --from ~/.cursor/mcp.json")]
#[command(mut_group("Choice", |group| group.requires("from")))]
pub struct Args {
    /// MCP clients' config files [default: start with the notes server]
    #[arg(long, value_name = "FILE", num_args = 1..)]
    from: Vec<PathBuf>,
    #[command(flatten)]
    choice: Choice,
    /// Make no key, and let every program and account on this machine use the tools
    #[arg(long)]
    anonymous: bool,
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

#[derive(Serialize)]
struct Report {
    files: Vec<String>,
    #[serde(flatten)]
    import: Import,
    next: Vec<Step>,
    /// `None` for an anonymous caller.
    key: Option<String>,
}

pub fn run(args: Args, folder: &Folder) -> Outcome {
    let started = rollout::init(folder, &args.from, &args.choice.into(), args.anonymous);
    let Some((Imported { files, import, .. }, key)) = settle(started)? else { return Ok(Verdict::Findings) };
    let tools = format!("tools --caller {CALLER}");
    let last = [(tools.as_str(), "see what a client will get"), ("serve", "start the gateway")];
    let report = Report { files, import, next: next_steps(folder, &last), key };
    match args.format {
        Format::Json => say_json(&report)?,
        Format::Text => print(&report),
    }
    Ok(Verdict::Fine)
}

fn print(Report { files, import, next, key }: &Report) {
    let names: Vec<&str> = import.upstreams.iter().map(|upstream| upstream.name.as_str()).collect();
    say(format_args!("Wrote {}.\nUpstreams: {}", files.join(", "), names.join(", ")));
    let merged = import.uses.iter().filter(|it| !it.added).filter_map(|it| Some((it, it.upstream.as_ref()?)));
    let merged = merged.flat_map(|(it, upstream)| {
        let notes = std::iter::once(format!("merged into `{upstream}`")).chain(it.notes.iter().cloned());
        notes.map(|note| format!("{} in {}: {note}", it.server, it.file))
    });
    let notes = Vec::from_iter(import.notes.iter().cloned().chain(merged));
    say_section("Left out or changed:", notes.iter().map(|note| (note.as_str(), "")));
    say_variables(import);
    say_section("Next:", next.iter().map(|step| (step.command.as_str(), step.purpose)));
    let remark = if key.is_some() { ". The key is shown only now" } else { "" };
    let config = client_config(&format!("http://{LISTEN}/mcp"), key.as_deref());
    say(format_args!(
        "\nRun `pinwall connect CLIENT`, or put this in your MCP client's config{remark}:\n  {config}"
    ));
}
