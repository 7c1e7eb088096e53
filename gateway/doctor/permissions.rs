//! Who can write the folder and the state, and so is an operator, and who can read the secrets.

use std::{
    collections::BTreeSet,
    fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use ignore::WalkBuilder;
use rustix::{fs::Access, process::geteuid};

use super::report::{Area, Report};
use crate::{
    config::{Folder, Reference},
    model::text,
    review::git,
};

const GROUP_WRITES: u32 = 0o020;
const ALL_WRITE: u32 = 0o002;
const ALL_READ: u32 = 0o004;
const ALL_ENTER: u32 = 0o001;
const STICKY: u32 = 0o1000;
/// Reaches every pin and audit file, but not into the package caches in sandboxes' homes.
const DEPTH: usize = 2;

pub fn check(references: &[Reference], folder: &Folder, report: &mut Report) {
    let Folder { root, state } = folder;
    if geteuid().is_root() {
        report.on(Area::Permissions, "account").warning(
            "this is root, and so is any vendor's process that it starts",
            "run the gateway under an account of its own",
        );
    }
    let parts = ["pinwall.toml", "policies", "pins"].map(|part| root.join(part));
    writers("folder", root, &parts, report);
    check_state(folder, report);
    if state.exists() {
        writers("state", state, std::slice::from_ref(state), report);
    }
    for reference in references {
        for path in reference.secret_files().iter().map(|path| root.join(path)) {
            if is_readable_by_all(&path) {
                let check = report.on(Area::Permissions, &reference.key);
                check.warning("every account can read its file", chmod("o-rwx", &path));
            }
            keep_out_of_git(&reference.key, &path, folder, report);
        }
    }
}

fn check_state(folder: &Folder, report: &mut Report) {
    let state = &folder.state;
    let nearest = state.ancestors().find(|path| path.exists()).unwrap_or(state);
    if !nearest.is_dir() || rustix::fs::access(nearest, Access::WRITE_OK | Access::EXEC_OK).is_err() {
        report.on(Area::Permissions, "state").error(
            format_args!("this account cannot create files in {}", nearest.display()),
            "give it that folder, or name another with `--state-dir`",
        );
    } else if !state.exists() {
        report.on(Area::Permissions, "state").ok(format_args!("{} can be created", state.display()));
    } else if let Some(path) = walk(state).find(|path| is_private(path) && is_readable_by_all(path)) {
        let check = report.on(Area::Permissions, "state");
        check.warning(format_args!("every account can read {}", path.display()), chmod("o-rwx", state));
    }
    keep_out_of_git("state", state, folder, report);
}

/// The keys, the store and the audit records.
fn is_private(path: &Path) -> bool {
    path.ends_with("store.sqlite")
        || path.extension().is_some_and(|end| ["jsonl", "key", "pem"].iter().any(|it| end == *it))
}

/// Judges `top`, the folders above it, and what lies in `parts`.
fn writers(subject: &str, top: &Path, parts: &[PathBuf], report: &mut Report) {
    let top = top.canonicalize().unwrap_or_else(|_| top.to_owned());
    let within = parts.iter().flat_map(|part| walk(part));
    let (mut owners, mut by_all, mut by_group) = (BTreeSet::new(), None, None);
    for path in std::iter::once(top.clone()).chain(within) {
        let Ok(file) = fs::metadata(&path) else { continue };
        owners.insert(file.uid());
        if file.mode() & ALL_WRITE != 0 {
            by_all.get_or_insert(path);
        } else if file.mode() & GROUP_WRITES != 0 {
            by_group.get_or_insert((path, file.gid()));
        }
    }
    // Whoever can rename a folder above it can put another in its place.
    let above = top.ancestors().skip(1).find(|path| mode(path) & (ALL_WRITE | STICKY) == ALL_WRITE);
    let check = report.on(Area::Permissions, subject);
    let owners = Vec::from_iter(owners.iter().map(|&id| name_in("/etc/passwd", id))).join(", ");
    match (by_all, above, by_group) {
        (Some(path), ..) => {
            check.error(format_args!("every account can write {}", path.display()), chmod("-R o-w", &path));
        }
        (_, Some(path), _) => {
            check.error(
                format_args!("every account can rename what is in {}", path.display()),
                chmod("o-w", path),
            );
        }
        // Many systems give each account a group of its own, under the account's name.
        (.., Some((path, group))) if name_in("/etc/group", group) != owners => check.warning(
            format_args!("the group {} can write {}", name_in("/etc/group", group), path.display()),
            format_args!("unless all its members are operators, {}", chmod("-R g-w", &path)),
        ),
        _ => check.ok(format_args!("{} is written by {owners}", top.display())),
    }
}

fn keep_out_of_git(subject: &str, path: &Path, folder: &Folder, report: &mut Report) {
    if git::would_take(folder, path) {
        let check = report.on(Area::Permissions, subject);
        check.warning(format_args!("git does not ignore {}", path.display()), "add it to .gitignore");
    }
}

fn walk(top: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = WalkBuilder::new(top).standard_filters(false).max_depth(Some(DEPTH)).build();
    entries.flatten().map(ignore::DirEntry::into_path)
}

fn is_readable_by_all(path: &Path) -> bool {
    let Ok(path) = path.canonicalize() else { return false };
    mode(&path) & ALL_READ != 0 && path.ancestors().skip(1).all(|above| mode(above) & ALL_ENTER != 0)
}

fn mode(path: &Path) -> u32 {
    fs::metadata(path).map_or(0, |file| file.mode())
}

fn chmod(change: &str, path: &Path) -> String {
    format!("run `chmod {change} {}`", text::shell_word(&path.to_string_lossy()))
}

/// An account's or a group's name, or its number if this file does not list it.
fn name_in(list: &str, id: u32) -> String {
    let (entries, id) = (fs::read_to_string(list).unwrap_or_default(), id.to_string());
    let entry = entries.lines().find(|entry| entry.split(':').nth(2) == Some(&id));
    entry.and_then(|entry| entry.split(':').next()).map_or(id, str::to_owned)
}
