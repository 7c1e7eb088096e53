//! Who called which version of what, counted as each call's record is made.

use std::{hash::BuildHasher, time::Duration};

use foldhash::{HashMap, quality::FixedState};
use jiff::Timestamp;

use super::{Event, Record};
use crate::{
    model::{Digest, ItemId},
    record::Who,
    store::{KnownPerson, PersonUsage, Usage},
};

/// Distinct callers and pins that one shard remembers while the store is down.
const MAX_COUNTS: usize = 250_000;
/// The same for people and pins.
const MAX_PEOPLE: usize = 50_000;
/// Saving one costs a sixth of a call, so the more there are, the longer they gather.
const WAIT_PER_COUNT: Duration = Duration::from_millis(20);
const MAX_WAIT: Duration = Duration::from_secs(60);

/// By pin, and then by caller.
#[derive(Default)]
pub struct Counts {
    by_pin: HashMap<Digest, HashMap<String, Usage>>,
    /// By a hash of the pin, the caller and the person.
    people: HashMap<u64, PersonUsage>,
    len: usize,
}

impl Counts {
    pub fn count(&mut self, record: &Record, time: Timestamp) {
        let Record {
            event: Event::Call, item: Some(item), version: Some(version), pin: Some(pin), who, ..
        } = *record
        else {
            return;
        };
        let Some(caller) = who.caller else { return };
        self.note_person(who, item, pin, time);
        if !self.increase(pin, caller, 1, time) {
            let (caller, item, version) = (caller.to_owned(), item.clone(), version.clone());
            self.insert(pin, Usage { caller, item, version, count: 1, last: time });
        }
    }

    pub fn merge(&mut self, other: Self) {
        for (key, used) in other.people {
            match self.people.get_mut(&key) {
                Some(known) if known.person.last_call < used.person.last_call => *known = used,
                Some(_) => {}
                None => self.insert_person(key, used),
            }
        }
        for (pin, by_caller) in other.by_pin {
            for usage in by_caller.into_values() {
                if !self.increase(pin, &usage.caller, usage.count, usage.last) {
                    self.insert(pin, usage);
                }
            }
        }
    }

    pub fn are_due(&self, waited: Duration) -> bool {
        waited
            >= (WAIT_PER_COUNT * u32::try_from(self.len + self.people.len()).unwrap_or(u32::MAX))
                .min(MAX_WAIT)
    }

    pub fn rows(&self) -> Vec<Usage> {
        self.by_pin.values().flat_map(HashMap::values).cloned().collect()
    }

    pub fn people(&self) -> Vec<PersonUsage> {
        self.people.values().cloned().collect()
    }

    fn note_person(&mut self, who: Who<'_>, item: &ItemId, pin: Digest, time: Timestamp) {
        let Who {
            caller: Some(caller),
            issuer: Some(issuer),
            tenant: Some(tenant),
            subject: Some(subject),
            ..
        } = who
        else {
            return;
        };
        let key = FixedState::default().hash_one((pin, caller, issuer, tenant, subject));
        if let Some(known) = self.people.get_mut(&key) {
            known.person.last_call = time;
            return;
        }
        let [caller, issuer, tenant, subject] = [caller, issuer, tenant, subject].map(str::to_owned);
        let (name, groups) = (who.person.map(str::to_owned), who.groups.to_vec());
        let person =
            KnownPerson { issuer, tenant, subject, name, names: who.names.to_vec(), groups, last_call: time };
        self.insert_person(key, PersonUsage { item: item.clone(), caller, person });
    }

    fn insert_person(&mut self, key: u64, used: PersonUsage) {
        if self.people.len() < MAX_PEOPLE {
            self.people.insert(key, used);
        }
    }

    fn increase(&mut self, pin: Digest, caller: &str, count: u64, time: Timestamp) -> bool {
        let Some(usage) = self.by_pin.get_mut(&pin).and_then(|by_caller| by_caller.get_mut(caller)) else {
            return false;
        };
        usage.count += count;
        usage.last = usage.last.max(time);
        true
    }

    fn insert(&mut self, pin: Digest, usage: Usage) {
        if self.len < MAX_COUNTS {
            self.by_pin.entry(pin).or_default().insert(usage.caller.clone(), usage);
            self.len += 1;
        }
    }
}
