//! Prompts, resources, templates and instructions are reviewed like tools.

use super::*;

fn resource(uri: &str) -> Value {
    json!({"name": uri, "uri": uri})
}

#[test]
fn other_items_are_read_whatever_the_tools_are() {
    let site = Site::new();
    let bank = site.mock("bank", Transport::Http, MODERN);
    bank.instruct("Amounts are in cents.");
    bank.offer_in(List::Prompts, json!({"name": "greet"}));
    bank.offer_in(List::Resources, resource("bank://terms@1.0.0"));
    release(&site, &bank, "transfer", json!({}));
    assert_refused(&site, "bank/prompt:greet --side-effect irreversible", "not-a-tool");
    publish(&site, "bank/* --side-effect irreversible --open")
        .exits(0)
        .says("bank/transfer 1.0.0 (new, irreversible)")
        .says("bank/prompt:greet 1.0.0 (new, read)")
        .says("bank/instructions: 1.0.0 (new, read)");

    site.run(&["retire", "bank/resource:bank://terms@1.0.0"]).exits(0).says("terms@1.0.0 1.0.0");
    bank.instruct("Amounts are in dollars.");
    site.run(&["fetch"]).exits(0);
    site.run(&["diff"]).exits(1).says("Amounts are in [-cents-]{+dollars+}.");
}

#[test]
fn a_name_settles_a_clash_of_uris() {
    let site = Site::new();
    for (name, variable) in [("bank", "id"), ("other", "key")] {
        let template = json!({"name": "entry", "uriTemplate": format!("docs://{{{variable}}}")});
        site.mock(name, Transport::Http, MODERN).offer_in(List::Templates, template);
    }
    site.run(&["fetch"]).exits(0);
    publish(&site, "bank/*").exits(0);
    assert_refused(&site, "other/*", "name-clash");
    assert_refused(&site, "other/* --name other://{id}", "invalid-contract");
    publish(&site, "other/* --name other://{key}").exits(0);
}

#[test]
fn a_pattern_stands_for_the_entries_that_it_covers() {
    let site = Site::new();
    let bank = site.mock("bank", Transport::Http, MODERN);
    for uri in ["bank://statements/1", "bank://statements/2", "bank://keys/1"] {
        bank.offer_in(List::Resources, resource(uri));
    }
    site.run(&["fetch"]).exits(0);
    assert_refused(&site, "bank/resource:bank://statements/{id}", "not-fetched");
    assert_refused(&site, "bank/resource:bank://keys/1 --pattern", "not-a-pattern");
    publish(&site, "bank/resource:bank://statements/{id} --pattern").exits(0);
    assert_eq!(differences(&site), ["bank/resource:bank://keys/1 new -"]);
    publish(&site, "bank/*").exits(0).says("Published 1 item");
    site.run(&["check"]).exits(0);
}

#[test]
fn an_item_that_the_fetch_skipped_is_not_removed() {
    let (site, bank) = pinned_bank();
    site.configure(json!({"limits": {"definition_bytes": "2 KiB"}}));
    bank.redefine("balance", json!({"description": "x".repeat(4096)}));
    site.run(&["fetch"]);
    assert_eq!(differences(&site), [""; 0]);
    site.run(&["diff"]).says("skipped `bank/balance`");
    assert_refused(&site, "bank/balance", "not-fetched");
}
