//! One item: what a model reads, its versions and its policy, who can see it and who calls it.

use std::collections::BTreeMap;

use askama::Template;
use semver::Version;

use super::{catalog, suspension::Breaker};
use crate::{
    catalog::{Item, Offer},
    config::{Approval, Caller, Rate},
    console::{
        Answer, ErrorPage, Visit,
        reach::{Reach, State},
        request::link,
        widgets::{Cell, Facts, Pager, Table},
    },
    model::{ItemId, ItemKind, ItemPattern, text},
    pins::Pin,
    review::page::{Card, Tone},
    store::Usage,
};

#[derive(Template)]
#[template(path = "item.htm")]
struct Page<'a> {
    id: String,
    state: Cell,
    records: String,
    facts: Facts,
    /// The one that is shown in full.
    version: &'a Version,
    is_retired: bool,
    served: Card,
    versions: Table,
    callers: Table,
    pager: Pager,
    switch: Option<Breaker>,
}

pub fn item(visit: &Visit) -> Answer {
    let id: ItemId = visit.query().require("id")?;
    let pinned = catalog::pinned(visit).find(|pinned| pinned.id == id);
    let (pinned, pin) = (pinned.zip(pinned.and_then(catalog::latest)))
        .ok_or_else(|| ErrorPage::missing(format!("{id} is not pinned.")))?;
    let (item, reach) = (visit.catalog().item(&id).ok(), Reach::new(visit)?);
    let read = match visit.query().parse::<Version>("version")? {
        None => pin,
        Some(version) => (pinned.versions.iter().find(|pin| pin.version == version))
            .ok_or_else(|| ErrorPage::missing(format!("{id} has no version {version}.")))?,
    };
    let (definition, newest) = (read.definition.unpacked(), pin.definition.unpacked());
    let prefix = catalog::prefix(visit, pinned).unwrap_or_default();
    let callers = callers(visit, &reach, item, &visit.usage([id.clone()])?);
    let (shown, pager) = Pager::over(visit, ("page", "Callers"), &callers, catalog::PAGE_SIZE)?;
    let name = catalog::served_name(visit, pinned, read).map(Cell::code).unwrap_or_default();
    let own = [
        (if read.retired.is_some() { "Was served as" } else { "Served as" }, name),
        ("Class", Cell::class(pin.side_effect)),
        ("Reviewer", Cell::text(&read.sign_off.reviewer)),
    ];
    let page = Page {
        id: id.to_string(),
        state: reach.cell(&id, &reach.of_item(&id)),
        records: link("/audit", &[("item", &id.to_string())]),
        facts: Facts::new(own.into_iter().chain(item.into_iter().flat_map(|item| policy(visit, item)))),
        version: &read.version,
        is_retired: read.retired.is_some(),
        served: match id.kind {
            ItemKind::Code => Card::code(&definition),
            _ => Card::served(&read.contract_for(&definition).served(prefix, pin.contract_for(&newest))),
        },
        versions: Table::new(
            ["Version", "Class", "Reviewer", "Terms", "Pin"],
            pinned.versions.iter().rev().map(|pin| version(visit, &id, pin)),
            "",
        ),
        callers: Table::new(
            ["Caller", "Can call it", "Calls", "Last call"],
            shown.iter().map(Audience::row),
            "No caller is declared, and none has called it.",
        ),
        pager,
        switch: item
            .map(|_| Breaker::new(visit, &ItemPattern::Item(id.clone()), &reach.suspensions))
            .transpose()?,
    };
    visit.show("/catalog", &page.id, &page)
}

