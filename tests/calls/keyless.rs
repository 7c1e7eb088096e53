//! Without a key, a call is a repeat until its result has been collected.

use super::*;

#[test]
fn a_collected_result_ends_the_call_whatever_the_request_id() {
    let scene = Scene::new();
    let call = scene.transfer(5).id(1);
    for receipt in 1..=10 {
        assert_eq!(call.send().ran()["receipt"], receipt);
    }
}

#[test]
fn the_same_call_in_flight_is_joined_unless_repeats_are_keyed_only() {
    for (repeats, runs) in [(None, 1), (Some("keyed-only"), 2)] {
        let scene = Scene::arranged(|site| site.access("bank/transfer", json!({"repeats": repeats})));
        let gate = scene.bank.hold("transfer");
        let calls = [scene.transfer(5).start(), scene.transfer(5).start(), scene.transfer(6).start()];
        scene.bank.await_count("transfer", runs + 1);
        settle();
        gate.open();
        assert!(calls.map(Pending::finish).iter().all(Reply::succeeded));
        assert_eq!(scene.bank.count("transfer"), runs + 1);
    }
}

#[test]
fn a_caller_that_hung_up_finds_its_result_once() {
    for era in ERAS {
        let scene = Scene::over(Transport::Stdio, era, |_| {});
        let gate = scene.bank.hold("transfer");
        let call = scene.gateway.client_at("alice", era).prepare_call("bank_transfer", json!({}));
        let abandoned = call.start();
        scene.bank.await_count("transfer", 1);
        drop(abandoned);
        settle();
        gate.open();
        settle();
        assert_eq!(gate.cancelled(), 0);
        assert_eq!(call.send().replayed()["receipt"], 1);
        assert_eq!(call.send().ran()["receipt"], 2);
    }
}

#[test]
fn a_cancelled_write_finishes_and_its_result_waits() {
    let scene = Scene::new();
    let gate = scene.bank.hold("transfer");
    let client = scene.gateway.client_at("alice", LEGACY);
    let call = client.prepare_call("bank_transfer", json!({}));
    let _still_connected = call.clone().id("first").start();
    scene.bank.await_count("transfer", 1);
    client.notify("notifications/cancelled", json!({"requestId": "first"}));
    settle();
    gate.open();
    settle();
    assert_eq!(gate.cancelled(), 0);
    assert_eq!(call.send().replayed()["receipt"], 1);
}

#[test]
fn the_repeat_window_replays_until_it_ends() {
    let scene = Scene::arranged(|site| {
        site.access("bank/transfer", json!({"repeat_window": "1h"}));
        site.access("bank/deposit", json!({"repeat_window": "300ms"}));
        site.access("bank/close", json!({"approval": "never"}));
    });
    for tool in ["bank_transfer", "bank_close"] {
        let first = scene.alice.call(tool, json!({})).ran();
        assert_eq!(scene.alice.call(tool, json!({})).replayed(), first);
        scene.gateway.client("bob").call(tool, json!({})).ran();
    }
    scene.alice.call("bank_deposit", json!({})).ran();
    eventually("the window to end", || !scene.alice.call("bank_deposit", json!({})).is_replay());
}

#[test]
fn reads_are_never_replayed() {
    let scene = Scene::new();
    for receipt in 1..=2 {
        assert_eq!(scene.alice.call_keyed("bank_balance", json!({}), "same").ran()["receipt"], receipt);
    }
}
