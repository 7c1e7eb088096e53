//! What `connect` did to one file, and the file as it was before.
//!
//! Backups hold the clients' secrets, so they are kept in the state, which no vendor's process can read.

use std::{
    fs::{self, DirBuilder, File},
    io::{self, Write},
    os::unix::{ffi::OsStrExt, fs::DirBuilderExt},
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

use super::editing::Snapshot;
use crate::{
    config::{FileError, Folder, Staged, create_once, read_bytes},
    model::{Digest, Failure},
};

const STEPS_FILE: &str = "steps.json";

/// No other `connect` works on the file while this lives.
pub(super) struct Backups {
    folder: PathBuf,
    /// Oldest first.
    pub steps: Vec<Step>,
    _lock: File,
}

/// One run of `connect` that changed the file.
#[derive(Serialize, Deserialize)]
pub(super) struct Step {
    /// The backup's name. `None` if there was no file.
    backup: Option<String>,
    pub written: Option<Digest>,
    /// The keys that lead to the gateway's entry, and to each that was removed.
    pub gateway: Vec<String>,
    pub removed: Vec<Vec<String>>,
    /// The caller and hash of a key that was made for it.
    pub key: Option<(String, String)>,
    /// The permissions that the file had, if it was made private.
    pub mode: Option<u32>,
}

impl Step {
    pub fn new(
        written: &Snapshot,
        gateway: Vec<String>,
        removed: Vec<Vec<String>>,
        key: Option<(String, String)>,
    ) -> Self {
        Self { backup: None, written: digest(written), gateway, removed, key, mode: None }
    }
}

pub(super) fn digest(file: &Snapshot) -> Option<Digest> {
    file.bytes.as_deref().map(Digest::of)
}

impl Backups {
    pub fn open(installation: &Folder, file: &Snapshot) -> Result<Self, Failure> {
        let all = installation.state.join("backups");
        let folder = all.join(Digest::of(file.real_path()?.as_os_str().as_bytes()).short());
        let prepare = || {
            DirBuilder::new().recursive(true).mode(0o700).create(&all)?;
            // The state is not always ignored.
            create_once(&all.join(".gitignore"), 0o600, || Ok("*\n".into()))?;
            let lock = File::open(&all)?;
            lock.lock().map(|()| lock)
        };
        let lock = prepare().map_err(|cause| FileError::Write { path: all.clone(), cause })?;
        let path = folder.join(STEPS_FILE);
        let damaged = |_| {
            let folder = folder.display();
            Failure::new(format_args!(
                "{STEPS_FILE} in {folder} is damaged; restore a backup by hand, and remove it"
            ))
        };
        let steps = if path.exists() {
            serde_json::from_slice(&read_bytes(&path)?).map_err(damaged)?
        } else {
            Vec::new()
        };
        Ok(Self { folder, steps, _lock: lock })
    }

    /// Returns the path of the backup, once that is on disk.
    pub fn push(&mut self, before: &Snapshot, mut step: Step) -> Result<Option<PathBuf>, Failure> {
        let keep = || -> io::Result<Option<String>> {
            DirBuilder::new().recursive(true).mode(0o700).create(&self.folder)?;
            let Some(bytes) = &before.bytes else { return Ok(None) };
            let suffix = format!("-{}", before.path.file_name().unwrap_or_default().to_string_lossy());
            let mut copy = tempfile::Builder::new().prefix("").suffix(&suffix).tempfile_in(&self.folder)?;
            copy.write_all(bytes).and_then(|()| copy.as_file().sync_all())?;
            Ok(copy.keep()?.1.file_name().map(|name| name.to_string_lossy().into_owned()))
        };
        step.backup = keep().map_err(|cause| FileError::Write { path: self.folder.clone(), cause })?;
        let path = self.path_of(&step);
        self.steps.push(step);
        self.save().map(|()| path)
    }

    pub fn path_of(&self, step: &Step) -> Option<PathBuf> {
        step.backup.as_ref().map(|name| self.folder.join(name))
    }

    /// The file at `path` as it was before this step.
    pub fn before(&self, step: &Step, path: &Path) -> Result<Snapshot, FileError> {
        Ok(Snapshot { path: path.into(), bytes: self.path_of(step).map(|it| read_bytes(&it)).transpose()? })
    }

    /// Forgets the steps from this one on, and deletes their backups unless they are still `wanted`.
    pub fn truncate(&mut self, length: usize, wanted: &[PathBuf]) -> Result<(), Failure> {
        let forgotten = self.steps.split_off(length);
        self.save()?;
        let backups = forgotten.iter().filter_map(|step| self.path_of(step));
        Ok(backups.filter(|path| !wanted.contains(path)).try_for_each(fs::remove_file)?)
    }

    fn save(&self) -> Result<(), Failure> {
        Ok(Staged::with_mode(&self.folder.join(STEPS_FILE), &serde_json::to_vec(&self.steps)?, 0o600)?
            .commit()?)
    }
}
