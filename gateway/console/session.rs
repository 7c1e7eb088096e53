//! One-time links and sessions. They live in the store, so any replica honours them.
//!
//! A session has two secrets. The cookie is enough to read. To decide, a form must also carry the key, which
//! is sent once, at sign-in, and kept in the origin's storage. Browsers hand a host's cookies to every port
//! of it, so an agent's own server on this machine can get the cookie, but never the key.

use std::time::Duration;

use bytes::Bytes;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use url::Url;

use super::{
    BrowserRequest,
    person::{Credential, Person},
};
use crate::{
    config::{Settings, is_tamper_proof},
    model::{Digest, random_token},
    store::{ConsoleToken, ConsoleTokenKind, Decider, Store, StoreError},
};

pub const LINK_LIFETIME: Duration = Duration::from_mins(10);
pub(super) const COOKIE: &str = "session";
const FORMAT: u32 = 1;

/// As the store keeps it. A link is one whose key nobody has.
#[derive(Serialize, Deserialize)]
pub(super) struct ConsoleSession {
    format: u32,
    credential: Credential,
    key_hash: Option<Digest>,
    #[serde(default)]
    opened: Option<Timestamp>,
}

pub(super) struct Secrets {
    pub cookie: String,
    pub key: String,
}

#[derive(Debug, thiserror::Error)]
pub enum NoAddress {
    #[error(
        "the console has no address; in pinwall.toml, add [admin] with `listen = \"127.0.0.1:8766\"`, and start \
         `pinwall serve` again"
    )]
    Unset,
    #[error(
        "{0} is neither HTTPS nor loopback, so a session could be overheard; add [tls], or put a proxy's HTTPS \
         address in `public_url` under [admin]"
    )]
    Exposed(String),
}

/// Where a link may lead.
pub fn link_address(settings: &Settings) -> Result<Url, NoAddress> {
    let url = settings.console_url().ok_or(NoAddress::Unset)?;
    if is_tamper_proof(&url) { Ok(url) } else { Err(NoAddress::Exposed(url.into())) }
}

pub async fn make_link(
    store: &Store,
    mut console: Url,
    name: &str,
    decides: bool,
) -> Result<Url, StoreError> {
    let (secret, credential) = (random_token(), Credential::Operator { name: name.to_owned(), decides });
    let link = ConsoleSession { format: FORMAT, credential, key_hash: None, opened: None };
    store.issue_console_token(link.token(ConsoleTokenKind::Link, &secret, LINK_LIFETIME), None).await?;
    console.set_path("/sign-in");
    console.query_pairs_mut().append_pair("link", &secret);
    Ok(console)
}

impl Secrets {
    pub fn random() -> Self {
        Self { cookie: random_token(), key: random_token() }
    }

    /// The same each time that one browser sends one link's form, so it does not matter which answer it reads.
    /// The cookie that marks the browser is not enough, since other ports get that too.
    pub fn of_form(link: &str, form: &str, browser: &str) -> Self {
        let derive = |purpose| hex::encode(Digest::of_parts([purpose, link, form, browser]).as_bytes());
        Self { cookie: derive("console cookie"), key: derive("console key") }
    }
}

impl ConsoleSession {
    /// False if it was to be in exchange for a link that is no longer good.
    pub async fn open(
        store: &Store,
        credential: Credential,
        secrets: &Secrets,
        lifetime: Duration,
        link: Option<&str>,
    ) -> Result<bool, StoreError> {
        let (key_hash, opened) = (Some(hash(&secrets.key)), Some(Timestamp::now()));
        let session = Self { format: FORMAT, credential, key_hash, opened };
        let token = session.token(ConsoleTokenKind::Session, &secrets.cookie, lifetime);
        store.issue_console_token(token, link.map(hash)).await
    }

    /// The one that these secrets opened, for as long as a link lasts.
    pub async fn just_opened(store: &Store, secrets: &Secrets) -> Result<Option<Credential>, StoreError> {
        let is_fresh = |opened| Timestamp::now().duration_since(opened).unsigned_abs() < LINK_LIFETIME;
        let session = Self::find(store, ConsoleTokenKind::Session, &secrets.cookie).await?;
        Ok(session.filter(|it| it.opened.is_some_and(is_fresh)).map(|it| it.credential))
    }

    /// `None` also if the settings no longer let its holder in.
    pub async fn signed_in(
        arrival: &BrowserRequest,
        store: &Store,
    ) -> Result<Option<(Self, Person)>, StoreError> {
        let Some(cookie) = arrival.cookie(COOKIE) else { return Ok(None) };
        let Some(session) = Self::find(store, ConsoleTokenKind::Session, &cookie).await? else {
            return Ok(None);
        };
        Ok(Person::admit(&session.credential, &arrival.catalog).ok().map(|person| (session, person)))
    }

    /// Whom a link would sign in. Asking does not spend it.
    pub async fn behind_link(store: &Store, link: &str) -> Result<Option<Credential>, StoreError> {
        Ok(Self::find(store, ConsoleTokenKind::Link, link).await?.map(|link| link.credential))
    }

    pub async fn end(arrival: &BrowserRequest, store: &Store) -> Result<(), StoreError> {
        let Some(cookie) = arrival.cookie(COOKIE) else { return Ok(()) };
        // A stranger must not be able to make the store write.
        match Self::find(store, ConsoleTokenKind::Session, &cookie).await? {
            Some(_) => store.end_session(hash(&cookie)).await,
            None => Ok(()),
        }
    }

    pub fn is_confirmed_by(&self, arrival: &BrowserRequest) -> bool {
        arrival.form.get("key").is_some_and(|key| Some(hash(key)) == self.key_hash)
    }

    async fn find(store: &Store, kind: ConsoleTokenKind, secret: &str) -> Result<Option<Self>, StoreError> {
        let stored = store.console_token_holder(kind, hash(secret)).await?;
        Ok(stored
            .and_then(|json| serde_json::from_slice::<Self>(&json).ok())
            .filter(|it| it.format == FORMAT))
    }

    fn token(&self, kind: ConsoleTokenKind, secret: &str, lifetime: Duration) -> ConsoleToken {
        let holder = Decider {
            name: self.credential.name().to_owned(),
            shown_as: self.credential.recorded_name(),
            reason: Some(self.credential.origin()),
        };
        let person = Bytes::from(serde_json::to_vec(self).unwrap_or_default());
        ConsoleToken { kind, secret_hash: hash(secret), holder, person, lifetime }
    }
}

fn hash(secret: &str) -> Digest {
    Digest::of(secret.as_bytes())
}
