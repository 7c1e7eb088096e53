//! The sign-in broker, between a scripted client and a mock provider.

mod assertions;
mod authorize;
mod clients;
mod documents;
mod floods;
mod people;
mod recipes;
mod settings;
mod tokens;

use aws_lc_rs::digest::{SHA256, digest};
use url::form_urlencoded;

use crate::{
    credentials::{Authority, Browser, CLIENT, CLIENT_SECRET, IDE_CALLBACK, Page, Provider, fields},
    identity::issuer::{Key, encode, now},
    support::*,
};

const VERIFIER: &str = "a-verifier-of-the-length-that-pkce-asks-for-0123";

/// `bank` behind a broker. The provider puts everyone in the group `staff`, which may use all of it.
struct Stage {
    site: Site,
    bank: Mock,
    provider: Authority,
    /// The broker's issuer.
    origin: String,
    port: Port,
}

/// A client, and the address at which it makes its token requests.
#[derive(Clone)]
struct App {
    id: String,
    origin: String,
    /// Added to each token request.
    proof: Value,
}

impl Stage {
    fn new() -> Self {
        let site = Site::new();
        let (bank, port) = (site.bank(Transport::Http, MODERN, &["balance", "transfer"]), site.fix_port());
        let origin = format!("http://{}", port.address);
        let provider = Authority::start(&origin, 3600);
        provider.state().id_patch = json!({"groups": ["Staff"], "email": "Ana@example.com"});
        let sign_in = json!({"client_id": CLIENT, "client_secret": "${CLIENT_SECRET}"});
        let corp = json!({"issuer": provider.issuer(), "tenant": "retail", "sign_in": sign_in});
        site.env("CLIENT_SECRET", CLIENT_SECRET);
        let auth = json!({"jwt": {"corp": corp}, "broker": {"issuer": "corp"}});
        site.configure(json!({"public_url": format!("{origin}/mcp"), "auth": auth}));
        let staff = json!({"issuer": "corp", "members": ["Staff"], "scopes": [READ_SCOPE, WRITE_SCOPE]});
        site.policy(json!({"groups": {"staff": staff}, "toolsets": {"desk": {"tools": ["bank/balance"]}}}));
        Self { site, bank, provider, origin, port }
    }

    fn serving() -> (Self, Gateway) {
        let stage = Self::new();
        let gateway = stage.site.serve();
        (stage, gateway)
    }

    /// A further replica, on a port of its own.
    fn replica(&self) -> Gateway {
        self.site.configure(json!({"listen": "127.0.0.1:0"}));
        let replica = self.site.serve();
        self.site.configure(json!({"listen": self.port.address.to_string()}));
        replica
    }

    fn broker(&self, patch: Value) {
        self.site.configure(json!({"auth": {"broker": patch}}));
    }

    fn register(&self, patch: Value) -> Page {
        let metadata = patched(json!({"client_name": "Editor", "redirect_uris": [IDE_CALLBACK]}), patch);
        Browser::of("nobody").post(&format!("{}/oauth/register", self.origin), None, &metadata.to_string())
    }

    fn app(&self, id: &str) -> App {
        App { id: id.to_owned(), origin: self.origin.clone(), proof: json!({}) }
    }

    #[track_caller]
    fn registered(&self, patch: Value) -> App {
        self.app(answer(&self.register(patch), 201)["client_id"].as_str().unwrap())
    }

    fn holder(&self, tokens: &Value) -> Client {
        Client::new(self.port.address, tokens["access_token"].as_str(), MODERN)
    }

    fn status(&self, tokens: &Value) -> u16 {
        status(&self.holder(tokens))
    }

    /// Waits for a record that has these fields.
    #[track_caller]
    fn record(&self, wanted: Value) -> Value {
        let has_them =
            |record: &Value| wanted.as_object().unwrap().iter().all(|(key, it)| record[key] == *it);
        wait_for(&format!("a record with {wanted}"), || self.site.audit().into_iter().find(has_them))
    }
}

impl App {
    fn at(&self, replica: &Gateway) -> Self {
        Self { origin: format!("http://{}", replica.address), ..self.clone() }
    }

    fn authorization_url(&self, patch: Value) -> String {
        let usual = json!({"response_type": "code", "client_id": self.id, "redirect_uri": IDE_CALLBACK, "state": "mine",
            "code_challenge": encode(digest(&SHA256, VERIFIER.as_bytes())), "code_challenge_method": "S256"});
        format!("{}/oauth/authorize?{}", self.origin, form(patched(usual, patch)))
    }

    fn ask(&self, patch: Value) -> Page {
        Browser::of("ana").get(&self.authorization_url(patch))
    }

    /// What the client is told once this user has allowed it and been to the provider.
    #[track_caller]
    fn authorize(&self, user: &str, patch: Value) -> Value {
        let mut browser = Browser::of(user);
        let consent = browser.get(&self.authorization_url(patch));
        let provider = choose(&mut browser, &consent, "allow").location().unwrap();
        let callback = browser.get(&provider).location().unwrap();
        told(&browser.get(&callback))
    }

    fn post(&self, endpoint: &str, params: Value) -> Page {
        let params = patched(patched(json!({"client_id": self.id}), self.proof.clone()), params);
        Browser::of("nobody").post(&format!("{}/oauth/{endpoint}", self.origin), None, &form(params))
    }

    fn redeem(&self, told: &Value, patch: Value) -> Page {
        let usual =
            json!({"grant_type": "authorization_code", "code": told["code"], "code_verifier": VERIFIER});
        self.post("token", patched(usual, patch))
    }

    #[track_caller]
    fn sign_in(&self, user: &str) -> Value {
        answer(&self.redeem(&self.authorize(user, json!({})), json!({})), 200)
    }

    fn refresh(&self, tokens: &Value) -> Page {
        self.post("token", json!({"grant_type": "refresh_token", "refresh_token": tokens["refresh_token"]}))
    }
}

fn form(params: Value) -> String {
    let pairs = params.as_object().unwrap().iter().filter_map(|(name, value)| Some((name, value.as_str()?)));
    form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish()
}

/// The consent page's form, with one of its buttons pressed.
#[track_caller]
fn pressed(consent: &Page, choice: &str) -> String {
    let (_, rest) =
        consent.body.split_once("name=\"request\" value=\"").unwrap_or_else(|| panic!("{}", consent.body));
    form(json!({"request": rest.split('"').next(), "choice": choice}))
}

#[track_caller]
fn choose(browser: &mut Browser, consent: &Page, choice: &str) -> Page {
    let origin = consent.url.origin().ascii_serialization();
    browser.post(consent.url.join("consent").unwrap().as_str(), Some(&origin), &pressed(consent, choice))
}

/// The query of a redirect to the client.
#[track_caller]
fn told(page: &Page) -> Value {
    let location = page.location().unwrap_or_else(|| panic!("{} {}", page.status, page.body));
    json!(fields(location.split_once('?').unwrap().1))
}

#[track_caller]
fn answer(page: &Page, status: u16) -> Value {
    assert_eq!(page.status, status, "{}", page.body);
    page.body.parse().unwrap()
}

#[track_caller]
fn assert_error(page: &Page, status: u16, code: &str) {
    assert_eq!(answer(page, status)["error"], code, "{}", page.body);
}

/// The person is told, and the browser goes nowhere.
#[track_caller]
fn assert_dead_end(page: &Page, code: &str) {
    assert_eq!((page.status, page.location()), (400, None), "{}", page.body);
    assert_contains(&page.body, code);
    assert_lacks(&page.body, "<a ");
}

fn status(client: &Client) -> u16 {
    client.request("tools/list", json!({})).status
}
