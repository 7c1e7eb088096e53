//! What the inbox, a request's page and `approvals show` tell.

use super::*;

const PROMISE: &str = "The call runs once";

fn show(scene: &Scene, page: &str) -> String {
    scene.site.run(&["approvals", "show", id_of(page)]).exits(0).stdout
}

fn ask_with(scene: &Scene, arguments: Value, key: &str) -> String {
    let refusal =
        scene.gateway.client("alice").call_keyed("bank_close", arguments, key).refused("approval_required");
    format!("/approvals/{}", refusal["approvalId"].as_str().unwrap())
}

/// The words of one of the inbox's lists, through all its pages.
fn whole_list(visitor: &Visitor, name: &str) -> String {
    let (mut path, mut all) = (Some("/approvals".to_owned()), String::new());
    while let Some(page) = path {
        let list = between(&visitor.get(&page).body, &format!("<h2 id=\"{name}\""), "<h2");
        path = list.contains("rel=\"next\"").then(|| between(&list, "rel=\"next\" href=\"", "#"));
        all += &words(&list);
    }
    all
}

#[test]
fn nothing_that_is_live_drops_off_its_list() {
    let scene = Scene::arranged(|site, _| site.configure(json!({"limits": {"open_approvals": 100}})));
    let (olga, alice) = (scene.operator(&[]), scene.gateway.client("alice"));
    let pages = Vec::from_iter((0..81).map(|n| scene.ask("alice", &format!("account-{n}."))));
    pages[..27].iter().for_each(|page| drop(olga.decide(page, "granted")));
    pages[54..].iter().for_each(|page| drop(olga.decide(page, "denied")));
    scene.bank.on_next("transfer", 27, Exchange::cut);
    for n in 81..108 {
        alice.call("bank_transfer", json!({"account": format!("account-{n}.")})).refused("outcome_unknown");
        // It keeps the upstream's breaker closed.
        alice.call("bank_balance", json!({})).ran();
    }
    for (index, name) in ["granted", "waiting", "closed", "unknown"].into_iter().enumerate() {
        let list = whole_list(&olga, name);
        let listed =
            (0..108).flat_map(|n| list.matches(&format!("account-{n}.")).map(|_| n).collect::<Vec<_>>());
        assert_eq!(Vec::from_iter(listed), Vec::from_iter(index * 27..(index + 1) * 27), "{name}");
    }
    scene.site.run(&["approvals", "list"]).exits(0).says("account-27.").says("--granted");
    scene.site.run(&["approvals", "list", "--granted"]).exits(0).says("account-0.");
    alice.call("bank_transfer", json!({})).ran();
    scene.site.run(&["calls", "list", "--all", "--limit", "0"]).exits(1);
}

#[test]
fn rows_show_the_arguments_that_tell_them_apart() {
    let scene = Scene::arranged(|site, bank| {
        bank.redefine("close", json!({"inputSchema": {"additionalProperties": true}}));
        site.pin("bank/close", "irreversible", &["--break-callers"]);
    });
    let (folder, essay) = ("/srv/archive".repeat(20), "word ".repeat(2000));
    let usual = json!({"a": 1, "b": 2, "c": 3, "d": 4, "e": 5, "path": format!("{folder}/q1.csv"), "to": [{"iban": "DE01"}], "essay": essay});
    let patches = [
        json!({}),
        json!({"path": format!("{folder}/q2.csv")}),
        json!({"to": [{"iban": "DE02"}]}),
        json!({"essay": format!("{essay}!")}),
    ];
    for (index, patch) in patches.into_iter().enumerate() {
        ask_with(&scene, patched(usual.clone(), patch), &format!("key-{index}"));
    }
    let html = scene.operator(&[]).get("/approvals").body;
    let cells =
        html.split("data-label=\"Arguments\"").skip(1).map(|rest| words(rest.split("</td>").next().unwrap()));
    let cells = std::collections::BTreeSet::from_iter(cells);
    assert!(cells.len() == 4 && cells.iter().all(|cell| cell.len() < 250), "{cells:#?}");
    for text in [words(&html), scene.site.run(&["approvals", "list"]).stdout] {
        ["/q2.csv", "to[0].iban: \"DE02\"", "(hash "].iter().for_each(|part| assert_contains(&text, part));
    }
}

