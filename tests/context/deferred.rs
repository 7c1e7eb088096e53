use super::{deferring, search, shop};
use crate::support::*;

const TOOLS: [(&str, &str); 3] = [
    ("track_parcel", "Says where a parcel is."),
    ("refund_order", "Pays the money for an order back."),
    ("payroll", "Lists what each courier is paid for a parcel."),
];

fn through(client: &Client, tool: &str, arguments: Value) -> Request {
    client.prepare_call("call_tool", json!({"name": tool, "arguments": arguments}))
}

#[test]
fn the_list_is_an_index_and_three_tools() {
    let site = deferring();
    let _shop = shop(&site, &TOOLS);
    let gateway = site.serve();
    for era in ERAS {
        let alice = gateway.client_at("alice", era);
        let listed = alice.list(List::Tools);
        assert_eq!(alice.names(List::Tools), ["call_tool", "describe_tools", "search_tools"]);
        assert_contains(listed[0]["description"].as_str().unwrap(), "shop (3) payroll, refund, order");
        let found = alice.call("search_tools", json!({"query": "refunds", "limit": "1"})).ran();
        assert_eq!(found, json!({"tools": [{"name": "shop_refund_order", "summary": TOOLS[1].1}]}));
        let described =
            alice.call("describe_tools", json!({"names": ["shop_payroll", "x", "shop_payroll"]})).ran();
        assert_eq!(
            described,
            json!({"tools": [gateway.client("bob").list(List::Tools)[0]], "unknown": ["x"]})
        );
        assert_eq!(alice.list(List::Tools), listed);
    }
    gateway.client("bob").call("search_tools", json!({"query": "refunds"})).failed(200, -32602);
}

#[test]
fn bad_arguments_are_refused_like_any_tools() {
    let site = deferring();
    let gateway = site.serve();
    let alice = gateway.client("alice");
    for (tool, arguments) in [
        ("search_tools", json!({})),
        ("search_tools", json!({"query": "a", "limit": 0})),
        ("describe_tools", json!({"names": [{}]})),
        ("call_tool", json!({"name": "a", "amount": 1})),
    ] {
        alice.call(tool, arguments).refused("invalid_arguments");
    }
    assert!(search(&alice, &"é ".repeat(100_000)).is_empty());
    through(&alice, "call_tool", json!({"name": "call_tool"})).send().failed(200, -32602);
}

/// Counted, the hidden tools would make `parcel` the commoner word, and so turn the order round.
#[test]
fn hidden_tools_change_nothing_that_a_caller_observes() {
    let observe = |hidden: &[&str]| {
        let site = deferring();
        let visible =
            [("one", "Weighs a parcel."), ("two", "Weighs a letter."), ("six", "Stamps each letter.")];
        let _shop = shop(
            &site,
            &[&visible[..], &Vec::from_iter(hidden.iter().map(|name| (*name, "A parcel.")))].concat(),
        );
        hidden.iter().for_each(|name| site.access(&format!("shop/{name}"), json!({"scopes": ["staff"]})));
        let gateway = site.serve();
        let alice = gateway.client("alice");
        let requests = [
            alice.prepare("tools/list", json!({})),
            alice.prepare_call("search_tools", json!({"query": "parcel letter"})),
            alice.prepare_call("search_tools", json!({"query": "shop_wages"})),
            alice.prepare_call("describe_tools", json!({"names": ["shop_wages"]})),
            through(&alice, "shop_wages", json!({})),
        ];
        requests.map(|request| request.id(7).send().observed())
    };
    assert_eq!(observe(&["wages", "hires", "leave", "fines"]), observe(&[]));
}

#[test]
fn search_keeps_to_the_toolset_and_follows_reloads() {
    let site = deferring();
    let _shop = shop(&site, &TOOLS);
    site.policy(json!({"toolsets": {"post": {"tools": ["shop/track_parcel"]}}}));
    let gateway = site.serve();
    let (alice, post) = (gateway.client("alice"), gateway.client("alice").at("/mcp/post"));
    assert_eq!(search(&alice, "parcel"), ["shop_track_parcel", "shop_payroll"]);
    assert_eq!(search(&post, "parcel"), ["shop_track_parcel"]);
    through(&post, "shop_payroll", json!({})).send().failed(200, -32602);
    site.access("shop/track_parcel", json!({"scopes": ["staff"]}));
    eventually("the tool to leave the hits", || search(&alice, "parcel") == ["shop_payroll"]);
}

