//! What a definition promises: how it is served, which calls it accepts, and whom a change breaks.
//!
//! Everything here is a pure function of its arguments.

mod classify;
mod definition;
mod faults;
mod lint;
mod schema;
mod served;
mod terms;
mod volatile;

pub use classify::{Change, Classification, classify, rides_out};
pub use definition::{Contract, definition_hash};
pub use lint::{Draft, Finding, Neighbours, Rule, Severity, lint};
pub use terms::{Binding, Terms, TermsError};
pub use volatile::suggest_ignores;
