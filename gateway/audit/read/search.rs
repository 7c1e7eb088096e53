//! The records of every chain that match a filter, merged by time as they are read.

use std::{
    cmp::Reverse,
    collections::{BinaryHeap, HashMap, HashSet},
    ops::ControlFlow,
    str::FromStr,
};

use jiff::Timestamp;
use memchr::memmem::Finder;

use super::{
    ItemQuery, Source,
    entry::{Entry, Listed},
    source::Lines,
};
use crate::{
    audit::{Error, Event},
    model::{Digest, text::is_same_name},
};

/// Every condition that is set must hold. Names match in any letter case, and without the spaces around them.
#[derive(Debug, Default)]
pub struct Filter {
    pub caller: Option<String>,
    /// A subject, or a person's name.
    pub subject: Option<String>,
    pub tenant: Option<String>,
    pub approver: Option<String>,
    pub item: Option<ItemQuery>,
    pub pin: Option<DigestPrefix>,
    pub view: Option<DigestPrefix>,
    /// Of a call or an approval.
    pub id: Option<String>,
    pub events: Vec<Event>,
    pub since: Option<Timestamp>,
    /// The first instant that is left out.
    pub until: Option<Timestamp>,
}

/// A digest, or its first digits as reports print them.
#[derive(Debug, Clone)]
pub struct DigestPrefix(String);

pub struct Search<'a> {
    pub(super) filter: &'a Filter,
    /// What a matching line must hold, which spares parsing the rest.
    own_clues: Vec<Clue<'a>>,
    item_clues: Vec<Clue<'a>>,
    is_view: Finder<'static>,
    names_view: Finder<'static>,
    /// The items of each view that the filter asks for.
    pub(super) views: HashMap<String, Vec<Listed>>,
    delivered: HashSet<Digest>,
    /// Lines that are not records.
    pub unreadable: u64,
    /// Listings that may have shown the item, but whose `view` record was not among the sources.
    pub unresolved: u64,
}

/// One of these members must have a text that passes the test.
struct Clue<'a> {
    members: Vec<Finder<'static>>,
    test: Box<dyn Fn(&str) -> bool + Send + 'a>,
}

/// A position in one chain's sources. A file is open only between its chain's first match and its last.
struct Cursor<'a> {
    rest: &'a [Source],
    lines: Option<Lines<'a>>,
    next: Option<Entry>,
}

impl<'a> Search<'a> {
    pub fn new(filter: &'a Filter) -> Self {
        let names = [
            (&filter.caller, &["caller"][..]),
            (&filter.tenant, &["tenant"]),
            (&filter.subject, &["subject", "person"]),
            (&filter.approver, &["approver", "approver_name"]),
            (&filter.id, &["call_id", "approval_id"]),
        ];
        let names = names.into_iter().filter_map(|(wanted, members)| {
            wanted.as_deref().map(|wanted| Clue::new(members, move |found| is_same_name(wanted, found)))
        });
        let digest =
            |member, wanted: &'a DigestPrefix| Clue::new(&[member], move |it| wanted.begins(Some(it)));
        let item = |item: &'a ItemQuery| {
            Clue::new(&["item", "name"], move |it| item.covers(it) || item.is_named(it))
        };
        Self {
            filter,
            own_clues: names.chain(filter.view.iter().map(|view| digest("view", view))).collect(),
            item_clues: filter
                .item
                .iter()
                .map(item)
                .chain(filter.pin.iter().map(|pin| digest("pin", pin)))
                .collect(),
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
        let holds = |clue: &Clue| clue.is_in(line);
        let is_about_item = || self.item_clues.iter().all(holds) || self.names_view.find(line).is_some();
        (self.own_clues.iter().all(holds) && is_about_item()) || self.is_view(line)
    }

    pub(super) fn is_view(&self, line: &[u8]) -> bool {
        self.is_view.find(line).is_some()
    }

