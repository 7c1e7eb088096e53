//! Was the log altered, and how much of it can anyone be sure of?
//!
//! Links show a careless edit. Only a checkpoint shows a careful one, or a cut tail, and only up to the
//! line that it signs; so each chain's report says how far that is.

use std::{borrow::Cow, collections::BTreeMap};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{
    Excerpt, Source, Trust,
    signed::{Signed, is_torn},
    source::Lines,
};
use crate::{
    audit::{Error, Event, chain::Head, checkpoint::Checkpoint},
    model::Digest,
};

const MAX_REMARKS: usize = 1000;

#[derive(Debug, Default, Serialize)]
pub struct Report {
    /// Signs of tampering or loss, of which only the first are listed.
    pub finding_count: usize,
    pub findings: Vec<Remark>,
    /// What crashes left behind.
    pub notes: Vec<Remark>,
    pub chains: Vec<ChainReport>,
    /// The ids of the keys that were trusted.
    pub keys: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct Remark {
    pub place: String,
    pub message: String,
}

#[derive(Debug, Default, Serialize)]
pub struct ChainReport {
    pub replica: String,
    pub records: u64,
    /// How many of them, from the first, a trusted checkpoint covers.
    pub vouched: u64,
    /// When that checkpoint was signed.
    pub vouched_until: Option<Timestamp>,
    /// Its process stopped and signed the end. Otherwise records may be missing from the end unnoticed.
    pub closed: bool,
    pub broken: bool,
}

pub fn verify(sources: &[Source], trust: &Trust) -> Result<Report, Error> {
    verify_excerpt(sources, trust, None)
}

/// An excerpt may lack the chains, and the parts of chains, that checkpoints date outside its period.
pub fn verify_excerpt(sources: &[Source], trust: &Trust, excerpt: Option<&Excerpt>) -> Result<Report, Error> {
    // Checkpoints are read first, so that a running gateway's lines are never behind them.
    let began = Timestamp::now();
    let mut report = Report::default();
    let signed = Signed::read(trust, &mut report)?;
    let known_until = signed.newest().filter(|_| trust.is_copy).unwrap_or(began);

    let mut walks = BTreeMap::<String, Walk>::new();
    for source in sources {
        let mut lines = source.lines()?;
        let mut replica = String::new();
        while lines.advance()? {
            let Some(link) = lines.parse::<Link>()? else {
                judge_unreadable(&lines, walks.get_mut(&replica), &mut report);
                continue;
            };
            if replica != link.replica {
                replica = link.replica.to_string();
                walks
                    .entry(replica.clone())
                    .or_insert_with(|| Walk::new(&replica, link.time, &signed, trust, excerpt));
            }
            if let Some(walk) = walks.get_mut(&replica) {
                walk.step(&link, &lines, &mut report);
            }
        }
    }
    for (replica, checkpoints) in &signed.0 {
        if let Some(last) = checkpoints.last()
            && !walks.contains_key(replica)
            && !trust.allows_pruning(last.time)
            && excerpt.is_none_or(|excerpt| excerpt.concerns(checkpoints))
        {
            let message =
                format!("the whole chain is missing; it had {} records at {:.0}", last.seq, last.time);
            report.find(format!("chain {replica}"), message);
        }
    }
    walks.into_values().for_each(|walk| walk.finish(known_until, &mut report));
    Ok(report)
}

impl Report {
    pub(super) fn find(&mut self, place: String, message: impl Into<String>) {
        self.finding_count += 1;
        if self.findings.len() < MAX_REMARKS {
            self.findings.push(Remark { place, message: message.into() });
        }
    }

    pub(super) fn note(&mut self, place: String, message: &str) {
        if self.notes.len() < MAX_REMARKS {
            self.notes.push(Remark { place, message: message.into() });
        }
    }
}

#[derive(Deserialize)]
struct Link<'a> {
    #[serde(borrow)]
    replica: Cow<'a, str>,
    #[serde(borrow)]
    event: Cow<'a, str>,
    seq: u64,
    time: Timestamp,
    prev: Digest,
}

/// One chain, as far as it has been read.
struct Walk<'a> {
    summary: ChainReport,
    started: Timestamp,
    head: Head,
    /// The line before was already reported, so the next one's link need not be.
    excused: bool,
    /// It holds more than its `start` line.
    eventful: bool,
    checkpoints: &'a [Checkpoint],
    /// How many records the checkpoints prove that there must be.
    signed_length: u64,
    end: Option<u64>,
    /// When an excerpt's period begins.
    since: Option<Timestamp>,
    trust: &'a Trust,
}

fn judge_unreadable(lines: &Lines, walk: Option<&mut Walk>, report: &mut Report) {
    // A checkpoint is signed only once its lines are whole, and after the last nothing is written.
    let is_signed = |walk: &Walk| {
        walk.end.is_some() && walk.end == Some(walk.head.seq) || walk.signed_length > walk.head.seq
    };
    if !lines.is_ended() && is_torn(lines.line()) && !walk.as_deref().is_some_and(is_signed) {
        return report.note(lines.place(), "the last line was torn by a crash, or is still being written");
    }
    report.find(lines.place(), "this is not a whole record, and no crash explains it");
    if let Some(walk) = walk {
        (walk.summary.broken, walk.excused) = (true, true);
    }
}

