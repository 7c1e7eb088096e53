//! One call that waits for approval, or whose outcome is unknown, with all that a decider needs.

use askama::Template;
use bytes::Bytes;

use super::{
    catalog::description,
    inbox::{approval_state, call_state},
};
use crate::{
    console::{
        Answer, ErrorPage, Visit,
        request::link,
        widgets::{Cell, Facts, Prompt, Table, utc},
    },
    json,
    model::text,
    review::page::Tone,
    store::{
        ApprovalCause, ApprovalState, Call, CallState, Decision, HeldFlow, Origin, RecentRead, Resolution,
    },
};

const IDENTICAL_CALLS: usize = 10;
const GRANT: (&str, &str, Tone) = (Decision::Grant.as_str(), "Grant once", Tone::Fresh);
const DENY: (&str, &str, Tone) = (Decision::Deny.as_str(), "Deny", Tone::Danger);
const WITHDRAW: (&str, &str, Tone) = (Decision::Deny.as_str(), "Withdraw the grant", Tone::Danger);
const RAN: (&str, &str, Tone) = (Resolution::Done.as_str(), "It ran", Tone::Fresh);
const DID_NOT_RUN: (&str, &str, Tone) = (Resolution::NotDone.as_str(), "It did not run", Tone::Danger);

#[derive(Template)]
#[template(path = "request.htm")]
struct DecisionPage<'a> {
    origin: &'a Origin,
    state: Cell,
    meaning: &'static str,
    arguments: Option<String>,
    description: Option<String>,
    facts: Facts,
    identical: Table,
    prompt: Option<Prompt>,
    /// `None` for someone who may not read the log.
    records: Option<String>,
    cause: Option<ApprovalCause>,
    flow: Option<FlowPanel>,
}

/// Why the data-flow rule holds the call.
struct FlowPanel {
    explanation: &'static str,
    /// One a line.
    at_issue: String,
    reads: Table,
}

pub fn approval(visit: &Visit) -> Answer {
    let (approval, flow, arguments) = visit.approval()?;
    let origin = &approval.origin;
    let (meaning, choices): (_, &[_]) = match approval.state {
        ApprovalState::Pending => {
            ("A grant lets this caller run exactly these arguments, once.", &[GRANT, DENY])
        }
        ApprovalState::Granted => ("The call runs once, when its caller repeats it.", &[WITHDRAW]),
        ApprovalState::Spent => ("The grant has been used. Another run needs another approval.", &[]),
        ApprovalState::Denied => ("The call was not sent, and its caller is told so.", &[]),
        ApprovalState::Expired => {
            ("It ran out unused. If the caller asks again, that is a new approval.", &[])
        }
    };
    let facts = [
        ("Asked", Cell::time(approval.opened).detail(utc(approval.opened))),
        ("Expires", if choices.is_empty() { Cell::default() } else { Cell::time(approval.expires) }),
        ("Decided by", Cell::maybe(approval.decider()).detail(approval.reason.clone())),
        ("Approval", Cell::code(approval.id)),
    ];
    let identical = match choices {
        [_, ..] if visit.person.is_reader() => {
            visit.wait(visit.store().calls_like(origin.clone(), IDENTICAL_CALLS))?
        }
        _ => Vec::new(),
    };
    let mut arguments = parse(arguments)?;
    if !visit.person.is_reader() {
        let item = visit
            .catalog()
            .item(&origin.item)
            .map_err(|_| ErrorPage::missing("This tool is no longer served."))?;
        arguments = item.callers_arguments(arguments);
    }
    let mut page = DecisionPage {
        arguments: Some(pretty(&arguments)),
        identical: calls(&identical),
        cause: approval.cause,
        flow: flow.as_ref().map(FlowPanel::new),
        ..DecisionPage::new(visit, origin, (approval_state(approval.state), meaning), facts, choices)
    };
    if let Some(prompt) = &mut page.prompt {
        if visit.may_agree(origin, flow.as_ref()) {
            *prompt = Prompt::new(visit.arrival.uri.path().to_owned(), Ok(()), choices);
            prompt.asks_reason = false;
        }
        prompt.offers_trust =
            approval.state == ApprovalState::Pending && flow.is_some_and(|flow| flow.hold.yields_to_trust());
    }
    visit.show("/approvals", &format!("Approval for {}", approval.origin.item), &page)
}

