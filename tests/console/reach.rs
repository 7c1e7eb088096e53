//! Nothing is called served that a call would not reach.

use super::*;
use crate::registry::forge_newest;

/// The state of each of the bank's tools that alice's view holds, on every page that gives one.
#[track_caller]
fn assert_states(olga: &Visitor, states: &[(&str, &str)]) {
    let served = states.iter().filter(|(_, state)| ["served", "drifted"].contains(state)).count();
    let refused = states.len() - served;
    let tiles = format!("{served} tools served 0 other items served {refused} listed, but not served");
    let view = words(&olga.await_words("/catalog/view?caller=alice", &tiles));
    let (catalog, matrix) = (olga.read("/catalog"), olga.read("/catalog/matrix?caller=alice"));
    for &(tool, state) in states {
        let id = format!("bank/{tool} ");
        let row = |page: &str| between(page, &id, "bank/");
        assert_contains(&row(&view), &format!(" {state}"));
        assert_contains(&row(&catalog), &format!(" {state}"));
        let is_served = ["served", "drifted"].contains(&state);
        assert_eq!(row(&matrix).contains("1.0.0"), is_served, "{matrix}");
        let item = olga.read(&format!("/catalog/item?id=bank/{tool}"));
        assert_contains(&item, &format!("alice {}", if is_served { "1.0.0" } else { state }));
    }
    let overview = olga.read("/");
    assert_eq!(overview.contains("Nothing needs a person"), refused == 0, "{overview}");
    if refused > 0 {
        assert_contains(&overview, &format!(" {served} of {}", states.len()));
    }
    let listed =
        |state| olga.get(&format!("/catalog?state={state}")).body.matches("/catalog/item?id=").count();
    assert_eq!([listed("served"), listed("not+served")], [served, refused]);
}

#[test]
fn withheld_suspended_and_unavailable_tools_do_not_count_as_served() {
    let scene = Scene::new();
    let (olga, alice) = (scene.operator(&[]), scene.gateway.client("alice"));
    let states = |[balance, close, transfer]: [&str; 3]| {
        assert_states(&olga, &[("balance", balance), ("close", close), ("transfer", transfer)]);
    };
    states(["served"; 3]);
    scene.bank.redefine("transfer", json!({"description": "Moves money."}));
    states(["served", "served", "withheld"]);
    let catalog = olga.read("/catalog");
    assert!(catalog.find("bank/transfer") < catalog.find("bank/balance"), "the worst comes first");
    scene.site.run(&["suspend", "bank/close"]).exits(0);
    states(["served", "suspended", "withheld"]);
    scene.site.run(&["suspend", "bank"]).exits(0);
    states(["suspended", "suspended", "withheld"]);
    scene.site.run(&["resume", "bank"]).exits(0);

    scene.site.run(&["suspend", "--caller", "bob"]).exits(0);
    assert_contains(&olga.read("/catalog/matrix"), "bank/balance 1.0.0 suspended");
    assert_contains(&olga.read("/catalog/view?caller=bob"), "0 tools served");

    alice.await_refusal("bank_balance", None);
    scene.bank.go_down();
    states(["unavailable", "suspended", "withheld"]);
}

#[test]
fn a_version_that_the_upstream_cannot_honour_is_withheld_from_its_callers_only() {
    let scene = Scene::arranged(|site, bank| {
        bank.redefine("balance", json!({"inputSchema": {"required": ["account"]}}));
        site.pin("bank/balance", "read", &[]);
        site.caller("alice", json!({"uses": {"bank/balance": "^1"}}));
    });
    scene.gateway.client("alice").await_refusal("bank_balance", Some("withheld"));
    let olga = scene.operator(&[]);
    assert_contains(&olga.read("/catalog/matrix"), "bank/balance withheld 2.0.0");
    assert_contains(&olga.read("/catalog/view?caller=alice"), "withheld the upstream runs another version");
    assert_contains(&olga.read("/catalog/view?caller=bob"), "3 tools served");

    scene.site.run(&["retire", "bank/balance@2.0.0"]).exits(0);
    olga.await_words("/", "2 of 3");
}

#[test]
fn what_its_policy_breaks_is_not_served() {
    let scene = Scene::arranged(|site, bank| {
        bank.offer_in(List::Prompts, json!({"name": "greet"}));
        site.pin("bank/prompt:greet", "read", &[]);
        site.access("bank/prompt:greet", json!({"approval": "always"}));
    });
    let olga = scene.operator(&[]);
    assert_contains(&olga.read("/catalog?state=not+served"), "broken only tool calls can be approved");
    assert_contains(&olga.read("/"), "3 of 4");
}

#[test]
fn a_tool_whose_pinned_schema_cannot_be_used_is_not_served() {
    let schema = json!({"type": "object", "properties": {"account": {"type": "string", "pattern": "("}}});
    let scene =
        Scene::arranged(|site, _| forge_newest(site, "balance", json!({"terms": {"schema": schema}})));
    let olga = scene.operator(&[]);
    assert_states(&olga, &[("balance", "broken"), ("close", "served"), ("transfer", "served")]);
    assert!(!scene.gateway.client("alice").call("bank_balance", json!({})).succeeded());
}

#[test]
fn a_retired_item_keeps_the_name_that_it_was_served_by() {
    let scene = Scene::arranged(|site, _| drop(site.run(&["retire", "bank/close"]).exits(0)));
    let olga = scene.operator(&[]);
    let page = olga.read("/catalog/item?id=bank/close");
    ["Was served as bank_close", "used to read"].iter().for_each(|part| assert_contains(&page, part));
    assert_lacks(&page, " close Runs");
    assert_contains(&olga.read("/catalog?q=bank_close"), "retired");
    assert_contains(&olga.read("/"), "Nothing needs a person");
}
