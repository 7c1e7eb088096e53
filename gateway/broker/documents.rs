//! Client ID metadata documents: clients whose id is the address of what they say about themselves.

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

use http::{HeaderMap, StatusCode, header::CACHE_CONTROL};
use parking_lot::Mutex;
use serde_json::Value;
use tokio::{sync::Semaphore, time::timeout};
use url::Url;

use super::{
    OAuthError, Request,
    client::{Asker, Client, ClientProof, claimed_name},
    redirects,
    throttle::Throttle,
};
use crate::{config::names_document, net::Agent};

const MAX_ADDRESS_BYTES: usize = 512;
const MAX_DOCUMENT_BYTES: usize = 16 << 10;
const MAX_CACHED: usize = 1000;
const FETCH_TIMEOUT: Duration = Duration::from_secs(5);
/// Strangers choose these addresses, and must not aim the gateway's traffic.
const FETCHES_PER_MINUTE: u32 = 120;
/// Fewer than may be under way, so that one source cannot hold every place.
const FETCHES_PER_MINUTE_EACH: u32 = 20;
const MAX_FETCHES_AT_ONCE: usize = 32;
const MIN_CACHE_TIME: Duration = Duration::from_secs(30);
const USUAL_CACHE_TIME: Duration = Duration::from_mins(5);
const MAX_CACHE_TIME: Duration = Duration::from_hours(1);

pub struct Documents {
    cache: Mutex<HashMap<Url, Cached>>,
    /// Those with which someone has signed in, and when each may next be fetched apart from strangers' limits.
    in_use: Mutex<HashMap<String, Instant>>,
    stranger_rate: Throttle,
    stranger_fetches: Semaphore,
    /// For clients that are listed, hold a grant or are in use.
    known_fetches: Semaphore,
}

/// A document as text, whose size is bounded, and until when it is kept.
type Cached = (Arc<[u8]>, Instant);

struct Fetched {
    text: Arc<[u8]>,
    cache_time: Duration,
}

impl Default for Documents {
    fn default() -> Self {
        Self {
            cache: Mutex::default(),
            in_use: Mutex::default(),
            stranger_rate: Throttle::per_minute(FETCHES_PER_MINUTE_EACH, FETCHES_PER_MINUTE),
            stranger_fetches: Semaphore::new(MAX_FETCHES_AT_ONCE),
            known_fetches: Semaphore::new(2 * MAX_FETCHES_AT_ONCE),
        }
    }
}

impl Documents {
    pub async fn client(&self, request: &Request<'_>, id: &str, asker: Asker) -> Result<Client, OAuthError> {
        let url = address(id).map_err(|why| unusable(id, why))?;
        self.get(request, id, &url, asker, |document| read_client(id, &document)).await
    }

    /// The key set that a client's document points to.
    pub async fn keys(
        &self,
        request: &Request<'_>,
        id: &str,
        url: &Url,
        asker: Asker,
    ) -> Result<Value, OAuthError> {
        let read = |set: Value| if set["keys"].is_array() { Ok(set) } else { Err("it is not a key set") };
        self.get(request, id, url, asker, read).await
    }

    /// Called when a client gets tokens, so a replica learns it again at the next refresh after a restart.
    pub fn note_use(&self, id: &str) {
        let mut in_use = self.in_use.lock();
        if names_document(id) && !in_use.contains_key(id) {
            if in_use.len() >= MAX_CACHED {
                in_use.retain(|_, _| fastrand::bool());
            }
            in_use.insert(id.to_owned(), Instant::now());
        }
    }

    /// Anyone can name a document that is in use, and a failure is not cached. So it has a rate of its own.
    fn take_own_turn(&self, id: &str) -> bool {
        let (now, mut in_use) = (Instant::now(), self.in_use.lock());
        let Some(next) = in_use.get_mut(id).filter(|next| **next <= now) else { return false };
        *next = now + FETCH_TIMEOUT;
        true
    }

    /// Only what `read` accepts is cached.
    async fn get<T>(
        &self,
        request: &Request<'_>,
        id: &str,
        url: &Url,
        asker: Asker,
        read: impl Fn(Value) -> Result<T, &'static str>,
    ) -> Result<T, OAuthError> {
        let read = |text: &[u8]| parse(text).and_then(&read).map_err(|why| unusable(url.as_str(), why));
        let cached = self.cache.lock().get(url).filter(|(_, until)| *until > Instant::now()).cloned();
        if let Some((text, _)) = cached {
            return read(&text);
        }
        let is_listed = request.settings.listed(id).is_some();
        let place = match is_listed || asker == Asker::Holder || self.take_own_turn(id) {
            true => self.known_fetches.try_acquire().ok(),
            false => {
                self.stranger_fetches.try_acquire().ok().filter(|_| self.stranger_rate.take(request.source))
            }
        };
        let _place =
            place.ok_or_else(|| OAuthError::unavailable("too many clients' documents are asked for"))?;
        // The operator vouches for a listed client's own host, and for no other that its document names.
        let is_vouched = is_listed && Url::parse(id).is_ok_and(|id| id.origin() == url.origin());
        let fetched = fetch(url, (!is_vouched).then_some(&request.settings.resource)).await;
        let Fetched { text, cache_time } = fetched.map_err(|why| match asker {
            Asker::Anyone => unusable(url.as_str(), &why),
            // A client that hears `invalid_client` throws its tokens away.
            Asker::Holder => OAuthError::unavailable(format_args!("{url}: {why}")),
        })?;
        let accepted = read(&text)?;
        let mut cache = self.cache.lock();
        if cache.len() >= MAX_CACHED {
            cache.retain(|_, (_, until)| *until > Instant::now() && fastrand::bool());
        }
        cache.insert(url.clone(), (text, Instant::now() + cache_time));
        Ok(accepted)
    }
}

