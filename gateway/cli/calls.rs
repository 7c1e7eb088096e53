//! `pinwall calls`: the ledger's open calls, and an operator's word on those that are unknown.

use super::{
    operator::{self, Listing, Signature},
    outcome::{Outcome, Verdict, say, say_table},
};
use crate::{
    config::Folder,
    decisions::{self, Ruling},
    store::{Call, CallId, Resolution, Window},
};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  pinwall calls list
  pinwall calls resolve 32e7a41c9b05d6f8 --outcome done")]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List calls that are running or whose outcome is unknown; exits 1 if any is unknown
    #[command(after_help = "Example:\n  pinwall calls list --format json")]
    List(Listing),
    /// Record what the vendor says became of an unknown call
    #[command(after_help = "Example:\n  pinwall calls resolve 32e7a41c9b05d6f8 --outcome not-done")]
    Resolve {
        /// As `calls list` shows it
        id: CallId,
        /// `done`: repeats hear that it ran. `not-done`: one repeat may run
        #[arg(long, value_name = "done|not-done")]
        outcome: Resolution,
        #[command(flatten)]
        signature: Signature,
    },
}

pub fn run(args: Args, folder: &Folder) -> Outcome {
    match args.action {
        Action::List(listing) => list(&listing, folder),
        Action::Resolve { id, outcome, signature } => resolve(id, outcome, signature, folder),
    }
}

pub(super) fn say_calls(calls: &[Call]) {
    let row = |call: &Call| {
        [
            call.id.to_string(),
            call.state.to_string(),
            operator::time(call.started),
            operator::asker(&call.origin),
            call.origin.item.to_string(),
            call.key.clone().unwrap_or_default(),
        ]
    };
    say_table(["ID", "STATE", "STARTED", "CALLER", "ITEM", "KEY"], calls.iter().map(row));
}

fn list(listing: &Listing, folder: &Folder) -> Outcome {
    let found = operator::ask(folder, async |store| {
        // It may be older than all that are listed.
        let unknown = !store.unknown_calls(Window::newest(1)).await?.is_empty();
        Ok((store.calls(listing.all, listing.rows()).await?, unknown))
    })?;
    let (calls, unknown) = found.unwrap_or_default();
    let none = if listing.all { "The ledger is empty." } else { "No call is running or unknown." };
    listing.say(&calls, none, |calls| {
        say_calls(calls);
        if unknown {
            say("\nAsk the vendor whether an unknown call ran, then: pinwall calls resolve ID --outcome done|not-done");
        }
    })?;
    Ok(Verdict::fine_if(!unknown))
}

fn resolve(id: CallId, outcome: Resolution, signature: Signature, folder: &Folder) -> Outcome {
    let decider = signature.decider();
    let ruling = operator::ask(folder, async |store| decisions::resolve(store, id, outcome, decider).await)?;
    match (ruling, outcome) {
        (Some(Ruling::Made), Resolution::Done) => {
            operator::done(format_args!("Call {id} is done: repeats hear that it ran."))
        }
        (Some(Ruling::Made), Resolution::NotDone) => {
            operator::done(format_args!("Call {id} is not done: one repeat may run."))
        }
        (Some(Ruling::Repeated(own)), _) => operator::done_already(&own),
        (Some(Ruling::TooLate { state, decisions }), _) => operator::too_late(
            format_args!(
                "call {id} is {state}, and only an unknown call can be resolved; run `pinwall calls list`"
            ),
            &decisions,
        ),
        _ => operator::refuse(format_args!("there is no call {id}; run `pinwall calls list`")),
    }
}
