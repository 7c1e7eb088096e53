//! A copy of the part of the log that bears on a period, which can be verified by itself.
//!
//! A record can be verified only together with all that follow it up to a checkpoint. So the copy is made of
//! stretches between checkpoints: those that touch the period, and the earlier ones that hold a record which
//! the period depends on.

use std::{
    borrow::Cow,
    collections::{HashMap, HashSet},
    fs::{self, File},
    io::{self, BufWriter, Write},
    path::{Path, PathBuf},
};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{
    Entry, Report, Source, Trust,
    signed::{Signed, is_torn},
    source::{Lines, files_in},
};
use crate::{
    audit::{Error, Event, checkpoint::Checkpoint, keys::PublicKey},
    model::Digest,
};

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Excerpt {
    pub since: Timestamp,
    /// Exclusive, and no later than `copied`.
    pub until: Timestamp,
    /// When the copying began.
    pub copied: Timestamp,
}

#[derive(Deserialize)]
struct Stamp<'a> {
    #[serde(borrow)]
    replica: Cow<'a, str>,
    #[serde(borrow)]
    event: Cow<'a, str>,
    #[serde(borrow)]
    outcome: Option<Cow<'a, str>>,
    #[serde(borrow)]
    view: Option<Cow<'a, str>>,
    seq: u64,
    time: Timestamp,
}

/// What a first reading finds out about a chain.
#[derive(Default)]
struct Extent {
    /// The last record from before the period's end.
    last_seq: Option<u64>,
    stopped_earlier: bool,
    /// It has a record of the period, or a suspension that may reach into it.
    matters: bool,
    /// The last start or reload before the period, which names the configuration that it began with.
    load: Option<(Timestamp, u64)>,
    suspensions: Vec<u64>,
    /// The record that spells out each view, where that is from before the period.
    views: HashMap<String, u64>,
    /// The views that were shown in the period.
    shown: HashSet<String>,
}

/// A chain while it is copied.
struct Target<'a> {
    path: PathBuf,
    checkpoints: &'a [Checkpoint],
    /// The stretches from before the period that are left out, by their last record.
    left_out: HashSet<u64>,
    last_seq: Option<u64>,
    is_leaving_out: bool,
    is_complete: bool,
    lacks_line_feed: bool,
}

impl Excerpt {
    pub fn contains(&self, time: Timestamp) -> bool {
        (self.since..self.until).contains(&time)
    }

    pub fn copy(&self, sources: &[Source], trust: &Trust, into: &Path) -> Result<(), Error> {
        let keys = into.join("keys");
        fs::create_dir_all(&keys).map_err(Error::on("create", &keys))?;
        // Written afresh, since the file may hold the private key as well.
        for key in &trust.keys {
            let key = PublicKey::read(key)?;
            fs::write(keys.join(format!("{}.pem", key.id())), key.pem())
                .map_err(Error::on("write", &keys))?;
        }
        // Checkpoints come first, so that a running gateway's lines are never behind them.
        for (number, file) in (1..).zip(&trust.checkpoints) {
            copy_checkpoints(file, &into.join(format!("checkpoints-{number}.ndjson")))?;
        }
        let signed = Signed::read(&Self::trust_in(into, trust.pruned_before)?, &mut Report::default())?;
        let mut targets = HashMap::new();
        for (replica, extent) in self.survey(sources)? {
            let checkpoints = signed.of(&replica);
            let was_running = extent.last_seq.is_some() && !extent.stopped_earlier;
            if extent.matters || was_running || self.concerns(checkpoints) {
                // With one record from after the period, to show that its process was still running.
                let is_past = |it: &&Checkpoint| it.time >= self.until && Some(it.seq) > extent.last_seq;
                let needed: HashSet<_> =
                    extent.needed().filter_map(|seq| stretch_of(checkpoints, seq)).collect();
                let earlier = checkpoints.iter().filter(|it| it.time < self.since).map(|it| it.seq);
                let target = Target {
                    path: into.join(file_name(&replica)),
                    checkpoints,
                    left_out: earlier.filter(|end| !needed.contains(end)).collect(),
                    last_seq: checkpoints.iter().find(is_past).map(|it| it.seq),
                    is_leaving_out: false,
                    is_complete: false,
                    lacks_line_feed: false,
                };
                targets.insert(replica, target);
            }
        }
        copy_chains(sources, targets, into)
    }

