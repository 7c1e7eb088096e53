//! What goes back: the frame around every page, the headers that confine it, and pages of bad news.

use std::{fmt, io};

use askama::{
    Template,
    filters::{Escaper, Html},
};
use bytes::Bytes;
use http::{
    HeaderName, HeaderValue, Response, StatusCode,
    header::{CACHE_CONTROL, CONTENT_TYPE, LOCATION},
};
use http_body_util::{BodyExt, Full, combinators::UnsyncBoxBody};

use super::{person::Person, widgets::Tab};
use crate::{audit, model::text, store::StoreError};

pub type Reply = Response<UnsyncBoxBody<Bytes, io::Error>>;
pub type Answer = Result<Reply, ErrorPage>;

pub const STYLE: &str = include_str!("assets/console.css");
pub const ICON: &str = include_str!("assets/icon.svg");

const GUARDS: [(&str, &str); 6] = [
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; form-action 'self'; \
         base-uri 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'",
    ),
    ("x-content-type-options", "nosniff"),
    ("x-frame-options", "DENY"),
    // Under `no-referrer`, a form would be sent with no `Origin` to check.
    ("referrer-policy", "same-origin"),
    ("cross-origin-opener-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
];

const SECTIONS: [(&str, &str); 7] = [
    ("Overview", "/"),
    ("Approvals", "/approvals"),
    ("Drift", "/drift"),
    ("Catalog", "/catalog"),
    ("Budgets", "/budgets"),
    ("People", "/people"),
    ("Audit", "/audit"),
];

/// Escapes every value in the console's templates: markup stays text, and hidden characters are spelled out.
#[derive(Clone, Copy)]
pub struct Inert;

#[derive(Template)]
#[template(path = "frame.htm")]
struct Frame<'a> {
    title: &'a str,
    person: Option<&'a Person>,
    sections: Vec<Tab>,
    content: String,
}

#[derive(Template, Clone)]
#[template(path = "trouble.htm")]
pub struct ErrorPage {
    status: StatusCode,
    pub title: &'static str,
    pub message: String,
}

impl Escaper for Inert {
    fn write_escaped_str<W: fmt::Write>(&self, out: W, value: &str) -> fmt::Result {
        Html.write_escaped_str(out, &text::visible(value))
    }
}

/// `section` is the address of the entry that the navigation marks.
pub fn page(person: Option<&Person>, section: &str, title: &str, content: &impl Template) -> Reply {
    let sections = Tab::row(&SECTIONS, section);
    match content.render().and_then(|content| Frame { title, person, sections, content }.render()) {
        Ok(html) => respond(StatusCode::OK, "text/html; charset=utf-8", html.into()),
        Err(error) => respond(StatusCode::INTERNAL_SERVER_ERROR, "text/plain", error.to_string().into()),
    }
}

pub fn redirect(address: &str) -> Reply {
    let mut reply = respond(StatusCode::SEE_OTHER, "text/plain", Bytes::new());
    reply.headers_mut().insert(LOCATION, address.try_into().unwrap_or(HeaderValue::from_static("/")));
    reply
}

/// Has the browser ask again shortly, for a page whose figures are still being gathered.
pub fn unfinished(mut reply: Reply) -> Reply {
    reply.headers_mut().insert("refresh", HeaderValue::from_static("1"));
    reply
}

pub fn asset(path: &str) -> Option<Reply> {
    let (media_type, content) = match path {
        "/console.css" => ("text/css; charset=utf-8", STYLE),
        "/console.js" => ("text/javascript; charset=utf-8", include_str!("assets/console.js")),
        "/icon.svg" => ("image/svg+xml", ICON),
        _ => return None,
    };
    let mut reply = respond(StatusCode::OK, media_type, content.into());
    reply.headers_mut().insert(CACHE_CONTROL, HeaderValue::from_static("max-age=60"));
    Some(reply)
}

pub fn guarded(mut reply: Reply) -> Reply {
    let headers = reply.headers_mut();
    headers
        .extend(GUARDS.map(|(name, value)| (HeaderName::from_static(name), HeaderValue::from_static(value))));
    headers.entry(CACHE_CONTROL).or_insert(HeaderValue::from_static("no-store"));
    reply
}

pub fn respond(status: StatusCode, media_type: &'static str, body: Bytes) -> Reply {
    let mut reply = Response::new(Full::new(body).map_err(io::Error::other).boxed_unsync());
    *reply.status_mut() = status;
    reply.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(media_type));
    reply
}

impl ErrorPage {
    pub fn new(status: StatusCode, title: &'static str, message: impl Into<String>) -> Self {
        Self { status, title, message: message.into() }
    }

    pub fn missing(message: impl Into<String>) -> Self {
        Self::new(StatusCode::NOT_FOUND, "Not found", message)
    }

    pub fn forbidden(message: impl Into<String>) -> Self {
        Self::new(StatusCode::FORBIDDEN, "Not allowed", message)
    }

    pub fn field(name: &str, problem: impl fmt::Display) -> Self {
        Self::new(StatusCode::BAD_REQUEST, "That cannot be read", format!("Check “{name}”: {problem}."))
    }

    pub fn busy() -> Self {
        Self::unavailable("The console is busy with other people's requests. Try again shortly.")
    }

    pub fn unavailable(message: impl Into<String>) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, "Not available now", message)
    }

    pub fn page(self, person: Option<&Person>) -> Reply {
        let reply = page(person, "", self.title, &self);
        self.colours(reply)
    }

    /// Gives its status to a page that shows its message in place.
    pub fn colours(&self, mut reply: Reply) -> Reply {
        *reply.status_mut() = self.status;
        reply
    }
}

/// The cause names a host or a file, and this may be a stranger.
impl From<StoreError> for ErrorPage {
    fn from(error: StoreError) -> Self {
        tracing::warn!("the console cannot use the store: {error}");
        Self::unavailable("The store cannot be used; the gateway's log says why. Try again shortly.")
    }
}

impl From<audit::Error> for ErrorPage {
    fn from(error: audit::Error) -> Self {
        Self::unavailable(format!("The audit log cannot be read: {error}."))
    }
}
