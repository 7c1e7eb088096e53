//! The console in a real browser. `.ci/steps/browser` installs what `browser/` needs and runs these tests.

mod approving;
mod consent;
mod deciding;
mod reading;
mod searching;

use std::{env, path::PathBuf, process::Command, time::Duration};

use super::*;

fn node(script: &str) -> Command {
    let folder = env::var_os("PINWALL_BROWSER_DIR").expect("run these tests with .ci/steps/browser");
    let mut node = Command::new("node");
    node.arg(PathBuf::from(folder).join(script));
    node
}

/// Plays a scenario from a file in `browser/`, which holds its assertions.
fn play(file: &str, scenario: &str, facts: Value) {
    let facts = patched(facts, json!({"markup": MARKUP})).to_string();
    Process::spawn(node(file).args([scenario, &facts])).finish_within(Duration::from_mins(4)).exits(0);
}

fn with_markup(site: &Site, bank: &Mock) {
    bank.redefine("close", json!({"description": MARKUP}));
    site.run(&["fetch"]).exits(0);
    let diff = site.run(&["diff", "--format", "json"]).json();
    let findings = diff["changes"][0]["findings"].as_array().unwrap().iter();
    let blocking = findings.filter(|finding| finding["severity"] == "block");
    let accepts = blocking.flat_map(|finding| ["--accept", finding["rule"].as_str().unwrap()]);
    site.publish(&Vec::from_iter(accepts.chain(["bank/close"]))).exits(0);
}
