//! The console's decisions. The store makes each one and records it in the same transaction.

use http::StatusCode;

use super::{
    Answer, ErrorPage, Visit,
    form::{self, MAX_REASON_CHARS, Notice},
    pages,
    person::Bar,
    response::redirect,
    widgets::item_page,
};
use crate::{
    audit::{Event, Record},
    decisions::{self, Ruling},
    model::words,
    store::{Act, Decider, Decision, Switched, TrustId},
};

words! {
    pub enum Switch {
        Suspend = "suspend",
        Resume = "resume",
    }
}

pub fn approval(visit: &Visit) -> Answer {
    let (approval, flow, _) = visit.approval()?;
    let (id, decision) = (approval.id.to_string(), visit.arrival.form.require("choice")?);
    let item = Some(&approval.origin.item);
    let attempt = Record { approval_id: Some(&id), item, ..Record::new(Event::Decision) };
    let is_own = visit.may_agree(&approval.origin, flow.as_ref());
    let decider = match is_own {
        true => for_themselves(visit),
        false => decider(visit, visit.person.may_decide(&approval.origin, visit.catalog()), attempt)?,
    };
    let store = visit.store();
    let ruling = match decision {
        Decision::Grant => {
            visit.wait(decisions::grant(store, approval.id, decider, visit.arrival.form.parse("trust")?))
        }
        Decision::Deny => visit.wait(decisions::deny(store, approval.id, decider, is_own)),
    };
    answer(visit, ruling?, "approval", &format!("/approvals/{id}"))
}

/// Ending a trust only ever holds more calls, so it needs no reason.
pub fn trust(visit: &Visit) -> Answer {
    let missing = || ErrorPage::missing("No such trust is in force. It may have expired, or been ended.");
    let id: TrustId = visit.arrival.segments().1.parse().map_err(|_| missing())?;
    let decider = visit.person.decider(None);
    let Some(trust) = visit.trust(id)? else {
        // Whose it was is forgotten, so only whoever ended it hears more.
        let history = visit.wait(visit.store().history(id))?;
        let own = history.iter().find(|entry| entry.outcome == Act::TrustEnded && entry.is_by(&decider));
        return done_already(visit, &own.ok_or_else(missing)?.told_to(&decider), "/trust");
    };
    let attempt =
        Record { item: Some(&trust.item), name: Some(&trust.destination), ..Record::new(Event::Decision) };
    require(visit, visit.person.may_end(&trust, visit.catalog()), attempt)?;
    answer(visit, visit.wait(decisions::end_trust(visit.store(), id, decider))?, "trust", "/trust")
}

pub fn call(visit: &Visit) -> Answer {
    let (call, _) = visit.call()?;
    let (id, resolution) = (call.id.to_string(), visit.arrival.form.require("choice")?);
    let item = Some(&call.origin.item);
    let attempt = Record { call_id: Some(&id), item, ..Record::new(Event::Decision) };
    let decider = decider(visit, visit.person.may_decide(&call.origin, visit.catalog()), attempt)?;
    let ruling = visit.wait(decisions::resolve(visit.store(), call.id, resolution, decider))?;
    answer(visit, ruling, "call", &format!("/calls/{id}"))
}

pub fn suspension(visit: &Visit) -> Answer {
    let (pattern, switch) = (pages::named_pattern(visit)?, visit.arrival.form.require("choice")?);
    let (name, seen) = (pattern.to_string(), visit.arrival.form.parse("seen")?);
    let attempt = Record { name: Some(&name), ..Record::new(Event::Decision) };
    let decider = decider(visit, visit.person.may_suspend(&pattern, visit.catalog()), attempt)?;
    let switched = match switch {
        Switch::Suspend => visit.wait(visit.store().suspend(&pattern, decider, seen)),
        Switch::Resume => visit.wait(visit.store().resume(&pattern, decider, seen)),
    };
    let is_served = visit.items().any(|item| pattern.matches(item.id()));
    answer_switch(
        visit,
        switched?,
        &if is_served { item_page(&pattern) } else { pages::suspension_page(&pattern) },
    )
}

