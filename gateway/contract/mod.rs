//! What a definition promises: how it is served, which calls it accepts, and whom a change breaks.
//!
//! Everything here is a pure function of its arguments.

mod apps;
mod arguments;
mod classify;
mod declared;
mod definition;
mod destinations;
mod faults;
mod guard;
mod headers;
mod lint;
mod lock;
mod mentions;
mod order;
mod schema;
mod served;
pub mod skill;
mod terms;
#[cfg(test)]
mod testing;
mod uri_template;
mod volatile;

pub use apps::{is_app, points_to_app};
pub use arguments::{Narrowing, Narrowings, Selector, ToolRules, ValidArguments, Violation};
pub use classify::{Change, Classification, classify, rides_out};
pub use declared::{Declared, WHOLE_URI};
pub use definition::{Contract, definition_hash};
pub use guard::{Fit, Guard, Misfit, MisfitKind};
pub use headers::{HeaderParam, header_params};
pub use lint::{Draft, Finding, Neighbours, Rule, Severity, lint};
pub use lock::{Agreement, Lock};
pub use schema::SchemaError;
pub use served::{REPEAT_ARGUMENT, add_repeat_argument};
pub use terms::{Binding, Terms};
pub use uri_template::{UriTemplate, Vars};
pub use volatile::{suggest_ignores, varying_parts};
