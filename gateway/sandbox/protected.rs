//! What is kept from every confined process.

use std::{
    env,
    ffi::OsString,
    fs,
    path::{Path, PathBuf},
};

use super::{find_program, own_binary};
use crate::config::{Folder, Reference, Referent};

/// Each path with its name in an error.
pub(super) struct Protected {
    /// Not to be changed either.
    pub unreadable: Vec<(PathBuf, String)>,
    pub unwritable: Vec<(PathBuf, String)>,
}

impl Protected {
    pub fn new(references: &[Reference], folder: &Folder) -> Self {
        let Folder { root, state } = folder;
        let mut unreadable = vec![named(state.clone(), "the state folder")];
        unreadable.extend(links_in(state).map(|path| named(path, "a part of the state")));
        unreadable.extend(env_files(root).map(|path| named(path, "a file of variables")));
        unreadable.extend(backups_beside(root).map(|path| named(path, "a backup of clients' files")));

        let mut unwritable = vec![named(root.clone(), "the installation's folder")];
        // Any of these may be a link to somewhere else.
        let parts = ["pinwall.toml", "policies", "pins"].map(|part| root.join(part));
        let linked = Vec::from_iter(parts.iter().flat_map(|part| links_in(part)));
        let repository = root.ancestors().map(|folder| folder.join(".git")).find(|path| path.exists());
        let parts = parts.into_iter().chain(linked).chain(repository.into_iter().flat_map(git_folders));
        unwritable.extend(parts.map(|path| named(path, "a part of the installation")));
        let binaries = own_binary().into_iter().chain(invoked_path());
        unwritable.extend(binaries.map(|path| named(path, "the gateway's binary")));

        for reference in references {
            let name = format!("the file that `{}` names", reference.key);
            unreadable.extend(reference.secret_files().into_iter().map(|path| named(root.join(path), &name)));
            if let Referent::Trusted(path) = &reference.target {
                unwritable.push(named(root.join(path), &name));
            }
        }
        Self { unreadable, unwritable }
    }
}

/// Tells a bundled server what to keep from its callers: each line is a path.
const PRIVATE_PATHS_VARIABLE: &str = "PINWALL_PRIVATE_PATHS";

/// The variable from which [`private_paths`] reads.
pub(super) fn private_paths_variable(references: &[Reference], folder: &Folder) -> (&'static str, OsString) {
    let Protected { unreadable, unwritable } = Protected::new(references, folder);
    let paths = unreadable.into_iter().chain(unwritable).filter(|(path, _)| *path != folder.root);
    (PRIVATE_PATHS_VARIABLE, Vec::from_iter(paths.map(|(path, _)| path.into_os_string())).join("\n".as_ref()))
}

/// In a bundled server: the gateway's state, secrets, pins, policies and skills.
#[cfg(feature = "code")]
pub fn private_paths() -> Vec<PathBuf> {
    use std::os::unix::ffi::OsStrExt;
    let lines = env::var_os(PRIVATE_PATHS_VARIABLE).unwrap_or_default();
    lines
        .as_bytes()
        .split(|&byte| byte == b'\n')
        .map(|line| std::ffi::OsStr::from_bytes(line).into())
        .collect()
}

pub(super) const KERNEL_SETTINGS: [&str; 2] = ["/proc", "/sys"];

pub(super) fn named(path: PathBuf, name: &str) -> (PathBuf, String) {
    let name = format!("{name} ({})", path.display());
    (path, name)
}

/// `.env`, `.env.local`, `secrets.env` and the like. A folder of that name is a virtual environment.
fn env_files(root: &Path) -> impl Iterator<Item = PathBuf> {
    let is_env = |name: &str| name.starts_with(".env") || name.ends_with(".env");
    let entries = fs::read_dir(root).into_iter().flatten().flatten();
    entries
        .filter(move |it| it.file_name().to_str().is_some_and(is_env))
        .map(|it| it.path())
        .filter(|it| it.is_file())
}

/// One repository may hold several installations, and what `connect` keeps in any has the secrets of all.
fn backups_beside(root: &Path) -> impl Iterator<Item = PathBuf> {
    let folders = fs::read_dir(root.join("..")).into_iter().flatten().flatten();
    folders.filter_map(|folder| folder.path().join(".pinwall/backups").canonicalize().ok())
}

/// In a worktree or a submodule, `.git` is a file that leads to the hooks and the settings.
fn git_folders(dot_git: PathBuf) -> Vec<PathBuf> {
    let follow = |file: PathBuf| {
        let text = fs::read_to_string(&file).ok()?;
        file.parent()?.join(text.trim().trim_start_matches("gitdir: ")).canonicalize().ok()
    };
    let own = follow(dot_git.clone());
    let common = own.as_ref().and_then(|own| follow(own.join("commondir")));
    [Some(dot_git), own, common].into_iter().flatten().collect()
}

fn links_in(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_symlink())).map(|entry| entry.path())
}

/// What the operator typed, which may be a link to the binary.
fn invoked_path() -> Option<PathBuf> {
    let (name, here) = (PathBuf::from(env::args_os().next()?), env::current_dir().ok()?);
    if name.components().count() > 1 {
        return Some(here.join(name));
    }
    find_program(&name, &env::vars_os().filter(|(name, _)| name == "PATH").collect(), &here).ok()
}
