//! Enterprise-managed authorization: identity assertion grants (ID-JAG).

use super::*;

const KIND: &str = "oauth-id-jag+jwt";

struct Enterprise {
    stage: Stage,
    key: Key,
    app: App,
    gateway: Gateway,
}

impl Enterprise {
    fn new() -> Self {
        let (stage, key) = (Stage::new(), Key::new("ES256", "first"));
        stage.site.write("corp.json", Key::set(&[&key]).to_string());
        stage
            .site
            .configure(json!({"auth": {"jwt": {"corp": {"jwks": "corp.json", "audience": stage.origin}}}}));
        stage.broker(
            json!({"clients": {"chat": {"client_secret": "the-secret"}, "other": {"client_secret": "x"}}}),
        );
        let app = App { proof: json!({"client_secret": "the-secret"}), ..stage.app("chat") };
        Self { gateway: stage.site.serve(), stage, key, app }
    }

    fn claims(&self, patch: Value) -> String {
        let usual = json!({"iss": self.stage.provider.issuer(), "sub": "ana", "aud": self.stage.origin, "client_id": "chat",
            "jti": fastrand::u64(..).to_string(), "iat": now(), "exp": now() + 300, "scope": READ_SCOPE});
        patched(usual, patch).to_string()
    }

    fn assertion(&self, patch: Value) -> String {
        self.key.sign(json!({"typ": KIND}), &self.claims(patch))
    }
}

fn trade(app: &App, assertion: &str, patch: Value) -> Page {
    let usual = json!({"grant_type": "urn:ietf:params:oauth:grant-type:jwt-bearer", "assertion": assertion});
    app.post("token", patched(usual, patch))
}

#[test]
fn an_assertion_gives_one_token_with_the_providers_scopes_and_no_refresh() {
    let enterprise = Enterprise::new();
    let (Enterprise { stage, app, .. }, assertion) = (&enterprise, enterprise.assertion(json!({})));
    let second = stage.replica();
    assert_eq!(stage.status(&json!({"access_token": assertion})), 401);
    let tokens = answer(&trade(app, &assertion, json!({"scope": WRITE_SCOPE})), 200);
    assert_eq!(tokens["refresh_token"], Value::Null);
    assert_eq!(stage.holder(&tokens).names(List::Tools), ["bank_balance"]);
    assert_error(&trade(&app.at(&second), &assertion, json!({})), 400, "invalid_grant");
    stage.record(json!({"outcome": "signed_in", "caller": "chat", "subject": "ana"}));

    stage.site.run(&["sign-out", "--person", "ana"]).exits(0);
    eventually("the revocation", || stage.status(&tokens) == 401);
    assert_error(&trade(app, &assertion, json!({})), 400, "invalid_grant");
}

#[test]
fn an_assertion_must_be_the_providers_for_this_broker_and_this_client() {
    let enterprise = Enterprise::new();
    let Enterprise { stage, app, key, .. } = &enterprise;
    let patches = [
        json!({"iss": "https://other.invalid"}),
        json!({"aud": format!("{}/mcp", stage.origin)}),
        json!({"aud": [stage.origin, "https://other.invalid"]}),
        json!({"client_id": "other"}),
        json!({"exp": now() - 1}),
        json!({"exp": now() + 86_400}),
        json!({"jti": null}),
        json!({"iat": null}),
        json!({"iat": now() + 86_400}),
        json!({"scope": [READ_SCOPE]}),
        json!({"sub": null}),
        json!({"cnf": {"jkt": "x"}}),
        json!({"tenant": "private"}),
    ];
    let claims = enterprise.claims(json!({}));
    let misfits = [
        key.sign(json!({"typ": "JWT"}), &claims),
        Key::new("ES256", "first").sign(json!({"typ": KIND}), &claims),
    ];
    for assertion in patches.map(|patch| enterprise.assertion(patch)).iter().chain(&misfits) {
        assert_error(&trade(app, assertion, json!({})), 400, "invalid_grant");
    }
    let assertion = enterprise.assertion(json!({}));
    assert_error(&trade(&stage.app("chat"), &assertion, json!({})), 401, "invalid_client");
    answer(&trade(app, &assertion, json!({})), 200);
}

