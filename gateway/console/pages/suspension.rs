//! Suspending and resuming an item, an upstream, a person or a caller.

use askama::Template;

use crate::{
    console::{
        Answer, ErrorPage, Visit,
        decide::Switch,
        form::{Choice, Prompt},
        person::Bar,
        request::link,
        widgets::{Cell, item_page, utc},
    },
    decisions::suspending,
    model::ItemPattern,
    review::page::Tone,
    store::{EntryId, HistoryEntry, StoreError, Suspension, Target},
};

const SUSPEND: Choice = (Switch::Suspend.as_str(), "Suspend", Tone::Danger);
const ADD_REASON: Choice = (Switch::Suspend.as_str(), "Add reason", Tone::Danger);
const RESUME: Choice = (Switch::Resume.as_str(), "Resume", Tone::Fresh);

/// Why something is suspended, and the form that changes that.
#[derive(Template)]
#[template(path = "switch.htm")]
pub(super) struct Control {
    /// Empty unless it is suspended. Each is by whom, when and why.
    reasons: Vec<(String, String, Option<String>)>,
    prompt: Prompt,
}

/// The control of an item or an upstream. It lifts nothing but its own suspension.
#[derive(Template)]
#[template(path = "breaker.htm")]
pub(super) struct Breaker {
    name: String,
    control: Control,
    is_upstream: bool,
    /// The name and page of its upstream, or of its items, that are suspended in their own right.
    others: Vec<(String, String)>,
    is_open: bool,
}

#[derive(Template)]
#[template(path = "suspension.htm")]
struct Page {
    name: String,
    /// Its page in the catalog.
    served: Option<String>,
    breaker: Breaker,
}

/// What is no longer served has no other page on which to resume it.
pub fn suspension(visit: &Visit) -> Answer {
    let pattern = named_pattern(visit)?;
    let page = Page {
        name: pattern.to_string(),
        served: is_served(visit, &pattern).then(|| item_page(&pattern)),
        breaker: Breaker { is_open: true, ..Breaker::new(visit, &pattern, &visit.suspensions()?)? },
    };
    visit.show("/approvals", &page.name, &page)
}

/// The one that the query names, if it is served or has been suspended.
pub fn named_pattern(visit: &Visit) -> Result<ItemPattern, ErrorPage> {
    let pattern = visit.query().require("item")?;
    let exists = is_served(visit, &pattern)
        || visit.person.sees_everything()
            && !visit.wait(visit.store().suspension_history(&pattern))?.is_empty();
    if exists {
        Ok(pattern)
    } else {
        Err(ErrorPage::missing(format!("{pattern} is neither served nor suspended.")))
    }
}

pub fn suspension_page(pattern: &ItemPattern) -> String {
    link("/suspensions", &[("item", &pattern.to_string())])
}

/// For a list, with a row for each reason.
pub(super) fn rows(
    visit: &Visit,
    target: impl Into<Target>,
    name: impl Fn() -> Cell,
) -> Result<Vec<[Cell; 4]>, StoreError> {
    let row = |HistoryEntry { by, by_name, time, reason, .. }| {
        [name(), Cell::person(Some(&by), by_name.as_deref()), Cell::time(time), Cell::maybe(reason)]
    };
    Ok(visit.wait(visit.store().suspension_reasons(target))?.into_iter().map(row).collect())
}

fn is_served(visit: &Visit, pattern: &ItemPattern) -> bool {
    visit.items().any(|item| pattern.matches(item.id()))
}

impl Control {
    pub fn new(
        visit: &Visit,
        target: impl Into<Target>,
        action: String,
        right: Result<(), Bar>,
    ) -> Result<Self, StoreError> {
        let history = visit.wait(visit.store().suspension_history(target))?;
        let reasons = history.iter().filter(|entry| entry.is_in_force);
        let reasons = Vec::from_iter(reasons.map(|it| (it.decider(), utc(it.time), it.reason.clone())));
        let choices: &[_] = if reasons.is_empty() { &[SUSPEND] } else { &[RESUME, ADD_REASON] };
        let mut prompt = Prompt::new(visit, action, right, choices);
        prompt.seen = Some(history.last().map_or(EntryId::NONE, |entry| entry.id));
        Ok(Self { reasons, prompt })
    }

    pub fn is_suspended(&self) -> bool {
        !self.reasons.is_empty()
    }
}

impl Breaker {
    pub fn new(visit: &Visit, pattern: &ItemPattern, suspensions: &[Suspension]) -> Result<Self, StoreError> {
        let right = visit.person.may_suspend(pattern, visit.catalog());
        let control = Control::new(visit, pattern, suspension_page(pattern), right)?;
        let others =
            suspending::overlapping(pattern, suspensions).map(|it| (it.to_string(), suspension_page(it)));
        Ok(Self {
            name: pattern.to_string(),
            is_open: control.prompt.draft.is_some(),
            control,
            is_upstream: matches!(pattern, ItemPattern::Upstream(_)),
            others: others.collect(),
        })
    }
}
