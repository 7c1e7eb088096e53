//! Each grant from start to finish, against the mock and against npm's `oidc-provider`.

use std::{env, path::Path, process::Command};

use super::{browser::IDE_CALLBACK, *};

/// An OpenID provider that knows the confidential client `gateway` and the public client `ide`.
pub trait Provider {
    fn start(gateway: &str, seconds: u64) -> Self;
    fn issuer(&self) -> String;
    /// Requests to the token endpoint whose grant type ends so.
    fn count(&self, grant_type: &str) -> usize;
}

macro_rules! with_both {
    ($($test:ident),+) => {
        mod mock {
            $(#[test] fn $test() { super::$test::<super::Authority>() })+
        }
        mod interop {
            $(#[test] #[ignore = "needs Node and oidc-provider"] fn $test() { super::$test::<super::Real>() })+
        }
    };
}

with_both!(client_credentials, private_key, token_exchange, shared_login, per_user, refresh);

fn client_credentials<P: Provider>() {
    let stage = Stage::<P>::new("client_credentials", LEGACY, 3600);
    stage.site.run(&["fetch"]).exits(0);
    let gateway = stage.site.serve();
    balance(&gateway.client("alice")).ran();
    let token = stage.sent("balance");
    let claims = claims(&token);
    assert_eq!(
        json!([claims["sub"], claims["aud"], claims["scope"]]),
        json!([CLIENT, stage.bank.url(), READ_SCOPE])
    );

    gateway.stop();
    balance(&stage.site.serve().client("bob")).ran();
    assert_eq!(stage.sent("balance"), token, "a restart finds the token in the store");
    assert_eq!(stage.server.count("client_credentials"), 2, "one for `fetch`, and one for all calls");
}

fn private_key<P: Provider>() {
    let stage = Stage::<P>::new("client_credentials", MODERN, 3600);
    stage.site.write("client.pem", KEY.serialize_pem());
    stage.oauth(json!({"client_id": "keyed", "client_secret": null, "private_key": "${file:client.pem}"}));
    balance(&stage.site.serve().client("alice")).ran();
    assert_eq!(claims(&stage.sent("balance"))["client_id"], "keyed");
}

fn token_exchange<P: Provider>() {
    let stage = Stage::<P>::new("token_exchange", MODERN, 3600);
    stage.site.tune("bank", json!({"share": "all"}));
    let gateway = stage.site.serve();
    let tokens = ["carol", "dave"].map(|user| (user, stage.token_of(user)));
    for (user, token) in [&tokens[0], &tokens[1], &tokens[0]] {
        balance(&Client::new(gateway.address, Some(token), MODERN)).ran();
        let claims = claims(&stage.sent("balance"));
        assert_eq!(json!([claims["sub"], claims["aud"]]), json!([user, stage.bank.url()]));
    }
    assert_eq!(stage.server.count("token-exchange"), 2);
    assert_eq!(
        balance(&gateway.client("alice")).refused("login_required"),
        json!({"code": "login_required"})
    );

    stage.site.run(&["fetch"]).exits(0).says("PINWALL_SUBJECT_TOKEN");
    assert_eq!(claims(&stage.sent("tools/list"))["sub"], CLIENT);
    stage.site.env("PINWALL_SUBJECT_TOKEN", &tokens[1].1);
    stage.site.run(&["fetch"]).exits(0);
    assert_eq!(claims(&stage.sent("tools/list"))["sub"], "dave");

    let heard: String =
        stage.bank.received().iter().map(|it| format!("{:?}{}", it.headers, it.raw)).collect();
    tokens.iter().for_each(|(_, token)| assert_lacks(&heard, token));
    assert_lacks(&heard, &api_key("alice"));
}

fn shared_login<P: Provider>() {
    let stage = Stage::<P>::new("shared_login", MODERN, 3600);
    stage.discover();
    stage.site.run(&["fetch"]).exits(2).says("run `pinwall login bank`");
    let gateway = stage.site.serve();
    let alice = gateway.client("alice");
    balance(&alice).refused("login_required");

    stage.login("treasurer", &[]).exits(0).says("pinwall fetch bank");
    stage.site.run(&["fetch"]).exits(0);
    eventually("the login to be used", || balance(&alice).succeeded());
    let claims = claims(&stage.sent("balance"));
    assert_eq!(
        json!([claims["sub"], claims["aud"], claims["scope"]]),
        json!(["treasurer", stage.bank.url(), READ_SCOPE])
    );

    stage.site.run(&["login", "bank", "--forget"]).exits(0);
    eventually("the login to be dropped", || balance(&alice).code() == Some("login_required"));
    stage.site.run(&["login", "bank", "--forget"]).exits(1);
}

fn per_user<P: Provider>() {
    let stage = Stage::<P>::new("per_user", MODERN, 3600);
    stage.site.tune("bank", json!({"share": "all"}));
    let _gateway = stage.site.serve();
    let (carol, dave) = (stage.person("carol"), stage.person("dave"));

    assert_eq!(Browser::of("dave").open(&link_for(&carol)).status, 403);
    stage.connect("carol", &carol);
    balance(&carol).ran();
    stage.connect("dave", &dave);
    for (user, person) in [("dave", &dave), ("carol", &carol)] {
        balance(person).ran();
        assert_eq!(claims(&stage.sent("balance"))["sub"], user);
    }
}

fn refresh<P: Provider>() {
    let stage = Stage::<P>::new("shared_login", LEGACY, 3);
    stage.discover();
    stage.login("treasurer", &[]).exits(0);
    let gateway = stage.site.serve();
    let (alice, mut tokens) = (gateway.client("alice"), std::collections::BTreeSet::new());
    eventually("two refreshes", || {
        balance(&alice).ran();
        tokens.insert(stage.sent("balance"));
        tokens.len() > 2
    });
    let sessions: std::collections::BTreeSet<_> =
        stage.bank.calls("balance").into_iter().map(|call| call.peer).collect();
    assert_eq!(sessions.len(), 1, "the session outlives its tokens");
}

static KEY: std::sync::LazyLock<rcgen::KeyPair> =
    std::sync::LazyLock::new(|| rcgen::KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap());

struct Real(Process);

impl Provider for Real {
    fn start(gateway: &str, seconds: u64) -> Self {
        use jsonwebtoken::{Algorithm, EncodingKey, jwk::Jwk};
        let key = Jwk::from_encoding_key(&EncodingKey::from_ec_der(&KEY.serialize_der()), Algorithm::ES256)
            .unwrap();
        let clients = json!([
            {
                "client_id": CLIENT, "client_secret": CLIENT_SECRET,
                "redirect_uris": [format!("{gateway}/connect/callback"), format!("{gateway}/connect/bank/callback")],
                "grant_types": ["authorization_code", "refresh_token", "client_credentials", "urn:ietf:params:oauth:grant-type:token-exchange"],
            },
            {
                "client_id": "keyed", "token_endpoint_auth_method": "private_key_jwt", "jwks": {"keys": [key]},
                "grant_types": ["client_credentials"], "redirect_uris": [], "response_types": [],
            },
            {"client_id": "ide", "token_endpoint_auth_method": "none", "redirect_uris": [IDE_CALLBACK]},
        ]);
        let folder = env::var_os("PINWALL_INTEROP_DIR").expect("run these tests with .ci/steps/interop");
        let mut node = Command::new("node");
        node.arg(Path::new(&folder).join("provider.mjs")).args([clients.to_string(), seconds.to_string()]);
        let provider = Process::spawn(&mut node);
        eventually("the provider to listen", || provider.stdout().contains('\n'));
        Self(provider)
    }

    fn issuer(&self) -> String {
        self.0.stdout().lines().next().unwrap().to_owned()
    }

    fn count(&self, grant_type: &str) -> usize {
        self.0.stdout().lines().filter(|line| line.ends_with(grant_type)).count()
    }
}
