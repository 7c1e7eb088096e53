//! The start of a sign-in: a client's request, and the person's consent.
//!
//! The provider knows only the gateway, and may let a person through unasked. So consent comes before the browser
//! goes there, every time, and cookies tie each step to the browser in which the last was taken.

use std::time::Duration;

use http::header::ORIGIN;
use serde::{Deserialize, Serialize};
use url::Url;

use super::{
    Answer, OAuthError, Reply, Request,
    callback::{self, AwayAtProvider},
    client::{Asker, Client},
    pages, redirects,
    request::{Params, Sealed},
    response::redirect,
};
use crate::{
    model::random_token,
    model::{Digest, is_loopback},
    wire::headers,
};

/// Of the consent page, and of the stay at the provider.
pub const STEP_LIFETIME: Duration = Duration::from_mins(15);
/// So that, sealed and with the provider's parameters, it fits in a cookie.
const MAX_REQUEST_BYTES: usize = 2600;

/// A request that has passed every check.
#[derive(Serialize, Deserialize)]
pub struct AuthorizationRequest {
    pub client: String,
    pub binding: Digest,
    pub client_name: String,
    pub back: WayBack,
    pub challenge: String,
    pub toolset: Option<String>,
}

/// A registered redirect URI, and what the client wants to find in its answer.
#[derive(Serialize, Deserialize)]
pub struct WayBack {
    pub uri: String,
    state: Option<String>,
    is_listed: bool,
}

#[derive(Serialize, Deserialize)]
struct ConsentForm {
    asked: AuthorizationRequest,
    /// The value of a cookie that was set with the page.
    browser: String,
}

impl Sealed for ConsentForm {
    const KIND: &'static str = "consent";
}

pub async fn ask_consent(request: &Request<'_>) -> Answer {
    let params = request.params()?;
    let id = params.require("client_id", "client_id is missing")?;
    let client = Client::find(request, id, Asker::Anyone).await?;
    let uri = match (params.get("redirect_uri"), &client.redirect_uris[..]) {
        (Some(uri), registered) if redirects::is_among(uri, registered) => uri,
        (None, [only]) => only,
        _ => {
            return Err(OAuthError::invalid_request(
                "redirect_uri is not one that this client has registered",
            ));
        }
    };
    let state = params.get("state").map(str::to_owned);
    let back = WayBack { uri: uri.to_owned(), state, is_listed: client.is_listed };
    let (challenge, toolset) = match check(request, &params) {
        Ok(checked) => checked,
        Err(error) => return back.with_error(request, &error),
    };
    let asked = AuthorizationRequest {
        client: client.key.clone(),
        binding: client.binding(),
        client_name: client.name.clone(),
        back,
        challenge,
        toolset,
    };
    if serde_json::to_vec(&asked).map_or(usize::MAX, |text| text.len()) > MAX_REQUEST_BYTES {
        return Err(OAuthError::invalid_request("state is too long"));
    }
    let form = ConsentForm { asked, browser: random_token() };
    let sealed = request.seal(&form, STEP_LIFETIME)?;
    let mut reply =
        pages::consent(request, &client, &form.asked.back.url()?, form.asked.toolset.as_deref(), &sealed);
    request.cookies().set(reply.headers_mut(), &cookie_for(&form.browser), &form.browser, STEP_LIFETIME);
    Ok(reply)
}

/// Returns the PKCE challenge and the toolset.
fn check(request: &Request<'_>, params: &Params) -> Result<(String, Option<String>), OAuthError> {
    if params.require("response_type", "response_type is missing")? != "code" {
        return Err(OAuthError::new("unsupported_response_type", "response_type must be code"));
    }
    if params.get("response_mode").is_some_and(|mode| mode != "query") {
        return Err(OAuthError::invalid_request("response_mode must be query"));
    }
    let is_sha256 = |text: &&str| {
        text.len() == 43 && text.bytes().all(|it| it.is_ascii_alphanumeric() || b"-_".contains(&it))
    };
    match (params.get("code_challenge").filter(is_sha256), params.get("code_challenge_method")) {
        (Some(challenge), Some("S256")) => {
            Ok((challenge.to_owned(), request.narrow(None, params.get("resource"))?))
        }
        _ => Err(OAuthError::invalid_request("PKCE is required, with code_challenge_method S256")),
    }
}

