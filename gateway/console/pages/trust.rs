//! Destinations that someone has trusted for one person and tool, for a time.

use askama::Template;

use crate::{
    console::{Answer, Visit, listing::Older, widgets::Cell},
    store::Trust,
};

#[derive(Template)]
#[template(path = "trust.htm")]
struct TrustPage<'a> {
    is_reader: bool,
    rows: Vec<Row<'a>>,
    older: Older,
    shown_to: String,
}

struct Row<'a> {
    trust: &'a Trust,
    destination: Cell,
    trusted_by: Cell,
    expires: Cell,
    may_end: bool,
}

pub fn trust(visit: &Visit) -> Answer {
    let (person, is_reader) = (&visit.person, visit.person.is_reader());
    // Someone who is no reader has their own, in whatever tenant.
    let (tenants, subject) =
        if is_reader { (person.tenants(), None) } else { (vec![None], Some(&person.name)) };
    let list = |window| visit.store().trusts(subject.cloned(), window);
    let (trusts, older) = visit.page_of("before", tenants, list, |it: &Trust| it.id.into())?;
    let rows = trusts.iter().filter(|trust| is_reader || person.owns(trust)).map(|trust| Row {
        trust,
        destination: Cell::verbatim(&trust.destination),
        trusted_by: Cell::person(Some(&trust.trusted_by), trust.trusted_by_name.as_deref()),
        expires: Cell::time(trust.expires),
        may_end: person.may_end(trust, visit.catalog()).is_ok(),
    });
    let page = TrustPage { is_reader, rows: rows.collect(), older, shown_to: person.tag() };
    visit.show("/approvals", "Trusted destinations", &page)
}