pub fn call(visit: &Visit) -> Answer {
    let (call, arguments) = visit.call()?;
    let (meaning, choices): (_, &[_]) = match call.state {
        CallState::Unknown => (
            "It was sent, and no answer came. Ask the vendor whether it ran. If it did, repeats hear so; if it \
             did not, one repeat may run.",
            &[RAN, DID_NOT_RUN],
        ),
        CallState::Running => ("It has been sent, and its answer is awaited.", &[]),
        CallState::Done => ("It ran, and repeats hear so.", &[]),
        CallState::NotDone => ("It did not run, so one repeat may.", &[]),
        CallState::Unsent => ("It never left the gateway.", &[]),
    };
    let facts = [
        ("Sent", Cell::time(call.started).detail(utc(call.started))),
        ("Idempotency key", Cell::list(&call.key, "none")),
        ("Call", Cell::code(call.id)),
    ];
    let page = DecisionPage {
        arguments: arguments.map(parse).transpose()?.as_ref().map(pretty),
        ..DecisionPage::new(visit, &call.origin, (call_state(call.state), meaning), facts, choices)
    };
    visit.show("/approvals", &format!("Call to {}", call.origin.item), &page)
}

impl<'a> DecisionPage<'a> {
    fn new(
        visit: &'a Visit,
        origin: &'a Origin,
        (state, meaning): (Cell, &'static str),
        own_facts: impl IntoIterator<Item = (&'static str, Cell)>,
        choices: &[(&'static str, &'static str, Tone)],
    ) -> Self {
        let catalog = visit.catalog();
        let item = catalog.item(&origin.item).ok();
        let pin = item.and_then(|item| item.pinned().versions.iter().find(|pin| pin.hash == origin.pin));
        let on_call =
            |owner: &String| catalog.config.policies.teams.get(owner).map(|team| team.on_call.clone());
        let owner = item.map(|item| Cell::text(&item.access.owner).detail(on_call(&item.access.owner)));
        let who = [
            ("Caller", Cell::text(&origin.caller)),
            ("On behalf of", Cell::person(origin.subject.as_deref(), origin.person.as_deref())),
            ("Groups", Cell::list(&origin.groups, "")),
            ("Tenant", Cell::maybe(origin.tenant.as_ref())),
        ];
        let what = [
            ("Tool", Cell::item(&origin.item).detail(format!("version {}", origin.version))),
            ("Class", item.map(|item| Cell::class(item.newest().side_effect)).unwrap_or_default()),
            ("Owner", owner.unwrap_or_default()),
        ];
        // How the installation is arranged is not for a requester.
        let is_reader = visit.person.is_reader();
        let (who, what) = (who.into_iter().filter(|_| is_reader), what.into_iter().filter(|_| is_reader));
        let (action, right) = (visit.arrival.uri.path().to_owned(), visit.person.may_decide(origin, catalog));
        Self {
            origin,
            state,
            meaning,
            arguments: None,
            description: pin.and_then(|pin| description(pin)),
            facts: Facts::new(who.chain(own_facts).chain(what)),
            identical: calls(&[]),
            prompt: (!choices.is_empty()).then(|| Prompt::new(action, right, choices)),
            records: is_reader.then(|| link("/audit", &[("id", visit.arrival.segments().1)])),
            cause: None,
            flow: None,
        }
    }
}

impl FlowPanel {
    fn new(flow: &HeldFlow) -> Self {
        let read = |read: &RecentRead| [Cell::code(&read.item), Cell::time(read.time)];
        Self {
            explanation: flow.hold.reason.explanation(),
            at_issue: Vec::from_iter(flow.hold.at_issue().map(text::one_line)).join("\n"),
            reads: Table::new(
                ["Source", "Last read"],
                flow.recent_reads.iter().map(read),
                "None through this gateway in the hour before. What was read earlier or elsewhere can steer an agent too.",
            ),
        }
    }
}

fn calls(calls: &[Call]) -> Table {
    let row = |call: &Call| {
        [
            Cell::time(call.started).link(format!("/calls/{}", call.id)),
            call_state(call.state),
            Cell::list(&call.key, "none"),
        ]
    };
    Table::new(["Sent", "State", "Key"], calls.iter().map(row), "")
}

fn parse(arguments: Bytes) -> Result<json::Value, ErrorPage> {
    let value =
        json::Text::parse(arguments, 1024).ok().and_then(|text| json::Value::from_raw(text.raw()).ok());
    value.ok_or_else(|| ErrorPage::unavailable("The stored arguments are damaged."))
}

/// Whole, however long: a decision covers every byte.
fn pretty(arguments: &json::Value) -> String {
    arguments.pretty(text::is_hidden).trim_end().to_owned()
}
