//! Clients whose id is the address of a metadata document.

use super::*;
use crate::identity::issuer::Provider as Server;

/// A client's own site, over HTTPS on loopback.
pub(super) struct Host {
    pub server: Server,
    tls: Terminator,
}

impl Host {
    pub fn trusted_by(site: &Site) -> Self {
        let (server, _) = Server::start();
        site.env("SSL_CERT_FILE", &site.write("authority.pem", certificate_pem()));
        Self { tls: Terminator::before(server.url["http://".len()..].parse().unwrap()), server }
    }

    pub fn url(&self, path: &str) -> String {
        format!("https://{}{path}", self.tls.address)
    }

    /// Returns the client's id.
    pub fn publish(&self, path: &str, patch: Value) -> String {
        let usual =
            json!({"client_id": self.url(path), "client_name": "Editor", "redirect_uris": [IDE_CALLBACK]});
        self.server.serve(path, patched(usual, patch));
        self.url(path)
    }
}

#[test]
fn a_client_signs_in_by_its_document_which_is_fetched_once_and_not_needed_to_refresh() {
    let stage = Stage::new();
    let host = Host::trusted_by(&stage.site);
    let gateway = stage.site.serve();
    let app = stage.app(&host.publish("/client.json", json!({})));
    assert_contains(&app.ask(json!({})).body, &format!(">{}<", host.tls.address));
    assert_dead_end(&app.ask(json!({"redirect_uri": "https://other.invalid/"})), "invalid_request");
    let tokens = app.sign_in("ana");
    stage.record(json!({"outcome": "signed_in", "caller": app.id}));

    gateway.stop();
    let _gateway = stage.site.serve();
    assert_error(
        &stage.app(&host.publish("/client2.json", json!({}))).refresh(&tokens),
        400,
        "invalid_grant",
    );
    assert_eq!(stage.status(&answer(&app.refresh(&tokens), 200)), 200);
    assert_eq!(host.server.count("/client"), 1);
}

#[test]
fn a_document_that_breaks_a_rule_is_refused_and_not_remembered() {
    let stage = Stage::new();
    let host = Host::trusted_by(&stage.site);
    let _gateway = stage.site.serve();
    for patch in [
        json!({"client_id": "https://famous.invalid/client.json"}),
        json!({"token_endpoint_auth_method": "client_secret_basic"}),
        json!({"token_endpoint_auth_method": "private_key_jwt"}),
        json!({"client_secret": "shared"}),
        json!({"padding": "x".repeat(20_000)}),
        json!({"client_name": null}),
        json!([]),
    ] {
        assert_dead_end(&stage.app(&host.publish("/client.json", patch)).ask(json!({})), "invalid_client");
    }
    for path in ["/", "/a/../odd.json", "/odd.json#part", "/missing.json"] {
        assert_dead_end(&stage.app(&host.url(path)).ask(json!({})), "invalid_client");
    }
    assert_eq!(host.server.count("/odd"), 0);
    let unsafe_uri = json!({"redirect_uris": ["javascript:alert(1)"]});
    let app = stage.app(&host.publish("/script.json", unsafe_uri));
    assert_dead_end(&app.ask(json!({"redirect_uri": "javascript:alert(1)"})), "invalid_request");
    assert_eq!(stage.app(&host.publish("/client.json", json!({}))).ask(json!({})).status, 200);
}

#[test]
fn a_stranger_cannot_steer_a_fetch_into_the_gateways_network_but_an_operator_can_list_one_there() {
    let stage = Stage::new();
    let host = Host::trusted_by(&stage.site);
    let [stranger, listed] = ["/stranger.json", "/listed.json"].map(|path| host.publish(path, json!({})));
    stage.site.configure(json!({"public_url": "https://gateway.invalid/mcp"}));
    stage.broker(json!({"clients": {"desk": {"client_id": listed}}, "allow_unlisted": true}));
    let _gateway = stage.site.serve();
    let page = stage.app(&stranger).ask(json!({}));
    assert_dead_end(&page, "invalid_client");
    assert_lacks(&page.body, "internal");
    assert_eq!(host.server.count("/stranger"), 0);
    let page = stage.app(&listed).ask(json!({}));
    assert_contains(&page.body, "<bdi>desk</bdi>");
    assert!(page.headers["set-cookie"].starts_with("__Host-"));
    stage.site.run(&["doctor"]).says("its document calls it `Editor`");
}

