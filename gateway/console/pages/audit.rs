//! The newest records that match a search.

use std::time::{Duration, Instant};

use askama::Template;
use jiff::{SignedDuration, Timestamp};

use super::{catalog, inbox::behalf};
use crate::{
    audit::{
        Event,
        read::{Entry, Filter, ItemQuery, Period, Search},
    },
    console::{
        Answer, ErrorPage, Visit,
        request::link,
        widgets::{Cell, Facts, Filters, Tab, Tabs, grouped},
    },
    model::text,
    review::page::Tone,
};

const PAGE_SIZE: usize = 50;
const SEARCH_TIMEOUT: Duration = Duration::from_secs(15);
/// An export has bodies whole.
const BODY_BYTES: usize = 2000;
const REASON_BYTES: usize = 240;
const PAGES: [(&str, &str); 2] = [("Records", "/audit"), ("Chains", "/audit/chains")];

#[derive(Template)]
#[template(path = "audit.htm")]
struct Audit {
    tabs: Tabs,
    filters: Filters,
    lacks_other_replicas: bool,
    notice: Option<String>,
    rows: Vec<Row>,
    newest: Option<String>,
    older: Option<String>,
    exports: Vec<(&'static str, String)>,
}

struct Row {
    time: String,
    event: String,
    who: Cell,
    what: Cell,
    outcome: Cell,
    reason: Option<String>,
    facts: Facts,
}

pub fn audit(visit: &Visit) -> Answer {
    let query = visit.query();
    let filters = Filters::new(visit, "Search")
        .choice(("event", "Event", "any"), Event::WORDS)
        .text("caller", "Caller", "")
        .text("subject", "On behalf of", "a name or subject")
        .text("approver", "Decided by", "")
        .text("tenant", "Tenant", "")
        .text("item", "Item", "pay_release or pay/*")
        .text("pin", "Pin", "its first digits")
        .text("id", "Call or approval", "")
        .text("since", "Since", "2h or 2026-03-01")
        .text("until", "Until, inclusive", "2026-03-01 09:30");
    let mut page = Audit {
        tabs: tabs(visit, "/audit"),
        filters,
        lacks_other_replicas: visit.lacks_other_replicas(),
        notice: None,
        rows: Vec::new(),
        newest: query
            .get("before")
            .map(|_| query.with("from", "").with("to", "").link("/audit", "before", "")),
        older: None,
        exports: Vec::new(),
    };
    let filter = match filter(visit) {
        Ok(filter) => filter,
        Err(mistake) => {
            page.notice = Some(mistake.message.clone());
            return Ok(mistake.colours(visit.show("/audit", "Audit", &page)?));
        }
    };
    let is_shown = |entry: &Entry| visit.person.sees_record(entry, &filter);
    let (before, deadline) = (query.parse("before")?, Instant::now() + SEARCH_TIMEOUT);
    let latest = Search::new(&filter).latest(&visit.records()?, before, PAGE_SIZE, deadline, is_shown)?;
    page.notice = latest.cut_short.then(|| {
        "The search ran out of time, so records may be missing. Narrow it with “Since”, or export it.".into()
    });
    // Later pages and the exports keep this search's bounds, however much time passes and whatever is logged.
    let after_newest =
        latest.entries.first().and_then(|it| it.time.checked_add(SignedDuration::from_nanos(1)).ok());
    let to = after_newest.filter(|_| before.is_none() && !latest.cut_short).or(filter.until);
    let written = |time: Option<Timestamp>| time.map(|time| time.to_string()).unwrap_or_default();
    let settled = query.with("from", &written(filter.since)).with("to", &written(to)).with("before", "");
    let export = |(label, format)| (label, settled.link("/audit/export", "format", format));
    page.exports = [("CSV", "csv"), ("JSON lines", "jsonl"), ("OCSF", "ocsf")].map(export).into();
    page.older = latest.more.map(|mark| settled.link("/audit", "before", &mark.to_string()));
    page.rows = latest.entries.into_iter().map(|entry| Row::of(&visit.person.redact(entry))).collect();
    visit.show("/audit", "Audit", &page)
}

pub(super) fn tabs(visit: &Visit, current: &str) -> Tabs {
    let pages = if visit.person.sees_everything() { &PAGES[..] } else { &PAGES[..1] };
    Tabs { title: "Audit", tabs: Tab::row(pages, current) }
}

pub(super) fn filter(visit: &Visit) -> Result<Filter, ErrorPage> {
    let query = visit.query();
    let text = |name| query.typed(name).map(str::to_owned);
    let since = query.parse("from")?.or(query.parse::<Period>("since")?.map(|period| period.start));
    let until = query.parse("to")?.or(query.parse::<Period>("until")?.map(|period| period.end));
    if since.zip(until).is_some_and(|(since, until): (Timestamp, _)| until <= since) {
        return Err(ErrorPage::field("until", "it is earlier than “since”"));
    }
    let item = query.parse::<ItemQuery>("item")?;
    Ok(Filter {
        caller: text("caller"),
        subject: text("subject"),
        tenant: text("tenant"),
        approver: text("approver"),
        item: item.map(|item| item.among(catalog::pinned(visit), visit.arrival.settings())),
        pin: query.parse("pin")?,
        view: None,
        id: text("id"),
        events: query.word::<Event>("event")?.into_iter().collect(),
        since,
        until,
    })
}

impl Row {
    fn of(entry: &Entry) -> Self {
        let text = |(name, value): (&&'static str, Option<&str>)| {
            let search = |field| value.map(|value| link("/audit", &[(field, value)]));
            let href = match *name {
                "caller" | "subject" | "tenant" | "approver" | "item" | "pin" => search(*name),
                "approver_name" => search("approver"),
                "person" => search("subject"),
                "approval_id" | "call_id" => search("id"),
                _ => None,
            };
            (*name, Cell::code(value.unwrap_or_default()).link(href))
        };
        let numbers = [("seq", entry.seq), ("count", entry.count)].map(|(name, it)| (name, Cell::maybe(it)));
        let bodies = [("arguments", &entry.arguments), ("result", &entry.result)].map(|(name, body)| {
            (name, Cell::verbatim(&text::clip(body.as_ref().map_or("", |body| body.get()), BODY_BYTES)))
        });
        let texts = Entry::TEXT_NAMES.iter().zip(entry.texts()).map(text);
        let groups = ("groups", Cell::list(entry.groups.iter().flatten(), ""));
        let is = |event: Event| entry.event == event.as_str();
        let decider = entry.approver_name.as_ref().or(entry.approver.as_ref());
        let who = if is(Event::Decision) { decider } else { entry.caller.as_ref() };
        let tone = match entry.outcome.as_deref() {
            Some("ok" | "granted" | "restored" | "resumed") => Tone::Fresh,
            Some("denied" | "failed" | "not_allowed" | "drifted" | "unknown" | "outcome_unknown") => {
                Tone::Danger
            }
            _ if is(Event::Refusal) => Tone::Caution,
            _ => Tone::Plain,
        };
        let items = entry.count.filter(|_| is(Event::View)).map(|count| format!("{} items", grouped(count)));
        let behalf = behalf(entry.person.as_deref().or(entry.subject.as_deref()), entry.tenant.as_deref())
            .filter(|_| !is(Event::Decision));
        Self {
            time: entry.time.strftime("%F %T").to_string(),
            event: entry.event.clone(),
            who: Cell::maybe(who.or(entry.source.as_ref())).detail(behalf),
            what: Cell::list(entry.item.as_ref().or(entry.name.as_ref()).or(items.as_ref()), ""),
            outcome: entry.outcome.as_ref().map(|outcome| Cell::tag(outcome, tone)).unwrap_or_default(),
            reason: (entry.reason.as_ref().or(entry.flow_reason.as_ref()))
                .filter(|_| !is(Event::Drift))
                .map(|reason| text::clip(reason, REASON_BYTES).into_owned()),
            facts: Facts::new(
                [("time", Cell::code(entry.time))]
                    .into_iter()
                    .chain(texts)
                    .chain([groups])
                    .chain(numbers)
                    .chain(bodies),
            ),
        }
    }
}
