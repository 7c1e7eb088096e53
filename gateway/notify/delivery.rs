//! Getting one message to the webhook, in several attempts if need be.

use std::time::Duration;

use http::{StatusCode, header::RETRY_AFTER};
use tokio::time::{sleep, timeout};

use crate::net::webhook::{Message, Webhook};

const ATTEMPT_TIMEOUT: Duration = Duration::from_secs(10);
const PAUSES: [Duration; 3] = [Duration::from_millis(500), Duration::from_secs(3), Duration::from_secs(15)];
const MAX_RETRY_AFTER: Duration = Duration::from_secs(60);
const MAX_ANSWER_BYTES: usize = 64 << 10;

struct Undelivered {
    cause: String,
    /// The least wait before another attempt, if one could succeed.
    retry: Option<Duration>,
}

pub async fn deliver(webhook: &Webhook, message: &Message) {
    let mut pauses = PAUSES.into_iter();
    loop {
        let attempt = timeout(ATTEMPT_TIMEOUT, attempt(webhook, message)).await;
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

async fn attempt(webhook: &Webhook, message: &Message) -> Result<(), Undelivered> {
    let (head, body) = webhook.post(message).await.map_err(Undelivered::for_now)?.into_parts();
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

impl Undelivered {
    fn for_now(cause: impl ToString) -> Self {
        Self { cause: cause.to_string(), retry: Some(Duration::ZERO) }
    }
}
