//! Whether a new contract still accepts every call, and promises every result, that the old one did.

use serde::Serialize;

use super::Contract;
use crate::{
    json::Value,
    model::{ChangeClass, SideEffect},
};

#[derive(Debug, Clone, Serialize)]
pub struct Classification {
    pub class: ChangeClass,
    /// Worst first.
    pub changes: Vec<Change>,
    /// Arguments that the gateway accepts under the old contract and refuses under the new.
    pub witness: Option<Value>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Change {
    pub rule: &'static str,
    /// A JSON Pointer into the definition, or `/terms/…` or `/side_effect`.
    pub path: String,
    pub class: ChangeClass,
    pub message: String,
}

pub fn classify(old: Contract<'_>, new: Contract<'_>) -> Classification {
    let same = old.matches(new.definition) && old.terms == new.terms && old.side_effect == new.side_effect;
    let class = if same { ChangeClass::None } else { ChangeClass::Major };
    let message = "compatibility is not proven".into();
    let change = Change { rule: "unproven", path: String::new(), class, message };
    Classification { class, changes: (!same).then_some(change).into_iter().collect(), witness: None }
}

/// Whether calls may go on under the pin although the upstream now publishes `live`.
pub fn rides_out(pinned: Contract<'_>, live: &Value) -> bool {
    pinned.side_effect != SideEffect::Irreversible && pinned.matches(live)
}