#[test]
fn an_assertions_resource_bounds_its_token() {
    let enterprise = Enterprise::new();
    let Enterprise { stage, app, .. } = &enterprise;
    let resource = |path: &str| json!({"resource": format!("{}{path}", stage.origin)});
    let foreign = enterprise.assertion(json!({"resource": "https://other.invalid/mcp"}));
    assert_error(&trade(app, &foreign, json!({})), 400, "invalid_target");
    let assertion = enterprise.assertion(resource("/mcp/desk"));
    assert_error(&trade(app, &assertion, resource("/mcp")), 400, "invalid_target");
    let tokens = answer(&trade(app, &assertion, json!({})), 200);
    assert_eq!((stage.status(&tokens), status(&stage.holder(&tokens).at("/mcp/desk"))), (401, 200));
}

#[test]
fn an_assertion_that_is_silent_on_groups_does_not_escape_one_that_takes_rights_away() {
    let enterprise = Enterprise::new();
    let Enterprise { stage, app, gateway, .. } = &enterprise;
    let narrow = json!({"bank/balance": {"properties": {"account": {"const": "demo"}}}});
    for (reloads, bound) in [json!({"clearance": "public"}), json!({"narrow": narrow})].iter().enumerate() {
        let guests = json!({"issuer": "corp", "members": ["Guests"], "clearance": bound["clearance"], "narrow": bound["narrow"]});
        stage.site.policy(json!({"groups": {"guests": guests}}));
        eventually("the reload", || gateway.log().matches("reloaded").count() > reloads);
        assert_error(&trade(app, &enterprise.assertion(json!({})), json!({})), 400, "invalid_grant");
    }
    let tokens = answer(&trade(app, &enterprise.assertion(json!({"groups": ["Staff"]})), json!({})), 200);
    assert_eq!(stage.status(&tokens), 200);
}

#[test]
fn an_assertions_scope_bounds_what_its_groups_grant() {
    let enterprise = Enterprise::new();
    let Enterprise { stage, app, .. } = &enterprise;
    for (scope, tools) in [
        (json!(READ_SCOPE), &["bank_balance"][..]),
        (json!(""), &[][..]),
        (Value::Null, &["bank_balance", "bank_transfer"][..]),
    ] {
        let assertion = enterprise.assertion(json!({"groups": ["Staff"], "scope": scope}));
        let tokens = answer(&trade(app, &assertion, json!({})), 200);
        assert_eq!(stage.holder(&tokens).names(List::Tools), tools);
        assert_eq!(tokens["scope"], scope);
    }
}

#[test]
fn an_assertion_for_a_suspended_person_is_spent_and_recorded_once() {
    let enterprise = Enterprise::new();
    let Enterprise { stage, app, .. } = &enterprise;
    let status = |assertion: &str| trade(app, assertion, json!({})).status;
    stage.site.run(&["suspend", "--person", "ana"]).exits(0);
    eventually("the suspension", || status(&enterprise.assertion(json!({}))) == 400);
    let assertion = enterprise.assertion(json!({}));
    assert_eq!([(); 5].map(|()| status(&assertion)), [400; 5]);
    answer(&trade(app, &enterprise.assertion(json!({"sub": "ben"})), json!({})), 200);
    stage.record(json!({"outcome": "signed_in", "subject": "ben"}));
    assert_eq!(stage.site.audit().iter().filter(|record| record["outcome"] == "refused").count(), 2);

    stage.site.run(&["resume", "--person", "ana"]).exits(0);
    eventually("the resumption", || status(&enterprise.assertion(json!({}))) == 200);
    assert_eq!(status(&assertion), 400);
}

#[test]
fn a_client_with_no_secret_and_no_address_can_trade_assertions() {
    let enterprise = Enterprise::new();
    let Enterprise { stage, gateway, .. } = &enterprise;
    stage.broker(json!({"clients": {"chat": {"client_secret": null}}}));
    stage.site.run(&["check"]).says("`redirect_uris = []`");
    stage.broker(json!({"clients": {"chat": {"redirect_uris": []}}}));
    gateway.await_log("reloaded");
    answer(&trade(&stage.app("chat"), &enterprise.assertion(json!({})), json!({})), 200);
}
