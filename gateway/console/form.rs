//! Forms that decide, and the answers to those that decided nothing. A typed reason is never lost.

use std::time::Duration;

use askama::Template;
use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use http::{Method, StatusCode};
use serde::{Deserialize, Serialize};
use url::Url;

use super::{
    BrowserRequest, Cookies, ErrorPage, Reply, Visit,
    person::{Bar, Person},
    request::link,
    response::page,
    sign_in::own_page,
};
use crate::{review::page::Tone, store::EntryId};

pub const MAX_REASON_CHARS: usize = 500;
const DRAFT_COOKIE: &str = "draft";
const DRAFT_LIFETIME: Duration = Duration::from_hours(1);

/// The value, label and tone of a button.
pub type Choice = (&'static str, &'static str, Tone);

/// A form that decides, or the reason why this person cannot.
#[derive(Template)]
#[template(path = "prompt.htm")]
pub struct Prompt {
    action: String,
    shown_to: String,
    bar: Option<Bar>,
    choices: Vec<Choice>,
    longest: usize,
    /// The reason that they typed here, when that decided nothing.
    pub draft: Option<String>,
    pub asks_reason: bool,
    /// Whether a grant can also trust the destinations.
    pub offers_trust: bool,
    /// The latest entry of a suspension's history.
    pub seen: Option<EntryId>,
}

/// What was typed into a form. A cookie keeps it until it has been sent with success.
#[derive(Serialize, Deserialize)]
pub struct Draft {
    /// The one that has the form.
    pub page: String,
    shown_to: String,
    choice: String,
    reason: Option<String>,
}

/// A form as it came in.
pub struct SentForm {
    draft: Draft,
    base: Url,
    has_cookie: bool,
}

/// Says what became of a form, and leads on.
#[derive(Template)]
#[template(path = "notice.htm")]
pub struct Notice<'a> {
    pub title: &'a str,
    pub message: &'a str,
    /// One that was not recorded.
    pub reason: Option<&'a str>,
    /// Its address and its label.
    pub link: (&'a str, &'a str),
}

impl Prompt {
    /// `action` is also the address of a page with this form.
    pub fn new(visit: &Visit, action: String, right: Result<(), Bar>, choices: &[Choice]) -> Self {
        let is_for_this =
            |it: &Draft| it.page == action && choices.iter().any(|choice| choice.0 == it.choice);
        Self {
            draft: Draft::of(&visit.arrival, &visit.person).filter(is_for_this).and_then(|it| it.reason),
            action,
            shown_to: visit.person.tag(),
            bar: right.err(),
            choices: choices.to_vec(),
            longest: MAX_REASON_CHARS,
            asks_reason: true,
            offers_trust: false,
            seen: None,
        }
    }
}

impl Draft {
    /// Only its author gets it back.
    pub fn of(arrival: &BrowserRequest, person: &Person) -> Option<Self> {
        Self::kept(arrival).filter(|draft| draft.shown_to == person.tag())
    }

    fn kept(arrival: &BrowserRequest) -> Option<Self> {
        serde_json::from_slice(&URL_SAFE_NO_PAD.decode(arrival.cookie(DRAFT_COOKIE)?).ok()?).ok()
    }
}

impl SentForm {
    pub fn of(arrival: &BrowserRequest) -> Option<Self> {
        if arrival.method != Method::POST {
            return None;
        }
        let page = match arrival.segments() {
            ("trust", _) => "/trust".to_owned(),
            _ => own_page(arrival.uri.path_and_query().map_or("/", |here| here.as_str()), &arrival.base),
        };
        let field = |name| arrival.form.get(name).unwrap_or_default().to_owned();
        Some(Self {
            has_cookie: Draft::kept(arrival).is_some_and(|draft| draft.page == page),
            draft: Draft {
                page,
                shown_to: field("shown_to"),
                choice: field("choice"),
                reason: reason(arrival),
            },
            base: arrival.base.clone(),
        })
    }

    /// A tab outlives its session, and another tab can sign someone else in.
    pub fn was_shown_to(&self, person: &Person) -> bool {
        self.draft.shown_to == person.tag()
    }

    pub fn accepted(&self, mut reply: Reply) -> Reply {
        if self.has_cookie {
            Cookies(&self.base).set(reply.headers_mut(), DRAFT_COOKIE, "", Duration::ZERO);
        }
        reply
    }

    pub fn refused(&self, error: &ErrorPage, person: Option<&Person>) -> Reply {
        self.answer(error, person, (&self.draft.page, "See how it stands now"))
    }

    pub fn without_session(&self) -> Reply {
        let message = "Your session has ended. Sign in again, and you will be brought back to this form.";
        let error = ErrorPage::new(StatusCode::FORBIDDEN, "Nothing was decided", message);
        self.answer(&error, None, (&link("/sign-in", &[("next", &self.draft.page)]), "Sign in again"))
    }

    fn answer(&self, error: &ErrorPage, person: Option<&Person>, link: (&str, &str)) -> Reply {
        let reason = self.draft.reason.as_deref();
        let notice = Notice { title: error.title, message: &error.message, reason, link };
        let mut reply = error.colours(notice.page(person));
        let fits = reason.is_none_or(|reason| reason.chars().count() <= MAX_REASON_CHARS);
        if fits && (person.is_none() || reason.is_some() && reply.status() != StatusCode::NOT_FOUND) {
            let cookie = URL_SAFE_NO_PAD.encode(serde_json::to_vec(&self.draft).unwrap_or_default());
            Cookies(&self.base).set(reply.headers_mut(), DRAFT_COOKIE, &cookie, DRAFT_LIFETIME);
        }
        reply
    }
}

impl Notice<'_> {
    pub fn page(&self, person: Option<&Person>) -> Reply {
        page(person, "", self.title, self)
    }
}

/// With its line breaks as the form counted them.
pub fn reason(arrival: &BrowserRequest) -> Option<String> {
    arrival.form.typed("reason").map(|reason| reason.replace("\r\n", "\n"))
}
