//! Classifying a change of a tool's input or output schema.

use super::{
    Change, branches,
    differences::{self, Difference, Effect, Side},
    patterns::Patterns,
    prover::{self, Verdict},
    reading,
    witness::{self, Witness},
};
use crate::{
    contract::{
        Contract, SchemaError, Terms, headers,
        schema::{Formats, Normal, Schema, has_lost_constraints, quoted},
    },
    json::Value,
    model::ChangeClass::{Major, Minor, Patch},
};

pub fn compare_inputs(old: Contract<'_>, new: Contract<'_>, changes: &mut Vec<Change>) -> Option<Witness> {
    let count = changes.len();
    let patterns = &mut Patterns::default();
    let vendors_differs = old.definition.get("inputSchema") != new.definition.get("inputSchema");
    if !vendors_differs && old.terms == new.terms {
        return None;
    }
    let mut found =
        input_changes(old, new, patterns).unwrap_or_else(|why| vec![unreadable(Side::Input, &why)]);
    found.extend(header_changes(old, new));
    if vendors_differs && new.terms.schema.is_some() {
        let mut beneath = changes_beneath(old, new, patterns);
        beneath.retain(|change| !found.contains(change));
        found.extend(beneath);
    }
    let breaks: Vec<&str> = found.iter().filter(|change| change.class == Major).map(|c| &*c.path).collect();
    let may_refuse = !breaks.is_empty() || old.terms.bind != new.terms.bind;
    let witness = may_refuse.then(|| witness::find(old, new, &breaks, patterns)).flatten();
    if witness.is_some()
        && let Some(at) = found.iter().position(|change| change.rule == UNPROVEN)
    {
        found.remove(at);
        explain_break(Side::Input, &mut found);
    }
    changes.extend(found);
    if vendors_differs && changes.len() == count {
        changes.push(respelled(Side::Input));
    }
    witness
}

pub fn compare_outputs(old: Contract<'_>, new: Contract<'_>, changes: &mut Vec<Change>) {
    let found = if new.terms.output_schema.is_some() && old.terms.output_schema == new.terms.output_schema {
        // Our schema hides the vendor's change, but results will show it.
        between_outputs(
            Contract { terms: new.terms, ..old }.vendors_output_schema(),
            new.vendors_output_schema(),
        )
    } else {
        between_outputs(old.output_schema(), new.output_schema())
    };
    let vendors_differs = old.definition.get("outputSchema") != new.definition.get("outputSchema");
    changes.extend(if found.is_empty() && vendors_differs { vec![respelled(Side::Output)] } else { found });
}

fn between_outputs(old: Option<&Value>, new: Option<&Value>) -> Vec<Change> {
    let path = Side::Output.path();
    match (old, new) {
        (Some(_), None) => {
            vec![Change::new(Major, "output-removed", path, "results no longer have a schema")]
        }
        (None, Some(_)) => vec![Change::new(Minor, "output-added", path, "results now have a schema")],
        (Some(old), Some(new)) if old != new => {
            output_changes(old, new).unwrap_or_else(|why| vec![unreadable(Side::Output, &why)])
        }
        _ => Vec::new(),
    }
}

const UNPROVEN: &str = "unproven";

/// The vendor's own change, where our schema hides it. The vendor will still hold calls against theirs.
fn changes_beneath(old: Contract<'_>, new: Contract<'_>, patterns: &mut Patterns) -> Vec<Change> {
    let terms = &Terms::default();
    let (was, is) = (Contract { terms, ..old }, Contract { terms, ..new });
    let mut since = |old: Contract<'_>| {
        input_changes(old, is, patterns).unwrap_or_else(|why| vec![unreadable(Side::Input, &why)])
    };
    if old.terms.schema == new.terms.schema {
        return since(was);
    }
    // A reviewer is mending the schema. A broken one says nothing of what the vendor accepts.
    if Schema::verified(is.input_schema(), Formats::Ignored).is_err()
        || has_lost_constraints(old.input_schema(), is.input_schema())
    {
        return Vec::new();
    }
    let is_break = |change: &Change| change.class == Major;
    let served = Terms { schema: old.terms.schema.clone(), ..Terms::default() };
    if served.schema.is_some() && !since(Contract { terms: &served, ..old }).iter().any(is_break) {
        return Vec::new();
    }
    since(was).into_iter().filter(is_break).collect()
}