#[test]
fn strangers_cause_a_bounded_number_of_fetches_and_none_for_a_client_that_is_not_allowed() {
    let stage = Stage::new();
    let host = Host::trusted_by(&stage.site);
    let listed = host.publish("/listed.json", json!({}));
    stage.broker(json!({"clients": {"desk": {"client_id": listed}}}));
    let gateway = stage.site.serve();
    let ask = |number: usize| stage.app(&host.url(&format!("/missing-{number}"))).ask(json!({})).status;
    assert_eq!((ask(0), host.server.count("/missing")), (400, 0));

    stage.broker(json!({"allow_unlisted": true}));
    gateway.await_log("reloaded");
    assert!((0..400).any(|number| ask(number) == 503));
    assert_eq!(stage.app(&listed).ask(json!({})).status, 200);
}

#[test]
fn a_client_whose_document_has_keys_must_sign_with_one() {
    let stage = Stage::new();
    let (host, key) = (Host::trusted_by(&stage.site), Key::new("ES256", "own"));
    host.server.serve("/jwks", Key::set(&[&key]));
    let _gateway = stage.site.serve();
    for (path, keys) in
        [("/a", json!({"jwks_uri": host.url("/jwks")})), ("/b", json!({"jwks": Key::set(&[&key])}))]
    {
        let app = stage.app(
            &host.publish(path, patched(json!({"token_endpoint_auth_method": "private_key_jwt"}), keys)),
        );
        let proof = |key: &Key, patch| {
            let claims = patched(
                json!({"iss": app.id, "sub": app.id, "aud": stage.origin, "exp": now() + 300}),
                patch,
            );
            json!({"client_assertion_type": "urn:ietf:params:oauth:client-assertion-type:jwt-bearer",
                "client_assertion": key.sign(json!({}), &claims.to_string())})
        };
        let told = app.authorize("ana", json!({}));
        for wrong in [
            json!({}),
            proof(&Key::new("ES256", "own"), json!({})),
            proof(&key, json!({"aud": "https://other.invalid"})),
            proof(&key, json!({"iss": "other"})),
            proof(&key, json!({"exp": 1})),
            proof(&key, json!({"exp": now() + 600})),
        ] {
            assert_error(&app.redeem(&told, wrong), 401, "invalid_client");
        }
        let tokens = answer(&app.redeem(&told, proof(&key, json!({}))), 200);
        assert_error(&app.refresh(&tokens), 401, "invalid_client");
        answer(&App { proof: proof(&key, json!({})), ..app.clone() }.refresh(&tokens), 200);
    }
}

#[test]
fn with_metadata_documents_off_none_is_offered_and_only_a_listed_one_is_fetched() {
    let stage = Stage::new();
    let host = Host::trusted_by(&stage.site);
    let [unlisted, listed] = ["/unlisted.json", "/listed.json"].map(|path| host.publish(path, json!({})));
    let clients = json!({"desk": {"client_id": listed}});
    stage.broker(json!({"metadata_documents": false, "clients": clients, "allow_unlisted": true}));
    let _gateway = stage.site.serve();
    let metadata =
        Browser::of("ana").get(&format!("{}/.well-known/oauth-authorization-server", stage.origin));
    assert_eq!(answer(&metadata, 200)["client_id_metadata_document_supported"], false);
    assert_dead_end(&stage.app(&unlisted).ask(json!({})), "invalid_client");
    assert_eq!(host.server.count("/unlisted"), 0);
    for app in [stage.app(&listed), stage.registered(json!({}))] {
        assert_eq!(stage.status(&app.sign_in("ana")), 200);
    }
}
