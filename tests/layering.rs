//! Keeps each folder of the source to the layers above it.

use std::{collections::BTreeSet, path::Path};

use crate::support::files_under;

/// A folder may use those in earlier rows, and none in its own.
const LAYERS: &[&[&str]] = &[
    &["json", "model"],
    &["flow"],
    &["config", "wire", "record"],
    &["net"],
    &["contract", "telemetry", "sandbox"],
    &["pins", "store", "auth", "upstream"],
    &["catalog", "audit", "notify", "inspect", "credentials", "provenance"],
    &["search", "review"],
    &["console"],
    &["broker"],
    &["call"],
    &["proxy"],
    &["app"],
    &["probe"],
    &["cli"],
];

/// The bundled servers stand apart: the gateway knows them only as processes.
const APART: &str = "servers";

#[test]
fn each_folder_uses_only_the_layers_above_it() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("gateway");
    let mut faults = Vec::new();
    for (path, source) in files_under(&root) {
        let path = path.strip_prefix(&root).unwrap();
        if path == Path::new("main.rs") || path.extension().is_none_or(|end| end != "rs") {
            continue;
        }
        let folder = path.iter().next().unwrap().to_str().unwrap().trim_end_matches(".rs");
        assert!(folder == APART || row(folder).is_some(), "give `{folder}` a row in LAYERS");
        let forbidden = folders_named(&source).into_iter().filter(|used| !may_use(folder, used));
        faults.extend(forbidden.map(|used| format!("{} uses `{used}`", path.display())));
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn the_check_sees_through_groups_and_knows_the_order() {
    let source = "use crate::{\n json::{self, call},\n model::Digest, app };\nfn f() { crate::cli::main() }\n\
                  // crate::pins\npub(crate) fn g() {}";
    assert_eq!(folders_named(source), BTreeSet::from(["app", "cli", "json", "model"].map(String::from)));
    assert!(may_use("call", "json") && may_use("cli", APART) && may_use("json", "json"));
    assert!(!may_use("json", "call") && !may_use("json", "model"));
    assert!(!may_use("app", APART) && !may_use(APART, "json"));
}

fn row(folder: &str) -> Option<usize> {
    LAYERS.iter().position(|row| row.contains(&folder))
}

fn may_use(folder: &str, used: &str) -> bool {
    match (folder, used) {
        _ if folder == used => true,
        (APART, _) => false,
        (_, APART) => folder == "cli",
        _ => row(used).is_some() && row(used) < row(folder),
    }
}

/// The first segment of every path that starts at `crate::`.
fn folders_named(source: &str) -> BTreeSet<String> {
    let code: Vec<_> = source.lines().filter(|line| !line.trim_start().starts_with("//")).collect();
    let first_word =
        |text: &str| text.trim_start().chars().take_while(|c| c.is_alphanumeric() || *c == '_').collect();
    let mut named = BTreeSet::<String>::new();
    for path in code.join("\n").split("crate::").skip(1) {
        named.insert(first_word(path));
        let mut depth = 0;
        for (at, mark) in path.char_indices().filter(|_| path.starts_with('{')) {
            depth += i32::from(mark == '{') - i32::from(mark == '}');
            match (depth, mark) {
                (0, _) => break,
                (1, '{' | ',') => named.extend([first_word(&path[at + 1..])]),
                _ => {}
            }
        }
    }
    named.remove("");
    named
}
