//! The official conformance suite, run through the gateway.
//!
//! These tests need Node 22 and the `conformance` program of the npm package
//! `@modelcontextprotocol/conformance` on `PATH`. The client scenarios also need `unshare` and `ip`.

mod client;
mod fixture;
mod server;

use std::{collections::BTreeMap, path::Path, process::Command, time::Duration};

use crate::support::*;

/// The checks of each scenario that ran, by the scenario's name.
type Verdicts = BTreeMap<String, Vec<Value>>;

/// Runs the suite, which `command` must start, and reads the checks that it saved.
fn run_suite(command: &mut Command) -> (Output, Verdicts) {
    // Under later versions, one scenario connects to the outside name that it puts in a `Host` header.
    let node = Process::spawn(Command::new("node").arg("--version")).finish();
    assert!(node.stdout.starts_with("v22."), "the suite needs Node 22, not {}", node.stdout);

    let results = tempfile::tempdir().unwrap();
    let output =
        Process::spawn(command.arg("--output-dir").arg(results.path())).finish_within(Duration::from_mins(5));
    let saved = files_under(results.path()).into_iter().filter(|(path, _)| path.ends_with("checks.json"));
    (output, saved.map(|(path, text)| (scenario_of(&path), serde_json::from_str(&text).unwrap())).collect())
}

/// Results are in folders named `[server-]SCENARIO-TIMESTAMP`.
fn scenario_of(checks_file: &Path) -> String {
    let folder = checks_file.parent().unwrap().file_name().unwrap().to_str().unwrap();
    let named = &folder[..folder.len() - "-2026-01-01T00-00-00-000Z".len()];
    named.strip_prefix("server-").unwrap_or(named).to_owned()
}

fn failures(checks: &[Value]) -> Vec<String> {
    let failed = checks.iter().filter(|check| check["status"] == "FAILURE");
    failed.map(|check| format!("{}: {}", check["id"], check["errorMessage"])).collect()
}

/// An installation whose one upstream is served to anyone, under the upstream's own names.
fn transparent_site(url: &str, protocol: Option<&str>) -> Site {
    let site = Site::new();
    let allow = ["sampling", "elicitation", "roots"];
    site.upstream("peer", json!({"url": url, "protocol": protocol, "prefix": "", "allow": allow}));
    site.configure(json!({"anonymous": "alice"}));
    site.run(&["fetch"]).exits(0);
    site
}
