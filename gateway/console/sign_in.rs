//! The two ways in, by an operator's link and through the OpenID provider, and the way out.

use std::time::Duration;

use askama::Template;
use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use http::StatusCode;
use serde::{Deserialize, Serialize};
use url::{Position, Url};

use super::{
    Answer, BrowserRequest, Console, ErrorPage, Reply,
    form::{Draft, Notice},
    person::{Credential, Person},
    request::link,
    response::{page, redirect},
    session::{self, ConsoleSession, LINK_LIFETIME, Secrets},
};
use crate::{
    auth::PersonClaims,
    credentials::{Departure, Provider},
    model::random_token,
    upstream::Cause,
};

const SIGN_IN_COOKIE: &str = "sign-in";
const BROWSER_COOKIE: &str = "browser";
const SIGN_IN_LIFETIME: Duration = Duration::from_mins(15);
const MAX_ADDRESS_BYTES: usize = 2000;
const STALE_LINK: &str = "This link has been used or has expired. Run `pinwall console` for another.";

#[derive(Template)]
#[template(path = "sign_in.htm")]
struct Offer<'a> {
    /// A link, and whom it signs in. A button spends it, so that a chat's preview does not.
    link: Option<(&'a str, &'a str)>,
    /// Tells this copy of the link's form from any other.
    form: String,
    /// The provider's name, and where the way there begins.
    provider: Option<(&'a str, String)>,
}

#[derive(Template)]
#[template(path = "signed_in.htm")]
struct Welcome<'a> {
    key: &'a str,
    next: &'a str,
}

/// What a cookie holds while the browser is at the provider.
#[derive(Serialize, Deserialize)]
struct PendingSignIn {
    departure: Departure,
    next: String,
}

/// For someone who is not signed in, and who is brought back to this page afterwards.
pub fn demand(arrival: &BrowserRequest) -> Reply {
    let here = arrival.uri.path_and_query().map(|here| here.as_str());
    let here = here.filter(|here| *here != "/");
    redirect(&link("/sign-in", &[("next", here.unwrap_or_default())]))
}

impl Console {
    pub(super) async fn offer_sign_in(&self, arrival: &BrowserRequest) -> Answer {
        let holder = match arrival.query.get("link") {
            Some(secret) => match ConsoleSession::behind_link(&self.services.store, secret).await? {
                Some(holder) => Some((secret, holder)),
                None => return self.too_late(arrival, STALE_LINK).await,
            },
            None => None,
        };
        let start = link("/sign-in/provider", &[("next", arrival.query.get("next").unwrap_or_default())]);
        let offer = Offer {
            link: holder.as_ref().map(|(secret, holder)| (*secret, holder.name())),
            form: random_token(),
            provider: arrival.settings().console_sign_in().map(|(rules, _)| (&*rules.issuer, start)),
        };
        let mut reply = page(None, "", "Sign in", &offer);
        if holder.is_some() {
            let mark = arrival.cookie(BROWSER_COOKIE).unwrap_or_else(random_token);
            arrival.set_cookie(&mut reply, BROWSER_COOKIE, &mark, 2 * LINK_LIFETIME);
        }
        Ok(reply)
    }

    /// After a double click, a browser reads only the second answer. That one gives it the same session.
    pub(super) async fn follow_link(&self, arrival: &BrowserRequest) -> Answer {
        let (store, link) = (&self.services.store, arrival.form.get("link").unwrap_or_default());
        let secrets = match arrival.form.get("form").zip(arrival.cookie(BROWSER_COOKIE)) {
            Some((form, browser)) => Secrets::of_form(link, form, &browser),
            None => Secrets::random(),
        };
        if let Some(holder) = ConsoleSession::behind_link(store, link).await? {
            let reply = welcome(arrival, &holder, &secrets, "/");
            if ConsoleSession::open(store, holder, &secrets, lifetime(arrival), Some(link)).await? {
                return Ok(reply);
            }
        }
        match ConsoleSession::just_opened(store, &secrets).await? {
            Some(holder) => Ok(welcome(arrival, &holder, &secrets, "/")),
            None => self.too_late(arrival, STALE_LINK).await,
        }
    }

    pub(super) async fn send_to_provider(&self, arrival: &BrowserRequest) -> Answer {
        let _place = self.provider_requests.try_acquire().map_err(|_| ErrorPage::busy())?;
        let (provider, back) = self.provider(arrival)?;
        let (departure, address) =
            provider.send_off(&back).await.map_err(|cause| self.failed(arrival, &cause))?;
        let pending_sign_in = PendingSignIn {
            departure,
            next: own_page(arrival.query.get("next").unwrap_or("/"), &arrival.base),
        };
        let cookie = URL_SAFE_NO_PAD.encode(serde_json::to_vec(&pending_sign_in).unwrap_or_default());
        let mut reply = redirect(address.as_str());
        arrival.set_cookie(&mut reply, SIGN_IN_COOKIE, &cookie, SIGN_IN_LIFETIME);
        Ok(reply)
    }

