//! Replaying the calls of the audit log against other policies and pins. Nothing is sent, and all of it blocks.

mod judge;
mod limits;
mod page;
mod principals;

use std::{
    cmp::Reverse,
    collections::{BTreeSet, HashSet},
    ops::ControlFlow,
};

use indexmap::IndexMap;
use jiff::Timestamp;
use judge::Judge;
use serde::Serialize;

use crate::{
    audit::{
        self, Event,
        read::{Entry, Filter, Search, Source},
    },
    catalog::Catalog,
    config::Config,
    json::{DEFAULT_DEPTH, Text},
    model::{Digest, ItemId, ItemKind, words},
    review::Selection,
    wire::names::method,
};

/// Clients that register themselves can be any number of callers.
const MAX_FINDINGS: usize = 10_000;
const MAX_PEOPLE: usize = 1_000;
/// Approved calls whose endings have not been read yet.
const MAX_APPROVED: usize = 100_000;

#[derive(Serialize)]
pub struct Simulation {
    pub since: Timestamp,
    /// How many were replayed.
    pub calls: u64,
    pub refused: u64,
    pub held: u64,
    pub unknown: u64,
    /// The worst first, and then the most frequent.
    pub findings: Vec<Finding>,
    /// What the records cannot show.
    pub notes: Vec<String>,
    #[serde(skip)]
    lacks_arguments: bool,
}

/// One caller's calls to one item that would fare alike.
#[derive(Serialize)]
pub struct Finding {
    pub outcome: Outcome,
    pub caller: String,
    pub people: BTreeSet<String>,
    pub item: ItemId,
    pub reason: String,
    pub calls: u64,
    pub last_call: Timestamp,
}

words! {
    /// From the worst to the mildest.
    pub enum Outcome {
        Refused = "refused",
        /// It would wait for a person.
        Held = "held",
        /// That depends on something that its record does not have.
        Unknown = "unknown",
    }
}

/// A call that the gateway let through.
struct PastCall<'a> {
    record: &'a Entry,
    caller: &'a str,
    item: ItemId,
    /// `None` unless they were recorded whole.
    arguments: Option<Text>,
    was_approved: bool,
}

/// Something that would keep a call from running.
#[derive(PartialEq, Eq)]
struct Obstacle {
    outcome: Outcome,
    reason: String,
    /// Of the rules that an unknown outcome depends on, which may change while its reason stays the same.
    rules: Option<Digest>,
    lacks_arguments: bool,
}

impl Simulation {
    /// With a `base`, what would happen under that catalog as well is left out.
    pub fn run(
        sources: &[Source],
        since: Timestamp,
        items: &Selection,
        catalog: &Catalog,
        base: Option<&Catalog>,
    ) -> Result<Self, audit::Error> {
        let filter =
            Filter { events: vec![Event::Send, Event::Call], since: Some(since), ..Filter::default() };
        let (mut judge, mut base) = (Judge::new(catalog), base.map(Judge::new));
        let mut simulation = Self {
            since,
            calls: 0,
            refused: 0,
            held: 0,
            unknown: 0,
            findings: Vec::new(),
            notes: Vec::new(),
            lacks_arguments: false,
        };
        let (mut search, mut approved, mut findings) =
            (Search::new(&filter), HashSet::new(), IndexMap::new());
        search.run(sources, |record| {
            if let Some(call) = PastCall::of(&record, &mut approved) {
                let known = base.as_mut().map(|base| base.obstacles(&call)).unwrap_or_default();
                let worst = worst_new(judge.obstacles(&call), &known);
                // The other calls have spent of the same rates and budgets.
                if items.contains(&call.item) {
                    simulation.count(worst.as_ref());
                    worst.into_iter().for_each(|obstacle| note(&mut findings, &call, obstacle));
                }
            }
            ControlFlow::Continue(())
        })?;
        simulation.findings = findings.into_values().collect();
        simulation.findings.sort_by_key(|finding| (finding.outcome, Reverse(finding.calls)));
        simulation.notes =
            simulation.gaps(&catalog.config, base.map(|base| &*base.catalog.config), search.unreadable);
        Ok(simulation)
    }

    fn count(&mut self, obstacle: Option<&Obstacle>) {
        self.calls += 1;
        self.lacks_arguments |= obstacle.is_some_and(|obstacle| obstacle.lacks_arguments);
        match obstacle.map(|obstacle| obstacle.outcome) {
            Some(Outcome::Refused) => self.refused += 1,
            Some(Outcome::Held) => self.held += 1,
            Some(Outcome::Unknown) => self.unknown += 1,
            None => {}
        }
    }

    fn gaps(&self, config: &Config, base: Option<&Config>, unreadable: u64) -> Vec<String> {
        let listed: u64 = self.findings.iter().map(|finding| finding.calls).sum();
        let own = [
            (unreadable > 0, "some lines of the audit log are not records; run `pinwall audit verify`"),
            (
                listed < self.refused + self.held + self.unknown,
                "there were too many findings to list them all",
            ),
            (
                self.lacks_arguments,
                "set `record_arguments = true` in an item's rule, and its later calls can be judged in full",
            ),
        ];
        let notes = own.into_iter().chain(beyond_records(config, base));
        notes.filter(|(applies, _)| *applies && self.calls > 0).map(|(_, note)| note.to_owned()).collect()
    }
}

