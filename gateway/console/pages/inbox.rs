//! Everything that waits for a decision or is in force, and what is closed.

use askama::Template;

use super::suspension::{self, suspension_page};
use crate::{
    console::{
        Answer, ErrorPage, Visit,
        listing::Older,
        widgets::{Cell, Table},
    },
    decisions::{self, Suspended},
    review::page::Tone,
    store::{Approval, ApprovalState, Call, CallState, Origin, Stage, Suspension},
};

#[derive(Template)]
#[template(path = "inbox.htm")]
struct Inbox {
    waiting: (Table, Older),
    unknown: (Table, Older),
    granted: (Table, Older),
    suspended: Table,
    closed: (Table, Older),
    has_flow: bool,
}

/// An approval, with the cells that its row begins with.
type Listed = (Approval, [Cell; 3]);

pub fn inbox(visit: &Visit) -> Answer {
    let page = Inbox {
        waiting: waiting(visit)?,
        unknown: unknown(visit)?,
        granted: granted(visit)?,
        suspended: suspended(visit)?,
        closed: closed(visit)?,
        has_flow: visit.catalog().config.policies.flow.is_some(),
    };
    visit.show("/approvals", "Approvals", &page)
}

fn waiting(visit: &Visit) -> Result<(Table, Older), ErrorPage> {
    let (listed, older) = approvals(visit, "waiting", Stage::Waiting)?;
    let suspended = visit.wait(Suspended::read(visit.store()))?;
    let row = |(approval, [tool, arguments, asker]): Listed| {
        let open = open(visit, format!("/approvals/{}", approval.id), &approval.origin, "Review");
        [tool, arguments, asker, Cell::time(approval.opened), expiry(visit, &suspended, &approval), open]
    };
    let columns = ["Tool", "Arguments", "Asked by", "Asked", "Expires", ""];
    Ok((Table::new(columns, listed.into_iter().map(row), older.none("No call waits for approval.")), older))
}

fn granted(visit: &Visit) -> Result<(Table, Older), ErrorPage> {
    let (listed, older) = approvals(visit, "granted", Stage::Granted)?;
    let suspended = visit.wait(Suspended::read(visit.store()))?;
    let row = |(approval, [tool, arguments, asker]): Listed| {
        let open = Cell::styled("View", "button plain").link(format!("/approvals/{}", approval.id));
        [tool, arguments, asker, decider(&approval), expiry(visit, &suspended, &approval), open]
    };
    let columns = ["Tool", "Arguments", "Asked by", "Granted by", "Expires", ""];
    Ok((Table::new(columns, listed.into_iter().map(row), older.none("No grant waits to be used.")), older))
}

fn closed(visit: &Visit) -> Result<(Table, Older), ErrorPage> {
    let (listed, older) = approvals(visit, "closed", Stage::Closed)?;
    let row = |(approval, [tool, arguments, asker]): Listed| {
        [
            tool,
            arguments,
            asker,
            decider(&approval),
            Cell::time(approval.opened),
            approval_state(approval.state),
        ]
    };
    let columns = ["Tool", "Arguments", "Asked by", "Decided by", "Asked", "State"];
    Ok((Table::new(columns, listed.into_iter().map(row), older.none("None yet.")), older))
}

fn unknown(visit: &Visit) -> Result<(Table, Older), ErrorPage> {
    let list = |window| visit.store().unknown_calls(window);
    let (calls, older) = visit.page_of("unknown", visit.person.tenants(), list, |it: &Call| it.id.into())?;
    let summaries = visit.wait(decisions::summarize_calls(visit.store(), &calls));
    let row = |(Call { id, origin, started, key, .. }, summary): (&Call, Vec<String>)| {
        let href = format!("/calls/{id}");
        let [tool, arguments, asker] = beginning(&href, id.to_string(), origin, &summary);
        let key = key.as_deref().map(Cell::verbatim).unwrap_or_default();
        [tool, arguments, asker, key, Cell::time(*started), open(visit, href, origin, "Resolve")]
    };
    let (columns, rows) =
        (["Tool", "Arguments", "Called by", "Key", "Sent", ""], calls.iter().zip(summaries).map(row));
    Ok((Table::new(columns, rows, older.none("Every call's outcome is known.")), older))
}

