//! An issuer's public keys, from a file, an address or its discovery document.

use std::{path::Path, sync::Arc, time::Duration};

use http::{Request, StatusCode, header};
use jsonwebtoken::{
    Algorithm, AlgorithmFamily, DecodingKey,
    jwk::{AlgorithmParameters, EllipticCurve, Jwk, KeyAlgorithm, KeyOperations, PublicKeyUse},
};
use tokio::{sync::SetOnce, task::spawn_blocking, time::timeout};
use url::{Position, Url};

use crate::{
    config::{self, FileError, KeySource, Settings, is_tamper_proof},
    json::Value,
    model::text,
    net::{Pool, Reuse, shown},
};

/// For discovery and keys together. A request with a token of an unknown key waits this long at most.
const FETCH_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_DOCUMENT_BYTES: usize = 1 << 20;

#[derive(Debug)]
pub(super) struct SigningKey {
    pub jwk: Jwk,
    key: DecodingKey,
    /// Decided by the key, so that a token cannot choose how it is checked.
    algorithms: Vec<Algorithm>,
    /// Set once the issuer no longer lists it.
    pub withdrawn: Arc<SetOnce<()>>,
}

#[derive(Debug, thiserror::Error)]
pub enum KeyError {
    #[error(transparent)]
    File(#[from] FileError),
    #[error("{0} is not a key set; it should look like {{\"keys\": [{{\"kty\": \"RSA\", …}}]}}")]
    NotASet(String),
    #[error("{0} has no public RSA, P-256, P-384 or Ed25519 key for signatures")]
    NoneUsable(String),
    #[error("cannot fetch {0}: {1}")]
    Fetch(String, String),
    #[error("there was no answer within {} s", FETCH_TIMEOUT.as_secs())]
    Timeout,
    #[error("its discovery document is for the issuer `{0}`; `issuer` must be spelled exactly so")]
    OtherIssuer(String),
    #[error("its discovery document has no `jwks_uri` that uses HTTPS; set `jwks`")]
    NoAddress,
}

impl SigningKey {
    /// `None` for a shared secret, a key for encryption, or a kind that pinwall lacks.
    fn read(entry: &Value) -> Option<Self> {
        let jwk: Jwk = serde_json::from_slice(entry.to_text().bytes()).ok()?;
        let possible: &[Algorithm] = match &jwk.algorithm {
            AlgorithmParameters::RSA(_) => AlgorithmFamily::Rsa.algorithms(),
            AlgorithmParameters::EllipticCurve(key) if key.curve == EllipticCurve::P256 => {
                &[Algorithm::ES256]
            }
            AlgorithmParameters::EllipticCurve(key) if key.curve == EllipticCurve::P384 => {
                &[Algorithm::ES384]
            }
            AlgorithmParameters::OctetKeyPair(key) if key.curve == EllipticCurve::Ed25519 => {
                &[Algorithm::EdDSA]
            }
            _ => return None,
        };
        let stated = &jwk.common;
        let is_meant =
            |it: &Algorithm| stated.key_algorithm.is_none_or(|only| only == KeyAlgorithm::from(*it));
        let algorithms: Vec<_> = possible.iter().copied().filter(is_meant).collect();
        let signs = stated.public_key_use.as_ref().is_none_or(|purpose| *purpose == PublicKeyUse::Signature)
            && stated.key_operations.as_ref().is_none_or(|all| all.contains(&KeyOperations::Verify));
        let key = DecodingKey::from_jwk(&jwk).ok().filter(|_| signs && !algorithms.is_empty())?;
        Some(Self { jwk, key, algorithms, withdrawn: Arc::default() })
    }

    pub fn answers_to(&self, id: Option<&str>) -> bool {
        id.zip(self.jwk.common.key_id.as_deref()).is_none_or(|(wanted, own)| wanted == own)
    }

