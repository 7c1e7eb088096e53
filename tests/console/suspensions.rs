//! Suspensions with several reasons, and within each other.

use super::*;

const TOOL: &str = "/catalog/item?id=bank/balance";
const UPSTREAM: &str = "/catalog?upstream=bank";

#[test]
fn every_reason_to_suspend_is_kept_and_none_is_lifted_unread() {
    let scene = Scene::new();
    let mut dana =
        scene.person("00u9", json!({"roles": [READER, GLOBAL, APPROVER], "email": "dana@example.com"}));
    let [mut olga, mut omar] = ["olga", "omar"].map(|name| scene.operator(&["--by", name]));
    for (page, list) in [(TOOL, "/approvals"), ("/people/access?caller=bob", "/people")] {
        let (hers, his) = (olga.form(page), omar.form(page));
        assert_eq!(olga.send(&hers, "suspend", "first reason").status, 303);
        assert_answer(
            &olga.send(&hers, "suspend", "first reason"),
            200,
            &["That is done", "Suspended by you"],
        );
        let outdated = olga.form(page);
        assert_eq!(omar.send(&his, "suspend", "second reason").status, 303);
        let reasons = ["olga", "first reason", "omar", "second reason"];
        [page, list].iter().for_each(|path| assert_in_order(&olga.read(path), &reasons));
        assert_in_order(&scene.site.run(&["suspend"]).exits(0).stdout, &reasons);

        assert_answer(
            &olga.send(&outdated, "resume", "mine is over"),
            409,
            &["Suspended by omar", "second reason"],
        );
        let current = olga.form(page);
        assert_eq!(olga.send(&current, "resume", "both are over").status, 303);
        assert_answer(&olga.send(&current, "resume", "both are over"), 200, &["Resumed by you"]);
        assert_answer(&omar.send(&his, "suspend", "second reason"), 409, &["Resumed by olga"]);
        assert_lacks(&olga.read(page), "Suspended by");
    }
    let form = dana.form(TOOL);
    dana.send(&form, "suspend", "third reason");
    assert_contains(&olga.read(TOOL), "Suspended by dana@example.com (00u9)");
    assert_contains(&olga.read("/approvals"), "dana@example.com 00u9");
    let add =
        || scene.site.run(&["suspend", "bank/balance", "--by", "erin", "--reason", "fourth reason"]).exits(0);
    add().says("your reason is kept too");
    add().says("already suspended, by you");
    scene.site.run(&["suspend"]).says("dana@example.com (00u9)");

    let audited = wait_for("the last reason", || {
        let records = scene.site.audit().into_iter().filter(|record| record["outcome"] == "suspended");
        let reasons =
            Vec::from_iter(records.map(|record| record["reason"].as_str().unwrap().replace(" reason", "")));
        reasons.contains(&"fourth".to_owned()).then_some(reasons)
    });
    assert_eq!(audited, ["first", "second", "first", "second", "third", "fourth"]);
}

#[test]
fn a_tool_and_its_upstream_are_suspended_and_resumed_each_on_its_own() {
    let scene = Scene::arranged(|site, _| site.access("bank/transfer", json!({"repeats": "keyed-only"})));
    let (mut olga, alice) = (scene.operator(&[]), scene.gateway.client("alice"));
    let mut press = |page, choice| {
        let form = olga.form(page);
        assert_eq!(olga.send(&form, choice, "an incident").status, 303);
    };
    press(UPSTREAM, "suspend");
    press(TOOL, "suspend");
    press(TOOL, "resume");
    assert_lacks(&scene.site.run(&["suspend"]).says("bank/*").stdout, "bank/balance");
    alice.await_refusal("bank_transfer", Some("withheld"));
    press(TOOL, "suspend");
    press(UPSTREAM, "resume");
    alice.await_refusal("bank_transfer", None);
    alice.call("bank_balance", json!({})).refused("withheld");

    scene.site.run(&["suspend", "bank"]).exits(0);
    scene
        .site
        .run(&["resume", "bank/balance"])
        .exits(1)
        .says("itself is lifted")
        .says("bank/* is still suspended");
}

#[test]
fn what_is_no_longer_served_can_still_be_resumed() {
    let scene = Scene::new();
    let mut olga = scene.operator(&[]);
    scene.site.run(&["suspend", "bank/balance"]).exits(0);
    scene.site.run(&["retire", "bank/balance", "--reviewer", "reviewer"]).exits(0);
    let page = "/suspensions?item=bank%2Fbalance";
    assert_contains(&olga.get("/approvals").body, page);
    olga.await_words(page, "no longer served");
    let rita = scene.person("rita", json!({"roles": [READER, APPROVER], "tenant": "retail"}));
    assert_eq!(rita.get(page).status, 404);
    let form = olga.form(page);
    assert_eq!(olga.send(&form, "resume", "retired").status, 303);
    scene.site.run(&["suspend"]).says("Nothing is suspended");
}

/// On PostgreSQL, the writer that read the clock first can be the last to get the lock.
#[test]
fn a_decision_comes_after_the_last_one_whatever_the_clock_says() {
    let scene = Scene::new();
    let [mut olga, mut omar] = ["olga", "omar"].map(|name| scene.operator(&["--by", name]));
    let request = scene.ask("alice", "savings");
    olga.decide(&request, "granted");
    olga.send(&olga.form(TOOL), "suspend", "first reason");
    let store = rusqlite::Connection::open(scene.site.root().join(".pinwall/store.sqlite")).unwrap();
    // The grant is dated an hour ahead, and the suspension two.
    let shift = "UPDATE history SET id = id + (3600000000 << 11) * (1 + in_force)";
    assert_eq!(store.execute(shift, []).unwrap(), 2);

    omar.decide(&request, "denied");
    assert_in_order(&olga.read(&request), &["History", "Granted", "olga", "Withdrawn", "omar"]);
    let outdated = olga.form(TOOL);
    omar.send(&omar.form(TOOL), "suspend", "second reason");
    assert_answer(&olga.send(&outdated, "resume", "mine is over"), 409, &["omar", "second reason"]);
}
