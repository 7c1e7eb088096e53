//! Every pinned item, and what the catalog's pages share.

use std::collections::BTreeSet;

use askama::Template;

use super::suspension::Breaker;
use crate::{
    console::{
        Answer, ErrorPage, Visit,
        reach::{Reach, State},
        widgets::{Cell, Filters, Pager, Tab, Table, Tabs},
    },
    model::{ItemPattern, SideEffect, text, words},
    pins::{Pin, PinnedItem},
};

pub(super) const PAGE_SIZE: usize = 50;
const SUMMARY_BYTES: usize = 90;
const MAX_WORDS: usize = 64;
const PAGES: [(&str, &str); 4] = [
    ("Items", "/catalog"),
    ("Who sees what", "/catalog/matrix"),
    ("View as a caller", "/catalog/view"),
    ("Flows", "/catalog/flows"),
];

words! {
    enum Availability {
        Served = "served",
        Refused = "not served",
    }
}

#[derive(Template)]
#[template(path = "catalog.htm")]
struct Catalog {
    tabs: Tabs,
    filters: Filters,
    items: Table,
    pager: Pager,
    switch: Option<Breaker>,
}

pub fn catalog(visit: &Visit) -> Answer {
    let reach = Reach::new(visit)?;
    let found = search(visit, &reach)?;
    let (shown, pager) = Pager::over(visit, ("page", "Items"), &found, PAGE_SIZE)?;
    let usage = visit.usage(shown.iter().map(|(pinned, _)| pinned.id.clone()))?;
    let row = |(pinned, state): &(&PinnedItem, State)| {
        let (item, pin) = (visit.catalog().item(&pinned.id), latest(pinned));
        let summary = pin
            .and_then(description)
            .and_then(|text| Some(text::clip(text.trim().lines().next()?, SUMMARY_BYTES).into_owned()));
        [
            Cell::item(&pinned.id).detail(summary),
            Cell::maybe(pin.map(|pin| &pin.version)),
            pin.map(|pin| Cell::class(pin.side_effect)).unwrap_or_default(),
            Cell::maybe(item.ok().map(|item| &item.access.owner)),
            Cell::number(
                usage.iter().filter(|used| used.item == pinned.id).map(|used| used.count).sum::<u64>(),
            ),
            reach.cell(&pinned.id, state),
        ]
    };
    let upstream =
        visit.query().get("upstream").filter(|name| visit.items().any(|it| it.upstream.name == *name));
    let page = Catalog {
        tabs: tabs("/catalog"),
        filters: filters(visit),
        items: Table::new(
            ["Item", "Version", "Class", "Owner", "Calls", "State"],
            shown.iter().map(row),
            match pinned(visit).next() {
                Some(_) => "No pinned item matches.",
                None => "Nothing is pinned yet. “pinwall review” pins what upstreams offer.",
            },
        ),
        pager,
        switch: upstream
            .map(|name| Breaker::new(visit, &ItemPattern::Upstream(name.to_owned()), &reach.suspensions))
            .transpose()?,
    };
    visit.show("/catalog", "Catalog", &page)
}

pub(super) fn tabs(current: &str) -> Tabs {
    Tabs { title: "Catalog", tabs: Tab::row(&PAGES, current) }
}

pub(super) fn filters(visit: &Visit) -> Filters {
    let upstreams: BTreeSet<_> = pinned(visit).map(|pinned| &pinned.id.upstream).collect();
    Filters::new(visit, "Search")
        .text("q", "Name, text or owner", "")
        .choice(("upstream", "Upstream", "any"), upstreams)
        .choice(("class", "Class", "any"), SideEffect::WORDS)
        .choice(("state", "State", "any"), Availability::WORDS)
}

/// The items that [`filters`] lets through, the worst first.
pub(super) fn search<'v>(visit: &'v Visit, reach: &Reach) -> Result<Vec<(&'v PinnedItem, State)>, ErrorPage> {
    let (query, has_words) = (visit.query(), has_words(visit));
    let (class, availability) = (query.word::<SideEffect>("class")?, query.word::<Availability>("state")?);
    let matches = |pinned: &&PinnedItem| {
        query.typed("upstream").is_none_or(|name| text::is_same_name(name, &pinned.id.upstream))
            && class.is_none_or(|class| latest(pinned).is_some_and(|pin| pin.side_effect == class))
            && has_words(pinned)
    };
    let mut found = Vec::from_iter(pinned(visit).filter(matches).map(|it| (it, reach.of_item(&it.id))));
    found.retain(|(_, state)| match availability {
        Some(Availability::Served) => state.is_served(),
        Some(Availability::Refused) => state.is_refused(),
        None => true,
    });
    found.sort_by(|(_, one), (_, other)| one.cmp(other));
    Ok(found)
}

/// Tells whether an item has every word of the search box in its names, owner or description.
pub(super) fn has_words(visit: &Visit) -> impl Fn(&PinnedItem) -> bool {
    let words = visit.query().get("q").unwrap_or_default().to_lowercase();
    move |pinned| {
        let text = || {
            let owner = visit.catalog().item(&pinned.id).map_or("", |item| &item.access.owner);
            let about = latest(pinned).and_then(description).unwrap_or_default();
            let served =
                Vec::from_iter(pinned.versions.iter().filter_map(|pin| served_name(visit, pinned, pin)));
            format!("{} {} {owner} {about}", pinned.id, served.join(" ")).to_lowercase()
        };
        let has_all = |text: String| {
            words.split_whitespace().take(MAX_WORDS).all(|word| text.contains(word.trim_end_matches('*')))
        };
        words.is_empty() || has_all(text())
    }
}

/// `None` once its upstream, and so its prefix, has left the settings.
pub(super) fn served_name(visit: &Visit, pinned: &PinnedItem, pin: &Pin) -> Option<String> {
    prefix(visit, pinned).map(|prefix| pin.served_name(prefix))
}

pub(super) fn prefix<'v>(visit: &'v Visit, pinned: &PinnedItem) -> Option<&'v str> {
    visit.arrival.settings().upstreams.get(&pinned.id.upstream).map(|upstream| &*upstream.prefix)
}

pub(super) fn pinned(visit: &Visit) -> impl Iterator<Item = &PinnedItem> {
    visit.catalog().pinned().filter(|pinned| visit.sees(&pinned.id))
}

/// The newest version, even if all are retired.
pub(super) fn latest(pinned: &PinnedItem) -> Option<&Pin> {
    pinned.newest().or(pinned.versions.last()).map(|pin| &**pin)
}

pub(super) fn description(pin: &Pin) -> Option<String> {
    let fields = ["description", "instructions"];
    let definition = pin.definition.part(&fields);
    let vendors = || fields.iter().find_map(|field| definition.get(field))?.as_str();
    pin.terms.description.as_deref().or_else(vendors).map(str::to_owned)
}
