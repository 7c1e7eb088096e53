//! `pinwall trust`: destinations that someone has trusted for one person and tool, for a time.

use super::{
    operator::{self, Signature},
    outcome::{Format, Outcome, Verdict, say, say_json, say_table},
};
use crate::{
    config::Folder,
    model::text,
    store::{Trust, TrustId},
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
    let mut trusts =
        operator::ask(folder, async |store| store.trusts(None, None, usize::MAX).await)?.unwrap_or_default();
    trusts.retain(|trust| {
        let mut names = trust.subject.iter().chain(&trust.person).chain([&trust.caller]);
        person.is_none_or(|person| names.any(|name| text::is_same_name(name, person)))
    });
    let row = |trust: &Trust| {
        [
            trust.id.to_string(),
            trust.destination.clone(),
            trust.item.to_string(),
            trust.holder().to_owned(),
            operator::time(trust.expires),
            trust.trusted_by.clone(),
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
    match operator::ask(folder, async |store| store.end_trust(id, signature.decider()).await)?.flatten() {
        Some(trust) => operator::done(format_args!(
            "{} is no longer trusted for {} and {}.",
            trust.destination,
            trust.holder(),
            trust.item
        )),
        None => operator::refuse(format_args!("no trust {id} is in force; run `pinwall trust list`")),
    }
}
