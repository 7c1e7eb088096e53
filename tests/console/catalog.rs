//! The overview, items, the matrix and callers' views.

use super::*;

#[test]
fn an_items_page_says_who_owns_it_who_sees_it_and_who_calls_it() {
    let scene = Scene::arranged(|site, bank| {
        bank.redefine("balance", json!({"description": "Gives a balance."}));
        site.pin("bank/balance", "read", &[]);
        site.caller("alice", json!({"uses": {"bank/balance": "=1.0.0"}}));
        site.caller("bob", json!({"scopes": []}));
        site.access("bank/balance", json!({"rate": "1000/d"}));
    });
    scene.gateway.client("alice").call("bank_balance", json!({})).ran();
    scene.gateway.stop();
    let _restarted = scene.site.serve();
    let olga = scene.operator(&[]);
    let page = olga.read("/catalog/item?id=bank/balance");
    let parts = [
        "Gives a balance.",
        "1.0.1 read reviewer",
        "1.0.0 read reviewer",
        "Rate 1000 per day",
        "On call treasury-oncall@example.com",
    ];
    for part in parts.into_iter().chain(["alice 1.0.0 1 ", "bob no the caller lacks these scopes"]) {
        assert_contains(&page, part);
    }
    assert_contains(
        &olga.read("/catalog/matrix"),
        "Item alice bob bank/balance ● 1.0.0 – bank/close 1.0.0 –",
    );
    assert_contains(
        &olga.read("/catalog/item?id=bank/balance&version=1.0.0"),
        "Runs balance on one account.",
    );
    assert_eq!(olga.get("/catalog/item?id=bank/nothing").status, 404);
}

#[test]
fn viewing_as_a_caller_agrees_with_the_tools_command() {
    let scene = Scene::arranged(|site, _| {
        site.caller("bob", json!({"scopes": [READ_SCOPE]}));
        site.policy(json!({"callers": {"ide": {"issuer": "corp"}}, "toolsets": {"closing": {"tools": ["bank/close"]}}}));
    });
    let olga = scene.operator(&[]);
    for (query, flags) in [
        ("alice", "alice"),
        ("bob", "bob"),
        ("alice&toolset=closing", "alice --toolset closing"),
        ("ide&tenant=retail&scopes=accounts.write", "ide --tenant retail --scopes accounts.write"),
    ] {
        let command = Vec::from_iter("tools --format json --caller".split(' ').chain(flags.split(' ')));
        let report = scene.site.run(&command).json();
        let (tokens, tools) = (&report["tokens"], report["tools"].as_array().unwrap().len());
        let page = olga.read(&format!("/catalog/view?caller={query}"));
        assert_contains(&page, &format!(" {tokens} tokens on every turn, roughly {tools} tools"));
    }
    assert_contains(&olga.read("/catalog/view?caller=ide"), "whatever scopes its token claims");
}

#[test]
fn viewing_as_a_group_agrees_with_the_tools_command() {
    let scene = Scene::arranged(|site, _| {
        site.write(
            "skills/packing/SKILL.md",
            "---\nname: packing\ndescription: Packs boxes.\n---\nWrap glass.\n",
        );
        site.upstream("book", json!({"skills": "skills"}));
        site.run(&["fetch", "book"]).exits(0);
        site.publish(&["book/*"]).exits(0);
        site.policy(
            json!({"groups": {"staff": {"issuer": "corp", "members": ["Staff"], "scopes": [READ_SCOPE]}}}),
        );
    });
    let report = scene.site.run(&["tools", "--format", "json", "--groups", "staff"]).exits(0).json();
    let page = scene.operator(&[]).read("/catalog/view?groups=staff");
    assert_contains(&page, &format!(" {} tokens on every turn", report["tokens"]));
    let skill = &report["others"][0];
    assert_eq!(skill["item"], "book/skill:packing");
    assert_contains(&between(&page, "book/skill:packing", "served"), &format!(" read {} ", skill["tokens"]));
}

#[test]
fn a_long_catalog_is_searched_and_paged() {
    let scene = Scene::arranged(|site, bank| {
        let names: Vec<_> = (0..60).map(|number| format!("ledger_{number:02}")).collect();
        site.pin_tools(bank, &Vec::from_iter(names.iter().map(String::as_str)));
    });
    let olga = scene.operator(&[]);
    let listed =
        |query: &str| olga.get(&format!("/catalog?{query}")).body.matches("/catalog/item?id=").count();
    let queries = ["", "page=2", "page=99", "q=LEDGER_0+account", "class=irreversible", "upstream=other"];
    assert_eq!(queries.map(listed), [50, 13, 13, 10, 1, 0]);
    assert_eq!(
        ["page=-1", "class=odd"].map(|query| olga.get(&format!("/catalog?{query}")).status),
        [400, 400]
    );
}

#[test]
fn the_overview_counts_each_call_once_and_shows_an_upstream_that_is_down() {
    let scene = Scene::new();
    let (olga, alice) = (scene.operator(&[]), scene.gateway.client("alice"));
    for round in 1..=2 {
        alice.call("bank_balance", json!({})).ran();
        alice.call("bank_transfer", json!({"amount": round})).ran();
        alice.call("bank_balance", json!({"amount": true})).refused("invalid_arguments");
        olga.await_words("/", &format!(" {} calls {round} refusals busiest", 2 * round));
    }
    assert_contains(&olga.read("/"), "Nothing needs a person now");
    scene.bank.go_down();
    olga.await_words("/", "1 Upstream down");
    scene.site.write("policies/more.toml", "[oops");
    olga.await_words("/", "The last edit to the pins or settings is broken");
}

#[test]
fn the_flows_page_draws_each_view_and_says_what_guards_its_ways_out() {
    let scene = Scene::arranged(|site, _| {
        site.access("bank/*", json!({"sends_to": []}));
        site.access("bank/transfer", json!({"sends_to": ["account"], "trusted": ["savings"]}));
        site.caller("bob", json!({"scopes": [READ_SCOPE]}));
        site.policy(json!({"flow": {}}));
    });
    let olga = scene.operator(&[]);
    let page = olga.read("/catalog/flows?view=caller+alice");
    for part in [
        "is enforced",
        "bank/transfer account held unless trusted also trusts savings",
        "always held needs approval",
    ] {
        assert_contains(&page, part);
    }
    assert_contains(
        &olga.read("/catalog/flows?view=caller+bob"),
        "Ways out of caller bob It has no way out.",
    );
    assert_eq!(
        olga.get("/catalog/flows?view=caller+alice").body.matches("<path class=\"fresh chosen\"").count(),
        1
    );
    let rita = scene.person("rita", json!({"roles": [READER], "tenant": "retail"}));
    assert_eq!(rita.get("/catalog/flows").status, 403);
}

#[test]
fn the_flows_page_begins_with_the_views_that_are_open() {
    let scene = Scene::arranged(|site, _| {
        (0..12).for_each(|number| site.caller(&format!("agent{number}"), json!({"scopes": []})));
        site.caller("alice", json!({"scopes": []}));
    });
    assert_contains(&scene.operator(&[]).read("/catalog/flows"), "Ways out of caller bob");
}