    /// The checkpoints and keys that a copy brings along.
    pub fn trust_in(folder: &Path, pruned_before: Option<Timestamp>) -> Result<Trust, Error> {
        let keys = folder.join("keys");
        let keys = if keys.exists() { files_in(&keys, "pem")? } else { Vec::new() };
        Ok(Trust { checkpoints: files_in(folder, "ndjson")?, keys, is_copy: false, pruned_before })
    }

    /// Whether these checkpoints show a process that may have run in the period.
    pub(super) fn concerns(&self, checkpoints: &[Checkpoint]) -> bool {
        checkpoints.first().is_some_and(|first| first.time < self.until)
            && !checkpoints.iter().any(|it| it.closed && it.time < self.since)
    }

    /// How many records of their chain the copy must hold.
    pub(super) fn least_length(&self, checkpoints: &[Checkpoint]) -> u64 {
        let through = checkpoints.iter().position(|it| it.time >= self.until).map_or(usize::MAX, |at| at + 1);
        checkpoints
            .iter()
            .take(through)
            .filter(|it| it.time <= self.copied)
            .map(|it| it.seq)
            .max()
            .unwrap_or(0)
    }

    fn survey(&self, sources: &[Source]) -> Result<HashMap<String, Extent>, Error> {
        let mut extents = HashMap::<_, Extent>::new();
        each_line(sources, |replica, _, stamp| {
            if let Some(stamp) = stamp.filter(|stamp| stamp.time < self.until) {
                extents.entry(replica.to_owned()).or_default().note(stamp, self.since);
            }
            Ok(())
        })?;
        Ok(extents)
    }
}

impl Extent {
    /// Takes a record from before the period's end.
    fn note(&mut self, stamp: &Stamp, since: Timestamp) {
        self.last_seq = self.last_seq.max(Some(stamp.seq));
        if stamp.time >= since {
            self.matters = true;
            return self.shown.extend(stamp.view.as_deref().map(str::to_owned));
        }
        match (stamp.event.parse::<Event>(), stamp.outcome.as_deref()) {
            (Ok(Event::Stop), _) => self.stopped_earlier = true,
            (Ok(Event::Start), _) | (Ok(Event::Reload), Some("ok")) => {
                self.load = self.load.max(Some((stamp.time, stamp.seq)));
            }
            (Ok(Event::View), _) => {
                self.views.extend(stamp.view.as_deref().map(|view| (view.to_owned(), stamp.seq)));
            }
            (_, outcome) if is_suspension(&stamp.event, outcome) => {
                self.matters = true;
                self.suspensions.push(stamp.seq);
            }
            _ => {}
        }
    }

    /// The records that the period depends on, however old they are. The last says if the process stopped.
    fn needed(&self) -> impl Iterator<Item = u64> {
        let load = self.load.filter(|_| !self.stopped_earlier).map(|(_, seq)| seq);
        let views = self.shown.iter().filter_map(|view| self.views.get(view));
        views.chain(&self.suspensions).copied().chain(load).chain(self.last_seq)
    }
}

/// The last record of the stretch that holds this one. `None` if no checkpoint has ended it.
fn stretch_of(checkpoints: &[Checkpoint], seq: u64) -> Option<u64> {
    checkpoints.get(checkpoints.partition_point(|it| it.seq < seq)).map(|it| it.seq)
}

impl Entry {
    /// Whether it begins or ends a suspension.
    pub fn is_suspension(&self) -> bool {
        is_suspension(&self.event, self.outcome.as_deref())
    }
}

