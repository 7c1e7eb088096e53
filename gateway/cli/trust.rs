//! `pinwall trust`: destinations that someone has trusted for one person and tool, for a time.

use super::{
    operator::{self, Signature},
    outcome::{Format, Outcome, Verdict, say, say_json, say_table},
};
use crate::{
    config::Folder,
    decisions::{self, Ruling},
    store::{Trust, TrustId, Window},
};

#[derive(clap::Args)]
#[command(after_help = "`pinwall approvals grant --trust` begins one.

Examples:
  pinwall trust list
  pinwall trust end 32e7a41c9b05d6f8")]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List the destinations that are trusted for a time, newest first
    #[command(after_help = "Example:\n  pinwall trust list --person ana@example.com")]
    List {
        /// Only those of this subject, name or caller
        #[arg(long, value_name = "NAME")]
        person: Option<String>,
        #[arg(long, value_enum, default_value_t)]
        format: Format,
    },
    /// Stop trusting a destination now
    #[command(
        after_help = "Example:\n  pinwall trust end 32e7a41c9b05d6f8 --reason 'the contract has ended'"
    )]
    End {
        /// As `trust list` shows it
        id: TrustId,
        #[command(flatten)]
        signature: Signature,
    },
}

pub fn run(args: Args, folder: &Folder) -> Outcome {
    match args.action {
        Action::List { person, format } => list(person.as_deref(), format, folder),
        Action::End { id, signature } => end(id, signature, folder),
    }
}

fn list(person: Option<&str>, format: Format, folder: &Folder) -> Outcome {
    let trusts = operator::ask(folder, async |store| store.trusts(None, Window::newest(usize::MAX)).await)?;
    let mut trusts = trusts.unwrap_or_default();
    trusts.retain(|trust| person.is_none_or(|person| trust.is_for(person)));
    let row = |trust: &Trust| {
        [
            trust.id.to_string(),
            trust.destination.clone(),
            trust.item.to_string(),
            trust.holder().to_owned(),
            operator::time(trust.expires),
            trust.decider(),
        ]
    };
    match format {
        Format::Json => say_json(&trusts)?,
        Format::Text if trusts.is_empty() => say("No destination is trusted beyond those in the policies."),
        Format::Text => {
            say_table(["ID", "DESTINATION", "ITEM", "FOR", "EXPIRES", "BY"], trusts.iter().map(row));
            say("\nEnd one: pinwall trust end ID");
        }
    }
    Ok(Verdict::Fine)
}

fn end(id: TrustId, signature: Signature, folder: &Folder) -> Outcome {
    let ended = operator::ask(folder, async |store| {
        Ok((store.trust(id).await?, decisions::end_trust(store, id, signature.decider()).await?))
    })?;
    let refusal = format!("no trust {id} is in force; run `pinwall trust list`");
    match ended {
        Some((Some(trust), Ruling::Made)) => operator::done(format_args!(
            "{} is no longer trusted for {} and {}.",
            trust.destination,
            trust.holder(),
            trust.item
        )),
        Some((_, Ruling::Repeated(own))) => operator::done_already(&own),
        Some((_, Ruling::TooLate { decisions, .. })) => operator::too_late(refusal, &decisions),
        _ => operator::refuse(refusal),
    }
}
