//! The console's decisions. The store makes each one and records it in the same transaction.

use http::StatusCode;

use super::{Answer, ErrorPage, Visit, pages, person::Bar, response::redirect, widgets::item_page};
use crate::{
    audit::{Event, Record},
    model::{ItemPattern, words},
    store::{Decider, Decision, DecisionError, GrantError, ResolutionError},
};

/// In characters, as the form counts them.
pub const MAX_REASON_BYTES: usize = 500;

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
    let decided = match decision {
        Decision::Grant => {
            visit.wait(store.grant(approval.id, decider, visit.arrival.form.parse("trust")?))?
        }
        Decision::Deny if is_own => Ok(visit.wait(store.decline(approval.id, decider))?),
        Decision::Deny => {
            visit.wait(store.decide(approval.id, decision, decider))?.map_err(GrantError::Decision)
        }
    };
    match decided {
        Ok(()) | Err(GrantError::Decision(DecisionError::NoSuchApproval)) => {
            Ok(redirect(&format!("/approvals/{id}")))
        }
        Err(GrantError::Decision(DecisionError::OwnRequest)) => {
            Err(ErrorPage::forbidden("Nobody may approve their own call."))
        }
        Err(GrantError::Decision(DecisionError::Closed(state))) => {
            Err(too_late(format!("This approval is already {state}.")))
        }
        Err(GrantError::NothingToTrust) => {
            Err(ErrorPage::field("trust", "the call is not held for its destinations alone"))
        }
    }
}

/// Ending a trust only ever holds more calls, so it needs no reason.
pub fn trust(visit: &Visit) -> Answer {
    let trust = visit.trust()?;
    let attempt =
        Record { item: Some(&trust.item), name: Some(&trust.destination), ..Record::new(Event::Decision) };
    require(visit, visit.person.may_end(&trust, visit.catalog()), attempt)?;
    visit.wait(visit.store().end_trust(trust.id, visit.person.decider(None)))?;
    Ok(redirect("/trust"))
}

pub fn call(visit: &Visit) -> Answer {
    let (call, _) = visit.call()?;
    let (id, resolution) = (call.id.to_string(), visit.arrival.form.require("choice")?);
    let item = Some(&call.origin.item);
    let attempt = Record { call_id: Some(&id), item, ..Record::new(Event::Decision) };
    let decider = decider(visit, visit.person.may_decide(&call.origin, visit.catalog()), attempt)?;
    match visit.wait(visit.store().resolve(call.id, resolution, decider))? {
        Ok(()) | Err(ResolutionError::NoSuchCall) => Ok(redirect(&format!("/calls/{id}"))),
        Err(ResolutionError::NotUnknown(state)) => Err(too_late(format!("This call is already {state}."))),
    }
}

pub fn suspension(visit: &Visit) -> Answer {
    let (pattern, switch): (ItemPattern, _) =
        (visit.query().require("item")?, visit.arrival.form.require("choice")?);
    let exists = match switch {
        Switch::Suspend => visit.items().any(|item| pattern.matches(item.id())),
        Switch::Resume => visit.suspensions()?.iter().any(|suspension| suspension.pattern == pattern),
    };
    if !exists {
        let state = if switch == Switch::Suspend { "served" } else { "suspended" };
        return Err(ErrorPage::missing(format!("{pattern} is not {state}.")));
    }
    let name = pattern.to_string();
    let attempt = Record { name: Some(&name), ..Record::new(Event::Decision) };
    let decider = decider(visit, visit.person.may_suspend(&pattern, visit.catalog()), attempt)?;
    match switch {
        Switch::Suspend => visit.wait(visit.store().suspend(&pattern, decider))?,
        Switch::Resume => visit.wait(visit.store().resume(&pattern, decider))?,
    };
    Ok(redirect(&item_page(&pattern)))
}

pub fn party_suspension(visit: &Visit) -> Answer {
    let (party, switch) = (pages::named_party(visit)?, visit.arrival.form.require("choice")?);
    let name = party.to_string();
    let attempt = Record { name: Some(&name), ..Record::new(Event::Decision) };
    let decider = decider(visit, visit.person.may_suspend_parties(&visit.catalog().config), attempt)?;
    match switch {
        Switch::Suspend => _ = visit.wait(visit.store().suspend_party(party.clone(), decider))?,
        Switch::Resume => _ = visit.wait(visit.store().resume_party(party.clone(), decider))?,
    }
    Ok(redirect(&pages::party_page(&party)))
}

/// The signed-in person, who has the right and has given a reason.
fn decider(visit: &Visit, right: Result<(), Bar>, attempt: Record<'_>) -> Result<Decider, ErrorPage> {
    require(visit, right, attempt)?;
    let reason = visit.arrival.form.typed("reason").map(|reason| reason.replace("\r\n", "\n"));
    match reason.filter(|reason| reason.chars().count() <= MAX_REASON_BYTES) {
        None => {
            Err(ErrorPage::field("reason", format!("give one, of at most {MAX_REASON_BYTES} characters")))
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

fn too_late(message: String) -> ErrorPage {
    ErrorPage::new(StatusCode::CONFLICT, "Nothing was changed", message)
}
