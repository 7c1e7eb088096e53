//! The `store` sink on PostgreSQL, where it gathers the chains of all replicas.

use super::*;
use crate::chaos::use_postgres;

#[test]
#[ignore = "needs PostgreSQL"]
fn the_store_has_every_replicas_chain_as_their_files_have_it() {
    let (site, _bank) = bank();
    let _database = use_postgres(&site);
    site.configure(json!({"audit": {"sinks": ["files", "store"], "include_arguments": true}}));
    let replicas = [site.serve(), site.serve()];
    let awkward = json!({"account": "a NUL \0, a quote ' and \u{1f3e6}"});
    replicas[0].client("alice").call("bank_transfer", awkward.clone()).ran();
    replicas[1].client("bob").call("bank_balance", json!({})).ran();
    for replica in &replicas {
        replica.stop().exits(0);
    }

    assert_eq!(show(&site, &["--from", "store"]), show(&site, &["--from", "files"]));
    let calls = show(&site, &["--from", "store", "--event", "call"]);
    assert_eq!(columns(&calls, &["caller", "item"]), ["alice bank/transfer", "bob bank/balance"]);
    assert_eq!(calls[0]["arguments"], awkward);
    verify(&site, &["--from", "store"]).exits(0).says("closed and whole: 2 of 2");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_database_crash_stops_calls_and_loses_no_record() {
    let (site, bank) = bank();
    let database = use_postgres(&site);
    site.configure(json!({"audit": {"sinks": ["store"]}}));
    let gateway = site.serve();
    let alice = gateway.client("alice");
    alice.call("bank_balance", json!({})).ran();

    database.crash();
    alice.await_refusal("bank_balance", Some("upstream_unavailable"));
    gateway.await_log("the audit log cannot be written");
    database.start();
    alice.await_refusal("bank_balance", None);
    gateway.stop().exits(0);

    assert_eq!(show(&site, &["--event", "call"]).len(), bank.count("balance"));
    assert!(show(&site, &["--event", "outage"])[0]["count"].as_u64() >= Some(1));
    verify(&site, &[]).exits(0).says("closed and whole: 1 of 1");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn evidence_covers_replicas_that_have_state_folders_of_their_own() {
    let (site, _bank) = bank();
    let _database = use_postgres(&site);
    site.configure(json!({"audit": {"sinks": ["files", "store"]}}));
    let mut flags = Vec::new();
    for state in [".pinwall", "other"] {
        site.run(&["--state-dir", state, "call", "--caller", "alice", "bank_transfer", "{}"]);
        let key = site.files(&format!("{state}/audit/keys")).into_keys().next().unwrap();
        flags.push(format!("--key={}", key.display()));
        flags.push(format!("--checkpoint=site/{state}/audit/checkpoints.ndjson"));
    }
    let write = |flags: &[&str]| site.run(&[&["evidence", "--since", "1d", "--out"], flags].concat());
    write(&["own-checkpoints"]).exits(1).says("if another replica wrote it");
    write(&["own-files", "--from", "files"]).exits(0).says("any other replica");
    write(&Vec::from_iter(["all"].into_iter().chain(flags.iter().map(String::as_str)))).exits(0);
    site.run(&["evidence", "verify", "all"]).exits(0);
    let folder = files_under(&site.scratch().join("all"));
    assert_eq!(folder.keys().filter(|path| path.extension().is_some_and(|end| end == "jsonl")).count(), 2);
    assert_lacks(&folder.into_values().collect::<String>(), "correct-horse");
}
