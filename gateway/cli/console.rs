//! `pinwall console`: a link that signs an operator in, and an end to people's sessions.

use super::{
    operator,
    outcome::{Outcome, Verdict, block_on, note, say},
};
use crate::{
    config::{Config, Folder},
    console::{self, LINK_LIFETIME},
    model::text,
    review::page::count,
    store::{Decider, Store},
};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  pinwall console
  pinwall console --by auditor --read-only
  pinwall console --sign-out dana")]
pub struct Args {
    /// Who you are, for the audit log [default: the login name]
    #[arg(long, value_name = "NAME", value_parser = operator::name)]
    by: Option<String>,
    /// Make a link whose holder can decide nothing
    #[arg(long, conflicts_with = "ending")]
    read_only: bool,
    /// End the sessions and links of this subject or operator, on every replica
    #[arg(long, value_name = "NAME", group = "ending")]
    sign_out: Option<String>,
    /// End everyone's
    #[arg(long, group = "ending")]
    sign_out_all: bool,
}

pub fn run(args: Args, folder: &Folder) -> Outcome {
    let name = args.by.unwrap_or_else(operator::login_name);
    if args.sign_out.is_some() || args.sign_out_all {
        return sign_out(args.sign_out, Decider::new(name, None), folder);
    }
    let settings = Config::load(folder)?.settings;
    let url = console::link_address(&settings)?;
    let store = Store::open(folder, &settings)?;
    say(block_on(async { Ok(console::make_link(&store, url, &name, !args.read_only).await?) })?);
    note(format_args!(
        "Open it within {} minutes, while `pinwall serve` runs. It signs in one browser, as {}{}.",
        LINK_LIFETIME.as_secs() / 60,
        text::one_line(&name),
        if args.read_only { ", to read only" } else { "" },
    ));
    Ok(Verdict::Fine)
}

fn sign_out(holder: Option<String>, by: Decider, folder: &Folder) -> Outcome {
    let ended = operator::ask(folder, async |store| store.revoke_console_tokens(holder.clone(), by).await)?;
    match (ended.unwrap_or(0), holder) {
        (0, Some(name)) => operator::refuse(format_args!(
            "`{name}` has no session; `pinwall audit show --event decision` names those who signed in"
        )),
        (ended, _) => operator::done(format_args!("Ended {}.", count(ended, "session"))),
    }
}
