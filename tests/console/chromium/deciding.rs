//! Forms on a slow link, requests that must read right, and two replicas.

use super::*;

/// The browser reaches the gateways through a proxy of the scenario's own, at the console's address.
fn behind_a_proxy(site: &Site) {
    let address = between(&site.read("pinwall.toml"), "[admin]\nlisten = \"", "\"");
    site.configure(json!({"admin": {"public_url": format!("http://{address}"), "listen": "127.0.0.1:0"}}));
}

fn deciders(scene: &Scene, outcome: &str) -> Vec<Value> {
    let records = scene.site.audit().into_iter().filter(|record| record["outcome"] == outcome);
    records.map(|record| json!([record["approver"], record["reason"]])).collect()
}

#[test]
#[ignore = "needs Chromium; run by .ci/steps/browser"]
fn no_decision_is_lost_to_a_double_click_an_ended_session_or_another_tab() {
    let scene = Scene::arranged(|site, _| behind_a_proxy(site));
    scene.provider.state().id_patch = json!({"roles": [READER, GLOBAL, APPROVER]});
    let facts = json!({
        "url": scene.url,
        "replicas": [scene.gateway.admin().port()],
        "links": (["olga", "olga"].map(|name| scene.link(&["--by", name]))),
        "pages": (["first", "second", "third"].map(|account| scene.ask("alice", account))),
    });
    play("deciding.mjs", "resend", facts);
    scene.record("denied");
    assert_eq!(deciders(&scene, "granted"), [json!(["olga", "Sent twice"]), json!(["dana", "Typed\nonce"])]);
    assert_eq!(deciders(&scene, "denied"), [json!(["dana", "One double click"])]);
}

#[test]
#[ignore = "needs Chromium; run by .ci/steps/browser"]
fn an_approver_of_one_tenant_reads_each_request_as_it_is() {
    let scene = Scene::arranged(|site, bank| {
        bank.redefine("close", json!({"inputSchema": {"additionalProperties": true}}));
        site.pin("bank/close", "irreversible", &["--break-callers"]);
        site.access("bank/*", json!({"tenants": ["retail"]}));
        site.access("bank/close", json!({"tenants": ["retail", "private"]}));
        site.caller("wealth-bot", json!({"tenant": "private"}));
    });
    let (olga, omar) = (scene.operator(&["--by", "olga"]), scene.operator(&["--by", "omar"]));
    let ask = |caller, arguments: &Value, key| {
        let call = scene.gateway.client(caller).prepare_call("bank_close", arguments.clone()).key(key);
        (
            format!(
                "/approvals/{}",
                call.send().refused("approval_required")["approvalId"].as_str().unwrap()
            ),
            call,
        )
    };
    let bidi =
        json!({"מאת": "אבי", "route": "שרה 111 222 / דנה", "digits": "١٢ ٣٤", "note": "x\u{202e}78 9"});
    let (granted, _) = ask("alice", &json!({"account": "oldest"}), "oldest");
    olga.decide(&granted, "granted");
    let [(foreign, _), (spent, _)] = ["wealth-bot", "alice"].map(|caller| {
        let (page, call) = ask(caller, &bidi, caller);
        olga.decide(&page, "granted");
        call.send().ran();
        (page, call)
    });
    for n in 0..26 {
        omar.decide(&scene.ask("bob", &format!("DE{n:02} 3704 0044 0532 0130 00")), "denied");
    }
    let ((pending, _), call) = (ask("alice", &bidi, "again"), scene.lose_transfer("bob"));
    scene.site.run(&["suspend", "bank", "--by", "erin", "--reason", "The vendor reports a breach"]).exits(0);
    scene.provider.state().id_patch = json!({"roles": [READER, APPROVER], "tenant": "retail"});
    let pages =
        json!({"granted": granted, "spent": spent, "pending": pending, "foreign": foreign, "call": call});
    play("deciding.mjs", "story", json!({"url": scene.url, "pages": pages}));
    assert_in_order(&scene.site.run(&["suspend"]).stdout, &["bank/*", "erin"]);
}

#[test]
#[ignore = "needs Chromium and PostgreSQL; run by .ci/steps/browser"]
fn two_people_decide_at_once_on_two_replicas() {
    let mut server = None;
    let scene = Scene::arranged(|site, _| {
        behind_a_proxy(site);
        server = Some(crate::chaos::use_postgres(site));
    });
    let second = scene.site.serve();
    scene.provider.state().id_patch = json!({"roles": [READER, GLOBAL, APPROVER]});
    let facts = json!({
        "url": scene.url,
        "replicas": [scene.gateway.admin().port(), second.admin().port()],
        "links": [scene.link(&["--by", "olga"])],
        "pages": [scene.ask("alice", "savings"), scene.lose_transfer("alice")],
    });
    play("deciding.mjs", "replicas", facts);
    for gateway in [&scene.gateway, &second] {
        gateway.client("alice").await_refusal("bank_balance", Some("withheld"));
    }
    second.client("alice").call("bank_close", json!({"account": "savings"})).ran();
    eventually("every reason", || deciders(&scene, "suspended").len() == 3);
    assert_eq!([deciders(&scene, "granted").len(), deciders(&scene, "done").len()], [1, 1]);
}
