//! Finding an installation's files.

use std::{fs, io};

use super::{FileError, Folder, Policies, Problems, Settings, files::read_bytes, read};
use crate::model::text;

pub(super) const SETTINGS_FILE: &str = "pinwall.toml";
pub(super) const FIRST_POLICY_FILE: &str = "policies/main.toml";
/// What editors and merge tools add to the name of a file that they keep a copy of.
const BACKUP_ENDINGS: [&str; 9] =
    [".bak", ".backup", ".old", ".orig", ".save", ".swp", ".tmp", "___jb_old___", "___jb_tmp___"];

#[derive(Debug, Clone, PartialEq)]
pub struct Config {
    pub settings: Settings,
    pub policies: Policies,
}

/// A file's path from the installation's root, and its content.
pub type NamedFile = (String, Vec<u8>);

impl Config {
    /// Reads no secret and contacts nothing.
    pub fn load(folder: &Folder) -> Result<Self, Problems> {
        Self::from_files(folder, read_files(folder)?)
    }

    /// For files from elsewhere, such as a git revision. Takes `pinwall.toml` and `policies/*.toml`, and
    /// passes over any other name.
    pub fn from_files(folder: &Folder, mut files: Vec<NamedFile>) -> Result<Self, Problems> {
        files.sort();
        let settings = files.iter().find(|(name, _)| name == SETTINGS_FILE);
        let policies = files.iter().filter(|(name, _)| is_policy_file(name));
        read::config(&folder.root, settings.ok_or_else(|| no_installation(folder))?, policies)
    }
}

/// `pinwall.toml`, then the policy files by name.
pub fn read_files(folder: &Folder) -> Result<Vec<NamedFile>, Problems> {
    let unreadable = |error| Problems::one(error, "make it a file that this user can read");
    let settings = match read_bytes(&folder.root.join(SETTINGS_FILE)) {
        Err(FileError::Read { cause, .. }) if cause.kind() == io::ErrorKind::NotFound => {
            return Err(no_installation(folder));
        }
        read => read.map_err(unreadable)?,
    };
    let mut files = vec![(SETTINGS_FILE.to_owned(), settings)];
    for name in policy_names(folder)? {
        let bytes = read_bytes(&folder.root.join(&name)).map_err(unreadable)?;
        files.push((name, bytes));
    }
    Ok(files)
}

fn policy_names(folder: &Folder) -> Result<Vec<String>, Problems> {
    let path = folder.root.join("policies");
    let entries = match fs::read_dir(&path).and_then(Iterator::collect::<io::Result<Vec<_>>>) {
        Ok(entries) => entries,
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Vec::new(),
        Err(cause) => {
            let error = FileError::Read { path, cause };
            return Err(Problems::one(error, "make it a folder that this user can read"));
        }
    };
    let mut names = Vec::new();
    for entry in entries {
        let name = format!("policies/{}", entry.file_name().to_string_lossy());
        if entry.path().is_dir() && !name.starts_with("policies/.") {
            // A rule that is passed over in silence could leave an item open.
            let message = format!("{name} is a folder, and rules in it would not apply");
            return Err(Problems::one(message, "move its files up into policies/, or move it out"));
        }
        names.push(name);
    }
    names.sort();
    let (names, others): (Vec<_>, Vec<_>) = names.into_iter().partition(|name| is_policy_file(name));
    let strays: Vec<_> = others.into_iter().filter(|name| !holds_no_rules(name, &names)).collect();
    if !strays.is_empty() {
        let message = format!("rules in {} would not apply: only *.toml is read", strays.join(" and "));
        return Err(Problems::one(message, "end its name in `.toml`, or move it out of policies/"));
    }
    Ok(names)
}

/// A backup counts only beside its file, since alone it may be that file under the wrong name.
fn holds_no_rules(path: &str, policy_files: &[String]) -> bool {
    let name = path.strip_prefix("policies/").unwrap_or(path);
    let lower = name.to_ascii_lowercase();
    let is_readme = lower.split('.').next() == Some("readme") && !lower.contains(".toml");
    let is_backup_of = |original: &str| {
        name.strip_prefix(original).is_some_and(|end| end.ends_with('~') || BACKUP_ENDINGS.contains(&end))
            || name == format!("#{original}#")
    };
    name.starts_with('.')
        || is_readme
        || policy_files.iter().filter_map(|file| file.strip_prefix("policies/")).any(is_backup_of)
}

/// Whether a file with this path from the installation's root is read.
pub fn is_config_file(name: &str) -> bool {
    name == SETTINGS_FILE || is_policy_file(name)
}

/// Dot files belong to editors and volume mounts.
fn is_policy_file(name: &str) -> bool {
    name.strip_prefix("policies/").is_some_and(|name| {
        !name.starts_with('.') && !name.contains('/') && name.to_ascii_lowercase().ends_with(".toml")
    })
}

fn no_installation(folder: &Folder) -> Problems {
    let root = folder.root.display().to_string();
    let help = format!(
        "start one with `pinwall -C {} init`, or name another folder with `-C DIR`",
        text::shell_word(&root)
    );
    Problems::one(format!("there is no {SETTINGS_FILE} in {root}"), help)
}
