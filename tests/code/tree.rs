use std::{fs, os::unix::fs::symlink};

use super::Tree;
use crate::support::*;

#[test]
fn edits_show_in_the_next_answer() {
    let tree = Tree::of(&[("a.rs", "fn alpha() {}\n")]);
    assert_eq!(tree.search("alpha"), ["a.rs:1 alpha"]);
    tree.site.write("tree/a.rs", "fn gamma() {}\n");
    let added = tree.site.write("tree/new/b.rs", "\nfn alpha() {}\n");
    assert_eq!([tree.search("gamma"), tree.search("alpha")], [["a.rs:1 gamma"], ["new/b.rs:2 alpha"]]);
    fs::remove_file(added).unwrap();
    tree.site.write("tree/.gitignore", "a.rs\n");
    assert_eq!([tree.search("gamma"), tree.search("alpha")], [[""; 0]; 2]);
}

#[test]
fn ignored_hidden_binary_and_huge_files_are_left_out() {
    let tree = Tree::of(&[
        (".gitignore", "build/\n"),
        ("build/a.txt", "needle"),
        ("src/.gitignore", "*.log\n!kept.log\n"),
        ("src/lost.log", "needle"),
        ("src/kept.log", "needle"),
        (".env", "needle"),
        ("a.bin", "needle\0"),
        ("huge.txt", &"needle\n".repeat(200_000)),
    ]);
    assert_eq!(tree.search("needle"), ["src/kept.log:1"]);
}

#[test]
fn no_rule_brings_a_hidden_file_back() {
    let rules = "*.txt\n!*/\n!.env\n!kept.txt\n";
    let files = [".git/config", ".env", "src/lost.txt", "src/kept.txt"].map(|path| (path, "needle"));
    let tree = Tree::of(&[&files[..], &[(".gitignore", rules)]].concat());
    assert_eq!(tree.search("needle"), ["src/kept.txt:1"]);
}

#[test]
fn the_rules_of_the_repository_hold_in_a_root_inside_it() {
    let tree = Tree::of(&["a.log", "b.tmp", "inner/c.log"].map(|path| (path, "needle")));
    tree.site.write("tree/inner/.git/HEAD", "");
    tree.site.write(".git/info/exclude", "*.tmp\n");
    tree.site.write(".gitignore", b"# caf\xe9\r\n[\r\n*.log\r\n");
    assert_eq!(tree.search("needle"), ["inner/c.log:1"]);
}

#[test]
fn rules_are_not_read_through_a_link() {
    let tree = Tree::of(&[("a.txt", "needle")]);
    symlink(tree.site.write("beside/rules", "a.txt\n"), tree.site.root().join("tree/.gitignore")).unwrap();
    assert_eq!(tree.search("needle"), ["a.txt:1"]);
}

#[test]
fn how_a_file_was_saved_makes_no_difference() {
    let (tree, text) = (Tree::of(&[("a.py", "")]), "\u{feff}import os\r\n\r\ndef needle():\r\n    pass\r\n");
    let wide = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [Vec::from(text), text.replace('\n', "").into_bytes(), wide] {
        tree.site.write("tree/a.py", bytes);
        assert_eq!(tree.read("needle"), "a.py:3-4 needle\ndef needle():\n    pass\n");
    }
}

#[test]
fn nothing_outside_the_root_is_read() {
    let tree = Tree::of(&[("a.py", "")]);
    let outside = tree.site.write("beside/b.py", "def needle(): pass\n");
    symlink(&outside, tree.site.root().join("tree/link.py")).unwrap();
    symlink("../beside", tree.site.root().join("tree/folder")).unwrap();
    assert_eq!(tree.search("needle"), [""; 0]);
    for path in ["link.py", "folder/b.py", "../beside/b.py", &outside] {
        assert!(!tree.client.call("read_symbol", json!({"path": path, "line": 1})).succeeded(), "{path}");
        assert_lacks(&tree.client.call("repo_map", json!({"path": path})).text(), "needle");
    }
}

#[test]
fn a_missing_root_is_named() {
    Site::empty().run(&["servers", "code", "--root", "nowhere"]).exits(2).says("nowhere").says("--root");
}