impl<'a> PastCall<'a> {
    /// `None` for what only repeats or continues a call. An approval is in the `send` record alone, so
    /// `approved` carries it to the call's ending.
    fn of(record: &'a Entry, approved: &mut HashSet<Digest>) -> Option<Self> {
        let identity = || {
            let parts = [&record.caller, &record.subject, &record.item, &record.args_hash];
            Digest::of_parts(parts.map(|part| part.as_deref().unwrap_or_default()))
        };
        if record.event == Event::Send.as_str() {
            approved.extend((record.approver.is_some() && approved.len() < MAX_APPROVED).then(identity));
            return None;
        }
        let item: ItemId = record.item.as_ref()?.parse().ok()?;
        let is_own_method = match record.name.as_deref() {
            None => true,
            Some(method::GET_PROMPT) => item.kind == ItemKind::Prompt,
            Some(method::READ_RESOURCE) => item.kind == ItemKind::Resource,
            Some(_) => false,
        };
        // A subject that no issuer vouches for is an operator's stand-in.
        let is_stand_in = record.subject.is_some() && record.issuer.is_none();
        let is_partial = matches!(record.outcome.as_deref(), Some("replayed" | "input_required"));
        if is_stand_in || is_partial || !(is_own_method || item.kind == ItemKind::Skill) {
            return None;
        }
        let arguments = record.arguments.as_ref();
        let arguments =
            arguments.and_then(|raw| Text::parse(raw.get().to_owned().into(), DEFAULT_DEPTH).ok());
        Some(Self {
            record,
            caller: record.caller.as_deref()?,
            item,
            arguments: arguments.filter(|arguments| arguments.raw().is_object()),
            was_approved: !approved.is_empty() && approved.remove(&identity()),
        })
    }
}

impl Obstacle {
    fn refused(reason: impl ToString) -> Self {
        Self { outcome: Outcome::Refused, reason: reason.to_string(), rules: None, lacks_arguments: false }
    }

    fn held(reason: impl ToString) -> Self {
        Self { outcome: Outcome::Held, reason: reason.to_string(), rules: None, lacks_arguments: false }
    }

    /// The digest never leaves the process, so the debug form of `rules` is stable enough.
    fn unknown(reason: impl ToString, rules: &dyn std::fmt::Debug) -> Self {
        let rules = Some(Digest::of(format!("{rules:?}").as_bytes()));
        Self { outcome: Outcome::Unknown, reason: reason.to_string(), rules, lacks_arguments: false }
    }

    fn without_arguments(reason: impl ToString, rules: &dyn std::fmt::Debug) -> Self {
        Self { lacks_arguments: true, ..Self::unknown(reason, rules) }
    }
}

/// The settings that no record has enough for, and whether each is new since the base.
fn beyond_records(config: &Config, base: Option<&Config>) -> [(bool, &'static str); 4] {
    fn is_new<T: PartialEq + Default>(
        config: &Config,
        base: Option<&Config>,
        part: fn(&Config) -> T,
    ) -> bool {
        part(config) != base.map(part).unwrap_or_default()
    }
    let members = |it: &Config| {
        Vec::from_iter(it.policies.groups.iter().map(|(name, group)| (name.clone(), group.members.clone())))
    };
    let rates = |it: &Config| {
        Vec::from_iter(
            it.policies.callers.iter().filter_map(|(name, caller)| Some((name.clone(), caller.rate?))),
        )
    };
    [
        (
            is_new(config, base, members),
            "people are taken to be in the groups that their records name, so new groups and changed `members` \
             are not simulated",
        ),
        (
            is_new(config, base, |it| it.policies.toolsets.clone()),
            "records do not say which toolset a call came through, so toolsets are not simulated",
        ),
        (is_new(config, base, rates), "a caller's `rate` also counts listings, so it may run out sooner"),
        (
            is_new(config, base, |it| it.settings.limits),
            "of [limits], only `request_bytes` is simulated, and only on recorded arguments",
        ),
    ]
}

/// Nothing is new for a call that would have been refused anyway.
fn worst_new(obstacles: Vec<Obstacle>, known: &[Obstacle]) -> Option<Obstacle> {
    let was_refused = known.iter().any(|obstacle| obstacle.outcome == Outcome::Refused);
    let new = obstacles.into_iter().filter(|obstacle| !was_refused && !known.contains(obstacle));
    new.min_by_key(|obstacle| obstacle.outcome)
}

fn note(
    findings: &mut IndexMap<Digest, Finding>,
    call: &PastCall<'_>,
    Obstacle { outcome, reason, .. }: Obstacle,
) {
    let key = Digest::of_parts([outcome.as_str(), call.caller, &call.item.to_string(), &reason]);
    if findings.len() >= MAX_FINDINGS && !findings.contains_key(&key) {
        return;
    }
    let (record, caller, item) = (call.record, call.caller.to_owned(), call.item.clone());
    let first =
        Finding { outcome, caller, people: BTreeSet::new(), item, reason, calls: 0, last_call: record.time };
    let finding = findings.entry(key).or_insert(first);
    finding.calls += 1;
    finding.last_call = finding.last_call.max(record.time);
    if finding.people.len() < MAX_PEOPLE {
        finding.people.extend(record.person.as_ref().or(record.subject.as_ref()).cloned());
    }
}
