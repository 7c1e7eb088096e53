//! `pinwall resume`: lifts a suspension.

use super::{
    operator::{self, Signature},
    outcome::{Failure, Outcome, note},
    party, suspend,
};
use crate::{
    config::Folder,
    model::{ItemPattern, text},
};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  pinwall resume pay/release
  pinwall resume --person carl@example.com")]
pub struct Args {
    /// The item or upstream, as it was suspended
    #[arg(value_parser = suspend::pattern, required_unless_present_any = ["person", "caller"])]
    item: Option<ItemPattern>,
    #[command(flatten)]
    party: party::Flags,
    #[command(flatten)]
    signature: Signature,
}

pub fn run(Args { item, party, signature }: Args, folder: &Folder) -> Outcome {
    match (item, party.party()) {
        (Some(item), _) => resume_item(item, signature, folder),
        (None, Some(party)) => party::resume(&party, signature, folder),
        (None, None) => Err(Failure::new("name an item, a --person or a --caller")),
    }
}

fn resume_item(item: ItemPattern, signature: Signature, folder: &Folder) -> Outcome {
    let (lifted, remaining) = operator::ask(folder, async |store| {
        Ok((store.resume(&item, signature.decider()).await?, store.suspensions().await?))
    })?
    .unwrap_or_default();
    let whole = ItemPattern::Upstream(item.upstream().to_owned());
    if remaining.iter().any(|suspension| suspension.pattern == whole) {
        let word = text::shell_word(&whole.to_string());
        return operator::refuse(format_args!(
            "all of {whole} is still suspended; run `pinwall resume {word}`"
        ));
    }
    if !lifted {
        return operator::refuse(format_args!("{item} is not suspended; `pinwall suspend` lists what is"));
    }
    for other in remaining.iter().filter(|other| item == whole && other.pattern.upstream() == item.upstream())
    {
        note(text::one_line(&format!("{} is still suspended on its own.", other.pattern)));
    }
    operator::done(format_args!("{item} is no longer suspended."))
}
