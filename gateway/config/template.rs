//! Text with `${VAR}`, `${VAR:-default}` and `${file:PATH}` in it, filled in only when it is needed.

use std::{
    env, fmt,
    path::{Path, PathBuf},
    str::FromStr,
};

use secrecy::SecretString;

use super::{FileError, read_text};

/// Their values turn up in honest results, which redaction would spoil.
pub(super) const NOT_SECRET: [&str; 8] = ["HOME", "LANG", "LOGNAME", "PATH", "PWD", "TMPDIR", "TZ", "USER"];

/// Displays as it was written, never as it resolves.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Template {
    written: String,
    pub(super) parts: Vec<Part>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Part {
    Text(String),
    Variable {
        name: String,
        default: Option<String>,
    },
    File(String),
    /// `${person:id}`
    Person,
}

#[derive(Debug)]
pub struct Resolved {
    pub text: SecretString,
    /// What variables and files contributed.
    pub secrets: Vec<SecretString>,
}

#[derive(Debug, thiserror::Error)]
pub enum TemplateError {
    #[error("a `${{` does not start `${{VAR}}`, `${{VAR:-default}}` or `${{file:PATH}}`")]
    Malformed,
    #[error("the environment variable {0} is not set; export it, or write `${{{0}:-default}}`")]
    Unset(String),
    #[error("the environment variable {0} is not UTF-8 text; set it again")]
    NotText(String),
    #[error("{} is empty; write the secret into it", .0.display())]
    Empty(PathBuf),
    #[error(transparent)]
    File(#[from] FileError),
}

impl Template {
    /// Reads the environment and any files now. Relative paths start at `root`.
    pub fn resolve(&self, root: &Path) -> Result<Resolved, TemplateError> {
        self.resolve_for(root, None)
    }

    /// The same, for a process that is this person's own.
    pub fn resolve_for(&self, root: &Path, person: Option<&str>) -> Result<Resolved, TemplateError> {
        let (mut text, mut secrets) = (String::new(), Vec::new());
        for part in &self.parts {
            let (value, secret) = match part {
                Part::Text(plain) => (plain.clone(), false),
                Part::Person => (person.unwrap_or("nobody").to_owned(), false),
                Part::File(path) => match read_text(&root.join(path))?.trim() {
                    "" => return Err(TemplateError::Empty(root.join(path))),
                    secret => (secret.to_owned(), true),
                },
                Part::Variable { name, default } => match (env::var(name), default) {
                    (Err(env::VarError::NotUnicode(_)), _) => {
                        return Err(TemplateError::NotText(name.clone()));
                    }
                    (Ok(value), _) if !value.is_empty() => (value, !NOT_SECRET.contains(&name.as_str())),
                    (_, Some(default)) => (default.clone(), false),
                    (Ok(empty), None) => (empty, false),
                    (Err(_), None) => return Err(TemplateError::Unset(name.clone())),
                },
            };
            text.push_str(&value);
            if secret && !value.is_empty() {
                secrets.push(value.into());
            }
        }
        Ok(Resolved { text: text.into(), secrets })
    }

    /// The paths of its `${file:PATH}` placeholders.
    pub fn files(&self) -> impl Iterator<Item = &str> {
        self.parts.iter().filter_map(|part| if let Part::File(path) = part { Some(&**path) } else { None })
    }

    pub fn defaults(&self) -> impl Iterator<Item = &str> {
        self.parts.iter().filter_map(|part| match part {
            Part::Variable { default, .. } => default.as_deref(),
            _ => None,
        })
    }

    /// Its fixed text, with each placeholder left empty.
    pub fn without_values(&self) -> String {
        self.parts
            .iter()
            .filter_map(|part| if let Part::Text(text) = part { Some(&**text) } else { None })
            .collect()
    }

    pub fn names_person(&self) -> bool {
        self.parts.contains(&Part::Person)
    }

    /// The text, if there is nothing to fill in.
    pub fn literal(&self) -> Option<&str> {
        match self.parts.as_slice() {
            [Part::Text(text)] => Some(text),
            _ => None,
        }
    }
}

impl FromStr for Template {
    type Err = TemplateError;

    fn from_str(written: &str) -> Result<Self, TemplateError> {
        let (mut parts, mut text, mut rest) = (Vec::new(), String::new(), written);
        while let Some((before, after)) = rest.split_once("${") {
            text.push_str(before);
            if before.ends_with('$') {
                text.push('{');
                rest = after;
                continue;
            }
            let (inside, after) = after.split_once('}').ok_or(TemplateError::Malformed)?;
            parts.extend([Part::Text(std::mem::take(&mut text)), placeholder(inside)?]);
            rest = after;
        }
        parts.push(Part::Text(text + rest));
        Ok(Self { written: written.to_owned(), parts })
    }
}

impl fmt::Display for Template {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.written)
    }
}

fn placeholder(inside: &str) -> Result<Part, TemplateError> {
    let (name, default) = inside.split_once(":-").map_or((inside, None), |(name, rest)| (name, Some(rest)));
    match inside.strip_prefix("file:") {
        _ if inside.contains("${") => Err(TemplateError::Malformed),
        Some(path) if !path.is_empty() => Ok(Part::File(path.to_owned())),
        _ if inside == "person:id" => Ok(Part::Person),
        _ if is_variable_name(name) => {
            Ok(Part::Variable { name: name.to_owned(), default: default.map(str::to_owned) })
        }
        _ => Err(TemplateError::Malformed),
    }
}

pub(super) fn is_variable_name(name: &str) -> bool {
    name.starts_with(|c: char| !c.is_ascii_digit())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}
