//! What `/metrics` says, and to whom, and the logs.

use super::*;

const SERVED: &str = "mcp_server_operation_duration_seconds_count";
const SENT: &str = "mcp_client_operation_duration_seconds_count";

#[test]
fn calls_are_counted_by_tool_and_ending_and_a_reload_resets_nothing() {
    let site = operated();
    let bank = site.bank(Transport::Http, MODERN, &["balance", "transfer"]);
    site.access("bank/transfer", json!({"require_key": true}));
    let gateway = site.serve();
    for era in ERAS {
        gateway.client_at("alice", era).call("bank_balance", json!({})).ran();
    }
    gateway.reload();
    gateway.await_log("reloaded");
    let alice = gateway.client("alice");
    alice.call("bank_transfer", json!({})).refused("key_required");
    alice.call_keyed("bank_transfer", json!({}), "k").ran();
    bank.on("balance", |call| call.reply(json!({"content": [], "isError": true})));
    alice.call("bank_balance", json!({}));

    let (balance, transfer) = (("gen_ai_tool_name", "bank_balance"), ("gen_ai_tool_name", "bank_transfer"));
    let all = [balance, ("mcp_method_name", "tools/call"), ("pinwall_upstream", "bank")];
    assert_eq!([SERVED, SENT].map(|name| metric(&gateway, name, &all)), [3.0, 3.0]);
    assert_eq!([SERVED, SENT].map(|name| metric(&gateway, name, &[transfer])), [2.0, 1.0]);
    assert_eq!(metric(&gateway, SERVED, &[balance, ("error_type", "tool_error")]), 1.0);
    assert_eq!(metric(&gateway, SERVED, &[transfer, ("error_type", "key_required")]), 1.0);
    assert_eq!(metric(&gateway, SERVED, &[("mcp_method_name", "initialize")]), 1.0);
}

#[test]
fn nothing_that_a_caller_or_an_upstream_says_becomes_a_label() {
    let site = operated();
    let bank = site.bank(Transport::Http, MODERN, &["balance"]);
    bank.on("balance", |call| call.fail(7_654_321, "invented"));
    let gateway = site.serve();
    let alice = gateway.client("alice");
    alice.call("invented", json!({}));
    alice.request("invented/method", json!({}));
    alice.request("prompts/get", json!({"name": "invented"}));
    alice.request("resources/read", json!({"uri": "file:///invented"}));
    alice.call("bank_balance", json!({}));
    let page = get(&gateway, "/metrics").1;
    ["invented", "\"7654321", "alice"].iter().for_each(|text| assert_lacks(&page, text));
    assert_eq!(metric(&gateway, SERVED, &[("error_type", "-32602")]), 3.0);
    assert_eq!(metric(&gateway, SENT, &[("error_type", "_OTHER")]), 1.0);
}

#[test]
fn the_gauges_follow_drift_outages_refused_edits_and_unknown_outcomes() {
    let site = operated();
    let bank = site.bank(Transport::Http, MODERN, &["balance", "transfer"]);
    let gateway = site.serve();
    let reaches = |name: &str, value| eventually(name, || metric(&gateway, name, &[]) == value);
    for name in ["audit_up", "store_up", "config_current", "upstream_up"] {
        reaches(&format!("pinwall_{name}"), 1.0);
    }
    bank.on("transfer", |call| call.cut());
    gateway.client("alice").call("bank_transfer", json!({})).refused("outcome_unknown");
    reaches("pinwall_unknown_outcomes_total", 1.0);
    assert_eq!(gateway.client("nobody").request("tools/list", json!({})).status, 401);
    assert_eq!(metric(&gateway, "pinwall_rejections_total", &[("reason", "unauthenticated")]), 1.0);

    bank.redefine("balance", json!({"description": "Something else."}));
    bank.announce();
    reaches("pinwall_drifted_items", 1.0);
    bank.go_down();
    gateway.client("alice").call("bank_transfer", json!({"amount": 2}));
    reaches("pinwall_upstream_up", 0.0);
    site.write("policies/broken.toml", "[");
    reaches("pinwall_config_current", 0.0);
    eventually("the store's count", || metric(&gateway, "pinwall_unresolved_calls", &[]) >= 1.0);
}

#[test]
fn under_a_host_name_a_scraper_needs_the_scope() {
    let site = operated();
    site.caller("scraper", json!({"scopes": ["pinwall.metrics"]}));
    site.configure(json!({"anonymous": "scraper"}));
    let status = |gateway: &Gateway, host: &str, caller: Option<&str>| {
        let key = caller.map(|name| format!("\r\nauthorization: Bearer {}", api_key(name)));
        get_with(gateway, "/metrics", &format!("host: {host}{}", key.unwrap_or_default())).0
    };
    let callers = [None, Some("nobody"), Some("alice"), Some("scraper")];
    let gateway = site.serve();
    assert_eq!(status(&gateway, "localhost", None), 200);
    assert_eq!(callers.map(|caller| status(&gateway, "gateway.example", caller)), [401, 401, 403, 200]);
}

#[test]
fn logs_can_be_json_throughout() {
    let site = operated();
    site.env("PINWALL_LOG_FORMAT", "json");
    let gateway = site.serve();
    gateway.reload();
    gateway.await_log("reloaded");
    let log = gateway.stop().exits(0).stderr;
    let lines: Vec<Value> = log.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(lines.iter().any(|line| line["level"] == "INFO" && line["message"] == "reloaded"));
    site.env("PINWALL_LOG_FORMAT", "xml");
    site.run(&["serve"]).exits(2).says("PINWALL_LOG_FORMAT must be `text` or `json`");
}
