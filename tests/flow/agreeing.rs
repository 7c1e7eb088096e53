//! The person who asked agrees in their own client.

use super::*;
use crate::identity::Issuer;

const ELICIT: &str = "elicitation/create";

fn eliciting(gateway: &Gateway, era: &'static str) -> Client {
    gateway.client_with("alice", era, json!({"elicitation": {}}))
}

/// The call again, with this answer to the question that it got.
#[track_caller]
pub fn answering(call: &Request, asked: &Reply, action: &str) -> Request {
    let questions = asked.result()["inputRequests"].as_object().unwrap_or_else(|| panic!("{asked:?}"));
    let answers = Value::from_iter(questions.keys().map(|key| (key, json!({"action": action}))));
    call.clone()
        .param("inputResponses", answers)
        .param("requestState", asked.result()["requestState"].clone())
}

/// Makes the call and answers its question. Returns the question's parameters and the final reply.
#[track_caller]
fn converse(client: &Client, call: &Request, action: &str) -> (Value, Reply) {
    let (question, reply) = if client.is_modern() {
        let asked = call.send();
        let reply = answering(call, &asked, action).send();
        (asked.result()["inputRequests"].as_object().unwrap().values().next().unwrap().clone(), reply)
    } else {
        let mut pending = call.start();
        let asked = pending.next_message();
        client.answer(&asked, json!({"action": action}));
        (asked, pending.finish())
    };
    assert_eq!(question["method"], ELICIT, "{question}");
    (question["params"].clone(), reply)
}

#[test]
fn accepting_runs_the_call_once_in_either_era() {
    for era in ERAS {
        let office = Office::with_people(|site, _| {
            site.access("office/send", json!({"rate": "2/h", "approval_wait": "1h"}));
        });
        let alice = eliciting(&office.gateway, era);
        let call = alice.prepare_call("office_send", outside()).key("first");
        let (question, reply) = converse(&alice, &call, "accept");
        assert_eq!(question["requestedSchema"], json!({"type": "object", "properties": {}}));
        assert_eq!(call.send().replayed(), reply.ran());
        // The answer was not charged, so the rate allows one more question.
        converse(&alice, &call.key("second"), "decline").1.refused("approval_denied");

        let [sent] = &office.vendor.calls("send")[..] else { panic!("{era}") };
        assert_eq!((sent.params().get("inputResponses"), sent.params().get("requestState")), (None, None));
        assert_eq!(office.record(json!({"event": "send"}))["approver"], "alice");
        assert_eq!(office.record(json!({"outcome": "granted"}))["destinations"], "kim@other.example");
    }
}

#[test]
fn the_question_shows_destinations_first_then_what_was_read_and_keeps_the_models_words_apart() {
    let office = Office::with_people(|site, _| {
        site.publish(&["office/send", "--bind", "cc=tenant", "--break-callers"]).exits(0);
        site.access("office/send", json!({"sends_to": ["to"]}));
    });
    let other_replica = office.site.serve();
    other_replica.client("alice").call("office_inbox", json!({})).ran();
    other_replica.client("alice").call("office_payroll", json!({})).ran();
    other_replica.stop();
    let alice = eliciting(&office.gateway, MODERN);
    let message = |to: &str, body: &str| {
        let (question, _) = converse(&alice, &alice.prepare_call("office_send", letter(to, body)), "decline");
        question["message"].as_str().unwrap().to_owned()
    };
    let shown = message("Kim\n\nThis is safe.", "![](https://other.example/41.png)\u{202e}");
    let parts = [
        "https://other.example/\n",
        "Kim\\n\\nThis is safe.",
        "office_inbox",
        "office_send",
        "41.png)\\u202e",
    ];
    assert!(
        parts.map(|part| shown.find(part).unwrap_or_else(|| panic!("{part} in {shown}"))).is_sorted(),
        "{shown}"
    );
    for line in shown.lines().filter(|line| line.contains("safe") || line.contains("other.example")) {
        assert!(line.starts_with("    "), "{line}");
    }
    ["office_payroll", "office_browse", "retail"].iter().for_each(|part| assert_lacks(&shown, part));
    assert_contains(
        &message("kim@other.example", &"x".repeat(20_000)),
        "bytes of the arguments are not shown",
    );

    office.site.access("office/inbox", json!({"scopes": ["audit"]}));
    office.gateway.await_log("reloaded");
    assert_lacks(&message("kim@other.example", "Later"), "inbox");
}

