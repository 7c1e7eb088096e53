//! Why a review cannot go on.

use crate::{
    config::{FileError, Problems, edit::EditError},
    pins,
};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Config(#[from] Problems),
    #[error(transparent)]
    Edit(#[from] EditError),
    #[error(transparent)]
    File(#[from] FileError),
    #[error(transparent)]
    Pins(#[from] pins::Error),
    /// What was asked cannot be done. The text names the cause and the fix.
    #[error("{0}")]
    Input(String),
}

impl Error {
    pub(super) fn input(message: impl Into<String>) -> Self {
        Self::Input(message.into())
    }
}
