//! What the console and the commands share: what a decider is told, and what comes of a decision.

mod outlook;
pub mod reach;
mod ruling;
mod story;
mod summary;
pub mod suspending;

pub use outlook::{Outlook, Suspended};
pub use ruling::{Ruling, deny, end_trust, grant, resolve};
pub use story::Story;
pub use summary::{summarize_approvals, summarize_calls};

use crate::json;

/// `None` if the store's copy is damaged.
pub fn parse_arguments(arguments: bytes::Bytes) -> Option<json::Value> {
    json::Value::from_raw(json::Text::parse(arguments, 1024).ok()?.raw()).ok()
}
