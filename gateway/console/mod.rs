//! The web console: what reviewers, approvers and auditors see, and what they may decide.
//!
//! Every page is a plain function of a [`Visit`], which only a signed-in [`Person`] can
//! make. It runs on a thread of its own, so that it may block and calls never wait for it.

mod cookies;
mod decide;
mod form;
mod listing;
mod log;
mod pages;
mod person;
mod reach;
mod request;
mod response;
mod session;
mod sign_in;
mod survey;
mod thread_pool;
mod verbatim;
mod visit;
mod widgets;

use std::{
    net::IpAddr,
    sync::{Arc, atomic::AtomicBool},
};

use arc_swap::ArcSwap;
pub use cookies::Cookies;
use form::SentForm;
use http::{Method, Request, StatusCode};
use hyper::body::Incoming;
use person::Person;
use request::BrowserRequest;
use response::{Answer, ErrorPage, Reply};
pub use response::{ICON, Inert, STYLE};
use session::ConsoleSession;
pub use session::{LINK_LIFETIME, link_address, make_link};
use thread_pool::ThreadPool;
use tokio::sync::Semaphore;
use visit::Visit;

use crate::{audit::Audit, catalog::Catalog, config::Folder, credentials::Vault, store::Store};

/// All that the console has of the running gateway. It can make no call.
pub struct Services {
    pub catalog: Arc<ArcSwap<Catalog>>,
    /// The files on disk were refused, so an earlier configuration is in force.
    pub is_stale: Arc<AtomicBool>,
    pub store: Store,
    pub audit: Audit,
    pub vault: Vault,
}

pub struct Console {
    services: Services,
    folder: Folder,
    pages: ThreadPool,
    /// Apart from the pages, so that no search of the log keeps an approver waiting.
    searches: ThreadPool,
    exports: ThreadPool,
    /// Anyone can make the gateway ask the provider, so only this many at a time.
    provider_requests: Semaphore,
    log: log::Findings,
}

type Handler = fn(&Visit) -> Answer;

impl Console {
    pub fn new(services: Services, folder: Folder) -> Arc<Self> {
        Arc::new(Self {
            services,
            folder,
            pages: ThreadPool::new(4),
            searches: ThreadPool::new(2),
            exports: ThreadPool::new(2),
            provider_requests: Semaphore::new(16),
            log: log::Findings::default(),
        })
    }

    /// The listener has checked `Host`.
    pub async fn answer(self: &Arc<Self>, request: Request<Incoming>, source: IpAddr) -> Reply {
        let answer = self.route(request, source).await;
        response::guarded(answer.unwrap_or_else(|error_page| error_page.page(None)))
    }

    async fn route(self: &Arc<Self>, request: Request<Incoming>, source: IpAddr) -> Answer {
        if let Some(asset) = response::asset(request.uri().path()) {
            return Ok(asset);
        }
        let catalog = self.services.catalog.load_full();
        let arrival = BrowserRequest::read(request, source, catalog).await?;
        let (section, rest) = arrival.segments();
        let (thread_pool, handler): (_, Handler) = match (&arrival.method, section, rest) {
            (&Method::GET, "sign-in", "") => return self.offer_sign_in(&arrival).await,
            (&Method::POST, "sign-in", "") => return self.follow_link(&arrival).await,
            (&Method::GET, "sign-in", "provider") => return self.send_to_provider(&arrival).await,
            (&Method::GET, "sign-in", "callback") => return self.receive_from_provider(&arrival).await,
            (&Method::POST, "sign-out", "") => return self.sign_out(&arrival).await,
            (&Method::GET, "", "") => (&self.pages, pages::overview),
            (&Method::GET, "catalog", "") => (&self.pages, pages::catalog),
            (&Method::GET, "catalog", "item") => (&self.pages, pages::item),
            (&Method::GET, "catalog", "matrix") => (&self.pages, pages::matrix),
            (&Method::GET, "catalog", "view") => (&self.pages, pages::view_as),
            (&Method::GET, "catalog", "flows") => (&self.pages, pages::flows),
            (&Method::GET, "drift", "") => (&self.pages, pages::drift),
            (&Method::GET, "approvals", "") => (&self.pages, pages::inbox),
            (&Method::GET, "approvals", _) => (&self.pages, pages::approval),
            (&Method::GET, "trust", "") => (&self.pages, pages::trust),
            (&Method::GET, "calls", _) => (&self.pages, pages::call),
            (&Method::GET, "budgets", "") => (&self.pages, pages::budgets),
            (&Method::GET, "people", "") => (&self.pages, pages::people),
            (&Method::GET, "people", "access") => (&self.pages, pages::party),
            (&Method::POST, "people", "access") => (&self.pages, decide::party_suspension),
            (&Method::GET, "audit", "") => (&self.searches, pages::audit),
            (&Method::GET, "audit", "export") => (&self.searches, pages::export),
            (&Method::GET, "audit", "chains") => (&self.searches, pages::chains),
            (&Method::POST, "approvals", _) => (&self.pages, decide::approval),
            (&Method::POST, "trust", _) => (&self.pages, decide::trust),
            (&Method::POST, "calls", _) => (&self.pages, decide::call),
            (&Method::GET, "suspensions", "") => (&self.pages, pages::suspension),
            (&Method::POST, "suspensions", "") => (&self.pages, decide::suspension),
            _ => return Err(ErrorPage::missing("Nothing is served at this path.")),
        };
        let form = SentForm::of(&arrival);
        let refuse = |error: ErrorPage, person: Option<&Person>| match &form {
            Some(form) => form.refused(&error, person),
            None => error.page(person),
        };
        let (session, person) = match ConsoleSession::signed_in(&arrival, &self.services.store).await {
            Ok(Some(signed_in)) => signed_in,
            Ok(None) => {
                return Ok(form
                    .as_ref()
                    .map_or_else(|| sign_in::demand(&arrival), SentForm::without_session));
            }
            Err(error) => return Ok(refuse(error.into(), None)),
        };
        if let Some(Err(error)) = form.as_ref().map(|form| check_sender(form, &arrival, &session, &person)) {
            return Ok(refuse(error, Some(&person)));
        }
        match (section, rest) {
            _ if person.is_reader() => {}
            ("trust", _) => {}
            ("approvals", id) if !id.is_empty() => {}
            ("" | "approvals", _) => return Ok(response::redirect("/trust")),
            _ => {
                return Ok(refuse(
                    ErrorPage::forbidden("You may see only your own held calls."),
                    Some(&person),
                ));
            }
        }
        let visit = Visit::new(Arc::clone(self), arrival, person.clone());
        Ok(match (thread_pool.run(move || handler(&visit)).await.flatten(), &form) {
            (Ok(reply), Some(form)) => form.accepted(reply),
            (Ok(reply), None) => reply,
            (Err(error), _) => refuse(error, Some(&person)),
        })
    }
}

fn check_sender(
    form: &SentForm,
    arrival: &BrowserRequest,
    session: &ConsoleSession,
    person: &Person,
) -> Result<(), ErrorPage> {
    let help = if !session.is_confirmed_by(arrival) {
        "This browser did not send the key that it was given at sign-in. Allow the console's script and storage, \
         sign out, and sign in again."
            .to_owned()
    } else if !form.was_shown_to(person) {
        format!(
            "This browser is now signed in as {}, and that page was shown to someone else.",
            person.shown_as
        )
    } else {
        return Ok(());
    };
    Err(ErrorPage::new(StatusCode::FORBIDDEN, "Nothing was decided", help))
}
