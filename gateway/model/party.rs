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

/// Someone who has come with a token, and the names that it gave them.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct NameBearer {
    pub issuer: String,
    pub subject: String,
    pub names: Vec<String>,
}

impl Party {
    /// Whether it is a person who goes by this subject or by any of these names.
    pub fn is_person(&self, subject: &str, names: &[String]) -> bool {
        matches!(self, Self::Person(own) if own == subject) || self.is_among(names)
    }

    pub fn is_among(&self, names: &[String]) -> bool {
        matches!(self, Self::Person(own) if names.iter().any(|name| text::is_same_name(own, name)))
    }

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
    pub fn covers(&self, caller: &str, subject: Option<&str>, names: &[String]) -> bool {
        match (&self.party, subject) {
            (Party::Caller(own), _) => own == caller,
            (Party::Person(own), None) => text::is_same_name(own, caller),
            (Party::Person(_), Some(subject)) => {
                self.party.is_person(subject, names)
                    || self.subjects.iter().any(|(_, known)| known == subject)
            }
        }
    }

    /// Whether they bear its name, and could still get back in by dropping it.
    pub fn has_yet_to_hold(&self, NameBearer { issuer, subject, names }: &NameBearer) -> bool {
        self.party.is_among(names)
            && !self.subjects.iter().any(|held| held.0 == *issuer && held.1 == *subject)
    }
}

impl fmt::Display for Party {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "the {} `{}`", self.kind(), self.name())
    }
}
