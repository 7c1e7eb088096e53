//! Asking for credentials, telling clients where to get them, and noticing when they no longer hold.

use http::{
    HeaderMap, HeaderValue, Method, Response, StatusCode,
    header::{ALLOW, AUTHORIZATION, HOST, WWW_AUTHENTICATE},
    request::Parts,
};
use url::Url;

use super::{
    Authenticated, HttpError, HttpRequest,
    body::{Body, empty, respond},
    http::toolset_at,
    public::is_preflight,
};
use crate::{
    auth::{Identity, Rejection},
    call::Gateway,
    config::{Settings, toolset_below},
    json::{Rope, Value},
    telemetry,
    wire::headers,
};

const METADATA_PATH: &str = "/.well-known/oauth-protected-resource";
const METRICS_SCOPE: &str = "pinwall.metrics";

/// The anonymous caller may not scrape, whatever its scopes.
pub(super) fn require_for_metrics(request: &HttpRequest) -> Result<(), HttpError> {
    if request.head.headers.contains_key(AUTHORIZATION) {
        return Ok(());
    }
    telemetry::Rejection::Unauthenticated.count();
    Err(metrics_challenge(StatusCode::UNAUTHORIZED))
}

pub(super) fn require_metrics_scope(request: &Authenticated) -> Result<(), HttpError> {
    match request.caller.grants.scopes.contains(METRICS_SCOPE) {
        true => Ok(()),
        false => Err(metrics_challenge(StatusCode::FORBIDDEN)),
    }
}

pub(super) fn metrics_challenge(status: StatusCode) -> HttpError {
    HttpError::new(status, format!("Send a key or a token with the scope {METRICS_SCOPE}"))
        .with(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"))
}

/// Returns once the credentials are revoked or have expired.
pub(super) async fn lapse(gateway: &Gateway, identity: &Identity) {
    let mut swaps = gateway.swaps();
    loop {
        let Some(current) = gateway.catalog().keyring.renew(identity) else { return };
        tokio::select! {
            Ok(()) = swaps.changed() => {}
            () = current.lapsed() => {}
        }
    }
}

/// Returns once the principal is suspended. Unlike a token's expiry, that ends a call's own stream too.
pub(super) async fn suspension(gateway: &Gateway, identity: &Identity) {
    let mut swaps = gateway.swaps();
    while !gateway.catalog().keyring.is_suspended(identity) {
        if swaps.changed().await.is_err() {
            return std::future::pending().await;
        }
    }
}

/// The RFC 9728 document, if that is what is asked for. A toolset's goes by the form of its name alone, so that
/// none tells what exists.
pub(super) fn metadata(gateway: &Gateway, head: &Parts) -> Option<Result<Response<Body>, HttpError>> {
    let path = head
        .uri
        .path()
        .strip_prefix(METADATA_PATH)
        .filter(|rest| rest.is_empty() || rest.starts_with('/'))?;
    let catalog = gateway.catalog();
    let settings = &catalog.config.settings;
    let resource = resource(settings, &head.headers)?;
    let toolset = toolset_below(resource.path(), path).flatten();
    let resource = of_toolset(resource, toolset);
    Some(match head.method {
        Method::GET | Method::HEAD => {
            let mut document = Rope::new();
            document.text(&describe(settings, &resource).to_text());
            Ok(respond(StatusCode::OK, headers::JSON, Body::json(document)))
        }
        _ if is_preflight(head) => Ok(empty(StatusCode::NO_CONTENT)),
        _ => Err(HttpError::new(StatusCode::METHOD_NOT_ALLOWED, "Ask for this with GET")
            .with(ALLOW, HeaderValue::from_static("GET, HEAD"))),
    })
}

/// Clients sign in at the first server, and ask it for all the scopes.
fn describe(settings: &Settings, resource: &Url) -> Value {
    let (servers, scopes): (Vec<Value>, Vec<Value>) = match &settings.broker {
        Some(broker) => (vec![broker.identifier().into()], Vec::new()),
        None => {
            let scopes = settings.issuers.values().take(1).flat_map(|it| &it.advertised_scopes);
            let servers = settings.issuers.values().map(|it| it.issuer.as_str().into());
            (servers.collect(), scopes.map(|it| it.as_str().into()).collect())
        }
    };
    let members = [
        ("resource", resource.as_str().into()),
        ("authorization_servers", Value::Array(servers)),
        ("bearer_methods_supported", Value::Array(vec!["header".into()])),
    ];
    let scopes = (!scopes.is_empty()).then_some(("scopes_supported", Value::Array(scopes)));
    Value::object(members.into_iter().chain(scopes))
}

/// It is decided before the request is read, and names no scope and no reason.
pub(super) fn challenge(request: &HttpRequest, rejection: &Rejection) -> HttpError {
    let plain = HeaderValue::from_static("Bearer");
    let catalog = request.connection.gateway.catalog();
    let Some(resource) = resource(&catalog.config.settings, &request.head.headers) else {
        return HttpError::new(StatusCode::UNAUTHORIZED, "Send a valid key as `Authorization: Bearer KEY`")
            .with(WWW_AUTHENTICATE, plain);
    };
    let resource = of_toolset(resource, toolset_at(request.head.uri.path()).ok().flatten());
    let (origin, path) = (resource.origin().ascii_serialization(), resource.path().trim_end_matches('/'));
    let error = if *rejection == Rejection::Missing { "" } else { ", error=\"invalid_token\"" };
    let pointer = format!("Bearer resource_metadata=\"{origin}{METADATA_PATH}{path}\"{error}");
    HttpError::new(
        StatusCode::UNAUTHORIZED,
        "Sign in, or send a valid token or key as `Authorization: Bearer …`",
    )
    .with(WWW_AUTHENTICATE, pointer.parse().unwrap_or(plain))
}

fn of_toolset(mut resource: Url, toolset: Option<&str>) -> Url {
    if let Some(name) = toolset {
        resource.set_path(&format!("{}/{name}", resource.path().trim_end_matches('/')));
    }
    resource
}

/// The gateway's address as this client knows it. `None` if there is no issuer to sign in with.
fn resource(settings: &Settings, sent: &HeaderMap) -> Option<Url> {
    if settings.issuers.is_empty() {
        return None;
    }
    settings.public_url.clone().or_else(|| {
        let host: http::uri::Authority = headers::only(sent, &HOST)?.as_bytes().try_into().ok()?;
        Url::parse(&format!("{}://{host}/mcp", settings.scheme())).ok()
    })
}
