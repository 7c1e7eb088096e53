//! Scanned JSON that is read in place.

use std::{borrow::Cow, fmt};

use bytes::Bytes;

use super::scan::{self, DEFAULT_DEPTH, Error};

/// One JSON value that passed the strict scan.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Raw<'a>(&'a [u8]);

/// A [`Raw`] that owns, or shares, its bytes.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Text(Bytes);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Null,
    Bool,
    Number,
    String,
    Array,
    Object,
}

impl<'a> Raw<'a> {
    pub const NULL: Raw<'static> = Raw(b"null");
    pub const EMPTY_OBJECT: Raw<'static> = Raw(b"{}");

    pub fn parse(bytes: &'a [u8]) -> Result<Self, Error> {
        scan::scan(bytes, DEFAULT_DEPTH).map(Self)
    }

    /// One top-level member of a text that failed the scan, so that its sender can still be answered.
    pub fn salvage(bytes: &'a [u8], key: &str) -> Option<Self> {
        Self::parse(Self(bytes.trim_ascii()).get(key)?.0).ok()
    }

    pub fn bytes(self) -> &'a [u8] {
        self.0
    }

    pub fn kind(self) -> Kind {
        match self.0.first() {
            Some(b'{') => Kind::Object,
            Some(b'[') => Kind::Array,
            Some(b'"') => Kind::String,
            Some(b't' | b'f') => Kind::Bool,
            Some(b'n') | None => Kind::Null,
            Some(_) => Kind::Number,
        }
    }

    pub fn is_object(self) -> bool {
        self.kind() == Kind::Object
    }

    /// `None` for other kinds, and for a string with a lone surrogate.
    pub fn as_str(self) -> Option<Cow<'a, str>> {
        scan::unescape(self.0.strip_prefix(b"\"")?.strip_suffix(b"\"")?)
    }

    pub fn as_bool(self) -> Option<bool> {
        (self.kind() == Kind::Bool).then(|| self.0 == b"true")
    }

    pub fn as_i64(self) -> Option<i64> {
        str::from_utf8(self.0).ok()?.parse().ok()
    }

    pub fn get(self, key: &str) -> Option<Self> {
        self.members().find_map(|(name, value)| (name == key).then_some(value))
    }

    /// An object's members in order; nothing for other kinds.
    pub fn members(self) -> impl Iterator<Item = (Cow<'a, str>, Raw<'a>)> {
        let mut rest = self.0.strip_prefix(b"{").unwrap_or_default();
        std::iter::from_fn(move || Some((take(&mut rest)?.as_str()?, take(&mut rest)?)))
    }

    /// An array's elements in order; nothing for other kinds.
    pub fn elements(self) -> impl Iterator<Item = Raw<'a>> {
        let mut rest = self.0.strip_prefix(b"[").unwrap_or_default();
        std::iter::from_fn(move || take(&mut rest))
    }

    pub fn to_text(self) -> Text {
        Text(Bytes::copy_from_slice(self.0))
    }
}

impl Text {
    pub fn parse(bytes: Bytes, max_depth: usize) -> Result<Self, Error> {
        scan::scan(&bytes, max_depth).map(|value| Self(bytes.slice_ref(value)))
    }

    /// Wraps what this module's own writers produced.
    pub(super) fn written(bytes: Vec<u8>) -> Self {
        Self(bytes.into())
    }

    pub fn raw(&self) -> Raw<'_> {
        Raw(&self.0)
    }

    pub fn bytes(&self) -> &Bytes {
        &self.0
    }

    /// Keeps `part` without copying it if it lies within this text.
    pub fn share(&self, part: Raw<'_>) -> Self {
        if self.0.as_ptr_range().contains(&part.0.as_ptr()) {
            Self(self.0.slice_ref(part.0))
        } else {
            part.to_text()
        }
    }
}

/// Takes the next value off `rest`. It trusts the scan for meaning, but no input makes it panic.
fn take<'a>(rest: &mut &'a [u8]) -> Option<Raw<'a>> {
    let start = rest.iter().position(|byte| !matches!(byte, b' ' | b'\t' | b'\n' | b'\r' | b',' | b':'))?;
    let bytes = &rest[start..];
    let length = match bytes[0] {
        b'}' | b']' => return None,
        b'"' => string_end(bytes, 0)?,
        b'{' | b'[' => container_end(bytes)?,
        _ => bytes.iter().take_while(|byte| !matches!(byte, b',' | b'}' | b']' | ..=b' ')).count().max(1),
    };
    let value;
    (value, *rest) = bytes.split_at(length);
    Some(Raw(value))
}

fn container_end(bytes: &[u8]) -> Option<usize> {
    let (mut at, mut depth) = (0, 0_usize);
    loop {
        match bytes.get(at)? {
            b'"' => at = string_end(bytes, at)? - 1,
            b'{' | b'[' => depth += 1,
            b'}' | b']' if depth == 1 => return Some(at + 1),
            b'}' | b']' => depth -= 1,
            _ => {}
        }
        at += 1;
    }
}

fn string_end(bytes: &[u8], opening: usize) -> Option<usize> {
    let mut at = opening + 1;
    loop {
        at += memchr::memchr(b'"', &bytes[at..])?;
        let backslashes = bytes[..at].iter().rev().take_while(|&&byte| byte == b'\\').count();
        at += 1;
        if backslashes % 2 == 0 {
            return Some(at);
        }
    }
}

impl fmt::Display for Raw<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&String::from_utf8_lossy(self.0))
    }
}

impl fmt::Debug for Raw<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, out)
    }
}

impl fmt::Debug for Text {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.raw(), out)
    }
}
