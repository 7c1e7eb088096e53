//! The records of every chain that match a filter, merged by time as they are read.

use std::{
    cmp::Reverse,
    collections::{BinaryHeap, HashMap, HashSet},
    ops::ControlFlow,
    str::FromStr,
};

use jiff::{Span, Timestamp, civil, tz::TimeZone};
use memchr::memmem::Finder;

use super::{
    Source,
    entry::{Entry, Listed},
    source::Lines,
};
use crate::{
    audit::{Error, Event},
    json::write_string,
    model::{Digest, ItemPattern, text},
    record::encode::escape_hidden,
};

/// Every condition that is set must hold.
#[derive(Debug, Default)]
pub struct Filter {
    pub caller: Option<String>,
    /// A subject, or a person's name in any letter case.
    pub subject: Option<String>,
    pub tenant: Option<String>,
    pub approver: Option<String>,
    pub item: Option<ItemPattern>,
    pub pin: Option<DigestPrefix>,
    pub view: Option<DigestPrefix>,
    /// Of a call or an approval.
    pub id: Option<String>,
    pub events: Vec<Event>,
    pub since: Option<Timestamp>,
    pub until: Option<Timestamp>,
}

/// A digest, or its first digits as reports print them.
#[derive(Debug, Clone)]
pub struct DigestPrefix(String);

pub struct Search<'a> {
    pub(super) filter: &'a Filter,
    /// Text that a matching line must hold, which spares parsing the rest.
    own_needles: Vec<Finder<'static>>,
    item_needles: Vec<Finder<'static>>,
    subject_needle: Option<Finder<'static>>,
    names_person: Finder<'static>,
    is_view: Finder<'static>,
    names_view: Finder<'static>,
    /// The items of each view that the filter asks for.
    views: HashMap<String, Vec<Listed>>,
    delivered: HashSet<Digest>,
    /// Lines that are not records.
    pub unreadable: u64,
    /// Listings that may have shown the item, but whose `view` record was not among the sources.
    pub unresolved: u64,
}

/// A position in one chain's sources. A file is open only between its chain's first match and its last.
struct Cursor<'a> {
    rest: &'a [Source],
    lines: Option<Lines<'a>>,
    next: Option<Entry>,
}

impl<'a> Search<'a> {
    pub fn new(filter: &'a Filter) -> Self {
        let own = [&filter.caller, &filter.tenant, &filter.id].into_iter().flatten().map(|text| needle(text));
        // A name matches in any letter case, so only its field can be looked for.
        let own = own.chain(filter.approver.iter().map(|_| needle("approver")));
        let item = filter.item.iter().map(|pattern| needle(&format!("{}/", pattern.upstream())));
        Self {
            filter,
            own_needles: own.chain(filter.view.iter().map(|view| needle(&view.0))).collect(),
            item_needles: item.chain(filter.pin.iter().map(|pin| needle(&pin.0))).collect(),
            subject_needle: filter.subject.as_deref().map(needle),
            names_person: Finder::new(b"\"person\":\""),
            is_view: Finder::new(b"\"event\":\"view\""),
            names_view: Finder::new(b"\"view\":"),
            views: HashMap::new(),
            delivered: HashSet::new(),
            unreadable: 0,
            unresolved: 0,
        }
    }

    pub fn run(
        &mut self,
        sources: &[Source],
        mut found: impl FnMut(Entry) -> ControlFlow<()>,
    ) -> Result<(), Error> {
        let mut cursors = Vec::new();
        let mut order = BinaryHeap::new();
        for chain in sources.chunk_by(|earlier, source| source.continues(earlier)) {
            order.push(Reverse((first_time(chain)?, cursors.len())));
            cursors.push(Cursor { rest: chain, lines: None, next: None });
        }
        while let Some(Reverse((_, index))) = order.pop() {
            let cursor = &mut cursors[index];
            if cursor.next.take().is_some_and(|entry| self.offer(entry, &mut found).is_break()) {
                break;
            }
            cursor.next = self.next_candidate(cursor)?;
            order.extend(cursor.next.as_ref().map(|entry| Reverse((entry.time, index))));
        }
        Ok(())
    }

    fn next_candidate(&mut self, cursor: &mut Cursor) -> Result<Option<Entry>, Error> {
        loop {
            let Some(lines) = &mut cursor.lines else {
                let Some(source) = cursor.rest.split_off_first() else { return Ok(None) };
                cursor.lines = Some(source.lines()?);
                continue;
            };
            if !lines.advance()? {
                cursor.lines = None;
            } else if self.may_matter(lines.line()) {
                match lines.parse()? {
                    None => self.unreadable += u64::from(lines.is_ended()),
                    entry => return Ok(entry),
                }
            }
        }
    }

    pub(super) fn may_matter(&self, line: &[u8]) -> bool {
        let holds = |needle: &Finder| needle.find(line).is_some();
        let is_about_item = || self.item_needles.iter().all(holds) || holds(&self.names_view);
        (self.own_needles.iter().all(holds) && self.may_be_by_subject(line) && is_about_item())
            || holds(&self.is_view)
    }

