//! The people and callers whom an operator has cut off, in a form that is quick to ask.

use foldhash::{HashMap, HashSet};

use super::Identity;
use crate::model::{Party, SuspendedParty, text};

#[derive(Default)]
pub(super) struct Suspended {
    callers: HashSet<String>,
    /// As they were typed.
    subjects: HashSet<String>,
    /// The same, in lower case.
    names: HashSet<String>,
    subjects_by_issuer: HashMap<String, HashSet<String>>,
}

impl Suspended {
    pub fn new(parties: &[SuspendedParty]) -> Self {
        let mut all = Self::default();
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

    pub fn has(&self, identity: &Identity) -> bool {
        let principal = &identity.principal;
        self.callers.contains(&principal.caller)
            || identity.names.iter().any(|name| self.names.contains(name))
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

    fn has_subject(&self, issuer: Option<&str>, subject: &str) -> bool {
        let known = issuer.and_then(|issuer| self.subjects_by_issuer.get(issuer));
        self.subjects.contains(subject) || known.is_some_and(|subjects| subjects.contains(subject))
    }
}
