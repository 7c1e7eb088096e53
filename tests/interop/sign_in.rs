//! An official client that knows only the gateway's URL signs in with a real OpenID provider.

use std::process::Command;

use super::peer;
use crate::support::*;

#[test]
#[ignore = "needs Node; run by .ci/steps/interop"]
fn a_client_finds_the_provider_registers_and_signs_its_user_in() {
    let provider = Process::spawn(Command::new("node").arg(peer("provider.mjs")));
    let issuer = wait_for("the provider", || Some(provider.stdout().split_once('\n')?.0.to_owned()));
    let site = Site::new();
    site.bank(Transport::Http, MODERN, &["balance", "transfer"]);
    let port = site.fix_port();
    let audience = format!("http://{}/mcp", port.address);
    let corp = json!({"issuer": issuer, "audience": audience, "advertised_scopes": [READ_SCOPE]});
    site.configure(json!({"auth": {"jwt": {"corp": corp}}}));
    let gateway = site.serve();

    let people = [("sdk", "ana"), ("client", "ben")];
    for (package, person) in people {
        let mut node = Command::new("node");
        node.arg(peer("sign-in.mjs")).args([&gateway.url(), package, person, "bank_balance"]);
        let seen = Process::spawn(&mut node).finish().exits(0).json();
        assert_eq!(seen["tools"], json!(["bank_balance"]));
        assert_eq!(seen["result"]["structuredContent"]["tool"], "balance");
    }
    gateway.stop();
    let calls = site.audit().into_iter().filter(|record| record["event"] == "call");
    let subjects: Vec<_> = calls.map(|record| record["subject"].clone()).collect();
    assert_eq!(subjects, people.map(|(_, person)| person));
}
