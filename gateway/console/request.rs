//! A browser's request, once it is known to come over a safe connection and from the console's own pages.

use std::{collections::BTreeMap, fmt::Display, net::IpAddr, str::FromStr, sync::Arc, time::Duration};

use http::{
    HeaderMap, Method, Request, StatusCode, Uri,
    header::{HOST, ORIGIN},
};
use http_body_util::{BodyExt, Limited};
use hyper::body::Incoming;
use url::{Url, form_urlencoded};

use super::{Cookies, ErrorPage, Reply};
use crate::{
    catalog::Catalog,
    config::{Settings, is_tamper_proof},
    wire::headers,
};

const MAX_FORM_BYTES: usize = 16 << 10;

pub struct BrowserRequest {
    pub method: Method,
    pub uri: Uri,
    pub query: Fields,
    pub form: Fields,
    pub source: IpAddr,
    /// The console's address, as browsers know it.
    pub base: Url,
    /// One for the whole request.
    pub catalog: Arc<Catalog>,
    headers: HeaderMap,
}

/// A query or a form. A field that was left empty is absent.
#[derive(Clone, Default)]
pub struct Fields(BTreeMap<String, String>);

impl BrowserRequest {
    pub async fn read(
        request: Request<Incoming>,
        source: IpAddr,
        catalog: Arc<Catalog>,
    ) -> Result<Self, ErrorPage> {
        let (head, body) = request.into_parts();
        let settings = &catalog.config.settings;
        let header = |name| headers::only(&head.headers, &name).and_then(|value| value.to_str().ok());
        let direct =
            header(HOST).and_then(|host| Url::parse(&format!("{}://{host}/", settings.scheme())).ok());
        let public = settings.admin.as_ref().and_then(|admin| admin.public_url.as_ref()?.join("/").ok());
        let base = public.or_else(|| direct.clone()).filter(is_tamper_proof).ok_or_else(|| {
            ErrorPage::forbidden(
                "This address is neither HTTPS nor loopback, so a session could be overheard. The operator \
                 adds [tls], or puts a proxy's HTTPS address in `public_url` under [admin].",
            )
        })?;
        let mut form = Fields::default();
        if head.method == Method::POST {
            let is_origin = |url: &Url| header(ORIGIN) == Some(url.origin().ascii_serialization().as_str());
            if !is_origin(&base) && !direct.filter(is_tamper_proof).as_ref().is_some_and(is_origin) {
                return Err(ErrorPage::forbidden(
                    "This form was not sent from one of the console's own pages.",
                ));
            }
            let body = Limited::new(body, MAX_FORM_BYTES).collect().await.map_err(|_| {
                let help = format!("The form broke off, or is longer than {MAX_FORM_BYTES} bytes.");
                ErrorPage::new(StatusCode::PAYLOAD_TOO_LARGE, "That cannot be read", help)
            })?;
            form = Fields::read(&body.to_bytes());
        }
        let query = Fields::read(head.uri.query().unwrap_or_default().as_bytes());
        Ok(Self {
            method: head.method,
            uri: head.uri,
            query,
            form,
            source,
            base,
            catalog,
            headers: head.headers,
        })
    }

    pub fn settings(&self) -> &Settings {
        &self.catalog.config.settings
    }

    /// The path's first segment, and the rest.
    pub fn segments(&self) -> (&str, &str) {
        let path = self.uri.path().trim_matches('/');
        path.split_once('/').unwrap_or((path, ""))
    }

    pub fn cookie(&self, purpose: &str) -> Option<String> {
        Cookies(&self.base).get(&self.headers, purpose)
    }

    pub fn set_cookie(&self, reply: &mut Reply, purpose: &str, value: &str, age: Duration) {
        Cookies(&self.base).set(reply.headers_mut(), purpose, value, age);
    }
}

impl Fields {
    fn read(encoded: &[u8]) -> Self {
        Self(
            form_urlencoded::parse(encoded)
                .into_owned()
                .filter(|(_, value)| !value.trim().is_empty())
                .collect(),
        )
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    /// Without the spaces that come with pasting.
    pub fn typed(&self, name: &str) -> Option<&str> {
        self.get(name).map(str::trim)
    }

    pub fn parse<T: FromStr<Err: Display>>(&self, name: &str) -> Result<Option<T>, ErrorPage> {
        self.get(name).map(str::parse).transpose().map_err(|error| ErrorPage::field(name, error))
    }

    /// One of a set of words, typed in any letter case.
    pub fn word<T: FromStr<Err: Display>>(&self, name: &str) -> Result<Option<T>, ErrorPage> {
        let word = self.typed(name).map(|word| word.to_lowercase().parse());
        word.transpose().map_err(|error| ErrorPage::field(name, error))
    }

    /// A copy in which one field is changed. [`link`] leaves out an empty one.
    pub fn with(&self, name: &str, value: &str) -> Self {
        let mut fields = self.clone();
        fields.0.insert(name.to_owned(), value.to_owned());
        fields
    }

    pub fn require<T: FromStr<Err: Display>>(&self, name: &str) -> Result<T, ErrorPage> {
        self.parse(name)?.ok_or_else(|| ErrorPage::field(name, "it is missing"))
    }

    /// The address of `path` with these fields, of which one is changed or, if empty, left out.
    pub fn link(&self, path: &str, name: &str, value: &str) -> String {
        let kept = self.0.iter().filter(|(key, _)| *key != name).map(|(key, value)| (&**key, &**value));
        link(path, &Vec::from_iter(kept.chain([(name, value)])))
    }
}

pub fn link(path: &str, fields: &[(&str, &str)]) -> String {
    let given = fields.iter().filter(|(_, value)| !value.is_empty());
    match form_urlencoded::Serializer::new(String::new()).extend_pairs(given).finish() {
        query if query.is_empty() => path.to_owned(),
        query => format!("{path}?{query}"),
    }
}
