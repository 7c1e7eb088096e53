//! Who sees what, and that nothing else shows through.

use crate::support::*;

const GUARDED: [&str; 4] = ["scoped", "foreign", "secret", "rename"];

/// `balance` is open to readers, each of `GUARDED` is not, and `draft` is not pinned.
fn guarded_bank(site: &Site) -> Mock {
    let bank = site.bank(Transport::Http, MODERN, &[&GUARDED[..], &["balance"]].concat());
    bank.offer(tool("draft"));
    site.access("bank/scoped", json!({"scopes": ["loans.read", "loans.audit"]}));
    site.access("bank/foreign", json!({"tenants": ["private"]}));
    site.access("bank/secret", json!({"classification": "restricted"}));
    site.caller("reader", json!({"scopes": [READ_SCOPE]}));
    bank
}

#[test]
fn scopes_tenant_and_clearance_each_open_their_own_tools() {
    let site = Site::new();
    guarded_bank(&site);
    let callers: [(_, _, &[&str]); 8] = [
        ("plain", json!({"scopes": [READ_SCOPE]}), &["balance"]),
        ("writer", json!({}), &["balance", "rename"]),
        ("partial", json!({"scopes": ["loans.read"]}), &[]),
        ("auditor", json!({"scopes": ["loans.read", "loans.audit"]}), &["scoped"]),
        ("private", json!({"scopes": [READ_SCOPE], "tenant": "private"}), &["balance", "foreign"]),
        ("trusted", json!({"scopes": [READ_SCOPE], "clearance": "confidential"}), &["balance"]),
        ("cleared", json!({"scopes": [READ_SCOPE], "clearance": "restricted"}), &["balance", "secret"]),
        ("visitor", json!({"clearance": "public"}), &[]),
    ];
    callers.iter().for_each(|(name, entry, _)| site.caller(name, entry.clone()));
    let gateway = site.serve();
    for (caller, _, visible) in callers {
        let client = gateway.client(caller);
        assert_eq!(
            client.names(List::Tools),
            Vec::from_iter(visible.iter().map(|name| format!("bank_{name}")))
        );
        for name in GUARDED.iter().chain(&["balance"]) {
            let reply = client.call(&format!("bank_{name}"), json!({}));
            assert_eq!(reply.succeeded(), visible.contains(name), "{caller} calling {name}");
        }
    }
}

#[test]
fn everything_outside_the_view_gets_the_answer_of_an_unknown_name() {
    let site = Site::new();
    let bank = guarded_bank(&site);
    // None of these may show through either: a limit, a required key, drift or a suspension.
    site.access("bank/scoped", json!({"rate": "1/h"}));
    site.access("bank/rename", json!({"approval": "always"}));
    bank.redefine("foreign", json!({"title": "Changed"}));
    site.run(&["suspend", "bank/secret"]).exits(0);
    let gateway = site.serve();

    for revision in REVISIONS {
        let client = gateway.client_at("reader", revision);
        for arguments in [json!({}), json!({"amount": "not a number", "other": 1})] {
            let answer = |name: &str| client.prepare_call(name, arguments.clone()).id(1).send().observed();
            let unknown = answer("bank_nothing");
            assert_eq!(
                unknown.body,
                r#"{"jsonrpc":"2.0","id":1,"error":{"code":-32602,"message":"Unknown tool"}}"#
            );
            for name in GUARDED.iter().chain(&["draft", "Balance", "balance "]) {
                assert_eq!(answer(&format!("bank_{name}")), unknown, "{name}");
            }
            for name in ["balance", "bank/balance", "other_balance"] {
                assert_eq!(answer(name), unknown, "{name}");
            }
        }
    }
    assert_eq!(bank.count("tools/call"), 0);
}