fn input_changes(
    old: Contract<'_>,
    new: Contract<'_>,
    patterns: &mut Patterns,
) -> Result<Vec<Change>, SchemaError> {
    let same_terms = old.terms.open == new.terms.open && old.terms.narrow == new.terms.narrow;
    let (before, after) = (reading::input(old), reading::input(new));
    if same_terms && before == after {
        return Ok(Vec::new());
    }
    let (before, after) = (Normal::of(&before)?, Normal::of(&after)?);
    if same_terms && before == after {
        return Ok(Vec::new());
    }
    let (accepted_before, accepted_after) =
        (reading::accepted(&before, old)?, reading::accepted(&after, new)?);
    let sent_before = reading::sent(&before, old)?;
    let mut forward = prover::covers(&accepted_after, &sent_before, patterns);
    // Closing nested objects can hide from the prover that a part did not change at all.
    if matches!(forward, Verdict::Unknown(_))
        && sent_before != accepted_before
        && prover::covers(&accepted_after, &accepted_before, patterns) == Verdict::Proven
    {
        forward = Verdict::Proven;
    }
    if forward == Verdict::Proven && old.terms.narrow != new.terms.narrow && reading::asserts_format(new)? {
        forward = Verdict::Unknown("the narrowing asserts a `format`, and formats are not compared");
    }
    let is_renarrowed = old.terms.narrow != new.terms.narrow;
    if forward == Verdict::Proven && is_renarrowed && reading::has_within(new) {
        forward = Verdict::Unknown("the narrowing has `within`, which is not compared");
    }
    if matches!(forward, Verdict::Unknown(_)) {
        [old, new]
            .into_iter()
            .try_for_each(|side| Schema::verified(side.input_schema(), Formats::Ignored).map(drop))?;
    }
    let is_equivalent = forward == Verdict::Proven
        && !(is_renarrowed && reading::has_within(old))
        && prover::covers(&sent_before, &reading::sent(&after, new)?, patterns) == Verdict::Proven
        && prover::covers(&accepted_before, &accepted_after, patterns) == Verdict::Proven;
    let mut differences = differences::between(&accepted_before, &accepted_after, Side::Input, patterns);
    let is_whole = branches::compare(&before, &after, &mut differences);
    let mut changes = judge(Side::Input, differences, forward, is_equivalent);
    if !is_whole && changes.iter().all(|change| change.class != Major) {
        changes.push(unproven(Side::Input, "its unions have too many branches to compare one by one"));
    }
    Ok(changes)
}

fn output_changes(old: &Value, new: &Value) -> Result<Vec<Change>, SchemaError> {
    let (before, after) = (Normal::of(old)?, Normal::of(new)?);
    if before == after {
        return Ok(Vec::new());
    }
    let patterns = &mut Patterns::default();
    let forward = prover::covers(&before, &after, patterns);
    let is_equivalent =
        forward == Verdict::Proven && prover::covers(&after, &before, patterns) == Verdict::Proven;
    Ok(judge(
        Side::Output,
        differences::between(&before, &after, Side::Output, patterns),
        forward,
        is_equivalent,
    ))
}

/// Gives each difference its class, and drops those that the prover showed to be only spelling.
fn judge(side: Side, differences: Vec<Difference>, forward: Verdict, is_equivalent: bool) -> Vec<Change> {
    let classed = differences.into_iter().filter_map(|Difference { rule, path, effect, message }| {
        let class = match effect {
            Effect::Breaks => Major,
            Effect::MayBreak if forward != Verdict::Proven => Major,
            Effect::Harmless if !is_equivalent => Minor,
            Effect::Unenforced => Minor,
            Effect::MayBreak | Effect::Harmless => return None,
        };
        Some(Change { rule, path, class, message })
    });
    let mut changes: Vec<Change> = classed.collect();
    match forward {
        Verdict::Refuted => explain_break(side, &mut changes),
        Verdict::Unknown(why) => changes.push(unproven(side, why)),
        Verdict::Proven if !is_equivalent && changes.is_empty() => changes.push(match side {
            Side::Input => {
                Change::new(Minor, "accepts-more", side.path(), "every old call is accepted, and maybe more")
            }
            Side::Output => {
                Change::new(Minor, "promises-more", side.path(), "results keep every old promise")
            }
        }),
        Verdict::Proven => {}
    }
    changes
}

/// For a break that no named difference accounts for.
fn explain_break(side: Side, changes: &mut Vec<Change>) {
    if changes.iter().all(|change| change.class != Major) {
        changes.push(match side {
            Side::Input => Change::new(Major, "accepts-less", side.path(), "some old calls are now refused"),
            Side::Output => {
                Change::new(Major, "promises-less", side.path(), "some results now break the old schema")
            }
        });
    }
}

/// The vendor refuses a call that lacks a header it asks for, and the old version does not send it.
fn header_changes(old: Contract<'_>, new: Contract<'_>) -> Vec<Change> {
    let [before, after] =
        [old, new].map(|side| headers::header_params(side.input_schema()).unwrap_or_default());
    let was_sent = |path: &[String]| {
        let declared = old.input_schema().get("properties");
        declared.is_none_or(|all| path.first().is_some_and(|argument| all.get(argument).is_some()))
    };
    let added = after.iter().filter(|param| !before.contains(param) && was_sent(&param.path));
    let describe = |argument: String| format!("{} must now be repeated in a header", quoted(argument));
    added
        .map(|param| Change::new(Major, "header-added", Side::Input.path(), describe(param.path.join("."))))
        .collect()
}

fn unproven(side: Side, why: &str) -> Change {
    Change::new(
        Major,
        UNPROVEN,
        side.path(),
        format!("compatibility is not proven, so this counts as major: {why}"),
    )
}

fn unreadable(side: Side, why: &SchemaError) -> Change {
    unproven(side, &format!("one of the schemas cannot be used, as {why}"))
}

fn respelled(side: Side) -> Change {
    Change::new(Patch, "schema-respelled", side.path(), "only the schema's wording or spelling changed")
}
