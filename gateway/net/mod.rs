//! Outgoing HTTP: whom to trust, which proxy to pass through, and pools of keep-alive connections.
//!
//! Nothing here follows a redirect or repeats a request that may have left.

mod dial;
mod inflate;
pub mod pem;
mod pool;
mod proxy;
mod socket;
mod tcp;
mod tls;
pub mod webhook;

pub use dial::Route;
pub use pool::{Body, Connection, Pool, Reuse, SendError};
pub use proxy::Proxies;
use rustix::process::{Resource, getrlimit};
pub use socket::Socket;
pub use tcp::enable_keepalive;
pub use tls::{Trust, trusted_roots};
use url::{Position, Url};

/// For a message: without a user, a password or a query, which may hold secrets.
pub fn shown(url: &Url) -> String {
    [&url[..Position::BeforeUsername], &url[Position::BeforeHost..Position::AfterPath]].concat()
}

/// This process's limit on open files.
pub fn max_descriptors() -> usize {
    getrlimit(Resource::Nofile).current.and_then(|files| files.try_into().ok()).unwrap_or(usize::MAX)
}
