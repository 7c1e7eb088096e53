//! Which pins changed in the period, and in which commit.
//!
//! A change belongs to the period if it was committed, merged or first served in it. So that a commit's date
//! cannot hide one, it also does if the date in its pin says so.

use std::{
    collections::{BTreeMap, BTreeSet},
    io,
    path::Path,
    rc::Rc,
};

use jiff::{Timestamp, civil::Date, tz::Offset};
use serde::{Deserialize, Serialize};

use super::{
    EARLIER_PINS, Error,
    access::Found,
    commits::{CommitFacts, short},
    history::History,
    write_file,
};
use crate::{
    audit::read::Excerpt,
    model::{Digest, ItemId, words},
    pins::{self, Pin, PinnedItem, pin_path},
    provenance::{Commit, Files},
};

#[derive(Serialize, Deserialize)]
pub struct PinChange {
    pub item: ItemId,
    pub pin: Digest,
    pub change: Change,
    pub origin: Origin,
    /// The commit that made it.
    pub commit: Option<CommitFacts>,
    /// The merge that brought that commit into the branch.
    pub merge: Option<CommitFacts>,
}

words! {
    pub enum Change {
        Published = "published",
        Retired = "retired",
        /// The version was taken out of its file, or the file was deleted or made unsound. No command does that.
        Dropped = "dropped",
        /// Nor does any command undo a retirement.
        Unretired = "unretired",
    }
}

words! {
    pub enum Origin {
        Committed = "committed",
        Uncommitted = "uncommitted",
        /// There is no repository, or its history ends before the change is found.
        Unknown = "unknown",
    }
}

pub struct Collector<'a> {
    history: &'a History,
    period: &'a Excerpt,
    evidence: &'a Path,
    candidates: BTreeMap<(ItemId, Digest, Change), Candidate>,
}

struct Candidate {
    /// A commit that holds the change. Without one, the working tree does.
    holder: Option<Rc<Commit>>,
    /// As its pin gives it.
    date: Option<Date>,
    went_live: bool,
}

impl Change {
    /// The version that this change is about, if the item's file shows it.
    pub fn shown_in(self, item: &PinnedItem, hash: Digest) -> Option<usize> {
        item.versions
            .iter()
            .position(|pin| pin.hash == hash && (self != Self::Retired || pin.retired.is_some()))
    }

    /// The name and the date that were typed into the pin.
    pub fn typed(self, pin: &Pin) -> Option<(&str, Date)> {
        match self {
            Self::Published => Some((&pin.sign_off.reviewer, pin.sign_off.date)),
            Self::Retired => pin.retired.as_ref().map(|it| (it.by.as_str(), it.date)),
            Self::Dropped | Self::Unretired => None,
        }
    }
}

impl<'a> Collector<'a> {
    pub fn new(history: &'a History, period: &'a Excerpt, evidence: &'a Path) -> Self {
        Self { history, period, evidence, candidates: BTreeMap::new() }
    }

    /// Takes a configuration that was live, and the one that it followed if that was in the period.
    pub fn note_live(&mut self, found: &Found, followed: Option<&Files>) -> Result<(), Error> {
        let working = &self.history.working;
        differing(working, &found.files).try_for_each(|path| self.keep(&found.files, path))?;
        followed.map_or(Ok(()), |before| self.compare(before, &found.files, found.commit.as_ref(), true))
    }

    /// Oldest first.
    pub fn finish(mut self, gaps: &mut Vec<String>) -> Result<Vec<PinChange>, Error> {
        let (history, since) = (self.history, whole_seconds(self.period.since));
        for commit in history.mainline.iter().rev().filter(|commit| commit.time >= since) {
            // A missing parent is the end of the history, which is a gap of its own.
            let Ok(parent) = commit.parents.first().map(|id| history.commit(id)).transpose() else {
                continue;
            };
            let before = parent.map_or(Ok(Files::default()), |parent| history.files(&parent));
            match before.and_then(|before| Ok((before, history.files(commit)?))) {
                Ok((before, after)) => self.compare(&before, &after, Some(commit), false)?,
                Err(error) => {
                    gaps.push(format!("What commit {} changed is not known: {error}.", short(&commit.id)))
                }
            }
        }
        if let Some(committed) = history.head.as_ref().and_then(|head| history.files(head).ok()) {
            self.compare(&committed, &history.working, None, false)?;
        }
        self.compare(&Files::default(), &history.working, None, false)?;

        let candidates = std::mem::take(&mut self.candidates).into_iter();
        let mut changes =
            Vec::from_iter(candidates.filter_map(|(key, candidate)| self.judge(key, candidate)));
        changes.sort_by_key(|it| it.commit.as_ref().map_or(Timestamp::MAX, |commit| commit.time));
        Ok(changes)
    }

