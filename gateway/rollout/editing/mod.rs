//! Changing entries in a client's file, and no byte that is not theirs.

mod json;
mod toml;
mod yaml;

use std::{
    fs, io,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use crate::{
    config::{
        FileError, Staged,
        import::{ClientFile, Syntax},
        read_bytes,
    },
    json::Value,
    model::Failure,
};

const BOM: &str = "\u{feff}";

/// A client's file as it was at one moment.
pub(super) struct Snapshot {
    pub path: PathBuf,
    /// `None` if there was no such file.
    pub bytes: Option<Vec<u8>>,
}

pub(super) struct Edit {
    /// The keys that lead to an entry, its name last.
    pub keys: Vec<String>,
    /// `None` removes it.
    pub value: Option<Value>,
}

impl Snapshot {
    pub fn take(path: &Path) -> Result<Self, FileError> {
        let bytes = match read_bytes(path) {
            // A link that leads nowhere must not be replaced by a file.
            Err(FileError::Read { cause, .. })
                if cause.kind() == io::ErrorKind::NotFound && !path.is_symlink() =>
            {
                None
            }
            read => Some(read?),
        };
        Ok(Self { path: path.into(), bytes })
    }

    /// Absolute and without links, as far as it exists.
    pub fn real_path(&self) -> io::Result<PathBuf> {
        let path = std::path::absolute(&self.path)?;
        let resolve = |above: &Path| {
            let real = fs::canonicalize(above).ok()?;
            Some(real.iter().chain(path.strip_prefix(above).ok()?).collect())
        };
        Ok(path.ancestors().find_map(resolve).unwrap_or_else(|| path.clone()))
    }

    /// The file's permissions as they are now, if they let other accounts in.
    pub fn open_mode(&self) -> Option<u32> {
        fs::metadata(&self.path).ok().map(|file| file.mode() & 0o777).filter(|mode| mode & 0o077 != 0)
    }

    pub fn parse(&self) -> Result<ClientFile, Failure> {
        self.parse_text(&self.text()?.1)
    }

    /// The result is read again, and must differ in just these entries.
    pub fn edited(&self, edits: &[Edit]) -> Result<Self, Failure> {
        let (bom, mut text) = self.text()?;
        let (mut expected, syntax) = (self.parse_text(&text)?.document, Syntax::of(&self.path));
        let newline = if text.contains("\r\n") { "\r\n" } else { "\n" };
        let unfit = || {
            Failure::new(format_args!(
                "{} is laid out in a way that cannot be edited safely, and was left as it was; give each server \
                 lines of its own",
                self.path.display()
            ))
        };
        for Edit { keys, value } in edits {
            let (name, above) = keys.split_last().ok_or_else(unfit)?;
            let list = list_at(&mut expected, above).ok_or_else(unfit)?;
            if list.shift_remove(name).is_some() {
                text = remove(syntax, &text, keys).ok_or_else(unfit)?;
            }
            if let Some(value) = value {
                list.insert(name.clone(), value.clone());
                text = insert(syntax, &text, keys, &value.to_serde(), newline).ok_or_else(unfit)?;
            }
        }
        let mut found = self.parse_text(&text).map_err(|_| unfit())?.document;
        // TOML and YAML have no trace of a list that has lost its last entry.
        for (_, above) in edits.iter().filter_map(|edit| edit.keys.split_last()) {
            list_at(&mut found, above);
        }
        let bytes = Some(format!("{bom}{text}").into_bytes());
        (found == expected).then(|| Self { path: self.path.clone(), bytes }).ok_or_else(unfit)
    }

    /// Returns false, and writes nothing, if the file is no longer as it was. No client takes a lock, so the
    /// comparison comes as late as it can.
    pub fn replace_with(&self, new: Option<&[u8]>, is_secret: bool) -> Result<bool, FileError> {
        let stage = |bytes| {
            if is_secret {
                Staged::private(&self.path, bytes)
            } else {
                Staged::with_mode(&self.path, bytes, 0o600)
            }
        };
        let staged = new.map(stage).transpose()?;
        if Self::take(&self.path)?.bytes != self.bytes {
            return Ok(false);
        }
        match staged {
            Some(staged) => staged.commit()?,
            None => fs::remove_file(&self.path)
                .map_err(|cause| FileError::Write { path: self.path.clone(), cause })?,
        }
        Ok(true)
    }

    /// Its byte order mark, and the rest.
    fn text(&self) -> Result<(&'static str, String), Failure> {
        let text = str::from_utf8(self.bytes.as_deref().unwrap_or_default())
            .ok()
            .filter(|text| !text.contains('\0'));
        let other =
            || Failure::new(format_args!("{} is not UTF-8 text; save it as UTF-8", self.path.display()));
        let text = text.ok_or_else(other)?;
        let (bom, text) = text.strip_prefix(BOM).map_or(("", text), |rest| (BOM, rest));
        let is_blank = text.trim().is_empty() && Syntax::of(&self.path) == Syntax::Json;
        Ok((bom, if is_blank { "{}\n" } else { text }.to_owned()))
    }

    fn parse_text(&self, text: &str) -> Result<ClientFile, Failure> {
        Ok(ClientFile::parse(&self.path, text)?)
    }
}

fn remove(syntax: Syntax, text: &str, keys: &[String]) -> Option<String> {
    match syntax {
        Syntax::Json => json::remove(text, keys),
        Syntax::Toml => toml::remove(text, keys),
        Syntax::Yaml => yaml::remove(text, keys),
    }
}

fn insert(
    syntax: Syntax,
    text: &str,
    keys: &[String],
    value: &serde_json::Value,
    newline: &str,
) -> Option<String> {
    let (at, new) = match syntax {
        Syntax::Json => json::insertion(text, keys, value)?,
        Syntax::Toml => toml::insertion(text, keys, value)?,
        Syntax::Yaml => yaml::insertion(text, keys, value)?,
    };
    Some([text.get(..at.start)?, &new.replace('\n', newline), text.get(at.end..)?].concat())
}

/// Creates it if it is missing.
fn list_at<'a>(mut value: &'a mut Value, keys: &[String]) -> Option<&'a mut crate::json::Object> {
    fn object(value: &mut Value) -> Option<&mut crate::json::Object> {
        if *value == Value::Null {
            *value = Value::object([]);
        }
        value.as_object_mut()
    }
    for key in keys {
        value = object(value)?.entry(key.clone()).or_default();
    }
    object(value)
}

/// Each line with its ending, and where it starts.
fn lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    text.split_inclusive('\n').scan(0, |next, line| Some((std::mem::replace(next, *next + line.len()), line)))
}

fn indentation(line: &str) -> &str {
    &line[..line.len() - line.trim_start_matches([' ', '\t']).len()]
}

/// What must come first so that an addition to this text starts on a line of its own.
fn line_break_after(text: &str) -> &'static str {
    if text.is_empty() || text.ends_with('\n') { "" } else { "\n" }
}
