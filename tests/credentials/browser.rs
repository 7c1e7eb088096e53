//! A browser with a cookie jar, which goes nowhere but to loopback.

use std::{
    collections::BTreeMap,
    io::{BufReader, Write},
    net::TcpStream,
};

use aws_lc_rs::digest::{SHA256, digest};
use url::{Position, Url, form_urlencoded};

use super::*;

/// Where the IDE's logins end. Nothing listens there, and the browser stops short of it.
pub const IDE_CALLBACK: &str = "http://127.0.0.1:1/ide";

#[derive(Clone)]
pub struct Browser {
    cookies: BTreeMap<String, String>,
    /// Header lines of every request.
    headers: String,
}

pub struct Page {
    pub status: u16,
    pub headers: BTreeMap<String, String>,
    pub body: String,
    pub url: Url,
}

impl Browser {
    /// The providers take the cookie `user` for a sign-in.
    pub fn of(user: &str) -> Self {
        Self { cookies: [("user".to_owned(), user.to_owned())].into(), headers: String::new() }
    }

    /// As a proxy would forward it from this address.
    pub fn forwarded_for(self, source: &str) -> Self {
        Self { headers: format!("x-forwarded-for: {source}\r\n"), ..self }
    }

    /// Follows redirects.
    pub fn open(&mut self, url: &str) -> Page {
        let mut page = self.get(url);
        for _ in 0..20 {
            match page.location().filter(|next| !next.starts_with(IDE_CALLBACK)) {
                Some(next) => page = self.get(&next),
                None => break,
            }
        }
        page
    }

    pub fn get(&mut self, url: &str) -> Page {
        self.request("GET", url, None, "")
    }

    pub fn post(&mut self, url: &str, origin: Option<&str>, form: &str) -> Page {
        self.request("POST", url, origin, form)
    }

    /// Logs in as the public client `ide`.
    pub fn obtain_token(&mut self, issuer: &str, scope: &str, resource: &str) -> String {
        let verifier = "verifier".repeat(6);
        let challenge = URL_SAFE_NO_PAD.encode(digest(&SHA256, verifier.as_bytes()));
        let form = |own: &[(&str, &str)]| {
            let usual = [("client_id", "ide"), ("redirect_uri", IDE_CALLBACK), ("resource", resource)];
            form_urlencoded::Serializer::new(String::new()).extend_pairs(usual).extend_pairs(own).finish()
        };
        let query = form(&[
            ("response_type", "code"),
            ("scope", scope),
            ("code_challenge", &challenge),
            ("code_challenge_method", "S256"),
        ]);
        let back = self.open(&format!("{issuer}/auth?{query}")).location().unwrap();
        let code = &fields(back.split_once('?').unwrap().1)["code"];
        let body =
            form(&[("grant_type", "authorization_code"), ("code", code), ("code_verifier", &verifier)]);
        let answer: Value = self.post(&format!("{issuer}/token"), None, &body).body.parse().unwrap();
        answer["access_token"].as_str().unwrap_or_else(|| panic!("{answer}")).to_owned()
    }

    fn request(&mut self, method: &str, url: &str, origin: Option<&str>, form: &str) -> Page {
        let url = Url::parse(url).unwrap();
        assert!(matches!(url.host_str(), Some("127.0.0.1" | "localhost")), "{url}");
        let host = &url[Position::BeforeHost..Position::AfterPort];
        let cookies: Vec<_> = self.cookies.iter().map(|(name, value)| format!("{name}={value}")).collect();
        let socket = TcpStream::connect(host).unwrap();
        let origin = origin.map(|origin| format!("origin: {origin}\r\n")).unwrap_or_default();
        let request = format!(
            "{method} {} HTTP/1.1\r\nhost: {host}\r\ncookie: {}\r\nconnection: close\r\n{origin}{}\
             content-type: application/x-www-form-urlencoded\r\ncontent-length: {}\r\n\r\n{form}",
            &url[Position::BeforePath..],
            cookies.join("; "),
            self.headers,
            form.len(),
        );
        (&socket).write_all(request.as_bytes()).unwrap();
        let response = std::io::read_to_string(&socket).unwrap();
        for line in response.lines().take_while(|line| !line.is_empty()) {
            if line.to_lowercase().starts_with("set-cookie: ") {
                let (name, value) =
                    line["set-cookie: ".len()..].split(';').next().unwrap().split_once('=').unwrap();
                self.cookies.insert(name.to_owned(), value.to_owned());
            }
        }
        let mut response = BufReader::new(response.as_bytes());
        let head = Head::read(&mut response).unwrap();
        let body = String::from_utf8(head.read_body(&mut response).unwrap()).unwrap();
        Page { status: head.word(1).parse().unwrap(), headers: head.headers, body, url }
    }
}

impl Page {
    pub fn location(&self) -> Option<String> {
        Some(self.url.join(self.headers.get("location")?).unwrap().into())
    }

    #[track_caller]
    pub fn link(&self) -> String {
        let (_, rest) = self.body.split_once("href=\"").unwrap_or_else(|| panic!("no link in {}", self.body));
        rest.split('"').next().unwrap().replace("&#38;", "&")
    }
}

pub fn fields(form: &str) -> BTreeMap<String, String> {
    form_urlencoded::parse(form.as_bytes()).into_owned().collect()
}
