//! The proxies that are compared, each started in front of the same mock.

use std::{env, path::PathBuf, process::Command, str::FromStr};

use anyhow::{Context, Result};

use crate::{
    client::Target,
    keys,
    process::{Port, Server},
    workloads::Stage,
};

#[derive(Clone)]
pub enum Proxy {
    Nginx(PathBuf),
    Pinwall,
    Peer { name: String, command: String },
}

pub struct Running {
    pub server: Server,
    pub target: Target,
    _port: Option<Port>,
}

impl FromStr for Proxy {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let (name, command) = text.split_once('=').context("write it as NAME=COMMAND")?;
        Ok(Self::Peer { name: name.to_owned(), command: command.to_owned() })
    }
}

impl Proxy {
    /// `NGINX_BIN`, or the one that is installed.
    pub fn nginx() -> Option<Self> {
        let path = env::var_os("PATH").unwrap_or_default();
        let mut places = env::split_paths(&path).chain(["/usr/sbin".into()]).map(|dir| dir.join("nginx"));
        env::var_os("NGINX_BIN")
            .map(PathBuf::from)
            .or_else(|| places.find(|it| it.is_file()))
            .map(Self::Nginx)
    }

    pub fn name(&self) -> &str {
        match self {
            Self::Nginx(_) => "nginx",
            Self::Pinwall => "pinwall",
            Self::Peer { name, .. } => name,
        }
    }

    pub async fn start(&self, stage: &Stage, core: usize) -> Result<Running> {
        let (root, port) = (stage.site.root(), Port::reserve()?);
        let target = |port: &Port| Target { address: port.address, tls: stage.tls.clone() };
        let command = match self {
            Self::Pinwall => {
                let server = stage.site.serve(Some(core)).await?;
                return Ok(Running { server, target: target(&stage.site.port), _port: None });
            }
            Self::Nginx(program) => nginx(Command::new(program), stage, &port)?,
            Self::Peer { command, .. } => peer(command, stage, &port),
        };
        let log = root.join(format!("{}.log", port.address.port()));
        let server = Server::start(command, &port, Some(core), &log).await?;
        Ok(Running { server, target: target(&port), _port: Some(port) })
    }
}

/// One process that logs nothing, keeps its connections, and passes a body on as it comes.
fn nginx(mut command: Command, stage: &Stage, port: &Port) -> Result<Command> {
    let (listen, upstream) = (port.address, stage.http.address());
    let tls = " ssl; ssl_certificate cert.pem; ssl_certificate_key key.pem; ssl_protocols TLSv1.3";
    let tls = if stage.tls.is_some() { tls } else { "" };
    let scratch =
        ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map(|it| format!("{it}_temp_path tmp;"));
    let scratch = scratch.concat();
    let settings = format!(
        "daemon off; master_process off; pid nginx.pid; error_log stderr; events {{}}
        http {{
            access_log off; keepalive_requests 1000000000; {scratch}
            upstream mock {{ server {upstream}; keepalive 64; keepalive_requests 1000000000; }}
            server {{
                listen {listen}{tls};
                location / {{
                    proxy_pass http://mock; proxy_http_version 1.1; proxy_set_header Connection '';
                    proxy_buffering off; proxy_buffer_size 64k; proxy_buffers 4 64k;
                }}
            }}
        }}"
    );
    stage.site.write("nginx.conf", &settings)?;
    command.arg("-p").arg(stage.site.root()).args(["-e", "stderr", "-c", "nginx.conf"]);
    Ok(command)
}

fn peer(line: &str, stage: &Stage, port: &Port) -> Command {
    let (mut shell, root) = (Command::new("sh"), stage.site.root());
    shell.args(["-c", line]).env("PORT", port.address.port().to_string()).env("SCRATCH", root);
    match &stage.stdio {
        Some((_, words)) => {
            shell.env("UPSTREAM_COMMAND", &words[0]).env("UPSTREAM_ARGS", words[1..].join(" "))
        }
        None => shell.env("UPSTREAM_URL", stage.http.url()),
    };
    if stage.workload.has_token {
        shell.env("JWKS", root.join("jwks.json")).env("ISSUER", keys::ISSUER).env("AUDIENCE", keys::AUDIENCE);
    } else {
        shell.env("API_KEY", &stage.bearer);
    }
    if stage.tls.is_some() {
        shell.env("TLS_CERT", root.join("cert.pem")).env("TLS_KEY", root.join("key.pem"));
    }
    shell
}
