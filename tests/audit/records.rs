//! What gets into the log, and what stays out.

use std::{collections::BTreeSet, thread};

use super::*;

#[test]
fn a_call_is_recorded_with_its_pin_and_without_its_bodies() {
    let (site, _bank) = bank();
    let gateway = site.serve();
    gateway.client("alice").call("bank_balance", json!({"account": "private-words"})).ran();
    gateway.client("bob").call("bank_transfer", json!({"account": "private-words"})).ran();
    gateway.stop();

    let calls = events(&site, "call");
    assert_eq!(
        columns(&calls, &["caller", "tenant", "item", "version", "reviewer", "outcome"]),
        ["alice retail bank/balance 1.0.0 reviewer ok", "bob retail bank/transfer 1.0.0 reviewer ok"]
    );
    for call in &calls {
        assert_contains(&site.files("pins").into_values().collect::<String>(), call["pin"].as_str().unwrap());
        assert!(call["args_hash"].is_string());
    }
    assert_eq!(columns(&events(&site, "send"), &["call_id"]), columns(&calls[1..], &["call_id"]));
    let log: String = site.files(".pinwall/audit").into_values().collect();
    for secret in ["private-words", "receipt", &api_key("alice"), "PRIVATE KEY"] {
        assert_lacks(&log, secret);
    }
}

#[test]
fn bodies_are_recorded_when_asked_for() {
    let (site, _bank) = bank();
    site.configure(json!({"audit": {"include_arguments": true, "include_results": true}}));
    let gateway = site.serve();
    for tool in ["bank_balance", "bank_transfer"] {
        gateway
            .client("alice")
            .prepare_call(tool, json!({}))
            .raw_arguments("{\n\"account\": \"a-1\"\n}")
            .send()
            .ran();
    }
    gateway.stop();

    let calls = show(&site, &["--event", "call"]);
    assert_eq!(calls.len(), 2);
    for call in calls {
        assert_eq!(call["arguments"], json!({"account": "a-1"}));
        assert_contains(&call["result"].to_string(), "receipt");
    }
    verify(&site, &[]).exits(0);
}

#[test]
fn a_rule_chooses_whose_arguments_are_recorded() {
    let (site, _bank) = bank();
    site.access("bank/*", json!({"record_arguments": true}));
    site.access("bank/balance", json!({"record_arguments": false}));
    let gateway = site.serve();
    let alice = gateway.client("alice");
    alice.call("bank_balance", json!({"account": "unrecorded"})).ran();
    alice.call("bank_transfer", json!({"account": "a-1"})).ran();
    alice.call("bank_close", json!({"account": "a-2"})).refused("approval_required");
    gateway.stop();

    let records = show(&site, &["--event", "call,send,refusal"]);
    let line = |record: &Value| format!("{} {} {}", record["event"], record["item"], record["arguments"]);
    assert_eq!(
        BTreeSet::from_iter(records.iter().map(|record| line(record).replace('"', ""))),
        BTreeSet::from(
            [
                "call bank/balance null",
                "send bank/transfer {account:a-1}",
                "call bank/transfer {account:a-1}",
                "refusal bank/close {account:a-2}",
            ]
            .map(String::from)
        )
    );
    site.run(&["audit", "show", "--format", "csv"]).exits(0).says("a-2");
}

#[test]
fn recorded_arguments_hold_no_credential_of_the_gateways() {
    let (site, _bank) = bank();
    let (vendors, key) = ("vendor-token-4f9a8b7c6d", format!("pinwall_{}", "k".repeat(43)));
    site.env("BANK_TOKEN", vendors);
    site.tune("bank", json!({"headers": {"X-Token": "${BANK_TOKEN}"}}));
    site.access("bank/*", json!({"record_arguments": true}));
    let gateway = site.serve();
    let arguments = json!({"account": format!("{vendors} and {key}")});
    gateway.client("alice").call("bank_transfer", arguments.clone()).ran();
    gateway.client("alice").call("bank_close", arguments).refused("approval_required");
    gateway.stop();

    let records = show(&site, &["--event", "call,send,refusal"]);
    assert_eq!(records.len(), 3);
    for record in records {
        assert_eq!(record["arguments"], json!({"account": "[redacted] and [redacted]"}));
    }
}

