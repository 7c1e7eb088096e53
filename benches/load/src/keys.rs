//! Credentials that last for one run. Keys and certificates come from the `openssl` command.

use std::{
    fs,
    path::Path,
    process::Command,
    sync::Arc,
    time::{SystemTime, UNIX_EPOCH},
};

use anyhow::{Result, anyhow};
use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD as BASE64};
use ring::{
    digest::{SHA256, digest},
    rand::SystemRandom,
    rsa::{KeyPair, PublicKeyComponents},
    signature::RSA_PKCS1_SHA256,
};
use serde_json::json;
use tokio_rustls::rustls::{
    ClientConfig, RootCertStore, crypto,
    pki_types::{CertificateDer, PrivatePkcs8KeyDer, pem::PemObject},
};

use crate::process::output;

pub const ISSUER: &str = "https://login.example.com";
pub const AUDIENCE: &str = "https://mcp.example.com/mcp";

pub fn api_key(caller: &str) -> String {
    format!("benchmark-key-of-{caller}-0123456789abcdef")
}

/// As a policy names the caller's key.
pub fn fingerprint(caller: &str) -> String {
    let hash = digest(&SHA256, api_key(caller).as_bytes());
    hash.as_ref().iter().fold("sha256:".to_owned(), |text, byte| text + &format!("{byte:02x}"))
}

/// Writes `jwks.json`, and returns an RS256 token with this scope.
pub async fn token(folder: &Path, scope: &str) -> Result<String> {
    let pem = openssl(folder, "genpkey -algorithm RSA -pkeyopt rsa_keygen_bits:2048").await?;
    let key = KeyPair::from_pkcs8(PrivatePkcs8KeyDer::from_pem_slice(&pem)?.secret_pkcs8_der())
        .map_err(|error| anyhow!("cannot use openssl's key: {error}"))?;
    let PublicKeyComponents::<Vec<u8>> { n, e } = key.public().into();
    let public =
        json!({"kty": "RSA", "alg": "RS256", "kid": "1", "n": BASE64.encode(n), "e": BASE64.encode(e)});
    fs::write(folder.join("jwks.json"), json!({"keys": [public]}).to_string())?;

    let expires = SystemTime::now().duration_since(UNIX_EPOCH)?.as_secs() + 24 * 3600;
    let claims = json!({
        "iss": ISSUER, "aud": AUDIENCE, "exp": expires, "sub": "person", "client_id": "editor",
        "tenant": "retail", "scope": scope,
    });
    let parts = [json!({"alg": "RS256", "typ": "JWT", "kid": "1"}), claims];
    let signed = parts.map(|part| BASE64.encode(part.to_string())).join(".");
    let mut signature = vec![0; key.public().modulus_len()];
    key.sign(&RSA_PKCS1_SHA256, &SystemRandom::new(), signed.as_bytes(), &mut signature)
        .map_err(|_| anyhow!("cannot sign a token"))?;
    Ok(format!("{signed}.{}", BASE64.encode(signature)))
}

/// Writes `cert.pem` and `key.pem` for 127.0.0.1, and returns a client that trusts them.
pub async fn certificate(folder: &Path) -> Result<Arc<ClientConfig>> {
    let request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem -out cert.pem \
        -subj /CN=bench -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE";
    openssl(folder, request).await?;
    let mut roots = RootCertStore::empty();
    roots.add(CertificateDer::from_pem_file(folder.join("cert.pem"))?)?;
    #[expect(deprecated, reason = "ring builds far sooner than aws-lc, and no handshake is measured")]
    let client = ClientConfig::builder_with_provider(crypto::ring::default_provider().into());
    Ok(Arc::new(
        client.with_safe_default_protocol_versions()?.with_root_certificates(roots).with_no_client_auth(),
    ))
}

async fn openssl(folder: &Path, arguments: &str) -> Result<Vec<u8>> {
    let mut openssl = Command::new("openssl");
    openssl.current_dir(folder).args(arguments.split(' '));
    output(openssl).await
}
