//! Outgoing HTTP: TLS roots and pools of keep-alive connections.
//!
//! Nothing here follows a redirect or repeats a request that may have left.

mod pool;
mod tls;

pub use pool::{Body, Pool, Reuse, SendError};
pub use tls::trusted_roots;
