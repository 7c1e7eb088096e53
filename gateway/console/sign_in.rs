//! The two ways in, by an operator's link and through the OpenID provider, and the way out.

use std::time::Duration;

use askama::Template;
use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use http::{Method, StatusCode};
use serde::{Deserialize, Serialize};
use url::{Position, Url};

use super::{
    Answer, BrowserRequest, Console, ErrorPage, Reply,
    person::{Credential, Person},
    request::link,
    response::{page, redirect},
    session::{self, ConsoleSession},
};
use crate::{
    auth::PersonClaims,
    credentials::{Departure, Provider},
    upstream::Cause,
};

const SIGN_IN_COOKIE: &str = "sign-in";
const SIGN_IN_LIFETIME: Duration = Duration::from_mins(15);
const MAX_ADDRESS_BYTES: usize = 2000;

#[derive(Template)]
#[template(path = "sign_in.htm")]
struct Offer<'a> {
    /// A link, and whom it signs in. A button spends it, so that a chat's preview does not.
    link: Option<(&'a str, &'a str)>,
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
    let here = here.filter(|here| arrival.method == Method::GET && *here != "/");
    redirect(&link("/sign-in", &[("next", here.unwrap_or_default())]))
}

impl Console {
    pub(super) async fn offer_sign_in(&self, arrival: &BrowserRequest) -> Answer {
        let holder = match arrival.query.get("link") {
            Some(secret) => Some((secret, self.link_holder(secret, arrival).await?)),
            None => None,
        };
        let start = link("/sign-in/provider", &[("next", arrival.query.get("next").unwrap_or_default())]);
        let offer = Offer {
            link: holder.as_ref().map(|(secret, holder)| (*secret, holder.name())),
            provider: arrival.settings().console_sign_in().map(|(rules, _)| (&*rules.issuer, start)),
        };
        Ok(page(None, "", "Sign in", &offer))
    }

    pub(super) async fn follow_link(&self, arrival: &BrowserRequest) -> Answer {
        let secret = arrival.form.get("link").unwrap_or_default();
        let holder = self.link_holder(secret, arrival).await?;
        self.welcome(arrival, holder, Some(secret), "/").await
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
        let PendingSignIn { departure, next } =
            arrival.cookie(SIGN_IN_COOKIE).and_then(read).ok_or_else(|| {
                self.turn_away(
                    arrival,
                    "This sign-in took too long, or was begun in another browser. Begin again.",
                )
            })?;
        let (provider, back) = self.provider(arrival)?;
        let received = provider.receive(&back, departure, arrival.uri.query().unwrap_or_default()).await;
        let (subject, token) = received.map_err(|cause| self.failed(arrival, &cause))?;

        let (rules, issuer) = arrival.settings().console_sign_in().ok_or_else(no_provider)?;
        let claims = PersonClaims::read(&token.into(), &subject, issuer, &rules.scope_claims)
            .map_err(|flaw| self.turn_away(arrival, &format!("The ID token cannot be used: {flaw}.")))?;
        let credential = Credential::Provider { issuer: issuer.issuer.clone(), claims };
        Person::admit(&credential, &arrival.catalog).map_err(|bar| self.turn_away(arrival, &bar))?;
        let mut reply = self.welcome(arrival, credential, None, &own_page(&next, &arrival.base)).await?;
        arrival.set_cookie(&mut reply, SIGN_IN_COOKIE, "", Duration::ZERO);
        Ok(reply)
    }

    pub(super) async fn sign_out(&self, arrival: &BrowserRequest) -> Answer {
        if ConsoleSession::of(arrival, &self.services.store).await?.is_some() {
            ConsoleSession::end(arrival, &self.services.store).await?;
        }
        let mut reply = redirect("/sign-in");
        arrival.set_cookie(&mut reply, session::COOKIE, "", Duration::ZERO);
        Ok(reply)
    }

    async fn welcome(
        &self,
        arrival: &BrowserRequest,
        holder: Credential,
        link: Option<&str>,
        next: &str,
    ) -> Answer {
        let lifetime = arrival.settings().admin.as_ref().map_or(Duration::ZERO, |it| it.console.session_ttl);
        let secrets = ConsoleSession::open(&self.services.store, holder, lifetime, link).await?;
        let secrets = secrets.ok_or_else(|| self.stale_link(arrival))?;
        let mut reply = page(None, "", "Signed in", &Welcome { key: &secrets.key, next });
        arrival.set_cookie(&mut reply, session::COOKIE, &secrets.cookie, lifetime);
        Ok(reply)
    }

    async fn link_holder(&self, secret: &str, arrival: &BrowserRequest) -> Result<Credential, ErrorPage> {
        ConsoleSession::behind_link(&self.services.store, secret)
            .await?
            .ok_or_else(|| self.stale_link(arrival))
    }

    /// With the address that it sends browsers back to.
    fn provider<'a>(&'a self, arrival: &'a BrowserRequest) -> Result<(Provider<'a>, Url), ErrorPage> {
        let (rules, _) = arrival.settings().console_sign_in().ok_or_else(no_provider)?;
        let provider = Provider::named(&rules.issuer, arrival.settings(), &self.services.vault);
        provider.zip(arrival.base.join("sign-in/callback").ok()).ok_or_else(no_provider)
    }

    fn stale_link(&self, arrival: &BrowserRequest) -> ErrorPage {
        self.turn_away(arrival, "This link has been used or has expired. Run `pinwall console` for another.")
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

fn no_provider() -> ErrorPage {
    ErrorPage::missing("No provider is set up for the console. The operator adds [admin.sign_in].")
}

/// Never an address on another site.
fn own_page(address: &str, base: &Url) -> String {
    let is_own = |url: &Url| url.origin() == base.origin() && url.scheme() == base.scheme();
    let url = base.join(address).ok().filter(is_own);
    let page = url.as_ref().map(|url| &url[Position::BeforePath..Position::AfterQuery]);
    page.filter(|page| !page.starts_with("//") && page.len() <= MAX_ADDRESS_BYTES).unwrap_or("/").to_owned()
}
