//! An issuer's public keys, from a file, an address or its discovery document.

use std::{path::Path, sync::Arc, time::Duration};

use http::StatusCode;
use jsonwebtoken::{
    Algorithm, AlgorithmFamily, DecodingKey,
    jwk::{AlgorithmParameters, EllipticCurve, Jwk, KeyAlgorithm, KeyOperations, PublicKeyUse},
};
use tokio::{sync::SetOnce, task::spawn_blocking, time::timeout};
use url::Url;

use crate::{
    config::{self, FileError, KeySource, Settings, is_tamper_proof},
    json::Value,
    net::{
        Agent,
        discovery::{self, First},
        shown,
    },
};

/// For discovery and keys together. A request with a token of an unknown key waits this long at most.
const FETCH_TIMEOUT: Duration = Duration::from_secs(5);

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
    #[error("cannot fetch {0}")]
    Discovery(std::io::Error),
    #[error("it publishes no discovery document; check `issuer`, or set `jwks`")]
    NoDocument,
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
            KeySource::Discovery(issuer) => discover(issuer).await?,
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

/// Where the issuer's own document says that its keys are.
async fn discover(issuer: &str) -> Result<Url, KeyError> {
    let base = Url::parse(issuer).map_err(|error| KeyError::Fetch(issuer.to_owned(), error.to_string()))?;
    let metadata = match discovery::discover(&Agent::default(), &base, First::OpenId).await {
        Ok(metadata) => metadata.ok_or(KeyError::NoDocument)?,
        Err(discovery::Error::OtherIssuer { claimed, .. }) => return Err(KeyError::OtherIssuer(claimed)),
        Err(discovery::Error::Fetch(cause)) => return Err(KeyError::Discovery(cause)),
    };
    // A token's `iss` is compared to the letter.
    if let Some(other) = metadata.text("issuer").filter(|stated| *stated != issuer) {
        return Err(KeyError::OtherIssuer(other.to_owned()));
    }
    let is_safe = |url: &Url| is_tamper_proof(url) && (url.scheme() == "https" || base.scheme() == "http");
    metadata.text("jwks_uri").and_then(|uri| Url::parse(uri).ok()).filter(is_safe).ok_or(KeyError::NoAddress)
}

async fn get(url: &Url) -> Result<Value, KeyError> {
    let failed = |why: String| KeyError::Fetch(shown(url), why);
    let response = Agent::default().get(url).await.map_err(|error| failed(error.to_string()))?;
    if response.status() != StatusCode::OK {
        return Err(failed(format!("the answer was HTTP {}", response.status())));
    }
    Value::parse(response.body()).map_err(|error| failed(format!("the answer is not JSON: {error}")))
}
