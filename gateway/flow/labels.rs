//! What reviewers state: the `[flow]` table, and each item's labels.

use super::{ArgumentPath, Trusted};
use crate::model::words;

/// The `[flow]` table, which turns the rule on.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Flow {
    pub mode: Mode,
    pub exposed: Exposed,
    pub confirm: Confirm,
    pub trusted: Vec<Trusted>,
}

words! {
    pub enum Mode {
        Enforce = "enforce",
        /// Calls run, and their records say which would have been held.
        Observe = "observe",
    }
}

words! {
    pub enum Exposed {
        /// Those whose view holds an untrusted item.
        ByView = "by-view",
        Everyone = "everyone",
    }
}

words! {
    /// Who may let a held call go.
    pub enum Confirm {
        Approver = "approver",
        /// The person who asked, too.
        Person = "person",
    }
}

/// One item's labels, with the defaults filled in.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Labels {
    /// Its results may carry outsiders' text.
    pub untrusted: bool,
    pub sends_to: SendsTo,
    /// Beside those of `[flow]`.
    pub trusted: Vec<Trusted>,
    pub destructive: bool,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum SendsTo {
    /// `true`
    Anywhere,
    /// `[]`: to no place that an outsider can read.
    Nowhere,
    /// To the places that these arguments name. There is at least one.
    Arguments(Vec<ArgumentPath>),
}

impl Flow {
    pub fn lets_people_agree(&self) -> bool {
        self.confirm == Confirm::Person
    }

    pub fn exposes(&self, view_has_untrusted_item: bool) -> bool {
        view_has_untrusted_item || self.exposed == Exposed::Everyone
    }
}

impl Labels {
    /// Whether its arguments can reach a place that an outsider reads.
    pub fn is_way_out(&self) -> bool {
        self.sends_to != SendsTo::Nowhere
    }

    /// Whether the rule holds any call to it.
    pub fn is_guarded(&self) -> bool {
        self.destructive || self.is_way_out()
    }
}

#[cfg(test)]
impl Default for Labels {
    fn default() -> Self {
        Self { untrusted: true, sends_to: SendsTo::Anywhere, trusted: Vec::new(), destructive: false }
    }
}

impl SendsTo {
    pub fn arguments(&self) -> &[ArgumentPath] {
        if let Self::Arguments(paths) = self { paths } else { &[] }
    }
}
