//! Which forward proxy, if any, stands between the gateway and an origin.

use std::sync::{Arc, LazyLock};

use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use url::Url;

use crate::model::is_loopback;

/// By default, those in `HTTPS_PROXY`, `HTTP_PROXY` and `ALL_PROXY`, less the hosts in `NO_PROXY`.
#[derive(Clone)]
pub struct Proxies(Arc<Matcher>);

impl Proxies {
    /// This proxy for every host, whatever the environment says. An empty address means none.
    /// `None` unless it is an `http` or `https` URL.
    pub fn only(address: &str) -> Option<Self> {
        let proxies = Self(Arc::new(Matcher::builder().all(address).build()));
        let understood = proxies.0.intercept(&http::Uri::from_static("https://example.com")).is_some();
        let is_web = address.starts_with("http://") || address.starts_with("https://");
        (address.is_empty() || understood && is_web).then_some(proxies)
    }

    /// To a proxy, loopback would mean the proxy's own machine.
    pub(super) fn towards(&self, url: &Url) -> Option<Intercept> {
        let origin = url.origin().ascii_serialization().parse().ok()?;
        self.0.intercept(&origin).filter(|_| !is_loopback(url))
    }
}

impl Default for Proxies {
    fn default() -> Self {
        static ENVIRONMENT: LazyLock<Proxies> = LazyLock::new(|| Proxies(Arc::new(Matcher::from_env())));
        ENVIRONMENT.clone()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn loopback_and_listed_hosts_are_reached_directly() {
        let proxies = Proxies(Arc::new(Matcher::builder().all("proxy.test:3128").no(".corp.test").build()));
        let proxied = |url: &str| proxies.towards(&url.parse().unwrap()).is_some();
        assert!(proxied("https://user:secret@vendor.test/mcp") && proxied("http://localhost.vendor.test"));
        for host in ["mcp.corp.test", "localhost", "LOCALHOST:81", "127.8.0.1", "[::1]", "[::ffff:127.0.0.1]"]
        {
            assert!(!proxied(&format!("https://{host}/mcp")), "{host}");
        }
    }

    #[test]
    fn only_web_proxies_can_be_named() {
        assert!(Proxies::only("").unwrap().towards(&"https://vendor.test".parse().unwrap()).is_none());
        assert!(Proxies::only("http://user:p%40ss@proxy.test:3128").is_some());
        for address in ["socks5://proxy.test", "proxy.test", "http://a b"] {
            assert!(Proxies::only(address).is_none(), "{address}");
        }
    }
}
