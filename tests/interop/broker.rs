//! Official clients that know only a URL sign in through the broker, at a real provider that registers nobody.

use std::process::Command;

use super::peer;
use crate::{
    chaos::{nginx::Nginx, use_postgres},
    credentials::Browser,
    support::*,
};

#[test]
#[ignore = "needs Node, Python, nginx and PostgreSQL; run by .ci/steps/interop"]
fn each_client_signs_in_through_two_replicas_and_loses_its_tools_with_its_group() {
    let site = Site::new();
    site.bank(Transport::Http, MODERN, &["balance", "transfer"]);
    let _database = use_postgres(&site);
    let ports = [Port::reserve(), Port::reserve()];
    let nginx = Nginx::start(ports.each_ref().map(|port| port.address));
    let url = nginx.url();

    let directory = site.scratch().join("directory.json");
    let client = json!({"client_id": "gateway", "client_secret": "secret", "grant_types": ["authorization_code", "refresh_token"],
        "redirect_uris": [url.replace("/mcp", "/oauth/callback")]});
    let provider = Process::spawn(
        Command::new("node")
            .arg(peer("provider.mjs"))
            .args([&json!([client]).to_string(), "3600"])
            .arg(&directory),
    );
    let issuer = wait_for("the provider", || Some(provider.stdout().split_once('\n')?.0.to_owned()));
    let metadata = Browser::of("nobody").get(&format!("{issuer}/.well-known/openid-configuration"));
    assert_lacks(&metadata.body, "registration_endpoint");

    let corp = json!({"issuer": issuer, "sign_in": {"client_id": "gateway", "client_secret": "secret"}});
    let auth = json!({"jwt": {"corp": corp}, "broker": {"issuer": "corp", "token_ttl": "3s"}});
    site.configure(json!({"public_url": url, "auth": auth, "store": {"token_keys": ["k".repeat(32)]}}));
    let staff = json!({"issuer": "corp", "members": ["Staff"], "scopes": [READ_SCOPE, WRITE_SCOPE]});
    site.policy(json!({"groups": {"staff": staff}, "toolsets": {"desk": {"tools": ["bank/balance"]}}}));
    let replicas = ports.each_ref().map(|port| {
        site.configure(json!({"listen": port.address.to_string()}));
        site.serve()
    });

    let clients = [
        ("node".into(), "sign-in.mjs", "sdk"),
        ("node".into(), "sign-in.mjs", "client"),
        (peer("venv-mcp1/bin/python"), "sign_in.py", "1"),
        (peer("venv/bin/python"), "sign_in.py", "2"),
    ];
    let places = [("", json!(["bank_balance", "bank_transfer"])), ("/desk", json!(["bank_balance"]))];
    for (program, script, version) in clients {
        for (toolset, tools) in &places {
            std::fs::write(&directory, json!({"ana": ["Staff"]}).to_string()).unwrap();
            let mut command = Command::new(&program);
            command.arg(peer(script)).args([&format!("{url}{toolset}"), version, "ana", "bank_balance"]);
            let seen = Process::spawn(command.arg(&directory)).finish().exits(0).json();
            assert_eq!((&seen["tools"], &seen["signIns"]), (tools, &json!(1)), "{script} {version}");
            assert_eq!(seen["result"]["structuredContent"]["tool"], "balance");
        }
    }
    replicas.iter().for_each(|replica| drop(replica.stop()));
    let records = site.audit();
    let sign_ins = Vec::from_iter(records.iter().filter(|record| record["event"] == "sign_in"));
    assert!(
        sign_ins.iter().all(|record| record["person"] == "ana@example.com" && record["outcome"] != "revoked")
    );
    assert!(
        sign_ins.iter().any(|record| record["replica"] != sign_ins[0]["replica"]),
        "one replica did it all"
    );
}
