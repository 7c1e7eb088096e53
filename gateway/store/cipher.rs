//! The one place that seals: what the store keeps, and what browsers and callers carry.

use std::{io, path::Path};

use aws_lc_rs::aead::{AES_256_GCM_SIV, Aad, NONCE_LEN, Nonce, RandomizedNonceKey};
use bytes::Bytes;
use secrecy::ExposeSecret;
use serde::{Serialize, de::DeserializeOwned};

use crate::{
    config::{Folder, Template, create_once, read_text},
    model::Digest,
};

pub(super) const FORMAT: u8 = 1;
const KEY_FILE: &str = "token.key";
const MIN_KEY_BYTES: usize = 32;

/// The first key encrypts. All of them decrypt, which lets an operator replace one.
pub struct Cipher(Vec<RandomizedNonceKey>);

#[derive(Debug, PartialEq, Eq)]
pub enum Unreadable {
    Newer,
    /// Another key, another context, or altered.
    Foreign,
}

impl Cipher {
    /// Under keys that the store never sees. With none in the settings, one is made in the state folder.
    pub fn load(folder: &Folder, keys: &[Template]) -> io::Result<Self> {
        if keys.is_empty() {
            let path = folder.state.join(KEY_FILE);
            let key = own_key(&path).and_then(|key| derive(&key));
            let key = key.map_err(|why| io::Error::other(format!("cannot use {}: {why}", path.display())))?;
            return Ok(Self(vec![key]));
        }
        let resolve = |key: &Template| {
            derive(key.resolve(&folder.root).map_err(io::Error::other)?.text.expose_secret())
        };
        let keys = keys.iter().map(resolve).collect::<Result<_, _>>();
        keys.map(Self).map_err(|why| io::Error::other(format!("`token_keys` in [store]: {why}")))
    }

    /// Under one key that the caller keeps.
    pub fn with_key(key: &[u8; 32]) -> io::Result<Self> {
        Ok(Self(vec![aead_key(key)?]))
    }

    /// `context` says whose it is and what for. Opening needs the same.
    pub fn seal(&self, context: Digest, contents: &impl Serialize) -> io::Result<Bytes> {
        self.encrypt(context, &serde_json::to_vec(contents)?)
    }

    pub fn open<T: DeserializeOwned>(&self, context: Digest, sealed: &[u8]) -> Result<T, Unreadable> {
        serde_json::from_slice(&self.decrypt(context, sealed)?).map_err(|_| Unreadable::Foreign)
    }

    /// Seals `body` in place, and returns the nonce that opens it.
    pub fn seal_in_place(&self, context: Digest, body: &mut Vec<u8>) -> io::Result<[u8; NONCE_LEN]> {
        let key = self.0.first().ok_or_else(|| io::Error::other("there is no key to encrypt with"))?;
        let nonce = key.seal_in_place_append_tag(Aad::from(context.as_bytes()), body);
        Ok(*nonce.map_err(io::Error::other)?.as_ref())
    }

    pub fn open_with_nonce(&self, context: Digest, nonce: &[u8; NONCE_LEN], body: &[u8]) -> Option<Bytes> {
        self.0.iter().find_map(|key| {
            let mut body = body.to_vec();
            let length =
                key.open_in_place(Nonce::from(nonce), Aad::from(context.as_bytes()), &mut body).ok()?.len();
            body.truncate(length);
            Some(body.into())
        })
    }

    /// The format, the nonce, and the sealed body.
    pub(super) fn encrypt(&self, context: Digest, plain: &[u8]) -> io::Result<Bytes> {
        let mut sealed = Vec::with_capacity(1 + NONCE_LEN + plain.len() + AES_256_GCM_SIV.tag_len());
        sealed.extend_from_slice(plain);
        let nonce = self.seal_in_place(context, &mut sealed)?;
        sealed.splice(..0, [FORMAT].into_iter().chain(nonce));
        Ok(sealed.into())
    }

    pub(super) fn decrypt(&self, context: Digest, sealed: &[u8]) -> Result<Bytes, Unreadable> {
        let (nonce, body) = match sealed.split_first() {
            Some((&FORMAT, rest)) => rest.split_first_chunk().ok_or(Unreadable::Foreign)?,
            Some((&format, _)) if format > FORMAT => return Err(Unreadable::Newer),
            _ => return Err(Unreadable::Foreign),
        };
        self.open_with_nonce(context, nonce, body).ok_or(Unreadable::Foreign)
    }
}

fn derive(text: &str) -> io::Result<RandomizedNonceKey> {
    if text.trim().len() < MIN_KEY_BYTES {
        let advice = "make one with `openssl rand -hex 32`";
        return Err(io::Error::other(format!("a key has at least {MIN_KEY_BYTES} characters; {advice}")));
    }
    aead_key(&blake3::derive_key("pinwall token encryption 1", text.trim().as_bytes()))
}

fn aead_key(key: &[u8; 32]) -> io::Result<RandomizedNonceKey> {
    RandomizedNonceKey::new(&AES_256_GCM_SIV, key).map_err(io::Error::other)
}

fn own_key(path: &Path) -> io::Result<String> {
    create_once(path, 0o600, || {
        let mut key = [0; 32];
        aws_lc_rs::rand::fill(&mut key).map_err(io::Error::other)?;
        Ok(hex::encode(key) + "\n")
    })?;
    read_text(path).map_err(io::Error::other)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_same_context_and_a_listed_key_open_it() {
        let cipher =
            |keys: &[&str]| Cipher(keys.iter().map(|key| derive(&key.repeat(32)).unwrap()).collect());
        let (mine, yours) = (Digest::of(b"mine"), Digest::of(b"yours"));
        let sealed = cipher(&["a"]).seal(mine, &7).unwrap();
        assert_eq!(cipher(&["b", "a"]).open(mine, &sealed), Ok(7));
        assert_eq!(cipher(&["b"]).open::<u8>(mine, &sealed), Err(Unreadable::Foreign));
        assert_eq!(cipher(&["a"]).open::<u8>(yours, &sealed), Err(Unreadable::Foreign));
        assert_eq!(cipher(&["a"]).open::<u8>(mine, &[&[2], &sealed[1..]].concat()), Err(Unreadable::Newer));
        for length in 0..sealed.len() {
            assert_eq!(cipher(&["a"]).open::<u8>(mine, &sealed[..length]), Err(Unreadable::Foreign));
        }
    }
}
