//! Runs of calls that recur so reliably that one composite tool could take their place.

use std::{cmp::Reverse, ops::ControlFlow};

use foldhash::HashMap;
use indexmap::IndexSet;
use jiff::Timestamp;
use serde::Serialize;
use smallvec::SmallVec;

use crate::{
    audit::{
        Error, Event,
        read::{Filter, Log, Search},
    },
    model::{ItemId, ItemKind},
};

const MAX_LENGTH: usize = 5;
/// A longer pause, in seconds, ends a run.
const MAX_PAUSE: i64 = 120;
const MIN_RUNS: u64 = 5;
const MIN_SHARE: f64 = 0.8;
/// Past this many, runs that are new are not counted, and principals start their runs afresh.
const MAX_REMEMBERED: usize = 1 << 20;

/// Of tools, by their places among the names.
type Run = SmallVec<[usize; MAX_LENGTH]>;
/// A caller, and what tells its principals apart.
type Whose = (usize, [Option<String>; 2]);

#[derive(Default)]
struct Sequences {
    /// Of callers and tools.
    names: IndexSet<String>,
    /// Each principal's latest calls.
    latest: HashMap<Whose, (Run, Timestamp)>,
    counts: HashMap<(usize, Run), u64>,
}

#[derive(Serialize)]
pub struct Sequence {
    pub caller: String,
    pub tools: Vec<String>,
    pub count: u64,
    /// Of the caller's calls to the first tool, those that went on this way.
    pub share: f64,
}

/// With how many lines of the log are not records.
pub fn find_sequences(log: Log, since: Option<Timestamp>) -> Result<(Vec<Sequence>, u64), Error> {
    let filter = Filter { events: vec![Event::Call], since, ..Filter::default() };
    let (mut search, mut sequences) = (Search::new(&filter), Sequences::default());
    search.run(&log.into_sources(), |entry| {
        let is_tool = |item: &String| item.parse().is_ok_and(|id: ItemId| id.kind == ItemKind::Tool);
        if let (Some("ok"), Some(caller), Some(item)) =
            (entry.outcome.as_deref(), entry.caller, entry.item.filter(is_tool))
        {
            sequences.add(caller, [entry.tenant, entry.subject], item, entry.time);
        }
        ControlFlow::Continue(())
    })?;
    Ok((sequences.reliable(), search.unreadable))
}

impl Sequences {
    /// Takes calls in order of time. `person` tells apart the principals that share a caller's name.
    fn add(&mut self, caller: String, person: [Option<String>; 2], tool: String, time: Timestamp) {
        let (caller, tool) = (self.names.insert_full(caller).0, self.names.insert_full(tool).0);
        if self.latest.len() == MAX_REMEMBERED {
            self.latest.clear();
        }
        let (run, last) = self.latest.entry((caller, person)).or_default();
        if time.as_second() - std::mem::replace(last, time).as_second() > MAX_PAUSE {
            run.clear();
        }
        // A tool appears once in a run, so that a loop is not taken for ever longer sequences.
        let repeated = run.iter().position(|earlier| *earlier == tool).map(|at| at + 1);
        run.drain(..repeated.unwrap_or(usize::from(run.len() == MAX_LENGTH)));
        run.push(tool);
        for start in 0..run.len() {
            let key = (caller, Run::from_slice(&run[start..]));
            if self.counts.len() < MAX_REMEMBERED || self.counts.contains_key(&key) {
                *self.counts.entry(key).or_default() += 1;
            }
        }
    }

    /// Those that would save the most calls come first.
    fn reliable(&self) -> Vec<Sequence> {
        let sequence = |((caller, run), &count): (&(usize, Run), &u64)| {
            let begun = self.counts.get(&(*caller, Run::from_slice(run.get(..1)?)))?;
            let share = count as f64 / *begun as f64;
            (run.len() > 1 && count >= MIN_RUNS && share >= MIN_SHARE).then(|| Sequence {
                caller: self.names[*caller].clone(),
                tools: run.iter().map(|tool| self.names[*tool].clone()).collect(),
                count,
                share,
            })
        };
        let mut found: Vec<_> = self.counts.iter().filter_map(sequence).collect();
        found.sort_by_cached_key(|it| {
            (Reverse(it.count * (it.tools.len() as u64 - 1)), it.caller.clone(), it.tools.clone())
        });
        let mut kept = Vec::<Sequence>::new();
        for sequence in found {
            if !kept.iter().any(|better| better.accounts_for(&sequence)) {
                kept.push(sequence);
            }
        }
        kept
    }
}

impl Sequence {
    /// Whether `other` is only a part of this one, or the same loop entered elsewhere.
    fn accounts_for(&self, other: &Self) -> bool {
        self.caller == other.caller
            && self.count as f64 >= other.count as f64 * MIN_SHARE
            && other.tools.iter().all(|tool| self.tools.contains(tool))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each letter is a call, by the person that its case says. A space is a long pause.
    fn found(calls: &str) -> Vec<String> {
        let (mut sequences, mut now) = (Sequences::default(), 0);
        for call in calls.chars() {
            now += if call == ' ' { 1000 } else { 1 };
            if call != ' ' {
                let (person, time) =
                    ([None, Some(call.is_uppercase().to_string())], Timestamp::from_second(now));
                sequences.add("bot".into(), person, call.to_lowercase().collect(), time.unwrap());
            }
        }
        sequences.reliable().iter().map(|sequence| sequence.tools.concat()).collect()
    }

    #[test]
    fn a_loop_is_one_sequence() {
        assert_eq!(found(&"abc".repeat(9)), ["abc"]);
    }

    #[test]
    fn pauses_other_people_and_chance_make_none() {
        for calls in ["a b ".repeat(9), "aB".repeat(9), "ab ac ".repeat(9), "ab ".repeat(4)] {
            assert_eq!(found(&calls), [""; 0], "{calls}");
        }
    }
}