fn policy(visit: &Visit, item: &Item) -> [(&'static str, Cell); 9] {
    let access = &item.access;
    let team = visit.catalog().config.policies.teams.get(&access.owner);
    let tenants = access.tenants.iter().flatten().filter(|tenant| visit.person.sees_tenant(Some(tenant)));
    let budgets = item.budgets.iter().filter(|budget| !budget.is_rate);
    let budgets = budgets.map(|budget| format!("{budget}, by {}", budget.by).replace('`', ""));
    let approval = match &access.approval {
        Approval::Never => Cell::faint("never"),
        Approval::Always => Cell::text("always"),
        Approval::When(schema) => Cell::text("when the arguments match").detail(schema.to_string()),
    };
    [
        (
            "Owner",
            Cell::text(&access.owner).detail(team.filter(|it| it.retired).map(|_| "retired".to_owned())),
        ),
        ("On call", Cell::maybe(team.map(|team| &team.on_call))),
        ("Scopes", Cell::list(&access.scopes, "none needed")),
        ("Tenants", Cell::list(tenants, if access.tenants.is_some() { "none" } else { "all" })),
        ("Classification", Cell::text(access.classification)),
        ("Rate", Cell::maybe(access.rate.map(rate))),
        ("Budgets", Cell::list(budgets, "none")),
        ("Approval", approval),
        ("Approvers", Cell::list(&access.approvers, "operators only")),
    ]
}

fn rate(Rate { count, period }: Rate) -> String {
    let unit = match period.as_millis() {
        1000 => "second",
        60_000 => "minute",
        3_600_000 => "hour",
        86_400_000 => "day",
        _ => return format!("{count} per {period:?}"),
    };
    format!("{count} per {unit}")
}

fn version(visit: &Visit, id: &ItemId, pin: &Pin) -> [Cell; 5] {
    let (review, terms) = (&pin.sign_off, pin.terms.to_json());
    let accepted = review.accepted.iter().map(|finding| format!("accepted {}", finding.rule));
    let callers = visit.callers();
    let is_seen = |name: &&String| visit.person.sees_everything() || callers.contains_key(name.as_str());
    let broken = review.broken_callers.iter().filter(is_seen).map(|caller| format!("broke {caller}"));
    let remarks: Vec<_> = [review.date.to_string()]
        .into_iter()
        .chain(review.reference.clone())
        .chain(accepted)
        .chain(broken)
        .collect();
    let has_terms = terms.as_object().is_some_and(|terms| !terms.is_empty());
    [
        Cell::text(&pin.version)
            .link(link("/catalog/item", &[("id", &id.to_string()), ("version", &pin.version.to_string())]))
            .detail(pin.retired.as_ref().map(|it| format!("retired by {}, {}", it.by, it.date))),
        Cell::class(pin.side_effect),
        Cell::text(&review.reviewer).detail(remarks.join(" · ")),
        if has_terms { Cell::code(text::clip(&terms.to_string(), 400)) } else { Cell::faint("none") },
        Cell::code(pin.hash.short()).link(link("/audit", &[("pin", &pin.hash.to_string())])),
    ]
}

/// A caller that is declared or has called, or a group that sees the item.
#[derive(Default)]
struct Audience {
    name: String,
    is_group: bool,
    /// The version that it gets, or why it gets none. `None` if it is known only by its tokens.
    gets: Option<Result<(String, State), String>>,
    calls: u64,
    last: Option<jiff::Timestamp>,
}

/// Those that call it most come first, and then those that could.
fn callers(visit: &Visit, reach: &Reach, item: Option<&Item>, usage: &[Usage]) -> Vec<Audience> {
    let gets = |offer: Offer, name: Option<&str>, entry: &Caller| {
        (offer.pin().version.to_string(), reach.of_entry(&offer, name, entry))
    };
    let mut callers = BTreeMap::<&str, Audience>::new();
    for (name, caller) in visit.callers() {
        let offer = item
            .ok_or_else(|| "it is not served".to_owned())
            .and_then(|item| visit.catalog().best_offer(item.id(), caller).map_err(|why| why.to_string()));
        callers.entry(name).or_default().gets = Some(offer.map(|offer| gets(offer, Some(name), caller)));
    }
    for used in usage {
        let caller = callers.entry(&used.caller).or_default();
        (caller.calls, caller.last) = (caller.calls + used.count, caller.last.max(Some(used.last)));
    }
    let mut callers: Vec<_> =
        callers.into_iter().map(|(name, it)| Audience { name: name.into(), ..it }).collect();
    for (name, member) in visit.groups() {
        let Some(offer) = item.and_then(|item| visit.catalog().best_offer(item.id(), &member).ok()) else {
            continue;
        };
        let gets = Some(Ok(gets(offer, None, &member)));
        callers.push(Audience { name: name.into(), is_group: true, gets, ..Audience::default() });
    }
    callers.sort_by_key(|it| (std::cmp::Reverse(it.calls), !matches!(it.gets, Some(Ok(_)))));
    callers
}

impl Audience {
    fn row(&self) -> [Cell; 4] {
        let gets = match &self.gets {
            Some(Ok((version, state))) if state.is_served() => Cell::tag(version, Tone::Fresh),
            Some(Ok((version, state))) => state.tag().detail(format!("lists {version}")),
            Some(Err(why)) => Cell::tag("no", Tone::Plain).detail(why.clone()),
            None => Cell::faint("as its token allows"),
        };
        let field = if self.is_group { "groups" } else { "caller" };
        let view = self.gets.is_some().then(|| link("/catalog/view", &[(field, &self.name)]));
        [
            Cell::code(&self.name).link(view).detail(self.is_group.then(|| "group".to_owned())),
            gets,
            if self.is_group { Cell::default() } else { Cell::number(self.calls) },
            self.last.map(Cell::time).unwrap_or_default(),
        ]
    }
}
