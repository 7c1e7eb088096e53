//! The `Mcp-*` headers, and batches.

use super::*;

/// `balance` and the hidden `audit` mirror both their arguments in headers.
fn bank_with_headers(site: &Site) -> Mock {
    let bank = site.mock("bank", Transport::Http, MODERN);
    let mirrored = json!({"account": {"x-mcp-header": "Account"}, "amount": {"x-mcp-header": "Amount"}});
    for name in ["balance", "audit"] {
        bank.redefine(name, json!({"inputSchema": {"properties": mirrored}}));
    }
    site.pin("bank/*", "read", &[]);
    hide(site, "bank/audit");
    bank
}

#[test]
fn a_standard_header_must_be_there_and_match_the_body() {
    let site = Site::new();
    let bank = site.bank(Transport::Http, MODERN, &["balance", "rates"]);
    let gateway = site.serve();
    let call = gateway.client("alice").prepare_call("bank_balance", json!({}));
    for (name, wrong) in
        [("mcp-method", "Tools/Call"), ("mcp-name", "bank_rates"), ("mcp-protocol-version", LEGACY)]
    {
        call.clone().header(name, wrong).send().failed(400, -32020);
        call.clone().without(name).send().failed(400, -32020);
    }
    call.clone().header("mcp-name", "=?base64?not base64?=").send().failed(400, -32020);
    assert_eq!(bank.count("tools/call"), 0);
    call.header("mcp-name", "=?base64?YmFua19iYWxhbmNl?=").send().ran();
}

#[test]
fn a_parameter_header_must_match_its_argument() {
    let site = Site::new();
    let bank = bank_with_headers(&site);
    let gateway = site.serve();
    let call = gateway.client("alice").prepare_call("bank_balance", json!({"account": "Zoë"}));
    call.send().failed(400, -32020);
    call.clone().header("mcp-param-account", "Zoe").send().failed(400, -32020);
    let call = call.header("mcp-param-account", &header_text("Zoë"));
    call.clone().header("mcp-param-amount", "5").send().failed(400, -32020);
    assert_eq!(bank.count("balance"), 0);

    call.header("mcp-param-undeclared", "x").send().ran();
    assert!(!bank.calls("balance")[0].headers.contains_key("mcp-param-undeclared"));
}

#[test]
fn header_checks_do_not_tell_a_hidden_tool_from_an_unknown_one() {
    let site = Site::new();
    bank_with_headers(&site);
    let gateway = site.serve();
    for (name, value, code) in [("mcp-param-account", "other", -32602), ("mcp-method", "tools/list", -32020)]
    {
        let call =
            |tool| gateway.client("alice").prepare_call(tool, json!({"account": "a"})).header(name, value);
        assert_eq!(assert_indistinguishable(["bank_audit", "bank_other"].map(call)).rpc_error(), Some(code));
    }
}

#[test]
fn the_upstreams_headers_are_built_from_the_arguments_that_it_gets() {
    let site = Site::new();
    let bank = bank_with_headers(&site);
    let gateway = site.serve();
    let client = gateway.client_at("alice", LEGACY);
    for account in ["savings", " padded ", "Zoë", "a\r\nX-Injected: 1"] {
        let call = client.prepare_call("bank_balance", json!({"account": account, "amount": "5"}));
        call.header("mcp-param-account", "unchecked").send().ran();
        let headers = bank.calls("balance").pop().unwrap().headers;
        assert_eq!(
            (&headers["mcp-param-account"], &*headers["mcp-param-amount"]),
            (&header_text(account), "5")
        );
        assert!(!headers.contains_key("x-injected"));
    }
}

#[test]
fn a_batch_carries_nothing_past_the_checks() {
    let site = Site::new();
    let bank = bank_with_headers(&site);
    let gateway = site.serve();
    for revision in ["2025-03-26", LEGACY, MODERN] {
        let client = gateway.client_at("alice", revision);
        let [hidden, unknown] = ["bank_audit", "bank_other"].map(|tool| {
            let members = [
                client.prepare_call("bank_balance", json!({"amount": true})).id(1),
                client.prepare_call(tool, json!({})).id(2),
            ];
            client.post(Value::from_iter(members.map(|member| member.message))).send().observed()
        });
        assert_eq!(hidden, unknown);
        assert!(hidden.status == 400 || (hidden.status, revision) == (200, "2025-03-26"), "{hidden:?}");
    }
    assert_eq!(bank.count("tools/call"), 0);
}
