//! Taking back what `connect` did to a file.

use std::{
    fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use serde::Serialize;

use super::{
    Client, Error,
    backup::{Backups, digest},
    connect::file_of,
    editing::{Edit, Snapshot},
};
use crate::{
    config::{
        FileError, Folder,
        edit::{self, EditError},
    },
    model::Failure,
};

#[derive(Serialize)]
pub struct Undone {
    pub file: String,
    /// It has the very bytes that it had.
    pub exact: bool,
    pub notes: Vec<String>,
}

/// With `merge`, a file that has changed since keeps those changes, and only gets its entries back.
pub fn undo(folder: &Folder, client: Client, file: Option<&Path>, merge: bool) -> Result<Undone, Error> {
    let now = Snapshot::take(&file_of(client, file, folder)?)?;
    let file = now.path.display().to_string();
    let unknown = || {
        Error::Refused(format!(
            "this installation has no record of connecting {file}; check the client, --file and -C"
        ))
    };
    let mut backups = folder.state.exists().then(|| Backups::open(folder, &now)).ok_or_else(unknown)??;
    let befores = backups.steps.iter().map(|step| backups.before(step, &now.path));
    let befores = befores.collect::<Result<Vec<_>, _>>()?;
    let original = befores.first().ok_or_else(unknown)?;
    let afters = befores[1..].iter().chain([&now]);
    let is_untouched = backups.steps.iter().zip(afters).all(|(step, after)| step.written == digest(after));
    let exact = is_untouched || now.bytes == original.bytes;
    if !exact && !merge {
        let backup =
            backups.path_of(&backups.steps[0]).map(|path| format!(". The backup is {}", path.display()));
        return Err(Error::Refused(format!(
            "{file} has changed since it was connected, and was left as it is; add --merge to put its entries back \
             and keep the other changes{}",
            backup.unwrap_or_default()
        )));
    }

    let (mut notes, mut wanted) = (Vec::new(), Vec::new());
    let restored = if exact {
        original.bytes.clone()
    } else {
        merged(&now, &backups, &befores, &mut notes, &mut wanted)?
    };
    if restored != now.bytes && !now.replace_with(restored.as_deref(), false)? {
        return Err(Error::Refused(format!(
            "{file} changed just now, and was left as it is; run this again"
        )));
    }
    match backups.steps.iter().find_map(|step| step.mode).filter(|_| restored.is_some()) {
        Some(mode) if exact => fs::set_permissions(&now.path, fs::Permissions::from_mode(mode))
            .map_err(|cause| FileError::Write { path: now.path.clone(), cause })?,
        Some(mode) if now.open_mode().is_none() => {
            notes.push(format!("it may have gained secrets, so it stays private; its mode was {mode:o}"));
        }
        _ => {}
    }
    for (caller, hash) in backups.steps.iter().filter_map(|step| step.key.as_ref()) {
        match edit::remove_key(folder, caller, hash) {
            Ok(policy) => notes.push(format!("its key was taken out of {policy}")),
            Err(EditError::NoCaller(_)) => {}
            Err(error) => {
                let advice = "but its key still works; correct this, and undo again";
                return Err(Failure::new(format_args!("{file} was restored, {advice}:\n{error}")).into());
            }
        }
    }
    backups.truncate(0, &wanted)?;
    Ok(Undone { file, exact, notes })
}

/// Takes back each step's entries, newest first. `wanted` gets the backups that hold what could not be put back.
fn merged(
    now: &Snapshot,
    backups: &Backups,
    befores: &[Snapshot],
    notes: &mut Vec<String>,
    wanted: &mut Vec<PathBuf>,
) -> Result<Option<Vec<u8>>, Failure> {
    // If the file is gone, only the backup still has the rest of it.
    let bytes = now.bytes.clone().or_else(|| befores.last()?.bytes.clone());
    let mut file = Snapshot { path: now.path.clone(), bytes };
    for (step, before) in backups.steps.iter().zip(befores).rev() {
        let (then, since) = (before.parse()?, file.parse()?);
        let mut edits = Vec::new();
        for keys in step.removed.iter().rev() {
            match (since.at(keys), then.at(keys)) {
                (None, old) => edits.push(Edit { keys: keys.clone(), value: old.cloned() }),
                (new, old) if new == old => {}
                _ => {
                    let backup = backups.path_of(step).unwrap_or_default();
                    let name = keys.last().map_or("", String::as_str);
                    notes.push(format!(
                        "it has a new `{name}`, which stays; the old one is in {}",
                        backup.display()
                    ));
                    wanted.push(backup);
                }
            }
        }
        if since.at(&step.gateway) != then.at(&step.gateway) {
            edits.push(Edit { keys: step.gateway.clone(), value: then.at(&step.gateway).cloned() });
        }
        file = file.edited(&edits)?;
    }
    Ok(file.bytes)
}
