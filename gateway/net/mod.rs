//! Outgoing HTTP: whom to trust, which proxy to pass through, and pools of keep-alive connections.
//!
//! Nothing here repeats a request that may have left, and only a search for a document follows a redirect.

mod agent;
mod dial;
pub mod discovery;
mod fence;
mod inflate;
pub mod pem;
mod pool;
mod proxy;
mod socket;
mod tcp;
mod tls;
pub mod webhook;

pub use agent::Agent;
pub use dial::Route;
use fence::Fence;
use http::{Response, header::LOCATION};
pub use pool::{Body, Connection, Pool, Reuse, SendError};
pub use proxy::Proxies;
use rustix::process::{Resource, getrlimit};
pub use socket::Socket;
pub use tcp::enable_keepalive;
pub use tls::{Trust, trusted_roots};
use url::{Position, Url};

const USER_AGENT: &str = concat!("pinwall/", env!("CARGO_PKG_VERSION"));

/// Where a response to a request for `url` redirects to.
pub fn redirect<B>(response: &Response<B>, url: &Url) -> Option<Url> {
    let location = response.headers().get(LOCATION).filter(|_| response.status().is_redirection())?;
    url.join(location.to_str().ok()?).ok()
}

/// For a message: without a user, a password or a query, which may hold secrets.
pub fn shown(url: &Url) -> String {
    [&url[..Position::BeforeUsername], &url[Position::BeforeHost..Position::AfterPath]].concat()
}

/// This process's limit on open files.
pub fn max_descriptors() -> usize {
    getrlimit(Resource::Nofile).current.and_then(|files| files.try_into().ok()).unwrap_or(usize::MAX)
}
