//! Where an installation keeps its files.

use std::{
    env,
    path::{Path, PathBuf},
};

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

    /// Where a path in `pinwall.toml` leads, for the keys that take `~`.
    pub fn locate(&self, path: &Path) -> PathBuf {
        self.root.join(expand_home(path))
    }
}

pub(super) fn expand_home(path: &Path) -> PathBuf {
    match (path.strip_prefix("~"), env::home_dir()) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => path.to_owned(),
    }
}
