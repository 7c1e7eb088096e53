//! A small, strict authorization server whose faults the tests choose.

use std::{
    collections::BTreeMap,
    io::{BufReader, Write},
    net::TcpStream,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
};

use aws_lc_rs::digest::{SHA256, digest};
use base64::engine::general_purpose::STANDARD;
use jsonwebtoken::{Algorithm, EncodingKey, Header, jwk::Jwk};
use parking_lot::{Mutex, MutexGuard};
use url::Url;

use super::{browser::fields, *};

type Fields = BTreeMap<String, String>;

pub struct Authority {
    state: Arc<Mutex<State>>,
    arrivals: Arc<AtomicUsize>,
    _listener: Listener,
    _port: Port,
}

pub struct State {
    issuer: String,
    key: EncodingKey,
    pub seconds: u64,
    /// Every token request, granted or not.
    pub requests: Vec<Fields>,
    /// By code or refresh token, each of which works once: what was agreed to.
    pub grants: BTreeMap<String, Fields>,
    /// A status line with any headers, and a body, in place of every token. A string is sent as it is.
    pub fault: Option<(String, Value)>,
    /// Patches the claims of ID tokens.
    pub id_patch: Value,
    /// Patches each answer that has tokens.
    pub tokens_patch: Value,
    /// The status and body at `/userinfo`, which the metadata names only by a patch.
    pub user_info: (u16, Value),
    pub metadata_patch: Value,
    /// Patches the answer to a registration.
    pub registration_patch: Value,
    /// The only `aud` that it takes in a client's assertion, if it looks.
    pub assertion_audience: Option<String>,
    /// The `iss` that it sends a browser back with, if not its own address.
    pub answers_as: Option<String>,
}

impl Provider for Authority {
    fn start(_gateway: &str, seconds: u64) -> Self {
        let port = Port::reserve();
        let state = Arc::new(Mutex::new(State {
            issuer: format!("http://{}", port.address),
            key: EncodingKey::from_ec_der(
                &rcgen::KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap().serialize_der(),
            ),
            seconds,
            requests: Vec::new(),
            grants: BTreeMap::new(),
            fault: None,
            id_patch: json!({}),
            tokens_patch: json!({}),
            user_info: (401, json!({})),
            metadata_patch: json!({}),
            registration_patch: json!({}),
            assertion_audience: None,
            answers_as: None,
        }));
        let arrivals = Arc::<AtomicUsize>::default();
        let (shared, counter) = (Arc::clone(&state), Arc::clone(&arrivals));
        Self {
            state,
            arrivals,
            _listener: Listener::open(port.address, move |socket| serve(&shared, &counter, socket)),
            _port: port,
        }
    }

    fn issuer(&self) -> String {
        self.state().issuer.clone()
    }

    fn count(&self, grant_type: &str) -> usize {
        self.state().requests.iter().filter(|request| request["grant_type"].ends_with(grant_type)).count()
    }
}

impl Authority {
    /// While it is held, every request waits.
    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    /// How many token requests have come, with those that are waiting.
    pub fn arrivals(&self) -> usize {
        self.arrivals.load(Ordering::Relaxed)
    }
}

fn serve(state: &Mutex<State>, arrivals: &AtomicUsize, mut socket: &TcpStream) {
    let mut reader = BufReader::new(socket);
    let Ok(head) = Head::read(&mut reader) else { return };
    let form = fields(&String::from_utf8(head.read_body(&mut reader).unwrap()).unwrap());
    let (path, query) = head.word(1).split_once('?').unwrap_or((head.word(1), ""));
    arrivals.fetch_add((path == "/token").into(), Ordering::Relaxed);
    let mut state = state.lock();
    let (status, body) = match path {
        "/.well-known/openid-configuration" => {
            ("200 OK".into(), patched(state.metadata(), state.metadata_patch.clone()))
        }
        "/jwks" => {
            let key =
                serde_json::to_value(Jwk::from_encoding_key(&state.key, Algorithm::ES256).unwrap()).unwrap();
            ("200 OK".into(), json!({"keys": [key]}))
        }
        "/userinfo" => (format!("{} -", state.user_info.0), state.user_info.1.clone()),
        "/register" => (
            "201 Created".into(),
            patched(json!({"client_id": "registered"}), state.registration_patch.clone()),
        ),
        "/auth" => {
            (format!("303 See Other\r\nlocation: {}", state.authorize(&head, fields(query))), json!({}))
        }
        "/token" => {
            state.requests.push(form.clone());
            let refusal = || ("400 Bad Request".into(), json!({"error": "invalid_grant"}));
            let is_stranger = (state.assertion_audience.as_ref())
                .is_some_and(|wanted| claims(&form["client_assertion"])["aud"] != **wanted);
            state
                .fault
                .clone()
                .or_else(|| is_stranger.then(|| ("401 No".into(), json!({"error": "invalid_client"}))))
                .or_else(|| Some(("200 OK".into(), state.grant(&head, form)?)))
                .unwrap_or_else(refusal)
        }
        _ => ("404 Not Found".into(), json!({})),
    };
    let (kind, body) = (
        "content-type: application/json\r\nconnection: close",
        body.as_str().map_or_else(|| body.to_string(), str::to_owned),
    );
    write!(socket, "HTTP/1.1 {status}\r\n{kind}\r\ncontent-length: {}\r\n\r\n{body}", body.len()).ok();
}

