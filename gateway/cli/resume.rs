//! `pinwall resume`: lifts a suspension.

use super::{
    operator::{self, Signature},
    outcome::{Failure, Outcome, Verdict, note, say},
    party, suspend,
};
use crate::{
    config::Folder,
    decisions::suspending,
    model::{ItemPattern, text},
    store::Switched,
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
    let (switched, remaining) = operator::ask(folder, async |store| {
        Ok((store.resume(&item, signature.decider(), None).await?, store.suspensions().await?))
    })?
    .unwrap_or((Switched::NotSuspended(None), Vec::new()));
    let others = Vec::from_iter(suspending::overlapping(&item, &remaining));
    if let [whole @ ItemPattern::Upstream(_)] = others[..] {
        let word = text::shell_word(&whole.to_string());
        let rest = format!("all of {whole} is still suspended; run `pinwall resume {word}`");
        return still_suspended(&item.to_string(), &switched, &rest);
    }
    if switched != Switched::Done {
        return not_suspended(&format!("{item} is not suspended; `pinwall suspend` lists what is"), switched);
    }
    others.iter().for_each(|other| note(text::one_line(&format!("{other} is still suspended on its own."))));
    operator::done(format_args!("{item} is no longer suspended."))
}

/// For what another suspension goes on holding, which `rest` names.
pub(super) fn still_suspended(name: &str, switched: &Switched, rest: &str) -> Outcome {
    if *switched != Switched::Done {
        return operator::refuse(rest);
    }
    say(text::one_line(&format!("The suspension of {name} itself is lifted, but {rest}.")));
    Ok(Verdict::Findings)
}

pub(super) fn not_suspended(refusal: &str, switched: Switched) -> Outcome {
    match switched {
        Switched::Repeated(last) | Switched::NotSuspended(Some(last)) => {
            operator::too_late(refusal, &[last.to_string()])
        }
        _ => operator::refuse(refusal),
    }
}
