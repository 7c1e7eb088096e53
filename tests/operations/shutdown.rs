//! Stopping without losing a call.

use super::*;

#[test]
fn through_the_grace_calls_are_served_and_readiness_fails() {
    let site = operated();
    site.configure(json!({"admin": {"shutdown_grace": "1h"}}));
    let _bank = site.bank(Transport::Http, MODERN, &["balance"]);
    let gateway = site.serve();
    gateway.process.signal(Signal::TERM);
    eventually("readiness to fail", || get(&gateway, "/readyz") == (503, "stopping\n".into()));
    assert_eq!(get(&gateway, "/healthz").0, 200);
    gateway.client("alice").call("bank_balance", json!({})).ran();
    let (head, _) = exchange(&connect(gateway.address), "GET /mcp HTTP/1.1\r\nhost: localhost\r\n\r\n");
    assert_eq!(head.headers["connection"], "close");
    gateway.stop().exits(0);
}

#[test]
fn a_write_in_flight_is_answered_settled_and_recorded_while_probes_go_on() {
    let site = operated();
    let bank = site.bank(Transport::Http, MODERN, &["transfer"]);
    let (gateway, held) = (site.serve(), bank.hold("transfer"));
    let call = gateway.client("alice").prepare_call("bank_transfer", json!({})).key("k").start();
    bank.await_count("transfer", 1);
    gateway.process.signal(Signal::TERM);
    eventually("the listener to close", || TcpStream::connect(gateway.address).is_err());
    assert_eq!((get(&gateway, "/readyz").0, get(&gateway, "/healthz").0), (503, 200));

    held.open();
    call.finish().ran();
    gateway.process.finish().exits(0);
    assert!(site.audit().iter().any(|record| record["item"] == "bank/transfer" && record["outcome"] == "ok"));
    site.run(&["audit", "verify"]).exits(0);
    site.serve().client("alice").call_keyed("bank_transfer", json!({}), "k").replayed();
}

#[test]
fn calls_that_are_cut_off_are_settled_and_recorded_before_the_exit() {
    for (era, (transport, revision)) in ERAS.into_iter().cycle().zip(UPSTREAM_KINDS) {
        let site = operated();
        let bank = site.bank(transport, revision, &["balance", "transfer"]);
        let (gateway, _held) = (site.serve(), ["balance", "transfer"].map(|tool| bank.hold(tool)));
        let alice = gateway.client_at("alice", era);
        let read = alice.prepare_call("bank_balance", json!({})).start();
        let write = alice.prepare_call("bank_transfer", json!({})).key("k").start();
        ["balance", "transfer"].iter().for_each(|tool| bank.await_count(tool, 1));
        gateway.process.signal(Signal::TERM);
        eventually("the listener to close", || TcpStream::connect(gateway.address).is_err());
        gateway.stop().exits(0);

        read.finish().refused("upstream_unavailable");
        write.finish().refused("outcome_unknown");
        for outcome in ["upstream_unavailable", "outcome_unknown"] {
            assert!(site.audit().iter().any(|record| record["outcome"] == outcome), "{outcome}");
        }
        site.run(&["calls", "list"]).says("unknown");
        site.run(&["audit", "verify"]).exits(0);
    }
}

#[test]
fn connections_in_the_kernels_queue_are_served() {
    let site = operated();
    let gateway = site.serve();
    let client = gateway.client("alice");
    gateway.process.signal(Signal::STOP);
    let queued: Vec<_> = (0..100).map(|_| client.prepare("tools/list", json!({})).start()).collect();
    gateway.process.signal(Signal::TERM);
    gateway.process.signal(Signal::CONT);
    queued.into_iter().for_each(|request| assert_eq!(request.finish().status, 200));
    gateway.process.finish().exits(0);
}