impl State {
    fn metadata(&self) -> Value {
        let at = |path| format!("{}/{path}", self.issuer);
        json!({
            "issuer": self.issuer, "jwks_uri": at("jwks"), "registration_endpoint": at("register"),
            "authorization_endpoint": at("auth"), "token_endpoint": at("token"),
            "code_challenge_methods_supported": ["S256"], "authorization_response_iss_parameter_supported": true,
        })
    }

    fn authorize(&mut self, head: &Head, mut asked: Fields) -> Url {
        let user = head.headers["cookie"].split("; ").find_map(|pair| pair.strip_prefix("user=")).unwrap();
        asked.insert("sub".into(), user.to_owned());
        let mut back = Url::parse(&asked["redirect_uri"]).unwrap();
        back.query_pairs_mut()
            .extend_pairs(asked.get_key_value("state"))
            .append_pair("iss", self.answers_as.as_ref().unwrap_or(&self.issuer));
        back.query_pairs_mut().append_pair("code", &self.remember(asked));
        back
    }

    fn grant(&mut self, head: &Head, mut form: Fields) -> Option<Value> {
        let basic = format!("Basic {}", STANDARD.encode(format!("{CLIENT}:{CLIENT_SECRET}")));
        if head.headers.get("authorization") == Some(&basic) {
            form.insert("client_id".into(), CLIENT.into());
        } else if form.get("client_id")? == CLIENT && !form.contains_key("client_assertion") {
            (form.get("client_secret")? == CLIENT_SECRET).then_some(())?;
        }
        let (agreed, refreshable) = match &*form["grant_type"] {
            "authorization_code" => {
                let agreed = self.grants.remove(&form["code"])?;
                let challenge = URL_SAFE_NO_PAD.encode(digest(&SHA256, form["code_verifier"].as_bytes()));
                let same = |name| agreed.get(name) == form.get(name);
                (agreed["code_challenge"] == challenge && same("redirect_uri") && same("client_id"))
                    .then_some((agreed, true))?
            }
            "refresh_token" => (self.grants.remove(&form["refresh_token"])?, true),
            _ => {
                let subject = form
                    .get("subject_token")
                    .or(form.get("assertion"))
                    .map_or(CLIENT.into(), |token| claims(token)["sub"].clone());
                form.insert("sub".into(), subject.as_str()?.to_owned());
                (form, false)
            }
        };
        let sign = |seconds: u64, own: Value| {
            let expiry = jsonwebtoken::get_current_timestamp() + seconds;
            let usual = json!({"iss": self.issuer, "sub": agreed["sub"], "exp": expiry, "jti": fastrand::u64(..).to_string()});
            jsonwebtoken::encode(&Header::new(Algorithm::ES256), &patched(usual, own), &self.key).unwrap()
        };
        let client = &agreed["client_id"];
        let access = json!({"aud": agreed.get("resource"), "scope": agreed.get("scope"), "client_id": client, "tenant": "retail"});
        let id = patched(json!({"aud": client, "nonce": agreed.get("nonce")}), self.id_patch.clone());
        // Only the tokens under test are short-lived.
        let seconds = if client == "ide" { 3600 } else { self.seconds };
        let answer = json!({"access_token": sign(seconds, access), "id_token": sign(60, id), "token_type": "Bearer", "expires_in": seconds});
        let answer = patched(answer, json!({"refresh_token": refreshable.then(|| self.remember(agreed))}));
        Some(patched(answer, self.tokens_patch.clone()))
    }

    fn remember(&mut self, agreed: Fields) -> String {
        let name = format!("grant-{:016x}", fastrand::u64(..));
        self.grants.insert(name.clone(), agreed);
        name
    }
}
