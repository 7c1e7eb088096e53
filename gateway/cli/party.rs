//! `suspend` and `resume` for a person or a caller.

use super::{
    operator::{self, Signature},
    outcome::{Outcome, block_on},
    resume::{not_suspended, still_suspended},
    suspend::{refusal, state},
};
use crate::{
    config::{Config, Folder},
    decisions::suspending,
    model::Party,
    store::{Store, Suspending, Switched},
};

#[derive(clap::Args)]
pub struct Flags {
    /// A person, through every client: a subject, or a name such as a mail address in any letter case
    #[arg(long, value_name = "NAME", value_parser = operator::name, conflicts_with_all = ["item", "caller"])]
    person: Option<String>,
    /// A caller, with everyone who uses it
    #[arg(long, value_name = "NAME", value_parser = operator::name, conflicts_with = "item")]
    caller: Option<String>,
}

impl Flags {
    pub fn party(self) -> Option<Party> {
        self.person.map(Party::Person).or(self.caller.map(Party::Caller))
    }
}

pub fn suspend(party: &Party, signature: Signature, folder: &Folder) -> Outcome {
    let config = Config::load(folder)?;
    let store = Store::open(folder, &config.settings)?;
    if let Some(refused) =
        refusal(block_on(async { Ok(suspending::check_party(party, &config, &store).await?) })?)
    {
        return refused;
    }
    let suspending = store.suspend_party(party.clone(), signature.decider(), None);
    let Suspending { switched, withdrawn } = block_on(async { Ok(suspending.await?) })?;
    let approvals =
        if withdrawn == 0 { String::new() } else { format!(" Open approvals withdrawn: {withdrawn}.") };
    operator::done(format_args!(
        "The {} {} {}{approvals} To lift that: pinwall resume {}",
        party.kind(),
        party.name(),
        state(&switched),
        party.flag()
    ))
}

pub fn resume(party: &Party, signature: Signature, folder: &Folder) -> Outcome {
    let (switched, others) = operator::ask(folder, async |store| {
        let switched = store.resume_party(party.clone(), signature.decider(), None).await?;
        Ok((switched, suspending::other_names(party, store).await?))
    })?
    .unwrap_or((Switched::NotSuspended(None), Vec::new()));
    match others.first() {
        Some(other) => still_suspended(
            party.name(),
            &switched,
            &format!("{party} is still suspended under another name; run `pinwall resume {}`", other.flag()),
        ),
        None if switched == Switched::Done => {
            operator::done(format_args!("The {} {} is no longer suspended.", party.kind(), party.name()))
        }
        None => not_suspended(&format!("{party} is not suspended; `pinwall suspend` lists who is"), switched),
    }
}
