//! The cookies of the gateway's own pages.

use std::time::Duration;

use cookie::{Cookie, SameSite};
use http::{
    HeaderMap, HeaderValue,
    header::{COOKIE, SET_COOKIE},
};
use url::Url;

/// Those of the pages at this address.
pub struct Cookies<'a>(pub &'a Url);

impl Cookies<'_> {
    pub fn get(&self, request: &HeaderMap, purpose: &str) -> Option<String> {
        let name = self.name(purpose);
        let headers = request.get_all(COOKIE).iter().filter_map(|header| header.to_str().ok());
        let found = headers.flat_map(Cookie::split_parse).flatten().find(|cookie| cookie.name() == name);
        found.map(|cookie| cookie.value().to_owned())
    }

    /// `Lax`, so that a link in a chat message opens signed in.
    pub fn set(&self, response: &mut HeaderMap, purpose: &str, value: &str, age: Duration) {
        let cookie = Cookie::build((self.name(purpose), value))
            .path("/")
            .max_age(age.try_into().unwrap_or_default())
            .http_only(true)
            .same_site(SameSite::Lax)
            .secure(self.0.scheme() == "https");
        if let Ok(header) = HeaderValue::try_from(cookie.to_string()) {
            response.append(SET_COOKIE, header);
        }
    }

    /// The prefix keeps a neighbouring host from planting one, and the port keeps installations apart.
    fn name(&self, purpose: &str) -> String {
        let prefix = if self.0.scheme() == "https" { "__Host-" } else { "" };
        format!("{prefix}pinwall-{purpose}-{}", self.0.port_or_known_default().unwrap_or_default())
    }
}
