//! What only the installation, its repository and its store could say, as the folder keeps it.

use std::{collections::BTreeSet, io, path::Path};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Error, access::Configuration, pin_changes::PinChange, read_file, suspensions::Suspension};
use crate::{audit::read::Excerpt, json::Raw};

pub const MANIFEST: &str = "sources/manifest.json";
pub const FORMAT: i64 = 1;
pub const RELEASE: &str = env!("CARGO_PKG_VERSION");

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Manifest {
    pub format: i64,
    /// Of the pinwall that wrote it.
    pub release: String,
    pub period: Excerpt,
    pub pruned_before: Option<Timestamp>,
    /// The commit that was checked out.
    pub head: Option<String>,
    /// The id of the key that signs the folder.
    pub signed_by: Option<String>,
    /// Signs of tampering in what the folder does not hold.
    pub findings: Vec<String>,
    /// What could not be found out.
    pub gaps: Vec<String>,
    pub configurations: Vec<Configuration>,
    pub pin_changes: Vec<PinChange>,
    /// Those that the store held, and that began before the period's end.
    pub suspensions: Vec<Suspension>,
    /// Every other source file.
    pub files: BTreeSet<String>,
}

impl Manifest {
    pub fn read(folder: &Path) -> Result<Self, Error> {
        let path = folder.join(MANIFEST);
        let bytes = read_file(&path)?;
        if Raw::salvage(&bytes, "format").and_then(Raw::as_i64).is_some_and(|format| format > FORMAT) {
            return Err(Error::Newer);
        }
        serde_json::from_slice(&bytes).map_err(io::Error::from).map_err(Error::on("read", &path))
    }
}