    pub(super) async fn receive_from_provider(&self, arrival: &BrowserRequest) -> Answer {
        let _place = self.provider_requests.try_acquire().map_err(|_| ErrorPage::busy())?;
        let read = |cookie: String| {
            serde_json::from_slice::<PendingSignIn>(&URL_SAFE_NO_PAD.decode(cookie).ok()?).ok()
        };
        let Some(PendingSignIn { departure, next }) = arrival.cookie(SIGN_IN_COOKIE).and_then(read) else {
            let help = "This sign-in is over, took too long, or was begun in another browser. Begin again.";
            return self.too_late(arrival, help).await;
        };
        let (provider, back) = self.provider(arrival)?;
        let received = provider.receive(&back, departure, arrival.uri.query().unwrap_or_default()).await;
        let (subject, token) = received.map_err(|cause| self.failed(arrival, &cause))?;

        let (rules, issuer) = arrival.settings().console_sign_in().ok_or_else(no_provider)?;
        let claims = PersonClaims::read(&token.into(), &subject, issuer, &rules.scope_claims)
            .map_err(|flaw| self.turn_away(arrival, &format!("The ID token cannot be used: {flaw}.")))?;
        let credential = Credential::Provider { issuer: issuer.issuer.clone(), claims };
        Person::admit(&credential, &arrival.catalog).map_err(|bar| self.turn_away(arrival, &bar))?;
        let secrets = Secrets::random();
        let mut reply = welcome(arrival, &credential, &secrets, &next);
        ConsoleSession::open(&self.services.store, credential, &secrets, lifetime(arrival), None).await?;
        arrival.set_cookie(&mut reply, SIGN_IN_COOKIE, "", Duration::ZERO);
        Ok(reply)
    }

    pub(super) async fn sign_out(&self, arrival: &BrowserRequest) -> Answer {
        let (store, shown_to) = (&self.services.store, arrival.form.get("shown_to"));
        if let Some((_, person)) = ConsoleSession::signed_in(arrival, store).await?
            && shown_to.is_some_and(|tag| tag != person.tag())
        {
            let message = format!(
                "This browser is now signed in as {}, and that page was shown to someone else.",
                person.shown_as
            );
            return Ok(
                ErrorPage::new(StatusCode::CONFLICT, "Nobody was signed out", message).page(Some(&person))
            );
        }
        ConsoleSession::end(arrival, store).await?;
        let mut reply = redirect("/sign-in");
        arrival.set_cookie(&mut reply, session::COOKIE, "", Duration::ZERO);
        Ok(reply)
    }

    /// For a way in that is spent. It may be this very browser that has spent it.
    async fn too_late(&self, arrival: &BrowserRequest, help: &str) -> Answer {
        let refusal = self.turn_away(arrival, help);
        let Some((_, person)) = ConsoleSession::signed_in(arrival, &self.services.store).await? else {
            return Err(refusal);
        };
        let message = format!("This browser is signed in as {}, and stays so.\n\n{help}", person.shown_as);
        let notice = Notice {
            title: "You are signed in already",
            message: &message,
            reason: None,
            link: ("/", "Continue"),
        };
        Ok(notice.page(Some(&person)))
    }

    /// With the address that it sends browsers back to.
    fn provider<'a>(&'a self, arrival: &'a BrowserRequest) -> Result<(Provider<'a>, Url), ErrorPage> {
        let (rules, _) = arrival.settings().console_sign_in().ok_or_else(no_provider)?;
        let provider = Provider::named(&rules.issuer, arrival.settings(), &self.services.vault);
        provider.zip(arrival.base.join("sign-in/callback").ok()).ok_or_else(no_provider)
    }

    fn failed(&self, arrival: &BrowserRequest, cause: &Cause) -> ErrorPage {
        let message = format!("Signing in at the provider failed: {cause}.");
        self.services.audit.unauthenticated(Some(arrival.source), &format!("console: {message}"));
        ErrorPage::new(StatusCode::BAD_GATEWAY, "You are not signed in", message)
    }

    fn turn_away(&self, arrival: &BrowserRequest, message: &str) -> ErrorPage {
        self.services.audit.unauthenticated(Some(arrival.source), &format!("console: {message}"));
        ErrorPage::new(StatusCode::FORBIDDEN, "You are not signed in", message)
    }
}

/// Without a page to go on to, it leads back to a form of theirs that decided nothing.
fn welcome(arrival: &BrowserRequest, holder: &Credential, secrets: &Secrets, next: &str) -> Reply {
    let person = Person::admit(holder, &arrival.catalog).ok();
    let draft = person.and_then(|person| Draft::of(arrival, &person)).filter(|_| next == "/");
    let next = own_page(draft.as_ref().map_or(next, |draft| &draft.page), &arrival.base);
    let mut reply = page(None, "", "Signed in", &Welcome { key: &secrets.key, next: &next });
    arrival.set_cookie(&mut reply, session::COOKIE, &secrets.cookie, lifetime(arrival));
    reply
}

fn lifetime(arrival: &BrowserRequest) -> Duration {
    arrival.settings().admin.as_ref().map_or(Duration::ZERO, |admin| admin.console.session_ttl)
}

fn no_provider() -> ErrorPage {
    ErrorPage::missing("No provider is set up for the console. The operator adds [admin.sign_in].")
}

/// Never an address on another site.
pub fn own_page(address: &str, base: &Url) -> String {
    let is_own = |url: &Url| url.origin() == base.origin() && url.scheme() == base.scheme();
    let url = base.join(address).ok().filter(is_own);
    let page = url.as_ref().map(|url| &url[Position::BeforePath..Position::AfterQuery]);
    page.filter(|page| !page.starts_with("//") && page.len() <= MAX_ADDRESS_BYTES).unwrap_or("/").to_owned()
}
