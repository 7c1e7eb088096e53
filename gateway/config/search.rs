//! `[search]`

use std::{fmt, path::PathBuf};

#[derive(Debug, Clone, PartialEq)]
pub struct SearchSettings {
    pub model: ModelSource,
    /// The cosine from which a tool that shares no word with a query is a hit.
    pub min_similarity: f32,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum ModelSource {
    Folder(PathBuf),
    /// On Hugging Face, as `OWNER/NAME`.
    Hub {
        name: String,
        revision: String,
    },
}

impl fmt::Display for ModelSource {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Folder(path) => write!(out, "in {}", path.display()),
            Self::Hub { name, .. } => write!(out, "`{name}`, which is no folder here"),
        }
    }
}
