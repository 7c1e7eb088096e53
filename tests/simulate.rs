//! Replaying recorded calls against the working tree.

use std::process::Command;

use crate::{flow::furnish, identity::Issuer, support::*};

const RECORD: &str = r#"{"audit": {"include_arguments": true}}"#;

/// Each finding as `OUTCOME CALLER ITEM CALLS: REASON`.
#[track_caller]
fn findings(site: &Site, flags: &[&str]) -> Vec<String> {
    let output = site.run(&[&["simulate", "--format", "json"], flags].concat());
    let report = output.json();
    output.exits(i32::from(report["refused"] != 0 || report["held"] != 0));
    let line = |it: &Value| {
        let [outcome, caller, item, reason] =
            ["outcome", "caller", "item", "reason"].map(|key| it[key].as_str().unwrap());
        format!("{outcome} {caller} {item} {}: {reason}", it["calls"])
    };
    report["findings"].as_array().unwrap().iter().map(line).collect()
}

#[track_caller]
fn assert_findings(site: &Site, flags: &[&str], beginnings: &[&str]) {
    let found = findings(site, flags);
    let fits = found.len() == beginnings.len()
        && found.iter().zip(beginnings).all(|(it, start)| it.starts_with(start));
    assert!(fits, "{found:#?}");
}

fn commit(site: &Site) {
    let identity = ["-c", "user.name=reviewer", "-c", "user.email=reviewer@example.com"];
    for args in
        [&["init", "-q"][..], &["add", "pinwall.toml", "policies", "pins"], &["commit", "-qm", "Change"]]
    {
        assert!(
            Command::new("git")
                .current_dir(site.root())
                .args(identity)
                .args(args)
                .status()
                .unwrap()
                .success()
        );
    }
}

/// Alice has made transfers of 5, 50 and 500, and she and Bob have each read a balance.
fn after_a_day(settings: &str) -> (Site, Mock) {
    let site = Site::new();
    site.configure(settings.parse().unwrap());
    let bank = site.bank(Transport::Http, MODERN, &["balance", "transfer"]);
    let gateway = site.serve();
    let (alice, bob) = (gateway.client("alice"), gateway.client("bob"));
    for amount in [5, 50, 500] {
        alice.call_keyed("bank_transfer", json!({"amount": amount}), &amount.to_string()).ran();
    }
    alice.call_keyed("bank_transfer", json!({"amount": 5}), "5").replayed();
    bob.call("bank_balance", json!({"amount": []})).refused("invalid_arguments");
    [alice, bob].iter().for_each(|client| drop(client.call("bank_balance", json!({})).ran()));
    gateway.stop();
    (site, bank)
}

#[test]
fn it_names_whose_calls_would_be_refused_or_held_and_sends_nothing() {
    let (site, bank) = after_a_day("{}");
    let (heard, log) = (bank.received().len(), site.files(".pinwall/audit"));
    site.run(&["simulate", "--since", "7d"])
        .exits(0)
        .says("of 5 calls")
        .says("0 would now be refused and 0 held");

    site.caller("bob", json!({"scopes": ["other"]}));
    site.access("bank/transfer", json!({"approval": "always"}));
    assert_findings(
        &site,
        &[],
        &["refused bob bank/balance 1", "held alice bank/transfer 3: it needs an approval"],
    );
    assert_findings(&site, &["bank/transfer"], &["held alice"]);
    site.run(&["simulate"]).exits(1).says("1 call by bob").says(READ_SCOPE);
    site.run(&["simulate", "bank/transfre"]).exits(2).says("nothing is pinned as");
    site.run(&["simulate", "--since", "2999-01-01"]).exits(0).says("no such calls since 2999");

    site.policy(json!({"callers": {"alice": {"keys": []}, "bob": null}}));
    let gone = [
        "refused alice bank/transfer 3: its caller has no key",
        "refused alice",
        "refused bob bank/balance 1",
    ];
    assert_findings(&site, &[], &gone);
    assert_eq!((bank.received().len(), site.files(".pinwall/audit")), (heard, log));
}

