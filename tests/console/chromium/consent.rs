//! Signing a client in at the broker.

use super::*;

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
    play("consent.mjs", "consent", json!({"url": url}));
    gateway.stop();
    let sign_ins = site.audit().into_iter().filter(|record| record["event"] == "sign_in");
    assert_eq!(Vec::from_iter(sign_ins.map(|record| record["subject"].clone())), ["dana"]);
}
