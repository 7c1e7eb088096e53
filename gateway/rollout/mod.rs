//! Moving a team in: from clients' config files to upstreams, and from there back to the clients.

mod backup;
mod client;
mod connect;
mod editing;
mod fronting;
mod import;
mod route;
mod undo;

use std::path::{Path, PathBuf};

pub use client::Client;
pub use connect::{Change, Plan, Request};
pub use import::{Imported, import, init};
pub use undo::undo;

use crate::{config::Folder, model::Failure};

pub enum Error {
    /// Nothing was changed. The text names the way on.
    Refused(String),
    Failed(Failure),
}

impl<E: Into<Failure>> From<E> for Error {
    fn from(error: E) -> Self {
        Self::Failed(error.into())
    }
}

/// Like every relative path it starts in the installation, but a client's file is seldom there.
fn locate(file: &Path, folder: &Folder) -> PathBuf {
    Some(folder.root.join(file)).filter(|path| path.exists()).unwrap_or_else(|| file.into())
}
