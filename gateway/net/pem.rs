//! Certificates and keys in PEM, as people save, paste and join them.

use std::path::Path;

use rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};

use crate::config::{self, FileError};

/// What lies between the sections need not be text, and a file in DER simply has none.
pub fn read(path: &Path) -> Result<String, FileError> {
    Ok(config::decode_lossy(&config::read_bytes(path)?).0)
}

/// `None` unless there are some, and all are sound.
pub fn certificates(text: &str) -> Option<Vec<CertificateDer<'static>>> {
    let all = CertificateDer::pem_slice_iter(aligned(text).as_bytes()).collect::<Result<Vec<_>, _>>();
    all.ok().filter(|all| !all.is_empty())
}

pub fn private_key(text: &str) -> Option<PrivateKeyDer<'static>> {
    PrivateKeyDer::from_pem_slice(aligned(text).as_bytes()).ok()
}

/// The parser silently passes over a section whose marker does not start its line. `cat` leaves one so
/// after a file with no final line break, or with a byte order mark.
fn aligned(text: &str) -> String {
    text.replace("-----BEGIN ", "\n-----BEGIN ").replace("-----END ", "\n-----END ")
}
