//! Searches find what is there, however it was typed or pasted.

use std::collections::BTreeSet;

use super::*;

/// The numbers of the records on every page of a search, which must be those of its export.
#[track_caller]
fn found(visitor: &Visitor, query: &str) -> BTreeSet<u64> {
    let href = |html: &str, start: &str| between(html, start, "\"").replace("&#38;", "&");
    let (mut next, mut shown, mut export) = (Some(format!("/audit?{query}")), BTreeSet::new(), None);
    while let Some(path) = next {
        let page = visitor.get(&path);
        assert_eq!(page.status, 200, "{}", page.body);
        let (html, older) = (page.body, "rel=\"next\" href=\"");
        for rest in words(&html).split(" seq ").skip(1) {
            assert!(shown.insert(rest.split(' ').next().unwrap().parse().unwrap()));
        }
        export = html.contains("/audit/export?").then(|| href(&html, "/audit/export?"));
        next = html.contains(older).then(|| href(&html, older));
    }
    let export = export.unwrap_or(format!("format=csv&{query}")).replace("format=csv", "format=jsonl");
    let lines = visitor.get(&format!("/audit/export?{export}")).body;
    let number = |line| serde_json::from_str::<Value>(line).unwrap()["seq"].as_u64().unwrap();
    assert_eq!(BTreeSet::from_iter(lines.lines().map(number)), shown, "{query}");
    shown
}

#[test]
fn the_log_is_searched_by_served_names_in_any_case_and_by_printed_times() {
    let scene = Scene::arranged(|site, _| site.tune("bank", json!({"prefix": "acct."})));
    let (olga, alice) = (scene.operator(&["--by", "Olga"]), scene.gateway.client("alice"));
    alice.call("acct.balance", json!({})).ran();
    let approval = alice.call("acct.close", json!({})).refused("approval_required")["approvalId"].clone();
    alice.call("acct.invented", json!({}));
    let html = olga.await_words("/audit?event=refusal", "acct.invented");
    assert_contains(&between(&html, "<summary>", "</summary>"), "no tool is served under that name");

    let call = scene.record("ok");
    let time = call["time"].as_str().unwrap();
    let (day, second) = (&time[..10], time[..19].replace('T', "+"));
    let pin = call["pin"].as_str().unwrap()[..19].to_uppercase();
    for query in [
        "item=acct.balance",
        "item=+ACCT.Balance+",
        "item=Bank/Balance+",
        "item=balance",
        "item=bank",
        "caller=+ALICE+&tenant=Retail+",
        &format!("pin=+{pin}+"),
        &format!("since={day}&until={day}"),
        &format!("until={day}"),
        &format!("since={second}&until={second}"),
        &format!("since=+{second}+UTC&until={second}+UTC+"),
        &format!("since={0}+UTC&until={0}+UTC", &second[..16]),
        &format!("since={time}&until={time}"),
        "since=5+min+ago",
    ] {
        let expected = BTreeSet::from([call["seq"].as_u64().unwrap()]);
        assert_eq!(found(&olga, &format!("event=Call&{query}")), expected, "{query}");
    }
    assert_eq!(found(&olga, "item=acct.invented").len(), 1);
    let id = approval.as_str().unwrap().to_uppercase();
    assert_eq!(found(&olga, &format!("event=refusal&id=+{id}")).len(), 1);
    assert!(!found(&olga, "approver=+olga").is_empty());
    for query in ["item=acct.transfer", "item=other/*", "item=ban", "caller=ali", "until=2020-01-01"] {
        assert_eq!(found(&olga, &format!("event=call&{query}")).len(), 0, "{query}");
    }
}

#[test]
fn a_search_by_item_holds_the_listings_that_its_export_holds() {
    for sink in ["files", "store"] {
        let scene = Scene::arranged(|site, _| {
            site.caller("bob", json!({"scopes": [READ_SCOPE]}));
            site.configure(json!({"audit": {"sinks": [sink]}}));
        });
        let olga = scene.operator(&[]);
        for caller in ["alice", "bob"].repeat(55) {
            scene.gateway.client(caller).request("tools/list", json!({}));
        }
        scene.gateway.client("bob").call("bank_balance", json!({})).ran();
        olga.await_words("/audit?event=call", "call bob");
        let queries = ["item=bank_close", "item=bank_close&event=list&caller=bob", "item=bank/*&since=1h"];
        assert_eq!(queries.map(|query| found(&olga, query).len()), [56, 0, 113]);
    }
}

#[test]
fn an_export_leaves_out_what_was_logged_after_its_search() {
    let scene = Scene::new();
    let olga = scene.operator(&[]);
    olga.await_words("/audit", "signed_in");
    scene.gateway.client("alice").call("bank_balance", json!({})).ran();
    let html = olga.await_words("/audit?since=1h", "call alice");
    scene.gateway.client("bob").call("bank_balance", json!({})).ran();
    olga.await_words("/audit", "call bob");
    let csv = olga
        .get(&format!("/audit/export?{}", between(&html, "/audit/export?", "\"").replace("&#38;", "&")))
        .body;
    assert_eq!(csv.lines().count() - 1, html.matches("<summary>").count(), "{csv}");
}

#[test]
fn the_catalogs_boxes_take_served_names_spaces_and_any_case() {
    let scene = Scene::arranged(|site, _| {
        site.policy(
            json!({"groups": {"staff": {"issuer": "corp", "members": ["Staff"], "scopes": [READ_SCOPE]}}}),
        );
        site.access("bank/*", json!({"tenants": ["retail"]}));
    });
    let olga = scene.operator(&[]);
    for page in ["/catalog?", "/catalog/matrix?caller=+ALICE+&", "/catalog/view?caller=Alice+&"] {
        let words = olga.read(&format!("{page}q=+BANK_close+"));
        assert!(words.contains("bank/close") && !words.contains("bank/balance"), "{words}");
    }
    assert_contains(&olga.read("/catalog?q=Bank/*&upstream=BANK+&class=Read"), "bank/balance");
    assert_contains(&olga.read("/catalog/view?groups=+STAFF,&tenant=Retail+"), "1 tools served");
}
