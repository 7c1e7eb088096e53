//! Budgets, held against the tools that they are meant to limit.

use super::{
    Problem,
    slips::{Items, Slip},
};
use crate::{
    config::{Budget, Config},
    contract::Declared,
    model::{ItemKind, ItemPattern},
    pins::{Pin, PinnedItem},
};

const UNFIT: &str = "unfit-budget";

pub(super) fn slips(config: &Config, items: &Items<'_>) -> Vec<Slip> {
    let mut slips = Vec::new();
    for (pattern, rule) in config.policies.access.iter().filter(|(_, rule)| !rule.budgets.is_empty()) {
        if matches!(pattern, ItemPattern::Item(id) if id.kind != ItemKind::Tool) {
            let problem =
                Problem::error(UNFIT, pattern, "only tools have budgets", "give it a `rate` instead");
            slips.push(Slip { problem, unguarded: Some(pattern.clone()) });
            continue;
        }
        let is_covered = |item: &&PinnedItem| {
            item.id.kind == ItemKind::Tool && pattern.matches(&item.id) && item.newest().is_some()
        };
        let tools: Vec<_> = items.values().copied().filter(is_covered).collect();
        slips.extend(rule.budgets.iter().flat_map(|budget| in_budget(pattern, budget, &tools)));
    }
    slips
}

fn in_budget(pattern: &ItemPattern, budget: &Budget, tools: &[&PinnedItem]) -> Vec<Slip> {
    let Some(path) = &budget.sum else { return Vec::new() };
    let has_argument =
        |pin: &Pin| pin.contract_for(&pin.definition.unpacked()).declares(path) == Declared::Yes;
    let applies = |tool: &&&PinnedItem| {
        matches!(pattern, ItemPattern::Item(_)) || tool.active().any(|pin| has_argument(pin))
    };
    let charged: Vec<_> = tools.iter().filter(applies).collect();
    if charged.is_empty() && !tools.is_empty() {
        let message = format!("its budget sums `{path}`, which none of its tools has");
        let problem = Problem::error(UNFIT, pattern, message, "correct `sum` in policies/*.toml");
        return vec![Slip { problem, unguarded: Some(pattern.clone()) }];
    }
    let lacking =
        charged.into_iter().filter_map(|tool| Some((tool, tool.active().find(|pin| !has_argument(pin))?)));
    let slip = |(tool, pin): (&&PinnedItem, &std::sync::Arc<Pin>)| {
        let message = format!(
            "the budget of [access.\"{pattern}\"] sums `{path}`, which version {} lacks, so its calls are refused",
            pin.version
        );
        let help = "correct `sum` in policies/*.toml; if the vendor renamed it, sum the new name and retire the \
            older version";
        Slip { problem: Problem::error(UNFIT, &tool.id, message, help), unguarded: None }
    };
    lacking.map(slip).collect()
}
