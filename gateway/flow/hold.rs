//! Whether an exposed principal's call may go, and if not, what is at issue.

use serde::{Deserialize, Serialize};

use super::{
    Destination, Flow, Labels, SendsTo,
    links::{self, Link, Search},
    path::{Found, Spelling},
};
use crate::{
    json::{Raw, Value},
    model::{text, words},
};

/// Of destinations, and of unclear values. Nobody reads a longer list before agreeing.
const MAX_LISTED: usize = 50;
const MAX_SHOWN_BYTES: usize = 300;

/// Why a call needs a person's agreement.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Hold {
    /// The first that applies.
    pub reason: Reason,
    /// Those that are not trusted, each as its [entry](Destination::entry).
    pub destinations: Vec<String>,
    /// The beginnings of values and links that are not one destination. They may be data, so no record has them.
    pub unclear: Vec<String>,
}

words! {
    pub enum Reason {
        Destructive = "destructive",
        /// `sends_to` is `true`.
        Anywhere = "anywhere",
        /// The call fills none of the arguments in `sends_to`.
        NoDestination = "no_destination",
        Unclear = "unclear",
        /// More destinations than are listed.
        TooMany = "too_many",
        /// The only one that trusting the destinations does away with.
        Untrusted = "untrusted",
    }
}

/// What has been found in one request so far.
struct Findings<'a> {
    flow: &'a Flow,
    labels: &'a Labels,
    destinations: Vec<String>,
    unclear: Vec<String>,
    has_more: bool,
}

impl Flow {
    /// For the arguments of an exposed principal, as they will be sent.
    pub fn judge(&self, labels: &Labels, arguments: Raw<'_>) -> Option<Hold> {
        let mut findings = Findings::new(self, labels);
        let is_filled = findings.read(arguments, |arguments| vec![arguments]);
        findings.conclude(match labels.sends_to {
            _ if labels.destructive => Some(Reason::Destructive),
            SendsTo::Anywhere => Some(Reason::Anywhere),
            SendsTo::Arguments(_) if !is_filled => Some(Reason::NoDestination),
            _ => None,
        })
    }

    /// For the `inputResponses` to an upstream's questions. A form's field counts as the argument of its name.
    pub fn judge_answers(&self, labels: &Labels, answers: Raw<'_>) -> Option<Hold> {
        let mut findings = Findings::new(self, labels);
        findings.read(answers, |answers| {
            let each = answers.as_object().into_iter().flat_map(|all| all.values());
            each.filter_map(|answer| answer.get("content").filter(|_| answer.get("action").is_some()))
                .collect()
        });
        findings.conclude(None)
    }

    /// For a URI that an upstream has linked to. No label speaks for reading it, and one on the web is fetched.
    pub fn judge_link(&self, labels: &Labels, uri: &str) -> Option<Hold> {
        let mut findings = Findings::new(self, labels);
        Search::new(|link: Link<'_>| {
            if links::is_on_web(link.text) {
                findings.weigh(link.text, link.destination);
            }
        })
        .text(uri);
        findings.conclude(None)
    }
}

impl<'a> Findings<'a> {
    fn new(flow: &'a Flow, labels: &'a Labels) -> Self {
        Self { flow, labels, destinations: Vec::new(), unclear: Vec::new(), has_more: false }
    }

    /// Weighs the destinations in each of the `forms`, and the links everywhere. Says whether one was filled in.
    fn read(&mut self, sent: Raw<'_>, forms: impl FnOnce(&Value) -> Vec<&Value>) -> bool {
        let labels = self.labels;
        if !labels.is_way_out() {
            return false;
        }
        let Ok(sent) = Value::from_raw(sent) else {
            self.weigh("text that is not valid Unicode", None);
            return false;
        };
        let mut is_filled = false;
        for form in forms(&sent) {
            for Found { value, spelling } in
                labels.sends_to.arguments().iter().flat_map(|path| path.values(form))
            {
                is_filled |= spelling != Spelling::Alike;
                match value.as_str().filter(|_| spelling != Spelling::CutShort) {
                    Some(text) => self.weigh(text, Destination::parse(text)),
                    None => self.weigh(&value.to_text().raw().to_string(), None),
                }
            }
        }
        // Destinations are searched too: a trusted page may redirect to a link in its query.
        let mut search = Search::new(|link: Link<'_>| self.weigh(link.text, link.destination));
        sent.strings().for_each(|text| search.text(text));
        is_filled
    }

    fn weigh(&mut self, written: &str, destination: Option<Destination>) {
        let mut entries = self.flow.trusted.iter().chain(&self.labels.trusted);
        let (list, finding) = match destination {
            Some(destination) if entries.any(|entry| entry.covers(&destination)) => return,
            Some(destination) => (&mut self.destinations, destination.entry()),
            None => (&mut self.unclear, text::clip(written, MAX_SHOWN_BYTES).into_owned()),
        };
        match list.contains(&finding) {
            true => {}
            false if list.len() < MAX_LISTED => list.push(finding),
            false => self.has_more = true,
        }
    }

    fn conclude(self, of_labels: Option<Reason>) -> Option<Hold> {
        let Self { destinations, unclear, has_more, .. } = self;
        let reason = of_labels
            .or((!unclear.is_empty()).then_some(Reason::Unclear))
            .or(has_more.then_some(Reason::TooMany))
            .or((!destinations.is_empty()).then_some(Reason::Untrusted))?;
        Some(Hold { reason, destinations, unclear })
    }
}

impl Hold {
    /// Whether the call would pass if its destinations were trusted.
    pub fn yields_to_trust(&self) -> bool {
        self.reason == Reason::Untrusted
    }

    /// What a person is shown first.
    pub fn at_issue(&self) -> impl Iterator<Item = &str> {
        self.destinations.iter().chain(&self.unclear).map(String::as_str)
    }
}

impl Reason {
    /// Finishes "It is held because …".
    pub fn explanation(self) -> &'static str {
        match self {
            Self::Destructive => "it destroys something",
            Self::Anywhere => "it can send data anywhere",
            Self::NoDestination => "it does not say where its data goes",
            Self::Unclear => "a destination or link in it is not one plain address, URL or name",
            Self::TooMany => "it has more untrusted destinations than can be listed",
            Self::Untrusted => "a destination or link in it is not trusted",
        }
    }
}
