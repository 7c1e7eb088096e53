//! What `compare` measures, and the installation that each workload needs.

use std::{path::Path, sync::Arc};

use anyhow::Result;
use tokio_rustls::rustls::ClientConfig;

use crate::{
    keys,
    mock::{Mock, Transport},
    request::{Ask, Era},
    site::{self, Site},
    tools::Tool,
};

#[derive(Clone, Copy)]
pub struct Workload {
    pub name: &'static str,
    pub ask: Ask,
    pub era: Era,
    pub connections: usize,
    pub has_token: bool,
    has_tls: bool,
    upstream: Transport,
}

pub const CALL: Workload = Workload {
    name: "call",
    ask: Ask::Call(Tool::Echo),
    era: Era::Modern,
    connections: 32,
    has_token: false,
    has_tls: false,
    upstream: Transport::Json,
};

pub const ALL: [Workload; 11] = [
    CALL,
    Workload { name: "call-session", era: Era::Session, ..CALL },
    Workload { name: "call-jwt", has_token: true, ..CALL },
    Workload { name: "call-tls", has_tls: true, ..CALL },
    Workload { name: "call-sse", era: Era::Session, upstream: Transport::Sse, ..CALL },
    Workload { name: "call-stdio", era: Era::Session, upstream: Transport::Stdio, ..CALL },
    Workload { name: "write", ask: Ask::Write(Tool::Echo), ..CALL },
    Workload { name: "schema", ask: Ask::Call(Tool::Rows), ..CALL },
    Workload { name: "large", ask: Ask::Call(Tool::Blob), connections: 4, ..CALL },
    Workload { name: "escaped", ask: Ask::Call(Tool::Source), connections: 4, ..CALL },
    Workload { name: "list", ask: Ask::List(1000), connections: 4, ..CALL },
];

pub struct Stage {
    pub workload: Workload,
    pub site: Site,
    /// nginx starts no processes, so it has this upstream also where the others have the next.
    pub http: Mock,
    /// With the command that reaches it.
    pub stdio: Option<(Mock, Vec<String>)>,
    pub bearer: String,
    pub tls: Option<Arc<ClientConfig>>,
}

impl Stage {
    pub async fn set(workload: Workload, program: &Path, load_core: usize) -> Result<Self> {
        let (tools, class) = match workload.ask {
            Ask::Call(_) => (60, site::READ),
            Ask::Write(_) => (60, site::WRITE),
            Ask::List(count) => (count, site::READ),
        };
        let start = |transport| Mock::start("mock", transport, Tool::mixed(tools));
        let (site, mock) = (Site::new(program)?, start(workload.upstream)?);
        let mut tables = site::upstream(&mock, Some(load_core))? + "prefix = ''\n";
        let (http, stdio) = match mock.command(Some(load_core))? {
            Some(words) => (start(Transport::Json)?, Some((mock, words))),
            None => (mock, None),
        };
        let (mut bearer, mut tls) = (keys::api_key("agent"), None);
        if workload.has_token {
            bearer = keys::token(site.root(), "mock").await?;
            let (issuer, audience) = (keys::ISSUER, keys::AUDIENCE);
            tables += &format!(
                "[auth.jwt.corp]\nissuer = '{issuer}'\naudience = '{audience}'\njwks = 'jwks.json'\n"
            );
        }
        if workload.has_tls {
            tls = Some(keys::certificate(site.root()).await?);
            tables += "[tls]\ncert = 'cert.pem'\nkey = 'key.pem'\n";
        }
        site.configure(&tables)?;
        site.write("policies/callers.toml", &site::caller("agent", &["mock"]))?;
        site.publish(&["mock"], class).await?;
        Ok(Self { workload, site, http, stdio, bearer, tls })
    }

    /// How many have reached an upstream.
    pub fn calls(&self) -> u64 {
        self.http.calls() + self.stdio.as_ref().map_or(0, |(mock, _)| mock.calls())
    }
}
