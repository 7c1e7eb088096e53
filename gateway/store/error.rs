//! Why the store could not be used, and whether waiting helps.

/// `place` names the file or the server, never a password.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum StoreError {
    #[error(
        "the store at {place} is unavailable: {cause}; try again when it is reachable and has free space"
    )]
    Unavailable { place: String, cause: String },
    #[error("the store did not answer in time; try again shortly")]
    Overloaded,
    #[error(
        "the store at {place} is damaged: {cause}; it was left as it is, so restore it from a backup, \
         or move it away to start one that has forgotten every key"
    )]
    Corrupt { place: String, cause: String },
    #[error(
        "the store at {place} has format {found}, which is newer than this pinwall's {known}; \
         it was left as it is, so upgrade pinwall"
    )]
    Newer { place: String, found: i64, known: i64 },
    #[error("cannot use the store: {0}")]
    Misconfigured(String),
}

/// A failure as a database reports it, before it is given a place.
#[derive(Debug)]
pub(super) enum Fault {
    Unavailable(String),
    Corrupt(String),
    Newer(i64),
    Refused(String),
}

impl StoreError {
    /// Whether it may pass with no change to the store or the settings.
    pub fn is_transient(&self) -> bool {
        matches!(self, Self::Unavailable { .. } | Self::Overloaded)
    }
}

impl Fault {
    pub fn at(self, place: String) -> StoreError {
        match self {
            Self::Unavailable(cause) => StoreError::Unavailable { place, cause },
            Self::Corrupt(cause) => StoreError::Corrupt { place, cause },
            Self::Newer(found) => StoreError::Newer { place, found, known: super::schema::FORMAT },
            Self::Refused(cause) => StoreError::Misconfigured(format!("{place}: {cause}")),
        }
    }
}

impl From<std::io::Error> for Fault {
    fn from(error: std::io::Error) -> Self {
        Self::Unavailable(error.to_string())
    }
}
