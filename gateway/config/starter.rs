//! The files of a new installation.

use std::{
    fs::{self, File},
    io::{self, Write as _},
    path::PathBuf,
};

use toml_edit::{Array, Table};

use super::{
    Drafts, FileError, Folder,
    edit::EditError,
    import::{Import, Upstream},
    load::{FIRST_POLICY_FILE, SETTINGS_FILE},
};

/// The caller that a new installation opens everything to.
pub const CALLER: &str = "local";
/// The team that owns it all.
pub const TEAM: &str = "operators";
pub(super) const ON_CALL: &str = "whoever runs this gateway";
pub const LISTEN: &str = "127.0.0.1:8765";

const ANONYMOUS: &str = r#"
# Requests without a key run as this caller, so any program on this machine can use its tools.
# To require keys, remove the line and run `pinwall keys new local`.
anonymous = "local"
"#;

/// What an installation starts with when nothing is imported.
pub fn notes_server() -> Import {
    let mut table = Table::new();
    table.insert("command", "pinwall".into());
    table.insert("args", Array::from_iter(["servers", "notes"]).into());
    Import { upstreams: vec![Upstream { name: "notes".into(), table }], ..Import::default() }
}

/// The first of its files that exists already.
pub fn taken(folder: &Folder) -> Option<PathBuf> {
    let mut paths = [SETTINGS_FILE, FIRST_POLICY_FILE].into_iter().map(|name| folder.root.join(name));
    paths.find(|path| path.symlink_metadata().is_ok())
}

/// An installation without upstreams, yet to be saved. With no hash of a key, the caller is the anonymous one.
pub fn drafts<'a>(folder: &'a Folder, key_hash: Option<&str>) -> Result<Drafts<'a>, EditError> {
    let settings = format!("listen = \"{LISTEN}\"\n{}", if key_hash.is_none() { ANONYMOUS } else { "" });
    let keys = key_hash.map(|hash| format!("keys = [\"{hash}\"]\n")).unwrap_or_default();
    let policy = format!(
        "# Every item needs a team that answers for it.\n[teams.{TEAM}]\non_call = \"{ON_CALL}\"\n\n\
         [callers.{CALLER}]\n{keys}scopes = []\n\n\
         # The versions that the caller is ready for. `publish` refuses a change that would leave it none.\n\
         [callers.{CALLER}.uses]\n"
    );
    Drafts::of_new(
        folder,
        &[(SETTINGS_FILE.into(), settings.into()), (FIRST_POLICY_FILE.into(), policy.into())],
    )
}

/// Adds the state folder to `.gitignore`, and says whether it had to.
pub fn ignore_state(folder: &Folder) -> Result<bool, FileError> {
    let path = folder.root.join(".gitignore");
    append_state(folder, &path).map_err(|cause| FileError::Write { path, cause })
}

fn append_state(folder: &Folder, path: &std::path::Path) -> io::Result<bool> {
    let state =
        folder.state.strip_prefix(&folder.root).ok().and_then(|state| state.to_str()).unwrap_or(".pinwall");
    fs::create_dir_all(&folder.root)?;
    let mut file = File::options().create(true).append(true).open(path)?;
    let old = String::from_utf8_lossy(&fs::read(path)?).into_owned();
    if old.lines().any(|line| line.trim().trim_matches('/') == state) {
        return Ok(false);
    }
    let gap = if old.is_empty() || old.ends_with('\n') { "" } else { "\n" };
    writeln!(file, "{gap}/{state}").map(|()| true)
}
