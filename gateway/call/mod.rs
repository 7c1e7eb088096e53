//! What happens to a request once its caller is known: every check, the sending, and the audit record.
//!
//! Requests and replies here have the shape of revision 2026-07-28, whatever the two ends speak.
//! Start at `pipeline.rs`.

pub mod admission;
mod apps;
mod budgets;
mod context;
mod flow;
mod gateway;
mod input;
mod inspection;
mod ledger;
mod links;
pub mod methods;
mod not_found;
mod pipeline;
mod rates;
mod refusal;
mod replay;
mod request;
mod reservation;
mod response;
mod sanitize;
mod send;

pub use flow::AGREEMENT_ROUND;
pub use gateway::Gateway;
pub use input::{Parking, ROOTS_ROUND};
pub use request::{Client, Envelope, Reply, Request};
