//! Naming what differs between two schemas, place by place. This explains a verdict and never makes one,
//! except that a removed argument always breaks.

use std::collections::{HashSet, VecDeque};

use indexmap::IndexSet;

use super::{DEFAULT_CHANGED, patterns::Patterns};
use crate::{
    contract::schema::{Normal, Place, Step, double, options, quoted, required, types},
    json::Value,
};

pub const MAX_WORK: usize = 200_000;
const FLOORS: [&str; 5] = ["minimum", "exclusiveMinimum", "minLength", "minItems", "minProperties"];
const CEILINGS: [&str; 5] = ["maximum", "exclusiveMaximum", "maxLength", "maxItems", "maxProperties"];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Side {
    Input,
    Output,
}

pub struct Difference {
    pub rule: &'static str,
    pub path: String,
    pub effect: Effect,
    pub message: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Effect {
    Breaks,
    /// Inputs look narrower, or outputs wider.
    MayBreak,
    Harmless,
    /// It changes no verdict of the validator, but may change what the tool does.
    Unenforced,
}

impl Side {
    pub fn path(self) -> &'static str {
        match self {
            Self::Input => "/inputSchema",
            Self::Output => "/outputSchema",
        }
    }

    fn effect(self, is_narrower: bool) -> Effect {
        if is_narrower == (self == Self::Input) { Effect::MayBreak } else { Effect::Harmless }
    }
}

pub fn between(old: &Normal, new: &Normal, side: Side, patterns: &mut Patterns) -> Vec<Difference> {
    let (mut found, mut seen) = (Vec::new(), HashSet::new());
    let mut pending = VecDeque::from([Pair::top(old, new, side)]);
    let mut work = 0;
    while let Some(pair) = pending.pop_front() {
        if seen.insert((pair.old.identity(), pair.new.identity())) && !pair.compare_types(&mut found) {
            pair.compare_options(&mut found);
            pair.compare_bounds(&mut found);
            pair.compare_patterns(patterns, &mut found);
            pair.compare_annotations(&mut found);
            pair.compare_members(&mut found);
            work += pair.cost();
            if work > MAX_WORK {
                break;
            }
            pending.extend(pair.shared_parts());
        }
    }
    found
}

/// One place under both schemas.
pub struct Pair<'a> {
    side: Side,
    pub old: Place<'a>,
    pub new: Place<'a>,
    path: String,
    /// As a person would write it: `lines[].amount`.
    label: String,
}

impl<'a> Pair<'a> {
    pub fn top(old: &'a Normal, new: &'a Normal, side: Side) -> Self {
        Self { side, old: old.top(), new: new.top(), path: side.path().into(), label: String::new() }
    }

    /// The same place, seen through fewer of its schemas.
    pub fn through(&self, old: Place<'a>, new: Place<'a>) -> Self {
        Self { side: self.side, old, new, path: self.path.clone(), label: self.label.clone() }
    }

    /// Of comparing it, in the units of [`MAX_WORK`].
    pub fn cost(&self) -> usize {
        (self.old.names().len() + self.new.names().len() + 2) * self.old.all().chain(self.new.all()).count()
    }

    /// The differences that count even if no call is refused. `None` if no type is common to both sides.
    pub fn silent_differences(&self) -> Option<Vec<Difference>> {
        if self.compare_types(&mut Vec::new()) {
            return None;
        }
        let mut found = Vec::new();
        self.compare_members(&mut found);
        found.retain(|difference| difference.effect == Effect::Breaks);
        self.compare_annotations(&mut found);
        Some(found)
    }

    fn step(&self, step: Step<'_>) -> Self {
        let dot = if self.label.is_empty() { "" } else { "." };
        let label = match step {
            Step::Member(name) => format!("{}{dot}{name}", self.label),
            Step::Extra => format!("{}{dot}*", self.label),
            Step::Element(_) => format!("{}[]", self.label),
        };
        Self {
            side: self.side,
            old: self.old.step(step),
            new: self.new.step(step),
            path: step.pointer(&self.path),
            label,
        }
    }

    pub fn shared_parts(&self) -> Vec<Self> {
        let (before, after) = (self.old.names(), self.new.names());
        let members = before.intersection(&after).map(|name| Step::Member(name));
        let extra = (!is_closed(&self.old) && !is_closed(&self.new)).then_some(Step::Extra);
        let both_hold_arrays = [&self.old, &self.new].iter().all(|place| allows(&type_names(place), "array"));
        let elements =
            (0..=self.old.tuple_length().max(self.new.tuple_length())).filter(|_| both_hold_arrays);
        members.chain(extra).chain(elements.map(Step::Element)).map(|step| self.step(step)).collect()
    }

