//! The later input rounds of a call that needed a grant, an agreement or a budget.

use super::{agreeing::answering, *};

const KIM: &str = "kim@other.example";

/// Has the tool ask one question before it runs.
fn ask_first(site: &Site, vendor: &Mock, tool: &str) {
    site.tune("office", json!({"allow": ["elicitation"]}));
    vendor.on(tool, |call| match call.request.params().get("requestState") {
        Some(_) => call.usual(),
        None => {
            let form = json!({"message": "More?", "requestedSchema": {"type": "object", "properties": {}}});
            let questions = json!({"more": {"method": "elicitation/create", "params": form}});
            call.reply(
                json!({"resultType": "input_required", "inputRequests": questions, "requestState": "asked"}),
            );
        }
    });
}

fn prepare(gateway: &Gateway, tool: &str, arguments: Value) -> Request {
    gateway.client_with("alice", MODERN, json!({"elicitation": {}})).prepare_call(tool, arguments)
}

fn fill_in(call: &Request, asked: &Reply, content: Value) -> Reply {
    let answers = json!({"more": {"action": "accept", "content": content}});
    call.clone()
        .param("requestState", asked.result()["requestState"].clone())
        .param("inputResponses", answers)
        .send()
}

#[test]
fn what_paid_for_a_first_round_pays_for_each_later_one_once() {
    for (class, host, rule) in [
        ("read", "other.example", json!({})),
        ("write_idempotent", "other.example", json!({})),
        ("read", "wiki.example.com", json!({"approval": "always"})),
        ("read", "wiki.example.com", json!({"budget": {"limit": 1, "per": "1d"}})),
    ] {
        let office = Office::arranged(|site, vendor| {
            vendor.offer(taking("get", json!({"url": {"type": "string"}})));
            site.pin("office/get", class, &[]);
            site.access("office/get", json!({"sends_to": ["url"]}));
            site.access("office/get", rule.clone());
            ask_first(site, vendor, "get");
        });
        let other_replica = office.site.serve();
        let [call, elsewhere] = [&office.gateway, &other_replica]
            .map(|gateway| prepare(gateway, "office_get", json!({"url": format!("https://{host}/a")})));
        if rule.get("budget").is_none() {
            office.grant(call.send().refused("approval_required")["approvalId"].as_str().unwrap());
        }
        let asked = call.send();
        fill_in(&call, &asked, json!({"note": "1"})).ran();
        for again in [call, elsewhere] {
            let reply = fill_in(&again, &asked, json!({"note": "2"}));
            assert_eq!(reply.rpc_error(), Some(-32602), "{class} {rule} {reply:?}");
        }
        assert_eq!(office.vendor.count("get"), 2);
    }
}

#[test]
fn answers_may_name_what_was_agreed_to_and_nothing_else() {
    let office = Office::with_people(|site, vendor| ask_first(site, vendor, "send"));
    let call = prepare(&office.gateway, "office_send", letter(KIM, "https://other.example/a?b"));
    let asked = answering(&call, &call.send(), "accept").send();
    for content in [json!({"cc": "lee@other.example"}), json!({"note": "https://other.example/a?c"})] {
        let reply = fill_in(&call, &asked, content);
        reply.refused("withheld");
        assert_contains(&reply.text(), "has reached the service, but these answers were not sent");
    }
    fill_in(&call, &asked, json!({"cc": "Kim@other.example", "note": "See https://other.example/a?b"})).ran();
    assert_eq!(office.vendor.count("send"), 2);
}

#[test]
fn answers_may_name_what_is_trusted_for_a_time() {
    let office = Office::arranged(|site, vendor| ask_first(site, vendor, "send"));
    let call = prepare(&office.gateway, "office_send", letter("ben@example.com", "Hello"));
    let asked = call.send();
    fill_in(&call, &asked, json!({"cc": KIM})).refused("withheld");
    let id = held(&office.alice.call("office_send", outside()));
    office.site.run(&["approvals", "grant", &id, "--by", "dana", "--trust", "1h"]).exits(0);
    fill_in(&call, &asked, json!({"cc": KIM})).ran();
}