pub async fn take_consent(request: &Request<'_>) -> Answer {
    let params = request.params()?;
    let own_origin = request.settings.resource.origin().ascii_serialization();
    // A browser always sends one. A script that sends none gains nothing: it has only its own cookies.
    let is_from_own_page = !request.headers.contains_key(ORIGIN)
        || headers::only(&request.headers, &ORIGIN).is_some_and(|origin| origin == own_origin.as_str());
    let is_from_this_browser = |form: &ConsentForm| {
        let cookie = request.cookies().get(&request.headers, &cookie_for(&form.browser));
        cookie.is_some_and(|cookie| Digest::of(cookie.as_bytes()) == Digest::of(form.browser.as_bytes()))
    };
    let form = params.get("request").and_then(|sealed| request.open::<ConsentForm>(sealed));
    let form = form.filter(|form| is_from_own_page && is_from_this_browser(form));
    let ConsentForm { asked, browser } = form.ok_or_else(stale)?;
    let mut reply = match params.get("choice") {
        Some("allow") => send_to_provider(request, asked).await?,
        _ => asked.back.with_error(request, &OAuthError::new("access_denied", "The sign-in was declined"))?,
    };
    request.cookies().set(reply.headers_mut(), &cookie_for(&browser), "", Duration::ZERO);
    Ok(reply)
}

async fn send_to_provider(request: &Request<'_>, asked: AuthorizationRequest) -> Answer {
    let _place = callback::take_place(request)?;
    let sent = request.provider.send_off(&callback::callback(request.settings)).await;
    let (departure, address) = sent.map_err(OAuthError::unavailable)?;
    let name = cookie_for(departure.state());
    let cookie = request.seal(&AwayAtProvider { asked, departure }, STEP_LIFETIME)?;
    let mut reply = redirect(&address);
    request.cookies().set(reply.headers_mut(), &name, &cookie, STEP_LIFETIME);
    Ok(reply)
}

/// Each sign-in has cookies of its own, since an editor may begin several at once.
pub fn cookie_for(secret: &str) -> String {
    format!("broker-{}", hex::encode(&Digest::of(secret.as_bytes()).as_bytes()[..4]))
}

pub fn stale() -> OAuthError {
    OAuthError::invalid_request("This sign-in took too long, or was begun in another browser")
}

impl WayBack {
    pub fn with_code(&self, request: &Request<'_>, code: &str) -> Result<Reply, OAuthError> {
        Ok(redirect(&self.address(request, &[("code", code)])?))
    }

    /// Anyone can register a site, so nobody is sent to one unasked (RFC 9700, 4.11.2).
    pub fn with_error(&self, request: &Request<'_>, error: &OAuthError) -> Answer {
        let address =
            self.address(request, &[("error", error.code), ("error_description", error.description)])?;
        request.broker.record_refusal(request.source, error);
        let is_trusted = self.is_listed || is_loopback(&address);
        Ok(if is_trusted { redirect(&address) } else { pages::error(error, Some(&address)) })
    }

    fn address(&self, request: &Request<'_>, answer: &[(&str, &str)]) -> Result<Url, OAuthError> {
        let mut url = self.url()?;
        url.query_pairs_mut()
            .extend_pairs(answer)
            .extend_pairs(self.state.as_ref().map(|state| ("state", state)))
            .append_pair("iss", request.settings.identifier());
        Ok(url)
    }

    fn url(&self) -> Result<Url, OAuthError> {
        Url::parse(&self.uri).map_err(|_| OAuthError::invalid_request("redirect_uri is not a URI"))
    }
}
