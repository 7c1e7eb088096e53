//! Which tokens get in, and what a client without one is told.

use aws_lc_rs::hmac;

use super::{issuer::encode, *};

const METADATA: &str = "/.well-known/oauth-protected-resource";

#[test]
fn every_kind_of_public_key_verifies_its_own_algorithm() {
    let (site, bank, corp) = bank(&["balance"]);
    let keys = ["RS256", "PS256", "ES256", "ES384", "EdDSA"].map(|name| Key::new(name, name));
    let mut set = Key::set(&keys.each_ref());
    set["keys"].as_array_mut().unwrap().insert(0, json!({"kty": "of the future"}));
    site.write("corp.json", set.to_string());
    let gateway = site.serve();
    for key in &keys {
        for header in [json!({}), json!({"kid": null})] {
            let token = key.sign(header, &corp.claims(json!({"aud": ["other", AUDIENCE]})).to_string());
            holder(&gateway, &token).call("bank_balance", json!({})).ran();
        }
    }
    assert!(bank.received().iter().all(|message| !message.headers.contains_key("authorization")));
}

#[test]
fn every_bad_token_gets_the_same_refusal() {
    let (site, bank, corp) = bank(&["balance"]);
    let partner = Issuer::in_file(&site, "partner");
    let (stranger, narrow, sealing) =
        (Key::new("ES256", "first"), Key::new("PS256", "narrow"), Key::new("ES256", "sealing"));
    let keys = [
        corp.key.public(),
        patched(narrow.public(), json!({"alg": "RS256"})),
        patched(sealing.public(), json!({"use": "enc"})),
        json!({"kty": "oct", "kid": "shared", "k": encode("secret")}),
    ];
    site.write("corp.json", json!({"keys": keys}).to_string());
    site.configure(json!({"anonymous": "alice"}));
    let (good, claims) = (corp.token(json!({})), corp.claims(json!({})).to_string());
    let keyed = |id: &str, secret: &str| {
        let signed = corp.key.unsigned(json!({"alg": "HS256", "kid": id}), &claims);
        let tag = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, secret.as_bytes()), signed.as_bytes());
        format!("{signed}.{}", encode(tag))
    };
    let altered = corp.key.unsigned(json!({}), &corp.claims(json!({"sub": "ben"})).to_string());
    let tokens = [
        ("expired", corp.token(json!({"exp": now() - 1}))),
        ("no expiry", corp.token(json!({"exp": null}))),
        ("an expiry as text", corp.token(json!({"exp": "9999999999"}))),
        ("an expiry beyond any clock", corp.token(json!({"exp": 1e300}))),
        ("not yet valid", corp.token(json!({"nbf": now() + 600}))),
        ("another audience", corp.token(json!({"aud": [format!("{AUDIENCE}/")]}))),
        ("no audience", corp.token(json!({"aud": null}))),
        ("no issuer", corp.token(json!({"iss": null}))),
        ("a near issuer", corp.token(json!({"iss": format!("{}/", corp.url)}))),
        ("another issuer's key", partner.token(json!({"iss": corp.url}))),
        ("no subject", corp.token(json!({"sub": null}))),
        ("an unprintable subject", corp.token(json!({"sub": "ana\u{0}"}))),
        ("no caller", corp.token(json!({"client_id": ""}))),
        ("no tenant", corp.token(json!({"tenant": null}))),
        ("two tenants", corp.token(json!({"tenant": ["retail", "private"]}))),
        ("Cognito's ID token", corp.token(json!({"token_use": "id"}))),
        ("Keycloak's ID token", corp.token(json!({"typ": "ID"}))),
        ("an ID token by its header", corp.key.sign(json!({"typ": "id_token+jwt"}), &claims)),
        ("an ID token by its hash", corp.token(json!({"at_hash": "x"}))),
        (
            "an ID token by its nonce",
            corp.key.sign(json!({"typ": "JWT"}), &corp.claims(json!({"nonce": "x"})).to_string()),
        ),
        ("bound to a key", corp.token(json!({"cnf": {"jkt": "x"}}))),
        ("too long", corp.token(json!({"padding": "x".repeat(40_000)}))),
        ("a claim twice", corp.key.sign(json!({}), &claims.replacen('{', r#"{"sub":"ben","#, 1))),
        ("a critical extension", corp.key.sign(json!({"crit": ["b64"]}), &claims)),
        ("altered", format!("{altered}.{}", good.rsplit('.').next().unwrap())),
        ("unsigned", corp.key.unsigned(json!({"alg": "none"}), &claims) + "."),
        ("the public key as a secret", keyed("first", &corp.key.public().to_string())),
        ("a secret in the key set", keyed("shared", "secret")),
        ("a key of its own", stranger.sign(json!({"jwk": stranger.public()}), &claims)),
        ("not the key's algorithm", narrow.sign(json!({}), &claims)),
        ("a key for encryption", sealing.sign(json!({}), &claims)),
        ("no token at all", "a.b.c".to_owned()),
    ];
    let gateway = site.serve();
    let answer = |token: &str| holder(&gateway, token).call("bank_balance", json!({})).observed();
    answer(&good).ran();
    answer(&corp.token(json!({"nbf": now() + 20}))).ran();
    answer(&corp.token(json!({"typ": "Bearer", "nonce": "x"}))).ran();
    let refusal = answer("nothing");
    assert_eq!(refusal.status, 401);
    assert_contains(refusal.header("www-authenticate").unwrap(), "error=\"invalid_token\"");
    for (flaw, token) in &tokens {
        assert_eq!(answer(token), refusal, "{flaw}");
    }
    assert_eq!(bank.count("balance"), 3);

    let log = gateway.stop().text() + &json!(site.audit()).to_string();
    assert_contains(&log, "a token of `corp`: it has expired");
    assert_lacks(&log, tokens[0].1.rsplit('.').next().unwrap());
}

#[test]
fn the_challenge_leads_to_metadata_that_names_the_issuers() {
    let (site, _, corp) = bank(&["balance"]);
    let gateway = site.serve();
    let nobody = Client::new(gateway.address, None, MODERN);
    let challenge = || nobody.greet().header("www-authenticate").unwrap().to_owned();
    let get = |path: &str| nobody.post(json!({})).method("GET").path(path).body("").send();

    assert_eq!(challenge(), format!("Bearer resource_metadata=\"http://{}{METADATA}/mcp\"", gateway.address));
    let expected = json!({"resource": gateway.url(), "authorization_servers": [corp.url],
        "bearer_methods_supported": ["header"]});
    for path in ["", "/mcp", "/mcp/no/toolset"] {
        assert_eq!(*get(&format!("{METADATA}{path}")).response(), expected);
    }

    corp.trust(&site, "corp", json!({"advertised_scopes": ["mcp"]}));
    site.configure(json!({"public_url": "https://example.com/team/mcp"}));
    let moved = format!("Bearer resource_metadata=\"https://example.com{METADATA}/team/mcp\"");
    eventually("the new address", || challenge() == moved);
    let document = get(&format!("{METADATA}/team/mcp"));
    assert_eq!(document.response()["resource"], "https://example.com/team/mcp");
    assert_eq!(document.response()["scopes_supported"], json!(["mcp"]));

    site.configure(json!({"auth": null}));
    eventually("the plain challenge", || challenge() == "Bearer");
    assert_eq!(get(METADATA).status, 404);
}

#[test]
fn too_few_scopes_hide_a_tool_and_bring_no_challenge() {
    let (site, _, corp) = bank(&["balance", "transfer"]);
    let gateway = site.serve();
    let reader = holder(&gateway, &corp.token(json!({"scope": READ_SCOPE})));
    let [hidden, unknown] = ["bank_transfer", "bank_nothing"]
        .map(|name| reader.prepare_call(name, json!({})).id(1).send().observed());
    hidden.failed(200, -32602);
    assert_eq!(hidden, unknown);
}

#[test]
fn a_toolset_is_a_resource_of_its_own_whose_tokens_work_nowhere_else() {
    let (site, _bank, corp) = bank(&["balance"]);
    site.policy(json!({"toolsets": {"desk": {"tools": ["bank/*"]}, "other": {"tools": ["bank/*"]}}}));
    let gateway = site.serve();
    let nobody = Client::new(gateway.address, None, MODERN);
    for toolset in ["desk", "nothing"] {
        let path = format!("{METADATA}/mcp/{toolset}");
        let challenge = nobody.prepare("tools/list", json!({})).path(&format!("/mcp/{toolset}")).send();
        assert_contains(challenge.header("www-authenticate").unwrap(), &format!("{path}\""));
        let document = nobody.post(json!({})).method("GET").path(&path).body("").send();
        assert_eq!(document.response()["resource"], format!("{}/{toolset}", gateway.url()));
    }
    let token = corp.token(json!({"aud": format!("{AUDIENCE}/desk")}));
    assert_eq!(holder(&gateway, &token).at("/mcp/desk").names(List::Tools), ["bank_balance"]);
    for path in ["/mcp", "/mcp/other"] {
        assert_eq!(holder(&gateway, &token).at(path).request("tools/list", json!({})).status, 401);
    }
}

#[test]
fn clients_are_told_the_scopes_of_the_issuer_that_they_will_ask() {
    let (site, _bank, corp) = bank(&["balance"]);
    corp.trust(&site, "corp", json!({"advertised_scopes": ["mcp"]}));
    Issuer::in_file(&site, "partner").trust(
        &site,
        "partner",
        json!({"advertised_scopes": ["api://partner"]}),
    );
    let gateway = site.serve();
    let get =
        Client::new(gateway.address, None, MODERN).post(json!({})).method("GET").path(METADATA).body("");
    let document = get.send().response().clone();
    assert_eq!(document["authorization_servers"][0], corp.url);
    assert_eq!(document["scopes_supported"], json!(["mcp"]));
}

#[test]
fn a_token_with_no_aud_is_taken_only_by_the_claim_that_the_operator_names() {
    let (site, _bank, corp) = bank(&["balance"]);
    let without_aud = |client| {
        let claims = corp.claims(json!({"aud": null, "token_use": "access", "client_id": client}));
        corp.key.sign(json!({}), &claims.to_string())
    };
    corp.trust(&site, "corp", json!({"audience": "editor"}));
    let gateway = site.serve();
    assert_eq!(status(&gateway, &without_aud("editor")), 401);
    corp.trust(&site, "corp", json!({"audience": "editor", "claims": {"audience": "client_id"}}));
    eventually("the reload", || status(&gateway, &without_aud("editor")) == 200);
    assert_eq!(status(&gateway, &without_aud("another-app")), 401);
    assert_eq!(status(&gateway, &corp.token(json!({"token_use": "id"}))), 401);
}
