//! Who a broker's token is from, and how that follows the provider.

use super::*;

#[test]
fn a_refresh_takes_on_changed_groups_and_ends_a_leavers_grant() {
    let (stage, _gateway) = Stage::serving();
    let app = stage.registered(json!({}));
    let tokens = app.sign_in("ana");
    assert_eq!(stage.holder(&tokens).names(List::Tools), ["bank_balance", "bank_transfer"]);
    stage.provider.state().id_patch = json!({"groups": ["Alumni"]});
    let tokens = answer(&app.refresh(&tokens), 200);
    assert_eq!(stage.holder(&tokens).names(List::Tools), [""; 0]);
    stage.record(json!({"event": "sign_in", "outcome": "refreshed", "subject": "ana"}));

    stage.provider.state().grants.clear();
    assert_error(&app.refresh(&tokens), 400, "invalid_grant");
    assert_eq!(stage.status(&tokens), 401);

    let tokens = app.sign_in("ana");
    stage.provider.state().id_patch = json!({"sub": "ben"});
    assert_error(&app.refresh(&tokens), 400, "invalid_grant");
}

#[test]
fn a_providers_outage_gives_no_token_and_ends_no_grant() {
    let stage = Stage::new();
    stage.provider.state().metadata_patch =
        json!({"userinfo_endpoint": format!("{}/userinfo", stage.provider.issuer())});
    stage.provider.state().id_patch = json!({});
    let describe = |status, claims| stage.provider.state().user_info = (status, claims);
    describe(200, json!({"sub": "ana", "groups": ["Staff"]}));
    let _gateway = stage.site.serve();
    let app = stage.registered(json!({}));
    let tokens = app.sign_in("ana");

    stage.provider.state().fault = Some(("503 Busy".into(), json!({})));
    assert_error(&app.refresh(&tokens), 503, "temporarily_unavailable");
    stage.provider.state().fault = None;
    // By now the provider has replaced its refresh token.
    describe(500, json!({}));
    assert_error(&app.refresh(&tokens), 503, "temporarily_unavailable");
    describe(200, json!({"sub": "ana", "groups": ["Staff"]}));
    let tokens = answer(&app.refresh(&tokens), 200);
    assert_eq!(stage.holder(&tokens).names(List::Tools).len(), 2);

    describe(200, json!({"sub": "ben", "groups": ["Staff"]}));
    assert_eq!(app.authorize("ana", json!({}))["error"], "access_denied");
}

#[test]
fn a_provider_that_cannot_be_asked_again_gives_no_lasting_grant() {
    let stage = Stage::new();
    stage.provider.state().metadata_patch =
        json!({"userinfo_endpoint": format!("{}/userinfo", stage.provider.issuer())});
    stage.provider.state().user_info = (200, json!({"sub": "ana"}));
    let gateway = stage.site.serve();
    let app = stage.registered(json!({}));
    let tokens = app.sign_in("ana");
    stage.provider.state().tokens_patch = json!({"id_token": null});
    assert_error(&app.refresh(&tokens), 400, "invalid_grant");

    stage.provider.state().tokens_patch = json!({"refresh_token": null});
    assert_eq!(app.sign_in("ana")["refresh_token"], Value::Null);
    gateway.await_log("the provider gave no refresh token");
}

#[test]
fn the_principal_is_the_one_that_the_providers_own_token_gives() {
    let stage = Stage::new();
    let key = Key::new("ES256", "first");
    stage.site.write("corp.json", Key::set(&[&key]).to_string());
    let corp = json!({"audience": "api", "jwks": "corp.json", "claims": {"subject": "oid"}});
    stage.site.configure(json!({"auth": {"jwt": {"corp": corp}}}));
    stage.broker(json!({"clients": {"editor": {"redirect_uris": [IDE_CALLBACK]}}}));
    let claims = json!({"oid": "0b6f", "groups": ["Staff"], "email": "ana@example.com"});
    stage.provider.state().id_patch = claims.clone();
    let gateway = stage.site.serve();

    let own =
        json!({"iss": stage.provider.issuer(), "aud": "api", "exp": now() + 600, "client_id": "editor"});
    let own = json!({"access_token": key.sign(json!({}), &patched(own, claims).to_string())});
    stage.holder(&own).call_keyed("bank_transfer", json!({"amount": 5}), "once").ran();
    let brokered = stage.app("editor").sign_in("pairwise");
    stage.holder(&brokered).call_keyed("bank_transfer", json!({"amount": 5}), "once").replayed();
    gateway.stop();
    let calls = stage.site.audit().into_iter().filter(|record| record["event"] == "call");
    let who = |record: Value| {
        json!(["caller", "issuer", "tenant", "subject", "person", "groups"].map(|it| &record[it]))
    };
    let expected = json!(["editor", "corp", "retail", "0b6f", "ana@example.com", ["staff"]]);
    assert_eq!(Vec::from_iter(calls.map(who)), [expected.clone(), expected]);
}

