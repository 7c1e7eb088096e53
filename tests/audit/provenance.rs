//! `start` and `reload` records name the commit that a gateway's files come from.

use std::{fs, os::unix::fs::symlink, path::Path, process::Command};

use super::*;
use crate::support::git::{commit_all, git};

/// Starts a gateway on this folder with no git program at hand, and returns its `start` record.
#[track_caller]
fn start_in(site: &Site, root: &Path) -> Value {
    let state = tempfile::tempdir_in(site.scratch()).unwrap();
    let mut call = Command::new(binary());
    call.env_clear().env("PATH", "/nowhere").arg("-C").arg(root).arg("--state-dir").arg(state.path());
    Process::spawn(call.args(["call", "--caller", "alice", "bank_balance", "{}"])).finish().exits(0);
    let files = files_under(&state.path().join("audit"));
    let (_, log) = files.iter().find(|(path, _)| path.extension().is_some_and(|end| end == "jsonl")).unwrap();
    serde_json::from_str(log.lines().next().unwrap()).unwrap()
}

fn origin(record: Value) -> String {
    columns(&[record], &["commit", "worktree", "worktree_reason"]).remove(0)
}

#[test]
fn a_start_names_its_commit_and_the_files_that_differ_from_it() {
    for format in ["--object-format=sha1", "--object-format=sha256"] {
        let (site, _bank) = bank();
        let (root, start) = (site.root(), || start_in(&site, &site.root()));
        let outside = start();
        assert_eq!(origin(outside.clone()), "- no_repository -");
        // The installation is below the repository's root.
        git(site.scratch(), &["init", "-q", format]);
        assert_eq!(origin(start()), "- modified the repository has no commit yet");
        let commit = commit_all(&root, &[]);
        site.write("notes.txt", "No gateway reads this.");
        site.write("policies/main.toml", site.read("policies/main.toml").replace('\n', "\r\n"));
        assert_eq!(origin(start()), format!("{commit} clean -"));
        assert_eq!(start()["config_hash"], outside["config_hash"]);

        site.write("policies/more.toml", "[callers.eve]\n");
        site.caller("bob", json!({"tenant": "corporate"}));
        fs::remove_file(root.join("pins/bank/close.json")).unwrap();
        let differing = "pins/bank/close.json, policies/main.toml, policies/more.toml";
        assert_eq!(origin(start()), format!("{commit} modified not as committed: {differing}"));
        assert_ne!(start()["config_hash"], outside["config_hash"]);
    }
}

#[test]
fn a_linked_worktree_of_a_packed_repository_is_read_through_a_link() {
    for deltas in ["repack.useDeltaBaseOffset=true", "repack.useDeltaBaseOffset=false"] {
        let (site, _bank) = bank();
        let root = site.root();
        git(&root, &["init", "-q"]);
        // Large trees that differ little are packed as deltas.
        (0..60).for_each(|number| drop(site.write(&format!("notes-{number}.txt"), "note")));
        let commit = |number| {
            site.write(&format!("policies/more-{number}.toml"), "# No rules.");
            commit_all(&root, &[])
        };
        let commits: Vec<_> = (0..4).map(commit).collect();
        git(&root, &["-c", deltas, "gc", "-q", "--aggressive"]);
        assert_eq!(origin(start_in(&site, &root)), format!("{} clean -", commits[3]));

        // As git-sync lays it out.
        git(&root, &["worktree", "add", "-q", "--detach", "../checkout", &commits[0]]);
        symlink("checkout", site.scratch().join("current")).unwrap();
        assert_eq!(
            origin(start_in(&site, &site.scratch().join("current"))),
            format!("{} clean -", commits[0])
        );
    }
}

#[test]
fn each_reload_names_its_commit_and_a_broken_repository_stops_none() {
    let (site, _bank) = bank();
    let root = site.root();
    git(&root, &["init", "-q"]);
    let first = commit_all(&root, &[]);
    let gateway = site.serve();
    let await_reload = |wanted: String| {
        let reloads = || columns(&events(&site, "reload"), &["outcome", "commit", "worktree"]);
        eventually(&wanted, || reloads().contains(&wanted));
    };
    site.caller("carol", json!({}));
    await_reload(format!("ok {first} modified"));
    let second = commit_all(&root, &[]);
    gateway.reload();
    await_reload(format!("ok {second} clean"));
    site.write("policies/broken.toml", "[");
    await_reload(format!("failed {second} -"));

    // Reading a pipe would wait for ever.
    fs::remove_file(root.join(".git/HEAD")).unwrap();
    Process::spawn(Command::new("mkfifo").arg(root.join(".git/HEAD"))).finish().exits(0);
    fs::remove_file(root.join("policies/broken.toml")).unwrap();
    await_reload("ok - unknown".into());
    gateway.stop();
    verify(&site, &[]).exits(0);
}
