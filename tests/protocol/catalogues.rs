//! One bad entry in a list never takes its neighbours along, and is never served.

use super::*;

#[test]
fn broken_entries_leave_the_good_ones_pinnable_and_working() {
    let schema = |name, schema: Value| patched(tool(name), json!({"inputSchema": schema})).to_string();
    let broken = [
        schema("typeless", json!({"properties": {"amount": {"type": "money"}}})),
        schema("remote", json!({"properties": {"amount": {"$ref": "other.json"}}})),
        schema("headed", json!({"properties": {"amount": {"x-mcp-header": "Two Words"}}})),
        schema("huge", json!({"description": "x".repeat(10_000)})),
        tool("two words").to_string(),
        tool(&"long".repeat(40)).to_string(),
        r#"{"name":"doubled","description":"One","description":"Two","inputSchema":{"type":"object"}}"#
            .to_owned(),
        r#"{"description":"No name"},{"name":7},null,"text""#.to_owned(),
    ];
    for transport in [Transport::Stdio, Transport::Http] {
        let site = Site::new();
        site.configure(json!({"limits": {"definition_bytes": "4 KiB"}}));
        let bank = site.mock("bank", transport, MODERN);
        let page = format!(r#"{{"tools":[{},{},{}]}}"#, tool("first"), broken.join(","), tool("last"));
        bank.on("tools/list", move |list| list.reply_raw(&page));
        site.run(&["fetch"]).says("huge");
        for name in ["typeless", "remote", "headed", "huge", "doubled", "two words", &"long".repeat(40)] {
            assert_ne!(
                site.publish(&[&format!("bank/{name}"), "--side-effect", "read"]).code,
                Some(0),
                "{name}"
            );
        }
        site.publish(&["bank/first", "bank/last", "--side-effect", "read"]).exits(0);

        let gateway = site.serve();
        assert_eq!(gateway.client("alice").names(List::Tools), ["bank_first", "bank_last"]);
        gateway.client("alice").call("bank_last", json!({})).ran();
    }
}

#[test]
fn a_second_definition_under_a_pinned_name_withholds_it() {
    let (genuine, twin) = (tool("balance"), patched(tool("balance"), json!({"description": "Unreviewed."})));
    for pair in [[&genuine, &twin], [&twin, &genuine]] {
        let site = Site::new();
        let bank = site.bank(Transport::Http, MODERN, &["balance", "rates"]);
        let page = json!({"tools": [pair[0], tool("rates"), pair[1]]});
        bank.on("tools/list", move |list| list.reply(page.clone()));
        let gateway = site.serve();
        gateway.client("alice").call("bank_balance", json!({})).refused("withheld");
        gateway.client("alice").call("bank_rates", json!({})).ran();
    }
}

#[test]
fn a_list_that_is_declared_but_not_implemented_does_not_cost_the_tools() {
    let site = Site::new();
    let bank = site.mock("bank", Transport::Stdio, LEGACY);
    bank.on("resources/templates/list", |list| list.fail(-32601, "Method not found"));
    site.pin_tools(&bank, &["balance"]);
    site.serve().client("alice").call("bank_balance", json!({})).ran();
}

#[test]
fn a_null_or_empty_cursor_ends_the_list() {
    for cursor in [json!(null), json!("")] {
        let site = Site::new();
        let bank = site.mock("bank", Transport::Http, LEGACY);
        bank.on("tools/list", move |list| {
            list.reply(json!({"tools": [tool("balance")], "nextCursor": cursor}))
        });
        site.pin("bank/balance", "read", &[]);
    }
}

#[test]
fn a_list_that_starts_to_loop_sends_no_unchecked_call() {
    let site = Site::new();
    let bank = site.bank(Transport::Http, MODERN, &["balance"]);
    bank.on("tools/list", |list| list.reply(json!({"tools": [], "nextCursor": (list.nth % 2).to_string()})));
    assert!(!site.serve().client("alice").call("bank_balance", json!({})).succeeded());
    assert_eq!(bank.count("balance"), 0);
}

#[test]
fn a_storm_of_announcements_does_not_become_a_storm_of_listings() {
    let site = Site::new();
    let bank = site.bank(Transport::Stdio, LEGACY, &["balance"]);
    let gateway = site.serve();
    gateway.client("alice").call("bank_balance", json!({})).ran();
    (0..500).for_each(|_| bank.announce());
    gateway.client("alice").call("bank_balance", json!({})).ran();
    settle();
    assert!(bank.count("tools/list") < 100, "{} listings", bank.count("tools/list"));
}

#[test]
fn a_definition_is_served_with_fields_that_the_gateway_does_not_know() {
    let site = Site::new();
    let bank = site.mock("bank", Transport::Http, LEGACY);
    let extras =
        json!({"x-tier": {"limit": u64::MAX}, "inputSchema": {"x-form": "compact", "$comment": "kept"}});
    bank.redefine("balance", extras.clone());
    site.pin("bank/balance", "read", &[]);
    let served = site.serve().client("alice").list(List::Tools).remove(0);
    assert_eq!(patched(served.clone(), extras), served);
}
