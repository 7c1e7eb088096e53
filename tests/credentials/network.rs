//! Private authorities, client certificates and proxies. The name `bank.test` is known only to the proxy.

use std::{
    io::{self, BufReader, Write},
    net::{Shutdown, SocketAddr, TcpStream},
    sync::Arc,
    thread,
};

use parking_lot::Mutex;
use rcgen::{CertifiedKey, KeyPair, generate_simple_self_signed};
use rustls::{RootCertStore, ServerConfig, pki_types::PrivatePkcs8KeyDer, server::WebPkiClientVerifier};
use url::{Position, Url};

use super::*;

#[test]
fn a_private_authority_and_a_client_certificate_open_a_strict_server() {
    let (site, _bank, front) = behind_tls(true);
    let fetch_with = |patch| {
        site.tune("bank", patch);
        site.run(&["fetch"])
    };
    fetch_with(json!({"url": format!("https://{}/mcp", front.address)})).exits(2).says("certificate");
    fetch_with(json!({"ca": "missing.pem"})).exits(2).says("missing.pem");
    fetch_with(json!({"ca": "client.key"})).exits(2).says("holds no certificate");
    fetch_with(json!({"ca": "ca.pem"})).exits(2);
    fetch_with(json!({"client_cert": "ca.pem", "client_key": "client.key"}))
        .exits(2)
        .says("is not the key of");
    fetch_with(json!({"client_cert": "client.pem"})).exits(0);

    site.write("ca.pem", format!("\u{feff}{}", site.read("ca.pem").replace('\n', "\r\n")));
    let wide: Vec<_> =
        format!("\u{feff}{}", site.read("client.key")).encode_utf16().flat_map(u16::to_le_bytes).collect();
    site.write("client.key", wide);
    site.run(&["fetch"]).exits(0);
    site.env("SSL_CERT_FILE", site.root().join("ca.pem").to_str().unwrap());
    fetch_with(json!({"ca": "client.pem"})).exits(2).says("certificate");
}

#[test]
fn a_secret_file_may_have_any_name_and_white_space_but_not_nothing_else() {
    let site = Site::new();
    let bank = site.mock("bank", Transport::Http, MODERN);
    site.tune("bank", json!({"headers": {"x-key": "<${file:ключ.txt}>"}}));
    site.write("ключ.txt", "\u{feff}\r\nopen sesame \r\n \r\n");
    site.run(&["fetch"]).exits(0);
    assert_eq!(bank.received()[0].headers["x-key"], "<open sesame>");
    site.write("ключ.txt", "\n");
    site.run(&["fetch"]).exits(2).says("ключ.txt is empty");
}

#[test]
fn tls_is_tunnelled_and_the_proxys_password_goes_no_further() {
    let (site, bank, front) = behind_tls(false);
    let proxy = Proxy::to(front.address);
    site.tune("bank", json!({"url": "https://bank.test/mcp", "ca": "ca.pem"}));
    site.env("HTTPS_PROXY", &format!("http://{}", proxy.port.address));
    site.run(&["fetch"]).exits(2).says("the proxy at").says("407");

    site.env("NO_PROXY", "other.test");
    site.tune("bank", json!({"proxy": proxy.url()}));
    site.run(&["fetch"]).exits(0);
    assert!(proxy.heard.lock().iter().all(|line| line == "CONNECT bank.test:443 HTTP/1.1"));
    assert!(bank.received().iter().all(|request| !request.headers.contains_key("proxy-authorization")));
}

#[test]
fn a_proxy_is_not_shown_the_client_certificate() {
    let (site, behind_the_proxy, strict) = behind_tls(true);
    let keys = json!({"ca": "ca.pem", "client_cert": "client.pem", "client_key": "client.key"});
    let proxy = format!("https://{}", strict.address);
    site.tune("bank", patched(keys, json!({"url": "https://bank.test/mcp", "proxy": proxy})));
    site.run(&["fetch"]).exits(2).says("the proxy at");
    assert!(behind_the_proxy.received().is_empty());
}

