//! Who uses an item, and who would lose it.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
};

use jiff::Timestamp;
use semver::{Version, VersionReq};
use serde::Serialize;

use super::{Pending, Problem, Registry, Status, version};
use crate::{
    config::Caller,
    contract::{Classification, Contract, Terms, classify},
    json::Value,
    model::{ChangeClass, ItemId, ItemKind},
    pins::{Pin, PinnedItem},
    store::{KnownPerson, PersonUsage, Usage},
};

/// When each caller last called each item.
#[derive(Debug)]
pub enum Records {
    Read(HashMap<ItemId, BTreeMap<String, Calls>>),
    /// No gateway has run with this state folder.
    Absent,
    Unreadable(String),
}

/// Of one item, by one caller.
#[derive(Debug)]
pub struct Calls {
    last: Timestamp,
    people: Vec<KnownPerson>,
}

#[derive(Debug, Serialize)]
pub struct Impact {
    pub item: ItemId,
    pub status: Option<Status>,
    pub class: ChangeClass,
    /// What `publish` would choose.
    pub version: Option<Version>,
    pub witness: Option<Value>,
    pub callers: Vec<Affected>,
    /// Those that see it, each by itself.
    pub groups: Vec<String>,
    /// About callers that do not break, but are restricted by a newer version than their own.
    pub warnings: Vec<Problem>,
    /// Why recorded callers are missing from the list, if they are.
    pub no_records: Option<String>,
}

#[derive(Debug, Clone, Serialize)]
pub struct Affected {
    pub name: String,
    pub breaks: bool,
    pub last_call: Option<Timestamp>,
    pub uses: Option<VersionReq>,
    pub reason: String,
    /// Those who have called it through this caller, the latest first.
    pub people: Vec<KnownPerson>,
}

impl Affected {
    /// The first few of them, for one line.
    pub fn named_people(&self) -> Option<String> {
        const NAMED: usize = 5;
        let names = Vec::from_iter(self.people.iter().take(NAMED).map(KnownPerson::shown_as)).join(", ");
        match self.people.len() {
            0 => None,
            1..=NAMED => Some(names),
            all => Some(format!("{names} and {} more", all - NAMED)),
        }
    }
}

/// The item after its fetched definition is published with no flags.
pub(super) struct Outlook {
    pub classification: Classification,
    pub version: Version,
}

impl Records {
    pub fn new(usage: &[Usage], people: &[PersonUsage]) -> Self {
        let mut all: HashMap<_, BTreeMap<_, _>> = HashMap::new();
        for Usage { item, caller, last, .. } in usage {
            let by_caller = all.entry(item.clone()).or_default();
            let calls = by_caller.entry(caller.clone()).or_insert(Calls { last: *last, people: Vec::new() });
            calls.last = calls.last.max(*last);
        }
        for PersonUsage { item, caller, person } in people {
            if let Some(calls) = all.get_mut(item).and_then(|by_caller| by_caller.get_mut(caller)) {
                calls.people.push(person.clone());
            }
        }
        for calls in all.values_mut().flat_map(BTreeMap::values_mut) {
            calls.people.sort_by_key(|person| std::cmp::Reverse(person.last_call));
        }
        Self::Read(all)
    }

    pub(super) fn gap(&self) -> Option<String> {
        match self {
            Self::Read(calls) if !calls.is_empty() => None,
            Self::Read(_) | Self::Absent => Some("there are no records of calls to read".into()),
            Self::Unreadable(cause) => Some(format!("the records of calls cannot be read: {cause}")),
        }
    }

    fn of(&self, id: &ItemId) -> Option<&BTreeMap<String, Calls>> {
        if let Self::Read(calls) = self { calls.get(id) } else { None }
    }
}

impl Outlook {
    pub fn of(item: &PinnedItem, baseline: &Pin, fetched: &Value) -> Self {
        let classification =
            classify(baseline.contract(), Contract { definition: fetched, ..baseline.contract() });
        Self { version: version::smallest(item, &baseline.version, classification.class), classification }
    }

    pub fn item(&self, item: &PinnedItem, baseline: &Pin, fetched: &Value) -> PinnedItem {
        let Pin { side_effect, terms, sign_off, .. } = baseline;
        let pin = Pin::new(
            &item.id,
            self.version.clone(),
            fetched.clone(),
            *side_effect,
            terms.clone(),
            sign_off.clone(),
        );
        version::with_version(&item.id, Some(item), Arc::new(pin))
    }
}

