//! What each person has spent of each budget.

use std::cmp::Reverse;

use askama::Template;

use crate::{
    config::{Budget, Excess, Spender},
    console::{
        Answer, ErrorPage, Visit,
        widgets::{Cell, Filters, Pager, Table},
    },
    model::{Amount, ItemPattern},
    review::page::Tone,
    store::Total,
};

const BUDGETS_SHOWN: usize = 10;
const SPENDERS_SHOWN: usize = 50;

#[derive(Template)]
#[template(path = "budgets.htm")]
struct Budgets<'a> {
    filters: Filters,
    sections: &'a [Section],
    is_search: bool,
    pager: Pager,
}

struct Section {
    rule: Cell,
    terms: String,
    spent: Table,
    /// How many are shown, if there are more.
    cut_at: Option<usize>,
    /// The most that anyone has spent, in thousandths of the limit.
    used: Option<u64>,
}

pub fn budgets(visit: &Visit) -> Answer {
    let is_seen = |rule: &ItemPattern, budget: &Budget| {
        let charges = |item: &crate::catalog::Item| rule.matches(item.id()) && item.budgets.contains(budget);
        (budget.by != Spender::All || visit.person.sees_everything()) && visit.items().any(charges)
    };
    let rules = visit.catalog().config.policies.access.iter();
    let budgets = rules.flat_map(|(pattern, rule)| rule.budgets.iter().map(move |budget| (pattern, budget)));
    let sections = budgets
        .filter(|(rule, budget)| is_seen(rule, budget))
        .map(|(rule, budget)| section(visit, rule, budget));
    let mut sections = sections.collect::<Result<Vec<_>, _>>()?;
    let is_search = visit.query().get("person").is_some();
    sections.retain(|section| !is_search || section.used.is_some());
    sections.sort_by_key(|section| Reverse(section.used));
    let (sections, pager) = Pager::over(visit, ("page", "Budgets"), &sections, BUDGETS_SHOWN)?;
    let filters = Filters::new(visit, "Search").text("person", "Person", "part of a name");
    let page = Budgets { filters, sections, is_search, pager };
    visit.show("/budgets", "Budgets", &page)
}

fn section(visit: &Visit, rule: &ItemPattern, budget: &Budget) -> Result<Section, ErrorPage> {
    let wanted = visit.query().typed("person").unwrap_or_default().to_lowercase();
    let mut totals = Vec::new();
    for tenant in visit.person.tenants() {
        totals.extend(visit.wait(visit.store().spending(budget.id, tenant))?);
    }
    totals.retain(|total| total.spender.as_deref().unwrap_or_default().to_lowercase().contains(&wanted));
    totals.sort_by_key(|total| Reverse(total.spent));
    let row = |Total { spender, tenant, spent }: &Total| {
        let left = match budget.limit.saturating_sub(*spent) {
            Amount::ZERO => Cell::tag("none", Tone::Caution),
            left => Cell::text(left),
        };
        let spender = spender.as_ref().map_or(Cell::faint("everyone"), Cell::text);
        [spender, Cell::maybe(tenant.as_ref()), Cell::text(spent), left]
    };
    let who = match budget.by {
        Spender::Person => "for each person",
        Spender::Tenant => "for each tenant",
        Spender::All => "for everyone together",
    };
    let beyond = if budget.over == Excess::Approval { "need approval" } else { "are refused" };
    let number = |amount: Amount| amount.to_string().parse::<f64>().unwrap_or_default();
    let used = totals.first().map(|total| (1000.0 * number(total.spent) / number(budget.limit)) as u64);
    let rows = totals.iter().take(SPENDERS_SHOWN).map(row);
    Ok(Section {
        rule: Cell::item(rule),
        terms: format!("{budget}, {who}. Calls beyond it {beyond}.").replace('`', ""),
        spent: Table::new(["Spent by", "Tenant", "Spent", "Left"], rows, "Nothing is spent."),
        cut_at: (totals.len() > SPENDERS_SHOWN).then_some(SPENDERS_SHOWN),
        used,
    })
}
