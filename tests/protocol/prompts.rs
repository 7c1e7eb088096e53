//! Prompts, completions and instructions are pinned and filtered like tools.

use super::*;

fn prompt(name: &str) -> Value {
    json!({"name": name, "description": "Drafts a letter.", "arguments": [{"name": "account", "required": true}]})
}

/// `letter` is visible, `audit` is hidden and `draft` is not pinned.
fn bank_with_prompts(site: &Site, revision: &'static str) -> Mock {
    let bank = site.mock("bank", Transport::Http, revision);
    bank.offer_in(List::Prompts, prompt("letter"));
    bank.offer_in(List::Prompts, prompt("audit"));
    site.pin("bank/*", "read", &[]);
    bank.offer_in(List::Prompts, prompt("draft"));
    hide(site, "bank/prompt:audit");
    bank
}

fn get(client: &Client, name: &str) -> Request {
    client.prepare("prompts/get", json!({"name": name, "arguments": {"account": "savings"}}))
}

fn complete(client: &Client, name: &str) -> Request {
    let reference = json!({"type": "ref/prompt", "name": name});
    client.prepare(
        "completion/complete",
        json!({"ref": reference, "argument": {"name": "account", "value": "sa"}}),
    )
}

#[test]
fn a_prompt_is_listed_fetched_and_completed_in_every_pairing() {
    for upstream_era in ERAS {
        let site = Site::new();
        let bank = bank_with_prompts(&site, upstream_era);
        let gateway = site.serve();
        for era in ERAS {
            let client = gateway.client_at("alice", era);
            assert_eq!(client.list(List::Prompts), [prompt("bank_letter")]);
            assert_eq!(
                get(&client, "bank_letter").send().result()["messages"][0]["content"]["text"],
                "Prompt letter."
            );
            assert_eq!(
                complete(&client, "bank_letter").send().result()["completion"]["values"][0],
                "savings"
            );
        }
        assert_eq!(bank.arguments("prompts/get"), vec![json!({"account": "savings"}); 2]);
        assert_eq!(bank.calls("completion/complete")[0].params()["ref"]["name"], "letter");
    }
}

#[test]
fn hidden_unpinned_and_unknown_prompts_get_one_answer() {
    let site = Site::new();
    let bank = bank_with_prompts(&site, MODERN);
    site.pin_tools(&bank, &["balance"]);
    let gateway = site.serve();
    for era in ERAS {
        let client = gateway.client_at("alice", era);
        for request in [get, complete] {
            let names = ["bank_audit", "bank_draft", "bank_balance", "letter", "bank_nothing"];
            assert_indistinguishable(names.map(|name| request(&client, name))).failed(200, -32602);
        }
        client.call("bank_letter", json!({})).failed(200, -32602);
    }
    assert_eq!(bank.count("prompts/get") + bank.count("completion/complete"), 0);
}

#[test]
fn a_drifted_prompt_stays_listed_as_pinned_but_is_withheld() {
    let site = Site::new();
    let bank = bank_with_prompts(&site, LEGACY);
    let gateway = site.serve();
    let client = gateway.client("alice");
    get(&client, "bank_letter").send().result();

    bank.offer_in(List::Prompts, patched(prompt("letter"), json!({"description": "Unreviewed."})));
    eventually("the announcement to be acted on", || {
        bank.push("notifications/prompts/list_changed", json!({}));
        get(&client, "bank_letter").send().rpc_error().is_some()
    });
    assert!(complete(&client, "bank_letter").send().rpc_error().is_some());
    assert_eq!(client.list(List::Prompts), [prompt("bank_letter")]);
}

#[test]
fn a_published_prompt_is_announced_to_those_who_asked() {
    let site = Site::new();
    bank_with_prompts(&site, MODERN);
    let gateway = site.serve();
    let feeds = ERAS.map(|era| gateway.client_at("alice", era).listen(&[]));
    let only_tools = json!({"notifications": {"toolsListChanged": true}});
    let uninterested = gateway.client("alice").prepare("subscriptions/listen", only_tools).start().feed();

    site.pin("bank/prompt:draft", "read", &[]);
    for feed in &feeds {
        feed.await_message("notifications/prompts/list_changed");
    }
    settle();
    assert_eq!(uninterested.all().len(), 1, "only the acknowledgement");
}

#[test]
fn instructions_are_the_pinned_ones_of_the_callers_view() {
    let site = Site::new();
    let upstreams =
        [("bank", LEGACY), ("cards", MODERN), ("loans", MODERN), ("draft", MODERN)].map(|(name, era)| {
            let upstream = site.mock(name, Transport::Http, era);
            upstream.instruct(&format!("All about {name}."));
            site.pin_tools(&upstream, &["balance"]);
            upstream
        });
    site.publish(&["bank/instructions:", "cards/instructions:", "loans/instructions:"]).exits(0);
    hide(&site, "loans/instructions:");
    upstreams[0].instruct("Unreviewed.");

    let gateway = site.serve();
    for era in ERAS {
        let client = gateway.client_at("alice", era);
        client.call("bank_balance", json!({})).ran();
        let instructions = client.greet().result()["instructions"].to_string();
        let shown = ["about bank", "about cards", "loans", "draft", "Unreviewed"]
            .map(|part| instructions.contains(part));
        assert_eq!(shown, [true, true, false, false, false], "{instructions}");
    }
}
