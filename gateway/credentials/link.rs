//! The link with which a person connects their own vendor account, and which is no use to anyone else.
//!
//! Holding the link proves nothing: a model reads it, and it can be forwarded. So the browser first signs
//! in at the provider that issued the caller's token, and must be that token's subject. From there on, a
//! sealed cookie ties each step to that one browser, on whichever replica it lands.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use url::Url;

use super::{Authorization, Vault, Vendor, authorization::parameter, sign_in::Provider};
use crate::{
    config::{Grant, Settings},
    model::{Principal, random_token},
    store::Decider,
    upstream::Cause,
};

/// Of a link, and of each step after it.
const LIFETIME: Duration = Duration::from_mins(15);
pub(super) const START: &str = "connect";
const SIGNED_IN: &str = "connect/callback";

/// One request of a browser.
pub struct Visit<'a> {
    pub vault: &'a Vault,
    pub settings: &'a Settings,
    pub query: &'a str,
    /// The `Cookie` headers.
    pub cookies: Vec<&'a str>,
    /// The `Set-Cookie` headers for the response.
    pub set_cookies: Vec<String>,
}

pub enum Step {
    SignIn(Url),
    /// The person is told what they are about to connect, and for which application.
    Confirm {
        upstream: String,
        person: Box<Principal>,
        vendor: Url,
    },
    Connected {
        upstream: String,
    },
}

pub enum LinkError {
    /// Expired, altered, or begun in another browser.
    Stale,
    OtherPerson {
        addressee: Box<Principal>,
        visitor: String,
    },
    Failed(Cause),
}

#[derive(Serialize, Deserialize)]
struct Ticket {
    upstream: String,
    person: Principal,
    scopes: Vec<String>,
}

/// What the cookie holds while the browser is away.
#[derive(Serialize, Deserialize)]
struct PendingLogin {
    ticket: Ticket,
    started: Authorization,
    nonce: String,
}

/// Each upstream has an address of its own, so that no vendor can pass another's answer off as its own.
pub(super) fn callback_of(upstream: &str) -> String {
    format!("{START}/{upstream}/callback")
}

impl Vault {
    /// `None` unless the upstream has logins per user, and the principal is a person who can sign in.
    pub fn link(
        &self,
        settings: &Settings,
        upstream: &str,
        principal: &Principal,
        scopes: &[String],
    ) -> Option<Url> {
        let ticket =
            Ticket { upstream: upstream.to_owned(), person: principal.clone(), scopes: scopes.to_vec() };
        ticket.parties(self, settings)?;
        let mut link = settings.public_url.as_ref()?.join(START).ok()?;
        link.query_pairs_mut().append_pair("ticket", &self.wrap(START, LIFETIME, &ticket).ok()?);
        Some(link)
    }
}

impl Visit<'_> {
    /// The part of a request's path that [`Self::take`] needs, if the request is for it. A reverse proxy
    /// may or may not have removed what comes before.
    pub fn path_in<'p>(path: &'p str, settings: &Settings) -> Option<&'p str> {
        let base = settings.public_url.as_ref()?.join(".").ok()?;
        let own = path.strip_prefix(base.path()).or(path.strip_prefix('/'))?;
        (own.split('/').next() == Some(START)).then_some(own)
    }

    pub async fn take(&mut self, path: &str) -> Result<Step, LinkError> {
        if path == START {
            return self.begin().await;
        }
        let PendingLogin { ticket, started, nonce } = self.resume(path).ok_or(LinkError::Stale)?;
        let (provider, vendor) = ticket.parties(self.vault, self.settings).ok_or(LinkError::Stale)?;
        let (upstream, person) = (ticket.upstream.clone(), ticket.person.clone());
        if path != SIGNED_IN {
            let by = Decider::new(person.subject.clone().unwrap_or_default(), None);
            vendor.finish_login(started, self.query, Some(&person), by).await?;
            return Ok(Step::Connected { upstream });
        }
        let (visitor, _) = provider.finish(started, self.query, &nonce).await?;
        if person.subject.as_ref() != Some(&visitor) {
            return Err(LinkError::OtherPerson { addressee: Box::new(person), visitor });
        }
        let back = callback_of(&upstream);
        let (started, vendor) = vendor.start_login(&self.url(&back)?, &ticket.scopes).await?;
        self.send_off(&back, &PendingLogin { ticket, started, nonce })?;
        Ok(Step::Confirm { upstream, person: person.into(), vendor })
    }

    async fn begin(&mut self) -> Result<Step, LinkError> {
        let ticket =
            parameter(self.query, "ticket").and_then(|text| self.vault.unwrap::<Ticket>(START, &text));
        let ticket = ticket.ok_or(LinkError::Stale)?;
        let (provider, _) = ticket.parties(self.vault, self.settings).ok_or(LinkError::Stale)?;
        let nonce = random_token();
        let (started, provider) = provider.start(&self.url(SIGNED_IN)?, &nonce).await?;
        self.send_off(SIGNED_IN, &PendingLogin { ticket, started, nonce })?;
        Ok(Step::SignIn(provider))
    }

    fn send_off(&mut self, back: &str, pending_login: &PendingLogin) -> Result<(), Cause> {
        self.set_cookie(back, &self.vault.wrap(back, LIFETIME, pending_login)?, LIFETIME);
        Ok(())
    }

    /// The errand from which this browser is coming back.
    fn resume(&mut self, path: &str) -> Option<PendingLogin> {
        let name = self.cookie_name(path);
        let mut pairs = self
            .cookies
            .iter()
            .flat_map(|header| header.split(';'))
            .filter_map(|pair| pair.trim().split_once('='));
        let pending_login: PendingLogin = self.vault.unwrap(path, pairs.find(|(key, _)| *key == name)?.1)?;
        pending_login.started.is_answered_by(self.query).then(|| {
            self.set_cookie(path, "", Duration::ZERO);
            pending_login
        })
    }

    fn set_cookie(&mut self, path: &str, value: &str, age: Duration) {
        let (name, age) = (self.cookie_name(path), age.as_secs());
        let secure = if self.is_https() { "; Secure" } else { "" };
        self.set_cookies
            .push(format!("{name}={value}; Path=/; Max-Age={age}; HttpOnly; SameSite=Lax{secure}"));
    }

    /// The prefix keeps a neighbouring host from planting its own cookie in a victim's browser.
    fn cookie_name(&self, path: &str) -> String {
        format!("{}pinwall-{}", if self.is_https() { "__Host-" } else { "" }, path.replace('/', "."))
    }

    fn is_https(&self) -> bool {
        self.settings.public_url.as_ref().is_some_and(|url| url.scheme() == "https")
    }

    fn url(&self, path: &str) -> Result<Url, LinkError> {
        self.settings.public_url.as_ref().and_then(|url| url.join(path).ok()).ok_or(LinkError::Stale)
    }
}

impl Ticket {
    /// `None` if the settings no longer allow for it.
    fn parties<'a>(&self, vault: &'a Vault, settings: &'a Settings) -> Option<(Provider<'a>, Vendor)> {
        let upstream = settings.upstreams.get(&self.upstream)?;
        let vendor = Vendor::find(vault, &self.upstream, upstream, self.person.tenant.as_deref())?;
        let provider = Provider::named(self.person.issuer.as_ref()?, settings, vault)?;
        (vendor.grant() == Grant::PerUser && self.person.subject.is_some()).then_some((provider, vendor))
    }
}

impl From<Cause> for LinkError {
    fn from(cause: Cause) -> Self {
        Self::Failed(cause)
    }
}
