//! What goes back, and OAuth's errors.

use std::fmt;

use bytes::Bytes;
use http::{
    HeaderName, HeaderValue, Response, StatusCode,
    header::{CONTENT_TYPE, LOCATION, RETRY_AFTER, WWW_AUTHENTICATE},
};
use serde_json::{Value, json};
use url::Url;

use crate::{model::text, store::StoreError};

pub type Reply = Response<Bytes>;
pub type Answer = Result<Reply, OAuthError>;

/// The console's, but for two. `form-action` would stop the redirects that follow consent, and an opener policy
/// would cut a web client off from its pop-up.
const GUARDS: [(&str, &str); 5] = [
    (
        "content-security-policy",
        "default-src 'none'; style-src 'self'; img-src 'self'; base-uri 'none'; frame-ancestors 'none'",
    ),
    ("x-content-type-options", "nosniff"),
    ("x-frame-options", "DENY"),
    ("referrer-policy", "same-origin"),
    ("cache-control", "no-store"),
];

const INVALID_CLIENT: &str = "invalid_client";
const UNAVAILABLE: &str = "temporarily_unavailable";

pub struct OAuthError {
    pub code: &'static str,
    /// Fixed, so that nothing of a request or of the installation is in it.
    pub description: &'static str,
    /// For the audit log alone.
    cause: Option<String>,
}

impl OAuthError {
    pub fn new(code: &'static str, description: &'static str) -> Self {
        Self { code, description, cause: None }
    }

    pub fn invalid_request(description: &'static str) -> Self {
        Self::new("invalid_request", description)
    }

    pub fn invalid_client(description: &'static str) -> Self {
        Self::new(INVALID_CLIENT, description)
    }

    pub fn invalid_grant(cause: impl fmt::Display) -> Self {
        Self::new("invalid_grant", "This grant is not valid, or no longer; sign in again").because(cause)
    }

    pub fn invalid_target() -> Self {
        Self::new(
            "invalid_target",
            "The resource must be the URL of the gateway or toolset being signed in to",
        )
    }

    pub fn unavailable(cause: impl fmt::Display) -> Self {
        Self::new(UNAVAILABLE, "Signing in is not possible now; try again shortly").because(cause)
    }

    pub fn because(self, cause: impl fmt::Display) -> Self {
        Self { cause: Some(text::one_line(&text::clip(&cause.to_string(), 1000)).into_owned()), ..self }
    }

    pub fn is_transient(&self) -> bool {
        self.code == UNAVAILABLE
    }

    pub fn to_json(&self) -> Reply {
        let (status, header) = match self.code {
            INVALID_CLIENT => (StatusCode::UNAUTHORIZED, Some((WWW_AUTHENTICATE, "Basic realm=\"pinwall\""))),
            UNAVAILABLE => (StatusCode::SERVICE_UNAVAILABLE, Some((RETRY_AFTER, "1"))),
            _ => (StatusCode::BAD_REQUEST, None),
        };
        let mut reply = json(status, json!({"error": self.code, "error_description": self.description}));
        reply.headers_mut().extend(header.map(|(name, value)| (name, HeaderValue::from_static(value))));
        reply
    }
}

impl fmt::Display for OAuthError {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}: {}", self.code, self.cause.as_deref().unwrap_or(self.description))
    }
}

impl From<StoreError> for OAuthError {
    fn from(error: StoreError) -> Self {
        Self::unavailable(error)
    }
}

/// Members that are null are left out.
pub fn json(status: StatusCode, mut document: Value) -> Reply {
    if let Some(members) = document.as_object_mut() {
        members.retain(|_, member| !member.is_null());
    }
    respond(status, "application/json", document.to_string())
}

/// 303, so that no browser sends a form on.
pub fn redirect(address: &Url) -> Reply {
    let mut reply = respond(StatusCode::SEE_OTHER, "text/plain", "");
    reply.headers_mut().extend(address.as_str().parse::<HeaderValue>().ok().map(|value| (LOCATION, value)));
    reply
}

pub fn respond(status: StatusCode, media_type: &'static str, body: impl Into<Bytes>) -> Reply {
    let mut reply = Response::new(body.into());
    *reply.status_mut() = status;
    let headers = reply.headers_mut();
    headers.insert(CONTENT_TYPE, HeaderValue::from_static(media_type));
    headers
        .extend(GUARDS.map(|(name, value)| (HeaderName::from_static(name), HeaderValue::from_static(value))));
    reply
}