#[test]
fn someone_whose_token_would_be_refused_gets_no_code() {
    let (stage, gateway) = Stage::serving();
    let app = stage.registered(json!({}));
    let many = Vec::from_iter((0..1000).map(|number| format!("{number:036}")));
    for (claims, why) in [
        (json!({"tenant": "private"}), "its tenant is not one"),
        (json!({"_claim_names": {"groups": "src1"}}), "its groups were left out"),
        (json!({"groups": many}), "a token of over"),
    ] {
        stage.provider.state().id_patch = claims;
        assert_eq!(app.authorize("ana", json!({}))["error"], "access_denied");
        gateway.await_log(why);
    }
    stage.record(json!({"event": "sign_in", "outcome": "refused", "subject": "ana"}));
}

#[test]
fn an_operator_signs_out_a_person_or_a_client() {
    let stage = Stage::new();
    stage.broker(json!({"clients": {"editor": {"redirect_uris": [IDE_CALLBACK]}}, "allow_unlisted": true}));
    let _gateway = stage.site.serve();
    let (editor, other) = (stage.app("editor"), stage.registered(json!({})));
    let ana = other.sign_in("ana");
    stage.provider.state().id_patch = json!({});
    let (ben, carl) = (editor.sign_in("ben"), other.sign_in("carl"));

    stage.site.run(&["sign-out", "--person", "nobody"]).exits(1).says("no grant under that name");
    stage
        .site
        .run(&["sign-out", "--person", "ana@EXAMPLE.com", "--by", "olga", "--reason", "laptop lost"])
        .exits(0);
    eventually("ana's token to stop", || stage.status(&ana) == 401);
    assert_eq!(stage.status(&ben), 200);
    stage.site.run(&["sign-out", "--caller", "editor"]).exits(0);
    eventually("ben's token to stop", || stage.status(&ben) == 401);
    assert_eq!(stage.status(&carl), 200);
    stage
        .record(json!({"outcome": "revoked", "subject": "ana", "approver": "olga", "reason": "laptop lost"}));
}

#[test]
fn a_persons_login_at_a_vendor_outlives_a_new_registration() {
    let stage = Stage::new();
    let oauth = json!({"grant": "per_user", "issuer": stage.provider.issuer(), "scopes": [READ_SCOPE],
        "client_id": CLIENT, "client_secret": "${CLIENT_SECRET}"});
    stage.site.tune("bank", json!({"oauth": oauth}));
    let _gateway = stage.site.serve();
    let call = |app: App, user| stage.holder(&app.sign_in(user)).call("bank_balance", json!({}));
    let link = call(stage.registered(json!({})), "ana").refused("login_required")["url"].clone();
    assert_eq!(Browser::of("ben").open(link.as_str().unwrap()).status, 403);
    let mut browser = Browser::of("ana");
    let vendor = browser.open(link.as_str().unwrap()).link();
    assert_contains(&browser.open(&vendor).body, "is connected");

    call(stage.registered(json!({"redirect_uris": ["http://127.0.0.1:50123/ide"]})), "ana").ran();
    call(stage.registered(json!({})), "ben").refused("login_required");
}

