//! The Ed25519 keys that sign checkpoints, in the PEM forms that OpenSSL reads and writes.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use aws_lc_rs::signature::{ED25519, Ed25519KeyPair, KeyPair, UnparsedPublicKey};
use base64::prelude::{BASE64_STANDARD, Engine};
use rustls::pki_types::{PrivatePkcs8KeyDer, SubjectPublicKeyInfoDer, pem::PemObject};
use secrecy::ExposeSecret;

use super::Error;
use crate::config::{self, AuditSettings, Folder, Template};

/// What precedes the 32 bytes of an Ed25519 key in a SubjectPublicKeyInfo (RFC 8410).
const PUBLIC_KEY_HEADER: &[u8] = b"\x30\x2a\x30\x05\x06\x03\x2b\x65\x70\x03\x21\x00";

const KEPT_KEY: &str = "audit-signing-key.pem";

pub struct SigningKey(Ed25519KeyPair);

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct PublicKey(Vec<u8>);

impl SigningKey {
    /// The configured key, or else the state folder's own. Its public half is left beside the log, so
    /// that verifying needs no secret and outlives a change of key.
    pub fn load(settings: &AuditSettings, folder: &Folder) -> Result<Self, Error> {
        let key = match &settings.signing_key {
            Some(template) => Self::configured(template, folder)?,
            None => Self::kept_at(&folder.state.join(KEPT_KEY))?,
        };
        let public = key.public();
        let path = public_keys(folder).join(format!("{}.pem", public.id()));
        create_once(&path, 0o644, || Ok(public.pem()))?;
        Ok(key)
    }

    /// The same key, if it is at hand. None is made.
    pub fn existing(settings: &AuditSettings, folder: &Folder) -> Option<Self> {
        match &settings.signing_key {
            Some(template) => Self::configured(template, folder).ok(),
            None => Self::from_pem(&fs::read(folder.state.join(KEPT_KEY)).ok()?),
        }
    }

    fn configured(template: &Template, folder: &Folder) -> Result<Self, Error> {
        Self::from_pem(template.resolve(&folder.root)?.text.expose_secret().as_bytes())
            .ok_or_else(|| Error::SigningKey("`signing_key` under [audit]".into()))
    }

    fn kept_at(path: &Path) -> Result<Self, Error> {
        create_once(path, 0o600, || {
            let der =
                Ed25519KeyPair::generate().and_then(|pair| pair.to_pkcs8v1()).map_err(io::Error::other)?;
            Ok(pem("PRIVATE KEY", der.as_ref()))
        })?;
        Self::from_pem(&fs::read(path).map_err(Error::on("read", path))?)
            .ok_or_else(|| Error::SigningKey(path.display().to_string()))
    }

    fn from_pem(pem: &[u8]) -> Option<Self> {
        let der = PrivatePkcs8KeyDer::from_pem_slice(pem).ok()?;
        Ed25519KeyPair::from_pkcs8(der.secret_pkcs8_der()).ok().map(Self)
    }

    pub fn public(&self) -> PublicKey {
        PublicKey(self.0.public_key().as_ref().to_vec())
    }

    /// In Base64.
    pub fn sign(&self, message: &[u8]) -> String {
        BASE64_STANDARD.encode(self.0.sign(message))
    }
}

impl PublicKey {
    pub fn read(path: &Path) -> Result<Self, Error> {
        let pem =
            config::read_text(path).map_err(io::Error::other).map_err(Error::on("use the key", path))?;
        SubjectPublicKeyInfoDer::from_pem_slice(pem.as_bytes())
            .ok()
            .and_then(|der| der.strip_prefix(PUBLIC_KEY_HEADER).map(|key| Self(key.to_vec())))
            .filter(|key| key.0.len() == 32)
            .ok_or_else(|| Error::PublicKey(path.display().to_string()))
    }

    pub fn pem(&self) -> String {
        pem("PUBLIC KEY", &[PUBLIC_KEY_HEADER, &self.0].concat())
    }

    /// The key's first bytes, by which a checkpoint names it.
    pub fn id(&self) -> String {
        hex::encode(&self.0[..8])
    }

    pub fn signed(&self, message: &[u8], signature: &str) -> bool {
        let key = UnparsedPublicKey::new(&ED25519, &self.0);
        BASE64_STANDARD.decode(signature).is_ok_and(|signature| key.verify(message, &signature).is_ok())
    }
}

pub fn check_signing_key(template: &Template, folder: &Folder) -> Result<(), Error> {
    SigningKey::configured(template, folder).map(drop)
}

pub fn public_keys(folder: &Folder) -> PathBuf {
    super::directory(folder).join("keys")
}

fn pem(label: &str, der: &[u8]) -> String {
    format!("-----BEGIN {label}-----\n{}\n-----END {label}-----\n", BASE64_STANDARD.encode(der))
}

fn create_once(path: &Path, mode: u32, content: impl FnOnce() -> io::Result<String>) -> Result<(), Error> {
    config::create_once(path, mode, content).map_err(Error::on("create", path))
}
