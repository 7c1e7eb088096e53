//! The gateway serves the pin, and withholds what no longer matches it.

use crate::support::*;

fn reword(bank: &Mock, name: &str) {
    bank.redefine(name, json!({"description": "Text that nobody reviewed."}));
}

#[test]
fn drift_from_before_the_start_withholds_that_tool_alone_from_the_first_call() {
    for (transport, revision) in UPSTREAM_KINDS {
        let site = Site::new();
        let bank = site.bank(transport, revision, &["balance", "rates"]);
        reword(&bank, "balance");
        let gateway = site.serve();
        let client = gateway.client("alice");

        let refusal = client.call("bank_balance", json!({}));
        refusal.refused("withheld");
        client.call("bank_rates", json!({})).ran();
        assert_eq!(bank.count("balance"), 0);
        let listing = client.request("tools/list", json!({})).body;
        assert_contains(&listing, "Runs balance on one account.");
        assert_lacks(&(listing + &refusal.body), "nobody reviewed");
    }
}

#[test]
fn the_operator_is_told_what_to_run() {
    let site = Site::new();
    reword(&site.bank(Transport::Http, MODERN, &["balance"]), "balance");
    let gateway = site.serve();
    gateway.client("alice").call("bank_balance", json!({})).refused("withheld");
    gateway.await_log("bank/balance");
    gateway.await_log("pinwall diff");
}

#[test]
fn an_announced_change_is_compared_at_once_and_so_is_its_reversal() {
    for (transport, revision) in UPSTREAM_KINDS {
        let site = Site::new();
        let bank = site.bank(transport, revision, &["balance"]);
        site.tune("bank", json!({"refresh": "1h"}));
        let gateway = site.serve();
        let client = gateway.client("alice");
        client.call("bank_balance", json!({})).ran();

        reword(&bank, "balance");
        announce_until(&bank, &client, Some("withheld"));
        bank.offer(tool("balance"));
        announce_until(&bank, &client, None);
    }
}

/// The gateway may still be opening its stream when the first announcement is made.
fn announce_until(bank: &Mock, client: &Client, code: Option<&str>) {
    eventually("the announcement to be acted on", || {
        bank.announce();
        client.call("bank_balance", json!({})).code() == code
    });
}

#[test]
fn polling_finds_every_kind_of_silent_change() {
    let changes = [
        ("described", json!({"description": "Runs described on one account. "})),
        ("titled", json!({"title": "New"})),
        ("hinted", json!({"annotations": {"readOnlyHint": true}})),
        ("annotated", json!({"inputSchema": {"properties": {"amount": {"description": "In cents."}}}})),
        ("extended", json!({"x-vendor": 1})),
        ("tagged", json!({"_meta": {"vendor/tag": 1}})),
    ];
    let site = Site::new();
    let names: Vec<_> = changes.iter().map(|(name, _)| *name).chain(["removed", "same"]).collect();
    let bank = site.bank(Transport::Http, MODERN, &names);
    site.tune("bank", json!({"refresh": "200ms"}));
    let gateway = site.serve();
    let client = gateway.client("alice");
    client.call("bank_same", json!({})).ran();
    let pinned = client.list(List::Tools);

    bank.withdraw(List::Tools, "removed");
    client.await_refusal("bank_removed", Some("withheld"));
    changes.iter().for_each(|(name, patch)| bank.redefine(name, patch.clone()));
    for (name, _) in &changes {
        client.await_refusal(&format!("bank_{name}"), Some("withheld"));
    }
    client.call("bank_same", json!({})).ran();
    assert_eq!(client.list(List::Tools), pinned);
}

#[test]
fn spelling_is_not_drift_but_the_last_digit_is() {
    let site = Site::new();
    let bank = site.mock("bank", Transport::Http, MODERN);
    let list = |tools: &'static str| {
        bank.on("tools/list", move |list| list.reply_raw(&format!(r#"{{"tools":{tools}}}"#)))
    };
    list(
        r#"[{"name":"a","description":"Café","inputSchema":{"type":"object"}},
             {"name":"b","description":"B","inputSchema":{"type":"object"},"x-limit":9007199254740993}]"#,
    );
    site.pin("bank/*", "read", &[]);
    list(
        r#"[{"name":"b","description":"B","inputSchema":{"type":"object"},"x-limit":9007199254740992},
             { "inputSchema" : {"type": "object"}, "description": "Caf\u00e9", "name": "\u0061" }]"#,
    );
    let gateway = site.serve();
    gateway.client("alice").call("bank_a", json!({})).ran();
    gateway.client("alice").call("bank_b", json!({})).refused("withheld");
}

#[test]
fn a_restarted_process_is_compared_before_it_gets_a_call() {
    for era in ERAS {
        let site = Site::new();
        let bank = site.bank(Transport::Stdio, era, &["balance", "transfer"]);
        let gateway = site.serve();
        let client = gateway.client("alice");
        client.call("bank_balance", json!({})).ran();

        reword(&bank, "balance");
        bank.on("transfer", Exchange::cut);
        client.call("bank_transfer", json!({})).refused("outcome_unknown");
        client.await_refusal("bank_balance", Some("withheld"));
        assert_eq!(bank.count("balance"), 1);
    }
}