    pub fn verifies(&self, algorithm: Algorithm, signed: &str, signature: &str) -> bool {
        self.algorithms.contains(&algorithm)
            && jsonwebtoken::crypto::verify(signature, signed.as_bytes(), &self.key, algorithm)
                .unwrap_or(false)
    }
}

/// An empty set is no error: it is how an issuer withdraws its last key.
pub(super) async fn fetch(source: &KeySource) -> Result<Vec<SigningKey>, KeyError> {
    let fetching = async {
        let url = match source {
            KeySource::File(path) => {
                let path = path.clone();
                return spawn_blocking(move || read_file(&path)).await.unwrap_or(Err(KeyError::Timeout));
            }
            KeySource::Url(url) => url.clone(),
            KeySource::Discovery(issuer) => {
                let document = discover(issuer).await?;
                let url = document.get("jwks_uri").and_then(|uri| Url::parse(uri.as_str()?).ok());
                let is_safe = |url: &Url| {
                    is_tamper_proof(url) && (url.scheme() == "https" || issuer.starts_with("http:"))
                };
                url.filter(is_safe).ok_or(KeyError::NoAddress)?
            }
        };
        read_set(&get(&url).await?).ok_or_else(|| KeyError::NotASet(shown(&url)))
    };
    timeout(FETCH_TIMEOUT, fetching).await.unwrap_or(Err(KeyError::Timeout))
}

pub async fn count_keys(source: &KeySource) -> Result<usize, KeyError> {
    fetch(source).await.map(|keys| keys.len())
}

/// Reads the keys that come from files, so that a mistake there is heard before any token is refused.
pub fn check_key_files(settings: &Settings) -> Result<(), KeyError> {
    for issuer in settings.issuers.values() {
        if let KeySource::File(path) = &issuer.keys
            && read_file(path)?.is_empty()
        {
            return Err(KeyError::NoneUsable(path.display().to_string()));
        }
    }
    Ok(())
}

fn read_file(path: &Path) -> Result<Vec<SigningKey>, KeyError> {
    read_set(&config::read_json(path)?).ok_or_else(|| KeyError::NotASet(path.display().to_string()))
}

pub(super) fn read_set(document: &Value) -> Option<Vec<SigningKey>> {
    Some(document.get("keys")?.as_array()?.iter().filter_map(SigningKey::read).collect())
}

/// An issuer's OpenID Connect document, or else its RFC 8414 one.
async fn discover(issuer: &str) -> Result<Value, KeyError> {
    let base = Url::parse(issuer).map_err(|error| KeyError::Fetch(issuer.to_owned(), error.to_string()))?;
    let (path, mut openid, mut oauth) = (base.path().trim_end_matches('/'), base.clone(), base.clone());
    openid.set_path(&format!("{path}/.well-known/openid-configuration"));
    oauth.set_path(&format!("/.well-known/oauth-authorization-server{path}"));
    let document = match get(&openid).await {
        Ok(document) => document,
        Err(first) => get(&oauth).await.map_err(|_| first)?,
    };
    match document.get("issuer").and_then(Value::as_str).unwrap_or_default() {
        stated if stated == issuer => Ok(document),
        other => Err(KeyError::OtherIssuer(text::clip(other, 200).into_owned())),
    }
}

async fn get(url: &Url) -> Result<Value, KeyError> {
    let getting = async {
        let request = Request::get(&url[Position::BeforePath..Position::AfterQuery])
            .header(header::ACCEPT, "application/json")
            .header(header::USER_AGENT, concat!("pinwall/", env!("CARGO_PKG_VERSION")))
            .body(Default::default())?;
        let response = Pool::new(url).ok_or("it is no HTTP address")?.send(request, Reuse::Any).await?;
        if response.status() != StatusCode::OK {
            return Err(format!("the answer was HTTP {}", response.status()).into());
        }
        let body = response.into_body().read_all(MAX_DOCUMENT_BYTES).await?;
        let document = Value::parse(&body).map_err(|error| format!("the answer is not JSON: {error}"))?;
        Ok::<_, Box<dyn std::error::Error + Send + Sync>>(document)
    };
    getting.await.map_err(|why| KeyError::Fetch(shown(url), why.to_string()))
}
