//! Deciding on a request.

use super::*;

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
        let browser = scope.spawn(|| play("approving.mjs", "approve", json!({"url": scene.url})));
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
