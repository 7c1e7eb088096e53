//! Rates, concurrency and suspension.

use super::*;

#[test]
fn a_tools_rate_counts_per_principal_and_survives_a_reload() {
    let scene = Scene::arranged(|site| site.access("bank/balance", json!({"rate": "2/h"})));
    let call = scene.alice.prepare_call("bank_balance", json!({}));
    call.send().ran();
    call.send().ran();
    let wait = call.send().refused("rate_limited")["retryAfterMs"].as_u64().unwrap();
    assert!((1..=3_600_000).contains(&wait));
    scene.transfer(5).send().ran();

    scene.site.caller("carol", json!({}));
    eventually("the reload", || scene.gateway.client("carol").call("bank_balance", json!({})).succeeded());
    call.send().refused("rate_limited");
    assert_eq!(scene.bank.count("balance"), 3);
}

#[test]
fn a_callers_rate_counts_lists_and_misses_too() {
    let scene = Scene::arranged(|site| site.caller("alice", json!({"rate": "3/h"})));
    scene.alice.request("tools/list", json!({})).result();
    scene.alice.call("bank_nothing", json!({})).failed(200, -32602);
    scene.alice.call("bank_balance", json!({})).ran();
    for tool in ["bank_balance", "bank_nothing"] {
        let reply = scene.alice.call(tool, json!({}));
        assert_eq!(reply.status, 429);
        assert!(reply.header("retry-after").unwrap().parse::<u32>().unwrap() > 0);
    }
    scene.gateway.client("bob").call("bank_balance", json!({})).ran();
}

#[test]
fn a_spent_rate_refills() {
    let scene = Scene::arranged(|site| site.access("bank/balance", json!({"rate": "1/s"})));
    scene.alice.await_refusal("bank_balance", Some("rate_limited"));
    scene.alice.await_refusal("bank_balance", None);
}

#[test]
fn one_principal_cannot_take_all_of_an_upstreams_concurrency() {
    let scene = Scene::arranged(|site| site.tune("bank", json!({"max_concurrency": 4})));
    let gate = scene.bank.hold("transfer");
    let flood: Vec<_> = (0..8).map(|amount| scene.transfer(amount).start()).collect();
    scene.bank.await_count("transfer", 2);
    scene.gateway.client("bob").call("bank_balance", json!({})).ran();
    settle();
    assert_eq!(scene.bank.count("transfer"), 2);

    gate.open();
    let replies: Vec<_> = flood.into_iter().map(Pending::finish).collect();
    assert!(replies.iter().all(|reply| matches!(reply.code(), None | Some("rate_limited"))), "{replies:?}");
    assert_eq!(replies.iter().filter(|reply| reply.succeeded()).count(), scene.bank.count("transfer"));
    scene.transfer(100).send().ran();
}

#[test]
fn abandoned_reads_give_their_places_back() {
    let scene = Scene::arranged(|site| site.tune("bank", json!({"max_concurrency": 2})));
    let gate = scene.bank.hold("balance");
    for round in 1..=3 {
        let call = scene.alice.prepare_call("bank_balance", json!({})).start();
        scene.bank.await_count("balance", round);
        drop(call);
        eventually("the cancellation", || gate.cancelled() == round);
        settle();
    }
}

#[test]
fn a_suspension_withholds_on_every_replica_until_it_is_lifted() {
    let scene = Scene::new();
    let replica = scene.site.serve();
    let clients = [scene.alice.clone(), replica.client("bob")];
    let listed = scene.alice.list(List::Tools);

    scene.site.run(&["suspend", "bank/balance"]).exits(0);
    for client in &clients {
        client.await_refusal("bank_balance", Some("withheld"));
        client.call("bank_deposit", json!({})).ran();
    }
    assert_eq!(scene.alice.list(List::Tools), listed);
    scene.site.run(&["resume", "bank/balance"]).exits(0);
    clients.iter().for_each(|client| drop(client.await_refusal("bank_balance", None)));
}

#[test]
fn a_suspended_upstream_is_withheld_from_the_first_call_after_a_start() {
    let scene = Scene::arranged(|site| drop(site.run(&["suspend", "bank/*"]).exits(0)));
    for tool in ["bank_balance", "bank_transfer", "bank_close"] {
        scene.alice.call(tool, json!({})).refused("withheld");
    }
    assert_eq!(scene.bank.count("tools/call"), 0);
}
