//! The web console, over sockets and in Chromium.

mod advice;
mod audit;
mod budgets;
mod catalog;
mod chromium;
mod decisions;
mod drift;
mod forms;
mod held_calls;
mod people;
mod reach;
mod searches;
mod sessions;
mod stories;
mod suspensions;
mod tenants;

use std::collections::BTreeMap;

use url::form_urlencoded;

use crate::{
    credentials::{Authority, Browser, CLIENT, CLIENT_SECRET, Page, Provider},
    support::*,
};

const READER: &str = "console.read";
const GLOBAL: &str = "console.all";
const APPROVER: &str = "accounts.approve";
const MARKUP: &str =
    "<img src=x onerror=\"document.title='broken'\"><script>document.title='broken'</script>";

/// A running gateway with a console, before a bank whose tools holders of [`APPROVER`] decide on.
struct Scene {
    gateway: Gateway,
    bank: Mock,
    provider: Authority,
    url: String,
    site: Site,
    _port: Port,
}

/// A signed-in browser.
#[derive(Clone)]
struct Visitor {
    browser: Browser,
    url: String,
    key: String,
    /// How their pages name them in forms.
    shown_to: String,
}

/// A page's form that decides, as it was when the page was shown.
struct Form {
    action: String,
    hidden: BTreeMap<String, String>,
}

impl Scene {
    fn new() -> Self {
        Self::arranged(|_, _| {})
    }

    fn arranged(arrange: impl FnOnce(&Site, &Mock)) -> Self {
        let (site, port, provider) = (Site::new(), Port::reserve(), Authority::start("", 3600));
        let bank = site.bank(Transport::Http, MODERN, &["balance", "transfer", "close"]);
        let client = json!({"client_id": CLIENT, "client_secret": "${CLIENT_SECRET}"});
        site.env("CLIENT_SECRET", CLIENT_SECRET);
        site.configure(json!({
            "auth": {"jwt": {"corp": {"issuer": provider.issuer(), "audience": "https://mcp.example.com/mcp", "sign_in": client}}},
            "admin": {"listen": port.address, "sign_in": {"issuer": "corp", "readers": [READER], "all_tenants": [GLOBAL]}},
        }));
        site.tune("bank", json!({"refresh": "1s"}));
        site.access("bank/*", json!({"approvers": [APPROVER]}));
        arrange(&site, &bank);
        Self {
            gateway: site.serve(),
            bank,
            provider,
            url: format!("http://{}", port.address),
            site,
            _port: port,
        }
    }

    fn link(&self, flags: &[&str]) -> String {
        self.site.run(&[&["console"], flags].concat()).exits(0).stdout.trim().to_owned()
    }

    fn operator(&self, flags: &[&str]) -> Visitor {
        let mut browser = Browser::of("nobody");
        let welcome = follow(&mut browser, &self.link(flags));
        Visitor::welcomed(browser, &welcome)
    }

    /// The page at which a sign-in with these claims in the ID token ends.
    fn knock(&self, browser: &mut Browser, claims: Value) -> Page {
        self.provider.state().id_patch = claims;
        browser.open(&format!("{}/sign-in/provider", self.url))
    }

    fn person(&self, name: &str, claims: Value) -> Visitor {
        let mut browser = Browser::of(name);
        let welcome = self.knock(&mut browser, claims);
        Visitor::welcomed(browser, &welcome)
    }

    /// Has the caller ask to close an account, and returns the approval's page.
    fn ask(&self, caller: &str, account: &str) -> String {
        let refusal = self.close(caller, account).send().refused("approval_required");
        format!("/approvals/{}", refusal["approvalId"].as_str().unwrap())
    }

    fn close(&self, caller: &str, account: &str) -> Request {
        self.gateway.client(caller).prepare_call("bank_close", json!({"account": account}))
    }

    /// Loses the answer to a transfer of the caller's, and returns the call's page.
    fn lose_transfer(&self, caller: &str) -> String {
        self.bank.on_next("transfer", 1, Exchange::cut);
        let refusal = self
            .gateway
            .client(caller)
            .call_keyed("bank_transfer", json!({"account": "landlord"}), "rent")
            .refused("outcome_unknown");
        format!("/calls/{}", refusal["callId"].as_str().unwrap())
    }

    /// The first audit record with this outcome.
    #[track_caller]
    fn record(&self, outcome: &str) -> Value {
        wait_for(outcome, || self.site.audit().into_iter().find(|record| record["outcome"] == outcome))
    }
}

