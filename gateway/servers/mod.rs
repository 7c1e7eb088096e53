//! MCP servers that ship in the binary. The gateway knows them only as processes.

#[cfg(feature = "code")]
pub mod code;
pub mod notes;

use rmcp::{ServerHandler, ServiceExt, service::ServerInitializeError};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the client did not open an MCP session: {0}")]
    Greeting(Box<ServerInitializeError>),
    #[error(transparent)]
    Stopped(#[from] tokio::task::JoinError),
}

/// Serves on standard input and output until the client leaves.
pub async fn serve(server: impl ServerHandler) -> Result<(), Error> {
    match server.serve(rmcp::transport::stdio()).await {
        Ok(service) => Ok(service.waiting().await.map(drop)?),
        Err(ServerInitializeError::ConnectionClosed(_)) => Ok(()),
        Err(error) => Err(Error::Greeting(error.into())),
    }
}
