//! `pinwall resume`: lifts a suspension.

use super::{
    operator::{self, Signature},
    outcome::{Outcome, note},
    suspend,
};
use crate::{
    config::Folder,
    model::{ItemPattern, text},
};

#[derive(clap::Args)]
#[command(after_help = "Example:
  pinwall resume pay/release")]
pub struct Args {
    /// The item or upstream, as it was suspended
    #[arg(value_parser = suspend::pattern)]
    item: ItemPattern,
    #[command(flatten)]
    signature: Signature,
}

pub fn run(Args { item, signature }: Args, folder: &Folder) -> Outcome {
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