#[test]
fn a_request_has_its_whole_story() {
    let scene = Scene::arranged(|site, _| site.access("bank/close", json!({"approval_ttl": "2s"})));
    let [mut olga, mut omar] = ["olga", "omar"].map(|name| scene.operator(&["--by", name]));
    let decide = |visitor: &mut Visitor, page: &str, choice, reason| {
        let form = visitor.form(page);
        assert_eq!(visitor.send(&form, choice, reason).status, 303);
    };
    let close = |amount: Value| {
        scene.gateway.client("alice").call_keyed("bank_close", json!({"amount": amount}), "k")
    };
    let first = ask_with(&scene, json!({"amount": 5}), "k");
    decide(&mut olga, &first, "granted", "looks fine");
    decide(&mut omar, &first, "denied", "wrong payee");
    scene.site.access("bank/close", json!({"approval_ttl": null}));
    scene.gateway.await_log("reloaded");
    for told in [olga.read(&first), show(&scene, &first)] {
        assert_in_order(&told, &["Granted", "olga", "looks fine", "Withdrawn", "omar", "wrong payee"]);
    }

    // It is the same request once it is repaired.
    eventually("the denial to lapse", || close(json!("5")).code() == Some("approval_required"));
    let second = ask_with(&scene, json!({"amount": "5"}), "k");
    for told in [olga.read(&second), show(&scene, &second)] {
        assert_in_order(&told, &["identical request has been denied", "omar", "wrong payee"]);
    }
    decide(&mut olga, &second, "granted", "payee checked");
    scene.bank.on_next("close", 1, Exchange::cut);
    let lost = close(json!(5)).refused("outcome_unknown")["callId"].as_str().unwrap().to_owned();
    decide(&mut omar, &format!("/calls/{lost}"), "not-done", "the bank says no");
    eventually("the repeat to run", || close(json!(5)).succeeded());
    let story = [
        "Granted",
        "payee checked",
        "Spent",
        &lost,
        "not done",
        "omar",
        "the bank says no",
        "Spent",
        "it ran",
    ];
    for told in [olga.read(&second), olga.read(&format!("/calls/{lost}")), show(&scene, &second)] {
        assert_in_order(&told, &story);
    }
    assert_contains(&olga.get(&second).body, &format!("href=\"/calls/{lost}\""));
    let json = scene.site.run(&["approvals", "show", id_of(&second), "--format", "json"]).json();
    assert_eq!(json!([json["history"][1]["call"]["id"], json["history"][2]["by"]]), json!([lost, "omar"]));
}

#[test]
fn a_story_holds_nothing_of_another_tenant() {
    let scene = Scene::arranged(|site, _| site.caller("alice", json!({"tenant": "private"})));
    let olga = scene.operator(&[]);
    let grant_and_run = |key| {
        let page = ask_with(&scene, json!({}), key);
        olga.decide(&page, "granted");
        scene.gateway.client("alice").call_keyed("bank_close", json!({}), key).ran();
        page
    };
    let foreign = grant_and_run("private-key");
    scene.site.caller("alice", json!({}));
    scene.gateway.await_log("reloaded");
    let own = [grant_and_run("retail-key"), ask_with(&scene, json!({}), "next")];
    let rita = scene.person("rita", json!({"roles": [READER], "tenant": "retail"}));
    assert_contains(&rita.read(&own[1]), "retail-key");
    for path in ["/approvals", &own[0], &own[1]] {
        ["private", id_of(&foreign)].iter().for_each(|hidden| assert_lacks(&rita.get(path).body, hidden));
    }
}

