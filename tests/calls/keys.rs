//! A call with a key runs once.

use super::*;

#[test]
fn a_repeat_gets_the_first_result_and_is_told_so() {
    let scene = Scene::new();
    let first = scene.transfer(5).key("rent").send();
    for revision in ["2025-06-18", LEGACY, MODERN] {
        let call = scene.gateway.client_at("alice", revision).prepare_call("bank_transfer", json!({}));
        let respelled = call.id("again").header("idempotency-key", "rent");
        let repeat = respelled.raw_arguments(r#"{ "amount": 5, "account": "s\u0061vings" }"#).send();
        assert_eq!((repeat.replayed(), &repeat.response()["id"]), (first.ran(), &json!("again")));
        assert_eq!(repeat.result().get("resultType").is_some(), revision == MODERN);
        let blocks = repeat.result()["content"].as_array().unwrap();
        assert_eq!((blocks.len(), &blocks[0]), (2, &first.result()["content"][0]));
    }
    assert_eq!(scene.bank.count("transfer"), 1);
}

#[test]
fn a_key_is_tied_to_its_tool_its_arguments_and_its_principal() {
    let scene = Scene::new();
    let arguments = json!({"amount": 5});
    scene.alice.call_keyed("bank_transfer", arguments.clone(), "rent").ran();
    scene.alice.call_keyed("bank_transfer", json!({"amount": 6}), "rent").refused("key_conflict");
    scene.alice.call_keyed("bank_deposit", arguments.clone(), "rent").refused("key_conflict");
    scene.alice.call_keyed("bank_transfer", arguments.clone(), "other").ran();
    assert_eq!(
        scene.gateway.client("bob").call_keyed("bank_transfer", arguments, "rent").ran()["receipt"],
        3
    );
}

#[test]
fn a_required_key_must_be_a_usable_one() {
    let scene = Scene::arranged(|site| site.access("bank/transfer", json!({"require_key": true})));
    scene.transfer(5).send().refused("key_required");
    for unusable in [json!(""), json!(7), json!(null), json!({"a": 1})] {
        assert!(!scene.transfer(5).meta("pinwall/idempotencyKey", unusable).send().succeeded());
    }
    assert_eq!(scene.bank.count("transfer"), 0);
    scene.transfer(5).key("rent").send().ran();
}

#[test]
fn the_key_argument_is_the_vendors_own_or_one_that_it_never_sees() {
    for (argument, sent) in [("account", json!({"account": "k1"})), ("request_key", json!({}))] {
        let site = Site::new();
        let bank = site.mock("bank", Transport::Http, MODERN);
        bank.offer(tool("transfer"));
        site.pin("bank/transfer", "write_non_idempotent", &["--key-argument", argument]);
        let gateway = site.serve();
        let client = gateway.client("alice");
        assert!(client.list(List::Tools)[0]["inputSchema"]["properties"][argument].is_object());
        let first = client.call("bank_transfer", json!({argument: "k1"})).ran();
        assert_eq!(client.call("bank_transfer", json!({argument: "k1"})).replayed(), first);
        assert_eq!(bank.arguments("transfer"), [sent]);
    }
}

#[test]
fn simultaneous_repeats_on_two_replicas_wait_for_one_run() {
    let scene = Scene::new();
    let replica = scene.site.serve();
    let gate = scene.bank.hold("transfer");
    let call = |gateway: &Gateway| {
        gateway.client("alice").prepare_call("bank_transfer", json!({})).key("rent").start()
    };
    let calls: Vec<_> = (0..8).flat_map(|_| [call(&scene.gateway), call(&replica)]).collect();
    scene.bank.await_count("transfer", 1);
    settle();
    gate.open();
    let replies: Vec<_> = calls.into_iter().map(Pending::finish).collect();
    assert!(replies.iter().all(|reply| reply.result()["structuredContent"]["receipt"] == 1), "{replies:?}");
    assert_eq!(replies.iter().filter(|reply| !reply.is_replay()).count(), 1);
}

#[test]
fn a_failure_is_replayed_and_not_run_again() {
    let scene = Scene::new();
    scene.bank.on("transfer", |call| call.reply(json!({"content": [], "isError": true})));
    scene.bank.on("deposit", |call| call.fail(-32603, "Half done"));
    for _ in 0..2 {
        assert_eq!(scene.transfer(5).key("rent").send().result()["isError"], true);
        assert!(!scene.alice.call_keyed("bank_deposit", json!({}), "wages").succeeded());
    }
    assert_eq!(scene.bank.count("tools/call"), 2);
}

#[test]
fn a_refused_call_does_not_use_up_its_key() {
    let scene = Scene::new();
    scene.alice.call_keyed("bank_transfer", json!({"amount": true}), "rent").refused("invalid_arguments");
    scene.transfer(5).key("rent").send().ran();
}

#[test]
fn a_repeat_is_recognised_after_a_crash_a_new_version_and_a_spent_rate() {
    let scene = Scene::arranged(|site| site.access("bank/transfer", json!({"rate": "1/h"})));
    let first = scene.alice.call_keyed("bank_transfer", json!({}), "rent").ran();
    assert_eq!(scene.alice.call_keyed("bank_transfer", json!({}), "rent").replayed(), first);
    scene.gateway.crash();
    scene.bank.redefine("transfer", json!({"inputSchema": {"required": ["account"]}}));
    scene.site.pin("bank/transfer", "write_non_idempotent", &["--break-callers"]);
    assert_eq!(
        scene.site.serve().client("alice").call_keyed("bank_transfer", json!({}), "rent").replayed(),
        first
    );
}

#[test]
fn a_stored_result_is_not_given_to_a_caller_who_lost_the_tool() {
    let scene = Scene::new();
    let call = scene.transfer(5).key("rent");
    call.send().ran();
    scene.site.caller("alice", json!({"scopes": [READ_SCOPE]}));
    eventually("the reload", || scene.alice.names(List::Tools) == ["bank_balance"]);
    call.send().failed(200, -32602);
}

#[test]
fn eviction_forgets_the_result_but_not_that_it_ran() {
    let scene = Scene::arranged(|site| site.configure(json!({"limits": {"stored_result_bytes": "16 KiB"}})));
    scene.bank.on("transfer", |call| call.reply_text(&"x".repeat(10_000)));
    let calls = [1, 2, 3].map(|amount| scene.transfer(amount).key(&format!("key-{amount}")));
    calls.iter().for_each(|call| drop(call.send().ran()));
    wait_for("the eviction", || Some(calls[0].send()).filter(|reply| reply.body.len() < 10_000)).replayed();
    assert_eq!(scene.bank.count("transfer"), 3);
}

#[test]
fn waiters_are_bounded() {
    let scene = Scene::arranged(|site| site.configure(json!({"limits": {"waiters": 2}})));
    let gate = scene.bank.hold("transfer");
    let call = scene.transfer(5).key("rent");
    let first = call.start();
    scene.bank.await_count("transfer", 1);
    std::thread::scope(|scope| {
        let repeats = [(); 3].map(|()| scope.spawn(|| call.send()));
        eventually("one waiter to be turned away", || repeats.iter().any(|repeat| repeat.is_finished()));
        gate.open();
        let replies = repeats.map(|repeat| repeat.join().unwrap());
        assert_eq!(replies.iter().filter(|reply| reply.is_replay()).count(), 2, "{replies:?}");
    });
    first.finish().ran();
}
