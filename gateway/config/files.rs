//! Reading files as people save them, and replacing files in one step.

use std::{
    fs::{self, File},
    io::{self, Read, Write},
    os::unix::fs::{MetadataExt, PermissionsExt, fchown},
    path::{Path, PathBuf},
};

use jsonc_parser::{Scanner, ScannerOptions, tokens::Token};

use crate::json;

const MAX_FILE_BYTES: u64 = 256 << 20;

/// Never quotes the file, which may hold secrets.
#[derive(Debug, thiserror::Error)]
pub enum FileError {
    #[error("cannot read {}: {cause}", path.display())]
    Read { path: PathBuf, cause: io::Error },
    #[error("cannot write {}: {cause}", path.display())]
    Write { path: PathBuf, cause: io::Error },
    #[error("{}:{line}: this is not UTF-8 text; save the file as UTF-8", path.display())]
    Encoding { path: PathBuf, line: usize },
    #[error("{}:{line}:{column}: this is not valid JSON: {fault}", path.display())]
    Json { path: PathBuf, line: usize, column: usize, fault: String },
}

/// The text of a file, with no byte order mark and with `\n` between lines.
pub fn read_text(path: &Path) -> Result<String, FileError> {
    let text = decode(&read_bytes(path)?).map_err(|line| FileError::Encoding { path: path.into(), line })?;
    Ok(unix_lines(text))
}

/// Strict JSON, except for the comments and trailing commas that editors allow in their settings.
pub fn read_json(path: &Path) -> Result<json::Value, FileError> {
    parse_json(path, &read_text(path)?)
}

/// `path` only names the text in an error.
pub(super) fn parse_json(path: &Path, text: &str) -> Result<json::Value, FileError> {
    let parsed = json::Value::parse(text.as_bytes()).or_else(|_| json::Value::parse(&blank_extensions(text)));
    parsed.map_err(|json::Error { fault, offset }| {
        let (line, column) = position(text, offset);
        let fault = match text.get(offset..).and_then(|rest| rest.chars().next()) {
            None if text.trim().is_empty() => "the file is empty".to_owned(),
            Some('`') => "remove the Markdown fence".to_owned(),
            Some('“' | '”' | '\'') => "text goes in straight double quotes".to_owned(),
            _ => fault.to_string(),
        };
        FileError::Json { path: path.into(), line, column, fault }
    })
}

/// Readers see the old content or the new, even after a crash. Missing folders are created; a
/// symbolic link and the file's permissions are kept.
pub fn write_atomically(path: &Path, bytes: &[u8]) -> Result<(), FileError> {
    Staged::new(path, bytes)?.commit()
}

/// New content on disk beside a file, which only a rename still keeps from replacing it.
pub struct Staged {
    path: PathBuf,
    target: PathBuf,
    draft: tempfile::NamedTempFile,
}

impl Staged {
    pub fn new(path: &Path, bytes: &[u8]) -> Result<Self, FileError> {
        Self::write(path, bytes, 0o666, |old| old)
    }

    /// `mode` applies, less the umask, only if there is no such file yet.
    pub fn with_mode(path: &Path, bytes: &[u8], mode: u32) -> Result<Self, FileError> {
        Self::write(path, bytes, mode, |old| old)
    }

    /// At no moment can another account read it, whatever the file allowed.
    pub fn private(path: &Path, bytes: &[u8]) -> Result<Self, FileError> {
        Self::write(path, bytes, 0o600, |old| old & 0o700)
    }

    fn write(path: &Path, bytes: &[u8], if_new: u32, from_old: fn(u32) -> u32) -> Result<Self, FileError> {
        let write = || {
            let target = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
            let parent = target.parent().ok_or(io::ErrorKind::IsADirectory)?;
            fs::create_dir_all(parent)?;
            let old = fs::metadata(&target).ok();
            let permissions =
                fs::Permissions::from_mode(old.as_ref().map_or(if_new, |old| from_old(old.mode())));
            let mut draft = tempfile::Builder::new().permissions(permissions.clone()).tempfile_in(parent)?;
            if let Some(old) = old {
                // Only root may give a file away, and only root has to.
                let _ = fchown(draft.as_file(), Some(old.uid()), Some(old.gid()));
                draft.as_file().set_permissions(permissions)?;
            }
            draft.write_all(bytes)?;
            draft.as_file().sync_all()?;
            Ok(Self { path: path.into(), target, draft })
        };
        write().map_err(|cause| FileError::Write { path: path.into(), cause })
    }

