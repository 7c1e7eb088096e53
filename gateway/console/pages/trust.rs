//! Destinations that someone has trusted for one person and tool, for a time.

use askama::Template;

use crate::{
    console::{
        Answer, Visit,
        widgets::{Cell, Pager},
    },
    store::Trust,
};

const MAX_LISTED: usize = 5000;
const PAGE_SIZE: usize = 50;

#[derive(Template)]
#[template(path = "trust.htm")]
struct TrustPage<'a> {
    is_reader: bool,
    rows: Vec<Row<'a>>,
    pager: Pager,
}

struct Row<'a> {
    trust: &'a Trust,
    expires: Cell,
    may_end: bool,
}

pub fn trust(visit: &Visit) -> Answer {
    let trusts = visit.trusts(MAX_LISTED)?;
    let (trusts, pager) = Pager::over(visit, ("page", "Destinations"), &trusts, PAGE_SIZE)?;
    let rows = trusts.iter().map(|trust| Row {
        trust,
        expires: Cell::time(trust.expires),
        may_end: visit.person.may_end(trust, visit.catalog()).is_ok(),
    });
    let page = TrustPage { is_reader: visit.person.is_reader(), rows: rows.collect(), pager };
    visit.show("/approvals", "Trusted destinations", &page)
}