#[test]
fn what_depends_on_arguments_is_unknown_unless_they_were_recorded() {
    let amount = |keyword: &str| json!({"properties": {"amount": {keyword: 40}}});
    let rules = [
        (json!({"access": {"bank/transfer": {"approval": amount("minimum")}}}), "held alice bank/transfer 2"),
        (
            json!({"callers": {"alice": {"narrow": {"bank/transfer": amount("maximum")}}}}),
            "refused alice bank/transfer 2: its arguments are invalid at `amount`",
        ),
        (
            json!({"access": {"bank/transfer": {"budget": {"sum": "amount", "limit": 55, "per": "1d"}}}}),
            "refused alice bank/transfer 1: it would exceed the budget",
        ),
    ];
    let [(plain, _bank), (recorded, _other)] = ["{}", RECORD].map(after_a_day);
    for (rule, expected) in rules {
        [&plain, &recorded].iter().for_each(|site| site.policy(rule.clone()));
        assert_findings(&plain, &[], &["unknown alice bank/transfer 3"]);
        plain.run(&["simulate"]).exits(0).says("for 3 the records cannot tell").says("record_arguments");
        assert_findings(&recorded, &[], &[expected]);
        let undo = json!({"access": {"bank/transfer": null}, "callers": {"alice": {"narrow": null}}});
        [&plain, &recorded].iter().for_each(|site| site.policy(undo.clone()));
    }
}

#[test]
fn rates_and_counted_budgets_need_no_arguments() {
    let (site, _bank) = after_a_day("{}");
    for (rule, expected) in [
        (json!({"rate": "1/25s"}), "unknown alice bank/transfer 2: it exceeds the item's `rate` unless"),
        (json!({"rate": "1/30m"}), "refused alice bank/transfer 2: it would exceed the item's `rate`"),
        (json!({"rate": "2/1d"}), "refused alice bank/transfer 1: it would exceed the rate"),
        (
            json!({"rate": null, "budget": {"limit": 1, "per": "1d", "over": "approval"}}),
            "held alice bank/transfer 2",
        ),
    ] {
        site.access("bank/transfer", rule);
        assert_findings(&site, &[], &[expected]);
    }
}

#[test]
fn new_pins_count_as_well() {
    let [(plain, bank), (recorded, other)] = ["{}", RECORD].map(after_a_day);
    for (site, bank) in [(&plain, bank), (&recorded, other)] {
        bank.offer(patched(
            tool("transfer"),
            json!({"inputSchema": {"properties": {"amount": {"maximum": 9}}}}),
        ));
        site.pin("bank/transfer", "write_non_idempotent", &["--break-callers"]);
    }
    assert_findings(&plain, &[], &["unknown alice bank/transfer 3: its arguments must fit version 2.0.0"]);
    assert_findings(
        &recorded,
        &[],
        &["refused alice bank/transfer 2: its arguments are invalid at `amount`"],
    );
    plain.caller("alice", json!({"uses": {"bank/*": "^1"}}));
    assert_findings(&plain, &[], &["refused alice bank/transfer 3: its caller's `uses` holds it at 1.0.0"]);
    recorded.publish(&["bank/balance", "--name", "funds", "--break-callers"]).exits(0);
    assert!(
        findings(&recorded, &["bank/balance"]).iter().all(|it| it.ends_with("it is now served as `funds`"))
    );
    assert_eq!(findings(&recorded, &["bank/balance"]).len(), 2);
}

#[test]
fn a_call_that_was_approved_is_not_newly_held() {
    let site = Site::new();
    let _bank = site.bank(Transport::Http, MODERN, &["close"]);
    let gateway = site.serve();
    let close = || gateway.client("alice").call("bank_close", json!({}));
    let id = close().refused("approval_required")["approvalId"].as_str().unwrap().to_owned();
    site.run(&["approvals", "grant", &id, "--by", "dana"]).exits(0);
    close().ran();
    gateway.stop();
    site.run(&["simulate"]).exits(0).says("of 1 call ");
}

