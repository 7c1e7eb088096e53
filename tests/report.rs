//! `pinwall report`

use crate::support::*;

#[test]
fn it_sets_the_views_against_the_calls() {
    let site = Site::new();
    let _bank = site.bank(Transport::Http, MODERN, &["balance", "statement", "transfer"]);
    site.run(&["report"]).exits(0).says("No call is on record");
    let gateway = site.serve();
    let alice = gateway.client("alice");
    for tool in ["bank_balance", "bank_statement"].repeat(6) {
        alice.call(tool, json!({})).ran();
    }
    gateway.stop();
    site.policy(json!({"teams": {"old": {"on_call": "old@example.com", "retired": true}}}));
    site.access("bank/balance", json!({"owner": "old"}));

    let report = site.run(&["report", "--format", "json"]).exits(0).json();
    let used = json!(["bank/balance", "bank/statement"]);
    assert_eq!(report["callers"][0]["toolset"], used);
    assert_eq!(report["callers"][1]["saving"], Value::Null);
    let unused = json!([{"item": "bank/transfer", "owner": "treasury", "seen_by": ["alice", "bob"], "seen_by_groups": [], "called_by": []}]);
    assert_eq!(report["unused"], unused);
    let orphaned = json!([{"item": "bank/balance", "owner": "old", "seen_by": ["alice", "bob"], "seen_by_groups": [], "called_by": ["alice"]}]);
    assert_eq!(report["orphaned"], orphaned);
    assert_eq!(report["sequences"], json!([{"caller": "alice", "tools": used, "count": 6, "share": 1.0}]));
    site.run(&["report"]).exits(0).says("[toolsets.alice]").says("bank/balance > bank/statement");

    site.policy(json!({"toolsets": {"mine": {"tools": used}}}));
    let tokens = |flags: &[&str]| {
        let args = [&["tools", "--caller", "alice", "--format", "json"], flags].concat();
        site.run(&args).json()["tokens"].as_u64().unwrap()
    };
    assert_eq!(report["callers"][0]["tokens"], tokens(&[]));
    assert_eq!(report["callers"][0]["saving"], tokens(&[]) - tokens(&["--toolset", "mine"]));

    let later = site.run(&["report", "--since", "2999-01-01", "--format", "json"]).json();
    assert_eq!((later["unused"].as_array().unwrap().len(), &later["sequences"]), (3, &json!([])));
}

#[test]
fn a_printed_toolset_can_be_pasted_whatever_the_caller_is_called() {
    let site = Site::new();
    let _bank = site.bank(Transport::Http, MODERN, &["balance", "statement"]);
    site.caller("jo@example.com", json!({}));
    let gateway = site.serve();
    gateway.client("jo@example.com").call("bank_balance", json!({})).ran();
    gateway.stop();
    let printed = site.run(&["report"]).exits(0).says("# for jo@example.com").text();
    site.write("policies/pasted.toml", printed.split("\n\n").find(|it| it.starts_with("[toolsets")).unwrap());
    let tools = site.run(&["tools", "--caller", "jo@example.com", "--toolset", "caller-1"]).exits(0);
    assert_lacks(&tools.says("bank_balance").stdout, "bank_statement");
}