    fn difference(&self, rule: &'static str, effect: Effect, what: impl std::fmt::Display) -> Difference {
        let subject = match (self.side, self.label.as_str()) {
            (Side::Input, "") => "the input".into(),
            (Side::Output, "") => "the result".into(),
            (Side::Input, label) => quoted(label),
            (Side::Output, label) => format!("the result's {}", quoted(label)),
        };
        Difference { rule, path: self.path.clone(), effect, message: format!("{subject} {what}") }
    }

    /// Returns whether the two have no type in common, so that nothing else is worth saying.
    fn compare_types(&self, found: &mut Vec<Difference>) -> bool {
        if is_forbidden(&self.old) != is_forbidden(&self.new) {
            let (rule, what) = if is_forbidden(&self.new) {
                ("type-narrowed", "is now forbidden")
            } else {
                ("type-widened", "is now allowed")
            };
            found.push(self.difference(rule, self.side.effect(is_forbidden(&self.new)), what));
            return true;
        }
        let (before, after) = (type_names(&self.old), type_names(&self.new));
        let within = |some: &IndexSet<&str>, all: &IndexSet<&str>| {
            all.is_empty() || (!some.is_empty() && some.iter().all(|name| allows(all, name)))
        };
        let (rule, effect) = match (within(&before, &after), within(&after, &before)) {
            (true, true) => return false,
            (true, false) => ("type-widened", self.side.effect(false)),
            (false, true) => ("type-narrowed", self.side.effect(true)),
            (false, false) => ("type-changed", Effect::MayBreak),
        };
        let [was, is] = [&before, &after].map(|names| match names.is_empty() {
            true => "any type".into(),
            false => quoted(Vec::from_iter(names.iter().copied()).join(" | ")),
        });
        found.push(self.difference(rule, effect, format_args!("goes from {was} to {is}")));
        rule == "type-changed" && before.iter().all(|name| *name == "null" || !after.contains(name))
    }

    fn compare_options(&self, found: &mut Vec<Difference>) {
        let (before, after) = (allowed_values(&self.old), allowed_values(&self.new));
        let mut note = |rule, is_narrower, verb: &str, values: Vec<&String>| {
            let more =
                if values.len() > 8 { format!(" and {} more", values.len() - 8) } else { String::new() };
            let listed: Vec<String> = values.iter().take(8).map(quoted).collect();
            if !listed.is_empty() {
                let what = format!("{verb} {}{more}", listed.join(", "));
                found.push(self.difference(rule, self.side.effect(is_narrower), what));
            }
        };
        if before.is_empty() {
            note("enum-narrowed", true, "is now limited to", after.iter().collect());
        } else if after.is_empty() {
            note("enum-widened", false, "is no longer limited to", before.iter().collect());
        } else {
            note("enum-narrowed", true, "can no longer be", before.difference(&after).collect());
            note("enum-widened", false, "can now also be", after.difference(&before).collect());
        }
    }

    fn compare_bounds(&self, found: &mut Vec<Difference>) {
        for (keyword, sign) in FLOORS.map(|key| (key, -1.0)).into_iter().chain(CEILINGS.map(|key| (key, 1.0)))
        {
            let room =
                |limit: Option<&Value>| limit.and_then(double).map_or(f64::INFINITY, |number| number * sign);
            let [before, after] = [&self.old, &self.new].map(|place| {
                let limits = place.possible().filter_map(|schema| schema.get(keyword));
                limits.min_by(|a, b| room(Some(a)).total_cmp(&room(Some(b))))
            });
            if room(before) != room(after) {
                let is_narrower = room(after) < room(before);
                let rule = if is_narrower { "bound-narrowed" } else { "bound-widened" };
                let what = transition(keyword, before.as_slice(), after.as_slice());
                found.push(self.difference(rule, self.side.effect(is_narrower), what));
            }
        }
    }

    fn compare_patterns(&self, patterns: &mut Patterns, found: &mut Vec<Difference>) {
        let (before, after) = (self.old.values("pattern"), self.new.values("pattern"));
        let mut implies = |given: &[&Value], wanted: &[&Value]| {
            let given: Vec<&str> = given.iter().filter_map(|pattern| pattern.as_str()).collect();
            let mut wanted = wanted.iter().filter_map(|pattern| pattern.as_str());
            wanted.all(|wide| {
                given.contains(&wide) || given.iter().any(|narrow| patterns.includes(wide, narrow))
            })
        };
        let (rule, effect) = match (implies(&before, &after), implies(&after, &before)) {
            (true, true) => return,
            (true, false) => ("pattern-widened", self.side.effect(false)),
            (false, true) => ("pattern-narrowed", self.side.effect(true)),
            (false, false) => ("pattern-changed", Effect::MayBreak),
        };
        found.push(self.difference(rule, effect, transition("pattern", &before, &after)));
    }