#[test]
fn people_are_judged_by_their_tokens_scopes_and_their_groups() {
    let site = Site::new();
    let (_bank, corp) = (site.bank(Transport::Http, MODERN, &["balance"]), Issuer::in_file(&site, "corp"));
    site.policy(
        json!({"groups": {"staff": {"issuer": "corp", "members": ["staff"], "scopes": [READ_SCOPE]}}}),
    );
    let gateway = site.serve();
    for (name, claims) in
        [("ana", json!({"scope": READ_SCOPE})), ("ben", json!({"scope": null, "groups": ["staff"]}))]
    {
        let token = corp.token(patched(claims, json!({"sub": name, "email": format!("{name}@example.com")})));
        Client::new(gateway.address, Some(&token), MODERN).call("bank_balance", json!({})).ran();
    }
    gateway.stop();
    site.run(&["simulate"]).exits(0).says("groups that their records name");

    site.policy(json!({"groups": {"staff": {"scopes": ["other"]}}}));
    let report = site.run(&["simulate", "--format", "json"]).exits(1).json();
    assert_eq!(json!([report["refused"], report["findings"][0]["people"]]), json!([1, ["ben@example.com"]]));

    let without_scopes =
        site.audit().into_iter().map(|it| format!("{}\n", patched(it, json!({"scopes": null}))));
    let copy = site.write("older.jsonl", without_scopes.collect::<String>());
    assert_findings(
        &site,
        &["--log", &copy],
        &["unknown editor bank/balance 2: its token, whose scopes were not"],
    );
}

#[test]
fn what_the_rule_observed_says_what_enforcing_it_would_hold() {
    let site = Site::new();
    let _vendor = furnish(&site);
    site.policy(json!({"flow": {"mode": "observe"}}));
    let gateway = site.serve();
    for (caller, to) in
        [("alice", "eve@elsewhere.test"), ("alice", "dana@example.com"), ("bob", "eve@elsewhere.test")]
    {
        gateway.client(caller).call("office_send", json!({"to": [to]})).ran();
    }
    gateway.stop();
    assert_findings(&site, &[], &[]);
    site.policy(json!({"flow": {"mode": "enforce"}}));
    assert_findings(
        &site,
        &[],
        &["held alice office/send 1: the data-flow rule", "unknown alice office/send 1"],
    );
    assert!(!site.run(&["simulate"]).text().contains("eve@"));
    site.access("office/send", json!({"trusted": ["eve@elsewhere.test"]}));
    assert_findings(&site, &[], &["unknown alice office/send 2"]);
}

#[test]
fn a_pull_requests_comment_has_what_its_change_does_to_recorded_calls() {
    let (site, _bank) = after_a_day("{}");
    let above = |least: u32| json!({"approval": {"properties": {"amount": {"minimum": least}}}});
    site.access("bank/transfer", above(1000));
    commit(&site);
    site.caller("bob", json!({"scopes": ["<b>other"]}));
    assert_findings(&site, &["--base", "HEAD"], &["refused bob"]);
    let comment = site.run(&["diff", "--base", "HEAD", "--format", "markdown"]).exits(1);
    let comment = comment.says("### Calls that would be refused").says("1 call by bob").text();
    assert!(!comment.contains("cannot decide") && !comment.contains("<b>other"), "{comment}");

    site.access("bank/transfer", above(100));
    let copy = site.scratch().join("copy");
    std::fs::rename(site.root().join(".pinwall/audit"), &copy).unwrap();
    let report =
        |flags: &[&str]| site.run(&[&["diff", "--base", "HEAD", "--format", "json"], flags].concat());
    assert!(report(&[]).json()["simulation"].is_null());
    let simulation = &report(&["--log", copy.to_str().unwrap()]).json()["simulation"];
    assert_eq!(json!([simulation["refused"], simulation["unknown"]]), json!([1, 3]));
    report(&["--log", "missing"]).exits(2).says("missing");
    site.run(&["diff", "--since", "1d"]).exits(2).says("--base");
}

#[test]
fn a_key_that_a_caller_chose_is_not_shown_and_limits_count() {
    let site = Site::new();
    site.configure(RECORD.parse().unwrap());
    let bank = site.mock("bank", Transport::Http, MODERN);
    bank.offer(patched(
        tool("split"),
        json!({"inputSchema": {"properties": {"shares": {"type": "object"}}}}),
    ));
    site.pin("bank/split", "read", &[]);
    let arguments = json!({"shares": {"eve@example.com": 900, "note": "x".repeat(70_000)}});
    site.run(&["call", "--caller", "alice", "bank_split", &arguments.to_string()]).exits(0);

    let small = json!({"properties": {"shares": {"additionalProperties": {"maximum": 1}}}});
    site.caller("alice", json!({"narrow": {"bank/split": small}}));
    assert_eq!(findings(&site, &[]), ["refused alice bank/split 1: its arguments are invalid at `shares`"]);
    site.configure(json!({"limits": {"request_bytes": 65536}}));
    site.run(&["simulate"]).exits(1).says("longer than `request_bytes`").says("of [limits], only");
}
