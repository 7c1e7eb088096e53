//! The people and callers whom an operator has cut off, in a form that is quick to ask.

use foldhash::{HashMap, HashSet};
use parking_lot::Mutex;

use super::Identity;
use crate::model::{NameBearer, Party, Principal, SuspendedParty, text};

/// Past so many, people are noted at a later request.
const MAX_UNHELD: usize = 10_000;

/// Those who were refused by a name, and whose subject its suspension does not hold yet.
pub(super) type Unheld = Mutex<HashSet<NameBearer>>;

#[derive(Default)]
pub(super) struct Suspended {
    parties: Vec<SuspendedParty>,
    callers: HashSet<String>,
    /// As they were typed.
    subjects: HashSet<String>,
    /// The same, in lower case.
    names: HashSet<String>,
    subjects_by_issuer: HashMap<String, HashSet<String>>,
}

impl Suspended {
    pub fn new(parties: &[SuspendedParty]) -> Self {
        let mut all = Self { parties: parties.to_vec(), ..Self::default() };
        for SuspendedParty { party, subjects } in parties {
            match party {
                Party::Caller(name) => _ = all.callers.insert(name.clone()),
                Party::Person(name) => {
                    all.subjects.insert(name.clone());
                    all.names.insert(text::lower_name(name));
                }
            }
            for (issuer, subject) in subjects {
                all.subjects_by_issuer.entry(issuer.clone()).or_default().insert(subject.clone());
            }
        }
        all
    }

    pub fn has(&self, identity: &Identity, unheld: &Unheld) -> bool {
        let principal = &identity.principal;
        if identity.names.iter().any(|name| self.names.contains(name)) {
            self.note(principal, unheld);
            return true;
        }
        self.callers.contains(&principal.caller)
            || principal
                .subject
                .as_ref()
                .is_some_and(|subject| self.has_subject(principal.issuer.as_deref(), subject))
    }

    /// For someone in a browser, of whom it is not known which of these is their subject and which their name.
    pub fn has_any_of<'a>(&self, issuer: &str, mut aliases: impl Iterator<Item = &'a String>) -> bool {
        aliases.any(|alias| {
            self.has_subject(Some(issuer), alias) || self.names.contains(&text::lower_name(alias))
        })
    }

    fn note(&self, principal: &Principal, unheld: &Unheld) {
        let Some((issuer, subject)) = principal.issuer.clone().zip(principal.subject.clone()) else { return };
        let bearer = NameBearer { issuer, subject, names: principal.names.clone() };
        if self.parties.iter().any(|party| party.has_yet_to_hold(&bearer)) {
            let mut unheld = unheld.lock();
            if unheld.len() < MAX_UNHELD {
                unheld.insert(bearer);
            }
        }
    }

    fn has_subject(&self, issuer: Option<&str>, subject: &str) -> bool {
        let known = issuer.and_then(|issuer| self.subjects_by_issuer.get(issuer));
        self.subjects.contains(subject) || known.is_some_and(|subjects| subjects.contains(subject))
    }
}
