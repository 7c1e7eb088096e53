//! Pins, versions and the review workflow, through the commands.

mod atomicity;
mod checking;
mod code;
mod groups;
mod history;
mod impact;
mod items;
mod labels;
mod mentions;
mod plans;
mod publishing;
mod repeats;
mod reports;
mod slips;
mod terms;
mod walk;
mod warnings;

pub use history::commit;

use crate::support::*;

/// The upstream `bank`, with `balance` pinned as 1.0.0.
fn pinned_bank() -> (Site, Mock) {
    let site = Site::new();
    let bank = site.bank(Transport::Http, MODERN, &["balance"]);
    (site, bank)
}

/// The vendor ships the plain tool with this patch, and we fetch it.
#[track_caller]
fn release(site: &Site, bank: &Mock, tool: &str, patch: Value) {
    bank.redefine(tool, patch);
    site.run(&["fetch"]).exits(0);
}

fn reworded() -> Value {
    json!({"description": "Runs balance on one current account."})
}

fn wider() -> Value {
    json!({"inputSchema": {"properties": {"pending": {"type": "boolean"}}}})
}

fn stricter() -> Value {
    json!({"inputSchema": {"required": ["account"]}})
}

/// Each difference as `ITEM STATUS CLASS`, in the order of the report.
#[track_caller]
fn differences(site: &Site) -> Vec<String> {
    let report = site.run(&["diff", "--format", "json"]).json();
    let line =
        |change: &Value| ["item", "status", "class"].map(|key| change[key].as_str().unwrap_or("-")).join(" ");
    report["changes"].as_array().unwrap().iter().map(line).collect()
}

/// Runs `publish` with the words of `line`.
#[track_caller]
fn publish(site: &Site, line: &str) -> Output {
    site.publish(&line.split(' ').collect::<Vec<_>>())
}

/// Asserts that `publish` refuses under this rule, and that the pins stay as they are.
#[track_caller]
fn assert_refused(site: &Site, line: &str, rule: &str) {
    let before = site.files("pins");
    publish(site, line).exits(1).says(&format!("error[{rule}]"));
    assert_eq!(site.files("pins"), before);
}

#[track_caller]
fn newest_pin(site: &Site, tool: &str) -> Value {
    let file: Value = serde_json::from_str(&site.read(&format!("pins/bank/{tool}.json"))).unwrap();
    file["versions"].as_array().unwrap().last().unwrap().clone()
}

/// Patches the newest version, and makes its hashes sound again.
pub fn forge_newest(site: &Site, tool: &str, patch: Value) {
    let digest = |mut value: Value| {
        value.sort_all_objects();
        json!(format!("blake3:{}", blake3::hash(value.to_string().as_bytes())))
    };
    let path = format!("pins/bank/{tool}.json");
    let mut file: Value = serde_json::from_str(&site.read(&path)).unwrap();
    let versions = file["versions"].as_array_mut().unwrap();
    let mut forged = patched(versions.pop().unwrap(), patch);
    assert_eq!(digest(forged["definition"].clone()), forged["definition_hash"]);
    let hashed = json!({"item": format!("bank/{tool}"), "hash": null, "definition": null});
    forged["hash"] = digest(patched(forged.clone(), hashed));
    versions.push(forged);
    file["seal"] = digest(versions.iter().map(|pin| json!({"hash": pin["hash"]})).collect());
    site.write(&path, file.to_string());
}
