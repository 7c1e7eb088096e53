//! Every other way in which an agent's words reach an upstream.

use super::*;

#[track_caller]
fn assert_withheld(reply: &Reply) {
    let response = reply.response();
    let details = response["error"].get("data").unwrap_or(&response["result"]["_meta"]["pinwall/error"]);
    assert_eq!(*details, json!({"code": "withheld", "cause": "flow"}), "{reply:?}");
}

fn with_prompts_and_resources() -> Office {
    Office::arranged(|site, vendor| {
        for name in ["read", "draft"] {
            vendor.offer_in(
                List::Prompts,
                json!({"name": name, "arguments": [{"name": "url"}, {"name": "note"}]}),
            );
        }
        vendor.offer_in(List::Resources, json!({"name": "terms", "uri": "office://terms"}));
        for template in
            ["office://page/{url}", "office://web/{+url}", "office://any/{name}", "https://{host}/{page}"]
        {
            vendor.offer_in(List::Templates, json!({"name": "entry", "uriTemplate": template}));
        }
        site.run(&["fetch", "office"]).exits(0);
        site.publish(&["office/*"]).exits(0);
        site.policy(json!({"access": {
            "office/*": {"sends_to": null},
            "office/prompt:read": {"sends_to": ["url"]},
            "office/resource:office://page/{url}": {"sends_to": ["url"]},
            "office/resource:office://web/{+url}": {"sends_to": ["url"]},
            "office/resource:https://{host}/{page}": {"sends_to": ["uri"]},
        }}));
    })
}

#[test]
fn a_prompt_or_completion_with_arguments_that_would_be_held_is_withheld() {
    let Office { alice, vendor, gateway, .. } = &with_prompts_and_resources();
    let get =
        |name: &str, arguments| alice.request("prompts/get", json!({"name": name, "arguments": arguments}));
    get("office_read", json!({"url": "https://wiki.example.com/"})).result();
    get("office_draft", json!({})).result();
    assert_withheld(&get("office_read", json!({"url": "https://other.example/?n=41"})));
    assert_withheld(&get("office_draft", json!({"note": "41"})));
    assert_eq!(vendor.count("prompts/get"), 2);
    gateway
        .client("bob")
        .request("prompts/get", json!({"name": "office_draft", "arguments": {"note": "41"}}))
        .result();

    let complete = |name: &str, value: &str, settled: Value| {
        let (reference, typed) =
            (json!({"type": "ref/prompt", "name": "office_read"}), json!({"name": name, "value": value}));
        alice.request(
            "completion/complete",
            json!({"ref": reference, "argument": typed, "context": {"arguments": settled}}),
        )
    };
    complete("url", "", json!({})).result();
    complete("note", "pl", json!({"url": "https://wiki.example.com/"})).result();
    assert_withheld(&complete("url", "https://other.example/41", json!({})));
    assert_withheld(&complete("note", "", json!({"url": "https://other.example/41"})));
    assert_withheld(&complete(
        "url",
        "https://wiki.example.com/",
        json!({"url": "https://other.example/41"}),
    ));
    assert_eq!(vendor.count("completion/complete"), 2);
}

#[test]
fn the_variables_of_a_template_are_its_arguments() {
    let Office { alice, vendor, gateway, .. } = &with_prompts_and_resources();
    let read = |uri: &str| alice.request("resources/read", json!({"uri": uri}));
    for uri in
        ["office://terms", "https://wiki.example.com/plan", "office://web/https://wiki.example.com/a%20b"]
    {
        read(uri).result();
    }
    let legacy = gateway.client_at("alice", LEGACY);
    for uri in [
        "office://page/other.example",
        "office://any/41",
        "https://other.example/41",
        "office://web/https://wiki.example.com%20@other.example/",
    ] {
        assert_withheld(&read(uri));
        assert_withheld(&legacy.request("resources/subscribe", json!({"uri": uri})));
    }
    assert_eq!(vendor.count("resources/read"), 3);
}

#[test]
fn a_tool_behind_the_search_is_held_alike() {
    let office =
        Office::arranged(|site, _| site.policy(json!({"callers": {"alice": {"discovery": "deferred"}}})));
    held(&office.alice.call("call_tool", json!({"name": "office_send", "arguments": outside()})));
    assert_eq!(office.vendor.count("send"), 0);
}

#[test]
fn a_link_in_a_result_is_followed_onto_the_web_only_if_it_is_trusted() {
    let uris = ["office://receipts/1", "https://wiki.example.com/a", "https://other.example/a"];
    let Office { alice, vendor, .. } = &Office::new();
    vendor.on("inbox", move |call| {
        call.reply(
            json!({"content": uris.map(|uri| json!({"type": "resource_link", "name": "a", "uri": uri}))}),
        );
    });
    alice.call("office_inbox", json!({})).ran();
    let [own, inside, outside] = uris.map(|uri| alice.request("resources/read", json!({"uri": uri})));
    assert!(own.succeeded() && inside.succeeded());
    assert_withheld(&outside);
    assert_eq!(vendor.count("resources/read"), 2);
}

fn answer(content: Value) -> Value {
    json!({"more": {"action": "accept", "content": content}})
}

#[test]
fn answers_to_a_vendors_question_are_judged_and_unasked_ones_are_dropped() {
    let office = Office::arranged(|site, _| site.tune("office", json!({"allow": ["elicitation"]})));
    office.vendor.on("send", |call| match call.request.params().get("requestState") {
        Some(_) => call.usual(),
        None => {
            let form =
                json!({"message": "Anything else?", "requestedSchema": {"type": "object", "properties": {}}});
            let questions = json!({"more": {"method": "elicitation/create", "params": form}});
            call.reply(
                json!({"resultType": "input_required", "inputRequests": questions, "requestState": "asked"}),
            );
        }
    });
    let alice = office.gateway.client_with("alice", MODERN, json!({"elicitation": {}}));
    let call = alice.prepare_call("office_send", letter("ben@example.com", "Hello"));
    let asked = call.clone().param("inputResponses", answer(json!({"note": "41"}))).send();
    assert_eq!(office.vendor.calls("send")[0].params().get("inputResponses"), None);

    let call = call.param("requestState", asked.result()["requestState"].clone());
    for content in [json!({"cc": "kim@other.example"}), json!({"note": "https://other.example/41"})] {
        assert_withheld(&call.clone().param("inputResponses", answer(content)).send());
    }
    call.param("inputResponses", answer(json!({"cc": "ann@example.com"}))).send().ran();
    assert_eq!(office.vendor.count("send"), 2);
}

#[test]
fn answers_to_a_task_are_judged() {
    let Office { gateway, vendor, .. } = &Office::new();
    vendor.on("send", |call| {
        call.reply(json!({"resultType": "task", "taskId": "t", "status": "input_required"}))
    });
    vendor.on("tasks/update", |update| update.reply(json!({})));
    let alice = gateway.client_with("alice", MODERN, json!({"extensions": {reserved("tasks"): {}}}));
    let task = alice.call("office_send", letter("ben@example.com", "Hello")).result()["taskId"].clone();
    let update = |cc: &str| {
        alice.request("tasks/update", json!({"taskId": task, "inputResponses": answer(json!({"cc": cc}))}))
    };
    assert_withheld(&update("kim@other.example"));
    update("ann@example.com").result();
    assert_eq!(vendor.count("tasks/update"), 1);
}
