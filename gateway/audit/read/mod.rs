//! Reading the log back: verifying it, searching it and exporting it. Everything here blocks.

mod entry;
mod export;
mod ocsf;
mod search;
mod signed;
mod source;
mod verify;

pub use export::{Export, Exporter};
pub use search::{DigestPrefix, Filter, Search};
pub use signed::Trust;
pub use source::Source;
pub use verify::{ChainReport, Report, verify};
