//! A folder that appears whole or not at all.

use std::{
    fs::{self, Permissions},
    io,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use tempfile::TempDir;

use super::Error;

/// A hidden folder beside the one that it becomes. Dropped unfinished, it is deleted.
pub struct Draft {
    folder: TempDir,
    destination: PathBuf,
}

impl Draft {
    pub fn of(destination: &Path) -> Result<Self, Error> {
        if destination.symlink_metadata().is_ok() {
            return Err(Error::Exists(destination.to_owned()));
        }
        let create = || {
            let absolute = std::path::absolute(destination)?;
            let parent = absolute.parent().ok_or(io::ErrorKind::InvalidInput)?;
            fs::create_dir_all(parent)?;
            // As private as the log itself.
            let private = Permissions::from_mode(0o750);
            tempfile::Builder::new().prefix(".unfinished-evidence-").permissions(private).tempdir_in(parent)
        };
        Ok(Self {
            folder: create().map_err(Error::on("create", destination))?,
            destination: destination.to_owned(),
        })
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    pub fn finish(mut self) -> Result<(), Error> {
        let failed = Error::on("create", &self.destination);
        // A rename would replace an empty folder that someone has made meanwhile.
        fs::create_dir(&self.destination).map_err(|cause| match cause.kind() {
            io::ErrorKind::AlreadyExists => Error::Exists(self.destination.clone()),
            _ => failed(cause),
        })?;
        let renamed = fs::rename(self.folder.path(), &self.destination);
        renamed.inspect_err(|_| drop(fs::remove_dir(&self.destination))).map_err(failed)?;
        self.folder.disable_cleanup(true);
        Ok(())
    }
}