impl Source {
    /// Hands over each record with its line, in the order in which they are stored.
    pub fn each_entry(&self, mut visit: impl FnMut(Entry, &[u8]) -> io::Result<()>) -> Result<(), Error> {
        let mut lines = self.lines()?;
        while lines.advance()? {
            if let Some(entry) = lines.parse()? {
                let failed = |cause| Error::Io { action: "keep a record of", place: self.name(), cause };
                visit(entry, lines.line()).map_err(failed)?;
            }
        }
        Ok(())
    }
}

fn is_suspension(event: &str, outcome: Option<&str>) -> bool {
    event == Event::Decision.as_str() && matches!(outcome, Some("suspended" | "resumed"))
}

/// A line that is no record goes with the chain of the line before it.
fn each_line(
    sources: &[Source],
    mut visit: impl FnMut(&str, &Lines, Option<&Stamp>) -> Result<(), Error>,
) -> Result<(), Error> {
    for chain in sources.chunk_by(|earlier, source| source.continues(earlier)) {
        let mut replica = String::new();
        for source in chain {
            let mut lines = source.lines()?;
            while lines.advance()? {
                let stamp = lines.parse::<Stamp>()?;
                if let Some(stamp) = stamp.as_ref().filter(|stamp| stamp.replica != replica) {
                    replica = stamp.replica.to_string();
                }
                visit(&replica, &lines, stamp.as_ref())?;
            }
        }
    }
    Ok(())
}

/// Only one file is open at a time, however many chains there are.
fn copy_chains(sources: &[Source], mut targets: HashMap<String, Target>, into: &Path) -> Result<(), Error> {
    let mut open: Option<(String, BufWriter<File>)> = None;
    each_line(sources, |replica, lines, stamp| {
        let Some(target) = targets.get_mut(replica).filter(|target| !target.is_complete) else {
            return Ok(());
        };
        if let Some(stamp) = stamp {
            let end = stretch_of(target.checkpoints, stamp.seq);
            target.is_leaving_out = end.is_some_and(|end| target.left_out.contains(&end));
        }
        if target.is_leaving_out {
            return Ok(());
        }
        let mut append = || {
            if let Some((_, mut other)) = open.take_if(|(name, _)| name != replica) {
                other.flush()?;
            }
            let (_, out) = match &mut open {
                Some(open) => open,
                none => {
                    let file = File::options().create(true).append(true).open(&target.path)?;
                    none.insert((replica.to_owned(), BufWriter::with_capacity(64 << 10, file)))
                }
            };
            out.write_all(if target.lacks_line_feed { b"\n" } else { b"" })?;
            write_line(out, lines, stamp.is_some())
        };
        append().map_err(Error::on("write to", into))?;
        target.lacks_line_feed = !lines.is_ended();
        target.is_complete = stamp.is_some_and(|stamp| Some(stamp.seq) == target.last_seq);
        Ok(())
    })?;
    open.map_or(Ok(()), |(_, mut out)| out.flush()).map_err(Error::on("write to", into))
}

fn copy_checkpoints(from: &Path, to: &Path) -> Result<(), Error> {
    let (source, failed) = (Source::File(from.to_owned()), Error::on("write", to));
    let (mut lines, mut out) = (source.lines()?, BufWriter::new(File::create(to).map_err(&failed)?));
    while lines.advance()? {
        write_line(&mut out, &lines, lines.parse::<Checkpoint>()?.is_some()).map_err(&failed)?;
    }
    out.flush().map_err(failed)
}

/// What was never a line of ours could be anything, such as a secret, so only its place is kept.
fn write_line(out: &mut impl Write, lines: &Lines, is_sound: bool) -> io::Result<()> {
    let is_ours = is_sound || lines.line().starts_with(b"{\"v\":") || is_torn(lines.line());
    out.write_all(if is_ours { lines.line() } else { b"(a foreign line was left out here)" })?;
    out.write_all(if lines.is_ended() { b"\n" } else { b"" })
}

/// A forged record can name its chain anything.
fn file_name(replica: &str) -> String {
    let is_plain = replica.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
    if is_plain && (1..=64).contains(&replica.len()) {
        return format!("{replica}.jsonl");
    }
    format!("unnamed_{}.jsonl", Digest::of(replica.as_bytes()).short())
}
