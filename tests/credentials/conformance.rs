//! The conformance suite's OAuth scenarios, with the gateway as the client.

use std::env;

use url::Url;

use super::*;

/// Sets up the mock whose URL is the last argument as an operator would, and calls its tool. Whatever
/// fails on the way, the suite judges by what its servers saw.
#[test]
#[ignore = "not a test: the client that the conformance suite starts"]
fn driver() {
    let Ok(scenario) = env::var("MCP_CONFORMANCE_SCENARIO") else { return };
    let (site, url) = (Site::new(), env::args().next_back().unwrap());
    let oauth = oauth_for(&scenario, &url);
    site.upstream("peer", json!({"url": url, "prefix": "", "oauth": oauth}));
    if oauth["grant"] == "shared_login" && log_in(&site, &["peer"], "alice").code != Some(0) {
        return;
    }
    if (0..2).all(|_| !fetch_or_log_in(&site)) {
        return;
    }
    site.publish(&["peer/*", "--side-effect", "read"]).exits(0);
    let call = || site.run(&["call", "--caller", "alice", "test-tool", "{}"]).code == Some(0);
    if !call() {
        let advice = site.audit().iter().filter_map(|record| record["reason"].as_str()).collect::<String>();
        follow(&site, &advice);
        call();
    }
}

fn fetch_or_log_in(site: &Site) -> bool {
    let fetch = site.run(&["fetch"]);
    follow(site, &fetch.text());
    fetch.code == Some(0)
}

/// Runs the `pinwall login` that a message names.
fn follow(site: &Site, message: &str) {
    if let Some((_, command)) = message.split_once("`pinwall login ") {
        let words = command.split('`').next().unwrap().split(' ').map(|word| word.trim_matches('\''));
        log_in(site, &words.collect::<Vec<_>>(), "alice");
    }
}

fn oauth_for(scenario: &str, url: &str) -> Value {
    let given = env::var("MCP_CONFORMANCE_CONTEXT").map_or(Value::Null, |text| text.parse().unwrap());
    let grant = if scenario.contains("client-credentials") { "client_credentials" } else { "shared_login" };
    let own = match scenario {
        "auth/basic-cimd" => json!({"client_id": "https://conformance-test.local/client-metadata.json"}),
        _ if given["client_id"].is_null() => json!({}),
        _ => {
            let metadata =
                Url::parse(url).unwrap().join("/.well-known/oauth-protected-resource/mcp").unwrap();
            let metadata: Value = Browser::of("alice").get(metadata.as_str()).body.parse().unwrap();
            json!({
                "issuer": metadata["authorization_servers"][0], "client_id": given["client_id"],
                "client_secret": given["client_secret"], "private_key": given["private_key_pem"],
            })
        }
    };
    patched(json!({"grant": grant}), own)
}
