//! One folder for an auditor: what was allowed, changed and decided in a period, with what proves it.
//!
//! `gather` copies the sources: chains, checkpoints, pins, and what git and the store say. `render` makes
//! every page and table from those alone, so `verify` can make them again and compare.

mod access;
mod commits;
mod draft;
mod gather;
mod history;
mod manifest;
mod pin_changes;
mod records;
mod render;
mod sums;
mod suspensions;
mod verify;

use std::{
    fs, io,
    path::{Path, PathBuf},
};

pub use gather::{Request, write};
pub use render::Summary;
use serde::Serialize;
pub use verify::verify;

use crate::{audit, config, pins, record::encode::escape_hidden};

const LOG: &str = "log";
/// Records that wait in the store for a gateway to chain them.
const PENDING: &str = "sources/pending.jsonl";
/// Holds a folder for each pin file of the past that has a version which today's lacks.
const EARLIER_PINS: &str = "earlier-pins";

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot {action} {}: {cause}", path.display())]
    Io { action: &'static str, path: PathBuf, cause: io::Error },
    #[error("{} exists, and evidence is never overwritten; name a new folder with --out DIR", .0.display())]
    Exists(PathBuf),
    #[error("{} is not an evidence folder: it has no SHA256SUMS; name one that `pinwall evidence` wrote", .0.display())]
    NotEvidence(PathBuf),
    #[error("a newer pinwall wrote this folder; upgrade this one")]
    Newer,
    #[error("the period is empty; --since must be in the past, and before --until")]
    EmptyPeriod,
    #[error(transparent)]
    Audit(#[from] audit::Error),
    #[error(transparent)]
    Config(#[from] config::Problems),
    #[error(transparent)]
    Pins(#[from] pins::Error),
}

impl Error {
    /// For `map_err`.
    fn on(action: &'static str, path: &Path) -> impl Fn(io::Error) -> Self {
        move |cause| Self::Io { action, path: path.to_owned(), cause }
    }
}

fn write_file(path: &Path, bytes: &[u8]) -> Result<(), Error> {
    let written = path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::write(path, bytes));
    written.map_err(Error::on("write", path))
}

fn write_json(path: &Path, value: &impl Serialize) -> Result<(), Error> {
    let json =
        serde_json::to_string_pretty(value).map_err(io::Error::from).map_err(Error::on("write", path))?;
    write_file(path, format!("{}\n", escape_hidden(&json)).as_bytes())
}

fn read_file(path: &Path) -> Result<Vec<u8>, Error> {
    fs::read(path).map_err(Error::on("read", path))
}
