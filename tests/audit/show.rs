//! `audit show`: an auditor's questions, and the forms of the answers.

use std::fs;

use super::*;

#[test]
fn a_pin_leads_to_who_approved_it_was_shown_it_and_called_it() {
    let (site, _bank) = bank();
    site.caller("reader", json!({"scopes": [READ_SCOPE]}));
    let gateway = site.serve();
    for caller in ["alice", "reader", "bob", "alice"] {
        gateway.client(caller).request("tools/list", json!({}));
    }
    gateway.client("bob").call("bank_balance", json!({})).ran();
    gateway.client("bob").call("bank_transfer", json!({})).ran();
    gateway.stop();
    assert_eq!((events(&site, "view").len(), events(&site, "list").len()), (2, 4));

    let by_item = show(&site, &["--item", "bank/transfer"]);
    assert_eq!(
        columns(&by_item, &["event", "caller", "reviewer"]),
        ["view - ", "list alice ", "list bob ", "list alice ", "send bob ", "call bob "]
            .map(|row| row.to_owned() + "reviewer")
    );
    let pin = by_item[0]["pin"].as_str().unwrap();
    assert_eq!(show(&site, &["--pin", pin]), by_item);
    assert_eq!(show(&site, &["--pin", &pin[7..19]]), by_item);
    assert_eq!(
        columns(&show(&site, &["--caller", "reader", "--item", "bank/*"]), &["item"]),
        ["bank/balance"]
    );
    let view = by_item[0]["view"].as_str().unwrap();
    assert_eq!(show(&site, &["--view", view, "--event", "view"]).len(), 3);
}

#[test]
fn chains_are_merged_by_time_and_filtered() {
    let (site, _bank) = bank();
    site.caller("alice2", json!({}));
    let gateway = site.serve();
    gateway.client("alice").call("bank_balance", json!({})).ran();
    call_once(&site, "bob");
    gateway.client("alice2").call("bank_balance", json!({})).ran();
    gateway.stop();

    let calls = |filters: &[&str]| show(&site, &[&["--event", "call,refusal"], filters].concat());
    let callers = |filters: &[&str]| columns(&calls(filters), &["caller"]);
    assert_eq!(callers(&["--since", "1d"]), ["alice", "bob", "alice2"]);
    assert_eq!(callers(&["--caller", "alice"]), ["alice"]);
    assert_eq!(callers(&["--last", "2"]), ["bob", "alice2"]);
    let time = &columns(&calls(&[]), &["time"])[1];
    assert_eq!(callers(&["--since", time]), ["bob", "alice2"]);
    assert_eq!(callers(&["--until", time]), ["alice"]);
    assert_eq!(callers(&["--until", "2020-01-01"]), [""; 0]);
    for (flag, value) in [("--since", "teatime"), ("--event", "calls"), ("--pin", "xyz"), ("--item", " ")] {
        site.run(&["audit", "show", flag, value]).exits(2).says(flag);
    }
}

#[test]
fn names_and_times_are_taken_as_people_paste_them() {
    let (site, _bank) = bank();
    site.tune("bank", json!({"prefix": "acct."}));
    site.run(&["call", "--caller", "alice", "acct.balance", "{}"]).exits(0);
    let calls = |filters: &[&str]| show(&site, &[&["--event", "Call, refusal"], filters].concat()).len();
    let printed = site.run(&["audit", "show", "--event", "call"]).stdout[..24].to_owned();
    let (day, console) = (&printed[..10], format!("{} UTC", printed[..19].replace('T', " ")));
    for filters in [
        &["--item", " ACCT.balance "][..],
        &["--item", "Bank/Balance", "--caller", "Alice ", "--tenant", " RETAIL"],
        &["--since", day, "--until", day],
        &["--since", &printed, "--until", &printed],
        &["--since", &console, "--until", &console],
        &["--until", &console],
    ] {
        assert_eq!(calls(filters), 1, "{filters:?}");
    }
    // One month's export ends where the next begins.
    assert_eq!(calls(&["--since", "2020-01-01", "--until", day]), 0);
    assert_eq!(calls(&["--item", "acct.close"]), 0);

    let copy = site.root().join(".pinwall/audit");
    let found = Site::empty().run(&["audit", "show", "--log", copy.to_str().unwrap(), "--item", "balance"]);
    found.exits(0).says("item=bank/balance");
}

#[test]
fn a_callers_text_is_inert_in_every_format() {
    let (site, _bank) = bank();
    let name = "=1+1\",x\n\u{1b}[2J\u{202e} outcome=ok";
    let gateway = site.serve();
    gateway.client_at("alice", LEGACY).call(name, json!({})).rpc_error();
    gateway.stop();

    let export = |format| {
        let text = site.run(&["audit", "show", "--event", "refusal", "--format", format]).exits(0).stdout;
        assert!(!text.contains(['\u{1b}', '\u{202e}']), "{text:?}");
        text
    };
    assert_contains(&export("text"), r#"name="=1+1\",x\n\u{1b}[2J\u{202e} outcome=ok""#);
    assert_eq!(serde_json::from_str::<Value>(&export("jsonl")).unwrap()["name"], name);

    let csv = export("csv");
    let rows: Vec<std::collections::HashMap<String, String>> =
        csv::Reader::from_reader(csv.as_bytes()).deserialize().map(Result::unwrap).collect();
    assert_eq!(rows.len(), 1);
    assert_eq!(rows[0]["name"], r#"'=1+1",x\n\u{1b}[2J\u{202e} outcome=ok"#);

    let event: Value = serde_json::from_str(&export("ocsf")).unwrap();
    assert_eq!(
        json!([
            event["class_uid"],
            event["status_id"],
            event["actor"],
            event["api"],
            event["unmapped"]["name"]
        ]),
        json!([6003, 2, {"app_name": "alice"}, {"operation": "refusal"}, name])
    );
}

#[test]
fn a_record_that_two_chains_took_from_the_outbox_is_shown_once() {
    let (site, _bank) = bank();
    site.run(&["call", "--caller", "alice", "bank_transfer", "{}"]).exits(0);
    let log = fs::read_to_string(&log_files(&site)[0]).unwrap();
    site.write(".pinwall/audit/other.jsonl", &log);
    assert_eq!(columns(&show(&site, &["--caller", "alice"]), &["event"]), ["send", "call"]);

    site.write(".pinwall/audit/other.jsonl", "junk\n");
    site.run(&["audit", "show"]).exits(1).says("caller=alice").says("pinwall audit verify");
}
