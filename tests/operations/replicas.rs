//! Two gateways on one store, with no affinity.

use super::*;

#[test]
fn any_replica_serves_any_ordinary_call_in_every_revision() {
    let site = Site::new();
    let bank = site.bank(Transport::Http, LEGACY, &["balance", "transfer"]);
    let replicas = [site.serve(), site.serve()];
    for revision in REVISIONS {
        let mut client = replicas[0].client_at("alice", revision);
        client.address = replicas[1].address;
        assert_eq!(client.names(List::Tools), ["bank_balance", "bank_transfer"]);
        client.call("bank_balance", json!({})).ran();
        client.call_keyed("bank_transfer", json!({}), revision).ran();
        client.address = replicas[0].address;
        assert!(client.call_keyed("bank_transfer", json!({}), revision).is_replay());
        client.call("bank_balance", json!({})).ran();
    }
    assert_eq!(bank.count("transfer"), REVISIONS.len());
}

#[test]
fn a_session_outlives_the_replica_that_opened_it_and_stays_its_owners() {
    let site = Site::new();
    let _bank = site.bank(Transport::Stdio, LEGACY, &["balance"]);
    let first = site.serve();
    let mut client = first.client_at("alice", LEGACY);
    first.crash();
    let second = site.serve();
    client.address = second.address;
    client.call("bank_balance", json!({})).ran();
    client.token = Some(api_key("bob"));
    assert_eq!(client.call("bank_balance", json!({})).status, 404);
}

#[test]
fn each_replica_allows_all_of_a_rate_under_an_hour() {
    let site = Site::new();
    site.caller("alice", json!({"rate": "1/59m"}));
    for replica in [site.serve(), site.serve()] {
        let statuses = [(); 2].map(|()| replica.client("alice").request("tools/list", json!({})).status);
        assert_eq!(statuses, [200, 429]);
    }
}
