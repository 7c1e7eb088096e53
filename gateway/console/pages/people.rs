//! The people who have called, and cutting one of them or a caller off.

use askama::Template;

use crate::{
    console::{
        Answer, ErrorPage, Visit,
        decide::Switch,
        request::link,
        widgets::{Cell, Filters, Pager, Prompt, Table, utc},
    },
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
    story: Option<String>,
    people: Option<Table>,
    records: String,
    prompt: Prompt,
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
    let suspension = |PartySuspension { who, by, reason, since }: &PartySuspension| {
        let name =
            Cell::text(who.party.name()).link(party_page(&who.party)).detail(who.party.kind().to_owned());
        [name, Cell::text(by), Cell::time(*since), Cell::maybe(reason.as_ref())]
    };
    let suspended = || {
        Table::new(
            ["Who", "By", "Since", "Reason"],
            suspensions.iter().map(suspension),
            "Nobody is suspended.",
        )
    };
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
    let under_another_name =
        || people.iter().flatten().find_map(|person| suspension_of(person, &suspensions));
    let suspension = suspensions.iter().find(|it| it.is_of(&party)).or_else(under_another_name);
    let (state, choice, target) = match suspension {
        Some(it) => (
            Cell::tag("suspended", Tone::Danger),
            (Switch::Resume.as_str(), "Resume", Tone::Fresh),
            &it.who.party,
        ),
        None => (Cell::default(), (Switch::Suspend.as_str(), "Suspend", Tone::Danger), &party),
    };
    let story = |PartySuspension { by, reason, since, .. }: &PartySuspension| {
        format!(
            "Suspended by {by} at {}: {}",
            utc(*since),
            reason.as_deref().unwrap_or("no reason was given")
        )
    };
    let page = PartyPage {
        party: &party,
        state,
        story: suspension.map(story),
        people: people.as_ref().map(|people| table(people, &suspensions)),
        records: link("/audit", &[(if people.is_some() { "subject" } else { "caller" }, party.name())]),
        prompt: Prompt::new(
            party_page(target),
            visit.person.may_suspend_parties(&visit.catalog().config),
            &[choice],
        ),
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
