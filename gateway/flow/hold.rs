//! Whether an exposed principal's call may go, and if not, what is at issue.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};

use super::{
    ArgumentPath, Destination, Flow, Labels, SendsTo, Trusted,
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
    /// Those that are not trusted, each as the entry that would cover it.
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
        /// Only some paths of a site are trusted, and no entry short of the whole site covers a URL there.
        WholeSite = "whole_site",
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
    needs_whole_site: bool,
}

/// A destination or a link in a request.
struct Mention<'a> {
    written: &'a str,
    destination: Option<Destination>,
    is_link: bool,
}

impl Flow {
    /// For the arguments of an exposed principal, as they will be sent.
    pub fn judge(&self, labels: &Labels, arguments: Raw<'_>) -> Option<Hold> {
        let mut findings = Findings::new(self, labels);
        let is_filled = read(labels, arguments, whole, |it| findings.weigh(it.written, it.destination));
        findings.conclude(match labels.sends_to {
            _ if labels.destructive => Some(Reason::Destructive),
            SendsTo::Anywhere => Some(Reason::Anywhere),
            SendsTo::Arguments(_) if !is_filled => Some(Reason::NoDestination),
            _ => None,
        })
    }

    /// For the `inputResponses` to an upstream's questions. A form's field counts as the argument of its name.
    /// They may name again what the call named in `sent`, the arguments that it went out with.
    pub fn judge_answers(&self, labels: &Labels, answers: Raw<'_>, sent: Option<Raw<'_>>) -> Option<Hold> {
        let (mut findings, mut known) = (Findings::new(self, labels), HashSet::new());
        if let Some(sent) = sent {
            read(labels, sent, whole, |mention| known.extend(mention.identity()));
        }
        read(labels, answers, forms, |mention| {
            if !mention.identity().is_some_and(|identity| known.contains(&identity)) {
                findings.weigh(mention.written, mention.destination);
            }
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

/// Finds the destinations in each of the `parts`, and the links everywhere. Says whether one was filled in.
fn read(
    labels: &Labels,
    sent: Raw<'_>,
    parts: fn(&Value) -> Vec<&Value>,
    mut found: impl FnMut(Mention<'_>),
) -> bool {
    if !labels.is_way_out() {
        return false;
    }
    let Ok(sent) = Value::from_raw(sent) else {
        found(Mention { written: "text that is not valid Unicode", destination: None, is_link: true });
        return false;
    };
    let mut is_filled = false;
    for part in parts(&sent) {
        for Found { value, spelling } in ArgumentPath::values(labels.sends_to.arguments(), part) {
            is_filled |= spelling != Spelling::Alike;
            let mut mention =
                |written: &str, destination| found(Mention { written, destination, is_link: false });
            match (value, spelling == Spelling::CutShort) {
                (Value::String(text), false) => mention(text, Destination::parse(text)),
                (Value::Number(number), false) => {
                    mention(number.as_str(), Destination::integer(number.as_str()))
                }
                _ => mention(&value.to_text().raw().to_string(), None),
            }
        }
    }
    // Destinations are searched too: a trusted page may redirect to a link in its query.
    let mut search = Search::new(|Link { text, destination }: Link<'_>| {
        found(Mention { written: text, destination, is_link: true });
    });
    sent.strings().for_each(|text| search.text(text));
    is_filled
}

fn whole(arguments: &Value) -> Vec<&Value> {
    vec![arguments]
}

fn forms(answers: &Value) -> Vec<&Value> {
    let each = answers.as_object().into_iter().flat_map(|all| all.values());
    each.filter_map(|answer| answer.get("content").filter(|_| answer.get("action").is_some())).collect()
}

impl Mention<'_> {
    /// The same for two that surely lead to the same place. Of an unclear link, only a part is known.
    fn identity(&self) -> Option<String> {
        match &self.destination {
            None if self.is_link => None,
            None | Some(Destination::Url(_)) => Some(self.written.to_owned()),
            Some(destination) => Some(destination.entry()),
        }
    }
}

impl<'a> Findings<'a> {
    fn new(flow: &'a Flow, labels: &'a Labels) -> Self {
        let (destinations, unclear) = (Vec::new(), Vec::new());
        Self { flow, labels, destinations, unclear, has_more: false, needs_whole_site: false }
    }

    fn weigh(&mut self, written: &str, destination: Option<Destination>) {
        let entries = || self.flow.trusted.iter().chain(&self.labels.trusted);
        let (list, finding) = match destination {
            Some(destination) if entries().any(|entry| entry.covers(&destination)) => return,
            // Whoever trusted only some paths of a site knew that strangers have the others.
            Some(url) if entries().any(|entry| entry.is_for_origin_of(&url)) => {
                let entry = url.path_entry();
                self.needs_whole_site |= entry.is_none();
                (&mut self.destinations, entry.unwrap_or_else(|| url.entry()))
            }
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
        let Self { destinations, unclear, has_more, needs_whole_site, .. } = self;
        let reason = of_labels
            .or((!unclear.is_empty()).then_some(Reason::Unclear))
            .or(needs_whole_site.then_some(Reason::WholeSite))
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

    /// What is left of it under these further entries, or `None` if they cover every destination.
    pub fn beyond(&self, entries: &[String]) -> Option<Self> {
        let entries = Vec::from_iter(entries.iter().filter_map(|entry| entry.parse::<Trusted>().ok()));
        let mut left = self.clone();
        left.destinations.retain(|written| {
            !Destination::parse(written).is_some_and(|it| entries.iter().any(|entry| entry.covers(&it)))
        });
        (!self.yields_to_trust() || !left.destinations.is_empty()).then_some(left)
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
            Self::WholeSite => "a URL in it leaves the paths that are trusted on its site",
            Self::TooMany => "it has more untrusted destinations than can be listed",
            Self::Untrusted => "a destination or link in it is not trusted",
        }
    }
}