#[test]
fn the_log_tells_a_hidden_tool_from_one_that_does_not_exist() {
    let (site, _bank) = bank();
    site.access("bank/balance", json!({"scopes": ["books.secret"]}));
    let gateway = site.serve();
    for tool in ["bank_balance", "bank_nothing"] {
        gateway.client("alice").call(tool, json!({})).rpc_error();
    }
    gateway.stop();

    let reasons = columns(&events(&site, "refusal"), &["reason"]);
    assert_contains(&reasons[0], "books.secret");
    assert_lacks(&reasons[1], "books.secret");
}

#[test]
fn concurrent_calls_are_each_recorded_once_and_counted_as_usage() {
    let (site, bank) = bank();
    let gateway = site.serve();
    thread::scope(|scope| {
        for worker in 0..4 {
            let client = gateway.client("alice");
            scope.spawn(move || {
                for amount in worker * 25..worker * 25 + 25 {
                    client.call("bank_balance", json!({"amount": amount})).ran();
                }
            });
        }
    });
    gateway.stop();

    let hashes = columns(&events(&site, "call"), &["args_hash"]);
    assert_eq!((hashes.len(), BTreeSet::from_iter(&hashes).len()), (100, 100));
    verify(&site, &[]).exits(0);

    bank.redefine("balance", json!({"inputSchema": {"required": ["account"]}}));
    site.run(&["fetch"]);
    let impact = site.run(&["impact", "bank/balance", "--format", "json"]).json();
    let callers = impact["callers"].as_array().unwrap().iter();
    let seen: Vec<_> =
        callers.filter(|caller| caller["last_call"].is_string()).map(|caller| &caller["name"]).collect();
    assert_eq!(seen, ["alice"]);
}

#[test]
fn a_stranger_cannot_fill_the_log() {
    let (site, _bank) = bank();
    let gateway = site.serve();
    let stranger = Client::new(gateway.address, Some("guessed-key"), MODERN);
    for _ in 0..100 {
        assert_eq!(stranger.call("bank_balance", json!({})).status, 401);
    }
    gateway.stop();

    let failures = events(&site, "unauthenticated");
    assert!(failures.len() <= 22, "{failures:?}");
    assert_eq!(failures.iter().map(|record| record["count"].as_u64().unwrap_or(1)).sum::<u64>(), 100);
    assert_lacks(&json!(failures).to_string(), "guessed-key");
}

#[test]
fn a_decision_made_with_no_gateway_running_is_visible_at_once_and_chained_later() {
    let (site, _bank) = bank();
    let gateway = site.serve();
    let id = ask_to_close(&gateway.client("alice"));
    gateway.stop();
    site.run(&["approvals", "grant", &id, "--by", "carol"]).exits(0);

    site.run(&["audit", "show", "--id", &id]).exits(0).says("approver=carol").says("(pending)");
    assert_eq!(verify(&site, &["--format", "json"]).exits(0).json()["pending"], 1);

    let gateway = site.serve();
    gateway.client("alice").call("bank_close", json!({"account": "private-words"})).ran();
    gateway.stop();
    assert_eq!(columns(&events(&site, "decision"), &["outcome", "approver"]), ["granted carol"]);
    assert_eq!(columns(&events(&site, "send"), &["item", "approver"]), ["bank/close carol"]);
    assert_eq!(verify(&site, &["--format", "json"]).exits(0).json()["pending"], 0);
}

#[test]
fn a_write_that_was_sent_is_on_record_after_a_crash() {
    let (site, bank) = bank();
    let _gate = bank.hold("transfer");
    let gateway = site.serve();
    let _waiting = gateway.client("alice").prepare_call("bank_transfer", json!({"amount": 5})).start();
    bank.await_count("transfer", 1);
    gateway.crash();

    assert_eq!(columns(&show(&site, &["--event", "send"]), &["caller", "item"]), ["alice bank/transfer"]);
    verify(&site, &[]).exits(0).says("open");
}
