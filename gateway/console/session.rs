//! One-time links and sessions. They live in the store, so any replica honours them.
//!
//! A session has two secrets. The cookie is enough to read. To decide, a form must also carry the key, which
//! is sent once, at sign-in, and kept in the origin's storage. Browsers hand a host's cookies to every port
//! of it, so an agent's own server on this machine can get the cookie, but never the key.

use std::time::Duration;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use url::Url;

use super::{
    BrowserRequest,
    person::{Credential, Person},
};
use crate::{
    catalog::Catalog,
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
}

pub(super) struct Secrets {
    pub cookie: String,
    pub key: String,
}

pub async fn make_link(
    store: &Store,
    mut console: Url,
    name: &str,
    decides: bool,
) -> Result<Url, StoreError> {
    let (secret, credential) = (random_token(), Credential::Operator { name: name.to_owned(), decides });
    let link = ConsoleSession { format: FORMAT, credential, key_hash: None };
    store.issue_console_token(link.token(ConsoleTokenKind::Link, &secret, LINK_LIFETIME), None).await?;
    console.set_path("/sign-in");
    console.query_pairs_mut().append_pair("link", &secret);
    Ok(console)
}

impl ConsoleSession {
    /// `None` if it was to be in exchange for a link that is no longer good.
    pub async fn open(
        store: &Store,
        credential: Credential,
        lifetime: Duration,
        link: Option<&str>,
    ) -> Result<Option<Secrets>, StoreError> {
        let secrets = Secrets { cookie: random_token(), key: random_token() };
        let session = Self { format: FORMAT, credential, key_hash: Some(hash(&secrets.key)) };
        let token = session.token(ConsoleTokenKind::Session, &secrets.cookie, lifetime);
        Ok(store.issue_console_token(token, link.map(hash)).await?.then_some(secrets))
    }

    pub async fn of(arrival: &BrowserRequest, store: &Store) -> Result<Option<Self>, StoreError> {
        let Some(cookie) = arrival.cookie(COOKIE) else { return Ok(None) };
        Self::find(store, ConsoleTokenKind::Session, &cookie).await
    }

    /// Whom a link would sign in. Asking does not spend it.
    pub async fn behind_link(store: &Store, link: &str) -> Result<Option<Credential>, StoreError> {
        Ok(Self::find(store, ConsoleTokenKind::Link, link).await?.map(|link| link.credential))
    }

    pub async fn end(arrival: &BrowserRequest, store: &Store) -> Result<(), StoreError> {
        let Some(cookie) = arrival.cookie(COOKIE) else { return Ok(()) };
        store.end_session(hash(&cookie)).await
    }

    /// `None` if the settings no longer let its holder in.
    pub fn person(&self, catalog: &Catalog) -> Option<Person> {
        Person::admit(&self.credential, catalog).ok()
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
