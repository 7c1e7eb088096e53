//! Certificates, proxies and OAuth towards upstreams.

mod authority;
mod browser;
mod conformance;
mod discovery;
mod grants;
mod links;
mod mistakes;
mod network;
mod renewal;
mod vendors;

pub use authority::Authority;
use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
pub use browser::{Browser, IDE_CALLBACK, Page, fields};
pub use grants::Provider;

use crate::support::*;

pub const CLIENT: &str = "gateway";
pub const CLIENT_SECRET: &str = "open-sesame-of-the-gateway";

/// An installation whose upstream `bank` has three pinned tools and uses OAuth, and whose callers may
/// also come with tokens of the issuer `corp`. One server plays both the issuer and the vendor's.
struct Stage<P> {
    site: Site,
    bank: Mock,
    server: P,
    port: Port,
}

impl<P: Provider> Stage<P> {
    /// Access tokens live for `seconds`.
    fn new(grant: &str, revision: &'static str, seconds: u64) -> Self {
        let site = Site::new();
        let (bank, port) =
            (site.bank(Transport::Http, revision, &["balance", "transfer", "close"]), site.fix_port());
        let origin = format!("http://{}", port.address);
        let server = P::start(&origin, seconds);
        let client = json!({"client_id": CLIENT, "client_secret": "${CLIENT_SECRET}"});
        let public_url = format!("{origin}/mcp");
        let corp = json!({"issuer": server.issuer(), "audience": public_url, "sign_in": client});
        site.env("CLIENT_SECRET", CLIENT_SECRET);
        site.configure(json!({"public_url": public_url, "auth": {"jwt": {"corp": corp}}}));
        let caller_issuer = (grant == "token_exchange").then_some("corp");
        let oauth = json!({"grant": grant, "issuer": server.issuer(), "scopes": [READ_SCOPE], "caller_issuer": caller_issuer});
        site.tune("bank", json!({"oauth": patched(oauth, client)}));
        Self { site, bank, server, port }
    }

    fn oauth(&self, patch: Value) {
        self.site.tune("bank", json!({"oauth": patch}));
    }

    /// Leaves the server to be named by the upstream, and the client to be registered.
    fn discover(&self) {
        self.oauth(json!({"issuer": null, "client_id": null, "client_secret": null, "scopes": null}));
        let metadata = json!({
            "resource": self.bank.url(), "authorization_servers": [self.server.issuer()], "scopes_supported": [READ_SCOPE],
        });
        self.bank.on("GET", move |get| get.http().whole(200, "application/json", &metadata.to_string()));
    }

    /// An access token for the gateway, such as this person's IDE gets.
    fn token_of(&self, user: &str) -> String {
        let (scopes, audience) =
            (format!("{READ_SCOPE} {WRITE_SCOPE}"), format!("http://{}/mcp", self.port.address));
        Browser::of(user).obtain_token(&self.server.issuer(), &scopes, &audience)
    }

    fn person(&self, user: &str) -> Client {
        Client::new(self.port.address, Some(&self.token_of(user)), MODERN)
    }

    /// Runs `pinwall login bank`, in this user's browser.
    fn login(&self, user: &str, flags: &[&str]) -> Output {
        log_in(&self.site, &[&["bank"], flags].concat(), user)
    }

    /// Follows the link that the person's call gets, to its end.
    fn connect(&self, user: &str, person: &Client) {
        let mut browser = Browser::of(user);
        let confirmation = browser.open(&link_for(person));
        assert_contains(&browser.open(&confirmation.link()).body, "is connected");
    }

    /// The token that came with the latest call of a tool.
    fn sent(&self, tool: &str) -> String {
        bearer(&self.bank.calls(tool).pop().unwrap())
    }
}

pub fn log_in(site: &Site, args: &[&str], user: &str) -> Output {
    let login = Process::spawn(&mut site.command(&[&["login"], args].concat()));
    eventually("an address to open", || login.stdout().contains('\n') || login.exited().is_some());
    if let Some(url) = login.stdout().lines().next() {
        Browser::of(user).open(url);
    }
    login.finish()
}

fn balance(client: &Client) -> Reply {
    client.call("bank_balance", json!({}))
}

#[track_caller]
fn link_for(person: &Client) -> String {
    balance(person).refused("login_required")["url"].as_str().unwrap().to_owned()
}

fn bearer(request: &Received) -> String {
    request.headers["authorization"].strip_prefix("Bearer ").unwrap().to_owned()
}

fn claims(token: &str) -> Value {
    serde_json::from_slice(&URL_SAFE_NO_PAD.decode(token.split('.').nth(1).unwrap()).unwrap()).unwrap()
}
