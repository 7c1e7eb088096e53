//! One reading of the folder's log: which configuration ran when, which pins were served, and what was decided.

use std::{
    collections::{BTreeMap, BTreeSet, HashSet},
    fs::File,
    io::{self, Write},
    os::unix::fs::FileExt,
    path::Path,
};

use jiff::Timestamp;
use serde::Serialize;

use super::{Error, LOG, PENDING};
use crate::{
    audit::{
        Event,
        read::{Entry, Excerpt, Source},
    },
    model::Digest,
};

#[derive(Default)]
pub struct Records {
    /// In the order in which they began.
    pub runs: Vec<Run>,
    /// Each item, version and pin that was listed or called.
    pub served: BTreeSet<[String; 3]>,
    /// Also those from before the period, by time.
    pub suspensions: Vec<Entry>,
    pub in_period: u64,
    pub failed_reloads: u64,
    /// Of the whole folder.
    pub with_bodies: u64,
    pub outside: u64,
    pub outside_with_bodies: u64,
    pub pending: u64,
    /// Requests, their decisions, and the calls that spent them.
    pub approvals: Spill,
    pub other_decisions: Spill,
    chains: BTreeMap<String, Chain>,
    /// Records of the outbox, which can be in two chains, and requests, which callers repeat.
    seen: HashSet<Digest>,
}

/// A stretch of time, touching the period, in which one process served one configuration.
#[derive(Serialize)]
pub struct Run {
    pub replica: String,
    pub from: Timestamp,
    /// `None` if the folder has no record of its end.
    pub until: Option<Timestamp>,
    /// Of its process.
    pub last_record: Timestamp,
    pub commit: Option<String>,
    pub worktree: Option<String>,
    pub worktree_reason: Option<String>,
    pub config_hash: Option<Digest>,
}

struct Chain {
    first: Timestamp,
    last: Timestamp,
    stop: Option<Timestamp>,
    has_start: bool,
    loads: Vec<Run>,
}

/// Records kept in a temporary file, to be read back in the order of time.
#[derive(Default)]
pub struct Spill {
    file: Option<File>,
    length: u64,
    places: Vec<(Timestamp, u64, usize)>,
}

impl Records {
    pub fn read(folder: &Path, period: &Excerpt) -> Result<Self, Error> {
        let pending = Some(folder.join(PENDING)).filter(|path| path.exists()).map(Source::File);
        let mut records = Self::default();
        for source in Source::at(&folder.join(LOG))?.into_iter().chain(pending) {
            source.each_entry(|entry, line| records.take(entry, line, period))?;
        }
        for (replica, chain) in std::mem::take(&mut records.chains) {
            let overlaps =
                |run: &Run| run.from < period.until && run.until.is_none_or(|end| end > period.since);
            records.runs.extend(chain.runs(replica).into_iter().filter(overlaps));
        }
        records.runs.sort_by_key(|run| run.from);
        records.suspensions.sort_by_key(|entry| entry.time);
        records.approvals.places.sort_unstable();
        records.other_decisions.places.sort_unstable();
        Ok(records)
    }

    fn take(&mut self, entry: Entry, line: &[u8], period: &Excerpt) -> io::Result<()> {
        let (event, is_in_period) = (entry.event.parse().ok(), period.contains(entry.time));
        let has_body = u64::from(entry.arguments.is_some() || entry.result.is_some());
        self.with_bodies += has_body;
        self.pending += u64::from(entry.is_pending());
        self.follow_chain(&entry, event);
        if is_in_period {
            self.in_period += 1;
            self.failed_reloads += u64::from(event == Some(Event::Reload) && !is_ok(&entry));
            self.note_pins(&entry);
        } else {
            self.outside += 1;
            self.outside_with_bodies += has_body;
        }
        if entry.is_suspension() {
            if entry.time < period.until && self.is_new(&entry, event) {
                self.suspensions.push(entry);
            }
            return Ok(());
        }
        let is_approval = entry.approval_id.is_some()
            && matches!(event, Some(Event::Decision | Event::Send | Event::Refusal));
        if !is_in_period || !(is_approval || event == Some(Event::Decision)) || !self.is_new(&entry, event) {
            return Ok(());
        }
        if is_approval { &mut self.approvals } else { &mut self.other_decisions }.push(entry.time, line)
    }

