//! `serve --stdio`.

use crate::support::*;

#[test]
fn every_revision_gets_its_callers_view_and_nothing_but_messages() {
    let site = Site::new();
    let bank = site.bank(Transport::Stdio, LEGACY, &["balance", "transfer"]);
    site.caller("reader", json!({"scopes": [READ_SCOPE], "keys": null}));
    bank.on("balance", |call| {
        call.process().stderr(b"vendor noise\n");
        call.write("more vendor noise\n");
        call.usual();
    });
    for revision in REVISIONS {
        let client = site.serve_stdio("reader", revision);
        client.send(&notification("notifications/unheard_of", json!({})));
        assert_eq!(client.request("tools/list", json!({})).result()["tools"].as_array().unwrap().len(), 1);
        client.call("bank_balance", json!({})).ran();
        client.call("bank_transfer", json!({})).failed(200, -32602);
        client.close().exits(0);
        let lines = client.output.all();
        assert!(lines.len() == 4 && lines.iter().all(|line| line["jsonrpc"] == "2.0"), "{lines:?}");
    }
    eventually("the children to end", || bank.launches().iter().all(|launch| !is_running(launch.pid)));
}

#[test]
fn a_result_that_arrived_on_many_lines_leaves_on_one() {
    let site = Site::new();
    let bank = site.bank(Transport::Http, MODERN, &["balance"]);
    bank.on("balance", |call| {
        call.reply_raw("{\r\n \"content\": [\n {\"type\": \"text\",\n \"text\": \"a\\nb\"}\n]\n}")
    });
    assert_eq!(site.serve_stdio("alice", MODERN).call("bank_balance", json!({})).text(), "a\nb");
}

#[test]
fn arguments_that_arrived_on_many_lines_reach_a_child_on_one() {
    let site = Site::new();
    site.bank(Transport::Stdio, LEGACY, &["balance"]);
    let gateway = site.serve();
    let call = gateway.client("alice").prepare_call("bank_balance", json!({}));
    assert_eq!(call.raw_arguments("{\r\n\"amount\":\n5\n}").send().ran()["arguments"], json!({"amount": 5}));
}

#[test]
fn a_bad_line_gets_an_error_and_the_next_is_served() {
    let site = Site::new();
    site.bank(Transport::Http, MODERN, &["balance"]);
    site.configure(json!({"limits": {"request_bytes": "4 KiB"}}));
    let client = site.serve_stdio("alice", LEGACY);
    client.write("\n\r\nnot json\n");
    client.write(b"\xff\xfe\n");
    client.write(format!("\"{}\"\n", "x".repeat(100_000)));
    let call = client.message("tools/call", json!({"name": "bank_balance"}));
    client.write(format!("{call}\r\n"));
    client.await_response(&call["id"]).ran();
    eventually("three errors", || {
        client.output.all().iter().filter(|line| line["error"].is_object()).count() == 3
    });
}

#[test]
fn a_slow_call_holds_up_no_other_and_can_be_cancelled() {
    for era in ERAS {
        let site = Site::new();
        let bank = site.bank(Transport::Http, MODERN, &["balance", "rates"]);
        let gate = bank.hold("balance");
        let client = site.serve_stdio("alice", era);
        let slow = client.message("tools/call", json!({"name": "bank_balance"}));
        client.send(&slow);
        bank.await_count("balance", 1);
        client.call("bank_rates", json!({})).ran();

        client.send(&notification("notifications/cancelled", json!({"requestId": slow["id"]})));
        eventually("the cancellation", || gate.cancelled() == 1);
        client.close().exits(0);
        assert!(client.output.all().iter().all(|line| line["id"] != slow["id"]));
    }
}

#[test]
fn a_request_sent_just_before_the_input_closes_is_answered() {
    let site = Site::new();
    site.bank(Transport::Stdio, MODERN, &["transfer"]);
    let client = site.serve_stdio("alice", MODERN);
    let call = client.message("tools/call", json!({"name": "bank_transfer"}));
    client.send(&call);
    client.close().exits(0);
    client.await_response(&call["id"]).ran();
}

#[test]
fn several_processes_share_one_folder_and_one_ledger() {
    let site = Site::new();
    let bank = site.bank(Transport::Http, MODERN, &["transfer"]);
    let _port = site.fix_port();
    let clients = ERAS.map(|era| site.serve_stdio("alice", era));
    let call = json!({"name": "bank_transfer", "_meta": {"pinwall/idempotencyKey": "rent"}});
    let first = clients[0].request("tools/call", call.clone()).ran();
    assert_eq!(clients[1].request("tools/call", call).replayed(), first);
    assert_eq!(bank.count("transfer"), 1);
}

#[test]
fn a_changed_view_is_announced() {
    let site = Site::new();
    let bank = site.bank(Transport::Http, MODERN, &["balance"]);
    let clients = ERAS.map(|era| site.serve_stdio("alice", era));
    clients[1].send(
        &clients[1].message("subscriptions/listen", json!({"notifications": {"toolsListChanged": true}})),
    );
    clients[1].output.await_message("notifications/subscriptions/acknowledged");
    site.pin_tools(&bank, &["rates"]);
    for client in clients {
        client.output.await_message("notifications/tools/list_changed");
    }
}