impl<'a> Walk<'a> {
    fn new(
        replica: &str,
        started: Timestamp,
        signed: &'a Signed,
        trust: &'a Trust,
        excerpt: Option<&Excerpt>,
    ) -> Self {
        let checkpoints = signed.of(replica);
        Self {
            summary: ChainReport { replica: replica.to_owned(), ..ChainReport::default() },
            started,
            head: Head::origin(replica),
            excused: false,
            eventful: false,
            checkpoints,
            signed_length: match excerpt {
                Some(excerpt) => excerpt.least_length(checkpoints),
                None => checkpoints.last().map_or(0, |checkpoint| checkpoint.seq),
            },
            end: checkpoints.iter().find(|checkpoint| checkpoint.closed).map(|checkpoint| checkpoint.seq),
            since: excerpt.map(|excerpt| excerpt.since),
            trust,
        }
    }

    fn step(&mut self, link: &Link, lines: &Lines, report: &mut Report) {
        let excused = std::mem::take(&mut self.excused);
        if let Some(fault) = self.fault_in(link).filter(|_| !excused) {
            self.summary.broken = true;
            report.find(lines.place(), fault);
        }
        self.head = Head { seq: link.seq, hash: Digest::of(lines.line()) };
        self.summary.records += 1;
        self.eventful |= link.seq != 1 || link.event != Event::Start.as_str();

        for checkpoint in self.checkpoints_from(link.seq).iter().take_while(|signed| signed.seq == link.seq) {
            if checkpoint.head != self.head.hash {
                (self.summary.broken, self.excused) = (true, true);
                let (seq, time) = (link.seq, checkpoint.time);
                let message = format!(
                    "record {seq} is not what was signed at {time:.0}: it, or the chain before it, was rewritten"
                );
                return report.find(lines.place(), message);
            }
            if !self.summary.broken {
                (self.summary.vouched, self.summary.vouched_until) =
                    (self.summary.records, Some(checkpoint.time));
            }
        }
    }

    fn fault_in(&self, link: &Link) -> Option<String> {
        let (last, seq) = (self.head.seq, link.seq);
        if seq <= last {
            Some(format!("record {seq} follows record {last}: lines were repeated or reordered"))
        } else if seq - 1 > last {
            let dated = self.checkpoints_from(seq - 1).first();
            let pruned =
                last == 0 && dated.is_some_and(|checkpoint| self.trust.allows_pruning(checkpoint.time));
            (!pruned && !self.may_skip_to(link)).then(|| missing(last + 1, seq - 1))
        } else if link.prev != self.head.hash {
            Some(format!("record {seq} does not follow from the line before it: one of the two was altered"))
        } else {
            (self.end == Some(last)).then(|| format!("record {seq} was added after the chain was closed"))
        }
    }

    /// Whether the records up to this one are whole stretches that were signed before an excerpt's period.
    fn may_skip_to(&self, link: &Link) -> bool {
        let Some(since) = self.since else { return false };
        // No link leads over the gap, so a later checkpoint says nothing about the records before it.
        let is_settled = self.summary.broken || self.summary.vouched == self.summary.records;
        match self.checkpoints_from(link.seq - 1).first() {
            Some(end) => is_settled && end.time < since && (end.seq, end.head) == (link.seq - 1, link.prev),
            // A copy that is older than the period vouches for none of it.
            None => self.trust.is_copy && self.checkpoints.last().is_none_or(|last| last.time < since),
        }
    }

    fn finish(mut self, known_until: Timestamp, report: &mut Report) {
        // A crash can come between the first line and the first checkpoint.
        let should_be_signed = self.eventful && !(known_until..=Timestamp::now()).contains(&self.started);
        let fault = if self.signed_length > self.head.seq {
            Some(format!("it was cut short: {}", missing(self.head.seq + 1, self.signed_length)))
        } else {
            (self.checkpoints.is_empty() && should_be_signed).then(|| {
                "no trusted checkpoint names it, so it was planted or its checkpoints are gone; if another \
                 replica wrote it, pass that one's with --checkpoint"
                    .into()
            })
        };
        if let Some(fault) = fault {
            self.summary.broken = true;
            report.find(format!("chain {}", self.summary.replica), fault);
        }
        let closed = self.end.is_some_and(|end| end <= self.signed_length.max(self.head.seq));
        report.chains.push(ChainReport { closed, ..self.summary });
    }

    fn checkpoints_from(&self, seq: u64) -> &'a [Checkpoint] {
        &self.checkpoints[self.checkpoints.partition_point(|checkpoint| checkpoint.seq < seq)..]
    }
}

fn missing(first: u64, last: u64) -> String {
    if first == last {
        format!("record {first} is missing")
    } else {
        format!("records {first} to {last} are missing")
    }
}
