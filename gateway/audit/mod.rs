//! The audit log: one JSON line per event, hash-chained per process and signed at intervals.
//!
//! A request serializes its [`Record`] into the queue and moves on. One thread takes the queue a batch
//! at a time, links the lines into the chain and hands them to the sinks. A relay feeds the same
//! queue from the store's outbox, so a slow store holds up neither.

mod auth_failures;
mod chain;
mod checkpoint;
mod error;
mod floods;
mod keys;
mod log;
mod outbox_relay;
mod queue;
pub mod read;
mod retention;
mod segments;
mod sinks;
mod usage;
mod writer;

use std::path::PathBuf;

pub use error::{Error, Unwritable};
pub use keys::{PublicKey, SigningKey, check_signing_key};
pub use log::{Audit, spare_stdout};

use crate::config::Folder;
pub use crate::record::{Event, Record, Shown};

/// The version of records and checkpoints, stored in each as `v`.
const FORMAT: u32 = 1;

/// Every `*.jsonl` directly in this folder holds records; keys and checkpoints are named otherwise.
fn directory(folder: &Folder) -> PathBuf {
    folder.state.join("audit")
}
