//! The plan file: written by `review --plan`, edited by a reviewer, and read by `publish --plan`.

mod publish;
mod read;
mod write;

pub use write::{of_differences, of_labels, save};

use super::Decisions;
use crate::{
    config::edit::RuleChange,
    contract::definition_hash,
    json::Value,
    model::{ItemId, ItemPattern},
};

/// Format 1 has only rows, under `[items]`.
const FORMAT: i64 = 2;
const UNANSWERED: &str = "?";

#[derive(Default)]
pub struct Plan {
    /// In the order of their ids.
    rows: Vec<Row>,
    rules: Vec<RuleAnswers>,
    /// Whether it has `[[labels]]`, as one from `review --labels` does.
    is_for_labels: bool,
}

/// An item to publish.
struct Row {
    id: ItemId,
    decisions: Decisions,
    seen: String,
    /// `None` unless the plan asks for it.
    confirmed: Option<bool>,
}

/// What the plan says about one access rule.
struct RuleAnswers {
    pattern: ItemPattern,
    /// Without what is unanswered.
    change: RuleChange,
    leaves_sends_to_open: bool,
    leaves_untrusted_open: bool,
}

/// Half of the hash keeps the rows short, and is still too much to forge.
fn seen(definition: &Value) -> String {
    hex::encode(&definition_hash(definition).as_bytes()[..16])
}
