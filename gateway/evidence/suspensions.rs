//! What was suspended at any time in the period.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{
    audit::read::{Entry, Excerpt},
    store::{Store, StoreError},
};

#[derive(Clone, Serialize, Deserialize)]
pub struct Suspension {
    /// `item`, `person` or `caller`.
    pub kind: String,
    pub name: String,
    /// `None` if only its end is on record.
    pub suspended: Option<Act>,
    /// `None` if it still stood when the period ended.
    pub resumed: Option<Act>,
    /// Otherwise only the store knew of it.
    pub is_in_log: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Act {
    pub time: Timestamp,
    pub by: String,
    pub reason: Option<String>,
}

/// Those that stand now. Their records may have been pruned, or be in another replica's files.
pub async fn in_store(store: &Store, period: &Excerpt) -> Result<Vec<Suspension>, StoreError> {
    let (items, parties) = (store.suspensions().await?, store.party_suspensions().await?);
    let items = items.into_iter().map(|it| ("item", it.pattern.to_string(), it.since, it.by, it.reason));
    let parties = parties
        .into_iter()
        .map(|it| (it.who.party.kind(), it.who.party.name().to_owned(), it.since, it.by, it.reason));
    let earlier = items.chain(parties).filter(|(_, _, time, ..)| *time < period.until);
    let suspension = |(kind, name, time, by, reason): (&str, _, _, _, _)| {
        let suspended = Some(Act { time, by, reason });
        Suspension { kind: kind.into(), name, suspended, resumed: None, is_in_log: false }
    };
    Ok(earlier.map(suspension).collect())
}

/// `records` are those that suspend or resume before the period's end, by time.
pub fn of_period(records: &[Entry], stored: &[Suspension], period: &Excerpt) -> Vec<Suspension> {
    let mut all = Vec::<Suspension>::new();
    for entry in records {
        let subjects = [("item", &entry.item), ("person", &entry.person), ("caller", &entry.caller)];
        let Some((kind, name)) = subjects.into_iter().find_map(|(kind, name)| Some((kind, name.clone()?)))
        else {
            continue;
        };
        let act = Some(Act { time: entry.time, by: decider(entry), reason: entry.reason.clone() });
        let blank = Suspension { kind: kind.into(), name, suspended: None, resumed: None, is_in_log: true };
        if entry.outcome.as_deref() == Some("suspended") {
            all.push(Suspension { suspended: act, ..blank });
        } else if all.iter().any(|it| it.stands_for(&blank)) {
            all.iter_mut().filter(|it| it.stands_for(&blank)).for_each(|it| it.resumed.clone_from(&act));
        } else {
            all.push(Suspension { resumed: act, ..blank });
        }
    }
    all.retain(|it| it.resumed.as_ref().is_none_or(|end| end.time >= period.since));
    let unlogged =
        Vec::from_iter(stored.iter().filter(|own| !all.iter().any(|it| it.stands_for(own))).cloned());
    all.extend(unlogged);
    all.sort_by_key(|it| it.suspended.as_ref().map(|act| act.time));
    all
}

/// Who decided, for people to read.
pub fn decider(entry: &Entry) -> String {
    let by = entry.approver.clone().unwrap_or_default();
    entry.approver_name.as_ref().map(|name| format!("{name} ({by})")).unwrap_or(by)
}

impl Suspension {
    fn stands_for(&self, other: &Self) -> bool {
        self.resumed.is_none() && (&self.kind, &self.name) == (&other.kind, &other.name)
    }
}
