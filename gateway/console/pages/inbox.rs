//! Everything that waits for a decision, and the latest decisions.

use askama::Template;

use crate::{
    console::{
        Answer, Visit,
        widgets::{Cell, Pager, Table},
    },
    review::page::Tone,
    store::{Approval, ApprovalState, Call, CallState, Origin, Suspension},
};

const MAX_LISTED: usize = 5000;
const PAGE_SIZE: usize = 50;
const RECENT: usize = 20;

#[derive(Template)]
#[template(path = "inbox.htm")]
struct Inbox {
    waiting: Table,
    waiting_pager: Pager,
    unknown: Table,
    unknown_pager: Pager,
    suspended: Table,
    closed: Table,
    has_flow: bool,
}

pub fn inbox(visit: &Visit) -> Answer {
    let (waiting, unknown) = (visit.approvals(false, MAX_LISTED)?, visit.unknown_calls(MAX_LISTED)?);
    let mut closed = visit.approvals(true, waiting.len() + RECENT)?;
    closed.retain(|approval| approval.state != ApprovalState::Pending);
    let (waiting, waiting_pager) = Pager::over(visit, ("page", "Approvals"), &waiting, PAGE_SIZE)?;
    let (unknown, unknown_pager) = Pager::over(visit, ("unknown", "Calls"), &unknown, PAGE_SIZE)?;

    let open = |href: String, origin: &Origin, verb| match visit.person.may_decide(origin, visit.catalog()) {
        Ok(()) => Cell::styled(verb, "button").link(href),
        Err(_) => Cell::styled("View", "button plain").link(href),
    };
    let request = |Approval { id, origin, opened, expires, .. }: &Approval| {
        let href = format!("/approvals/{id}");
        let item = Cell::code(&origin.item).link(href.clone()).detail(id.to_string());
        [item, asker(origin), Cell::time(*opened), Cell::time(*expires), open(href, origin, "Review")]
    };
    let call = |Call { id, origin, started, key, .. }: &Call| {
        let href = format!("/calls/{id}");
        let item = Cell::code(&origin.item).link(href.clone()).detail(id.to_string());
        [item, asker(origin), Cell::time(*started), Cell::list(key, ""), open(href, origin, "Resolve")]
    };
    let suspension = |Suspension { pattern, by, reason, since }| {
        [Cell::item(pattern), Cell::text(by), Cell::time(since), Cell::maybe(reason)]
    };
    let decision = |approval: Approval| {
        let decided_by = approval.decider();
        let Approval { id, state, opened, reason, origin, .. } = approval;
        let item = Cell::code(&origin.item).link(format!("/approvals/{id}")).detail(id.to_string());
        [
            item,
            asker(&origin),
            Cell::time(opened),
            approval_state(state),
            Cell::maybe(decided_by).detail(reason),
        ]
    };
    let page = Inbox {
        waiting: Table::new(
            ["Tool", "Asked by", "Asked", "Expires", ""],
            waiting.iter().map(request),
            "No call waits for approval.",
        ),
        waiting_pager,
        has_flow: visit.catalog().config.policies.flow.is_some(),
        unknown: Table::new(
            ["Tool", "Called by", "Sent", "Key", ""],
            unknown.iter().map(call),
            "Every call's outcome is known.",
        ),
        unknown_pager,
        suspended: Table::new(
            ["Item", "By", "Since", "Reason"],
            visit.suspensions()?.into_iter().map(suspension),
            "Nothing is suspended. An item's page in the catalog suspends it.",
        ),
        closed: Table::new(
            ["Tool", "Asked by", "Asked", "State", "Decided by"],
            closed.into_iter().take(RECENT).map(decision),
            "None yet.",
        ),
    };
    visit.show("/approvals", "Approvals", &page)
}

pub(super) fn approval_state(state: ApprovalState) -> Cell {
    let tone = match state {
        ApprovalState::Pending => Tone::Caution,
        ApprovalState::Granted | ApprovalState::Spent => Tone::Fresh,
        ApprovalState::Denied => Tone::Danger,
        ApprovalState::Expired => Tone::Plain,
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
