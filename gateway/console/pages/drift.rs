//! What upstreams list now, beside what was pinned, with the command that would publish it.

use std::collections::BTreeSet;

use askama::Template;

use super::catalog::is_withheld;
use crate::{
    console::{
        Answer, Visit,
        survey::{self, Change, Survey},
        widgets::{Cell, Filters, Pager, item_page},
    },
    contract::Severity,
    model::{ItemId, ItemKind, text},
    review::{
        Affected, Difference, Records, Registry, Status, digest,
        page::{Card, Line, Mark, Tone},
    },
};

const PAGE_SIZE: usize = 20;
/// Of the callers of one item, and of the entries that cannot be compared.
const MAX_NAMED: usize = 24;

#[derive(Template)]
#[template(path = "drift.htm")]
struct Drift {
    summary: String,
    filters: Filters,
    /// The item or upstream that the comparison is cut down to.
    only: Option<String>,
    skipped: Vec<String>,
    reviews: Vec<Review>,
    pager: Pager,
}

struct Review {
    card: Card,
    page: Option<String>,
    effect: Cell,
    tenant: Option<String>,
    edits: Vec<Line>,
    callers: Vec<Affected>,
    more_callers: usize,
    command: String,
    /// Flags that `publish` will insist on, and that only a reviewer should type.
    decisions: Vec<(String, &'static str)>,
}

pub fn drift(visit: &Visit) -> Answer {
    visit.require_everything()?;
    let (upstream, item) = (visit.query().get("upstream"), visit.query().parse::<ItemId>("item")?);
    let is_wanted = |id: &ItemId| {
        upstream.is_none_or(|name| id.upstream == name) && item.as_ref().is_none_or(|it| it == id)
    };
    let survey = Survey::take(visit.catalog(), is_wanted);
    let changes = survey.changes();
    let (shown, pager) = Pager::over(visit, ("page", "Differences"), &changes, PAGE_SIZE)?;

    let usage = visit.usage(shown.iter().map(|change| change.id.clone()))?;
    let people =
        visit.wait(visit.store().person_usage(Some(shown.iter().map(|it| it.id.clone()).collect())))?;
    let records = || Records::new(&usage, &people);
    let registries = survey.registries(&records);
    let mut differences = Vec::new();
    for change in shown {
        let Some(registry) = registries.get(&change.tenant) else { continue };
        let pending = registry.pending_on(&change.id);
        differences.extend(pending.map(|pending| (change, registry, pending, registry.difference(&pending))));
    }
    differences.sort_by_cached_key(|(.., difference)| difference.urgency());
    let review = |(change, registry, pending, difference): &(&Change, &Registry, _, Difference)| {
        Review::new(visit, change, registry, difference, &digest([pending]).to_string())
    };

    let upstreams = survey::upstreams(visit.catalog());
    let asked = item.as_ref().map(|id| id.upstream.as_str()).or(upstream);
    let silent = upstreams
        .iter()
        .filter(|(name, it)| asked.is_none_or(|asked| asked == **name) && it.observations().next().is_none())
        .map(|(name, _)| format!("{name} has listed nothing to this replica yet, so it is not compared."));
    let page = Drift {
        summary: survey::tally(&changes).join(" · "),
        filters: Filters::new(visit, "Show").choice(("upstream", "Upstream", "all"), upstreams.keys()),
        only: item.as_ref().map(ToString::to_string).or_else(|| upstream.map(str::to_owned)),
        skipped: silent.chain(survey.skipped.iter().cloned()).take(MAX_NAMED).collect(),
        reviews: differences.iter().map(review).collect(),
        pager,
    };
    visit.show("/drift", "Drift", &page)
}

impl Review {
    fn new(
        visit: &Visit,
        change: &Change,
        registry: &Registry,
        difference: &Difference,
        digest: &str,
    ) -> Self {
        let Change { id, status, tenant } = change;
        let mut card = Card::of(difference);
        // The callers have a list of their own.
        card.lines.drain(..difference.breaks.len());
        let edits = card.lines.split_off(card.lines.len() - difference.edits.len());
        let mut callers = registry.impact(id).callers;
        callers.sort_by_key(|caller| (!caller.breaks, caller.last_call.is_none()));
        let more_callers = callers.len().saturating_sub(MAX_NAMED);
        callers.truncate(MAX_NAMED);

        let item = visit.catalog().item(id).ok();
        let effect = match item.map(|item| is_withheld(item, tenant.as_deref())) {
            None => Cell::tag("not served", Tone::Plain),
            Some(Some(true)) => Cell::tag("calls withheld", Tone::Danger),
            Some(Some(false)) => Cell::tag("served as pinned", Tone::Caution),
            Some(None) => Cell::tag("an older version runs", Tone::Caution),
        };
        let on =
            tenant.as_ref().map(|name| format!(" --tenant {}", text::shell_word(name))).unwrap_or_default();
        let (upstream, word) = (&id.upstream, id.shell_word());
        let command = match status {
            Status::Removed => format!("pinwall retire {word}"),
            _ => format!("pinwall fetch {upstream}{on} && pinwall publish {word} --expect {digest}"),
        };
        let (page, decisions) = (item.map(|_| item_page(id)), decisions(difference));
        Self { card, page, effect, tenant: tenant.clone(), edits, callers, more_callers, command, decisions }
    }
}

fn decisions(difference: &Difference) -> Vec<(String, &'static str)> {
    let lacks_class = difference.side_effect.is_none() && difference.item.kind == ItemKind::Tool;
    let class =
        lacks_class.then(|| ("--side-effect CLASS".to_owned(), "to say what a call does to the world"));
    let blocking = difference.findings.iter().filter(|finding| finding.severity == Severity::Block);
    let rules: BTreeSet<_> = blocking.map(|finding| format!("--accept {}", finding.rule)).collect();
    let accepts = rules.into_iter().map(|flag| (flag, "if the flagged text is harmless"));
    let breaks =
        (!difference.breaks.is_empty()).then(|| ("--break-callers".to_owned(), "once their owners know"));
    class.into_iter().chain(accepts).chain(breaks).collect()
}
