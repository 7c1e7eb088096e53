//! Which version of a tool each caller gets.

use crate::support::*;

/// `balance` 1.0.0, then 1.1.0 with an optional `note`. Alice is held at 1.0 and Bob takes the newest.
fn two_versions(site: &Site) -> Mock {
    let bank = site.bank(Transport::Http, MODERN, &["balance"]);
    site.caller("alice", json!({"uses": {"bank/balance": "~1.0"}}));
    bank.redefine("balance", json!({"inputSchema": {"properties": {"note": {"type": "string"}}}}));
    site.pin("bank/balance", "read", &[]);
    bank
}

fn shows_note(client: &Client) -> bool {
    client.list(List::Tools)[0]["inputSchema"]["properties"].get("note").is_some()
}

#[test]
fn a_held_caller_is_shown_and_checked_against_its_own_version() {
    let site = Site::new();
    two_versions(&site);
    let gateway = site.serve();
    let (alice, bob) = (gateway.client("alice"), gateway.client("bob"));
    assert!(!shows_note(&alice) && shows_note(&bob));
    alice.call("bank_balance", json!({"amount": 1})).ran();
    alice.call("bank_balance", json!({"note": "x"})).refused("invalid_arguments");
    bob.call("bank_balance", json!({"note": "x"})).ran();
}

#[test]
fn a_vendors_rollback_moves_callers_to_the_version_that_it_can_honour() {
    let site = Site::new();
    let bank = two_versions(&site);
    site.tune("bank", json!({"refresh": "200ms"}));
    let gateway = site.serve();
    let bob = gateway.client("bob");
    bob.call("bank_balance", json!({"note": "x"})).ran();
    let feed = bob.listen(&[]);

    bank.offer(tool("balance"));
    feed.await_message("notifications/tools/list_changed");
    assert!(!shows_note(&bob));
    eventually("the older version to apply", || {
        bob.call("bank_balance", json!({"note": "x"})).code() == Some("invalid_arguments")
    });
    bob.call("bank_balance", json!({})).ran();
}

#[test]
fn each_tenant_gets_the_version_that_its_own_server_runs() {
    let site = Site::new();
    let ahead = two_versions(&site);
    let behind = site.spare_mock("behind", Transport::Http, MODERN);
    behind.offer(tool("balance"));
    site.tune("bank", json!({"tenants": {"retail": ahead.connection(), "private": behind.connection()}}));
    site.caller("carol", json!({"tenant": "private"}));
    let gateway = site.serve();
    let (bob, carol) = (gateway.client("bob"), gateway.client("carol"));
    bob.call("bank_balance", json!({"note": "x"})).ran();
    carol.call("bank_balance", json!({})).ran();
    eventually("the older version to apply", || !shows_note(&carol));
    assert!(shows_note(&bob));
}

#[test]
fn a_caller_held_before_a_breaking_change_is_withheld() {
    let site = Site::new();
    let bank = two_versions(&site);
    bank.redefine("balance", json!({"inputSchema": {"required": ["account"]}}));
    site.pin("bank/balance", "read", &["--break-callers"]);
    let gateway = site.serve();
    gateway.client("alice").call("bank_balance", json!({"account": "A"})).refused("withheld");
    gateway.client("bob").call("bank_balance", json!({"account": "A"})).ran();
    assert_eq!(bank.count("balance"), 1);
}

#[test]
fn the_newest_versions_narrowing_and_class_bind_held_callers_too() {
    let site = Site::new();
    let bank = two_versions(&site);
    let narrow = site.write("narrow.json", r#"{"properties": {"amount": {"maximum": 100}}}"#);
    site.pin("bank/balance", "write_non_idempotent", &["--narrow", &narrow, "--break-callers"]);
    bank.on("balance", Exchange::cut);
    let gateway = site.serve();
    let alice = gateway.client("alice");
    alice.call("bank_balance", json!({"amount": 101})).refused("invalid_arguments");
    alice.call("bank_balance", json!({"amount": 100})).refused("outcome_unknown");
    assert_eq!(bank.count("balance"), 1);
}

#[test]
fn a_retired_item_is_no_longer_served() {
    let site = Site::new();
    site.bank(Transport::Http, MODERN, &["balance", "rates"]);
    let gateway = site.serve();
    let client = gateway.client("alice");
    site.run(&["retire", "bank/rates", "--reviewer", "reviewer"]).exits(0);
    eventually("the retirement", || client.names(List::Tools) == ["bank_balance"]);
    client.call("bank_rates", json!({})).failed(200, -32602);
}

#[test]
fn the_reviewers_name_and_text_replace_the_vendors() {
    let site = Site::new();
    let bank = site.mock("bank", Transport::Http, MODERN);
    bank.offer(tool("get balance (v2)"));
    let text = site.write("text.md", "Our own words.");
    site.pin("bank/get balance (v2)", "read", &["--name", "balance", "--description", &text]);
    let gateway = site.serve();
    let served = gateway.client("alice").list(List::Tools).remove(0);
    assert_eq!(served["description"], "Our own words.");
    let reply = gateway.client("alice").call(served["name"].as_str().unwrap(), json!({}));
    assert_eq!(reply.ran()["tool"], "get balance (v2)");
}