fn suspended(visit: &Visit) -> Result<Table, ErrorPage> {
    let mut rows = Vec::new();
    for Suspension { pattern, .. } in visit.suspensions()? {
        rows.extend(suspension::rows(visit, &pattern, || {
            Cell::code(&pattern).link(suspension_page(&pattern))
        })?);
    }
    let none = "No item or upstream is suspended. Its page in the catalog suspends it.";
    Ok(Table::new(["Item", "By", "Since", "Reason"], rows, none))
}

fn approvals(visit: &Visit, field: &str, stage: Stage) -> Result<(Vec<Listed>, Older), ErrorPage> {
    let list = |window| visit.store().approvals_at(stage, window);
    let (approvals, older) =
        visit.page_of(field, visit.person.tenants(), list, |it: &Approval| it.id.into())?;
    let summaries = visit.wait(decisions::summarize_approvals(visit.store(), &approvals));
    let listed = approvals.into_iter().zip(summaries).map(|(approval, summary)| {
        let id = approval.id.to_string();
        let cells = beginning(&format!("/approvals/{id}"), id, &approval.origin, &summary);
        (approval, cells)
    });
    Ok((listed.collect(), older))
}

fn beginning(href: &str, id: String, origin: &Origin, summary: &[String]) -> [Cell; 3] {
    [
        Cell::code(&origin.item).link(href.to_owned()).detail(id),
        Cell::verbatim(&summary.join("\n")),
        asker(origin),
    ]
}

fn open(visit: &Visit, href: String, origin: &Origin, verb: &str) -> Cell {
    match visit.person.may_decide(origin, visit.catalog()) {
        Ok(()) => Cell::styled(verb, "button").link(href),
        Err(_) => Cell::styled("View", "button plain").link(href),
    }
}

fn expiry(visit: &Visit, suspended: &Suspended, approval: &Approval) -> Cell {
    let obstacles = suspended.obstacles(visit.catalog(), &approval.origin, true);
    Cell::time(approval.expires).detail((!obstacles.is_empty()).then(|| "cannot run now".to_owned()))
}

pub(super) fn decider(approval: &Approval) -> Cell {
    Cell::maybe(approval.decider()).detail(approval.reason.clone())
}

pub(super) fn approval_state(state: ApprovalState) -> Cell {
    let tone = match state {
        ApprovalState::Pending => Tone::Caution,
        ApprovalState::Granted | ApprovalState::Spent => Tone::Fresh,
        ApprovalState::Denied => Tone::Danger,
        ApprovalState::Withdrawn | ApprovalState::Expired => Tone::Plain,
    };
    Cell::tag(state, tone)
}

pub(super) fn call_state(state: CallState) -> Cell {
    let tone = match state {
        CallState::Unknown => Tone::Danger,
        CallState::Running => Tone::Caution,
        CallState::Done => Tone::Fresh,
        CallState::NotDone | CallState::Unsent => Tone::Plain,
    };
    Cell::tag(state, tone)
}

fn asker(origin: &Origin) -> Cell {
    let person = origin.person.as_deref().or(origin.subject.as_deref());
    Cell::text(&origin.caller).detail(behalf(person, origin.tenant.as_deref()))
}

/// `for dana in retail`
pub(super) fn behalf(subject: Option<&str>, tenant: Option<&str>) -> Option<String> {
    let parts = [subject.map(|name| format!("for {name}")), tenant.map(|name| format!("in {name}"))];
    parts.into_iter().flatten().reduce(|first, second| format!("{first} {second}"))
}
