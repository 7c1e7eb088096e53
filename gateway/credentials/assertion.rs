//! Client authentication with a private key (RFC 7523).

use aws_lc_rs::{
    rand::SystemRandom,
    signature::{ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair, RSA_PKCS1_SHA256, RsaKeyPair},
};
use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use jiff::Timestamp;
use serde_json::json;

use crate::{model::random_token, net::pem::private_key, upstream::Cause};

const LIFETIME_SECONDS: i64 = 120;

/// The parameters that prove to `audience` that this is the client.
pub(super) fn parameters(
    pem: &str,
    key_id: Option<&str>,
    client_id: &str,
    audience: &str,
) -> Result<[(&'static str, String); 2], Cause> {
    let unusable = || Cause::new("`private_key` is not an unencrypted RSA or P-256 key in PEM");
    let der = private_key(pem).ok_or_else(unusable)?;
    let der = der.secret_der();
    let now = Timestamp::now().as_second();
    let unsigned = |algorithm: &str| {
        let mut header = json!({"alg": algorithm, "typ": "JWT"});
        key_id.into_iter().for_each(|id| header["kid"] = id.into());
        let claims = json!({
            "iss": client_id, "sub": client_id, "aud": audience,
            "iat": now, "exp": now + LIFETIME_SECONDS, "jti": random_token(),
        });
        [header, claims].map(|part| URL_SAFE_NO_PAD.encode(part.to_string())).join(".")
    };
    let random = SystemRandom::new();
    let (text, signature) = match EcdsaKeyPair::from_private_key_der(&ECDSA_P256_SHA256_FIXED_SIGNING, der) {
        Ok(key) => {
            let text = unsigned("ES256");
            let signature = key.sign(&random, text.as_bytes()).map_err(Cause::new)?;
            (text, signature.as_ref().to_vec())
        }
        Err(_) => {
            let key =
                RsaKeyPair::from_pkcs8(der).or_else(|_| RsaKeyPair::from_der(der)).map_err(|_| unusable())?;
            let (text, mut signature) = (unsigned("RS256"), vec![0; key.public_modulus_len()]);
            key.sign(&RSA_PKCS1_SHA256, &random, text.as_bytes(), &mut signature).map_err(Cause::new)?;
            (text, signature)
        }
    };
    Ok([
        ("client_assertion_type", "urn:ietf:params:oauth:client-assertion-type:jwt-bearer".to_owned()),
        ("client_assertion", format!("{text}.{}", URL_SAFE_NO_PAD.encode(signature))),
    ])
}
