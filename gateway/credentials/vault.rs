//! Where tokens are kept: the store, behind a cipher.

use std::{
    path::Path,
    sync::{Arc, OnceLock},
    time::Duration,
};

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use bytes::Bytes;
use jiff::Timestamp;
use secrecy::ExposeSecret;
use serde::{Serialize, de::DeserializeOwned};

use super::{server::Providers, tokens::Credential};
use crate::{
    config::{Folder, Settings, Template},
    model::Digest,
    store::{Cipher, Reading, Store, Unreadable},
    upstream::Cause,
};

/// It reads no key and opens no store until a token is needed.
#[derive(Clone)]
pub struct Vault(Arc<Parts>);

struct Parts {
    folder: Folder,
    settings: Settings,
    store: OnceLock<Store>,
    cipher: OnceLock<Cipher>,
    providers: Providers,
}

impl Vault {
    pub fn new(folder: &Folder, settings: &Settings) -> Self {
        let (store, cipher, providers) = Default::default();
        Self(Arc::new(Parts { folder: folder.clone(), settings: settings.clone(), store, cipher, providers }))
    }

    /// Shares a connection that is open anyway, and checks the configured keys before anyone needs them.
    pub fn attach(&self, store: &Store) -> Result<(), Cause> {
        self.0.store.get_or_init(|| store.clone());
        self.check_keys()
    }

    pub fn check_keys(&self) -> Result<(), Cause> {
        if self.0.settings.store.token_keys.is_empty() { Ok(()) } else { self.cipher().map(drop) }
    }

    pub(super) fn store(&self) -> Result<&Store, Cause> {
        lazily(&self.0.store, || Store::open(&self.0.folder, &self.0.settings).map_err(Cause::new))
    }

    pub(super) fn cipher(&self) -> Result<&Cipher, Cause> {
        lazily(&self.0.cipher, || {
            Cipher::load(&self.0.folder, &self.0.settings.store.token_keys).map_err(Cause::new)
        })
    }

    pub(super) fn providers(&self) -> &Providers {
        &self.0.providers
    }

    /// A credential under a lost key counts as absent, and stays in the store until another replaces it.
    pub(super) async fn read(&self, slot: Digest) -> Result<(Option<Credential>, Reading), Cause> {
        let cipher = self.cipher()?;
        let (sealed, reading) = self.store()?.credential(slot).await.map_err(Cause::new)?;
        match sealed.map(|sealed| cipher.open(slot, &sealed)).transpose() {
            Ok(found) => Ok((found, reading)),
            Err(Unreadable::Newer) => Err(Cause::new("a newer pinwall stored its token; upgrade this one")),
            Err(Unreadable::Foreign) => {
                tracing::warn!(
                    "no key opens a stored token; put the earlier key back in `token_keys`, or log in again"
                );
                Ok((None, reading))
            }
        }
    }

    pub(super) fn seal(&self, slot: Digest, credential: &Credential) -> Result<Bytes, Cause> {
        self.cipher()?.seal(slot, credential).map_err(Cause::new)
    }

    /// Seals what a browser or a client is to carry. It opens for no other purpose, and only for that long.
    pub fn wrap(
        &self,
        purpose: &str,
        lifetime: Duration,
        contents: &impl Serialize,
    ) -> Result<String, Cause> {
        let expiry = Timestamp::now().checked_add(lifetime).unwrap_or(Timestamp::MAX);
        let sealed = self.cipher()?.seal(Digest::of(purpose.as_bytes()), &(expiry, contents));
        Ok(URL_SAFE_NO_PAD.encode(sealed.map_err(Cause::new)?))
    }

    pub fn unwrap<T: DeserializeOwned>(&self, purpose: &str, text: &str) -> Option<T> {
        let sealed = URL_SAFE_NO_PAD.decode(text).ok()?;
        let (expiry, contents) = self.cipher().ok()?.open(Digest::of(purpose.as_bytes()), &sealed).ok()?;
        (Timestamp::now() < expiry).then_some(contents)
    }

    /// Reads variables and files afresh, so that a replaced secret is used for the next token.
    pub fn fill(&self, template: &Template) -> Result<String, Cause> {
        Ok(template.resolve(self.root()).map_err(Cause::new)?.text.expose_secret().trim().to_owned())
    }

    pub(super) fn public_url(&self) -> Option<&url::Url> {
        self.0.settings.public_url.as_ref()
    }

    pub(super) fn root(&self) -> &Path {
        &self.0.folder.root
    }
}

fn lazily<T>(cell: &OnceLock<T>, make: impl FnOnce() -> Result<T, Cause>) -> Result<&T, Cause> {
    cell.get().map_or_else(|| make().map(|made| cell.get_or_init(|| made)), Ok)
}
