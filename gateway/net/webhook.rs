//! Posting JSON, signed as Standard Webhooks describes. The URL is a secret, and is never shown.

use std::path::Path;

use aws_lc_rs::hmac;
use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use http::{
    Request, Response, Uri,
    header::{CONTENT_TYPE, USER_AGENT},
};
use http_body_util::Full;
use secrecy::ExposeSecret;
use url::{Position, Url};

use super::{Body, Pool, Reuse, SendError};
use crate::config::{Template, TemplateError, is_tamper_proof};

/// Each names the key and its table.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot fill in {0}: {1}")]
    Template(String, TemplateError),
    #[error("{0} must be an http or https URL with no user name or password in it")]
    Url(String),
    #[error("{0} must not be empty, and after `whsec_` it must be Base64")]
    Secret(String),
}

/// Where a webhook is configured.
pub struct Source<'a> {
    pub table: &'a str,
    /// The key under which `url` is written.
    pub url_key: &'a str,
    pub url: &'a Template,
    pub secret: Option<&'a Template>,
}

pub struct Webhook {
    pool: Pool,
    target: Uri,
    key: Option<hmac::Key>,
    /// Whether nobody on the network can read or change what passes.
    pub is_tamper_proof: bool,
}

/// Keeps its id across attempts, so that a receiver can drop repeats.
pub struct Message {
    id: String,
    body: Bytes,
}

impl Message {
    pub fn new(body: Bytes) -> Self {
        Self { id: format!("msg_{:032x}", fastrand::u128(..)), body }
    }
}

impl Webhook {
    pub fn new(source: &Source<'_>, root: &Path) -> Result<Self, Error> {
        let place = |key| format!("`{key}` under [{}]", source.table);
        let resolve = |key, template: &Template| {
            template.resolve(root).map_err(|error| Error::Template(place(key), error))
        };
        let bad_url = || Error::Url(place(source.url_key));
        let url = Url::parse(resolve(source.url_key, source.url)?.text.expose_secret())
            .ok()
            .filter(|url| url.username().is_empty() && url.password().is_none())
            .ok_or_else(bad_url)?;
        let key = |secret| {
            hmac_key(resolve("secret", secret)?.text.expose_secret())
                .ok_or_else(|| Error::Secret(place("secret")))
        };
        Ok(Self {
            key: source.secret.map(key).transpose()?,
            target: url[Position::BeforePath..Position::AfterQuery].parse().map_err(|_| bad_url())?,
            pool: Pool::new(&url).ok_or_else(bad_url)?,
            is_tamper_proof: is_tamper_proof(&url),
        })
    }

    /// One attempt. The caller bounds the wait.
    pub async fn post(&self, message: &Message) -> Result<Response<Body>, SendError> {
        let now = jiff::Timestamp::now().as_second();
        let mut request = Request::post(self.target.clone())
            .header(CONTENT_TYPE, "application/json")
            .header(USER_AGENT, super::USER_AGENT)
            .header("webhook-id", &message.id)
            .header("webhook-timestamp", now);
        if let Some(key) = &self.key {
            request = request.header("webhook-signature", signature(key, message, now));
        }
        let request = request.body(Full::new(message.body.clone()));
        let request = request.map_err(|error| SendError::NeverSent(std::io::Error::other(error)))?;
        self.pool.send(request, Reuse::Recent).await
    }
}

fn hmac_key(secret: &str) -> Option<hmac::Key> {
    let bytes = match secret.strip_prefix("whsec_") {
        Some(encoded) => BASE64_STANDARD.decode(encoded).ok()?,
        None => secret.into(),
    };
    (!bytes.is_empty()).then(|| hmac::Key::new(hmac::HMAC_SHA256, &bytes))
}

fn signature(key: &hmac::Key, message: &Message, time: i64) -> String {
    let mut signed = hmac::Context::with_key(key);
    signed.update(format!("{}.{time}.", message.id).as_bytes());
    signed.update(&message.body);
    format!("v1,{}", BASE64_STANDARD.encode(signed.sign()))
}