#[test]
fn no_run_is_promised_that_cannot_happen() {
    let scene = Scene::new();
    let (olga, site, granted) = (scene.operator(&[]), &scene.site, scene.ask("alice", "savings"));
    let (pending, bobs) = (scene.ask("alice", "salary"), scene.ask("bob", "savings"));
    olga.decide(&granted, "granted");
    let assert_barred = |why: &str| {
        let page = words(&olga.await_words(&granted, why));
        assert!(page.contains("cannot run now") && !page.contains(PROMISE), "{page}");
        assert_lacks(&olga.read(&pending), "A grant lets");
        assert_contains(&olga.read("/approvals"), "cannot run now");
    };
    for (pattern, why) in [("bank/close", "The tool is suspended"), ("bank", "upstream is suspended")] {
        site.run(&["suspend", pattern]).exits(0);
        assert_barred(why);
        assert_contains(&show(&scene, &granted), why);
        site.run(&["resume", pattern]).exits(0);
        assert_contains(&olga.read(&granted), PROMISE);
    }
    site.run(&["suspend", "--caller", "bob", "--by", "erin"]).exits(0);
    assert_in_order(&olga.read(&bobs), &["A suspension withdrew it", "Withdrawn", "erin"]);

    site.caller("alice", json!({"scopes": [READ_SCOPE]}));
    assert_barred("caller is no longer served");
    site.caller("alice", json!({}));
    olga.await_words(&granted, PROMISE);
    scene.bank.redefine("close", json!({"description": "Closes one account for good."}));
    assert_barred("withheld");
    site.pin("bank/close", "irreversible", &[]);
    assert_barred("has replaced 1.0.0");
    site.run(&["retire", "bank/close", "--reviewer", "reviewer"]).exits(0);
    assert_barred("The tool is retired");
    site.run(&["approvals", "grant", id_of(&pending), "--by", "dana"]).exits(0).says("cannot run now");
}

#[test]
fn no_run_is_promised_with_arguments_that_are_narrowed_out_since() {
    let limit = |most: u32| json!({"narrow": {"bank/close": {"properties": {"amount": {"maximum": most}}}}});
    let scene = Scene::arranged(|site, _| site.caller("alice", limit(10)));
    let (olga, page) = (scene.operator(&[]), ask_with(&scene, json!({"amount": 7}), "k"));
    olga.decide(&page, "granted");
    assert_contains(&olga.read(&page), PROMISE);
    scene.site.caller("alice", limit(5));
    assert_lacks(&olga.await_words(&page, "may no longer give these arguments"), PROMISE);
    assert_contains(&show(&scene, &page), "may no longer give these arguments");
    assert!(!scene.gateway.client("alice").call_keyed("bank_close", json!({"amount": 7}), "k").succeeded());
}

#[test]
fn a_request_knows_whether_its_own_tenants_connection_is_down() {
    let mut own = None;
    let scene = Scene::arranged(|site, bank| own = Some(tenants::arrange(site, bank)));
    let (olga, pages) = (scene.operator(&[]), ["pierre", "alice"].map(|caller| scene.ask(caller, "savings")));
    for page in &pages {
        olga.decide(page, "granted");
        assert_contains(&olga.read(page), PROMISE);
        assert_lacks(&show(&scene, page), "cannot run now");
    }
    own.as_ref().unwrap().go_down();
    assert_lacks(&olga.await_words(&pages[0], "upstream is down"), PROMISE);
    assert_contains(&olga.read(&pages[1]), PROMISE);
}

#[test]
fn a_call_says_that_its_repeat_would_meet_an_unusable_schema() {
    let scene = Scene::new();
    let (olga, page) = (scene.operator(&[]), scene.lose_transfer("alice"));
    assert_lacks(&olga.read(&page), "cannot run now");
    let schema = json!({"type": "object", "properties": {"account": {"type": "string", "pattern": "("}}});
    crate::registry::forge_newest(&scene.site, "transfer", json!({"terms": {"schema": schema}}));
    olga.await_words(&page, "This call cannot run now. The tool is broken");
}
