//! Posting one message, signed as Standard Webhooks describes. The URL is a secret, and is never shown.

use std::{path::Path, time::Duration};

use aws_lc_rs::hmac;
use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use http::{
    Request, StatusCode, Uri,
    header::{CONTENT_TYPE, RETRY_AFTER, USER_AGENT},
};
use http_body_util::Full;
use secrecy::ExposeSecret;
use tokio::time::{sleep, timeout};
use url::{Position, Url};

use crate::{
    config::{NotifySettings, Template, TemplateError},
    net::{Pool, Reuse},
};

const ATTEMPT_TIMEOUT: Duration = Duration::from_secs(10);
const PAUSES: [Duration; 3] = [Duration::from_millis(500), Duration::from_secs(3), Duration::from_secs(15)];
const MAX_RETRY_AFTER: Duration = Duration::from_secs(60);
const MAX_ANSWER_BYTES: usize = 64 << 10;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot fill in `{0}` under [notify]: {1}")]
    Template(&'static str, TemplateError),
    #[error("`webhook` under [notify] must be an http or https URL with no user name or password in it")]
    Url,
    #[error("`secret` under [notify] must not be empty, and after `whsec_` it must be Base64")]
    Secret,
}

pub struct Webhook {
    pool: Pool,
    target: Uri,
    key: Option<hmac::Key>,
}

/// Keeps its id across attempts, so that a receiver can drop repeats.
pub struct Message {
    id: String,
    body: Bytes,
}

struct Undelivered {
    cause: String,
    /// The least wait before another attempt, if one could succeed.
    retry: Option<Duration>,
}

impl Message {
    pub fn new(body: serde_json::Value) -> Self {
        Self { id: format!("msg_{:032x}", fastrand::u128(..)), body: body.to_string().into() }
    }
}

impl Webhook {
    pub fn new(settings: &NotifySettings, root: &Path) -> Result<Self, Error> {
        let resolve =
            |key, template: &Template| template.resolve(root).map_err(|error| Error::Template(key, error));
        let url = Url::parse(resolve("webhook", &settings.webhook)?.text.expose_secret())
            .ok()
            .filter(|url| url.username().is_empty() && url.password().is_none())
            .ok_or(Error::Url)?;
        let key = match &settings.secret {
            Some(secret) => {
                Some(hmac_key(resolve("secret", secret)?.text.expose_secret()).ok_or(Error::Secret)?)
            }
            None => None,
        };
        let target = url[Position::BeforePath..Position::AfterQuery].parse().map_err(|_| Error::Url)?;
        Ok(Self { pool: Pool::new(&url).ok_or(Error::Url)?, target, key })
    }

    pub async fn deliver(&self, message: &Message) {
        let mut pauses = PAUSES.into_iter();
        loop {
            let attempt = timeout(ATTEMPT_TIMEOUT, self.attempt(message)).await;
            let Err(Undelivered { cause, retry }) =
                attempt.unwrap_or_else(|late| Err(Undelivered::for_now(late)))
            else {
                return;
            };
            match retry.zip(pauses.next()) {
                Some((asked, pause)) => sleep(asked.max(pause)).await,
                None => return tracing::warn!("gave up on a message to the [notify] webhook: {cause}"),
            }
        }
    }

    async fn attempt(&self, message: &Message) -> Result<(), Undelivered> {
        let now = jiff::Timestamp::now().as_second();
        let mut request = Request::post(self.target.clone())
            .header(CONTENT_TYPE, "application/json")
            .header(USER_AGENT, concat!("pinwall/", env!("CARGO_PKG_VERSION")))
            .header("webhook-id", &message.id)
            .header("webhook-timestamp", now);
        if let Some(key) = &self.key {
            request = request.header("webhook-signature", signature(key, message, now));
        }
        let request = request.body(Full::new(message.body.clone())).map_err(Undelivered::for_now)?;
        let (head, body) =
            self.pool.send(request, Reuse::Recent).await.map_err(Undelivered::for_now)?.into_parts();
        if head.status.is_success() {
            // Only so that the connection can be used again.
            let _ = timeout(Duration::from_secs(1), body.read_all(MAX_ANSWER_BYTES)).await;
            return Ok(());
        }
        let passing = head.status.is_server_error()
            || matches!(head.status, StatusCode::REQUEST_TIMEOUT | StatusCode::TOO_MANY_REQUESTS);
        let asked = head.headers.get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
        let retry = passing.then(|| Duration::from_secs(asked.unwrap_or(0)).min(MAX_RETRY_AFTER));
        Err(Undelivered { cause: format!("it answered {}", head.status), retry })
    }
}

impl Undelivered {
    fn for_now(cause: impl ToString) -> Self {
        Self { cause: cause.to_string(), retry: Some(Duration::ZERO) }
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
    let signed = [format!("{}.{time}.", message.id).as_bytes(), &message.body].concat();
    format!("v1,{}", BASE64_STANDARD.encode(hmac::sign(key, &signed)))
}
