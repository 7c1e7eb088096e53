//! Groups and callers against items: who is offered which version, and who has used it.

use std::collections::HashSet;

use askama::Template;

use super::catalog;
use crate::{
    config::Caller,
    console::{
        Answer, Visit,
        reach::Reach,
        request::link,
        widgets::{Cell, Filters, Pager, Tabs},
    },
    model::{ItemId, text},
};

const CALLERS_SHOWN: usize = 12;

#[derive(Template)]
#[template(path = "matrix.htm")]
struct Matrix {
    tabs: Tabs,
    filters: Filters,
    callers: Vec<Cell>,
    rows: Vec<(Cell, Vec<Mark>)>,
    across: Pager,
    down: Pager,
}

struct Column<'a> {
    name: &'a str,
    entry: &'a Caller,
    is_group: bool,
}

struct Mark {
    is_narrowed: bool,
    /// The version, or why there is none.
    offer: Result<String, String>,
    /// Set if it is listed, but its calls would be refused: the state, and its cause.
    refused: Option<(Cell, String)>,
    has_called: bool,
}

pub fn matrix(visit: &Visit) -> Answer {
    let (wanted, reach) =
        (text::lower_name(visit.query().get("caller").unwrap_or_default()), Reach::new(visit)?);
    let members = visit.groups();
    let groups = members.iter().map(|(name, member)| Column { name, entry: member, is_group: true });
    let callers = visit.callers().into_iter().map(|(name, entry)| Column { name, entry, is_group: false });
    let callers: Vec<_> =
        groups.chain(callers).filter(|column| text::lower_name(column.name).contains(&wanted)).collect();
    let items = Vec::from_iter(catalog::search(visit, &reach)?.into_iter().map(|(pinned, _)| pinned));
    let (callers, across) = Pager::over(
        visit,
        ("across", if members.is_empty() { "Callers" } else { "Groups and callers" }),
        &callers,
        CALLERS_SHOWN,
    )?;
    let (items, down) = Pager::over(visit, ("page", "Items"), &items, catalog::PAGE_SIZE)?;
    let usage = visit.usage(items.iter().map(|pinned| pinned.id.clone()))?;
    let mut people =
        visit.wait(visit.store().person_usage(Some(items.iter().map(|it| it.id.clone()).collect())))?;
    people.retain(|used| visit.person.sees_tenant(Some(&used.person.tenant)));
    let by_groups =
        people.iter().flat_map(|used| used.person.groups.iter().map(|group| (&used.item, &**group, true)));
    let called: HashSet<_> =
        usage.iter().map(|used| (&used.item, &*used.caller, false)).chain(by_groups).collect();
    let marks = |id: &ItemId| {
        let mark = |&Column { name, entry, is_group }: &Column<'_>| {
            let offer = visit.catalog().best_offer(id, entry);
            let state = offer.as_ref().ok().map(|it| reach.of_entry(it, (!is_group).then_some(name), entry));
            Mark {
                refused: state
                    .filter(|it| !it.is_served())
                    .map(|it| (it.tag(), it.cause().unwrap_or_default())),
                is_narrowed: offer
                    .as_ref()
                    .is_ok_and(|offer| offer.narrowings(&entry.grants).next().is_some()),
                offer: offer.map(|offer| offer.pin().version.to_string()).map_err(|why| why.to_string()),
                has_called: called.contains(&(id, name, is_group)),
            }
        };
        callers.iter().map(mark).collect()
    };
    let heading = |&Column { name, is_group, .. }: &Column<'_>| {
        let view = link("/catalog/view", &[(if is_group { "groups" } else { "caller" }, name)]);
        Cell::code(name).link(view).detail(is_group.then(|| "group".to_owned()))
    };
    let page = Matrix {
        tabs: catalog::tabs("/catalog/matrix"),
        filters: catalog::filters(visit).text("caller", "Groups and callers", "part of a name"),
        callers: callers.iter().map(heading).collect(),
        rows: items.iter().map(|pinned| (Cell::item(&pinned.id), marks(&pinned.id))).collect(),
        across,
        down,
    };
    visit.show("/catalog", "Who sees what", &page)
}