    fn compare(
        &mut self,
        before: &Files,
        after: &Files,
        holder: Option<&Rc<Commit>>,
        went_live: bool,
    ) -> Result<(), Error> {
        for path in differing(before, after) {
            let read = |files| self.history.item_in(files, path).map_err(Error::on("read", Path::new(path)));
            let (was, now) = (read(before)?, read(after)?);
            let mut sides = vec![(&now, &was, after, [Change::Published, Change::Retired])];
            // Going back to an earlier configuration changes no pin.
            sides.extend((!went_live).then_some((&was, &now, before, [Change::Dropped, Change::Unretired])));
            for (item, other, files, [added, retired]) in sides {
                let Some(item) = item else { continue };
                for pin in &item.versions {
                    let lacks = |change: Change| {
                        other.as_ref().and_then(|it| change.shown_in(it, pin.hash)).is_none()
                    };
                    let is_new = lacks(Change::Published);
                    let is_retired = pin.retired.is_some()
                        && lacks(Change::Retired)
                        && !(is_new && added == Change::Dropped);
                    for change in
                        [is_new.then_some(added), is_retired.then_some(retired)].into_iter().flatten()
                    {
                        self.keep(files, path)?;
                        let date = change.typed(pin).map(|(_, date)| date);
                        let candidate = Candidate { holder: holder.cloned(), date, went_live };
                        self.candidates.entry((item.id.clone(), pin.hash, change)).or_insert(candidate);
                    }
                }
            }
        }
        Ok(())
    }

    /// Puts a pin file of the past into the folder, unless today's says all that it does.
    fn keep(&self, files: &Files, path: &str) -> Result<(), Error> {
        let (history, failed) = (self.history, Error::on("read", Path::new(path)));
        let (Some(item), Some(digest)) = (history.item_in(files, path).map_err(&failed)?, files.0.get(path))
        else {
            return Ok(());
        };
        let today = history.item_in(&history.working, path).map_err(&failed)?;
        let is_there = |pin: &Pin| {
            let mut versions = today.iter().flat_map(|it| &it.versions);
            versions.any(|it| it.hash == pin.hash && (pin.retired.is_none() || it.retired == pin.retired))
        };
        if item.versions.iter().all(|pin| is_there(pin)) {
            return Ok(());
        }
        let copy = self.evidence.join(EARLIER_PINS).join(digest.short()).join(path);
        write_file(&copy, &history.content(*digest).map_err(failed)?)
    }

    /// `None` if it is not of the period.
    fn judge(
        &self,
        (item, pin, change): (ItemId, Digest, Change),
        candidate: Candidate,
    ) -> Option<PinChange> {
        let (history, Candidate { holder, date, went_live }) = (self.history, candidate);
        let (since, until) = (self.period.since, self.period.until);
        let last_day = day(until.checked_sub(jiff::SignedDuration::from_nanos(1)).unwrap_or(until));
        let is_dated_within = date.is_some_and(|date| (day(since)..=last_day).contains(&date));
        let holds = |commit: &Commit| {
            let file = history.item_at(commit, &pin_path(&item))?;
            Ok::<_, io::Error>(file.is_some_and(|file| change.shown_in(&file, pin).is_some()))
        };
        let traced = match (holder, &history.head) {
            (Some(holder), _) if date.is_none() => Ok(Some((holder, None))),
            (Some(holder), _) => trace(history, holder, &holds).map(Some),
            (None, Some(head)) if date.is_some() && holds(head).unwrap_or(true) => {
                // Had it come in the period, the mainline would have shown it.
                if !is_dated_within && !went_live {
                    return None;
                }
                trace(history, Rc::clone(head), &holds).map(Some)
            }
            (None, _) if history.is_known() => Ok(None),
            (None, _) => Err(io::ErrorKind::NotFound.into()),
        };
        let is_within = |commit: &Rc<Commit>| (whole_seconds(since)..until).contains(&commit.time);
        let (origin, is_of_period) = match &traced {
            Ok(Some((commit, merge))) => {
                let is_dated_otherwise = is_dated_within && date != Some(day(commit.time));
                (Origin::Committed, is_within(commit) || merge.iter().any(is_within) || is_dated_otherwise)
            }
            Ok(None) => (Origin::Uncommitted, date.is_none_or(|date| date <= last_day)),
            Err(_) => (Origin::Unknown, is_dated_within),
        };
        let (commit, merge) = traced.ok().flatten().unzip();
        let facts = |commit: Option<Rc<Commit>>| commit.map(|commit| history.facts(&commit));
        (is_of_period || went_live).then(|| PinChange {
            item,
            pin,
            change,
            origin,
            commit: facts(commit),
            merge: facts(merge.flatten()),
        })
    }
}

/// Goes back to the commit that holds a change while none of its parents does, and notes the merge on the way.
fn trace(
    history: &History,
    mut commit: Rc<Commit>,
    holds: &dyn Fn(&Commit) -> io::Result<bool>,
) -> io::Result<(Rc<Commit>, Option<Rc<Commit>>)> {
    let (mut merge, mut seen) = (None, BTreeSet::new());
    'back: while seen.insert(commit.id.clone()) {
        for (index, parent) in commit.parents.iter().enumerate() {
            let parent = history.commit(parent)?;
            if holds(&parent)? {
                merge = merge.or((index > 0).then(|| Rc::clone(&commit)));
                commit = parent;
                continue 'back;
            }
        }
        return Ok((commit, merge));
    }
    Err(io::Error::other("a commit is its own ancestor"))
}

fn differing<'f>(before: &'f Files, after: &'f Files) -> impl Iterator<Item = &'f str> {
    let paths = after.0.keys().chain(before.0.keys().filter(|path| !after.0.contains_key(*path)));
    paths
        .filter(|path| pins::is_pin_file(path) && before.0.get(*path) != after.0.get(*path))
        .map(String::as_str)
}

fn day(time: Timestamp) -> Date {
    Offset::UTC.to_datetime(time).date()
}

/// As git keeps time.
fn whole_seconds(time: Timestamp) -> Timestamp {
    Timestamp::from_second(time.as_second()).unwrap_or(time)
}
