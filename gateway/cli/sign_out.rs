//! `pinwall sign-out`: revokes the broker's grants, so that their clients must sign in again.

use super::{
    operator::{self, Signature},
    outcome::Outcome,
};
use crate::{config::Folder, model::Party, review::page::count};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  pinwall sign-out --person ana@example.com --reason 'laptop lost'
  pinwall sign-out --caller editor
  pinwall sign-out --all")]
pub struct Args {
    #[command(flatten)]
    holders: Holders,
    #[command(flatten)]
    signature: Signature,
}

#[derive(clap::Args)]
#[group(required = true, multiple = false)]
struct Holders {
    /// One person in every client: a subject, or a name in any letter case
    #[arg(long, value_name = "NAME", value_parser = operator::name)]
    person: Option<String>,
    /// Everyone in one client, by the caller that audit records name
    #[arg(long, value_name = "NAME", value_parser = operator::name)]
    caller: Option<String>,
    /// Everyone in every client
    #[arg(long)]
    all: bool,
}

pub fn run(Args { holders, signature }: Args, folder: &Folder) -> Outcome {
    let chosen = holders.person.map(Party::Person).or(holders.caller.map(Party::Caller));
    match operator::ask(folder, async |store| store.revoke_broker_grants(chosen, signature.decider()).await)?
    {
        None | Some(0) if !holders.all => operator::refuse(
            "the broker has no grant under that name; `pinwall audit show --event sign_in` names who signed in",
        ),
        revoked => operator::done(format_args!("Revoked {}.", count(revoked.unwrap_or(0), "grant"))),
    }
}
