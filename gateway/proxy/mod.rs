//! The MCP listeners, and the translation between a caller's revision and the one model inside.

mod body;
mod connect;
mod credentials;
mod dispatch;
mod door;
mod http;
mod input;
mod listener;
mod pace;
mod profile;
mod session;
mod stdio;
mod tls;
mod traffic;
mod translate;
mod updates;

pub use credentials::identify;
pub use door::is_own_host;
pub use listener::{accept, serve_http};
pub use stdio::serve_stdio;
pub use tls::{Tls, TlsError};
pub use traffic::Traffic;