/// For `doctor`: what a listed client's document calls it.
pub async fn try_document(id: &str) -> Result<String, String> {
    let fetched = fetch(&address(id)?, None).await?;
    Ok(read_client(id, &parse(&fetched.text)?)?.name)
}

/// An id must be spelt as it is fetched, which rules out dot segments and look-alike hosts.
fn address(id: &str) -> Result<Url, &'static str> {
    let is_fit = |url: &Url| {
        let has_user = !url.username().is_empty() || url.password().is_some();
        url.as_str() == id && url.path() != "/" && url.fragment().is_none() && !has_user
    };
    let url = Url::parse(id).ok().filter(|url| id.len() <= MAX_ADDRESS_BYTES && is_fit(url));
    url.ok_or("it is not a plain HTTPS address with a path")
}

async fn fetch(url: &Url, gateway: Option<&Url>) -> Result<Fetched, String> {
    if gateway.is_some_and(|gateway| gateway.origin() == url.origin()) {
        return Err("it is on the gateway itself".into());
    }
    let agent = Agent { steered_by: gateway.cloned(), ..Agent::default() };
    let response = timeout(FETCH_TIMEOUT, agent.get(url)).await;
    let response = response.map_err(|_| "it did not answer in time")?.map_err(|error| error.to_string())?;
    match response.status() {
        StatusCode::OK if response.body().len() > MAX_DOCUMENT_BYTES => {
            Err(format!("it is longer than {MAX_DOCUMENT_BYTES} bytes"))
        }
        StatusCode::OK => {
            Ok(Fetched { cache_time: cache_time(response.headers()), text: response.into_body().into() })
        }
        status => Err(format!("the answer was HTTP {status}")),
    }
}

fn cache_time(headers: &HeaderMap) -> Duration {
    let values = headers.get_all(CACHE_CONTROL).iter().filter_map(|value| value.to_str().ok());
    let seconds = values.flat_map(|value| value.split(',')).filter_map(|directive| match directive.trim() {
        "no-store" | "no-cache" => Some(0),
        other => other.strip_prefix("max-age=")?.parse().ok(),
    });
    seconds.min().map_or(USUAL_CACHE_TIME, Duration::from_secs).clamp(MIN_CACHE_TIME, MAX_CACHE_TIME)
}

fn parse(text: &[u8]) -> Result<Value, &'static str> {
    serde_json::from_slice(text).map_err(|_| "it is not JSON")
}

fn read_client(id: &str, document: &Value) -> Result<Client, &'static str> {
    if document["client_id"] != id {
        return Err("its `client_id` is not its address");
    }
    if document["client_name"].as_str().is_none_or(|name| name.trim().is_empty()) {
        return Err("it has no `client_name`");
    }
    let keys_at = document["jwks_uri"].as_str().filter(|uri| names_document(uri)).map(address);
    let proof = match (document["token_endpoint_auth_method"].as_str(), keys_at) {
        _ if !document["client_secret"].is_null() => return Err("it holds a `client_secret`"),
        (None | Some("none"), _) => ClientProof::None,
        (Some("private_key_jwt"), _) if document["jwks"].is_object() => {
            ClientProof::Keys(document["jwks"].clone())
        }
        (Some("private_key_jwt"), Some(Ok(url))) => ClientProof::KeysAt(url),
        _ => {
            return Err("its `token_endpoint_auth_method` is neither `none` nor `private_key_jwt` with keys");
        }
    };
    let uris = document["redirect_uris"].as_array().into_iter().flatten().filter_map(Value::as_str);
    let redirect_uris = uris.filter(|uri| redirects::is_acceptable(uri)).map(str::to_owned).collect();
    Ok(Client { key: id.to_owned(), name: claimed_name(document), redirect_uris, proof, is_listed: false })
}

/// The asker does not hear why, which would tell them what the gateway can reach.
fn unusable(address: &str, why: &str) -> OAuthError {
    OAuthError::invalid_client("The metadata document of this client cannot be used")
        .because(format_args!("{why}: {address}"))
}
