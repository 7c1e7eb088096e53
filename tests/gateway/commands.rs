//! `tools`, `explain` and `call`.

use crate::support::*;

#[test]
fn tools_shows_a_view_and_its_cost_without_contacting_anyone() {
    let site = Site::new();
    let bank = site.bank(Transport::Http, MODERN, &["balance", "transfer"]);
    site.caller("reader", json!({"scopes": [READ_SCOPE]}));
    let heard = bank.received().len();

    site.run(&["tools", "--caller", "alice"])
        .exits(0)
        .says("bank_balance")
        .says("bank_transfer")
        .says("tokens");
    let report = site.run(&["tools", "--caller", "reader", "--format", "json"]).exits(0).json().to_string();
    assert_contains(&report, "bank_balance");
    assert_lacks(&report, "bank_transfer");
    assert_eq!(bank.received().len(), heard);
}

#[test]
fn explain_gives_the_operator_the_true_reason() {
    let site = Site::new();
    site.bank(Transport::Http, MODERN, &["balance", "scoped", "foreign", "secret"]).offer(tool("draft"));
    site.run(&["fetch"]).exits(0);
    site.access("bank/scoped", json!({"scopes": ["loans.audit"]}));
    site.access("bank/foreign", json!({"tenants": ["private"]}));
    site.access("bank/secret", json!({"classification": "restricted"}));
    let explain = |item| site.run(&["explain", "--caller", "alice", item]);

    explain("bank/balance").exits(0).says("1.0.0");
    explain("bank/scoped").exits(1).says("loans.audit");
    explain("bank/foreign").exits(1).says("tenant");
    explain("bank/secret").exits(1).says("clearance");
    explain("bank/draft").exits(1).says("pinwall ");
    explain("bank_balanse").exits(2).says("did you mean `bank_balance`?");
    site.run(&["explain", "--caller", "alice", "bank/scoped", "--format", "json"]).exits(1).json();
}

#[test]
fn call_goes_through_every_check() {
    let site = Site::new();
    let bank = site.bank(Transport::Stdio, LEGACY, &["balance", "rates", "close", "scoped"]);
    site.access("bank/scoped", json!({"scopes": ["loans.audit"]}));
    bank.redefine("rates", json!({"title": "Changed"}));
    let call = |tool, arguments| site.run(&["call", "--caller", "alice", tool, arguments]);

    call("bank_balance", r#"{"amount": "5"}"#).exits(0).says("receipt 1");
    call("bank_balance", r#"{"amount": true}"#).exits(1).says("/amount");
    call("bank_rates", "{}").exits(1).says("withheld");
    call("bank_close", "{}").exits(1).says("approval");
    call("bank_scoped", "{}").exits(1).says("pinwall explain");
    call("bank_balance", "{amount: 5}").exits(2).says("JSON");
    assert_eq!(bank.arguments("tools/call"), [json!({"amount": 5})]);
    assert!(
        site.audit().iter().any(|record| record["item"] == "bank/balance" && record["caller"] == "alice")
    );
}

#[test]
fn call_prints_a_vendors_escape_sequences_as_text() {
    let site = Site::new();
    site.bank(Transport::Http, MODERN, &["balance"])
        .on("balance", |call| call.reply_text("a\u{1b}[2Jb\u{202e}c"));
    let mut command = site.command(&["call", "--caller", "alice", "bank_balance", "{}"]);
    let printed = Process::spawn(command.env("CLICOLOR_FORCE", "1")).finish().exits(0).text();
    assert!(!printed.contains("\u{1b}[2J") && !printed.contains('\u{202e}'), "{printed:?}");
}

#[test]
fn an_unknown_caller_or_upstream_is_named() {
    let site = Site::new();
    site.bank(Transport::Http, MODERN, &["balance"]);
    for command in
        [&["tools"][..], &["explain", "bank/balance"], &["call", "bank_balance", "{}"], &["serve", "--stdio"]]
    {
        site.run(&[command, &["--caller", "alicia"]].concat()).exits(2).says("alicia");
    }
    site.run(&["fetch", "bnak"]).exits(2).says("bnak");
}