#[test]
fn a_wrapped_call_and_a_direct_one_are_the_same_call() {
    let site = deferring();
    let bank = site.bank(Transport::Http, MODERN, &["transfer", "close"]);
    let gateway = site.serve();
    let (alice, five) = (gateway.client("alice"), json!({"amount": 5}));
    let receipt = through(&alice, "bank_transfer", five.clone()).key("k").send().ran();
    assert_eq!(alice.call_keyed("bank_transfer", five.clone(), "k").replayed(), receipt);
    assert_eq!(through(&alice, "bank_transfer", five.to_string().into()).key("k").send().replayed(), receipt);

    let held = through(&alice, "bank_close", json!({})).send().refused("approval_required");
    site.run(&["approvals", "grant", held["approvalId"].as_str().unwrap(), "--by", "carol"]).exits(0);
    through(&alice, "bank_close", json!({})).send().ran();
    assert_eq!([bank.count("transfer"), bank.count("close")], [1, 1]);
    let is_call = |record: &Value| record["event"] == "call" && record["item"] == "bank/close";
    eventually("the call's record", || site.audit().iter().any(is_call));
}

#[test]
fn input_rounds_pass_through_call_tool() {
    let site = deferring();
    let bank = site.bank(Transport::Http, MODERN, &["transfer"]);
    site.tune("bank", json!({"allow": ["elicitation"]}));
    let form = json!({"message": "Sure?", "requestedSchema": {"type": "object", "properties": {}}});
    let questions = json!({"sure": {"method": "elicitation/create", "params": form}});
    bank.on_next("transfer", 1, move |call| {
        call.reply(json!({"resultType": "input_required", "inputRequests": questions}))
    });
    let gateway = site.serve();
    let alice = gateway.client("alice").declaring(json!({"elicitation": {}}));
    let call = || through(&alice, "bank_transfer", json!({"amount": 5}));
    let state = call().send().result()["requestState"].clone();
    call()
        .param("requestState", state)
        .param("inputResponses", json!({"sure": {"action": "accept"}}))
        .send()
        .ran();
    assert_eq!(bank.calls("transfer")[1].params()["inputResponses"]["sure"]["action"], "accept");
}

#[test]
fn tasks_pass_through_call_tool() {
    let site = deferring();
    let bank = site.bank(Transport::Http, MODERN, &["balance"]);
    bank.on("balance", |call| call.reply(json!({"resultType": "task", "taskId": "t1", "status": "working"})));
    bank.on("tasks/get", |call| call.reply(json!({"taskId": "t1", "status": "cancelled"})));
    let gateway = site.serve();
    let alice = gateway.client("alice").declaring(json!({"extensions": {reserved("tasks"): {}}}));
    let task = through(&alice, "bank_balance", json!({})).send().result()["taskId"].clone();
    assert_eq!(alice.request("tasks/get", json!({"taskId": task})).result()["status"], "cancelled");
}

#[test]
fn the_audit_log_has_what_was_shown_and_no_more() {
    let site = deferring();
    let _shop = shop(&site, &TOOLS);
    let gateway = site.serve();
    let alice = gateway.client("alice");
    alice.list(List::Tools);
    search(&alice, "refund");
    alice.call("describe_tools", json!({"names": ["shop_payroll"]})).ran();
    gateway.stop();
    let records = site.audit();
    let shown = |name: &str| {
        let listing =
            records.iter().find(|record| record["event"] == "list" && record["name"] == name).unwrap();
        let parts =
            records.iter().filter(|record| record["event"] == "view" && record["view"] == listing["view"]);
        let text = Value::from_iter(parts.cloned()).to_string();
        TOOLS.map(|(tool, _)| text.contains(tool))
    };
    assert_eq!(shown("tools/list"), [false; 3]);
    assert_eq!(
        [shown("search_tools"), shown("describe_tools")],
        [[false, true, false], [false, false, true]]
    );
}

#[test]
fn no_pinned_tool_takes_the_name_of_one_of_the_gateways() {
    let site = deferring();
    let bank = site.bank(Transport::Http, MODERN, &["call_tool"]);
    site.publish(&["bank/call_tool", "--name", "search_tools"]).exits(1).says("a tool of its own");
    site.tune("bank", json!({"prefix": ""}));
    site.run(&["check"]).exits(1).says("a tool of its own");
    let gateway = site.serve();
    assert!(gateway.client("bob").names(List::Tools).is_empty());
    gateway.client("alice").call("call_tool", json!({})).refused("invalid_arguments");
    assert_eq!(bank.count("call_tool"), 0);
}
