//! `[admin]`: the listener for probes, metrics and operators.

use std::{net::SocketAddr, time::Duration};

use url::Url;

#[derive(Debug, Clone, PartialEq)]
pub struct AdminSettings {
    pub listen: SocketAddr,
    /// The address that browsers use.
    pub public_url: Option<Url>,
    /// How long MCP is still served after `/readyz` has begun to fail.
    pub shutdown_grace: Duration,
    pub console: super::ConsoleSettings,
}
