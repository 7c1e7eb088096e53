//! Which certificates of a PostgreSQL server are accepted.

use std::{path::Path, sync::Arc};

use rustls::{
    CertificateError::{NotValidForName, NotValidForNameContext},
    ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
    client::{
        WebPkiServerVerifier,
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
    },
    crypto::aws_lc_rs,
    pki_types::{CertificateDer, ServerName, UnixTime},
};
use tokio_postgres_rustls::MakeRustlsConnect;

pub enum Trust<'a> {
    /// TLS is not used.
    Nobody,
    System,
    Authority(&'a Path),
    /// Whatever name the certificate has. Some hosts give each server an authority of its own instead.
    AuthorityAlone(&'a Path),
}

pub fn connector(trust: &Trust<'_>) -> Result<MakeRustlsConnect, String> {
    let roots = Arc::new(match trust {
        Trust::Nobody => RootCertStore::empty(),
        Trust::System => crate::net::trusted_roots(),
        Trust::Authority(ca) | Trust::AuthorityAlone(ca) => roots_in(ca)?,
    });
    let provider = Arc::new(aws_lc_rs::default_provider());
    let builder = ClientConfig::builder_with_provider(Arc::clone(&provider));
    let builder = builder.with_safe_default_protocol_versions().map_err(|error| error.to_string())?;
    let builder = if let Trust::AuthorityAlone(_) = trust {
        let verifier = WebPkiServerVerifier::builder_with_provider(roots, provider).build();
        let verifier = AnyName(verifier.map_err(|error| error.to_string())?);
        builder.dangerous().with_custom_certificate_verifier(Arc::new(verifier))
    } else {
        builder.with_root_certificates(roots)
    };
    Ok(MakeRustlsConnect::new(builder.with_no_client_auth()))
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

#[derive(Debug)]
struct AnyName(Arc<WebPkiServerVerifier>);

impl ServerCertVerifier for AnyName {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        // The name is checked last, so this error says that all else is in order.
        match self.0.verify_server_cert(certificate, intermediates, name, ocsp, now) {
            Err(Error::InvalidCertificate(NotValidForName | NotValidForNameContext { .. })) => {
                Ok(ServerCertVerified::assertion())
            }
            verdict => verdict,
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.0.verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.0.verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.supported_verify_schemes()
    }
}