    fn may_be_by_subject(&self, line: &[u8]) -> bool {
        let Some((wanted, needle)) = self.filter.subject.as_ref().zip(self.subject_needle.as_ref()) else {
            return true;
        };
        let may_be_named = |at: usize| {
            let name = line[at + self.names_person.needle().len()..].split(|byte| *byte == b'"').next();
            let name = String::from_utf8_lossy(name.unwrap_or_default());
            name.contains('\\') || text::is_same_name(&name, wanted)
        };
        needle.find(line).is_some() || self.names_person.find(line).is_some_and(may_be_named)
    }

    fn offer(
        &mut self,
        mut entry: Entry,
        found: &mut impl FnMut(Entry) -> ControlFlow<()>,
    ) -> ControlFlow<()> {
        let filter = self.filter;
        let follows_views =
            filter.item.is_some() || filter.pin.is_some() || (filter.view.is_some() && entry.items.is_some());
        if follows_views && let Some((view, mut items)) = entry.view.clone().zip(entry.items.take()) {
            items.retain(|listed| filter.admits_item(Some(&listed.item), Some(&listed.pin)));
            self.views.insert(view, items);
        }
        if !filter.admits(&entry) || self.is_redelivered(&entry) {
            return ControlFlow::Continue(());
        }
        match entry
            .view
            .as_ref()
            .filter(|_| follows_views && entry.item.is_none())
            .map(|view| self.views.get(view))
        {
            Some(Some(items)) => return items.iter().try_for_each(|listed| found(entry.about(listed))),
            Some(None) => self.unresolved += 1,
            None if filter.admits_item(entry.item.as_deref(), entry.pin.as_deref()) => return found(entry),
            None => {}
        }
        ControlFlow::Continue(())
    }

    /// After a crash, one record of the outbox can be in two chains.
    pub(super) fn is_redelivered(&mut self, entry: &Entry) -> bool {
        let Some(id) = &entry.outbox_id else { return false };
        !self.delivered.insert(Digest::of_parts([id.as_bytes(), &entry.time.as_nanosecond().to_le_bytes()]))
    }
}

impl Filter {
    pub(super) fn admits(&self, entry: &Entry) -> bool {
        let same = |wanted: &Option<String>, found: &Option<String>| wanted.is_none() || wanted == found;
        let is_named = |wanted: &Option<String>, found: &Option<String>| {
            wanted
                .as_ref()
                .zip(found.as_ref())
                .is_some_and(|(wanted, found)| text::is_same_name(wanted, found))
        };
        same(&self.caller, &entry.caller)
            && (same(&self.subject, &entry.subject) || is_named(&self.subject, &entry.person))
            && same(&self.tenant, &entry.tenant)
            && (same(&self.approver, &entry.approver) || is_named(&self.approver, &entry.approver_name))
            && (same(&self.id, &entry.call_id) || same(&self.id, &entry.approval_id))
            && self.view.as_ref().is_none_or(|view| view.begins(entry.view.as_deref()))
            && (self.events.is_empty() || self.events.iter().any(|event| event.as_str() == entry.event))
            && self.since.is_none_or(|since| entry.time >= since)
            && self.until.is_none_or(|until| entry.time < until)
    }

    pub(super) fn admits_item(&self, item: Option<&str>, pin: Option<&str>) -> bool {
        // A suspension of `pay/*` is about each of pay's items.
        let overlaps = |wanted: &ItemPattern| match item.and_then(|item| item.parse().ok()) {
            Some(ItemPattern::Item(found)) => wanted.matches(&found),
            Some(ItemPattern::Upstream(found)) => wanted.upstream() == found,
            None => false,
        };
        self.pin.as_ref().is_none_or(|wanted| wanted.begins(pin)) && self.item.as_ref().is_none_or(overlaps)
    }
}

impl DigestPrefix {
    fn begins(&self, digest: Option<&str>) -> bool {
        digest.is_some_and(|digest| digest.starts_with(&self.0))
    }
}

impl FromStr for DigestPrefix {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let digits = text.strip_prefix("blake3:").unwrap_or(text).to_ascii_lowercase();
        if (6..=64).contains(&digits.len()) && digits.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            return Ok(Self(format!("blake3:{digits}")));
        }
        Err("give the hash, or at least its first 6 hex digits")
    }
}

/// An instant, a date or time in UTC, or a span before now.
pub fn parse_time(text: &str) -> Result<Timestamp, &'static str> {
    let in_utc = || text.parse::<civil::DateTime>().ok()?.to_zoned_datetime(TimeZone::UTC).ok();
    let ago = || {
        Timestamp::now().to_zoned_datetime(TimeZone::UTC).checked_sub(text.parse::<Span>().ok()?.abs()).ok()
    };
    text.parse()
        .ok()
        .or_else(|| in_utc().or_else(ago).map(|time| time.timestamp()))
        .ok_or("write 2026-03-01, 2026-03-01T09:30:00Z, or how long ago, such as 90m, 2h or 7d")
}

/// How a string that begins with this text is spelled in a line.
fn needle(text: &str) -> Finder<'static> {
    let mut quoted = Vec::new();
    write_string(&mut quoted, text);
    quoted.pop();
    Finder::new(escape_hidden(&String::from_utf8_lossy(&quoted)).as_bytes()).into_owned()
}

fn first_time(chain: &[Source]) -> Result<Timestamp, Error> {
    let Some(mut lines) = chain.first().map(Source::lines).transpose()? else { return Ok(Timestamp::MIN) };
    lines.advance()?;
    Ok(lines.parse::<Entry>()?.map_or(Timestamp::MIN, |entry| entry.time))
}