#[test]
fn an_exchange_shows_the_provider_its_own_token_and_never_the_brokers() {
    let stage = Stage::new();
    let oauth = json!({"grant": "token_exchange", "issuer": stage.provider.issuer(), "caller_issuer": "corp",
        "client_id": CLIENT, "client_secret": "${CLIENT_SECRET}"});
    stage.site.tune("bank", json!({"oauth": oauth}));
    stage.provider.state().seconds = 120;
    let _gateway = stage.site.serve();
    let tokens = stage.registered(json!({})).sign_in("ana");
    assert!(tokens["expires_in"].as_u64() < Some(120), "{tokens}");
    stage.holder(&tokens).call("bank_balance", json!({})).ran();
    let state = stage.provider.state();
    let shown = Vec::from_iter(state.requests.iter().filter_map(|request| request.get("subject_token")));
    assert!(matches!(&shown[..], [token] if token.starts_with("eyJ")), "{shown:?}");
}

#[test]
fn a_suspended_person_gets_no_call_and_no_new_token() {
    let (stage, _gateway) = Stage::serving();
    let app = stage.registered(json!({}));
    let (anas, bens) = (app.sign_in("ana"), app.sign_in("ben"));
    stage.site.run(&["suspend", "--person", "ana"]).exits(0);
    eventually("the suspension", || stage.status(&anas) == 401);
    assert_error(&app.refresh(&anas), 400, "invalid_grant");
    assert_eq!(app.authorize("ana", json!({}))["error"], "access_denied");
    assert_eq!(stage.status(&bens), 200);
}

#[test]
fn a_suspension_revokes_grants_that_would_otherwise_outlast_it() {
    let (stage, _gateway) = Stage::serving();
    let app = stage.registered(json!({}));
    let lost_laptop = app.sign_in("ana");
    for command in ["suspend", "resume"] {
        stage.site.run(&[command, "--person", "ana@example.com"]).exits(0);
    }
    assert_error(&app.refresh(&lost_laptop), 400, "invalid_grant");
    eventually("its token to stop", || stage.status(&lost_laptop) == 401);
    eventually("a new sign-in", || app.authorize("ana", json!({}))["code"].is_string());
}

#[test]
fn groups_that_user_info_withholds_do_not_pass_for_none_where_a_group_takes_rights_away() {
    let stage = Stage::new();
    stage.provider.state().metadata_patch =
        json!({"userinfo_endpoint": format!("{}/userinfo", stage.provider.issuer())});
    stage.provider.state().id_patch = json!({});
    let gateway = stage.site.serve();
    let app = stage.registered(json!({}));
    let unknown = app.sign_in("ana");
    assert_eq!(stage.status(&unknown), 200);

    let guests = json!({"issuer": "corp", "members": ["Guests"], "clearance": "public"});
    stage.site.policy(json!({"groups": {"guests": guests}}));
    gateway.await_log("reloaded");
    assert_eq!(stage.status(&unknown), 401);
    assert_eq!(app.authorize("ana", json!({}))["error"], "access_denied");
    gateway.await_log("some groups take rights away");

    // A provider that answers, and names no group, has said that there is none.
    stage.provider.state().user_info = (200, json!({"sub": "ana"}));
    assert_eq!(stage.status(&app.sign_in("ana")), 200);
    stage.provider.state().user_info = (200, json!({"sub": "ana", "groups": ["Guests"]}));
    let guest = app.sign_in("ana");
    stage.provider.state().user_info = (401, json!({}));
    assert_error(&app.refresh(&guest), 400, "invalid_grant");

    stage.provider.state().id_patch = json!({"groups": ["Guests"]});
    assert_eq!(stage.status(&app.sign_in("ana")), 200);
}

#[test]
fn a_provider_that_does_not_take_the_gateways_secret_ends_no_grant() {
    let (stage, _gateway) = Stage::serving();
    let app = stage.registered(json!({}));
    let tokens = app.sign_in("ana");
    let refuse = |error| stage.provider.state().fault = Some(("401 No".into(), json!({"error": error})));
    refuse("access_denied");
    assert_error(&app.refresh(&tokens), 503, "temporarily_unavailable");
    stage.provider.state().fault = None;
    let tokens = answer(&app.refresh(&tokens), 200);
    refuse("invalid_grant");
    assert_error(&app.refresh(&tokens), 400, "invalid_grant");
}
