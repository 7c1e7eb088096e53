//! What the views offer, set against what the records say was called.

mod flows;
mod holds;
mod report;
mod sequences;

pub use flows::Flows;
pub use holds::{Holds, Whose};
pub use report::{Caller, Calls, Group, Report, Tool};
pub use sequences::{Sequence, find_sequences};
