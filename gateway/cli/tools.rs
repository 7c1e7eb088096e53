//! `pinwall tools`

use serde::Serialize;

use super::{
    caller::Who,
    outcome::{Format, Outcome, Verdict, say, say_json, say_table},
};
use crate::{
    app::Loaded,
    catalog::{ListKind, Offer},
    config::Folder,
    contract::skill::Skill,
    model::{ItemId, ItemKind, SideEffect, text},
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

#[derive(Serialize)]
struct Report<'a> {
    caller: &'a str,
    /// What the tools and instructions cost on every turn.
    tokens: usize,
    /// The gateway's own. With `search_tools` among them, the others are found through it, and not listed.
    own_tools: Vec<&'a str>,
    tools: Vec<Entry<'a>>,
    /// Prompts, resources, templates, skills and instructions.
    others: Vec<Entry<'a>>,
}

#[derive(Serialize)]
struct Entry<'a> {
    name: &'a str,
    item: &'a ItemId,
    version: &'a semver::Version,
    side_effect: SideEffect,
    tokens: usize,
}

pub fn run(args: Args, folder: &Folder) -> Outcome {
    let loaded = Loaded::read(folder)?;
    let toolset = loaded.toolset(args.toolset.as_deref())?;
    let view = loaded.catalog.view(&*args.who.identify_viewer(&loaded)?, toolset.as_deref());
    let list = view.list(ListKind::Tools);
    let entries = |kinds: &[ListKind]| {
        kinds.iter().flat_map(|kind| &view.list(*kind).offers).map(entry).collect::<Vec<_>>()
    };
    let report = Report {
        caller: &args.who.caller,
        tokens: view.tokens(),
        own_tools: list.own.iter().map(|tool| tool.name.as_str()).collect(),
        tools: entries(&[ListKind::Tools]),
        others: entries(&[
            ListKind::Prompts,
            ListKind::Resources,
            ListKind::Templates,
            ListKind::Skills,
            ListKind::Instructions,
        ]),
    };
    match args.format {
        Format::Json => say_json(&report)?,
        Format::Text => print(&report, &args.who),
    }
    Ok(Verdict::Fine)
}

fn entry(offer: &Offer) -> Entry<'_> {
    let tokens = text::estimate_tokens(match offer.id().kind {
        ItemKind::Skill => Skill(&offer.pin().definition).index_line(offer.name()).len(),
        _ => offer.served().bytes().len(),
    });
    Entry {
        name: offer.name(),
        item: offer.id(),
        version: &offer.pin().version,
        side_effect: offer.side_effect(),
        tokens,
    }
}

fn print(Report { tokens, own_tools, tools, others, .. }: &Report<'_>, who: &Who) {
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