    pub fn commit(self) -> Result<(), FileError> {
        let Self { path, target, draft } = self;
        let rename = || {
            draft.persist(&target)?;
            File::open(target.parent().unwrap_or(&target))?.sync_all()
        };
        rename().map_err(|cause| FileError::Write { path, cause })
    }
}

/// Of several processes that start together one wins, and none sees half a file.
pub fn create_once(path: &Path, mode: u32, content: impl FnOnce() -> io::Result<String>) -> io::Result<()> {
    let Some(parent) = path.parent().filter(|_| !path.exists()) else { return Ok(()) };
    fs::create_dir_all(parent)?;
    let mut draft =
        tempfile::Builder::new().permissions(fs::Permissions::from_mode(mode)).tempfile_in(parent)?;
    draft.write_all(content()?.as_bytes())?;
    draft.as_file().sync_all()?;
    match draft.persist_noclobber(path) {
        Err(lost) if lost.error.kind() != io::ErrorKind::AlreadyExists => Err(lost.error),
        _ => File::open(parent)?.sync_all(),
    }
}

pub fn read_bytes(path: &Path) -> Result<Vec<u8>, FileError> {
    let mut bytes = Vec::new();
    match File::open(path).and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)) {
        Ok(length) if length as u64 <= MAX_FILE_BYTES => Ok(bytes),
        Ok(_) => Err(io::Error::other(format!("it is larger than {} MiB", MAX_FILE_BYTES >> 20))),
        Err(cause) => Err(cause),
    }
    .map_err(|cause| FileError::Read { path: path.into(), cause })
}

/// UTF-8, or UTF-16 with a byte order mark. Fails with the first line that is not text.
pub fn decode(bytes: &[u8]) -> Result<String, usize> {
    let (text, is_malformed) = decode_lossy(bytes);
    // No text has a NUL in it, and UTF-16 without its mark would otherwise pass for UTF-8.
    let fault = if is_malformed { text.find([char::REPLACEMENT_CHARACTER, '\0']) } else { text.find('\0') };
    match fault {
        Some(offset) => Err(position(&text, offset).0),
        None => Ok(text),
    }
}

/// With whether anything had to be replaced.
pub fn decode_lossy(bytes: &[u8]) -> (String, bool) {
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    (text.trim_start_matches('\u{feff}').to_owned(), is_malformed)
}

pub fn unix_lines(text: String) -> String {
    if text.contains('\r') { text.replace("\r\n", "\n").replace('\r', "\n") } else { text }
}

/// The line and column of a byte, both from 1.
pub(super) fn position(text: &str, offset: usize) -> (usize, usize) {
    let before = &text[..text.floor_char_boundary(offset)];
    let line_start = before.rfind('\n').map_or(0, |newline| newline + 1);
    (1 + memchr::memchr_iter(b'\n', before.as_bytes()).count(), 1 + before[line_start..].chars().count())
}

/// Overwrites comments and trailing commas with spaces, so that every offset stays true.
fn blank_extensions(text: &str) -> Vec<u8> {
    let mut bytes = text.as_bytes().to_vec();
    let mut scanner = Scanner::new(text, &ScannerOptions::default());
    let mut comma = None;
    while let Ok(Some(token)) = scanner.scan() {
        let span = scanner.token_start()..scanner.token_end();
        match token {
            Token::CommentLine(_) | Token::CommentBlock(_) => bytes[span].fill(b' '),
            Token::Comma => comma = Some(span),
            Token::CloseBrace | Token::CloseBracket => bytes[comma.take().unwrap_or_default()].fill(b' '),
            _ => comma = None,
        }
    }
    bytes
}
