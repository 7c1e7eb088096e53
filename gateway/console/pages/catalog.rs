//! Every pinned item, and what the catalog's pages share.

use std::collections::BTreeSet;

use askama::Template;

use super::suspension::Breaker;
use crate::{
    catalog::{Drift, Exclusion, Item},
    console::{
        Answer, ErrorPage, Visit,
        request::link,
        widgets::{Cell, Filters, Pager, Tab, Table, Tabs},
    },
    model::{ItemId, ItemPattern, SideEffect, text},
    pins::{Pin, PinnedItem},
    review::page::Tone,
    store::Suspension,
};

pub(super) const PAGE_SIZE: usize = 50;
const SUMMARY_BYTES: usize = 90;
const PAGES: [(&str, &str); 4] = [
    ("Items", "/catalog"),
    ("Who sees what", "/catalog/matrix"),
    ("View as a caller", "/catalog/view"),
    ("Flows", "/catalog/flows"),
];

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
    let (found, suspensions) = (search(visit)?, visit.suspensions()?);
    let (shown, pager) = Pager::over(visit, ("page", "Items"), &found, PAGE_SIZE)?;
    let usage = visit.usage(shown.iter().map(|pinned| pinned.id.clone()))?;
    let row = |pinned: &&PinnedItem| {
        let (item, pin) = (visit.catalog().item(&pinned.id), latest(pinned));
        let summary = pin.and_then(description).map(|text| text::clip(&text, SUMMARY_BYTES).into_owned());
        [
            Cell::item(&pinned.id).detail(summary),
            Cell::maybe(pin.map(|pin| &pin.version)),
            pin.map(|pin| Cell::class(pin.side_effect)).unwrap_or_default(),
            Cell::maybe(item.ok().map(|item| &item.access.owner)),
            Cell::number(
                usage.iter().filter(|used| used.item == pinned.id).map(|used| used.count).sum::<u64>(),
            ),
            state(visit, &pinned.id, &suspensions),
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
            "No pinned item matches. `pinwall review` pins what upstreams offer.",
        ),
        pager,
        switch: upstream
            .map(|name| Breaker::new(visit, &ItemPattern::Upstream(name.to_owned()), &suspensions))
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
}

/// The items that [`filters`] lets through.
pub(super) fn search(visit: &Visit) -> Result<Vec<&PinnedItem>, ErrorPage> {
    let (upstream, class) = (visit.query().get("upstream"), visit.query().parse::<SideEffect>("class")?);
    let words = visit.query().get("q").unwrap_or_default().to_lowercase();
    let has_words = |pinned: &PinnedItem| {
        let owner = visit.catalog().item(&pinned.id).map_or("", |item| &item.access.owner);
        let about = latest(pinned).and_then(description).unwrap_or_default();
        let text = format!("{} {owner} {about}", pinned.id).to_lowercase();
        words.split_whitespace().take(16).all(|word| text.contains(word))
    };
    let matches = |pinned: &&PinnedItem| {
        upstream.is_none_or(|name| pinned.id.upstream == name)
            && class.is_none_or(|class| latest(pinned).is_some_and(|pin| pin.side_effect == class))
            && (words.is_empty() || has_words(pinned))
    };
    Ok(pinned(visit).filter(matches).collect())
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

pub(super) fn state(visit: &Visit, id: &ItemId, suspensions: &[Suspension]) -> Cell {
    let item = match visit.catalog().item(id) {
        Ok(item) => item,
        Err(Exclusion::Code) => return Cell::tag("code", Tone::Plain),
        Err(Exclusion::Retired) => return Cell::tag("retired", Tone::Plain),
        Err(why) => return Cell::tag("not served", Tone::Danger).detail(why.to_string()),
    };
    if suspensions.iter().any(|suspension| suspension.pattern.matches(id)) {
        return Cell::tag("suspended", Tone::Caution);
    }
    let drift = visit.person.sees_everything().then(|| link("/drift", &[("item", &id.to_string())]));
    let seen = item
        .upstream
        .observations()
        .filter(|(tenant, _)| tenant.is_none() || visit.person.sees_tenant(*tenant));
    match seen.filter_map(|(tenant, _)| is_withheld(item, tenant)).max() {
        Some(true) => Cell::tag("withheld", Tone::Danger).link(drift),
        Some(false) => Cell::tag("drifted", Tone::Caution).link(drift),
        None => Cell::tag("served", Tone::Fresh),
    }
}

/// `None` unless it has drifted on this tenant's connection.
pub(super) fn is_withheld(item: &Item, tenant: Option<&str>) -> Option<bool> {
    item.drift(tenant, &*item.upstream.observed(tenant)?).map(Drift::is_withheld)
}
