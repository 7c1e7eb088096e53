//! The audit log and the webhook, as an auditor and an operator meet them.

mod growth;
mod postgres;
mod provenance;
mod records;
mod show;
mod sinks;
mod verify;
mod webhook;

use std::path::PathBuf;

use crate::support::*;

const CHECKPOINTS: &str = ".pinwall/audit/checkpoints.ndjson";

/// An installation whose `bank` has a read, a ledgered write and a tool that needs approval.
fn bank() -> (Site, Mock) {
    let site = Site::new();
    let bank = site.bank(Transport::Http, MODERN, &["balance", "transfer", "close"]);
    (site, bank)
}

/// One short process, which leaves one closed chain.
#[track_caller]
fn call_once(site: &Site, caller: &str) {
    site.run(&["call", "--caller", caller, "bank_balance", "{}"]).exits(0);
}

/// In the order of their names, which within a chain is the order of writing.
fn log_files(site: &Site) -> Vec<PathBuf> {
    let files = site.files(".pinwall/audit").into_keys();
    files.filter(|path| path.extension().is_some_and(|end| end == "jsonl")).collect()
}

fn events(site: &Site, event: &str) -> Vec<Value> {
    site.audit().into_iter().filter(|record| record["event"] == event).collect()
}

#[track_caller]
fn show(site: &Site, filters: &[&str]) -> Vec<Value> {
    let found = site.run(&[&["audit", "show", "--format", "json"], filters].concat()).exits(0).json();
    found.as_array().unwrap().clone()
}

#[track_caller]
fn verify(site: &Site, flags: &[&str]) -> Output {
    site.run(&[&["audit", "verify"], flags].concat())
}

/// These members of each record, as one line of words with `-` for an absent one.
fn columns(records: &[Value], names: &[&str]) -> Vec<String> {
    let words =
        |record: &Value| names.iter().map(|name| record[name].as_str().unwrap_or("-").to_owned()).collect();
    records.iter().map(words).map(|words: Vec<_>| words.join(" ")).collect()
}

/// Asks for a call that needs approval, and returns the approval's id.
#[track_caller]
fn ask_to_close(client: &Client) -> String {
    let details = client.call("bank_close", json!({"account": "private-words"})).refused("approval_required");
    details["approvalId"].as_str().unwrap().to_owned()
}