    /// Takes the items out of a `view` record, and keeps those that the filter asks for.
    pub(super) fn learn_view(&mut self, entry: &mut Entry) {
        if let Some((view, mut items)) = entry.view.clone().zip(entry.items.take()) {
            items.retain(|listed| self.filter.admits_item(Some(&listed.item), Some(&listed.pin), None));
            self.views.insert(view, items);
        }
    }

    fn offer(
        &mut self,
        mut entry: Entry,
        found: &mut impl FnMut(Entry) -> ControlFlow<()>,
    ) -> ControlFlow<()> {
        let filter = self.filter;
        let follows_views = filter.names_items() || (filter.view.is_some() && entry.items.is_some());
        if follows_views {
            self.learn_view(&mut entry);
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
            None if filter.is_about(&entry) => return found(entry),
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

impl<'a> Clue<'a> {
    fn new(members: &[&str], test: impl Fn(&str) -> bool + Send + 'a) -> Self {
        let finder = |member| Finder::new(&format!("\"{member}\"")).into_owned();
        Self { members: members.iter().map(finder).collect(), test: Box::new(test) }
    }

    fn is_in(&self, line: &[u8]) -> bool {
        let passes = |after_key: &[u8]| {
            let text = after_key.split(|byte| *byte == b'"').nth(1).unwrap_or_default();
            // Only the parser can read escapes.
            text.contains(&b'\\') || str::from_utf8(text).is_ok_and(&self.test)
        };
        self.members.iter().any(|key| key.find_iter(line).any(|at| passes(&line[at + key.needle().len()..])))
    }
}

impl Filter {
    pub(super) fn admits(&self, entry: &Entry) -> bool {
        let is_among = |wanted: &Option<String>, found: &[&Option<String>]| {
            let mut found = found.iter().copied().flatten();
            wanted.as_ref().is_none_or(|wanted| found.any(|found| is_same_name(wanted, found)))
        };
        is_among(&self.caller, &[&entry.caller])
            && is_among(&self.subject, &[&entry.subject, &entry.person])
            && is_among(&self.tenant, &[&entry.tenant])
            && is_among(&self.approver, &[&entry.approver, &entry.approver_name])
            && is_among(&self.id, &[&entry.call_id, &entry.approval_id])
            && self.view.as_ref().is_none_or(|view| view.begins(entry.view.as_deref()))
            && (self.events.is_empty() || self.events.iter().any(|event| event.as_str() == entry.event))
            && self.since.is_none_or(|since| entry.time >= since)
            && self.until.is_none_or(|until| entry.time < until)
    }

    pub(super) fn names_items(&self) -> bool {
        self.item.is_some() || self.pin.is_some()
    }

    pub(super) fn is_about(&self, entry: &Entry) -> bool {
        self.admits_item(entry.item.as_deref(), entry.pin.as_deref(), entry.name.as_deref())
    }

    /// `name` is what a caller asked for, which need not exist.
    fn admits_item(&self, item: Option<&str>, pin: Option<&str>, name: Option<&str>) -> bool {
        let is_meant = |wanted: &ItemQuery| {
            item.is_some_and(|item| wanted.covers(item)) || name.is_some_and(|name| wanted.is_named(name))
        };
        self.pin.as_ref().is_none_or(|wanted| wanted.begins(pin)) && self.item.as_ref().is_none_or(is_meant)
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
        let text = text.trim().to_ascii_lowercase();
        let digits = text.strip_prefix("blake3:").unwrap_or(&text);
        if (6..=64).contains(&digits.len()) && digits.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            return Ok(Self(format!("blake3:{digits}")));
        }
        Err("give the hash, or at least its first 6 hex digits")
    }
}

fn first_time(chain: &[Source]) -> Result<Timestamp, Error> {
    let Some(mut lines) = chain.first().map(Source::lines).transpose()? else { return Ok(Timestamp::MIN) };
    lines.advance()?;
    Ok(lines.parse::<Entry>()?.map_or(Timestamp::MIN, |entry| entry.time))
}
