//! Metrics, traces and logs, named by OpenTelemetry's conventions for MCP.
//!
//! There is one set per process. Until [`Telemetry::start`] has found somewhere for metrics or spans to
//! go, recording them does nothing. Labels and span names come from pins and constants, never from a request.

mod client;
mod environment;
mod events;
mod export;
mod logs;
mod operation;
mod series;
mod trace;
mod vital;

pub use environment::Error;
pub use events::{Rejection, count_unknown_outcome, count_view_built};
pub use export::Telemetry;
pub use logs::{logs_are_json, start_logging};
pub use operation::{Ending, Operation};
pub use series::Series;
pub use trace::{Carried, Hop, Trace};
pub use vital::Vital;
