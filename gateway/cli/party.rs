//! `suspend` and `resume` for a person or a caller.

use super::{
    operator::{self, Signature},
    outcome::{Outcome, block_on, note},
};
use crate::{
    config::{Config, Folder},
    model::{NameBearer, Party, text},
    store::{Store, StoreError, Suspending},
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
    let known = block_on(async { Ok(known_names(party, &config, &store).await?) })?;
    let is_person = matches!(party, Party::Person(_));
    let is_meant = |(name, is_exact): &(String, bool)| {
        name == party.name() || is_person && !is_exact && text::is_same_name(name, party.name())
    };
    // A typing error must not pass for an emergency stop. But a token can bring someone who was never here.
    if !known.iter().any(is_meant) {
        let hint = text::did_you_mean(party.name(), known.iter().map(|(name, _)| name.as_str()));
        if config.settings.issuers.is_empty() {
            return operator::refuse(format_args!("no policy has [callers.{}]{hint}", party.name()));
        }
        note(text::one_line(&format!(
            "warning: no call of {party} is on record yet, so check the name{hint}"
        )));
    }
    let suspending = store.suspend_party(party.clone(), signature.decider());
    let Suspending { is_new, withdrawn } = block_on(async { Ok(suspending.await?) })?;
    let state = if is_new { "now" } else { "already" };
    let approvals =
        if withdrawn == 0 { String::new() } else { format!(" Open approvals withdrawn: {withdrawn}.") };
    operator::done(format_args!(
        "The {} {} is {state} suspended.{approvals} To lift that: pinwall resume {}",
        party.kind(),
        party.name(),
        party.flag()
    ))
}

pub fn resume(party: &Party, signature: Signature, folder: &Folder) -> Outcome {
    let (lifted, remaining, people) = operator::ask(folder, async |store| {
        let lifted = store.resume_party(party.clone(), signature.decider()).await?;
        Ok((lifted, store.party_suspensions().await?, store.name_bearers().await?))
    })?
    .unwrap_or_default();
    let is_meant = |it: &&NameBearer| party.is_person(&it.subject, &it.names);
    let other = people.iter().filter(is_meant).find_map(|person| {
        remaining.iter().find(|it| it.who.covers("", Some(&person.subject), &person.names))
    });
    match other {
        Some(other) => operator::refuse(format_args!(
            "{party} is still suspended under another name; run `pinwall resume {}`",
            other.who.party.flag()
        )),
        None if lifted => {
            operator::done(format_args!("The {} {} is no longer suspended.", party.kind(), party.name()))
        }
        None => operator::refuse(format_args!("{party} is not suspended; `pinwall suspend` lists who is")),
    }
}

/// Each with whether its letter case counts.
async fn known_names(
    party: &Party,
    config: &Config,
    store: &Store,
) -> Result<Vec<(String, bool)>, StoreError> {
    let mut names = Vec::from_iter(config.policies.callers.keys().map(|name| (name.clone(), false)));
    match party {
        Party::Caller(_) => names.extend(store.usage().await?.into_iter().map(|used| (used.caller, true))),
        Party::Person(_) => {
            // The name of a client that people share is nobody's.
            let callers = &config.policies.callers;
            names.retain(|(name, _)| {
                callers.get(name).is_some_and(|it| it.issuer.is_none() || !it.keys.is_empty())
            });
            for NameBearer { subject, names: borne, .. } in store.name_bearers().await? {
                names.extend(borne.into_iter().map(|name| (name, false)).chain([(subject, true)]));
            }
        }
    }
    Ok(names)
}
