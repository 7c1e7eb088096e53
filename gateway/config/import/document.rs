//! A client's file as JSON, whichever format it is written in.

use std::path::Path;

use super::ImportError;
use crate::{
    config::files::{parse_json, position},
    json::Value,
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Syntax {
    Json,
    Toml,
    Yaml,
}

impl Syntax {
    pub fn of(file: &Path) -> Self {
        match file.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
            Some("toml") => Self::Toml,
            Some("yaml" | "yml") => Self::Yaml,
            _ => Self::Json,
        }
    }
}

pub(super) fn parse(file: &Path, text: &str) -> Result<Value, ImportError> {
    let document = match Syntax::of(file) {
        Syntax::Toml => toml_edit::de::from_str::<serde_json::Value>(text)
            .map_err(|error| invalid(file, "TOML", text, error.span().unwrap_or_default().start))?,
        Syntax::Yaml => {
            // Its own tree refuses a key that is given twice.
            let tree: yaml_serde::Value = yaml_serde::from_str(text)
                .map_err(|error| invalid(file, "YAML", text, error.location().map_or(0, |at| at.index())))?;
            serde_json::to_value(tree).map_err(|_| invalid(file, "YAML with text for keys", "", 0))?
        }
        Syntax::Json => return Ok(parse_json(file, text)?),
    };
    Ok(document.into())
}

/// The parsers' own messages can quote a secret.
fn invalid(file: &Path, format: &'static str, text: &str, offset: usize) -> ImportError {
    let (line, column) = position(text, offset);
    let advice = match text.lines().nth(line - 1).unwrap_or_default() {
        faulty if faulty.starts_with("```") => "; remove the Markdown fence",
        faulty if faulty.contains(['\u{a0}', '\t']) => "; use plain spaces, not tabs or no-break spaces",
        _ => "",
    };
    ImportError::Syntax { file: file.into(), format, line, column, advice }
}
