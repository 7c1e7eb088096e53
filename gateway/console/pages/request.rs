//! One call that waits for approval, or whose outcome is unknown, with all that a decider needs.

use askama::Template;
use bytes::Bytes;
use jiff::Timestamp;

use super::{
    catalog::description,
    inbox::{approval_state, call_state, decider},
};
use crate::{
    console::{
        Answer, ErrorPage, Visit,
        form::{Choice, Prompt},
        request::link,
        verbatim::Verbatim,
        widgets::{Cell, Facts, Table, utc},
    },
    decisions::{self, Outlook, Story, Suspended},
    json,
    model::text,
    review::page::Tone,
    store::{
        Act, Approval, ApprovalState, Call, CallState, Decision, HeldFlow, Origin, RecentRead, Resolution,
    },
};

const GRANT: Choice = (Decision::Grant.as_str(), "Grant once", Tone::Fresh);
const DENY: Choice = (Decision::Deny.as_str(), "Deny", Tone::Danger);
const WITHDRAW: Choice = (Decision::Deny.as_str(), "Withdraw the grant", Tone::Danger);
const RAN: Choice = (Resolution::Done.as_str(), "It ran", Tone::Fresh);
const DID_NOT_RUN: Choice = (Resolution::NotDone.as_str(), "It did not run", Tone::Danger);

#[derive(Template)]
#[template(path = "request.htm")]
struct DecisionPage<'a> {
    origin: &'a Origin,
    state: Cell,
    meaning: &'static str,
    /// Why the call could not run now.
    obstacles: Vec<String>,
    cautions: Vec<String>,
    arguments: Option<Verbatim>,
    description: Option<String>,
    facts: Facts,
    history: Table,
    /// With what to say of them, and in which tone.
    identical_approvals: Option<(Table, &'static str, Tone)>,
    identical_calls: Table,
    prompt: Option<Prompt>,
    /// `None` for someone who may not read the log.
    records: Option<String>,
    flow: Option<FlowPanel>,
}

/// Why the data-flow rule holds the call.
struct FlowPanel {
    explanation: &'static str,
    /// One a line.
    at_issue: Option<Verbatim>,
    reads: Table,
}

pub fn approval(visit: &Visit) -> Answer {
    let (approval, flow, arguments) = visit.approval()?;
    let (origin, store) = (&approval.origin, visit.store());
    let story = visit.wait(Story::of_approval(store, &approval))?;
    let outlook = visit.wait(Outlook::of(store, visit.catalog(), &approval, flow.as_ref(), &arguments))?;
    let was_granted = story.history.iter().any(|event| event.entry.outcome == Act::Granted);
    let (meaning, choices): (_, &[_]) = match (approval.state, outlook.obstacles.is_empty()) {
        (ApprovalState::Pending, true) => {
            ("A grant lets this caller run exactly these arguments, once.", &[GRANT, DENY])
        }
        (ApprovalState::Pending, false) => {
            ("It waits for a decision, but a grant alone would not let it run.", &[GRANT, DENY])
        }
        (ApprovalState::Granted, true) => ("The call runs once, when its caller repeats it.", &[WITHDRAW]),
        (ApprovalState::Granted, false) => {
            ("The grant stands until it expires or is withdrawn.", &[WITHDRAW])
        }
        (ApprovalState::Spent, _) => ("The grant has been used. Another run needs another approval.", &[]),
        (ApprovalState::Denied, _) if was_granted => {
            ("The grant was withdrawn, so nothing can run under it.", &[])
        }
        (ApprovalState::Denied, _) => ("It was denied, so the call was not sent.", &[]),
        (ApprovalState::Withdrawn, _) => {
            ("A suspension withdrew it. If the caller asks again, that is a new approval.", &[])
        }
        (ApprovalState::Expired, _) => {
            ("It has run out. If the caller asks again, that is a new approval.", &[])
        }
    };
    let facts = [
        ("Asked", moment(approval.opened)),
        ("Expires", if choices.is_empty() { Cell::default() } else { moment(approval.expires) }),
        ("Approval", Cell::code(approval.id)),
    ];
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
        cautions: outlook.cautions(&approval),
        obstacles: outlook.obstacles,
        history: history(visit, &story, Some(&approval)),
        flow: flow.as_ref().map(FlowPanel::new),
        ..DecisionPage::new(visit, origin, (approval_state(approval.state), meaning), facts, choices, &story)
    };
    if let Some(prompt) = &mut page.prompt {
        if visit.may_agree(origin, flow.as_ref()) {
            *prompt = Prompt::new(visit, visit.arrival.uri.path().to_owned(), Ok(()), choices);
            prompt.asks_reason = false;
        }
        prompt.offers_trust =
            approval.state == ApprovalState::Pending && flow.is_some_and(|flow| flow.hold.yields_to_trust());
    }
    visit.show("/approvals", &format!("Approval for {}", approval.origin.item), &page)
}

