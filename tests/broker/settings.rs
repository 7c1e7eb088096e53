//! `[auth.broker]`: mistakes, `doctor`, and what the provider is asked for.

use super::*;

#[test]
fn settings_that_could_not_work_or_would_not_be_safe_are_refused() {
    let broker = |patch| json!({"auth": {"broker": patch}});
    let client = |table| broker(json!({"clients": {"desk": table}}));
    let site = Site::new();
    let corp =
        json!({"issuer": "https://corp.invalid", "tenant": "retail", "sign_in": {"client_id": CLIENT}});
    let usual = json!({"public_url": "https://gateway.invalid/mcp", "auth": {"jwt": {"corp": corp}, "broker": {"issuer": "corp"}}});
    let check = |patch| {
        site.write("pinwall.toml", toml_edit::ser::to_string(&patched(usual.clone(), patch)).unwrap());
        site.run(&["check"])
    };
    for (patch, complaint) in [
        (json!({"public_url": null}), "needs a `public_url`"),
        (json!({"public_url": "http://gateway.invalid/mcp"}), "needs a `public_url`"),
        (json!({"public_url": "http://localhost/mcp", "anonymous": "alice"}), "ever asked to sign in"),
        (json!({"store": {"url": "${DATABASE_URL}"}}), "token_keys"),
        (json!({"auth": {"jwt": {"corp": {"sign_in": null}}}}), "no issuer at which people can sign in"),
        (json!({"auth": {"broker": null}}), "has no `audience`"),
        (broker(json!({"refresh_grace": "2m"})), "\"60s\" or less"),
        (broker(json!({"token_ttl": "2h"})), "\"1h\" or less"),
        (broker(json!({"authorization_params": {"state": "x"}})), "sets `state` itself"),
        (client(json!({})), "has no `redirect_uris`"),
        (client(json!({"redirect_uris": ["https://*.app.invalid/"]})), "not a valid value"),
        (client(json!({"redirect_uris": ["http://app.invalid/"]})), "not a valid value"),
        (client(json!({"client_id": "https://app.invalid/c", "client_secret": "x"})), "own document"),
        (client(json!({"client_id": "registered:1", "client_secret": "x"})), "no client can be listed"),
    ] {
        let output = check(patch).says(complaint);
        assert_ne!(output.code, Some(0));
    }
    check(broker(json!({"clients": {"alice": {"redirect_uris": [IDE_CALLBACK]}}})))
        .exits(0)
        .says("unmapped-client");
}

#[test]
fn doctor_tries_the_providers_client_and_names_the_redirect_uri() {
    let stage = Stage::new();
    let doctor = || {
        let report = stage.site.run(&["doctor", "--format", "json"]).json();
        report["checks"]
            .as_array()
            .unwrap()
            .iter()
            .find(|check| check["subject"] == "auth.broker")
            .unwrap()
            .clone()
    };
    assert_contains(doctor()["message"].as_str().unwrap(), &format!("{}/oauth/callback", stage.origin));
    stage.provider.state().fault = Some(("401 No".into(), json!({"error": "invalid_client"})));
    assert_eq!(doctor()["status"], "error");
}

#[test]
fn the_provider_is_asked_for_what_it_offers_and_never_for_what_a_client_wants() {
    let stage = Stage::new();
    let offered = ["openid", "email", "phone", "groups", "offline_access"];
    stage.provider.state().metadata_patch = json!({"scopes_supported": offered});
    let gateway = stage.site.serve();
    let app = stage.registered(json!({}));
    let asked = || {
        let mut browser = Browser::of("ana");
        let page = browser.get(&app.authorization_url(json!({"scope": "admin", "organization": "mine"})));
        told(&choose(&mut browser, &page, "allow"))
    };
    let first = asked();
    assert_eq!(
        (&first["scope"], &first["organization"]),
        (&json!("openid email groups offline_access"), &Value::Null)
    );
    stage.broker(json!({"scopes": ["email"], "authorization_params": {"organization": "org_1"}}));
    gateway.await_log("reloaded");
    let second = asked();
    assert_eq!([&second["scope"], &second["organization"]], ["openid email", "org_1"]);
}
