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
