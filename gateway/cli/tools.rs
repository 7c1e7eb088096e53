//! `pinwall tools`

use super::{
    caller::Who,
    outcome::{Format, Outcome, Verdict, say, say_json, say_table},
};
use crate::{
    app::Loaded,
    config::Folder,
    explain::{Entry, Inventory},
};

#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  pinwall tools --caller support-bot\n  pinwall tools --groups support,contractors"
)]
pub struct Args {
    /// Cut the view down to this toolset
    #[arg(long, value_name = "NAME")]
    toolset: Option<String>,
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    #[command(flatten)]
    who: Who,
}

pub fn run(args: Args, folder: &Folder) -> Outcome {
    let loaded = Loaded::read(folder)?;
    let toolset = loaded.toolset(args.toolset.as_deref())?;
    let view = loaded.catalog.view(&*args.who.stand_in().identify_viewer(&loaded)?, toolset.as_deref());
    let report = Inventory::of(&view, &args.who.caller);
    match args.format {
        Format::Json => say_json(&report)?,
        Format::Text => print(&report, &args.who),
    }
    Ok(Verdict::Fine)
}

fn print(Inventory { tokens, own_tools, tools, others, .. }: &Inventory<'_>, who: &Who) {
    let caller = who.label();
    if tools.is_empty() && others.is_empty() {
        return say(format_args!("{caller} sees nothing. `pinwall explain {} ITEM` says why.", who.flags()));
    }
    let row = |entry: &Entry<'_>| {
        [
            entry.name.to_owned(),
            entry.item.to_string(),
            entry.version.to_string(),
            entry.side_effect.to_string(),
            entry.tokens.to_string(),
        ]
    };
    say_table(["NAME", "ITEM", "VERSION", "CLASS", "TOKENS"], tools.iter().chain(others).map(row));
    let plural = if tools.len() == 1 { "" } else { "s" };
    say(format_args!(
        "\n{caller} sees {} tool{plural}, at about {tokens} tokens on every turn.",
        tools.len()
    ));
    if !own_tools.is_empty() {
        say(format_args!("That is with the gateway's own {}.", own_tools.join(", ")));
    }
}
