//! The servers in MCP clients' config files, as upstreams.

mod clients;
mod document;
mod file;
mod gateway;
mod merge;
mod placeholders;
mod project;
mod sandbox;
mod scrub;
mod server;
mod shape;
mod switches;
mod upstreams;
mod variables;
mod windows;

use std::path::PathBuf;

pub use document::Syntax;
use file::Entry;
pub use file::{ClientFile, Server};
pub use gateway::{DEFAULT_NAME, KEY_VARIABLE, Target};
pub use merge::{Import, Selection, Upstream, Use, merge};
pub use project::hidden_in_home;
pub use upstreams::{Match, Upstreams};

use super::FileError;

#[derive(Debug, thiserror::Error)]
pub enum ImportError {
    #[error(transparent)]
    File(#[from] FileError),
    #[error("{}:{line}:{column}: this is not valid {format}{advice}", file.display())]
    Syntax { file: PathBuf, format: &'static str, line: usize, column: usize, advice: &'static str },
    #[error("{} lists no MCP servers under `mcpServers`, `servers`, `mcp`, `mcp_servers`, `context_servers` or \
        `extensions`; name the client's MCP config file", .0.display())]
    NoServers(PathBuf),
    #[error("no file lists a server called `{name}`{hint}")]
    NoSuchServer { name: String, hint: String },
}
