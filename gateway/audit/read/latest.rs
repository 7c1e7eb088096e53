//! The newest records that match a filter, a page at a time, without reading the older ones.

use std::{collections::BTreeMap, fmt, ops::ControlFlow, str::FromStr, time::Instant};

use jiff::Timestamp;

use super::{Entry, Search, Source, backwards::Stamped};
use crate::audit::{Error, Event};

/// A record's place in the order of time.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Bookmark(Timestamp, u64);

pub struct Latest {
    /// Newest first. A view has the number of its items that match in `count`, in their place.
    pub entries: Vec<Entry>,
    /// Where the next page begins, if there is one.
    pub more: Option<Bookmark>,
    /// Time ran out, so records that match may be missing.
    pub cut_short: bool,
}

struct Clock {
    deadline: Instant,
    lines: u64,
    has_run_out: bool,
}

impl Search<'_> {
    /// Finds the same records as [`Self::run`], each of them once.
    pub fn latest(
        &mut self,
        sources: &[Source],
        before: Option<Bookmark>,
        count: usize,
        deadline: Instant,
        is_shown: impl Fn(&Entry) -> bool,
    ) -> Result<Latest, Error> {
        let Self { filter, .. } = *self;
        let newest = [filter.until, before.map(|mark| mark.0)].into_iter().flatten().min();
        let mut oldest = filter.since.unwrap_or(Timestamp::MIN);
        // One more than a page, to know whether there is another. The index tells chains apart.
        let mut found = BTreeMap::<(Bookmark, usize), Entry>::new();
        let (mut clock, mut failure) = (Clock { deadline, lines: 0, has_run_out: false }, None);
        let mut views_read_from = (usize::MAX, u64::MAX);
        for (index, source) in sources.iter().enumerate().rev() {
            source.backwards(0..u64::MAX, |stamped| {
                if clock.tick() || stamped.ends_search_at(oldest) {
                    return ControlFlow::Break(());
                }
                let is_in_time = (oldest..=newest.unwrap_or(Timestamp::MAX)).contains(&stamped.time);
                let Some(entry) = is_in_time.then(|| self.candidate(&stamped)).flatten() else {
                    return ControlFlow::Continue(());
                };
                if let Some(view) =
                    entry.view.as_ref().filter(|_| filter.names_items() && entry.items.is_none())
                {
                    views_read_from = views_read_from.min((index, stamped.position));
                    if let Err(error) = self.read_back_to(view, sources, &mut views_read_from, &mut clock) {
                        failure = Some(error);
                        return ControlFlow::Break(());
                    }
                }
                if let Some(entry) = self.narrowed(entry).filter(&is_shown)
                    && let mark = Bookmark(entry.time, entry.seq.unwrap_or_default())
                    && before.is_none_or(|before| mark < before)
                {
                    found.insert((mark, index), entry);
                    if found.len() > count + 1
                        && let Some(((Bookmark(time, _), _), _)) = found.pop_first()
                    {
                        oldest = time;
                    }
                }
                ControlFlow::Continue(())
            })?;
            if clock.has_run_out || failure.is_some() {
                break;
            }
        }
        failure.map_or(Ok(()), Err)?;
        let more = found.keys().nth(1).filter(|_| found.len() > count).map(|(mark, _)| *mark);
        Ok(Latest {
            entries: found.into_values().rev().take(count).collect(),
            more,
            cut_short: clock.has_run_out,
        })
    }

    /// The line's record, if it meets every condition but those on items.
    fn candidate(&mut self, Stamped { line, .. }: &Stamped<'_>) -> Option<Entry> {
        let entry: Entry = self.may_matter(line).then(|| serde_json::from_slice(line).ok())??;
        (self.filter.admits(&entry) && !self.is_redelivered(&entry)).then_some(entry)
    }

    fn narrowed(&mut self, mut entry: Entry) -> Option<Entry> {
        if !self.filter.names_items() {
            entry.count = entry.items.take().map(|items| items.len() as u64).or(entry.count);
            return Some(entry);
        }
        self.learn_view(&mut entry);
        let Some(view) = entry.view.as_ref().filter(|_| entry.item.is_none()) else {
            return self.filter.is_about(&entry).then_some(entry);
        };
        match self.views.get(view)?.as_slice() {
            [] => None,
            [listed] => Some(entry.about(listed)),
            several if entry.event == Event::View.as_str() => {
                Some(Entry { count: Some(several.len() as u64), ..entry })
            }
            _ => Some(entry),
        }
    }

    /// A listing's `view` record lies somewhere before it. `place` is how far back all of those are known.
    fn read_back_to(
        &mut self,
        view: &str,
        sources: &[Source],
        place: &mut (usize, u64),
        clock: &mut Clock,
    ) -> Result<(), Error> {
        while !self.views.contains_key(view) && !clock.has_run_out && *place != (0, 0) {
            let (index, end) = *place;
            *place = index.checked_sub(1).map_or((0, 0), |earlier| (earlier, u64::MAX));
            sources[index].backwards(0..end, |Stamped { line, position, .. }| {
                let entry = self.is_view(line).then(|| serde_json::from_slice(line).ok()).flatten();
                let is_found = entry.is_some_and(|mut entry| {
                    self.learn_view(&mut entry);
                    self.views.contains_key(view)
                });
                if is_found || clock.tick() {
                    *place = (index, position);
                    return ControlFlow::Break(());
                }
                ControlFlow::Continue(())
            })?;
        }
        Ok(())
    }
}

impl Clock {
    /// Counts a line, and says whether time has run out.
    fn tick(&mut self) -> bool {
        self.lines += 1;
        self.has_run_out |= self.lines.is_multiple_of(1024) && Instant::now() > self.deadline;
        self.has_run_out
    }
}

impl fmt::Display for Bookmark {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}_{}", self.0, self.1)
    }
}

impl FromStr for Bookmark {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let read = |(time, seq): (&str, &str)| Some(Self(time.parse().ok()?, seq.parse().ok()?));
        text.split_once('_').and_then(read).ok_or("this is not the place of a record")
    }
}
