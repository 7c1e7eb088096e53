//! Why pins or a fetch could not be read or written.

use std::{
    fmt, io,
    path::{Path, PathBuf},
};

use crate::model::{ItemId, text};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{}", Report(.0))]
    Faults(Vec<Fault>),
    #[error("cannot {action} {}: {source}", .path.display())]
    Io { action: &'static str, path: PathBuf, source: io::Error },
    #[error("another `pinwall` is changing pins/; let it finish, then run this again")]
    Busy,
    #[error("`{0}` and `{1}` would share one pin file, so only one of them can be published")]
    SharedFile(Box<ItemId>, Box<ItemId>),
    #[error("{} is damaged ({problem}); run `pinwall fetch {upstream}` to replace it", .path.display())]
    DamagedFetch { path: PathBuf, upstream: String, problem: String },
    #[error("{} was written by a newer pinwall; upgrade this one", .0.display())]
    NewerFetch(PathBuf),
}

/// One file under `pins/` that cannot be trusted.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Fault {
    /// From the installation's folder.
    pub path: String,
    pub problem: String,
}

impl Error {
    pub(super) fn io(action: &'static str, path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |source| Self::Io { action, path: path.to_owned(), source }
    }
}

impl Fault {
    pub const REMEDY: &str = "restore the file with `git restore pins`, and change pins only with `pinwall publish` and `pinwall retire`";
}

struct Report<'a>(&'a [Fault]);

impl fmt::Display for Report<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        for Fault { path, problem } in self.0 {
            writeln!(out, "error: {}: {}", text::one_line(path), text::one_line(problem))?;
        }
        write!(out, "help: {}", Fault::REMEDY)
    }
}
