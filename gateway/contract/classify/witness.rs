//! Finding a call that proves a break. Samples are only guesses: the gateway's own rules confirm each.

use std::ops::ControlFlow::{Break, Continue};

use super::{patterns::Patterns, reading, samples::Sampler};
use crate::{
    contract::{
        Contract, ToolRules,
        schema::{Formats, Normal, Schema},
    },
    json::Value,
    model::Principal,
};

pub struct Witness {
    pub arguments: Value,
    pub is_repairable: bool,
}

/// `breaks` are the paths at which a break is suspected.
pub fn find(
    old: Contract<'_>,
    new: Contract<'_>,
    breaks: &[&str],
    patterns: &mut Patterns,
) -> Option<Witness> {
    // A schema that does not compile refuses everything, which would prove nothing.
    Schema::verified(new.input_schema(), Formats::Ignored).ok()?;
    let (old_rules, new_rules) = (ToolRules::compile(old, old).ok()?, ToolRules::compile(new, new).ok()?);
    let [before, after] = [old, new].map(|side| reading::accepted(&Normal::of(&reading::input(side))?, side));
    let (before, after) = (before.ok()?, after.ok()?);
    let mut principal = Principal::of_caller("caller", Some("tenant"));
    principal.subject = Some("subject".into());

    let mut best = None;
    let mut confirm = |mut arguments: Value| {
        if let Value::Object(members) = &mut arguments {
            members.retain(|name, _| !old.terms.bind.contains_key(name));
        }
        let text = arguments.to_text();
        if !old_rules.accepts_as_sent(&text, &principal) || new_rules.accepts_as_sent(&text, &principal) {
            return Continue(());
        }
        let is_repairable = new_rules.validate(&text, &principal, None).is_ok();
        if !is_repairable || best.is_none() {
            best = Some(Witness { arguments, is_repairable });
        }
        if is_repairable { Continue(()) } else { Break(()) }
    };
    // First only where a break is suspected, and then anywhere.
    let _ = [Some(breaks), None].into_iter().find(|focus| {
        let mut sampler = Sampler::new(&before, *focus, patterns);
        sampler.sample(&after.top(), &mut confirm)
    });
    best
}
