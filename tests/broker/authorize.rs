//! From the first 401 to a code.

use super::*;

#[test]
fn a_client_with_only_the_url_finds_the_broker_and_signs_its_user_in() {
    let (stage, _gateway) = Stage::serving();
    let get =
        |path: &str| answer(&Browser::of("nobody").get(&format!("{}/.well-known/{path}", stage.origin)), 200);
    assert_eq!(get("oauth-protected-resource/mcp")["authorization_servers"], json!([stage.origin]));
    let server = get("oauth-authorization-server");
    assert_eq!(server["issuer"], stage.origin);
    assert_eq!(server["token_endpoint"], format!("{}/oauth/token", stage.origin));
    assert_eq!(server["code_challenge_methods_supported"], json!(["S256"]));

    let app = stage.registered(json!({}));
    let told = app.authorize("ana", json!({"resource": format!("{}/mcp", stage.origin)}));
    assert_eq!((&told["state"], &told["iss"]), (&json!("mine"), &json!(stage.origin)));
    let page = app.redeem(&told, json!({"redirect_uri": IDE_CALLBACK}));
    assert_eq!(page.headers["cache-control"], "no-store");
    let tokens = answer(&page, 200);
    assert_eq!(tokens["expires_in"], 590);
    stage.holder(&tokens).call("bank_balance", json!({})).ran();

    let record = stage.record(json!({"event": "sign_in", "outcome": "signed_in", "subject": "ana"}));
    assert_eq!(record["reason"], format!("they allowed `Editor`, at {IDE_CALLBACK}"));
    assert_eq!(record["source"], "127.0.0.1");
    assert!(!stage.provider.state().requests[0].contains_key("resource"), "Entra would refuse it");
    assert!(!stage.bank.calls("balance")[0].headers.contains_key("authorization"));
    let provider_token = stage.provider.state().grants.keys().next().unwrap().clone();
    for text in stage.site.files(".pinwall").values() {
        for secret in [&provider_token, tokens["refresh_token"].as_str().unwrap()] {
            assert!(!text.contains(secret));
        }
    }
}

#[test]
fn no_browser_is_sent_to_an_address_that_the_client_has_not_registered() {
    let (stage, _gateway) = Stage::serving();
    let app = stage.registered(json!({"redirect_uris": [IDE_CALLBACK, "https://app.invalid/back"]}));
    for uri in [
        "https://app.invalid/back/",
        "https://app.invalid/back?x=1",
        "https://app.invalid:444/back",
        "https://APP.invalid/back",
        "http://127.0.0.1:1/other",
        "http://localhost:1/ide",
        "http://127.0.0.1:1@other.invalid/ide",
        "http://127.0.0.1.other.invalid:1/ide",
        "",
    ] {
        assert_dead_end(&app.ask(json!({"redirect_uri": uri, "response_type": "token"})), "invalid_request");
    }
    let twice = format!("{}&redirect_uri=https://other.invalid/", app.authorization_url(json!({})));
    assert_dead_end(&Browser::of("ana").get(&twice), "given twice");
    assert_dead_end(&stage.app("unknown").ask(json!({})), "invalid_client");
    assert_dead_end(&stage.app(&app.id[..app.id.len() - 2]).ask(json!({})), "invalid_client");
    assert_dead_end(&app.ask(json!({"state": "x".repeat(3000)})), "state is too long");
    assert_eq!(app.ask(json!({"redirect_uri": "http://127.0.0.1:50123/ide"})).status, 200);
}

#[test]
fn a_bad_request_gets_oauths_error_and_no_strangers_site_is_visited_unasked() {
    let (stage, _gateway) = Stage::serving();
    let app = stage.registered(json!({"redirect_uris": [IDE_CALLBACK, "https://app.invalid/back"]}));
    for (patch, code) in [
        (json!({"response_type": "token"}), "unsupported_response_type"),
        (json!({"code_challenge": null}), "invalid_request"),
        (json!({"code_challenge": "short"}), "invalid_request"),
        (json!({"code_challenge_method": "plain"}), "invalid_request"),
        (json!({"code_challenge_method": null}), "invalid_request"),
        (json!({"resource": "https://other.invalid/mcp"}), "invalid_target"),
        (json!({"resource": format!("{}/mcpx", stage.origin)}), "invalid_target"),
        (json!({"resource": format!("{}/mcp#x", stage.origin)}), "invalid_target"),
    ] {
        let told = told(&app.ask(patch.clone()));
        assert_eq!([&told["error"], &told["state"], &told["iss"]], [code, "mine", &stage.origin], "{patch}");
        let page = app.ask(patched(patch, json!({"redirect_uri": "https://app.invalid/back"})));
        assert_eq!((page.status, page.location()), (400, None));
        assert_contains(&page.body, &format!("href=\"https://app.invalid/back?error={code}"));
    }
}

