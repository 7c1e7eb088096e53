//! What a vendor says that a tool does. It orders a review, and is never taken as the answer.

use crate::{
    json::Value,
    model::{ItemId, ItemKind, SideEffect, words},
};

words! {
    pub enum Hint {
        ReadOnly = "read-only",
        Idempotent = "idempotent",
        Writes = "it writes",
        Destructive = "destructive",
    }
}

impl Hint {
    pub fn of(definition: &Value) -> Option<Self> {
        let hint = |name| definition.get("annotations")?.get(name)?.as_bool();
        match (hint("readOnlyHint"), hint("destructiveHint"), hint("idempotentHint")) {
            (_, Some(true), _) => Some(Self::Destructive),
            (Some(true), ..) => Some(Self::ReadOnly),
            (.., Some(true)) => Some(Self::Idempotent),
            (Some(false), ..) | (_, Some(false), _) => Some(Self::Writes),
            _ => None,
        }
    }
}

/// For looking at an item that has no class yet: a tool is taken to write, unless its vendor says otherwise.
pub(super) fn likely_class(id: &ItemId, definition: &Value) -> SideEffect {
    let may_write = id.kind == ItemKind::Tool && Hint::of(definition) != Some(Hint::ReadOnly);
    if may_write { SideEffect::WriteIdempotent } else { SideEffect::Read }
}