#[test]
fn plain_http_is_relayed_unless_it_is_for_loopback() {
    let site = Site::new();
    let bank = site.mock("bank", Transport::Http, MODERN);
    let proxy = Proxy::to(address_of(&bank));
    site.env("http_proxy", &proxy.url());
    site.run(&["fetch"]).exits(0);
    assert!(proxy.heard.lock().is_empty());
    site.tune("bank", json!({"url": "http://bank.test/mcp?a=b"}));
    site.run(&["fetch"]).exits(0);
    assert_eq!(proxy.heard.lock()[0], "POST http://bank.test/mcp?a=b HTTP/1.1");
    let codings = bank.calls("tools/list").into_iter().map(|mut list| list.headers.remove("accept-encoding"));
    let mut codings = Vec::from_iter(codings);
    codings.dedup();
    assert_eq!(codings, [None, Some("gzip".into())], "only a remote server is asked to compress");
}

#[test]
fn an_outside_upstream_cannot_steer_a_login_to_an_internal_address() {
    let site = Site::new();
    let (bank, inside) =
        (site.mock("bank", Transport::Http, MODERN), site.spare_mock("inside", Transport::Http, MODERN));
    let proxy = Proxy::to(address_of(&bank));
    let metadata = json!({
        "resource": "http://bank.test/mcp", "authorization_servers": ["http://bank.test"], "issuer": "http://bank.test",
        "authorization_endpoint": inside.url(), "token_endpoint": inside.url(), "registration_endpoint": inside.url(),
    });
    bank.on("GET", move |get| get.http().whole(200, "application/json", &metadata.to_string()));
    site.tune(
        "bank",
        json!({"url": "http://bank.test/mcp", "proxy": proxy.url(), "oauth": {"grant": "shared_login"}}),
    );
    site.run(&["login", "bank"]).exits(2).says("is an internal address");
    assert!(inside.received().is_empty());
}

fn address_of(mock: &Mock) -> SocketAddr {
    Url::parse(&mock.url()).unwrap()[Position::BeforeHost..Position::AfterPort].parse().unwrap()
}

fn behind_tls(mutual: bool) -> (Site, Mock, Terminator) {
    let site = Site::new();
    let bank = site.mock("bank", Transport::Http, MODERN);
    let issue = || generate_simple_self_signed(["127.0.0.1", "bank.test"].map(String::from)).unwrap();
    let (server, client): (CertifiedKey<KeyPair>, _) = (issue(), issue());
    site.write("ca.pem", server.cert.pem());
    site.write("client.pem", client.cert.pem());
    site.write("client.key", client.signing_key.serialize_pem());

    let mut clients = RootCertStore::empty();
    clients.add(client.cert.der().clone()).unwrap();
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let verifier = WebPkiClientVerifier::builder_with_provider(clients.into(), Arc::clone(&provider));
    let verifier = if mutual { verifier } else { verifier.allow_unauthenticated() };
    let key = PrivatePkcs8KeyDer::from(server.signing_key.serialize_der());
    let config = ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions().unwrap();
    let config = config.with_client_cert_verifier(verifier.build().unwrap());
    let front = Terminator::with(
        config.with_single_cert(vec![server.cert.der().clone()], key.into()).unwrap(),
        address_of(&bank),
    );
    (site, bank, front)
}

/// Wants a password, and takes every connection to one address.
struct Proxy {
    heard: Arc<Mutex<Vec<String>>>,
    _listener: Listener,
    port: Port,
}

impl Proxy {
    fn to(target: SocketAddr) -> Self {
        let (port, heard) = (Port::reserve(), Arc::<Mutex<Vec<String>>>::default());
        let log = Arc::clone(&heard);
        let _listener = Listener::open(port.address, move |socket| _ = relay(socket, target, &log));
        Self { heard, _listener, port }
    }

    fn url(&self) -> String {
        format!("http://user:p%40ss@{}", self.port.address)
    }
}

fn relay(mut client: &TcpStream, target: SocketAddr, heard: &Mutex<Vec<String>>) -> io::Result<()> {
    let mut from_client = BufReader::new(client);
    let head = Head::read(&mut from_client)?;
    heard.lock().push(head.line.clone());
    if head.headers.get("proxy-authorization").is_none_or(|sent| sent != "Basic dXNlcjpwQHNz") {
        return client.write_all(b"HTTP/1.1 407 Who\r\ncontent-length: 0\r\n\r\n");
    }
    let server = TcpStream::connect(target)?;
    if head.word(0) == "CONNECT" {
        client.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
    } else {
        let headers: String =
            head.headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
        write!(&server, "{}\r\n{headers}\r\n", head.line)?;
    }
    thread::scope(|scope| {
        scope.spawn(|| io::copy(&mut &server, &mut client));
        io::copy(&mut from_client, &mut &server).ok();
        server.shutdown(Shutdown::Both)
    })
}
