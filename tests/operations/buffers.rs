//! `buffered_bytes`: what counts against it, and who pays when it is used up.

use super::*;

const MIB: usize = 1 << 20;

fn with_budget(mebibytes: usize) -> Site {
    limited(
        json!({"request_bytes": "1 MiB", "buffered_bytes": format!("{mebibytes} MiB"), "client_timeout": "1h"}),
    )
}

/// Its tools answer with as many bytes as `amount` says.
fn generous_bank(site: &Site, transport: Transport) -> Mock {
    let bank = site.bank(transport, MODERN, &["balance", "transfer"]);
    site.tune("bank", json!({"timeout": "5m"}));
    for tool in ["balance", "transfer"] {
        bank.on(tool, |call| {
            let text = "x".repeat(call.request.arguments()["amount"].as_u64().unwrap() as usize);
            call.reply_raw(&format!(r#"{{"content":[{{"type":"text","text":"{text}"}}]}}"#));
        });
    }
    bank
}

fn read_of(client: &Client, bytes: usize) -> Request {
    client.prepare_call("bank_balance", json!({"amount": bytes}))
}

fn buffered(gateway: &Gateway) -> usize {
    metric(gateway, "pinwall_buffered_bytes", &[]) as usize
}

fn rejections(gateway: &Gateway, reason: &str) -> usize {
    metric(gateway, "pinwall_rejections_total", &[("reason", reason)]) as usize
}

#[test]
fn a_message_that_had_to_be_mended_counts_at_its_new_size() {
    let site = limited(json!({"result_bytes": "1 MiB"}));
    let bank = site.bank(Transport::Http, MODERN, &["balance", "rates"]);
    let (gateway, _held) = (site.serve(), bank.hold("balance"));
    let alice = gateway.client("alice");
    let call = alice.prepare_call("bank_balance", json!({"account": "~".repeat(100_000)}));
    let stray =
        |text: String| Vec::from_iter(text.bytes().map(|byte| if byte == b'~' { 0xff } else { byte }));
    let body = stray(call.message.to_string());
    let _running = call.body(body).start();
    bank.await_count("balance", 1);
    assert!(buffered(&gateway) >= 300_000);

    bank.on("rates", move |call| {
        let result = json!({"content": [{"type": "text", "text": "~".repeat(MIB / 2)}]});
        let body = stray(json!({"jsonrpc": "2.0", "id": call.id(), "result": result}).to_string());
        call.http().whole_bytes(200, "application/json", &body);
    });
    alice.call("bank_rates", json!({})).refused("invalid_result");
}

#[test]
fn a_large_request_that_does_not_fit_gets_503_and_a_small_one_passes() {
    let site = with_budget(1);
    let bank = site.bank(Transport::Http, MODERN, &["balance", "rates"]);
    let (gateway, held) = (site.serve(), bank.hold("balance"));
    let alice = gateway.client("alice");
    let large = |tool| alice.prepare_call(tool, json!({})).param("padding", "x".repeat(600 << 10));
    let first = large("bank_balance").start();
    bank.await_count("balance", 1);
    assert_shed(&gateway, &large("bank_rates").send(), 503, "bytes");
    assert_eq!(bank.count("rates"), 0);
    alice.call("bank_rates", json!({})).ran();
    held.open();
    first.finish().ran();
    await_gauge(&gateway, "buffered_bytes", 0);
    large("bank_rates").send().ran();

    site.configure(json!({"limits": {"buffered_bytes": "1 KiB"}}));
    site.run(&["check"]).says("`buffered_bytes` is below `request_bytes`");
}

#[test]
fn unread_results_hold_up_only_their_own_caller_and_none_is_lost() {
    for transport in [Transport::Http, Transport::Stdio] {
        let site = with_budget(1);
        let bank = generous_bank(&site, transport);
        let gateway = site.serve();
        let [alice, bob] = ["alice", "bob"].map(|caller| gateway.client(caller));
        let unread = read_of(&alice, LARGE).start();
        eventually("the result to wait for its reader", || buffered(&gateway) >= LARGE);
        let write = alice.prepare_call("bank_transfer", json!({"amount": LARGE})).start();
        bank.await_count("transfer", 1);
        let refused = || Some(alice.request("tools/list", json!({}))).filter(|reply| reply.status != 200);
        assert_shed(&gateway, &wait_for("the results to count against their caller", refused), 503, "bytes");
        assert!(buffered(&gateway) < LARGE + MIB);

        let request = read_of(&bob, 32 << 10).param("padding", "x".repeat(32 << 10));
        assert_eq!(request.send().text().len(), 32 << 10);
        assert_eq!([unread, write].map(|call| call.finish().text().len()), [LARGE; 2]);
        await_gauge(&gateway, "buffered_bytes", 0);
    }
}

#[test]
fn a_slow_reader_is_cut_off_once_another_needs_its_room() {
    let site = with_budget(1);
    generous_bank(&site, Transport::Http);
    let gateway = site.serve();
    let unread = read_of(&gateway.client("alice"), LARGE).start();
    eventually("the result to wait for its reader", || buffered(&gateway) >= LARGE);
    assert_eq!(read_of(&gateway.client("bob"), 2 * MIB).send().text().len(), 2 * MIB);
    assert!(unread.try_finish().is_err());
}

#[test]
fn a_rewritten_result_keeps_the_room_of_the_original() {
    let site = with_budget(1);
    let bank = site.bank(Transport::Http, MODERN, &["balance"]);
    let text = "x".repeat(MIB);
    let result = json!({"content": [{"type": "text", "text": text}], "structuredContent": {"text": text}});
    bank.on("balance", move |call| call.reply(result.clone()));
    let gateway = site.serve();
    // For this revision the content is copied, while the rest keeps the original in memory.
    let reply = gateway.client_at("alice", "2025-03-26").call("bank_balance", json!({}));
    assert_eq!(reply.text().len(), MIB);
    await_gauge(&gateway, "buffered_bytes", 0);
}

#[test]
fn repeats_of_a_result_that_is_larger_than_the_limit_all_get_it() {
    let site = with_budget(1);
    generous_bank(&site, Transport::Http);
    let gateway = site.serve();
    let write = gateway.client("alice").prepare_call("bank_transfer", json!({"amount": 2 * MIB})).key("once");
    assert_eq!(write.send().text().len(), 2 * MIB);
    for repeat in [(); 3].map(|()| write.start()).map(Pending::finish) {
        assert!(repeat.is_replay() && repeat.text().len() > 2 * MIB, "{:?}", repeat.code());
    }
    await_gauge(&gateway, "buffered_bytes", 0);
}

#[test]
fn a_slow_reader_does_not_hold_up_a_shared_process() {
    let site = with_budget(24);
    generous_bank(&site, Transport::Stdio);
    site.tune("bank", json!({"share": "all"}));
    let gateway = site.serve();
    let unread = [(); 4].map(|()| read_of(&gateway.client("alice"), LARGE).start());
    eventually("results beyond the caller's share to be dropped", || rejections(&gateway, "bytes") == 2);
    assert_eq!(read_of(&gateway.client("bob"), MIB).send().text().len(), MIB);
    let replies = unread.map(Pending::finish);
    assert_eq!(replies.iter().filter(|reply| reply.body.contains("`buffered_bytes`")).count(), 2);
}

#[test]
fn a_line_that_a_process_never_finishes_gives_its_room_back() {
    let site = with_budget(24);
    let bank = site.bank(Transport::Stdio, LEGACY, &["balance"]);
    site.tune("bank", json!({"timeout": "2s"}));
    bank.on("balance", |call| {
        call.usual();
        call.write("x".repeat(MIB));
    });
    let gateway = site.serve();
    gateway.client("alice").call("bank_balance", json!({})).ran();
    eventually("the line to be counted", || buffered(&gateway) > 0);
    await_gauge(&gateway, "buffered_bytes", 0);
}

#[test]
fn a_batch_of_lists_holds_and_counts_one_copy() {
    let site = with_budget(1);
    let bank = site.mock("bank", Transport::Http, MODERN);
    let description = "Reads one account. ".repeat(100);
    (0..50).for_each(|number| bank.redefine(&format!("read{number}"), json!({"description": description})));
    site.pin("bank/*", "read", &[]);
    let gateway = site.serve();
    let alice = gateway.client_at("alice", "2025-03-26");
    let batch =
        Value::from_iter((0..100).map(|id| json!({"jsonrpc": "2.0", "id": id, "method": "tools/list"})));
    let unread = alice.post(batch).start();
    eventually("the list to be counted", || buffered(&gateway) > 0);
    assert_eq!(gateway.client("bob").list(List::Tools).len(), 50);
    eventually("only the batch's copy to be left", || (1..200 << 10).contains(&buffered(&gateway)));

    let answers = unread.finish().messages.remove(0);
    let lengths =
        answers.as_array().unwrap().iter().map(|it| it["result"]["tools"].as_array().unwrap().len());
    assert_eq!(Vec::from_iter(lengths), [50; 100]);
    await_gauge(&gateway, "buffered_bytes", 0);
}
