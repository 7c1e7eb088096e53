//! The newest records that match a filter, a page at a time, without reading the older ones.

use std::{collections::BTreeMap, fmt, ops::ControlFlow, str::FromStr, time::Instant};

use jiff::Timestamp;

use super::{Entry, Search, Source, backwards::Stamped};
use crate::audit::Error;

/// A record's place in the order of time.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Bookmark(Timestamp, u64);

pub struct Latest {
    /// Newest first. A view has the number of its items in `count`, in their place.
    pub entries: Vec<Entry>,
    /// Where the next page begins, if there is one.
    pub more: Option<Bookmark>,
    /// Time ran out, so records that match may be missing.
    pub cut_short: bool,
}

impl Search<'_> {
    /// Unlike [`Self::run`], it finds the views that hold an item but not the listings of those views.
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
        let (mut cut_short, mut lines) = (false, 0_u64);
        for (index, source) in sources.iter().enumerate().rev() {
            source.backwards(0..u64::MAX, |stamped| {
                lines += 1;
                cut_short |= lines.is_multiple_of(1024) && Instant::now() > deadline;
                if cut_short || stamped.ends_search_at(oldest) {
                    return ControlFlow::Break(());
                }
                if (oldest..=newest.unwrap_or(Timestamp::MAX)).contains(&stamped.time)
                    && let Some(entry) = self.matching(&stamped).filter(&is_shown)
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
            if cut_short {
                break;
            }
        }
        let more = found.keys().nth(1).filter(|_| found.len() > count).map(|(mark, _)| *mark);
        Ok(Latest { entries: found.into_values().rev().take(count).collect(), more, cut_short })
    }

    fn matching(&mut self, Stamped { line, .. }: &Stamped<'_>) -> Option<Entry> {
        let mut entry: Entry = self.may_matter(line).then(|| serde_json::from_slice(line).ok())??;
        let filter = self.filter;
        let is_about_item = match entry.items.take() {
            Some(items) => {
                entry.count = Some(items.len() as u64);
                filter.admits_item(None, None)
                    || items.iter().any(|listed| filter.admits_item(Some(&listed.item), Some(&listed.pin)))
            }
            None => filter.admits_item(entry.item.as_deref(), entry.pin.as_deref()),
        };
        (is_about_item && filter.admits(&entry) && !self.is_redelivered(&entry)).then_some(entry)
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