impl Visitor {
    #[track_caller]
    fn welcomed(browser: Browser, welcome: &Page) -> Self {
        let key = between(&welcome.body, "data-key=\"", "\"");
        let visitor =
            Self { browser, url: welcome.url.origin().ascii_serialization(), key, shown_to: String::new() };
        Self {
            shown_to: hidden_fields(&visitor.get("/trust").body).remove("shown_to").unwrap_or_default(),
            ..visitor
        }
    }

    fn get(&self, path: &str) -> Page {
        self.browser.clone().get(&format!("{}{path}", self.url))
    }

    /// The words of a page that must be there.
    #[track_caller]
    fn read(&self, path: &str) -> String {
        let page = self.get(path);
        assert_eq!(page.status, 200, "{}", page.body);
        words(&page.body)
    }

    /// The HTML of a page, once its words have this part.
    #[track_caller]
    fn await_words(&self, path: &str, part: &str) -> String {
        wait_for(part, || Some(self.get(path).body).filter(|html| words(html).contains(part)))
    }

    fn decide(&self, path: &str, choice: &str) -> Page {
        self.post(path, Some(&self.url), &[("key", &self.key), ("choice", choice), ("reason", "ticket 7")])
    }

    fn post(&self, path: &str, origin: Option<&str>, fields: &[(&str, &str)]) -> Page {
        let form = encoded([("shown_to", &*self.shown_to)].iter().chain(fields).copied());
        self.browser.clone().post(&format!("{}{path}", self.url), origin, &form)
    }

    #[track_caller]
    fn form(&self, path: &str) -> Form {
        let html = between(&self.get(path).body, "<form class=\"prompt\"", "</form>");
        Form { action: between(&html, "action=\"", "\""), hidden: hidden_fields(&html) }
    }

    /// Keeps the cookies of the answer.
    fn send(&mut self, form: &Form, choice: &str, reason: &str) -> Page {
        let hidden = form.hidden.iter().map(|(name, value)| (&**name, &**value));
        let fields = encoded(hidden.chain([("key", &*self.key), ("choice", choice), ("reason", reason)]));
        self.browser.post(&format!("{}{}", self.url, form.action), Some(&self.url), &fields)
    }
}

fn encoded<'a>(fields: impl Iterator<Item = (&'a str, &'a str)>) -> String {
    form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish()
}

/// Those that have a value.
fn hidden_fields(html: &str) -> BTreeMap<String, String> {
    let inputs =
        html.split("<input type=\"hidden\" name=\"").skip(1).filter_map(|rest| rest.split_once("\">"));
    let fields = inputs.filter_map(|(input, _)| input.split_once("\" value=\""));
    fields.map(|(name, value)| (name.to_owned(), value.to_owned())).collect()
}

/// Checks the status of an answer, and that its words have these parts in this order.
#[track_caller]
fn assert_answer(page: &Page, status: u16, parts: &[&str]) {
    assert_eq!(page.status, status, "{}", page.body);
    assert_in_order(&words(&page.body), parts);
}

#[track_caller]
fn assert_in_order(text: &str, parts: &[&str]) {
    let mut rest = text;
    for part in parts {
        rest = rest.split_once(part).unwrap_or_else(|| panic!("no {part:?} in its place in:\n{text}")).1;
    }
}

/// The id in a request's path.
fn id_of(path: &str) -> &str {
    path.rsplit('/').next().unwrap()
}

/// Presses the button on a link's page.
fn follow(browser: &mut Browser, link: &str) -> Page {
    let (origin, form) = link.split_once("/sign-in?").unwrap();
    browser.post(&format!("{origin}/sign-in"), Some(origin), form)
}

#[track_caller]
fn between(text: &str, start: &str, end: &str) -> String {
    let (_, rest) = text.split_once(start).unwrap_or_else(|| panic!("no {start:?} in:\n{text}"));
    rest.split(end).next().unwrap().to_owned()
}

/// What a reader sees, with one space in place of each run of tags and spaces.
fn words(html: &str) -> String {
    let texts = html.split('<').filter_map(|part| Some(part.split_once('>')?.1));
    let text = texts.flat_map(str::split_whitespace).collect::<Vec<_>>().join(" ");
    let entities = [("&#34;", "\""), ("&#39;", "'"), ("&#60;", "<"), ("&#62;", ">"), ("&#38;", "&")];
    entities.iter().fold(text, |text, (entity, character)| text.replace(entity, character))
}
