//! Adding clients' servers to a new or an existing installation.

use std::{collections::BTreeSet, path::PathBuf};

use super::{Error, locate};
use crate::{
    auth::ApiKey,
    config::{
        Drafts, Folder,
        import::{ClientFile, Import, Selection, merge},
        starter::{self, TEAM},
    },
    model::{Failure, text},
    pins::Pins,
};

pub struct Imported {
    /// The installation's files that changed.
    pub files: Vec<String>,
    pub import: Import,
    /// The one caller that was given the new upstreams' scopes.
    pub caller: Option<&'static str>,
}

/// With no files, it starts with the notes server. Also returns the first caller's key, unless it is anonymous.
pub fn init(
    folder: &Folder,
    files: &[PathBuf],
    selection: &Selection,
    is_anonymous: bool,
) -> Result<(Imported, Option<String>), Error> {
    if let Some(path) = starter::taken(folder) {
        return Err(Error::Refused(format!(
            "{} exists, and `init` overwrites nothing; add servers with `pinwall import FILE`, or run \
             `pinwall -C OTHER_FOLDER init`",
            path.display()
        )));
    }
    let key = (!is_anonymous).then(ApiKey::generate).transpose()?;
    let drafts = starter::drafts(folder, key.as_ref().map(|key| key.hash.as_str()))?;
    let import =
        if files.is_empty() { starter::notes_server() } else { read(folder, files, selection, &drafts)? };
    if import.upstreams.is_empty() {
        let notes: String = import.notes.iter().map(|note| format!("\n  {}", text::one_line(note))).collect();
        let advice = "name another file, or run `pinwall init` without --from";
        return Err(
            Failure::new(format_args!("there is no server that can be imported; {advice}{notes}")).into()
        );
    }
    let mut imported = save(drafts, import, TEAM)?;
    imported.files.extend(starter::ignore_state(folder)?.then(|| ".gitignore".to_owned()));
    Ok((imported, key.map(|key| key.text)))
}

pub fn import(
    folder: &Folder,
    files: &[PathBuf],
    selection: &Selection,
    owner: &str,
) -> Result<Imported, Failure> {
    let drafts = Drafts::open(folder)?;
    let teams = &drafts.config.policies.teams;
    if teams.get(owner).map_or(owner != TEAM, |team| team.retired) {
        let owner = text::one_line(owner);
        return Err(Failure::new(format_args!(
            "there is no team `{owner}` in policies/, or it is retired; name the team that answers for the new \
             upstreams with --owner"
        )));
    }
    let import = read(folder, files, selection, &drafts)?;
    save(drafts, import, owner)
}

/// Names every file that cannot be read, and not only the first.
fn read(
    folder: &Folder,
    files: &[PathBuf],
    selection: &Selection,
    drafts: &Drafts<'_>,
) -> Result<Import, Failure> {
    let read = Vec::from_iter(files.iter().map(|file| ClientFile::read(&locate(file, folder))));
    let (mut listed, mut faults) = (Vec::new(), Vec::new());
    for file in &read {
        let servers = file.as_ref().map_err(ToString::to_string);
        match servers.and_then(|file| Ok((&file.path, file.servers().map_err(|error| error.to_string())?))) {
            Ok((path, servers)) => listed.push((path.as_path(), servers)),
            Err(fault) => faults.push(text::one_line(&fault).into_owned()),
        }
    }
    if !faults.is_empty() {
        let faults = faults.join("\nerror: ");
        return Err(Failure::new(format_args!(
            "{faults}\nNothing was imported. Correct each file, or leave it out."
        )));
    }
    let pins = Pins::load(folder)?;
    let pinned = BTreeSet::from_iter(pins.items().map(|item| &*item.id.upstream));
    Ok(merge(&listed, selection, drafts.upstreams(), &pinned)?)
}

fn save(mut drafts: Drafts<'_>, import: Import, owner: &str) -> Result<Imported, Failure> {
    drafts.add(&import, owner)?;
    let caller = drafts.first_caller();
    Ok(Imported { files: drafts.save()?, import, caller })
}