    fn is_new(&mut self, entry: &Entry, event: Option<Event>) -> bool {
        let key = match (event, &entry.approval_id, &entry.outbox_id) {
            (Some(Event::Refusal), Some(id), _) => [id.clone(), entry.outcome.clone().unwrap_or_default()],
            (_, _, Some(id)) => [id.clone(), entry.time.to_string()],
            _ => return true,
        };
        self.seen.insert(Digest::of_parts(key))
    }

    fn note_pins(&mut self, entry: &Entry) {
        if let Entry { item: Some(item), version: Some(version), pin: Some(pin), .. } = entry {
            self.served.insert([item, version, pin].map(String::clone));
        }
        let listed = entry.items.iter().flatten();
        self.served.extend(listed.map(|it| [&it.item, &it.version, &it.pin].map(String::clone)));
    }

    fn follow_chain(&mut self, entry: &Entry, event: Option<Event>) {
        // A record of the outbox says nothing about the process that chained it.
        let Some(replica) = entry.replica.as_ref().filter(|_| entry.outbox_id.is_none()) else { return };
        let time = entry.time;
        let begin = || Chain { first: time, last: time, stop: None, has_start: false, loads: Vec::new() };
        let chain = self.chains.entry(replica.clone()).or_insert_with(begin);
        chain.last = chain.last.max(time);
        chain.has_start |= event == Some(Event::Start);
        if event == Some(Event::Stop) {
            chain.stop = Some(time);
        } else if event == Some(Event::Start) || event == Some(Event::Reload) && is_ok(entry) {
            chain.loads.push(Run {
                commit: entry.commit.clone(),
                worktree: entry.worktree.clone(),
                worktree_reason: entry.worktree_reason.clone(),
                config_hash: entry.config_hash.as_ref().and_then(|hash| hash.parse().ok()),
                ..Run::unknown(replica.clone(), time)
            });
        }
    }
}

impl Run {
    fn unknown(replica: String, from: Timestamp) -> Self {
        let (until, commit, worktree, worktree_reason, config_hash) = Default::default();
        Self { replica, from, until, last_record: from, commit, worktree, worktree_reason, config_hash }
    }

    /// Otherwise it wrote nothing since before the period, and was either idle or killed.
    pub fn is_certain(&self, period: &Excerpt) -> bool {
        self.last_record >= period.since
    }
}

impl Chain {
    fn runs(mut self, replica: String) -> Vec<Run> {
        if !self.has_start {
            // In front, since the first record may be a reload of the same time.
            self.loads.insert(0, Run::unknown(replica, self.first));
        }
        self.loads.sort_by_key(|run| run.from);
        self.loads.dedup_by(|a, b| {
            (a.config_hash, &a.commit, &a.worktree) == (b.config_hash, &b.commit, &b.worktree)
        });
        let mut end = self.stop;
        for run in self.loads.iter_mut().rev() {
            (run.until, run.last_record) = (end.replace(run.from), self.last);
        }
        self.loads
    }
}

impl Spill {
    pub fn count(&self) -> usize {
        self.places.len()
    }

    pub fn entries(&self) -> impl Iterator<Item = io::Result<Entry>> {
        self.places.iter().map(|&(_, offset, length)| {
            let mut line = vec![0; length];
            self.file.as_ref().ok_or(io::ErrorKind::NotFound)?.read_exact_at(&mut line, offset)?;
            Ok(serde_json::from_slice(&line)?)
        })
    }

    fn push(&mut self, time: Timestamp, line: &[u8]) -> io::Result<()> {
        let file = self.file.take().map_or_else(tempfile::tempfile, Ok)?;
        self.file.insert(file).write_all(line)?;
        self.places.push((time, self.length, line.len()));
        self.length += line.len() as u64;
        Ok(())
    }
}

fn is_ok(entry: &Entry) -> bool {
    entry.outcome.as_deref() == Some("ok")
}
