//! `pinwall suspend`: withholds an item, or cuts someone off, on every replica and without a commit.

use serde::Serialize;

use super::{
    operator::{self, Signature},
    outcome::{Format, Outcome, Verdict, block_on, note, say, say_json, say_table},
    party,
};
use crate::{
    config::{Config, Folder},
    decisions::suspending::{self, NameCheck},
    model::{ItemPattern, is_upstream_name, text},
    store::{HistoryEntry, PartySuspension, Store, Suspension, Switched},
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
    let config = Config::load(folder)?;
    if let Some(refused) = refusal(suspending::check_item(&pattern, &config, folder)) {
        return refused;
    }
    let store = Store::open(folder, &config.settings)?;
    let switched = block_on(async { Ok(store.suspend(&pattern, args.signature.decider(), None).await?) })?;
    let name = pattern.to_string();
    operator::done(format_args!(
        "{name} {} To lift that: pinwall resume {}",
        state(&switched),
        text::shell_word(&name)
    ))
}

/// Prints what is wrong with the name, and gives the command's end if it cannot go on.
pub(super) fn refusal(check: NameCheck) -> Option<Outcome> {
    match check {
        NameCheck::Known => {}
        NameCheck::Doubtful(warning) => note(format_args!("warning: {}", text::one_line(&warning))),
        NameCheck::Unknown(advice) => return Some(operator::refuse(advice)),
    }
    None
}

/// Follows the name of what was suspended.
pub(super) fn state(switched: &Switched) -> &'static str {
    match switched {
        Switched::Done => "is now suspended.",
        Switched::ReasonAdded => "is already suspended, and your reason is kept too.",
        _ => "is already suspended, by you.",
    }
}

pub(super) fn pattern(text: &str) -> Result<ItemPattern, String> {
    if is_upstream_name(text) {
        return Ok(ItemPattern::Upstream(text.to_owned()));
    }
    text.parse::<ItemPattern>().map_err(|error| error.to_string())
}

#[derive(Serialize)]
struct Listed {
    #[serde(flatten)]
    suspension: Either,
    reasons: Vec<HistoryEntry>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Either {
    Item(Suspension),
    Party(PartySuspension),
}

fn list(format: Format, folder: &Folder) -> Outcome {
    let all = operator::ask(folder, async |store| {
        let mut all = Vec::new();
        for item in store.suspensions().await? {
            let reasons = store.suspension_reasons(&item.pattern).await?;
            all.push(Listed { suspension: Either::Item(item), reasons });
        }
        for party in store.party_suspensions().await? {
            let reasons = store.suspension_reasons(&party.who.party).await?;
            all.push(Listed { suspension: Either::Party(party), reasons });
        }
        Ok(all)
    })?;
    let all = all.unwrap_or_default();
    let rows = |Listed { suspension, reasons }| {
        let what = match suspension {
            Either::Item(item) => item.pattern.to_string(),
            Either::Party(party) => party.who.party.flag(),
        };
        reasons.into_iter().map(move |it| {
            [what.clone(), operator::time(it.time), it.decider(), it.reason.unwrap_or_default()]
        })
    };
    match format {
        Format::Json => say_json(&all)?,
        Format::Text if all.is_empty() => say("Nothing is suspended."),
        Format::Text => say_table(["SUSPENDED", "SINCE", "BY", "REASON"], all.into_iter().flat_map(rows)),
    }
    Ok(Verdict::Fine)
}
