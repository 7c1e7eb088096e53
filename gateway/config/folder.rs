//! Where an installation keeps its files.

use std::path::PathBuf;

/// Both paths are absolute.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Folder {
    /// Lives in git. Relative paths and child processes start here.
    pub root: PathBuf,
    /// The last fetch, the embedded store and the audit log.
    pub state: PathBuf,
}

impl Folder {
    pub fn pins(&self) -> PathBuf {
        self.root.join("pins")
    }
}
