//! Servers and clients that frame their messages badly.

use super::*;

fn works_with(transport: Transport, framings: &[Framing]) {
    let site = Site::new();
    let variants = ERAS.into_iter().flat_map(|era| framings.iter().map(move |framing| (era, framing)));
    let names = Vec::from_iter(variants.enumerate().map(|(index, (era, framing))| {
        let upstream = site.mock(&format!("variant{index}"), transport, era);
        upstream.frame(framing.clone());
        upstream.offer(tool("balance"));
        upstream.name().to_owned()
    }));
    site.run(&["fetch"]).exits(0);
    let items = Vec::from_iter(names.iter().map(|name| format!("{name}/balance")));
    site.publish(&Vec::from_iter(items.iter().map(String::as_str).chain(["--side-effect", "read"]))).exits(0);
    let gateway = site.serve();
    for name in names {
        let arguments = json!({"account": "é\u{2028}💶"});
        let result = gateway.client("alice").call(&format!("{name}_balance"), arguments.clone()).ran();
        assert_eq!((&result["arguments"], &result["receipt"]), (&arguments, &json!(1)), "{name}");
    }
}

fn streamed() -> Framing {
    Framing { always_stream: true, ..Framing::default() }
}

#[test]
fn any_line_ending_and_chunk_boundary_is_read() {
    let framings = |ends: &[&'static str]| {
        Vec::from_iter(
            ends.iter()
                .flat_map(|&line_end| [1, usize::MAX].map(|piece| Framing { line_end, piece, ..streamed() })),
        )
    };
    works_with(Transport::Http, &framings(&["\n", "\r\n", "\r"]));
    works_with(Transport::Stdio, &framings(&["\r\n", "\n\n"]));
}

#[test]
fn empty_events_comments_and_a_byte_order_mark_are_passed_over() {
    let preambles = ["id: 0\ndata:\n\n", ": hello\n\n\n", "event: ping\ndata: 12:00\n\n", "\u{feff}"];
    works_with(Transport::Http, &preambles.map(|preamble| Framing { preamble, ..streamed() }));
}

#[test]
fn a_parameterised_or_wrong_media_type_is_read_for_what_it_is() {
    let labels = [
        (false, "Application/JSON; charset=UTF-8"),
        (true, "text/event-stream;charset=utf-8"),
        (false, "text/plain"),
        (false, "text/event-stream"),
        (true, "application/json"),
    ];
    let labelled =
        |(always_stream, label)| Framing { always_stream, content_type: Some(label), ..Framing::default() };
    works_with(Transport::Http, &labels.map(labelled));
}

#[test]
fn any_success_acknowledges_a_notification() {
    let answers = [(200, ""), (200, "null"), (202, "Accepted"), (200, r#"{"jsonrpc":"2.0","result":{}}"#)];
    works_with(
        Transport::Http,
        &answers.map(|acknowledgement| Framing { acknowledgement, ..Framing::default() }),
    );
}

#[test]
fn an_answer_may_span_lines_follow_other_messages_or_leave_its_stream_open() {
    let site = Site::new();
    let bank = site.bank(Transport::Http, MODERN, &["transfer"]);
    let answers: [fn(&Exchange); 3] = [
        |call| {
            call.write(format!(
                "data: {{\"jsonrpc\":\"2.0\",\ndata: \"id\":{},\ndata: \"result\":{{\"content\":[]}}}}\n\n",
                call.id()
            ))
        },
        |call| {
            let answer = json!({"jsonrpc": "2.0", "id": call.id(), "result": {"content": []}});
            let log = notification("notifications/message", json!({"level": "info", "data": "x"}));
            call.http().whole(200, "application/json", &format!("{log}\n{answer}\n"));
        },
        |call| call.send(&json!({"result": {"content": []}, "id": call.id(), "jsonrpc": "2.0"})),
    ];
    let gateway = site.serve();
    for answer in answers {
        bank.on("transfer", answer);
        assert_eq!(
            gateway.client("alice").call("bank_transfer", json!({})).result()["resultType"],
            "complete"
        );
    }
}

#[test]
fn noise_on_standard_output_and_a_flood_on_standard_error_are_survived() {
    let site = Site::new();
    let bank = site.mock("bank", Transport::Stdio, LEGACY);
    for subject in ["initialize", "tools/list", "transfer"] {
        bank.on(subject, |request| {
            request.write(b"Server ready\n\n\xff\xfe\n{\"level\":30}\n[1]\n{\"jsonrpc\":\n");
            request.process().stderr(&[b"\x1b[2Jline\n".repeat(20_000), vec![b'x'; 1 << 20]].concat());
            request.usual();
        });
    }
    site.pin_tools(&bank, &["transfer"]);
    let gateway = site.serve();
    gateway.client("alice").call("bank_transfer", json!({})).ran();
    let log = gateway.stop().stderr;
    assert!(log.len() < 1 << 20 && !log.contains('\u{1b}'), "{} bytes were logged", log.len());
}

#[test]
fn callers_who_use_one_id_get_their_own_answers_in_any_order() {
    let site = Site::new();
    let bank = site.bank(Transport::Stdio, LEGACY, &["balance"]);
    site.tune("bank", json!({"share": "all"}));
    let gate = bank.hold("balance");
    let gateway = site.serve();
    let clients = [("alice", LEGACY), ("alice", MODERN), ("bob", LEGACY)]
        .map(|(name, era)| gateway.client_at(name, era));
    let start = |amount: usize| {
        clients[amount % 3].prepare_call("bank_balance", json!({"amount": amount})).id(1).start()
    };
    let calls = Vec::from_iter((0..12).map(start));
    bank.await_count("balance", 12);
    gate.open();
    for (amount, call) in calls.into_iter().enumerate() {
        assert_eq!(call.finish().ran()["arguments"]["amount"], amount);
    }
}

#[test]
fn a_repeated_or_stray_answer_is_nobodys() {
    let site = Site::new();
    let bank = site.bank(Transport::Stdio, LEGACY, &["balance"]);
    let record = bank.clone();
    bank.on("balance", move |call| {
        let earlier = record.calls("balance").into_iter().map(|seen| seen.message["id"].clone());
        for id in earlier.filter(|id| id != call.id()).chain([json!(null), json!("stray")]) {
            call.send(&json!({"jsonrpc": "2.0", "id": id, "result": {"content": []}}));
        }
        // A server's own request may carry the id of the call that it interrupts.
        call.send(&json!({"jsonrpc": "2.0", "id": call.id(), "method": "ping"}));
        call.usual();
        call.reply_text("Again");
    });
    let gateway = site.serve();
    for receipt in 1..=4 {
        assert_eq!(gateway.client("alice").call("bank_balance", json!({})).ran()["receipt"], receipt);
    }
}

#[test]
fn a_client_that_hangs_up_in_the_middle_of_an_answer_harms_nobody() {
    let site = Site::new();
    let bank = site.bank(Transport::Stdio, MODERN, &["statement", "balance"]);
    site.tune("bank", json!({"share": "all"}));
    bank.on("statement", |call| {
        call.progress(1, "Sending");
        call.reply_text(&"x".repeat(2 << 20));
    });
    let gateway = site.serve();
    for era in ERAS {
        let call = gateway.client_at("alice", era).prepare_call("bank_statement", json!({}));
        call.meta("progressToken", 1).start().next_message();
        gateway.client("bob").call("bank_balance", json!({})).ran();
    }
    assert_eq!(bank.calls("balance")[1].peer, bank.calls("statement")[0].peer, "the process was restarted");
}