    fn compare_annotations(&self, found: &mut Vec<Difference>) {
        for (keyword, rule) in [("default", DEFAULT_CHANGED), ("format", "format-changed")] {
            let (before, after) = (self.old.values(keyword), self.new.values(keyword));
            if before.len() != after.len() || before.iter().any(|value| !after.contains(value)) {
                found.push(self.difference(rule, Effect::Unenforced, transition(keyword, &before, &after)));
            }
        }
    }

    fn compare_members(&self, found: &mut Vec<Difference>) {
        if [&self.old, &self.new].iter().any(|place| !allows(&type_names(place), "object")) {
            return;
        }
        let (before, after) = (self.old.names(), self.new.names());
        let [needed_before, needed_after] =
            [&self.old, &self.new].map(|place| place.possible().flat_map(required).collect::<HashSet<_>>());
        let is_input = self.side == Side::Input;
        for &name in before.union(&after) {
            let is_needed = (needed_before.contains(name), needed_after.contains(name));
            let (rule, effect, what) = match (before.contains(name), after.contains(name), is_needed) {
                (true, false, _) if is_forbidden(&self.old.step(Step::Member(name))) => continue,
                (true, false, _) if is_input => ("property-removed", Effect::Breaks, "was removed"),
                (true, false, _) => ("property-removed", Effect::MayBreak, "was removed"),
                (false, true, (_, true)) if is_input => {
                    ("required-added", Effect::MayBreak, "is new and required")
                }
                (false, true, _) if !is_input && is_closed(&self.old) => (
                    "property-added",
                    Effect::MayBreak,
                    "was added, and the old schema forbids other properties",
                ),
                (false, true, _) => ("property-added", Effect::Harmless, "was added"),
                (.., (false, true)) => ("required-added", self.side.effect(true), "is now required"),
                (.., (true, false)) => ("required-removed", self.side.effect(false), "is no longer required"),
                _ => continue,
            };
            found.push(self.step(Step::Member(name)).difference(rule, effect, what));
        }
        let was_taken_as_closed =
            is_input && !self.label.is_empty() && !before.is_empty() && !self.old.invites_extras();
        found.extend(match (is_closed(&self.old), is_closed(&self.new)) {
            (false, true) => {
                let effect = if was_taken_as_closed { Effect::Unenforced } else { self.side.effect(true) };
                Some(self.difference("object-closed", effect, "no longer allows undeclared properties"))
            }
            (true, false) => Some(self.difference(
                "object-opened",
                self.side.effect(false),
                "now allows undeclared properties",
            )),
            _ => None,
        });
    }
}

fn transition(keyword: &str, before: &[&Value], after: &[&Value]) -> String {
    let show = |values: &[&Value]| {
        let each = values.iter().take(3).map(|value| {
            if keyword == "default" { None } else { value.as_str() }.map_or_else(|| quoted(value), quoted)
        });
        each.collect::<Vec<_>>().join(", ")
    };
    match (before, after) {
        ([], _) => format!("gains the {keyword} {}", show(after)),
        (_, []) => format!("loses its {keyword} {}", show(before)),
        _ => format!("changes its {keyword} from {} to {}", show(before), show(after)),
    }
}

/// Empty where no type is stated.
fn type_names<'a>(place: &Place<'a>) -> IndexSet<&'a str> {
    place.possible().flat_map(types).collect()
}

fn allows(names: &IndexSet<&str>, name: &str) -> bool {
    names.is_empty() || names.contains(name) || (name == "integer" && names.contains("number"))
}

fn allowed_values(place: &Place<'_>) -> IndexSet<String> {
    let mut values: IndexSet<String> = place.possible().flat_map(options).map(Value::to_string).collect();
    for schema in place.certain().filter(|schema| options(schema).next().is_some()) {
        let own: HashSet<String> = options(schema).map(Value::to_string).collect();
        values.retain(|value| own.contains(value));
    }
    values
}

fn is_closed(place: &Place<'_>) -> bool {
    !place.invites_extras() && place.step(Step::Extra).possible().any(|rule| *rule == Value::Bool(false))
}

fn is_forbidden(place: &Place<'_>) -> bool {
    place.certain().any(|schema| *schema == Value::Bool(false))
}
