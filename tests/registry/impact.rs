//! Who breaks, by their constraints and by their recorded calls.

use super::*;

/// Each listed caller, and whether it breaks.
fn impact(site: &Site) -> Value {
    let report = site.run(&["impact", "bank/balance", "--format", "json"]).json();
    let callers = report["callers"].as_array().unwrap().iter();
    callers.map(|caller| (caller["name"].as_str().unwrap(), caller["breaks"].clone())).collect()
}

#[test]
fn a_constraint_breaks_once_when_no_version_within_it_works() {
    let (site, bank) = pinned_bank();
    site.caller("alice", json!({"uses": {"bank/*": "=1.0.0"}}));
    site.caller("outsider", json!({"scopes": ["other"], "uses": {"bank/*": "^1"}}));
    release(&site, &bank, "balance", wider());
    assert_eq!(impact(&site), json!({"alice": false, "bob": false}));
    assert_refused(&site, "bank/balance --version 2.0.0", "breaks-callers");

    release(&site, &bank, "balance", stricter());
    assert_eq!(impact(&site), json!({"alice": true, "bob": false}));
    site.run(&["impact", "bank/balance"]).exits(1).says("no records of calls");
    assert_refused(&site, "bank/balance", "breaks-callers");
    publish(&site, "bank/balance --break-callers").exits(0).says("breaks alice");
    site.run(&["check"]).exits(0).says("warning[broken-caller]");

    release(&site, &bank, "balance", patched(stricter(), reworded()));
    publish(&site, "bank/balance").exits(0);
    site.caller("bob", json!({"uses": {"bank/*": "^1"}}));
    site.run(&["check"]).exits(1).says("error[broken-caller]");
}

#[test]
fn a_caller_without_a_constraint_breaks_if_it_has_called() {
    let (site, bank) = pinned_bank();
    let gateway = site.serve();
    gateway.client("bob").call("bank_balance", json!({})).ran();
    gateway.stop();

    release(&site, &bank, "balance", wider());
    assert_eq!(impact(&site), json!({"alice": false, "bob": false}));
    release(&site, &bank, "balance", stricter());
    assert_eq!(impact(&site), json!({"alice": false, "bob": true}));
    site.run(&["diff"]).exits(1).says("bob has called it").says("last call");
    assert_refused(&site, "bank/balance", "breaks-callers");

    bank.withdraw(List::Tools, "balance");
    release(&site, &bank, "other", json!({}));
    assert_eq!(impact(&site), json!({"alice": false, "bob": true}));
}

#[test]
fn unreadable_records_stop_only_a_major_change() {
    let (site, bank) = pinned_bank();
    site.configure(json!({"store": {"url": "${UNSET_DATABASE_URL}"}}));
    release(&site, &bank, "balance", wider());
    publish(&site, "bank/balance").exits(0);
    release(&site, &bank, "balance", stricter());
    assert_refused(&site, "bank/balance", "callers-unknown");
    publish(&site, "bank/balance --break-callers").exits(0);
}

#[test]
fn a_held_caller_that_a_new_term_restricts_is_named_but_not_broken() {
    let (site, _bank) = pinned_bank();
    site.caller("alice", json!({"uses": {"bank/*": "^1"}}));
    let limit = site.write("limit.json", json!({"properties": {"amount": {"maximum": 3}}}).to_string());
    let warning = "`alice` stays on 1.0.0, but its calls are subject to";
    let narrowed = site.publish(&["bank/balance", "--narrow", &limit]).exits(0);
    assert!(!narrowed.says(&format!("{warning} `--narrow` of 2.0.0")).text().contains("`bob`"));
    publish(&site, "bank/balance --bind account=subject")
        .exits(0)
        .says(&format!("{warning} `--bind account=subject` of 3.0.0"));

    assert_eq!(impact(&site), json!({"alice": false, "bob": false}));
    site.run(&["impact", "bank/balance"]).exits(0).says(&format!("{warning} `--narrow` and `--bind"));
    let report = site.run(&["impact", "bank/balance", "--format", "json"]).json();
    assert_eq!(report["warnings"][0]["rule"], "held-caller-restricted");

    let text = site.write("text.md", "Reads one balance.");
    let reworded = site.publish(&["bank/balance", "--description", &text]).exits(0);
    assert!(!reworded.text().contains(warning));
}
