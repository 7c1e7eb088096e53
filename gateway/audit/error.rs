//! Why the log cannot be opened, read or written.

use std::{io, path::Path, sync::Arc};

use super::FORMAT;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot {action} {place}: {cause}")]
    Io { action: &'static str, place: String, cause: io::Error },
    #[error("cannot use the audit records in the store: {0}")]
    Store(String),
    #[error(
        "{0} is not an Ed25519 private key in PKCS#8 PEM; make one with `openssl genpkey -algorithm ed25519` \
         and set `signing_key = \"${{file:PATH}}\"` under [audit]"
    )]
    SigningKey(String),
    #[error("cannot fill in `signing_key` under [audit]: {0}")]
    Secret(#[from] crate::config::TemplateError),
    #[error("{0} is not an Ed25519 public key in PEM; get one with `openssl pkey -pubout -in PRIVATE.pem`")]
    PublicKey(String),
    #[error(
        "{place} is in audit format {found}, and this pinwall reads format {FORMAT}; use a newer pinwall"
    )]
    Newer { place: String, found: u32 },
    #[error("{0} was saved as UTF-16; convert it to UTF-8, or copy the original again byte for byte")]
    Utf16(String),
    #[error(
        "this command needs standard output for itself; remove \"stdout\" from `sinks` under [audit] in \
         pinwall.toml"
    )]
    StdoutTaken,
}

/// A call is refused, because no record of it could be kept. The text is for operators.
#[derive(Debug, Clone, thiserror::Error)]
#[error("the audit log cannot be written: {0}")]
pub struct Unwritable(pub(super) Arc<str>);

impl Error {
    /// For `map_err`.
    pub(super) fn on(action: &'static str, path: &Path) -> impl Fn(io::Error) -> Self {
        move |cause| Self::Io { action, place: path.display().to_string(), cause }
    }

    pub(super) fn store(cause: impl ToString) -> Self {
        Self::Store(cause.to_string())
    }
}

impl Unwritable {
    pub(super) fn because(cause: impl ToString) -> Self {
        Self(cause.to_string().into())
    }
}