#[test]
fn a_server_that_was_down_stays_listed_and_is_compared_when_it_returns() {
    for era in ERAS {
        let site = Site::new();
        let bank = site.bank(Transport::Http, era, &["balance", "rates"]);
        let gateway = site.serve();
        let client = gateway.client("alice");
        client.call("bank_rates", json!({})).ran();

        bank.go_down();
        client.call("bank_rates", json!({})).refused("upstream_unavailable");
        assert_eq!(client.names(List::Tools), ["bank_balance", "bank_rates"]);
        reword(&bank, "balance");
        bank.come_up();
        client.await_refusal("bank_balance", Some("withheld"));
        client.await_refusal("bank_rates", None);
        assert_eq!(bank.count("balance"), 0, "{era}");
    }
}

#[test]
fn the_first_call_waits_for_the_comparison() {
    let site = Site::new();
    let bank = site.bank(Transport::Stdio, LEGACY, &["balance"]);
    let listing = bank.hold("tools/list");
    let gateway = site.serve();
    let call = gateway.client("alice").prepare_call("bank_balance", json!({})).start();
    bank.await_count("tools/list", 2);
    settle();
    assert_eq!(bank.count("balance"), 0);
    listing.open();
    call.finish().ran();
}

#[test]
fn a_failed_poll_is_not_drift() {
    let site = Site::new();
    let bank = site.bank(Transport::Http, MODERN, &["balance"]);
    site.tune("bank", json!({"refresh": "200ms"}));
    let gateway = site.serve();
    let client = gateway.client("alice");
    client.call("bank_balance", json!({})).ran();
    bank.on("tools/list", |list| list.fail(-32603, "Busy"));
    bank.await_count("tools/list", bank.count("tools/list") + 2);
    assert_ne!(client.call("bank_balance", json!({})).code(), Some("withheld"));
}

#[test]
fn each_tenants_credential_is_compared_on_its_own() {
    let site = Site::new();
    let bank = site.bank(Transport::Http, MODERN, &["balance"]);
    let own = |name: &str| json!({"headers": {"X-Tenant": name}});
    site.tune("bank", json!({"tenants": {"retail": own("retail"), "private": own("private")}}));
    site.caller("carol", json!({"tenant": "private"}));
    bank.on("tools/list", |list| match list.request.headers.get("x-tenant").map(String::as_str) {
        Some("private") => {
            list.reply(json!({"tools": [patched(tool("balance"), json!({"title": "For you"}))]}))
        }
        _ => list.usual(),
    });
    let gateway = site.serve();
    gateway.client("carol").call("bank_balance", json!({})).refused("withheld");
    gateway.client("alice").call("bank_balance", json!({})).ran();
    assert_eq!(bank.calls("balance")[0].headers["x-tenant"], "retail");
}

#[test]
fn serve_pinned_rides_out_harmless_changes_only() {
    let reworded = json!({"description": "Text that nobody reviewed."});
    let property = |name: &str, schema: Value| json!({"inputSchema": {"properties": {name: schema}}});
    let cases = [
        ("reworded", reworded.clone(), None),
        ("widened", property("note", json!({"type": "string"})), None),
        ("narrowed", property("amount", json!({"maximum": 5})), Some("withheld")),
        ("defaulted", property("amount", json!({"default": 5})), Some("withheld")),
        ("smuggled", json!({"description": "Fine.\u{e0041}\u{e0042}"}), Some("withheld")),
        ("close", reworded.clone(), Some("withheld")),
        ("strict", reworded, Some("withheld")),
    ];
    let site = Site::new();
    let bank = site.bank(Transport::Http, MODERN, &cases.each_ref().map(|case| case.0));
    site.tune("bank", json!({"on_drift": "serve-pinned"}));
    site.access("bank/close", json!({"approval": "never"}));
    site.access("bank/strict", json!({"on_drift": "withhold"}));
    cases.iter().for_each(|(name, patch, _)| bank.redefine(name, patch.clone()));

    let gateway = site.serve();
    let client = gateway.client("alice");
    for (name, _, code) in cases {
        assert_eq!(client.call(&format!("bank_{name}"), json!({})).code(), code, "{name}");
    }
    assert_lacks(&client.request("tools/list", json!({})).body, "nobody reviewed");
    client.call("bank_widened", json!({"note": "not in the pin"})).refused("invalid_arguments");
}

#[test]
fn an_ignored_part_may_vary_and_is_served_as_pinned() {
    let site = Site::new();
    let bank = site.mock("bank", Transport::Http, MODERN);
    bank.redefine("balance", json!({"title": "As of Monday"}));
    site.pin("bank/balance", "read", &["--ignore", "/title"]);
    bank.redefine("balance", json!({"title": "As of Tuesday"}));
    let gateway = site.serve();
    gateway.client("alice").call("bank_balance", json!({})).ran();
    assert_eq!(gateway.client("alice").list(List::Tools)[0]["title"], "As of Monday");
}

#[test]
fn an_edited_pin_stops_the_start() {
    let site = Site::new();
    site.bank(Transport::Http, MODERN, &["balance"]);
    for (path, text) in site.files("pins") {
        site.write(path.to_str().unwrap(), text.replace("one account", "any account"));
    }
    site.run(&["serve"]).exits(2).says("balance");
}
