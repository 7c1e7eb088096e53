//! `pinwall suspend`: withholds an item, or cuts someone off, on every replica and without a commit.

use serde::Serialize;

use super::{
    operator::{self, Signature},
    outcome::{Format, Outcome, Verdict, block_on, note, say, say_json, say_table},
    party,
};
use crate::{
    config::{Config, Folder},
    model::{ItemKind, ItemPattern, is_upstream_name, text},
    pins::Pins,
    store::{PartySuspension, Store, Suspension},
};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  pinwall suspend pay/release --reason 'paid twice on Monday'
  pinwall suspend pay
  pinwall suspend --person carl@example.com --reason 'laptop lost'
  pinwall suspend")]
pub struct Args {
    /// An item, or an upstream as NAME or NAME/*. Without one, lists what is suspended
    #[arg(value_parser = pattern)]
    item: Option<ItemPattern>,
    #[command(flatten)]
    party: party::Flags,
    #[command(flatten)]
    signature: Signature,
    /// Of the list
    #[arg(long, value_enum, default_value_t, conflicts_with_all = ["item", "person", "caller"])]
    format: Format,
}

pub fn run(args: Args, folder: &Folder) -> Outcome {
    if let Some(party) = args.party.party() {
        return party::suspend(&party, args.signature, folder);
    }
    let Some(pattern) = args.item else { return list(args.format, folder) };
    let settings = Config::load(folder)?.settings;
    // A typing error must not pass for an emergency stop.
    let known: Vec<String> = match (&pattern, Pins::load(folder)) {
        (ItemPattern::Item(_), Ok(pins)) => {
            let served = pins.items().filter(|item| item.id.kind != ItemKind::Code);
            served.map(|item| item.id.to_string()).collect()
        }
        (ItemPattern::Item(item), Err(_)) if settings.upstreams.contains_key(&item.upstream) => {
            note("warning: the pins do not load, so the name was not checked; run `pinwall check`");
            vec![item.to_string()]
        }
        _ => settings.upstreams.keys().map(|name| format!("{name}/*")).collect(),
    };
    let name = pattern.to_string();
    if !known.contains(&name) {
        return operator::refuse(match text::nearest(&name, known.iter().map(String::as_str)) {
            Some(nearest) => format!(
                "`{name}` is not served; did you mean `pinwall suspend {}`?",
                text::shell_word(nearest)
            ),
            None => format!("`{name}` is not served; `pinwall tools --caller NAME` lists what is"),
        });
    }
    let store = Store::open(folder, &settings)?;
    let added = block_on(async { Ok(store.suspend(&pattern, args.signature.decider()).await?) })?;
    let state = if added { "now" } else { "already" };
    operator::done(format_args!(
        "{name} is {state} suspended. To lift that: pinwall resume {}",
        text::shell_word(&name)
    ))
}

pub(super) fn pattern(text: &str) -> Result<ItemPattern, String> {
    if is_upstream_name(text) {
        return Ok(ItemPattern::Upstream(text.to_owned()));
    }
    text.parse::<ItemPattern>().map_err(|error| error.to_string())
}

#[derive(Serialize)]
#[serde(untagged)]
enum Listed {
    Item(Suspension),
    Party(PartySuspension),
}

fn list(format: Format, folder: &Folder) -> Outcome {
    let both = async |store: &Store| Ok((store.suspensions().await?, store.party_suspensions().await?));
    let (items, parties) = operator::ask(folder, both)?.unwrap_or_default();
    let all =
        Vec::from_iter(items.into_iter().map(Listed::Item).chain(parties.into_iter().map(Listed::Party)));
    let row = |listed| {
        let (what, by, reason, since) = match listed {
            Listed::Item(Suspension { pattern, by, reason, since }) => {
                (pattern.to_string(), by, reason, since)
            }
            Listed::Party(PartySuspension { who, by, reason, since }) => {
                (who.party.flag(), by, reason, since)
            }
        };
        [what, operator::time(since), by, reason.unwrap_or_default()]
    };
    match format {
        Format::Json => say_json(&all)?,
        Format::Text if all.is_empty() => say("Nothing is suspended."),
        Format::Text => say_table(["SUSPENDED", "SINCE", "BY", "REASON"], all.into_iter().map(row)),
    }
    Ok(Verdict::Fine)
}
