//! Reading the log back: verifying it, searching it and exporting it. Everything here blocks.

mod activity;
mod backwards;
mod entry;
mod excerpt;
mod export;
mod item_query;
mod latest;
mod log;
mod ocsf;
mod period;
mod search;
mod signed;
mod source;
mod verdict;
mod verify;

pub use activity::{Activity, Hour};
pub use entry::Entry;
pub use excerpt::Excerpt;
pub use export::{Export, Exporter, csv_cell};
pub use item_query::ItemQuery;
pub use log::Log;
pub use period::{Period, parse_time};
pub use search::{DigestPrefix, Filter, Search};
pub use signed::Trust;
pub use source::Source;
pub(super) use source::files_in;
pub use verdict::{Basis, Summary};
pub use verify::{ChainReport, Remark, Report, verify, verify_excerpt};
