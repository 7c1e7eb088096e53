//! Installations, mock upstreams and clients for the tests. Everything is synchronous, stays on
//! loopback and in temporary folders, and is cleaned up when dropped.
//!
//! ```ignore
//! let site = Site::new();
//! let bank = site.bank(Transport::Http, MODERN, &["balance", "transfer"]);
//! bank.on("transfer", |call| call.cut());
//! let gateway = site.serve();
//! gateway.client("alice").call("bank_transfer", json!({"amount": 5})).refused("outcome_unknown");
//! assert_eq!(bank.calls("transfer").len(), 1);
//! ```

mod client;
pub mod git;
mod help;
mod http;
mod mock;
mod process;
mod site;
mod terminal;
mod wait;

pub use client::*;
pub use help::Help;
pub use http::Head;
pub use mock::*;
pub use process::*;
pub use serde_json::{Value, json};
pub use site::*;
pub use terminal::*;
pub use wait::*;

pub const MODERN: &str = "2026-07-28";
pub const LEGACY: &str = "2025-11-25";
pub const ERAS: [&str; 2] = [LEGACY, MODERN];
pub const REVISIONS: [&str; 5] = ["2024-11-05", "2025-03-26", "2025-06-18", LEGACY, MODERN];

/// Applies a JSON merge patch: objects merge, `null` removes, anything else replaces.
pub fn patched(mut target: Value, patch: Value) -> Value {
    let Value::Object(changes) = patch else { return patch };
    if !target.is_object() {
        target = json!({});
    }
    for (key, change) in changes {
        if change.is_null() {
            target.as_object_mut().unwrap().shift_remove(&key);
        } else {
            target[&key] = patched(target[&key].take(), change);
        }
    }
    target
}

#[track_caller]
pub fn assert_contains(text: &str, part: &str) {
    assert!(text.contains(part), "expected {part:?} in:\n{text}");
}

#[track_caller]
pub fn assert_lacks(text: &str, part: &str) {
    assert!(!text.contains(part), "did not expect {part:?} in:\n{text}");
}
