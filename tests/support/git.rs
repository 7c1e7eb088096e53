//! Running git, with none of the user's settings.

use std::{env, path::Path, process::Command};

use super::Process;

/// Runs git in a folder as `Ada Lovelace`, and returns what it printed.
#[track_caller]
pub fn git(folder: &Path, args: &[&str]) -> String {
    let mut git = Command::new("git");
    git.current_dir(folder).env_clear().env("PATH", env::var("PATH").unwrap());
    git.args(["-c", "user.name=Ada Lovelace", "-c", "user.email=ada@example.com"]);
    git.args(["-c", "init.defaultBranch=main"]);
    Process::spawn(git.args(args)).finish().exits(0).stdout.trim().to_owned()
}

/// Commits the whole folder but its state, and returns the commit.
#[track_caller]
pub fn commit_all(folder: &Path, flags: &[&str]) -> String {
    git(folder, &["add", "-A", "--", ".", ":!.pinwall"]);
    git(folder, &[&["commit", "-q", "--allow-empty", "-m", "Change the installation"], flags].concat());
    git(folder, &["rev-parse", "HEAD"])
}
