//! Callers against items: who is offered which version, and who has used it.

use std::collections::HashSet;

use askama::Template;

use super::catalog;
use crate::{
    config::Caller,
    console::{
        Answer, Visit,
        request::link,
        widgets::{Cell, Filters, Pager, Tabs},
    },
    model::ItemId,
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

struct Mark {
    /// The version, or why there is none.
    offer: Result<String, String>,
    has_called: bool,
}

pub fn matrix(visit: &Visit) -> Answer {
    let wanted = visit.query().typed("caller").unwrap_or_default();
    let callers: Vec<_> = visit.callers().into_iter().filter(|(name, _)| name.contains(wanted)).collect();
    let items = catalog::search(visit)?;
    let (callers, across) = Pager::over(visit, ("across", "Callers"), &callers, CALLERS_SHOWN)?;
    let (items, down) = Pager::over(visit, ("page", "Items"), &items, catalog::PAGE_SIZE)?;
    let usage = visit.usage(items.iter().map(|pinned| pinned.id.clone()))?;
    let called: HashSet<_> = usage.iter().map(|used| (&used.item, &*used.caller)).collect();
    let marks = |id: &ItemId| {
        let mark = |&(name, caller): &(&str, &Caller)| Mark {
            offer: (visit.catalog().best_offer(id, caller))
                .map(|offer| offer.pin().version.to_string())
                .map_err(|why| why.to_string()),
            has_called: called.contains(&(id, name)),
        };
        callers.iter().map(mark).collect()
    };
    let heading = |&(name, _): &(&str, _)| Cell::code(name).link(link("/catalog/view", &[("caller", name)]));
    let page = Matrix {
        tabs: catalog::tabs("/catalog/matrix"),
        filters: catalog::filters(visit).text("caller", "Callers", "part of a name"),
        callers: callers.iter().map(heading).collect(),
        rows: items.iter().map(|pinned| (Cell::item(&pinned.id), marks(&pinned.id))).collect(),
        across,
        down,
    };
    visit.show("/catalog", "Who sees what", &page)
}
