//! The certificate authorities that outgoing connections trust, and the certificate that they show.

use std::{
    io,
    path::{Path, PathBuf},
    sync::{Arc, LazyLock},
};

use rustls::{ClientConfig, RootCertStore, crypto::aws_lc_rs, pki_types::CertificateDer};
use tokio_rustls::TlsConnector;

use super::pem;

/// PEM files, which are read for each new connection so that renewing them needs no reload.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Trust {
    /// Authorities that take the place of the system's.
    pub authorities: Option<PathBuf>,
    /// Trusts the system's authorities as well.
    pub keep_system: bool,
    /// A certificate chain and its key.
    pub identity: Option<(PathBuf, PathBuf)>,
}

static SYSTEM: LazyLock<Arc<RootCertStore>> = LazyLock::new(|| Arc::new(trusted_roots()));

/// The system's authorities, or those in `SSL_CERT_FILE` and `SSL_CERT_DIR`. A machine with none,
/// such as a bare container, gets Mozilla's.
pub fn trusted_roots() -> RootCertStore {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    let chosen = ["SSL_CERT_FILE", "SSL_CERT_DIR"].iter().any(|name| std::env::var_os(name).is_some());
    if roots.is_empty() && !chosen {
        roots.extend(webpki_roots::TLS_SERVER_ROOTS.iter().cloned());
    }
    roots
}

impl Trust {
    pub(super) fn connector(&self) -> io::Result<TlsConnector> {
        // One configuration for most connections, which can then resume each other's TLS sessions.
        static USUAL: LazyLock<Option<TlsConnector>> = LazyLock::new(|| Trust::default().build().ok());
        let usual = (*self == Self::default()).then(|| USUAL.clone()).flatten();
        usual.map_or_else(|| self.build(), Ok)
    }

    /// For a proxy, which has no business with the client certificate.
    pub(super) fn anonymous(&self) -> Self {
        Self {
            authorities: self.authorities.clone(),
            keep_system: self.authorities.is_some(),
            identity: None,
        }
    }

    fn build(&self) -> io::Result<TlsConnector> {
        Ok(Arc::new(self.config()?).into())
    }

    pub fn config(&self) -> io::Result<ClientConfig> {
        let builder = ClientConfig::builder_with_provider(aws_lc_rs::default_provider().into());
        let builder = builder.with_safe_default_protocol_versions().map_err(io::Error::other)?;
        let builder = builder.with_root_certificates(self.roots()?);
        let mut config = match &self.identity {
            None => builder.with_no_client_auth(),
            Some((chain, key_file)) => {
                let key = pem::private_key(&read(key_file)?)
                    .ok_or_else(|| unusable(key_file, "it holds no unencrypted private key in PEM"))?;
                builder.with_client_auth_cert(certificates(chain)?, key).map_err(|error| {
                    unusable(key_file, format_args!("it is not the key of {} ({error})", chain.display()))
                })?
            }
        };
        config.alpn_protocols = vec![b"http/1.1".to_vec()];
        Ok(config)
    }

    fn roots(&self) -> io::Result<Arc<RootCertStore>> {
        let Some(path) = &self.authorities else { return Ok(Arc::clone(&SYSTEM)) };
        let mut roots = if self.keep_system { RootCertStore::clone(&SYSTEM) } else { RootCertStore::empty() };
        for certificate in certificates(path)? {
            roots.add(certificate).map_err(|error| unusable(path, error))?;
        }
        Ok(Arc::new(roots))
    }
}

fn certificates(path: &Path) -> io::Result<Vec<CertificateDer<'static>>> {
    pem::certificates(&read(path)?).ok_or_else(|| unusable(path, "it holds no certificate in PEM"))
}

fn read(path: &Path) -> io::Result<String> {
    pem::read(path).map_err(io::Error::other)
}

fn unusable(path: &Path, why: impl std::fmt::Display) -> io::Error {
    io::Error::other(format!("cannot use {}: {why}", path.display()))
}
