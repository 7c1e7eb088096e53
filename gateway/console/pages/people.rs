//! The people who have called, and cutting one of them or a caller off.

use askama::Template;

use super::suspension::{self, Control};
use crate::{
    console::{
        Answer, ErrorPage, Visit,
        request::link,
        widgets::{Cell, Filters, Pager, Table},
    },
    decisions::suspending,
    model::{Party, text},
    review::page::Tone,
    store::{KnownPerson, PartySuspension},
};

const PAGE_SIZE: usize = 50;
const ACCESS: &str = "/people/access";

#[derive(Template)]
#[template(path = "people.htm")]
struct People {
    filters: Filters,
    people: Table,
    pager: Pager,
    /// For those who see every tenant.
    suspended: Option<Table>,
}

#[derive(Template)]
#[template(path = "party.htm")]
struct PartyPage<'a> {
    party: &'a Party,
    state: Cell,
    /// The other names under which they are suspended, each with its page.
    others: Vec<(String, String)>,
    people: Option<Table>,
    records: String,
    control: Control,
}

pub fn people(visit: &Visit) -> Answer {
    let (mut people, suspensions) = (known(visit)?, visit.wait(visit.store().party_suspensions())?);
    if let Some(wanted) = visit.query().typed("name").map(text::lower_name) {
        people.retain(|it| {
            [it.shown_as(), &it.subject].iter().any(|name| text::lower_name(name).contains(&wanted))
        });
    }
    if let Some(group) = visit.query().typed("group") {
        people.retain(|person| person.groups.iter().any(|own| own == group));
    }
    let (shown, pager) = Pager::over(visit, ("page", "People"), &people, PAGE_SIZE)?;
    let mut suspended = Vec::new();
    for PartySuspension { who, .. } in suspensions.iter().filter(|_| visit.person.sees_everything()) {
        let party = &who.party;
        let name = || Cell::text(party.name()).link(party_page(party)).detail(party.kind().to_owned());
        suspended.extend(suspension::rows(visit, party, name)?);
    }
    let suspended = || Table::new(["Who", "By", "Since", "Reason"], suspended, "Nobody is suspended.");
    let page = People {
        filters: Filters::new(visit, "Search")
            .text("name", "Name or subject", "part of one")
            .choice(("group", "Group", "any"), visit.groups().keys()),
        people: table(shown, &suspensions),
        pager,
        suspended: visit.person.sees_everything().then(suspended),
    };
    visit.show("/people", "People", &page)
}

pub fn party(visit: &Visit) -> Answer {
    visit.require_everything()?;
    let (party, suspensions) = (named_party(visit)?, visit.wait(visit.store().party_suspensions())?);
    let people = match &party {
        Party::Person(_) => {
            let is_meant = |it: &KnownPerson| party.is_person(&it.subject, &it.names);
            Some(Vec::from_iter(known(visit)?.into_iter().filter(is_meant)))
        }
        Party::Caller(_) => None,
    };
    let right = visit.person.may_suspend_parties(&visit.catalog().config);
    let control = Control::new(visit, &party, party_page(&party), right)?;
    let others = visit.wait(suspending::other_names(&party, visit.store()))?;
    let is_suspended = control.is_suspended() || !others.is_empty();
    let page = PartyPage {
        party: &party,
        state: if is_suspended { Cell::tag("suspended", Tone::Danger) } else { Cell::default() },
        others: others.iter().map(|other| (other.name().to_owned(), party_page(other))).collect(),
        people: people.as_ref().map(|people| table(people, &suspensions)),
        records: link("/audit", &[(if people.is_some() { "subject" } else { "caller" }, party.name())]),
        control,
    };
    visit.show("/people", party.name(), &page)
}

/// The one that the query names.
pub fn named_party(visit: &Visit) -> Result<Party, ErrorPage> {
    let typed = |field| visit.query().typed(field).map(str::to_owned);
    match (typed("person"), typed("caller")) {
        (Some(name), None) => Ok(Party::Person(name)),
        (None, Some(name)) => Ok(Party::Caller(name)),
        _ => Err(ErrorPage::field("person", "name a person or a caller, and not both")),
    }
}

pub fn party_page(party: &Party) -> String {
    link(ACCESS, &[(party.kind(), party.name())])
}

fn known(visit: &Visit) -> Result<Vec<KnownPerson>, ErrorPage> {
    let mut people = visit.wait(visit.store().people())?;
    people.retain(|person| visit.person.sees_tenant(Some(&person.tenant)));
    Ok(people)
}

fn suspension_of<'s>(
    person: &KnownPerson,
    suspensions: &'s [PartySuspension],
) -> Option<&'s PartySuspension> {
    suspensions.iter().find(|it| it.who.covers("", Some(&person.subject), &person.names))
}

fn table(people: &[KnownPerson], suspensions: &[PartySuspension]) -> Table {
    let row = |person: &KnownPerson| {
        let page = link(ACCESS, &[("person", person.shown_as())]);
        let groups = person.groups.join(",");
        let view = link("/catalog/view", &[("groups", &groups), ("tenant", &person.tenant)]);
        [
            Cell::person(Some(&person.subject), person.name.as_deref()).link(page),
            Cell::list(&person.groups, "none").link((!groups.is_empty()).then_some(view)),
            Cell::text(&person.tenant).detail(format!("through {}", person.issuer)),
            Cell::time(person.last_call),
            suspension_of(person, suspensions)
                .map(|_| Cell::tag("suspended", Tone::Danger))
                .unwrap_or_default(),
        ]
    };
    Table::new(
        ["Person", "Groups", "Tenant", "Last call", "State"],
        people.iter().map(row),
        "No call of such a person is on record.",
    )
}
