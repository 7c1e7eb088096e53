//! Signing keys, tokens, and a provider that publishes its keys on loopback.

use std::{
    collections::BTreeMap,
    io::{BufReader, Write},
    sync::Arc,
    time::SystemTime,
};

use aws_lc_rs::{
    rand::SystemRandom,
    rsa::KeySize,
    signature::{self, EcdsaKeyPair, Ed25519KeyPair, KeyPair, RsaKeyPair},
};
use base64::prelude::*;
use parking_lot::Mutex;

use crate::support::*;

pub const AUDIENCE: &str = "https://mcp.example.com/mcp";

pub struct Issuer {
    pub url: String,
    pub key: Key,
}

impl Issuer {
    /// Its address is never contacted.
    pub fn in_file(site: &Site, name: &str) -> Self {
        let issuer = Self { url: format!("https://{name}.invalid"), key: Key::new("ES256", "first") };
        site.write(&format!("{name}.json"), Key::set(&[&issuer.key]).to_string());
        issuer.trust(site, name, json!({"jwks": format!("{name}.json")}));
        issuer
    }

    pub fn trust(&self, site: &Site, name: &str, patch: Value) {
        let tenants = json!({"retail": "retail", "private": "private"});
        let table = patched(json!({"issuer": self.url, "audience": AUDIENCE, "tenant_map": tenants}), patch);
        site.configure(json!({"auth": {"jwt": {name: table}}}));
    }

    /// Lets it speak for every tenant.
    pub fn unbind(site: &Site, name: &str) {
        site.configure(json!({"auth": {"jwt": {name: {"tenant_map": null}}}}));
    }

    /// Those of ana, who uses `editor` in `retail` with both usual scopes.
    pub fn claims(&self, patch: Value) -> Value {
        let usual = json!({"iss": self.url, "aud": AUDIENCE, "exp": now() + 3600, "client_id": "editor",
            "sub": "ana", "tenant": "retail", "scope": format!("{READ_SCOPE} {WRITE_SCOPE}")});
        patched(usual, patch)
    }

    pub fn token(&self, patch: Value) -> String {
        self.key.sign(json!({}), &self.claims(patch).to_string())
    }
}

pub struct Key {
    algorithm: &'static str,
    id: String,
    pair: Pair,
}

enum Pair {
    Rsa(RsaKeyPair),
    Curve(&'static str, EcdsaKeyPair),
    Edwards(Ed25519KeyPair),
}

impl Key {
    pub fn new(algorithm: &'static str, id: &str) -> Self {
        let curve = |name, how| Pair::Curve(name, EcdsaKeyPair::generate(how).unwrap());
        let pair = match algorithm {
            "ES256" => curve("P-256", &signature::ECDSA_P256_SHA256_FIXED_SIGNING),
            "ES384" => curve("P-384", &signature::ECDSA_P384_SHA384_FIXED_SIGNING),
            "EdDSA" => Pair::Edwards(Ed25519KeyPair::generate().unwrap()),
            _ => Pair::Rsa(RsaKeyPair::generate(KeySize::Rsa2048).unwrap()),
        };
        Self { algorithm, id: id.to_owned(), pair }
    }

    pub fn set(keys: &[&Self]) -> Value {
        json!({"keys": keys.iter().map(|key| key.public()).collect::<Vec<_>>()})
    }

    pub fn public(&self) -> Value {
        let numbers = match &self.pair {
            Pair::Rsa(pair) => {
                let modulus = pair.public_key().modulus();
                json!({"kty": "RSA", "n": encode(modulus.big_endian_without_leading_zero()), "e": "AQAB"})
            }
            Pair::Curve(name, pair) => {
                let point = &pair.public_key().as_ref()[1..];
                let (x, y) = point.split_at(point.len() / 2);
                json!({"kty": "EC", "crv": name, "x": encode(x), "y": encode(y)})
            }
            Pair::Edwards(pair) => json!({"kty": "OKP", "crv": "Ed25519", "x": encode(pair.public_key())}),
        };
        patched(numbers, json!({"kid": self.id}))
    }

    /// The claims are text, so that they need not be sound JSON.
    pub fn sign(&self, header: Value, claims: &str) -> String {
        let signed = self.unsigned(header, claims);
        let (bytes, random) = (signed.as_bytes(), SystemRandom::new());
        let signature = match &self.pair {
            Pair::Rsa(pair) => {
                let mut signature = vec![0; pair.public_modulus_len()];
                match self.algorithm {
                    "PS256" => pair.sign(&signature::RSA_PSS_SHA256, &random, bytes, &mut signature),
                    _ => pair.sign(&signature::RSA_PKCS1_SHA256, &random, bytes, &mut signature),
                }
                .unwrap();
                encode(signature)
            }
            Pair::Curve(_, pair) => encode(pair.sign(&random, bytes).unwrap()),
            Pair::Edwards(pair) => encode(pair.sign(bytes)),
        };
        format!("{signed}.{signature}")
    }

    pub fn unsigned(&self, header: Value, claims: &str) -> String {
        let header = patched(json!({"alg": self.algorithm, "kid": self.id}), header);
        format!("{}.{}", encode(header.to_string()), encode(claims))
    }
}

/// Serves JSON documents by path. One that is `null` is never answered.
pub struct Provider {
    pub url: String,
    state: Arc<Mutex<State>>,
    _listener: Listener,
    _port: Port,
}

#[derive(Default)]
struct State {
    documents: BTreeMap<String, Value>,
    asked: Vec<String>,
}

impl Provider {
    /// With a discovery document, and one key at `/keys`.
    pub fn start() -> (Self, Issuer) {
        let (port, state) = (Port::reserve(), Arc::<Mutex<State>>::default());
        let shared = Arc::clone(&state);
        let listener = Listener::open(port.address, move |mut socket| {
            let mut reader = BufReader::new(socket);
            let Ok(head) = Head::read(&mut reader) else { return };
            shared.lock().asked.push(head.word(1).to_owned());
            let document = shared.lock().documents.get(head.word(1)).cloned();
            let (status, body) = match document {
                Some(Value::Null) => return drop(Head::read(&mut reader)),
                Some(document) => (200, document.to_string()),
                None => (404, String::new()),
            };
            write!(socket, "HTTP/1.1 {status} -\r\ncontent-length: {}\r\n\r\n{body}", body.len()).ok();
        });
        let url = format!("http://{}", port.address);
        let provider = Self { url: url.clone(), state, _listener: listener, _port: port };
        let issuer = Issuer { url, key: Key::new("ES256", "first") };
        provider.serve("/.well-known/openid-configuration", provider.discovery(&issuer.url));
        provider.serve("/keys", Key::set(&[&issuer.key]));
        (provider, issuer)
    }

    pub fn discovery(&self, issuer: &str) -> Value {
        json!({"issuer": issuer, "jwks_uri": format!("{}/keys", self.url)})
    }

    pub fn serve(&self, path: &str, document: Value) {
        self.state.lock().documents.insert(path.to_owned(), document);
    }

    pub fn fetches(&self) -> usize {
        self.count("/keys")
    }

    /// Requests whose path begins so.
    pub fn count(&self, start: &str) -> usize {
        self.state.lock().asked.iter().filter(|path| path.starts_with(start)).count()
    }
}

pub fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs()
}

pub fn encode(bytes: impl AsRef<[u8]>) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(bytes)
}
