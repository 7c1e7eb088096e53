//! Registration, and the operator's list.

use base64::prelude::*;

use super::*;

#[test]
fn a_registration_is_bounded_and_names_only_safe_addresses() {
    let (stage, _gateway) = Stage::serving();
    for uris in [
        json!(["http://app.invalid/back"]),
        json!(["javascript:alert(1)"]),
        json!(["googlechromes://app.invalid/back"]),
        json!(["https://app.invalid/back#part"]),
        json!(["https://bank.invalid@app.invalid/back"]),
        json!([IDE_CALLBACK, "/relative"]),
        json!([format!("https://app.invalid/{}", "x".repeat(600))]),
        json!(vec![IDE_CALLBACK; 21]),
        json!([]),
        json!("text"),
    ] {
        assert_error(&stage.register(json!({"redirect_uris": uris})), 400, "invalid_redirect_uri");
    }
    assert_error(&stage.register(json!([])), 400, "invalid_client_metadata");
    let uris = ["cursor://anysphere.cursor-mcp/oauth/callback", "com.example.app:/back", "http://[::1]/back"];
    let app = stage.registered(json!({"redirect_uris": uris, "client_name": "x".repeat(10_000)}));
    assert!(app.id.len() < 500);
    for uri in uris {
        assert!(app.authorize("ana", json!({"redirect_uri": uri}))["code"].is_string());
    }
}

#[test]
fn a_client_that_has_a_secret_must_show_it() {
    let stage = Stage::new();
    stage.site.env("PORTAL_SECRET", "the:portals+secret");
    let portal = json!({"redirect_uris": [IDE_CALLBACK], "client_secret": "${PORTAL_SECRET}"});
    stage.broker(json!({"clients": {"portal": portal}, "allow_unlisted": true}));
    let _gateway = stage.site.serve();
    let own = answer(&stage.register(json!({"token_endpoint_auth_method": "client_secret_basic"})), 201);
    let own = ["client_id", "client_secret"].map(|name| own[name].as_str().unwrap());
    for [id, secret] in [own, ["portal", "the:portals+secret"]] {
        let app = stage.app(id);
        let told = app.authorize("ana", json!({}));
        assert_error(&app.redeem(&told, json!({})), 401, "invalid_client");
        assert_error(&app.redeem(&told, json!({"client_secret": "wrong"})), 401, "invalid_client");
        let tokens = answer(&app.redeem(&told, json!({"client_secret": secret})), 200);
        assert_error(&app.refresh(&tokens), 401, "invalid_client");
        let refresh = form(json!({"grant_type": "refresh_token", "refresh_token": tokens["refresh_token"]}));
        let basic = format!("Basic {}", BASE64_STANDARD.encode(format!("{id}:{secret}")));
        let request = Client::new(stage.port.address, None, MODERN).post(json!({})).path("/oauth/token");
        assert_eq!(request.header("authorization", &basic).body(refresh).send().status, 200);
    }
}

#[test]
fn only_the_operators_list_leads_to_a_callers_entry() {
    let stage = Stage::new();
    stage.site.access("bank/balance", json!({"classification": "confidential"}));
    let entry = json!({"issuer": "corp", "clearance": "confidential", "scopes": [READ_SCOPE]});
    stage.site.policy(json!({"callers": {"desk": entry}}));
    let desk = json!({"client_id": "the-desk", "redirect_uris": [IDE_CALLBACK]});
    stage.broker(json!({"clients": {"desk": desk}, "allow_unlisted": true}));
    // A provider's claims about the client are about the gateway.
    stage.provider.state().id_patch = json!({"groups": ["Staff"], "client_id": "desk"});
    let gateway = stage.site.serve();
    assert_eq!(stage.holder(&stage.app("the-desk").sign_in("ana")).names(List::Tools), ["bank_balance"]);
    assert_dead_end(&stage.app("desk").ask(json!({})), "invalid_client");

    let pretender = stage.registered(json!({"client_name": "desk", "client_id": "the-desk"}));
    let tokens = pretender.sign_in("mallory");
    assert_eq!(stage.holder(&tokens).names(List::Tools), ["bank_transfer"]);
    let caller = stage.record(json!({"outcome": "signed_in", "subject": "mallory"}))["caller"].clone();
    stage.site.policy(json!({"callers": {caller.as_str().unwrap(): entry}}));
    gateway.await_log("reloaded");
    assert_eq!(stage.status(&tokens), 401);
}