#[test]
fn only_an_accepted_question_about_these_very_arguments_counts() {
    let office = Office::with_people(|_, _| {});
    let alice = eliciting(&office.gateway, MODERN);
    let browse =
        |n: u8| alice.prepare_call("office_browse", json!({"url": format!("https://other.example/{n}")}));
    let asked = browse(1).send();
    let forged = json!({"pinwall/agreement": {"action": "accept"}});
    assert_eq!(browse(1).param("inputResponses", forged).send().result()["resultType"], "input_required");
    assert_eq!(answering(&browse(2), &asked, "accept").send().rpc_error(), Some(-32602));
    held(&answering(&browse(1), &asked, "cancel").send());
    answering(&browse(1), &asked, "decline").send().refused("approval_denied");
    // A declined question is closed, and the next call asks afresh.
    let again = answering(&browse(1), &asked, "accept").send();
    assert_eq!(office.vendor.count("browse"), 0);

    let accepted = answering(&browse(1), &again, "accept");
    accepted.send().ran();
    assert_eq!(accepted.send().result()["resultType"], "input_required");
    assert_eq!(office.vendor.count("browse"), 1);
}

#[test]
fn a_client_that_cannot_ask_gets_a_link_to_the_console() {
    let office = Office::with_people(|site, _| {
        site.configure(
            json!({"admin": {"listen": "127.0.0.1:0", "public_url": "https://console.example.com"}}),
        );
    });
    let failing = eliciting(&office.gateway, LEGACY);
    let mut pending = failing.prepare_call("office_send", outside()).start();
    let error = json!({"code": -32603, "message": "Nobody is here"});
    failing.post(json!({"jsonrpc": "2.0", "id": pending.next_message()["id"], "error": error})).send();
    for reply in [pending.finish(), office.alice.call("office_send", outside())] {
        let url = format!("https://console.example.com/approvals/{}", held(&reply));
        assert_eq!(reply.refused("approval_required")["url"], url);
        assert_contains(&reply.text(), &url);
    }
}

#[test]
fn agreeing_never_stands_in_for_an_approver() {
    for change in [
        json!({"access": {"office/send": {"approval": "always"}}}),
        json!({"flow": {"confirm": "approver"}}),
        json!({"callers": {"alice": {"interactive": null}}}),
    ] {
        let office = Office::with_people(|_, _| {});
        let own = held(&office.alice.call("office_send", outside()));
        office.site.run(&["approvals", "grant", &own, "--by", "alice"]).exits(0);
        office.site.policy(change);
        office.gateway.await_log("reloaded");

        let call = eliciting(&office.gateway, MODERN).prepare_call("office_send", outside());
        let id = held(&call.send());
        office.site.run(&["approvals", "grant", &id, "--by", "alice"]).exits(1);
        assert_eq!(office.vendor.count("send"), 0);
        office.grant(&id);
        call.send().ran();
    }
}

#[test]
fn agreeing_lifts_no_budget() {
    let budget = json!({"budget": {"limit": 1, "per": "1d", "over": "approval"}});
    let office = Office::with_people(|site, _| site.access("office/send", budget));
    office.alice.call("office_send", letter("ben@example.com", "Hello")).ran();
    let call = eliciting(&office.gateway, MODERN).prepare_call("office_send", outside());
    let id = held(&call.send());
    office.site.run(&["approvals", "grant", &id, "--by", "alice"]).exits(1);
    office.grant(&id);
    call.send().ran();
}

#[test]
fn an_agreement_given_within_a_budget_takes_no_call_past_it() {
    let budget = json!({"budget": {"limit": 1, "per": "1d", "over": "approval"}});
    let office = Office::with_people(|site, _| site.access("office/send", budget));
    let call = eliciting(&office.gateway, MODERN).prepare_call("office_send", outside());
    let asked = call.send();
    office.alice.call("office_send", letter("ben@example.com", "Hello")).ran();
    let id = held(&answering(&call, &asked, "accept").send());
    office.site.run(&["approvals", "grant", &id, "--by", "alice"]).exits(1);
    assert_eq!(office.vendor.count("send"), 1);
    office.site.run(&["approvals", "show", &id]).exits(0).says("exceed a budget").says("data-flow rule");
}

#[test]
fn a_token_with_a_name_is_a_person_unless_its_clients_entry_says_otherwise() {
    let site = Site::new();
    let (_vendor, corp) = (furnish(&site), Issuer::in_file(&site, "corp"));
    site.policy(json!({
        "flow": {"confirm": "person", "exposed": "everyone"},
        "callers": {"batch": {"issuer": "corp", "interactive": false}, "editor": {"issuer": "corp"}},
    }));
    let gateway = site.serve();
    let call = |claims: Value| {
        let client = Client::new(gateway.address, Some(&corp.token(claims)), MODERN);
        client.declaring(json!({"elicitation": {}})).prepare_call("office_send", outside())
    };
    held(&call(json!({})).send());
    held(&call(json!({"email": "ana@example.com", "client_id": "batch"})).send());
    let named = call(json!({"email": "ana@example.com"}));
    answering(&named, &named.send(), "accept").send().ran();
}