pub fn party_suspension(visit: &Visit) -> Answer {
    let (party, switch) = (pages::named_party(visit)?, visit.arrival.form.require("choice")?);
    let name = party.to_string();
    let attempt = Record { name: Some(&name), ..Record::new(Event::Decision) };
    let decider = decider(visit, visit.person.may_suspend_parties(&visit.catalog().config), attempt)?;
    let (store, seen) = (visit.store(), visit.arrival.form.parse("seen")?);
    let switched = match switch {
        Switch::Suspend => visit.wait(store.suspend_party(party.clone(), decider, seen))?.switched,
        Switch::Resume => visit.wait(store.resume_party(party.clone(), decider, seen))?,
    };
    answer_switch(visit, switched, &pages::party_page(&party))
}

fn answer(visit: &Visit, ruling: Ruling, noun: &str, page: &str) -> Answer {
    match ruling {
        Ruling::Made => Ok(redirect(page)),
        Ruling::Repeated(own) => done_already(visit, &own, page),
        Ruling::TooLate { state, decisions } => {
            Err(too_late(&format!("This {noun} is already {state}."), decisions))
        }
        Ruling::OwnRequest => Err(ErrorPage::forbidden("Nobody may approve their own call.")),
        Ruling::NothingToTrust => {
            Err(ErrorPage::field("trust", "the call is not held for its destinations alone"))
        }
        Ruling::Missing => Err(ErrorPage::missing(format!("There is no such {noun} any more."))),
    }
}

fn answer_switch(visit: &Visit, switched: Switched, page: &str) -> Answer {
    let reader = visit.person.decider(None);
    match switched {
        Switched::Done | Switched::ReasonAdded => Ok(redirect(page)),
        Switched::Repeated(own) => done_already(visit, &own.told_to(&reader), page),
        Switched::Overtaken(later) => {
            Err(too_late("Something was decided after your page was shown.", [later.told_to(&reader)]))
        }
        Switched::NotSuspended(last) => {
            Err(too_late("It is not suspended.", last.map(|it| it.told_to(&reader))))
        }
    }
}

/// `own` is what they decided before.
fn done_already(visit: &Visit, own: &str, page: &str) -> Answer {
    let message = format!("{own}\n\nSending it again changed nothing more.");
    let notice = Notice { title: "That is done", message: &message, reason: None, link: (page, "Continue") };
    Ok(notice.page(Some(&visit.person)))
}

/// The signed-in person, who has the right and has given a reason.
fn decider(visit: &Visit, right: Result<(), Bar>, attempt: Record<'_>) -> Result<Decider, ErrorPage> {
    require(visit, right, attempt)?;
    match form::reason(&visit.arrival).filter(|reason| reason.chars().count() <= MAX_REASON_CHARS) {
        None => {
            Err(ErrorPage::field("reason", format!("give one, of at most {MAX_REASON_CHARS} characters")))
        }
        reason => Ok(visit.person.decider(reason)),
    }
}

/// Someone who decides on their own call owes nobody a reason.
fn for_themselves(visit: &Visit) -> Decider {
    visit.person.decider(Some("answered in the console".to_owned()))
}

fn require(visit: &Visit, right: Result<(), Bar>, attempt: Record<'_>) -> Result<(), ErrorPage> {
    let Err(bar) = right else { return Ok(()) };
    visit.record(Record { outcome: Some("not_allowed"), reason: Some(&bar), ..attempt })?;
    Err(ErrorPage::forbidden(bar))
}

/// `decisions` are those that came first.
fn too_late(state: &str, decisions: impl IntoIterator<Item = String>) -> ErrorPage {
    let message =
        decisions.into_iter().fold(state.to_owned(), |all, decision| format!("{all}\n\n{decision}"));
    ErrorPage::new(StatusCode::CONFLICT, "Nothing was changed", message)
}
