//! `pinwall connect`

use std::{
    io::{self, IsTerminal, Write},
    path::PathBuf,
};

use clap::builder::{PossibleValuesParser, TypedValueParser};
use serde::Serialize;

use super::{
    caller::Who,
    import::{say_section, settle},
    operator::refuse,
    outcome::{Failure, Format, Outcome, Verdict, say, say_json},
};
use crate::{
    config::Folder,
    model::text,
    rollout::{self, Change, Client, Plan, Request},
};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  pinwall connect cursor
  pinwall connect claude-code --file .mcp.json --groups support --yes
  pinwall connect claude-code --undo --merge")]
#[command(mut_arg("caller", Who::optional_caller))]
pub struct Args {
    /// The client to point at the gateway
    #[arg(value_parser = PossibleValuesParser::new(Client::WORDS).try_map(|word| word.parse::<Client>()))]
    client: Client,
    /// Its config file [default: the one in your home]
    #[arg(long, value_name = "FILE")]
    file: Option<PathBuf>,
    /// What the client calls the gateway [default: pinwall]
    #[arg(long, value_name = "NAME")]
    name: Option<String>,
    /// Have the client start a gateway of its own, in place of a URL and a key
    #[arg(long)]
    stdio: bool,
    /// Write the change without asking
    #[arg(long, short)]
    yes: bool,
    /// Restore the file as it was before, and withdraw its key
    #[arg(long, conflicts_with_all = ["name", "stdio", "Who"])]
    undo: bool,
    /// With --undo: keep whatever else has changed in the file since
    #[arg(long, requires = "undo")]
    merge: bool,
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    #[command(flatten)]
    who: Who,
}

#[derive(Serialize)]
struct Report<'a> {
    #[serde(flatten)]
    change: &'a Change,
    written: bool,
    backup: Option<String>,
}

pub fn run(args: Args, folder: &Folder) -> Outcome {
    if args.undo {
        return undo(&args, folder);
    }
    let Args { client, stdio, format, .. } = args;
    let (file, name) = (args.file.as_deref(), args.name.as_deref());
    let request =
        Request { client, file, name, stdio, who: args.who.is_given().then(|| args.who.stand_in()) };
    let Some(mut plan) = settle(Plan::new(folder, &request))? else { return Ok(Verdict::Findings) };
    if format == Format::Text {
        print(&plan.change)?;
    }
    let can_ask = format == Format::Text && io::stdin().is_terminal() && io::stdout().is_terminal();
    let is_connected = plan.is_empty();
    let written = !is_connected && (args.yes || can_ask && confirm()?);
    let Some(backup) = settle(if written { plan.apply() } else { Ok(None) })? else {
        return Ok(Verdict::Findings);
    };
    let backup = backup.map(|path| path.display().to_string());
    match format {
        Format::Json => say_json(&Report { change: &plan.change, written, backup })?,
        Format::Text if written => {
            backup.inspect(|backup| say(format_args!("\nThe backup is {}", text::one_line(backup))));
            say(format_args!("\nConnected. Restart {client}; `--undo` takes this back."));
        }
        Format::Text if is_connected => {
            say(format_args!("\n{client} is connected already; nothing to change."))
        }
        Format::Text => {}
    }
    if written || is_connected {
        Ok(Verdict::Fine)
    } else {
        refuse("nothing was written; add --yes to write it")
    }
}

fn undo(args: &Args, folder: &Folder) -> Outcome {
    let undone = rollout::undo(folder, args.client, args.file.as_deref(), args.merge);
    let Some(undone) = settle(undone)? else { return Ok(Verdict::Findings) };
    match args.format {
        Format::Json => say_json(&undone)?,
        Format::Text => {
            let state = if undone.exact { "is as it was before" } else { "has its entries back" };
            say(format_args!("{} {state}. Restart {}.", text::one_line(&undone.file), args.client));
            say_section("Note:", undone.notes.iter().map(|note| (note.as_str(), "")));
        }
    }
    Ok(Verdict::Fine)
}

fn print(Change { file, name, entry, removed, kept, notes }: &Change) -> Result<(), Failure> {
    say(format_args!("In {}:", text::one_line(file)));
    if let Some(entry) = entry {
        let entry = format!("{name}: {}", serde_json::to_string_pretty(entry)?);
        entry.lines().for_each(|line| say(format_args!("+ {}", text::one_line(line))));
    }
    for it in removed {
        let (server, upstream, visible, pinned) =
            (text::one_line(&it.server), &it.upstream, it.visible, it.pinned);
        say(format_args!(
            "- {server}  # now `{upstream}`: {visible} of its {pinned} pinned items, and no others"
        ));
    }
    say_section("These stay:", kept.iter().map(|it| (it.server.as_str(), it.reason.as_str())));
    say_section("Note:", notes.iter().map(|note| (note.as_str(), "")));
    Ok(())
}

fn confirm() -> io::Result<bool> {
    write!(io::stdout(), "\nWrite this change? [y/N] ").and_then(|()| io::stdout().flush())?;
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    Ok(matches!(&*answer.trim().to_lowercase(), "y" | "yes"))
}
