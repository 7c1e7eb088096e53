//! The calls that the rule held or would have, from the audit log, and the entries that would let them through.

use std::{cmp::Reverse, collections::BTreeSet, ops::ControlFlow};

use indexmap::IndexMap;
use jiff::Timestamp;
use serde::Serialize;

use crate::{
    audit::{
        Error, Event,
        read::{Entry, Filter, Log, Search},
    },
    config::Config,
    flow::{Destination, Reason},
    model::{ItemId, SideEffect},
    record::FlowAction,
};

/// A misled agent can name any number of destinations.
const MAX_KINDS: usize = 10_000;

#[derive(Default, Serialize)]
pub struct Holds {
    /// False if there is no log to read.
    pub has_log: bool,
    /// The most frequent first.
    pub calls: Vec<Held>,
    /// Calls that are in no row, as there were too many rows.
    pub left_out: u64,
    /// Lines of the log that are not records.
    #[serde(skip)]
    pub unreadable: u64,
}

/// Calls that are alike.
#[derive(Serialize)]
pub struct Held {
    pub item: String,
    pub reason: Reason,
    pub destinations: Vec<String>,
    /// The entries that `trusted` still lacks to let them through. `None` if no entry would.
    pub needs: Option<Vec<String>>,
    pub would_hold: u64,
    pub held: u64,
    pub callers: BTreeSet<String>,
    pub last: Timestamp,
}

/// The records of one caller, group or issuer.
pub enum Whose {
    Caller(String),
    Group(String),
    Issuer(String),
}

impl Whose {
    pub fn named(name: String, config: &Config) -> Self {
        match (config.policies.callers.contains_key(&name), config.policies.groups.contains_key(&name)) {
            (true, _) => Self::Caller(name),
            (_, true) => Self::Group(name),
            _ => Self::Issuer(name),
        }
    }

    fn has(&self, entry: &Entry) -> bool {
        match self {
            Self::Caller(name) => entry.caller.as_ref() == Some(name),
            Self::Group(name) => entry.groups.iter().flatten().any(|group| group == name),
            Self::Issuer(name) => entry.issuer.as_ref() == Some(name),
        }
    }
}

impl Holds {
    pub fn find(
        log: Log,
        since: Option<Timestamp>,
        whose: Option<&Whose>,
        config: &Config,
    ) -> Result<Self, Error> {
        let filter = Filter { events: vec![Event::Call, Event::Refusal], since, ..Filter::default() };
        let (mut search, mut kinds, mut left_out) = (Search::new(&filter), IndexMap::new(), 0);
        search.run(&log.into_sources(), |entry| {
            let Some((action, reason, item)) =
                finding(&entry).filter(|_| whose.is_none_or(|it| it.has(&entry)))
            else {
                return ControlFlow::Continue(());
            };
            let (key, count) =
                ((item.to_owned(), reason, entry.destinations.clone()), entry.count.unwrap_or(1));
            if kinds.len() >= MAX_KINDS && !kinds.contains_key(&key) {
                left_out += count;
                return ControlFlow::Continue(());
            }
            let held = kinds.entry(key).or_insert_with(|| Held::new(&entry, item, reason, config));
            *(if action == FlowAction::Held { &mut held.held } else { &mut held.would_hold }) += count;
            held.callers.extend(entry.caller.clone());
            held.last = held.last.max(entry.time);
            ControlFlow::Continue(())
        })?;
        let mut calls = Vec::from_iter(kinds.into_values());
        calls.sort_by_key(|calls| Reverse(calls.held + calls.would_hold));
        Ok(Self { has_log: true, calls, left_out, unreadable: search.unreadable })
    }
}

impl Held {
    fn new(entry: &Entry, item: &str, reason: Reason, config: &Config) -> Self {
        let destinations =
            Vec::from_iter(entry.destinations.iter().flat_map(|all| all.split(", ")).map(str::to_owned));
        // The class has no bearing on what is trusted.
        let own =
            item.parse().map(|id: ItemId| config.labels(&id, SideEffect::Read).trusted).unwrap_or_default();
        let is_trusted = |written: &str| {
            let mut entries = config.policies.flow.iter().flat_map(|flow| &flow.trusted).chain(&own);
            Destination::parse(written)
                .is_some_and(|destination| entries.any(|entry| entry.covers(&destination)))
        };
        let lacking = || destinations.iter().filter(|written| !is_trusted(written)).cloned().collect();
        let needs = (reason == Reason::Untrusted).then(lacking);
        let (item, callers) = (item.to_owned(), BTreeSet::new());
        Self { item, reason, destinations, needs, would_hold: 0, held: 0, callers, last: entry.time }
    }
}

/// A call that a person agreed to was counted when it was held.
fn finding(entry: &Entry) -> Option<(FlowAction, Reason, &str)> {
    let counts = |action: &FlowAction| match action {
        FlowAction::WouldHold => true,
        FlowAction::Held => entry.event == "refusal",
        FlowAction::Trusted => false,
    };
    let action = entry.flow.as_ref()?.parse().ok().filter(counts)?;
    Some((action, entry.flow_reason.as_ref()?.parse().ok()?, entry.item.as_deref()?))
}