impl Registry<'_> {
    /// Who breaks if the item is published as it was fetched, or retired because it is gone.
    pub fn impact(&self, id: &ItemId) -> Impact {
        let pending = self.pending_on(id);
        let mut impact = Impact {
            item: id.clone(),
            status: pending.map(|it| it.status),
            class: ChangeClass::None,
            version: None,
            witness: None,
            callers: Vec::new(),
            groups: Vec::new(),
            warnings: Vec::new(),
            no_records: self.records().gap(),
        };
        let Some((item, newest)) = self.pins.get(id).and_then(|item| Some((item, item.newest()?))) else {
            return impact;
        };
        let after = match pending {
            None => Some(item.clone()),
            Some(Pending { fetched: None, .. }) => {
                impact.class = ChangeClass::Major;
                None
            }
            Some(Pending { fetched: Some((fetched, _)), .. }) => {
                let outlook = Outlook::of(item, newest, fetched);
                let after = outlook.item(item, newest, fetched);
                (impact.class, impact.witness) =
                    (outlook.classification.class, outlook.classification.witness);
                impact.version = Some(outlook.version);
                Some(after)
            }
        };
        impact.callers = self.affected(item, after.as_ref(), self.records());
        let sees = self.audience(item);
        let groups = self.config.members().filter(|(_, member)| sees(Some(member)));
        impact.groups = groups.map(|(name, _)| name.to_owned()).collect();
        impact.warnings = after.map(|item| self.held_callers(&item, &Terms::default())).unwrap_or_default();
        impact
    }

    /// How far the fetched definition is from the newest pin.
    pub fn class_of_change(&self, id: &ItemId) -> Option<ChangeClass> {
        let item = self.pins.get(id)?;
        Some(Outlook::of(item, item.newest()?, self.fetched(id)?).classification.class)
    }

    /// The callers that work with `before` and not with `after`. `None` stands for an item that is gone.
    pub(super) fn broken(&self, before: &PinnedItem, after: Option<&PinnedItem>) -> Vec<Affected> {
        let records = if is_major(before, after) { self.records() } else { &Records::Absent };
        self.affected(before, after, records).into_iter().filter(|caller| caller.breaks).collect()
    }

    /// The declared callers that see the item, and the undeclared ones that have called it.
    pub(super) fn affected(
        &self,
        before: &PinnedItem,
        after: Option<&PinnedItem>,
        records: &Records,
    ) -> Vec<Affected> {
        let (declared, recorded) = (&self.config.policies.callers, records.of(&before.id));
        let names: BTreeSet<_> =
            declared.keys().chain(recorded.into_iter().flat_map(BTreeMap::keys)).collect();
        let (saw, sees) = (self.audience(before), after.map(|after| (after, self.audience(after))));
        let affected = |name: &String| {
            let entry = declared.get(name);
            if !saw(entry) {
                return None;
            }
            let uses = entry.and_then(|entry| entry.grants.constraint(&before.id));
            let calls = recorded.and_then(|calls| calls.get(name));
            let (last_call, people) =
                (calls.map(|it| it.last), calls.map(|it| it.people.clone()).unwrap_or_default());
            let gets =
                sees.as_ref().filter(|(_, sees)| sees(entry)).and_then(|(after, _)| working(after, uses));
            let (breaks, reason) = match (uses, gets) {
                (Some(_), Some(pin)) => (false, format!("gets {}", pin.version)),
                (Some(uses), None) if working(before, Some(uses)).is_none() => {
                    (false, format!("already has no version within {uses} that works"))
                }
                (Some(uses), None) => (true, format!("has no version within {uses} that works")),
                (None, Some(pin)) if !is_major(before, after) => (false, format!("gets {}", pin.version)),
                (None, _) if last_call.is_some() => (true, "has called it, and has no constraint".into()),
                (None, _) => (false, "has no constraint and no recorded call".into()),
            };
            Some(Affected { name: name.clone(), breaks, last_call, uses: uses.cloned(), reason, people })
        };
        names.into_iter().filter_map(affected).collect()
    }

    /// Tells whether the item is in a caller's view. Of an undeclared caller, only its calls are known.
    pub(super) fn audience(&self, item: &PinnedItem) -> impl Fn(Option<&Caller>) -> bool {
        let served = item.newest().filter(|pin| pin.kind != ItemKind::Code);
        let access = served.and_then(|pin| self.config.access(&item.id, pin.side_effect).ok());
        let is_hidden = move |entry: &Caller| {
            let arguments = || served.map(|pin| pin.arguments()).unwrap_or_default();
            self.narrowings().hider(&item.id, &entry.grants, arguments).is_some()
        };
        move |entry| {
            let sees = |access| entry.is_none_or(|it| self.config.could_admit(access, it) && !is_hidden(it));
            access.as_ref().is_some_and(sees)
        }
    }
}

/// The version that a caller can use while the upstream runs the newest one.
pub(super) fn working<'i>(item: &'i PinnedItem, uses: Option<&VersionReq>) -> Option<&'i Arc<Pin>> {
    let live = item.newest()?;
    item.select(uses, Some(live)).filter(|pin| item.can_honour(pin, live))
}

pub(super) fn is_major(before: &PinnedItem, after: Option<&PinnedItem>) -> bool {
    let major = |item: &PinnedItem| item.newest().map(|pin| pin.version.major);
    major(before).is_some() && major(before) != after.and_then(major)
}
