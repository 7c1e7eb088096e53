//! Deciding offline what may be served: differences, who breaks, and the rules of `publish` and `check`.

mod check;
mod code;
mod conditions;
mod difference;
mod edit;
mod held;
mod history;
mod impact;
mod issuers;
mod labelled_arguments;
mod names;
pub mod page;
mod problem;
mod publish;
mod registry;
mod renames;
mod retire;
mod rules;
mod selection;
mod settings;
mod slips;
mod version;

pub use difference::{Difference, Report};
pub use impact::{Affected, Impact, Records};
pub use issuers::token_problems;
pub use problem::{Level, Problem};
pub use publish::{BREAKS_CALLERS, Decisions, Publication, Published, Term};
pub use registry::{Fetches, Pending, Registry, Status, digest};
pub use renames::POSSIBLE_RENAME;
pub use retire::TERMS_LIFTED;
pub use rules::CLASS_LOWERED;
pub use selection::Selection;
pub use settings::{mark_loosened_sandboxes, setting_changes};
pub use slips::{Unguarded, require_guards};
