//! Whether a new contract still accepts every call, and promises every result, that the old one did.
//!
//! The prover decides. The named differences only explain its verdict, and a witness only
//! illustrates it, so neither can make a break look harmless.

mod branches;
#[cfg(test)]
mod containment;
mod decompose;
mod differences;
mod fields;
mod patterns;
mod prover;
mod reading;
mod samples;
mod scalars;
mod schemas;
mod shape;
#[cfg(test)]
mod soundness;
#[cfg(test)]
mod tests;
mod witness;

use std::cmp::Reverse;

use serde::Serialize;

use super::{Contract, definition::with_parts_of, lint};
use crate::{
    json::Value,
    model::{ChangeClass, ItemKind, SideEffect},
};

const DEFAULT_CHANGED: &str = "default-changed";
const HINT_RISKIER: &str = "hint-riskier";

#[derive(Debug, Clone, Serialize)]
pub struct Classification {
    pub class: ChangeClass,
    /// Worst first.
    pub changes: Vec<Change>,
    /// Arguments that are valid under the old contract and invalid under the new.
    pub witness: Option<Value>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Change {
    pub rule: &'static str,
    /// A JSON Pointer into the definition, read through references and unions; or `/terms/…` or `/side_effect`.
    pub path: String,
    pub class: ChangeClass,
    pub message: String,
}

impl Change {
    fn new(
        class: ChangeClass,
        rule: &'static str,
        path: impl Into<String>,
        message: impl Into<String>,
    ) -> Self {
        Self { rule, path: path.into(), class, message: message.into() }
    }
}

pub fn classify(old: Contract<'_>, new: Contract<'_>) -> Classification {
    // The new pin is enforced as it stands, so an ignored constraint still counts here.
    let ignored: Vec<String> = new.terms.ignore.iter().filter(|at| !constrains(at)).cloned().collect();
    let definition = with_parts_of(old.definition, &ignored, new.definition);
    let new = Contract { definition: &definition, ..new };

    let mut changes = fields::compare(old, new);
    let mut witness = None;
    if new.kind == ItemKind::Tool {
        witness = schemas::compare_inputs(old, new, &mut changes);
        schemas::compare_outputs(old, new, &mut changes);
    }
    changes.sort_by_key(|change| Reverse(change.class));
    if let Some(worst) =
        changes.first_mut().filter(|_| witness.as_ref().is_some_and(|found| found.is_repairable))
    {
        worst.message += "; the witness is invalid as sent, but the gateway would repair it";
    }
    Classification {
        class: changes.first().map_or(ChangeClass::None, |worst| worst.class),
        changes,

        witness: witness.map(|witness| witness.arguments),
    }
}

/// Whether calls may go on under the pin although the upstream now publishes `live`.
pub fn rides_out(pinned: Contract<'_>, live: &Value) -> bool {
    if pinned.side_effect == SideEffect::Irreversible {
        return false;
    }
    let live = with_parts_of(pinned.definition, &pinned.terms.ignore, live);
    let live = Contract { definition: &live, ..pinned };
    let is_harmless = |change: &Change| {
        change.class < ChangeClass::Major && ![DEFAULT_CHANGED, HINT_RISKIER].contains(&change.rule)
    };
    !lint::blocks_change(pinned, live) && classify(pinned, live).changes.iter().all(is_harmless)
}

/// Whether the pointer may lead to something that decides which values are valid.
fn constrains(pointer: &str) -> bool {
    let (parent, last) = pointer.rsplit_once('/').unwrap_or_default();
    let is_annotation = matches!(last, "description" | "title" | "default" | "examples")
        && !parent.split('/').any(|token| matches!(token, "const" | "enum"))
        && !parent.rsplit('/').next().is_some_and(super::schema::holds_named_schemas);
    !is_annotation
        && ["/inputSchema", "/outputSchema", "/arguments"].iter().any(|part| pointer.starts_with(part))
}
