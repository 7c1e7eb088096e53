//! Whom an operator can cut off.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::text;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Party {
    /// By subject, or by name in any letter case, through whichever client. A caller with a key is its own person.
    Person(String),
    /// With everyone who uses it.
    Caller(String),
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct SuspendedParty {
    #[serde(flatten)]
    pub party: Party,
    /// The issuer and subject of whoever bore the name, so that neither a new name nor a token without one
    /// lets them back in.
    pub subjects: Vec<(String, String)>,
}

impl Party {
    /// As in its flag.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Person(_) => "person",
            Self::Caller(_) => "caller",
        }
    }

    pub fn name(&self) -> &str {
        let (Self::Person(name) | Self::Caller(name)) = self;
        name
    }

    /// As a command takes it.
    pub fn flag(&self) -> String {
        format!("--{} {}", self.kind(), text::shell_word(self.name()))
    }
}

impl SuspendedParty {
    /// Whether someone who is known by these names is meant. Without a subject, the caller is the person.
    pub fn covers(&self, caller: &str, subject: Option<&str>, name: Option<&str>) -> bool {
        match (&self.party, subject) {
            (Party::Caller(own), _) => own == caller,
            (Party::Person(own), None) => text::is_same_name(own, caller),
            (Party::Person(own), Some(subject)) => {
                own == subject
                    || name.is_some_and(|name| text::is_same_name(own, name))
                    || self.subjects.iter().any(|(_, known)| known == subject)
            }
        }
    }
}

impl fmt::Display for Party {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "the {} `{}`", self.kind(), self.name())
    }
}
