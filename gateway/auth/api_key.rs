//! Making API keys.

use std::io;

use aws_lc_rs::{digest, rand};
use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};

use crate::{
    config::{Config, Folder, edit},
    model::Failure,
};

pub struct ApiKey {
    /// Shown once, and stored nowhere.
    pub text: String,
    /// As `keys` in a caller's entry has it.
    pub hash: String,
}

impl ApiKey {
    pub fn generate() -> io::Result<Self> {
        let mut random = [0; 32];
        rand::fill(&mut random).map_err(|_| io::Error::other("the system gave no random numbers"))?;
        // The prefix lets secret scanners recognise a leaked key.
        let text = format!("pinwall_{}", URL_SAFE_NO_PAD.encode(random));
        let hash = format!("sha256:{}", hex::encode(digest::digest(&digest::SHA256, text.as_bytes())));
        Ok(Self { text, hash })
    }

    /// Makes a key, adds its hash to the caller's entry, and names the file that it changed. `None` for a caller
    /// that signs in with tokens, since a key would get all that its entry allows any of them.
    pub fn issue(folder: &Folder, caller: &str) -> Result<Option<(Self, String)>, Failure> {
        if Config::load(folder)?.policies.callers.get(caller).is_some_and(|entry| entry.issuer.is_some()) {
            return Ok(None);
        }
        let key = Self::generate()?;
        let file = edit::add_key(folder, caller, &key.hash)?;
        Ok(Some((key, file)))
    }
}