pub fn call(visit: &Visit) -> Answer {
    let (call, arguments) = visit.call()?;
    let store = visit.store();
    let approval = call.approval.map(|id| visit.wait(store.approval(id))).transpose()?.flatten();
    let approval = approval.map(|(approval, _)| approval).filter(|it| it.origin.tenant == call.origin.tenant);
    let story = visit.wait(Story::of_call(store, &call, approval.as_ref()))?;
    let obstacles = match call.state {
        CallState::Unknown | CallState::NotDone => {
            visit.wait(Suspended::read(store))?.obstacles(visit.catalog(), &call.origin, false)
        }
        _ => Vec::new(),
    };
    let (meaning, choices): (_, &[_]) = match call.state {
        CallState::Unknown => (
            "It was sent, and no answer came. Ask the vendor whether it ran. If it did, repeats hear so; if it \
             did not, it no longer holds them back.",
            &[RAN, DID_NOT_RUN],
        ),
        CallState::Running => ("It has been sent, and its answer is awaited.", &[]),
        CallState::Done => ("It ran, and repeats hear so.", &[]),
        CallState::NotDone => ("It did not run, so it no longer holds back a repeat.", &[]),
        CallState::Unsent => ("It never left the gateway.", &[]),
    };
    let facts = [
        ("Sent", moment(call.started)),
        ("Idempotency key", call.key.as_deref().map_or_else(|| Cell::faint("none"), Cell::verbatim)),
        ("Call", Cell::code(call.id)),
        (
            "Approval",
            approval
                .as_ref()
                .map(|it| Cell::code(it.id).link(format!("/approvals/{}", it.id)))
                .unwrap_or_default(),
        ),
    ];
    let page = DecisionPage {
        arguments: arguments.map(parse).transpose()?.as_ref().map(pretty),
        obstacles,
        history: history(visit, &story, approval.as_ref()),
        ..DecisionPage::new(visit, &call.origin, (call_state(call.state), meaning), facts, choices, &story)
    };
    visit.show("/approvals", &format!("Call to {}", call.origin.item), &page)
}

impl<'a> DecisionPage<'a> {
    fn new(
        visit: &'a Visit,
        origin: &'a Origin,
        (state, meaning): (Cell, &'static str),
        own_facts: impl IntoIterator<Item = (&'static str, Cell)>,
        choices: &[Choice],
        story: &Story,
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
        let tone = if story.has_denial() { Tone::Danger } else { Tone::Plain };
        let has_others = is_reader && !story.identical_approvals.is_empty();
        Self {
            origin,
            state,
            meaning,
            obstacles: Vec::new(),
            cautions: Vec::new(),
            arguments: None,
            description: pin.and_then(|pin| description(pin)),
            facts: Facts::new(who.chain(own_facts).chain(what)),
            history: calls(&[]),
            identical_approvals: has_others
                .then(|| (approvals(&story.identical_approvals), story.about_identical_approvals(), tone)),
            identical_calls: calls(if is_reader { &story.identical_calls } else { &[] }),
            prompt: (!choices.is_empty()).then(|| Prompt::new(visit, action, right, choices)),
            records: is_reader.then(|| link("/audit", &[("id", visit.arrival.segments().1)])),
            flow: None,
        }
    }
}

impl FlowPanel {
    fn new(flow: &HeldFlow) -> Self {
        let read = |read: &RecentRead| [Cell::code(&read.item), Cell::time(read.time)];
        let at_issue = Vec::from_iter(flow.hold.at_issue().map(text::one_line)).join("\n");
        Self {
            explanation: flow.hold.reason.explanation(),
            at_issue: (!at_issue.is_empty()).then(|| Verbatim::new(&at_issue)),
            reads: Table::new(
                ["Source", "Last read"],
                flow.recent_reads.iter().map(read),
                "None through this gateway in the hour before. What was read earlier or elsewhere can steer an agent too.",
            ),
        }
    }
}

/// From the request for approval, if there was one, to its end.
fn history(visit: &Visit, story: &Story, approval: Option<&Approval>) -> Table {
    let row = |what: Cell, time, by, why| [what, Cell::styled(utc(time), "number"), by, why];
    let events = story.history.iter().map(|event| {
        let entry = &event.entry;
        let call = event.call.as_ref().filter(|_| visit.person.is_reader());
        let why = Cell::styled(event.remark().unwrap_or_default(), "prose")
            .link(call.map(|it| format!("/calls/{}", it.id)));
        row(Cell::text(entry.outcome.label()), entry.time, Cell::text(entry.decider()), why)
    });
    let asked = approval.filter(|it| !story.history.is_empty() || !it.is_open());
    let asked =
        asked.map(|it| row(Cell::text("Asked"), it.opened, Cell::text(&it.origin.caller), Cell::default()));
    let expired = approval.filter(|it| it.state == ApprovalState::Expired);
    let expired = expired.map(|it| row(Cell::text("Expired"), it.expires, Cell::default(), Cell::default()));
    Table::new(["What", "When", "By", "Why"], asked.into_iter().chain(events).chain(expired), "")
}

fn approvals(approvals: &[Approval]) -> Table {
    let row = |approval: &Approval| {
        let asked = Cell::time(approval.opened).link(format!("/approvals/{}", approval.id));
        [asked, approval_state(approval.state), decider(approval)]
    };
    Table::new(["Asked", "State", "Decided by"], approvals.iter().map(row), "")
}

fn calls(calls: &[Call]) -> Table {
    let row = |call: &Call| {
        [
            Cell::time(call.started).link(format!("/calls/{}", call.id)),
            call_state(call.state),
            call.key.as_deref().map_or_else(|| Cell::faint("none"), Cell::verbatim),
        ]
    };
    Table::new(["Sent", "State", "Key"], calls.iter().map(row), "")
}

fn moment(time: Timestamp) -> Cell {
    Cell::time(time).detail(utc(time))
}

fn parse(arguments: Bytes) -> Result<json::Value, ErrorPage> {
    decisions::parse_arguments(arguments)
        .ok_or_else(|| ErrorPage::unavailable("The stored arguments are damaged."))
}

/// Whole, however long: a decision covers every byte.
fn pretty(arguments: &json::Value) -> Verbatim {
    Verbatim::new(arguments.pretty(text::is_hidden).trim_end())
}
