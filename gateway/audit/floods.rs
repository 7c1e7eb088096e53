//! Refusals and listings cost a caller nothing. Past an allowance they are counted, so that they cannot fill
//! the disk.

use std::{
    hash::BuildHasher,
    num::NonZeroU32,
    time::{Duration, Instant},
};

use foldhash::{HashMap, quality::RandomState};
use governor::{DefaultKeyedRateLimiter, Quota};
use parking_lot::Mutex;

use super::{Event, Record};
use crate::{
    model::{Digest, ItemId},
    record::Who,
};

/// A principal has this many records in hand, and gains one a second.
const ALLOWANCE: NonZeroU32 = NonZeroU32::MIN.saturating_add(999);
const WINDOW: Duration = Duration::from_secs(60);
/// With this many counts open, the window ends early.
const MAX_COUNTS: usize = 10_000;

pub struct Floods {
    hasher: RandomState,
    allowances: DefaultKeyedRateLimiter<u64>,
    window: Mutex<Window>,
}

struct Window {
    since: Instant,
    counts: HashMap<u64, Count>,
}

/// What the counted records have in common. It includes the item, so a flood hides no attempt on a real one.
struct Count {
    event: Event,
    who: [Option<String>; 5],
    groups: Vec<String>,
    item: Option<ItemId>,
    view: Option<Digest>,
    outcome: Option<String>,
    records: u64,
}

impl Floods {
    pub fn new() -> Self {
        Self {
            hasher: RandomState::default(),
            allowances: DefaultKeyedRateLimiter::keyed(
                Quota::per_second(NonZeroU32::MIN).allow_burst(ALLOWANCE),
            ),
            window: Mutex::new(Window::new()),
        }
    }

    /// True if the record was counted, and needs no line of its own.
    pub fn absorb(&self, record: &Record) -> bool {
        if !matches!(record.event, Event::Refusal | Event::List) {
            return false;
        }
        let Record {
            event,
            who: Who { caller, subject, person, groups, issuer, tenant, .. },
            item,
            view,
            outcome,
            ..
        } = *record;
        if self.allowances.check_key(&self.hasher.hash_one([caller, subject, issuer, tenant])).is_ok() {
            return false;
        }
        let who = [caller, subject, person, issuer, tenant];
        let (kind, mut window) = (self.hasher.hash_one((who, item, view, outcome)), self.window.lock());
        let count = window.counts.entry(kind).or_insert_with(|| Count {
            event,
            who: who.map(|name| name.map(str::to_owned)),
            groups: groups.to_vec(),
            item: item.cloned(),
            view,
            outcome: outcome.map(str::to_owned),
            records: 0,
        });
        count.records += 1;
        true
    }

    /// Ends the window if it is over or the log is closing, and hands `write` a record for each count.
    pub fn report(&self, closing: bool, write: impl Fn(&Record)) {
        let mut window = self.window.lock();
        if !closing && window.since.elapsed() < WINDOW && window.counts.len() < MAX_COUNTS {
            return;
        }
        let ended = std::mem::replace(&mut *window, Window::new());
        drop(window);
        self.allowances.retain_recent();
        for count in ended.counts.values() {
            let [caller, subject, person, issuer, tenant] = count.who.each_ref().map(Option::as_deref);
            write(&Record {
                who: Who { caller, subject, person, names: &[], groups: &count.groups, issuer, tenant },
                item: count.item.as_ref(),
                view: count.view,
                outcome: count.outcome.as_deref(),
                count: Some(count.records),
                reason: Some("more of these in the same minute"),
                ..Record::new(count.event)
            });
        }
    }
}

impl Window {
    fn new() -> Self {
        Self { since: Instant::now(), counts: HashMap::default() }
    }
}
