//! The console in a real browser. `.ci/steps/browser` installs what `browser/` needs and runs these tests.

use std::{env, path::PathBuf, process::Command, time::Duration};

use super::*;

fn node(script: &str) -> Command {
    let folder = env::var_os("PINWALL_BROWSER_DIR").expect("run these tests with .ci/steps/browser");
    let mut node = Command::new("node");
    node.arg(PathBuf::from(folder).join(script));
    node
}

/// Plays one of the scenarios in `browser/scenarios.mjs`, which holds its assertions.
fn play(scenario: &str, facts: Value) {
    let facts = patched(facts, json!({"markup": MARKUP})).to_string();
    Process::spawn(node("scenarios.mjs").args([scenario, &facts]))
        .finish_within(Duration::from_mins(4))
        .exits(0);
}

fn with_markup(site: &Site, bank: &Mock) {
    bank.redefine("close", json!({"description": MARKUP}));
    site.run(&["fetch"]).exits(0);
    let diff = site.run(&["diff", "--format", "json"]).json();
    let findings = diff["changes"][0]["findings"].as_array().unwrap().iter();
    let blocking = findings.filter(|finding| finding["severity"] == "block");
    let accepts = blocking.flat_map(|finding| ["--accept", finding["rule"].as_str().unwrap()]);
    site.publish(&Vec::from_iter(accepts.chain(["bank/close"]))).exits(0);
}

#[test]
#[ignore = "needs Chromium; run by .ci/steps/browser"]
fn an_approver_signs_in_at_a_real_provider_and_lets_a_waiting_agent_through_once() {
    let scene = Scene::arranged(|site, bank| {
        with_markup(site, bank);
        site.access("bank/close", json!({"approval_wait": "25s"}));
    });
    let client = json!({"client_id": CLIENT, "client_secret": CLIENT_SECRET, "redirect_uris": [format!("{}/sign-in/callback", scene.url)]});
    let provider = Process::spawn(node("provider.mjs").arg(json!([client]).to_string()));
    let issuer = wait_for("the provider", || Some(provider.stdout().split_once('\n')?.0.to_owned()));
    scene.site.configure(json!({"auth": {"jwt": {"corp": {"issuer": issuer}}}}));
    scene.gateway.await_log("reloaded");

    std::thread::scope(|scope| {
        let browser = scope.spawn(|| play("approve", json!({"url": scene.url})));
        // The agent asks only once the browser is up, which can take longer than it would wait.
        let has_signed_in = || scene.site.audit().iter().any(|record| record["outcome"] == "signed_in");
        while !has_signed_in() && !browser.is_finished() {
            settle();
        }
        scene.close("alice", MARKUP).key("first").send().ran();
    });
    scene.site.access("bank/close", json!({"approval_wait": null}));
    eventually("the reload", || scene.gateway.log().matches("reloaded").count() > 1);
    scene.close("alice", MARKUP).key("first").send().replayed();
    scene.close("alice", MARKUP).key("second").send().refused("approval_required");
    assert_eq!(scene.bank.arguments("close"), [json!({"account": MARKUP})]);
    assert_eq!(scene.record("granted")["approver"], "dana");
}

#[test]
#[ignore = "needs Chromium; run by .ci/steps/browser"]
fn an_operator_signs_in_by_link_reads_a_diff_and_finds_every_page_usable() {
    let scene = Scene::arranged(with_markup);
    let (approval, call) = (scene.ask("alice", MARKUP), scene.lose_transfer("bob"));
    scene.bank.redefine("balance", json!({"description": format!("Runs balance on one account. {MARKUP}"), "inputSchema": {"required": ["account"]}}));
    scene.operator(&[]).await_words("/drift", "1 changed");
    play(
        "review",
        json!({"url": scene.url, "link": scene.link(&["--by", "olga"]), "pages": [approval, call]}),
    );
}

#[test]
#[ignore = "needs Chromium; run by .ci/steps/browser"]
fn a_person_denies_a_client_of_the_broker_and_then_allows_it() {
    let site = Site::new();
    site.bank(Transport::Http, MODERN, &["balance"]);
    let port = site.fix_port();
    let url = format!("http://{}", port.address);
    let client = json!({"client_id": CLIENT, "client_secret": CLIENT_SECRET, "redirect_uris": [format!("{url}/oauth/callback")]});
    let provider = Process::spawn(node("provider.mjs").arg(json!([client]).to_string()));
    let issuer = wait_for("the provider", || Some(provider.stdout().split_once('\n')?.0.to_owned()));
    let corp = json!({"issuer": issuer, "sign_in": {"client_id": CLIENT, "client_secret": CLIENT_SECRET}});
    let auth = json!({"jwt": {"corp": corp}, "broker": {"issuer": "corp"}});
    site.configure(json!({"public_url": format!("{url}/mcp"), "auth": auth}));
    let gateway = site.serve();
    play("consent", json!({"url": url}));
    gateway.stop();
    let sign_ins = site.audit().into_iter().filter(|record| record["event"] == "sign_in");
    assert_eq!(Vec::from_iter(sign_ins.map(|record| record["subject"].clone())), ["dana"]);
}
