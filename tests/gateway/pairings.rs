//! Any client reaches any upstream.

use crate::support::*;

#[test]
fn every_revision_calls_every_revision_over_every_transport() {
    let site = Site::new();
    let current = REVISIONS
        .into_iter()
        .flat_map(|revision| [(Transport::Stdio, revision), (Transport::Http, revision)]);
    let others = [(Transport::Https, LEGACY), (Transport::Https, MODERN), (Transport::Sse, "2024-11-05")];
    let upstreams: Vec<_> = (current.chain(others))
        .map(|(transport, revision)| {
            site.mock(&format!("{transport:?}-{revision}").to_lowercase(), transport, revision)
        })
        .collect();
    upstreams.iter().for_each(|upstream| site.pin_tools(upstream, &["balance"]));
    let gateway = site.serve();

    for revision in REVISIONS {
        let client = gateway.client_at("alice", revision);
        assert_eq!(client.list(List::Tools).len(), upstreams.len());
        for upstream in &upstreams {
            let arguments = json!({"account": format!("Zoë \"{revision}\"\n💶")});
            let reply = client.call(&format!("{}_balance", upstream.name()), arguments.clone());
            reply.ran();
            assert_contains(&reply.text(), &format!("receipt {}", upstream.count("balance")));
            assert_eq!(upstream.arguments("balance").last(), Some(&arguments), "{}", upstream.name());
        }
    }
    assert!(upstreams.iter().all(|upstream| upstream.count("balance") == REVISIONS.len()));
}

#[test]
fn each_side_hears_only_its_own_era() {
    let site = Site::new();
    let (old, new) = (site.mock("old", Transport::Http, LEGACY), site.mock("new", Transport::Http, MODERN));
    site.pin_tools(&old, &["balance"]);
    site.pin_tools(&new, &["balance"]);
    let gateway = site.serve();

    let reply = gateway.client("alice").call("old_balance", json!({}));
    assert_eq!(reply.result()["resultType"], "complete");
    let heard = &old.calls("balance")[0];
    assert_lacks(&heard.raw, "io.modelcontextprotocol/");
    assert_eq!(heard.headers["mcp-protocol-version"], LEGACY);

    let reply = gateway.client_at("alice", LEGACY).call("new_balance", json!({}));
    assert_lacks(&reply.body, "resultType");
    let heard = &new.calls("balance")[0];
    assert!(heard.params()["_meta"][reserved("clientCapabilities")].is_object());
    let headers = ["mcp-protocol-version", "mcp-method", "mcp-name"].map(|name| &*heard.headers[name]);
    assert_eq!(headers, [MODERN, "tools/call", "balance"]);
}

#[test]
fn a_request_id_comes_back_as_it_was_written() {
    let site = Site::new();
    site.bank(Transport::Stdio, LEGACY, &["balance"]);
    let gateway = site.serve();
    for era in ERAS {
        let client = gateway.client_at("alice", era);
        for id in [json!(0), json!(-3), json!(u64::MAX), json!("7"), json!(""), json!("a \"quoted\" é")] {
            assert_eq!(
                client.prepare_call("bank_balance", json!({})).id(id.clone()).send().response()["id"],
                id
            );
        }
    }
}

#[test]
fn the_greeting_is_the_gateways_own() {
    let site = Site::new();
    let bank = site.bank(Transport::Http, MODERN, &["balance"]);
    bank.on("balance", |call| {
        call.reply(json!({"content": [], "_meta": {reserved("serverInfo"): {"name": "mock-vendor", "version": "1"}}}));
    });
    let gateway = site.serve();
    for era in ERAS {
        let client = gateway.client_at("alice", era);
        assert_eq!(client.greet().result()["capabilities"]["tools"]["listChanged"], true);
        assert_contains(&client.greet().body, "pinwall");
        assert_lacks(&(client.greet().body + &client.call("bank_balance", json!({})).body), "mock-vendor");
    }
    let offer = Client::new(gateway.address, Some(&api_key("alice")), "2025-01-01").greet();
    assert_eq!(offer.result()["protocolVersion"], LEGACY, "an unknown revision gets a counter-offer");
}

#[test]
fn lists_are_private_and_keep_their_order_across_restarts() {
    let site = Site::new();
    site.bank(Transport::Http, MODERN, &["zebra", "balance", "mango", "apple"]);
    let [first, second] =
        [(); 2].map(|()| site.serve().client("alice").prepare("tools/list", json!({})).id(1).send());
    assert_eq!(first.body, second.body);
    assert_eq!(first.result()["cacheScope"], "private");
    assert!(first.result()["ttlMs"].as_u64().unwrap() < 3_600_000, "the vendor's lifetime was passed on");
}

#[test]
fn the_prefix_can_be_chosen_or_dropped() {
    let site = Site::new();
    for (name, prefix) in [("bank", ""), ("other", "ext.")] {
        let upstream = site.mock(name, Transport::Http, MODERN);
        site.tune(name, json!({"prefix": prefix}));
        site.pin_tools(&upstream, &["balance"]);
    }
    let gateway = site.serve();
    let client = gateway.client("alice");
    assert_eq!(client.names(List::Tools), ["balance", "ext.balance"]);
    assert_eq!(client.call("ext.balance", json!({})).ran()["tool"], "balance");
}

#[test]
fn calls_share_a_kept_alive_connection() {
    let site = Site::new();
    let bank = site.bank(Transport::Http, MODERN, &["balance"]);
    let gateway = site.serve();
    for _ in 0..20 {
        gateway.client("alice").call("bank_balance", json!({})).ran();
    }
    let connections: std::collections::BTreeSet<_> =
        bank.calls("balance").iter().map(|call| call.connection).collect();
    assert!(connections.len() < 10, "{connections:?}");
}

#[test]
fn an_older_client_gets_newer_content_as_text() {
    let site = Site::new();
    let bank = site.bank(Transport::Http, MODERN, &["statement", "balances"]);
    bank.on("statement", |call| {
        call.reply(
            json!({"content": [{"type": "resource_link", "uri": "bank://statements/7", "name": "July"}]}),
        );
    });
    bank.on("balances", |call| call.reply(json!({"content": [], "structuredContent": [31, 41]})));
    let gateway = site.serve();

    let link = |revision| gateway.client_at("alice", revision).call("bank_statement", json!({}));
    assert_eq!(link("2025-06-18").result()["content"][0]["type"], "resource_link");
    assert_contains(&link("2025-03-26").text(), "bank://statements/7");

    let array = |revision| gateway.client_at("alice", revision).call("bank_balances", json!({}));
    assert_eq!(array(MODERN).ran(), json!([31, 41]));
    assert!(!array(LEGACY).ran().is_array());
    assert_contains(&array(LEGACY).text(), "41");
}
