//! The manual's recipes, with tokens of the shape that each provider documents.

use super::*;

/// The `[auth]` of a provider's recipe, as the manual has it.
fn recipe(provider: &str) -> Value {
    let page = include_str!("../../docs/providers.md");
    let section = page.split_once(&format!("\n## {provider}\n")).unwrap().1;
    let block = section.split("```").nth(1).unwrap().strip_prefix("toml").unwrap();
    toml_edit::de::from_str::<Value>(block).unwrap()["auth"].take()
}

fn stage(auth: Value) -> Stage {
    let stage = Stage::new();
    let members = ["Support", "/Support", "0b6f3c1e", "example.com"];
    stage.site.policy(json!({"groups": {"staff": {"members": members, "scopes": [READ_SCOPE]}}}));
    stage.site.env("SIGN_IN_SECRET", CLIENT_SECRET);
    stage.site.configure(json!({"auth": {"jwt": null}}));
    stage.site.configure(json!({"auth": auth}));
    stage
}

#[track_caller]
fn assert_is_ana(stage: &Stage, tokens: &Value) {
    assert_eq!(stage.holder(tokens).names(List::Tools), ["bank_balance"]);
    stage.record(json!({"event": "list", "subject": "ana", "tenant": "retail", "groups": ["staff"]}));
}

#[test]
fn each_recipe_signs_a_person_in_with_their_groups() {
    let shapes = json!({
        "Microsoft Entra ID": {"sub": "pairwise", "oid": "ana", "tid": "DIRECTORY_ID", "groups": ["0b6f3c1e"]},
        "Okta": {"groups": ["Everyone", "Support"]},
        "Auth0": {"org_id": "org_RETAIL", "https://example.com/roles": ["Support"]},
        "Keycloak": {"typ": "ID", "groups": ["/Support"]},
        "Google": {"hd": "example.com", "email": "ana@example.com"},
        "Amazon Cognito": {"token_use": "id", "cognito:groups": ["Support"]},
    });
    for (provider, claims) in shapes.as_object().unwrap() {
        let stage = stage(recipe(provider));
        let mock = json!({"issuer": stage.provider.issuer(), "sign_in": {"client_id": CLIENT}});
        stage.site.configure(json!({"auth": {"jwt": {"corp": mock}}}));
        stage.provider.state().id_patch = claims.clone();
        let _gateway = stage.site.serve();
        let app = stage.registered(json!({}));
        assert_is_ana(&stage, &app.sign_in("ana"));
        if provider == "Google" {
            stage.provider.state().id_patch = json!({"email": "ana@example.com"});
            assert_eq!(app.authorize("personal", json!({}))["error"], "access_denied");
        }
    }
}

#[test]
fn without_the_broker_each_recipe_takes_its_providers_access_tokens() {
    let api = "https://mcp.example.com/mcp";
    let key = Key::new("RS256", "first");
    for (provider, additions, claims) in [
        (
            "Microsoft Entra ID",
            json!({"audience": "APPLICATION_ID"}),
            json!({"aud": "APPLICATION_ID", "azp": "desk", "oid": "ana", "sub": "pairwise", "tid": "DIRECTORY_ID",
                "scp": WRITE_SCOPE, "groups": ["0b6f3c1e"]}),
        ),
        (
            "Okta",
            json!({"audience": api, "claims": {"caller": "cid", "subject": ["uid", "sub"]}}),
            json!({"aud": api, "cid": "desk", "uid": "ana", "sub": "ana@example.com", "scp": ["mcp"], "groups": ["Support"]}),
        ),
        (
            "Auth0",
            json!({"audience": api, "tenant": "retail"}),
            json!({"aud": [api], "azp": "desk", "sub": "ana", "https://example.com/roles": ["Support"]}),
        ),
        (
            "Keycloak",
            json!({"audience": api}),
            json!({"aud": api, "typ": "Bearer", "azp": "desk", "sub": "ana", "groups": ["/Support"]}),
        ),
        (
            "Amazon Cognito",
            json!({"audience": "desk", "claims": {"audience": ["aud", "client_id"]}}),
            json!({"token_use": "access", "client_id": "desk", "sub": "ana", "cognito:groups": ["Support"]}),
        ),
    ] {
        let corp =
            patched(patched(recipe(provider)["jwt"]["corp"].take(), additions), json!({"jwks": "keys.json"}));
        let claims = patched(claims, json!({"iss": corp["issuer"], "exp": now() + 600}));
        let stage = stage(json!({"jwt": {"corp": corp}, "broker": null}));
        stage.site.write("keys.json", Key::set(&[&key]).to_string());
        let _gateway = stage.site.serve();
        assert_is_ana(&stage, &json!({"access_token": key.sign(json!({}), &claims.to_string())}));
    }
}