#[test]
fn a_caller_observes_the_same_as_if_the_rest_did_not_exist() {
    let (crowded, bare) = (Site::new(), Site::new());
    guarded_bank(&crowded);
    let vault = crowded.mock("vault", Transport::Stdio, LEGACY);
    vault.instruct("Ask before opening.");
    vault.offer_in(List::Prompts, json!({"name": "open"}));
    vault.offer_in(List::Resources, json!({"name": "door", "uri": "vault://door"}));
    crowded.pin("vault/*", "read", &[]);
    crowded.access("vault/*", json!({"scopes": ["vault.open"]}));
    bare.bank(Transport::Http, MODERN, &["balance"]);
    bare.caller("reader", json!({"scopes": [READ_SCOPE]}));

    let [crowded, bare] = [&crowded, &bare].map(|site| {
        let gateway = site.serve();
        let client = gateway.client("reader");
        let methods = List::ALL.map(List::method).into_iter().chain(["server/discover"]);
        methods.map(|method| client.prepare(method, json!({})).id(1).send().observed()).collect::<Vec<_>>()
    });
    assert_eq!(crowded, bare);
}

#[test]
fn a_miss_starts_no_process() {
    let site = Site::new();
    let bank = site.bank(Transport::Stdio, MODERN, &["balance"]);
    site.caller("outsider", json!({"scopes": []}));
    let gateway = site.serve();
    gateway.client("alice").call("bank_balance", json!({})).ran();
    settle();
    let launches = bank.launches().len();
    gateway.client("outsider").call("bank_balance", json!({})).failed(200, -32602);
    settle();
    assert_eq!(bank.launches().len(), launches);
}

#[test]
fn tenant_tables_route_their_tenants_and_hide_the_upstream_from_others() {
    let site = Site::new();
    let shared = site.bank(Transport::Http, MODERN, &["balance"]);
    let own = site.spare_mock("own", Transport::Http, LEGACY);
    own.offer(tool("balance"));
    site.tune("bank", json!({"tenants": {"private": own.connection()}}));
    site.caller("carol", json!({"tenant": "private"}));
    let gateway = site.serve();

    gateway.client("carol").call("bank_balance", json!({})).ran();
    gateway.client("alice").call("bank_balance", json!({})).failed(200, -32602);
    assert_eq!((own.count("balance"), shared.count("balance")), (1, 0));
}

#[test]
fn policy_words_never_reach_a_caller() {
    let site = Site::new();
    let bank = site.bank(Transport::Http, MODERN, &["balance", "rates", "transfer", "close"]);
    site.access("bank/*", json!({"classification": "confidential", "tenants": ["retail"], "rate": "1/h"}));
    site.caller("alice", json!({"clearance": "confidential"}));
    bank.on("transfer", Exchange::cut);
    bank.withdraw(List::Tools, "rates");
    let gateway = site.serve();
    let client = gateway.client("alice");

    let mut replies = vec![client.greet(), client.request("tools/list", json!({}))];
    replies.extend(
        ["balance", "balance", "rates", "transfer", "close"]
            .map(|name| client.call(&format!("bank_{name}"), json!({}))),
    );
    for word in [READ_SCOPE, WRITE_SCOPE, "retail", "treasury", "confidential", &bank.url()] {
        assert_lacks(&format!("{replies:?}"), word);
    }
}

#[test]
fn hints_follow_the_class_whatever_the_vendor_claims() {
    let site = Site::new();
    let bank = site.mock("bank", Transport::Http, MODERN);
    let classes = ["irreversible", "read", "write_idempotent", "write_non_idempotent"];
    for class in classes {
        let claim = class != "read";
        let hints = json!({"readOnlyHint": claim, "idempotentHint": claim, "destructiveHint": !claim});
        bank.redefine(class, json!({"annotations": hints}));
        site.pin(&format!("bank/{class}"), class, &[]);
    }
    let tools = site.serve().client("alice").list(List::Tools);
    let hint = |class: &str, hint: &str| {
        tools.iter().find(|tool| tool["name"] == format!("bank_{class}")).unwrap()["annotations"][hint]
            == true
    };
    assert_eq!(classes.map(|class| hint(class, "readOnlyHint")), [false, true, false, false]);
    assert_eq!(classes.map(|class| hint(class, "idempotentHint")), [false, true, true, false]);
    assert!(hint("irreversible", "destructiveHint") && !hint("read", "destructiveHint"));
}
