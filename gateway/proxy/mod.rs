//! The MCP listeners, and the translation between a caller's revision and the one model inside.

mod activity;
mod answer;
mod body;
mod connect;
mod connections;
mod credentials;
mod dispatch;
mod error;
mod http;
mod input;
pub mod layers;
mod listener;
mod media_types;
mod profile;
mod public;
mod request;
mod session;
mod source;
mod standing;
mod stdio;
mod tls;
mod traffic;
mod translate;
mod updates;

pub use error::HttpError;
pub use listener::{accept, serve_http};
pub use request::{Authenticated, Connection, HttpRequest};
pub use stdio::serve_stdio;
pub use tls::{Tls, TlsError};
pub use traffic::Traffic;
