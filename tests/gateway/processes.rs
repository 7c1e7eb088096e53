//! Servers that start in stages, or want to know their caller.

use std::{
    collections::BTreeMap,
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;

use crate::support::*;

#[test]
fn a_tool_that_is_registered_late_is_pinned_and_never_taken_for_gone() {
    let site = Site::new();
    let bank = site.mock("bank", Transport::Stdio, MODERN);
    let starts = Mutex::new(BTreeMap::new());
    bank.on("tools/list", move |list| {
        let age = starts.lock().entry(list.request.peer.clone()).or_insert_with(Instant::now).elapsed();
        let late = (age > Duration::from_millis(500)).then(|| tool("rates"));
        list.reply(json!({"tools": Vec::from_iter([tool("balance")].into_iter().chain(late))}));
    });
    assert_lacks(&site.run(&["fetch"]).exits(0).says("2 tools").stdout, "only one of two");
    site.publish(&["bank/*", "--side-effect", "read"]).exits(0);
    let gateway = site.serve();
    for caller in ["alice", "bob"] {
        gateway.client(caller).call("bank_rates", json!({})).ran();
    }
    assert_lacks(&gateway.log(), "no longer listed");
}

#[test]
fn on_start_switches_tools_on_in_every_process() {
    let site = Site::new();
    let bank = site.mock("bank", Transport::Stdio, LEGACY);
    site.tune("bank", json!({"on_start": [{"tool": "enable", "arguments": {"toolset": "rates"}}]}));
    let mock = bank.clone();
    bank.on("tools/list", move |list| {
        let enables =
            |call: &Received| call.peer == list.request.peer && call.arguments()["toolset"] == "rates";
        let rates = mock.calls("enable").iter().any(enables).then(|| tool("rates"));
        list.reply(json!({"tools": Vec::from_iter([tool("enable")].into_iter().chain(rates))}));
    });
    site.pin("bank/rates", "read", &[]);
    let gateway = site.serve();
    for caller in ["alice", "bob"] {
        gateway.client(caller).call("bank_rates", json!({})).ran();
    }

    bank.on("enable", |call| {
        call.reply(json!({"isError": true, "content": [{"type": "text", "text": "No such"}]}))
    });
    site.run(&["fetch"]).exits(2).says("`enable` in `on_start` failed: No such");
    site.tune("bank", json!({"on_start": [{"name": "enable"}]}));
    site.run(&["check"]).says("`on_start` has no `tool`").says("unknown key `name`");
    site.tune("bank", json!({"on_start": ["enable"]}));
    site.run(&["check"]).says("`on_start` is not a list of calls");
}

/// Asks for roots as it starts and, if it `listens`, when they change. `balance` returns those that it has.
fn rooted_bank(site: &Site, listens: bool) -> Mock {
    let bank = site.bank(Transport::Stdio, LEGACY, &["balance"]);
    site.tune("bank", json!({"allow": ["roots"]}));
    let known = Arc::new(Mutex::new(BTreeMap::new()));
    let (roots, mock) = (Arc::clone(&known), bank.clone());
    bank.on("tools/list", move |list| {
        let ask = || {
            let answer = list.ask("roots/list", json!({}));
            roots.lock().insert(list.request.peer.clone(), answer["result"]["roots"].clone());
        };
        ask();
        list.usual();
        let told = || {
            mock.calls("notifications/roots/list_changed")
                .iter()
                .filter(|it| it.peer == list.request.peer)
                .count()
        };
        for heard in (0..2).filter(|_| listens) {
            list.wait(|| told() > heard);
            ask();
        }
    });
    bank.on("balance", move |call| call.reply_text(&known.lock()[&call.request.peer].to_string()));
    bank
}

/// Calls `balance` as a client whose one root is `uri`.
fn roots_seen(gateway: &Gateway, caller: &str, uri: &str) -> String {
    let call =
        gateway.client_with(caller, MODERN, json!({"roots": {}})).prepare_call("bank_balance", json!({}));
    let first = call.send();
    let Some(questions) = first.result()["inputRequests"].as_object() else { return first.text() };
    let answers = Value::from_iter(questions.keys().map(|key| (key, json!({"roots": [{"uri": uri}]}))));
    call.param("inputResponses", answers)
        .param("requestState", first.result()["requestState"].clone())
        .send()
        .text()
}

#[test]
fn a_process_gets_its_own_principals_roots_and_no_others() {
    let site = Site::new();
    let bank = rooted_bank(&site, true);
    let gateway = site.serve();
    assert_contains(&roots_seen(&gateway, "alice", "file:///north"), "north");
    assert_eq!(gateway.client("bob").call("bank_balance", json!({})).text(), "[]");
    assert_contains(&roots_seen(&gateway, "alice", "file:///south"), "south");
    assert!(bank.calls("balance").iter().all(|call| call.params().get("inputResponses").is_none()));
    gateway.stop();

    site.tune("bank", json!({"share": "all"}));
    assert_eq!(roots_seen(&site.serve(), "alice", "file:///north"), "[]");
}

#[test]
fn a_call_that_its_person_agrees_to_still_runs_under_their_roots() {
    let site = Site::new();
    rooted_bank(&site, true);
    site.policy(json!({"flow": {"confirm": "person"}, "callers": {"alice": {"interactive": true}}}));
    let gateway = site.serve();
    let alice = gateway.client_with("alice", LEGACY, json!({"roots": {}, "elicitation": {}}));
    let mut pending = alice.prepare_call("bank_balance", json!({})).start();
    let roots = |uri: &str| json!({"roots": [{"uri": uri}]});
    for answer in [roots("file:///north"), json!({"action": "accept"}), roots("file:///south")] {
        alice.answer(&pending.next_message(), answer);
    }
    assert_contains(&pending.finish().text(), "south");
}

#[test]
fn roots_do_not_change_under_a_call_in_flight() {
    let site = Site::new();
    let bank = rooted_bank(&site, true);
    site.tune("bank", json!({"allow": ["roots", "elicitation"], "timeout": "2s"}));
    bank.on_next("balance", 1, |call| {
        let form = json!({"type": "object", "properties": {}});
        call.ask("elicitation/create", json!({"message": "Sure?", "requestedSchema": form}));
        call.reply_text("done");
    });
    let gateway = site.serve();
    let client = gateway.client_with("alice", MODERN, json!({"roots": {}, "elicitation": {"form": {}}}));
    let answer = |round: &Value, answer: Value| {
        let key = round["inputRequests"].as_object().unwrap().keys().next().unwrap();
        let call = client.prepare_call("bank_balance", json!({}));
        call.param("inputResponses", json!({key: answer}))
            .param("requestState", round["requestState"].clone())
            .send()
    };
    let first = client.call("bank_balance", json!({}));
    let open = answer(first.result(), json!({"roots": [{"uri": "file:///north"}]}));

    assert_contains(&roots_seen(&gateway, "alice", "file:///north"), "Done");
    assert_contains(&roots_seen(&gateway, "alice", "file:///south"), "unavailable");
    assert_eq!((bank.count("balance"), bank.count("notifications/roots/list_changed")), (2, 1));

    assert_eq!(answer(open.result(), json!({"action": "accept", "content": {}})).text(), "done");
    assert_contains(&roots_seen(&gateway, "alice", "file:///south"), "Done");
    assert_eq!(bank.count("notifications/roots/list_changed"), 2);
}

#[test]
fn a_process_that_asks_only_as_it_starts_is_started_again_with_them() {
    let site = Site::new();
    rooted_bank(&site, false);
    assert_contains(&roots_seen(&site.serve(), "alice", "file:///north"), "north");
}

#[test]
fn the_person_is_named_only_where_a_process_is_their_own() {
    let site = Site::new();
    site.tune("bank", json!({"command": "server", "args": ["${person:id}"], "share": "tenant"}));
    site.tune("shop", json!({"url": "https://shop.example.com/${person:id}"}));
    site.run(&["check"]).says("cannot be shared").says("applies only in an upstream's `args` and `env`");
}
