//! Keeps each folder of the source to the layers above it.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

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
    &["search", "decisions", "review"],
    &["console", "simulate"],
    &["broker", "evidence"],
    &["call"],
    &["proxy"],
    &["app"],
    &["fetch", "login", "explain", "usage", "eval", "probe", "doctor", "rollout"],
    &["cli"],
];

/// The bundled servers stand apart: the gateway knows them only as processes.
const APART: &str = "servers";

/// What only `cli` does: it takes arguments, prints and chooses the exit code.
const ONLY_IN_CLI: &[&str] = &["clap", "print!(", "println!(", "ExitCode", "process::exit", "IsTerminal"];

/// What `cli` leaves to the layers above it: networks, SQL, files and processes.
const NEVER_IN_CLI: &[&str] = &[
    "hyper",
    "reqwest",
    "http::",
    "TcpListener",
    "TcpStream",
    "UnixStream",
    "rusqlite",
    "tokio_postgres",
    "SELECT ",
    "fs::",
    "File::open",
    "File::create",
    "process::Command",
    "Stdio::",
    "Fetcher",
    "App::start",
];

#[test]
fn only_cli_faces_the_terminal_and_it_does_no_work_of_its_own() {
    let mut faults = Vec::new();
    // A test may print its seed.
    let is_exempt = |path: &Path| path.starts_with(APART) || path.iter().any(|part| part == "tests");
    for (path, source) in sources().filter(|(path, _)| !is_exempt(path)) {
        let forbidden = if path.starts_with("cli") { NEVER_IN_CLI } else { ONLY_IN_CLI };
        let code =
            source.lines().take_while(|line| !line.contains("#[test]") && !line.contains("#[tokio::test"));
        for (number, line) in (1..).zip(code).filter(|(_, line)| !line.trim_start().starts_with("//")) {
            let found = forbidden.iter().filter(|word| line.contains(**word));
            faults.extend(found.map(|word| format!("{}:{number} has `{word}`", path.display())));
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn each_folder_uses_only_the_layers_above_it() {
    let mut faults = Vec::new();
    for (path, source) in sources() {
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

/// Every Rust file but `main.rs`, by its path from `gateway/`.
fn sources() -> impl Iterator<Item = (PathBuf, String)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("gateway");
    let files = files_under(&root)
        .into_iter()
        .map(move |(path, text)| (path.strip_prefix(&root).unwrap().to_owned(), text));
    files.filter(|(path, _)| path != Path::new("main.rs") && path.extension().is_some_and(|end| end == "rs"))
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
