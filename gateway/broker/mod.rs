//! The sign-in broker: the OAuth authorization server that MCP clients see, in front of one OpenID provider.
//!
//! Until the provider has vouched for a person, nothing is stored: a registration and each step of a sign-in
//! travel sealed, with the client or the browser. From then on there is a grant in the store. An access token
//! carries the provider's claims sealed, so that a call needs only the list of revocations, kept in memory.

mod access_tokens;
mod assertion_grant;
mod authorize;
mod callback;
mod client;
mod client_auth;
mod documents;
mod grant;
mod metadata;
mod pages;
mod person;
mod redirects;
mod registration;
mod request;
mod response;
mod revoke;
mod throttle;
mod token;

use std::{net::IpAddr, sync::Arc};

use access_tokens::AccessTokens;
pub use callback::callback;
use documents::Documents;
pub use documents::try_document;
use http::{HeaderValue, Method, StatusCode, header::ALLOW, request::Parts};
use hyper::body::Incoming;
use request::Request;
use response::{Answer, OAuthError, Reply};
use throttle::Throttle;
use tokio::sync::Semaphore;

use crate::{
    audit::Audit, auth::Keyring, catalog::Catalog, config::Settings, console, credentials::Vault,
    store::Store,
};

const METADATA_PATH: &str = "/.well-known/oauth-authorization-server";

pub struct Broker {
    store: Store,
    audit: Audit,
    vault: Vault,
    access_tokens: Arc<AccessTokens>,
    documents: Documents,
    /// Anyone can make the gateway ask the provider for a sign-in, so only this many at a time.
    sign_ins: Semaphore,
    /// Apart from those, so that strangers keep nobody from refreshing.
    token_requests: Semaphore,
    /// Codes that were shown to the provider in vain.
    bad_codes: Throttle,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Endpoint {
    Metadata,
    Register,
    Authorize,
    Consent,
    Callback,
    Token,
    Revoke,
    Style,
    Icon,
}

impl Endpoint {
    /// A reverse proxy may or may not have removed what `public_url` has before `/mcp`.
    pub fn at(path: &str, settings: &Settings) -> Option<Self> {
        let public = settings.broker.as_ref()?.resource.path();
        let folder = public.rsplit_once('/').map_or("", |(folder, _)| folder);
        if path.strip_prefix(METADATA_PATH).is_some_and(|rest| rest.is_empty() || rest == folder) {
            return Some(Self::Metadata);
        }
        let below = path.strip_prefix(folder).and_then(|path| path.strip_prefix("/oauth/"));
        Some(match below.or(path.strip_prefix("/oauth/"))? {
            "register" => Self::Register,
            "authorize" => Self::Authorize,
            "consent" => Self::Consent,
            "callback" => Self::Callback,
            "token" => Self::Token,
            "revoke" => Self::Revoke,
            "style.css" => Self::Style,
            "icon.svg" => Self::Icon,
            _ => return None,
        })
    }

    /// A browser goes there, and no script may read the answer (RFC 9700, 2.6).
    pub fn is_page(self) -> bool {
        matches!(self, Self::Authorize | Self::Consent | Self::Callback)
    }

    fn method(self) -> &'static str {
        match self {
            Self::Register | Self::Consent | Self::Token | Self::Revoke => "POST",
            _ => "GET",
        }
    }
}

impl Broker {
    /// Has the keyring take its tokens.
    pub fn new(store: &Store, audit: &Audit, vault: &Vault, keyring: &Keyring) -> Self {
        let access_tokens = Arc::new(AccessTokens::new(vault.clone()));
        keyring.attach_broker(access_tokens.clone());
        Self {
            store: store.clone(),
            audit: audit.clone(),
            vault: vault.clone(),
            access_tokens,
            documents: Documents::default(),
            sign_ins: Semaphore::new(64),
            token_requests: Semaphore::new(512),
            bad_codes: Throttle::per_minute(30, 300),
        }
    }

    /// The listener has checked `Host` and `Origin`.
    pub async fn answer(
        &self,
        endpoint: Endpoint,
        head: Parts,
        body: Incoming,
        source: IpAddr,
        catalog: &Catalog,
    ) -> Reply {
        if head.method != endpoint.method() {
            let mut reply = OAuthError::invalid_request("This endpoint takes another method").to_json();
            *reply.status_mut() = StatusCode::METHOD_NOT_ALLOWED;
            reply.headers_mut().insert(ALLOW, HeaderValue::from_static(endpoint.method()));
            return reply;
        }
        let body = (head.method == Method::POST).then_some(body);
        let answer =
            async { route(endpoint, &Request::read(self, head, body, source, catalog).await?).await };
        answer.await.unwrap_or_else(|error| {
            self.record_refusal(source, &error);
            if endpoint.is_page() { pages::error(&error, None) } else { error.to_json() }
        })
    }

    /// Learns of the grants that other replicas and operators have revoked.
    pub async fn follow_revocations(&self) {
        self.access_tokens.follow(&self.store).await;
    }

    /// Forgets what has expired.
    pub fn tidy(&self) {
        self.access_tokens.tidy();
    }

    /// Anyone can be refused, so these records come at a bounded rate.
    fn record_refusal(&self, source: IpAddr, error: &OAuthError) {
        tracing::debug!("the broker refused {source}: {error}");
        self.audit.unauthenticated(Some(source), &format!("broker: {error}"));
    }
}

async fn route(endpoint: Endpoint, request: &Request<'_>) -> Answer {
    match endpoint {
        Endpoint::Metadata => Ok(metadata::describe(request.settings)),
        Endpoint::Register => registration::register(request),
        Endpoint::Authorize => authorize::ask_consent(request).await,
        Endpoint::Consent => authorize::take_consent(request).await,
        Endpoint::Callback => callback::receive(request).await,
        Endpoint::Token => token::answer(request).await,
        Endpoint::Revoke => revoke::answer(request).await,
        Endpoint::Style => Ok(response::respond(StatusCode::OK, "text/css; charset=utf-8", console::STYLE)),
        Endpoint::Icon => Ok(response::respond(StatusCode::OK, "image/svg+xml", console::ICON)),
    }
}