#[test]
fn a_list_shuts_out_other_clients_and_their_tokens() {
    let (stage, gateway) = Stage::serving();
    let unlisted = stage.registered(json!({}));
    let tokens = unlisted.sign_in("ana");
    let uris = ["https://chat.invalid/back", IDE_CALLBACK];
    stage.broker(json!({"clients": {"chat": {"redirect_uris": uris}}}));
    gateway.await_log("reloaded");
    assert_eq!(stage.status(&tokens), 401);
    assert_error(&unlisted.refresh(&tokens), 401, "invalid_client");
    assert_dead_end(&unlisted.ask(json!({})), "invalid_client");

    // One that can only register is known by where its codes go, unless that is any program's address.
    assert_error(&stage.register(json!({})), 400, "invalid_client_metadata");
    let wider = json!({"redirect_uris": [uris[0], "https://other.invalid/back"]});
    assert_error(&stage.register(wider), 400, "invalid_client_metadata");
    let chat = stage.registered(json!({"redirect_uris": [uris[0]], "client_name": "Anything"}));
    assert_eq!(chat.id, "chat");
    assert_contains(&chat.ask(json!({})).body, "Listed by the gateway");
    let tokens = chat.sign_in("ana");
    stage.broker(json!({"clients": null}));
    eventually("its tokens to stop", || stage.status(&tokens) == 401);
}

#[test]
fn a_web_client_reads_the_token_endpoint_and_never_the_consent_page() {
    let (stage, origin) = (Stage::new(), "https://app.invalid");
    stage.site.configure(json!({"allowed_origins": [origin]}));
    let _gateway = stage.site.serve();
    let allowed = |path| {
        let request = Client::new(stage.port.address, None, MODERN).post(json!({})).method("OPTIONS");
        let reply = request.path(path).header("origin", origin).body("").send();
        reply.header("access-control-allow-origin").is_some()
    };
    assert_eq!(["/oauth/token", "/oauth/register", "/oauth/authorize"].map(allowed), [true, true, false]);
}

#[test]
fn a_registration_with_the_same_name_and_addresses_cannot_use_a_confidential_clients_tokens() {
    let (stage, _gateway) = Stage::serving();
    let confidential = || {
        let own = answer(&stage.register(json!({"token_endpoint_auth_method": "client_secret_post"})), 201);
        App {
            proof: json!({"client_secret": own["client_secret"]}),
            ..stage.app(own["client_id"].as_str().unwrap())
        }
    };
    let (app, twins) = (confidential(), [stage.registered(json!({})), confidential()]);
    let (tokens, told) = (app.sign_in("ana"), app.authorize("ana", json!({})));
    for twin in &twins {
        assert_error(&twin.refresh(&tokens), 400, "invalid_grant");
        assert_error(&twin.redeem(&told, json!({})), 400, "invalid_grant");
        for kind in ["access_token", "refresh_token"] {
            assert_error(&twin.post("revoke", json!({"token": tokens[kind]})), 400, "invalid_grant");
        }
    }
    answer(&app.refresh(&tokens), 200);
    assert_eq!(app.post("revoke", json!({"token": tokens["access_token"]})).status, 200);
    assert_eq!(stage.status(&tokens), 401);

    twins[0].sign_in("ben");
    let caller =
        |subject| stage.record(json!({"outcome": "signed_in", "subject": subject}))["caller"].clone();
    assert_eq!(caller("ana"), caller("ben"));
}