#[test]
fn consent_names_the_client_and_its_address_and_cannot_be_framed_or_forged() {
    let (stage, _gateway) = Stage::serving();
    let app = stage.registered(json!({"client_name": "<b>Bank\u{202e}"}));
    let mut ana = Browser::of("ana");
    let page = ana.get(&app.authorization_url(json!({})));
    for part in ["&#60;b&#62;Bank\\u{202e}", "nobody has checked it", "127.0.0.1:1", "on this computer"] {
        assert_contains(&page.body, part);
    }
    assert_contains(&page.headers["content-security-policy"], "frame-ancestors 'none'");

    let (consent, allow) = (format!("{}/oauth/consent", stage.origin), pressed(&page, "allow"));
    let mut other = Browser::of("ben");
    other.get(&app.authorization_url(json!({})));
    assert_dead_end(&other.post(&consent, Some(&stage.origin), &allow), "another browser");
    // The listener lets this origin through, as it would one in `allowed_origins`.
    let neighbour = stage.origin.replace("127.0.0.1", "localhost");
    assert_dead_end(&ana.post(&consent, Some(&neighbour), &allow), "another browser");
    assert_eq!(ana.get(&format!("{consent}?{allow}")).status, 405);

    assert_eq!(told(&choose(&mut ana, &page, "deny"))["error"], "access_denied");
    assert_dead_end(&choose(&mut ana, &page, "allow"), "another browser");
    assert!(stage.provider.state().grants.is_empty());
}

#[test]
fn one_persons_consent_signs_nobody_else_in() {
    let (stage, _gateway) = Stage::serving();
    let app = stage.registered(json!({}));
    let start = |browser: &mut Browser| {
        let page = browser.get(&app.authorization_url(json!({})));
        choose(browser, &page, "allow").location().unwrap()
    };
    let (mut mallory, mut ana) = (Browser::of("mallory"), Browser::of("ana"));
    let (forwarded, first, second) = (start(&mut mallory), start(&mut ana), start(&mut ana));
    assert_dead_end(&ana.open(&forwarded), "another browser");
    assert_eq!(stage.provider.count("authorization_code"), 0);
    // Her own two, begun at once, both end well. Having allowed the client once does not skip the page.
    for provider in [first, second] {
        answer(&app.redeem(&told(&ana.open(&provider)), json!({})), 200);
    }
}

#[test]
fn a_providers_answer_that_is_not_for_this_sign_in_gives_no_code() {
    let (stage, _gateway) = Stage::serving();
    let app = stage.registered(json!({}));
    for patch in
        [json!({"nonce": "other"}), json!({"aud": "other"}), json!({"iss": "other"}), json!({"exp": 1})]
    {
        stage.provider.state().id_patch = patch;
        let told = app.authorize("ana", json!({}));
        assert_eq!((&told["error"], &told["code"]), (&json!("access_denied"), &Value::Null));
    }
    stage.record(json!({"reason": "broker: access_denied: the ID token has the wrong `nonce`"}));
}

#[test]
fn a_token_for_a_toolset_works_nowhere_else_and_tells_nothing_of_which_exist() {
    let (stage, _gateway) = Stage::serving();
    let app = stage.registered(json!({}));
    let resource = |path: &str| json!({"resource": format!("{}{path}", stage.origin)});
    let [desk, nothing] = ["/mcp/desk", "/mcp/nothing"].map(|path| {
        let told = app.authorize("ana", resource(path));
        assert_error(&app.redeem(&told, resource("/mcp")), 400, "invalid_target");
        answer(&app.redeem(&told, resource(path)), 200)
    });
    let desk = answer(&app.refresh(&desk), 200);
    assert_eq!(stage.holder(&desk).at("/mcp/desk").names(List::Tools), ["bank_balance"]);
    assert_eq!((stage.status(&desk), status(&stage.holder(&nothing).at("/mcp/desk"))), (401, 401));
    assert_eq!(stage.holder(&app.sign_in("ana")).at("/mcp/desk").names(List::Tools), ["bank_balance"]);
}

#[test]
fn it_works_below_a_path_whether_or_not_a_proxy_removes_that() {
    let stage = Stage::new();
    stage.site.configure(json!({"public_url": format!("{}/team/mcp", stage.origin)}));
    let _gateway = stage.site.serve();
    let path = format!("{}/.well-known/oauth-authorization-server/team", stage.origin);
    let issuer = format!("{}/team", stage.origin);
    assert_eq!(answer(&Browser::of("nobody").get(&path), 200)["issuer"], issuer);
    let app = App { origin: issuer, ..stage.registered(json!({})) };
    assert_eq!(stage.status(&app.sign_in("ana")), 200);
}
