//! Writing a review's answers to the policy files. `tell` hears of each file that changes.

use indexmap::IndexMap;

use super::{Error, page::count};
use crate::{
    config::{
        Config, Folder, Rule,
        edit::{self, RuleChange},
    },
    flow::Mode,
    model::{ItemKind, ItemPattern},
    pins::Pins,
};

/// The rule as it is written, with no defaults.
pub fn written(config: &Config, pattern: &ItemPattern) -> Rule {
    config.policies.access.get(pattern).cloned().unwrap_or_default()
}

/// Whether nothing of an upstream was ever pinned for callers, so that its `*` rule can change freely.
pub fn is_first_review(pins: &Pins, upstream: &str) -> bool {
    !pins.items().any(|item| item.id.upstream == upstream && item.id.kind != ItemKind::Code)
}

/// Passes over what the rules say already.
pub fn save_rules(
    folder: &Folder,
    changes: &[(ItemPattern, RuleChange)],
    tell: fn(&str),
) -> Result<(), Error> {
    let (mut config, mut files) = (Config::load(folder)?, IndexMap::<String, usize>::new());
    for (pattern, change) in changes {
        let before = written(&config, pattern);
        change.apply(&mut config, pattern.clone());
        if written(&config, pattern) != before {
            *files.entry(edit::set_access_rule(folder, pattern, change)?).or_default() += 1;
        }
    }
    files.iter().for_each(|(file, rules)| tell(&format!("wrote {} to {file}", count(*rules, "access rule"))));
    Ok(())
}

/// Adds `[flow]` if there is none.
pub fn turn_flow_on(folder: &Folder, mode: Mode, tell: fn(&str)) -> Result<(), Error> {
    if Config::load(folder)?.policies.flow.is_none() {
        let file = edit::add_flow(folder, mode)?;
        tell(&match mode {
            Mode::Enforce => {
                format!("turned the data-flow rule on in {file}; list your own domains under `trusted` there")
            }
            Mode::Observe => format!(
                "the data-flow rule now observes; when `pinwall flows` looks right, set `mode = \"enforce\"` in {file}"
            ),
        });
    }
    Ok(())
}
