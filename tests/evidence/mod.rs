//! The folder for an auditor: what it says, and what its verification catches.

mod access;
mod decisions;
mod period;
mod pins;
mod verify;
mod writing;

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use crate::support::{
    git::{commit_all, git},
    *,
};

/// A folder that `pinwall evidence` wrote.
struct Evidence(PathBuf);

/// A committed installation, whose `bank` has a read, a ledgered write and a tool that needs approval.
fn bank() -> (Site, Mock) {
    let site = Site::new();
    let bank = site.bank(Transport::Http, MODERN, &["balance", "transfer", "close"]);
    git(&site.root(), &["init", "-q"]);
    commit_all(&site.root(), &[]);
    (site, bank)
}

/// One short process, which leaves one closed chain.
#[track_caller]
fn call_once(site: &Site) {
    site.run(&["call", "--caller", "alice", "bank_balance", "{}"]).exits(0);
}

fn now() -> String {
    jiff::Timestamp::now().to_string()
}

/// These members of each object, as one line of words with `-` for an absent one.
fn columns(objects: &Value, pointers: &[&str]) -> Vec<String> {
    let word = |object: &Value, pointer| match object.pointer(pointer) {
        Some(Value::String(text)) => text.clone(),
        None | Some(Value::Null) => "-".into(),
        Some(other) => other.to_string().replace('"', ""),
    };
    let line = |object| Vec::from_iter(pointers.iter().map(|pointer| word(object, pointer))).join(" ");
    objects.as_array().unwrap().iter().map(line).collect()
}

impl Evidence {
    /// Of the last day. It must verify.
    #[track_caller]
    fn of(site: &Site) -> Self {
        Self::with(site, &["--since", "1d"], 0)
    }

    /// Writing it and verifying it must both end with this code.
    #[track_caller]
    fn with(site: &Site, flags: &[&str], code: i32) -> Self {
        let folder = tempfile::tempdir_in(site.scratch()).unwrap().keep().join("evidence");
        site.run(&[&["evidence", "--out", folder.to_str().unwrap()], flags].concat()).exits(code);
        let moved = Self(folder.with_file_name("moved"));
        fs::rename(folder, &moved.0).unwrap();
        moved.verify(&[]).exits(code);
        moved
    }

    /// With no installation, no variables and no programs.
    #[track_caller]
    fn verify(&self, flags: &[&str]) -> Output {
        let mut verify = Command::new(binary());
        verify.env_clear().env("PATH", "/nowhere").current_dir("/").args(["evidence", "verify"]).arg(&self.0);
        Process::spawn(verify.args(flags)).finish()
    }

    #[track_caller]
    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.0.join(name)).unwrap()
    }

    #[track_caller]
    fn data(&self) -> Value {
        serde_json::from_str(&self.read("evidence.json")).unwrap()
    }

    fn chains(&self) -> Vec<PathBuf> {
        chains_in(&self.0.join("log"))
    }
}

fn chains_in(folder: &Path) -> Vec<PathBuf> {
    files_under(folder)
        .into_keys()
        .filter(|path| path.extension().is_some_and(|end| end == "jsonl"))
        .collect()
}

#[track_caller]
fn replace_in(path: &Path, old: &str, new: &str) {
    let text = fs::read_to_string(path).unwrap();
    assert_contains(&text, old);
    fs::write(path, text.replacen(old, new, 1)).unwrap();
}
