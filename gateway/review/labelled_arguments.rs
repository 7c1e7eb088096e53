//! `sends_to`, held against the arguments of the pins that it guards. One that is misspelt, or that the vendor
//! has renamed, would leave a destination unchecked.

use super::{
    Problem,
    slips::{Items, Slip},
};
use crate::{
    config::Config,
    contract::Declared,
    flow::{ArgumentPath, SendsTo},
    model::{ItemPattern, text},
    pins::{Pin, PinnedItem},
};

const UNFIT: &str = "unfit-label";

pub(super) fn in_labels(config: &Config, items: &Items<'_>) -> Vec<Slip> {
    let mut slips = Vec::new();
    for (pattern, rule) in &config.policies.access {
        let Some(SendsTo::Arguments(paths)) = &rule.sends_to else { continue };
        let labelled = items_under(config, items, pattern);
        for path in paths {
            let is_anywhere = || {
                let mut pins = labelled.iter().flat_map(|item| item.active());
                pins.any(|pin| !matches!(declares(pin, path), Declared::No(_)))
            };
            let is_shared = matches!(pattern, ItemPattern::Upstream(_)) && is_anywhere();
            slips.extend(labelled.iter().flat_map(|item| in_item(pattern, path, item, is_shared)));
        }
    }
    slips
}

/// The items in service whose `sends_to` comes from this rule.
fn items_under<'a>(config: &Config, items: &Items<'a>, pattern: &ItemPattern) -> Vec<&'a PinnedItem> {
    let inherits = |item: &&PinnedItem| {
        let own = config.policies.access.get(&ItemPattern::Item(item.id.clone()));
        own.is_none_or(|own| own.sends_to.is_none())
            && item.newest().is_some_and(|pin| config.labels(&item.id, pin.side_effect).is_way_out())
    };
    match pattern {
        ItemPattern::Item(id) => items.get(id).copied().into_iter().collect(),
        ItemPattern::Upstream(_) => {
            items.values().copied().filter(|item| pattern.matches(&item.id)).filter(inherits).collect()
        }
    }
}

/// An upstream's label `is_shared` if another of its items has the argument, which this one then need not.
fn in_item(pattern: &ItemPattern, path: &ArgumentPath, item: &PinnedItem, is_shared: bool) -> Vec<Slip> {
    let has_it = |pin: &Pin| declares(pin, path) == Declared::Yes;
    let slip = |pin: &Pin| {
        let is_dropped = item.versions.iter().any(|earlier| earlier.version < pin.version && has_it(earlier));
        let is_added_later = item.versions.iter().any(|later| {
            later.version > pin.version
                && (is_shared || later.version.major == pin.version.major)
                && has_it(later)
        });
        let fault = match declares(pin, path) {
            Declared::Yes => return None,
            _ if is_dropped => "which the vendor no longer declares".to_owned(),
            Declared::No(hint) if !is_shared && !is_added_later => {
                format!("which is not one of its arguments{hint}")
            }
            _ => return None,
        };
        let message = format!("the `sends_to` of [access.\"{pattern}\"] names `{path}`, {fault}");
        let problem = if item.newest().is_some_and(|newest| newest.version == pin.version) {
            let help = "in policies/*.toml, list the arguments that name where its data goes";
            Problem::error(UNFIT, &item.id, message, help)
        } else {
            let version = format!("{}@{}", item.id, pin.version);
            let word = text::shell_word(&version);
            let help = format!("run `pinwall retire {word}`, or set `sends_to = true` while it serves");
            Problem::error(UNFIT, version, message, help)
        };
        Some(Slip { problem, unguarded: Some(ItemPattern::Item(item.id.clone())) })
    };
    item.active().filter_map(|pin| slip(pin)).collect()
}

fn declares(pin: &Pin, path: &ArgumentPath) -> Declared {
    pin.contract_for(&pin.definition.unpacked()).declares(path)
}
