//! From `[store] url` to a server and the TLS that reaches it.

use std::{fmt, net::IpAddr, path::Path};

use rustls::{ClientConfig, RootCertStore, crypto::aws_lc_rs};
use secrecy::{ExposeSecret, SecretString};
use tokio_postgres::{
    Config,
    config::{Host, SslMode},
};
use tokio_postgres_rustls::MakeRustlsConnect;

/// Displays without its user or password.
pub struct Server {
    pub config: Config,
    pub tls: MakeRustlsConnect,
}

impl Server {
    /// A certificate is always verified, and only a server on this machine, or `sslmode=disable`,
    /// goes without one.
    pub fn parse(url: &SecretString, ca: Option<&Path>) -> Result<Self, String> {
        let url = url.expose_secret().trim();
        let url = url.replace("sslmode=verify-full", "sslmode=require");
        let url = url.replace("sslmode=verify-ca", "sslmode=require");
        // The parser's own message may quote a piece of the password.
        let config = url.parse().ok().filter(|config: &Config| !config.get_hosts().is_empty());
        let mut config = config.ok_or(
            "`url` is not a PostgreSQL URL, or has an option that is not supported; write \
             postgres://USER:PASSWORD@HOST:PORT/DATABASE with the password percent-encoded, and name \
             certificates with `ca`, not `sslrootcert`",
        )?;
        if config.get_ssl_mode() == SslMode::Prefer {
            let local = config.get_hosts().iter().all(is_local)
                && config.get_hostaddrs().iter().all(IpAddr::is_loopback);
            config.ssl_mode(if local && ca.is_none() { SslMode::Disable } else { SslMode::Require });
        }
        if config.get_application_name().is_none() {
            config.application_name("pinwall");
        }
        let roots = match (config.get_ssl_mode(), ca) {
            (SslMode::Disable, None) => RootCertStore::empty(),
            (SslMode::Disable, Some(_)) => return Err("`ca` needs TLS; remove `sslmode=disable`".into()),
            (_, Some(ca)) => roots_in(ca)?,
            (_, None) => crate::net::trusted_roots(),
        };
        let tls = ClientConfig::builder_with_provider(aws_lc_rs::default_provider().into())
            .with_safe_default_protocol_versions()
            .map_err(|error| error.to_string())?
            .with_root_certificates(roots)
            .with_no_client_auth();
        Ok(Self { config, tls: MakeRustlsConnect::new(tls) })
    }
}

fn is_local(host: &Host) -> bool {
    match host {
        Host::Tcp(name) => name == "localhost" || name.parse().is_ok_and(|ip: IpAddr| ip.is_loopback()),
        Host::Unix(_) => true,
    }
}

fn roots_in(path: &Path) -> Result<RootCertStore, String> {
    let text = crate::net::pem::read(path).map_err(|error| format!("`ca`: {error}"))?;
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(crate::net::pem::certificates(&text).unwrap_or_default());
    if roots.is_empty() {
        return Err(format!("`ca`: {} holds no certificate in PEM form", path.display()));
    }
    Ok(roots)
}

impl fmt::Display for Server {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let host = match self.config.get_hosts().first() {
            Some(Host::Tcp(name)) => name.into(),
            Some(Host::Unix(folder)) => folder.to_string_lossy(),
            None => "".into(),
        };
        let port = self.config.get_ports().first().unwrap_or(&5432);
        write!(out, "postgres://{host}:{port}/{}", self.config.get_dbname().unwrap_or_default())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(url: &str) -> Result<Server, String> {
        Server::parse(&url.into(), None)
    }

    #[test]
    fn only_a_local_server_goes_without_tls_unasked() {
        for (url, mode) in [
            ("postgres://localhost/bank", SslMode::Disable),
            ("postgres://[::1]/bank", SslMode::Disable),
            ("host=/run/postgresql dbname=bank", SslMode::Disable),
            ("postgres://localhost/bank?sslmode=verify-full", SslMode::Require),
            ("postgres://db.example.com/bank", SslMode::Require),
            ("postgres://db.example.com/bank?sslmode=prefer", SslMode::Require),
            ("postgres://localhost,db.example.com/bank", SslMode::Require),
            ("postgres://db.example.com/bank?sslmode=disable", SslMode::Disable),
        ] {
            assert_eq!(parse(url).unwrap().config.get_ssl_mode(), mode, "{url}");
        }
    }

    #[test]
    fn the_password_is_never_shown() {
        let server = parse("postgres://app:hunter2@localhost:6000/bank").unwrap();
        assert_eq!(server.to_string(), "postgres://localhost:6000/bank");
        for url in ["mysql://app:hunter2@db/bank", "postgres://app:pw?hunter2=1/bank", ""] {
            assert!(!parse(url).err().unwrap().contains("hunter2"));
        }
    }
}
