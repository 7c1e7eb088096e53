//! Scanned JSON that is read in place.

use std::{
    borrow::Cow,
    fmt,
    hash::{Hash, Hasher},
    sync::Arc,
};

use bytes::Bytes;

use super::{
    outline::{self, Outline},
    scan::{self, DEFAULT_DEPTH, Error, Fault, Halves},
    words::{next_quote, plain_length, skip_blocks},
};

/// One JSON value that passed the strict scan.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Raw<'a>(&'a [u8]);

/// A [`Raw`] that owns, or shares, its bytes.
#[derive(Clone)]
pub struct Text {
    bytes: Bytes,
    outline: Option<Arc<Outline>>,
}

/// Part of a text that failed the scan, from which the sound parts can still be picked.
#[derive(Clone, Copy)]
pub struct Damaged<'a>(Raw<'a>);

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
        scan::scan(bytes, DEFAULT_DEPTH, Halves::Allowed).map(|(value, _)| Self(value))
    }

    /// One top-level member of a text that may fail the scan as a whole.
    pub fn salvage(bytes: &'a [u8], key: &str) -> Option<Self> {
        Damaged::new(bytes).sound(key)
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
        scan::unescape(self.0.strip_prefix(b"\"")?.strip_suffix(b"\"")?, None)
    }

    /// Like [`Self::as_str`], with U+FFFD for each lone surrogate.
    pub fn as_str_lossy(self) -> Option<Cow<'a, str>> {
        scan::unescape(self.0.strip_prefix(b"\"")?.strip_suffix(b"\"")?, Some(char::REPLACEMENT_CHARACTER))
    }

    pub fn as_bool(self) -> Option<bool> {
        (self.kind() == Kind::Bool).then(|| self.0 == b"true")
    }

    pub fn as_i64(self) -> Option<i64> {
        str::from_utf8(self.0).ok()?.parse().ok()
    }

    pub fn get(self, key: &str) -> Option<Self> {
        self.fields().find_map(|(name, value)| (name == key.as_bytes()).then_some(value))
    }

    /// The member, if it is a string.
    pub fn text_of(self, key: &str) -> Option<Cow<'a, str>> {
        self.get(key)?.as_str()
    }

    /// An object's members in order; nothing for other kinds.
    pub fn members(self) -> impl Iterator<Item = (Cow<'a, str>, Raw<'a>)> {
        self.fields().map_while(|(key, value)| match key {
            Cow::Borrowed(key) => Some((str::from_utf8(key).ok()?.into(), value)),
            Cow::Owned(key) => Some((String::from_utf8(key).ok()?.into(), value)),
        })
    }

    /// Like [`Self::members`], and quicker where the keys are only compared.
    pub fn fields(self) -> impl Iterator<Item = (Cow<'a, [u8]>, Raw<'a>)> {
        fields(self, None)
    }

    /// An array's elements in order; nothing for other kinds.
    pub fn elements(self) -> impl Iterator<Item = Raw<'a>> {
        let mut rest = self.0.strip_prefix(b"[").unwrap_or_default();
        std::iter::from_fn(move || take(&mut rest, None))
    }

    pub(super) fn tokens(self) -> Tokens<'a> {
        Tokens(self.0)
    }

    pub fn to_text(self) -> Text {
        Text::new(Bytes::copy_from_slice(self.0))
    }
}

impl Text {
    pub fn parse(bytes: Bytes, max_depth: usize) -> Result<Self, Error> {
        Self::scan(&bytes, max_depth, Halves::Allowed)
    }

    /// For messages: stray bytes and halves of surrogate pairs become U+FFFD. Readers disagree on those, so
    /// it is the mended text that is scanned, checked and passed on.
    pub fn parse_lossy(bytes: Bytes, max_depth: usize) -> Result<Self, Error> {
        match Self::scan(&bytes, max_depth, Halves::Refused) {
            Err(Error { fault: Fault::Encoding | Fault::LoneSurrogate, .. }) => {
                Self::parse(scan::mend(&bytes).into(), max_depth)
            }
            scanned => scanned,
        }
    }

    fn scan(bytes: &Bytes, max_depth: usize, halves: Halves) -> Result<Self, Error> {
        let (value, outline) = scan::scan(bytes, max_depth, halves)?;
        Ok(Self { bytes: bytes.slice_ref(value), outline: outline.finish() })
    }

    const fn new(bytes: Bytes) -> Self {
        Self { bytes, outline: None }
    }

    pub const EMPTY_OBJECT: Self = Self::new(Bytes::from_static(b"{}"));
    pub const TRUE: Self = Self::new(Bytes::from_static(b"true"));

    pub fn string(text: &str) -> Self {
        let mut out = Vec::with_capacity(text.len() + 2);
        super::write_string(&mut out, text);
        Self::written(out)
    }

    pub fn array<'a>(items: impl IntoIterator<Item = Raw<'a>>) -> Self {
        let items: Vec<_> = items.into_iter().map(Raw::bytes).collect();
        let mut out = Vec::with_capacity(items.iter().map(|item| item.len() + 1).sum::<usize>() + 2);
        out.push(b'[');
        for item in items {
            if out.len() > 1 {
                out.push(b',');
            }
            out.extend_from_slice(item);
        }
        out.push(b']');
        Self::written(out)
    }

    pub fn get(&self, key: &str) -> Option<Self> {
        self.fields().find_map(|(name, value)| (name == key.as_bytes()).then(|| self.share(value)))
    }

    /// Like [`Raw::fields`], but it steps over a long value without reading it.
    pub fn fields(&self) -> impl Iterator<Item = (Cow<'_, [u8]>, Raw<'_>)> {
        fields(self.raw(), self.outline.as_deref())
    }

    /// Its bytes in pieces, less some long strings that are not keys.
    pub fn around_long_strings(&self) -> impl Iterator<Item = &[u8]> {
        let (mut start, end) = (0, self.bytes.len());
        let strings = self.outline.iter().flat_map(|outline| outline.strings_in(&self.bytes));
        strings
            .chain(std::iter::once(end..end))
            .map(move |string| &self.bytes[std::mem::replace(&mut start, string.end)..string.start])
    }

    /// Wraps what this module's own writers produced.
    pub(super) fn written(bytes: Vec<u8>) -> Self {
        Self::new(bytes.into())
    }

    pub fn raw(&self) -> Raw<'_> {
        Raw(&self.bytes)
    }

    pub fn bytes(&self) -> &Bytes {
        &self.bytes
    }

    /// The same bytes, which keep `companion` alive until the last slice of them is dropped.
    pub fn keeping(self, companion: impl Send + 'static) -> Self {
        struct Pair<T>(Bytes, T);

        impl<T> AsRef<[u8]> for Pair<T> {
            fn as_ref(&self) -> &[u8] {
                &self.0
            }
        }

        Self { bytes: Bytes::from_owner(Pair(self.bytes, companion)), outline: self.outline }
    }

    /// Keeps `part` without copying it if it lies within this text.
    pub fn share(&self, part: Raw<'_>) -> Self {
        if !self.bytes.as_ptr_range().contains(&part.0.as_ptr()) {
            return part.to_text();
        }
        let outline = self.outline.as_ref().filter(|_| part.0.len() >= outline::MIN_BYTES);
        Self { bytes: self.bytes.slice_ref(part.0), outline: outline.cloned() }
    }
}

impl PartialEq for Text {
    fn eq(&self, other: &Self) -> bool {
        self.bytes == other.bytes
    }
}

impl Eq for Text {}

impl Hash for Text {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.bytes.hash(state);
    }
}

impl<'a> Damaged<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self(Raw(bytes.trim_ascii()))
    }

    pub fn get(self, key: &str) -> Option<Self> {
        self.0.get(key).map(Self)
    }

    pub fn elements(self) -> impl Iterator<Item = Self> {
        self.0.elements().map(Self)
    }

    pub fn is_array(self) -> bool {
        self.0.kind() == Kind::Array
    }

    pub fn size(self) -> usize {
        self.0.0.len()
    }

    pub fn scan(self) -> Result<Raw<'a>, Error> {
        Raw::parse(self.0.0)
    }

    /// The member, if it passes the scan by itself.
    pub fn sound(self, key: &str) -> Option<Raw<'a>> {
        self.get(key)?.scan().ok()
    }
}

impl<'a> From<Raw<'a>> for Damaged<'a> {
    fn from(raw: Raw<'a>) -> Self {
        Self(raw)
    }
}

/// Scanned JSON from front to back, for reading all of it in one pass.
pub(super) struct Tokens<'a>(&'a [u8]);

impl<'a> Tokens<'a> {
    pub fn take_bracket(&mut self, bracket: u8) -> bool {
        self.0 = &self.0[self.0.iter().take_while(|byte| is_separator(**byte)).count()..];
        self.0.strip_prefix(&[bracket]).map(|rest| self.0 = rest).is_some()
    }

    pub fn take_scalar(&mut self) -> Raw<'a> {
        take(&mut self.0, None).unwrap_or(Raw::NULL)
    }
}

pub(super) fn is_separator(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t' | b'\n' | b'\r' | b',' | b':')
}

fn fields<'a>(
    object: Raw<'a>,
    outline: Option<&'a Outline>,
) -> impl Iterator<Item = (Cow<'a, [u8]>, Raw<'a>)> {
    let mut rest = object.0.strip_prefix(b"{").unwrap_or_default();
    std::iter::from_fn(move || take_field(&mut rest, outline))
}

fn take_field<'a>(rest: &mut &'a [u8], outline: Option<&Outline>) -> Option<(Cow<'a, [u8]>, Raw<'a>)> {
    if rest.first() == Some(&b'}') {
        return None;
    }
    Some((take_key(rest)?, take(rest, outline)?))
}

fn take_key<'a>(rest: &mut &'a [u8]) -> Option<Cow<'a, [u8]>> {
    if let [b'"', inner @ ..] | [b',', b'"', inner @ ..] = *rest
        && let (key, [b'"', b':', after @ ..]) = inner.split_at(plain_length(inner))
    {
        *rest = after;
        return Some(key.into());
    }
    Some(match take(rest, None)?.as_str()? {
        Cow::Borrowed(key) => key.as_bytes().into(),
        Cow::Owned(key) => key.into_bytes().into(),
    })
}

/// Takes the next value off `rest`. It trusts the scan for meaning, but no input makes it panic.
fn take<'a>(rest: &mut &'a [u8], outline: Option<&Outline>) -> Option<Raw<'a>> {
    let start = rest.iter().position(|byte| !is_separator(*byte))?;
    let bytes = &rest[start..];
    let length = match bytes[0] {
        b'}' | b']' => return None,
        _ if let Some(length) = outline.and_then(|outline| outline.length(bytes)) => length,
        b'"' => string_end(bytes, 0)?,
        b'{' | b'[' => container_end(bytes)?,
        _ => word_length(bytes).max(1),
    };
    let value;
    (value, *rest) = bytes.split_at(length);
    Some(Raw(value))
}

/// Of a number, `true`, `false` or `null`.
#[inline(always)]
pub(super) fn word_length(bytes: &[u8]) -> usize {
    bytes.iter().take_while(|byte| !matches!(byte, b',' | b'}' | b']' | ..=b' ')).count()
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

#[inline(always)]
fn string_end(bytes: &[u8], opening: usize) -> Option<usize> {
    let quote = opening + 1 + next_quote(&bytes[opening + 1..])?;
    if bytes[quote - 1] == b'\\' { escaped_string_end(bytes, quote) } else { Some(quote + 1) }
}

fn escaped_string_end(bytes: &[u8], mut quote: usize) -> Option<usize> {
    while bytes[..quote].iter().rev().take_while(|&&byte| byte == b'\\').count() % 2 == 1 {
        let at = skip_blocks(bytes, quote + 1, |_, _| false);
        quote = at + next_quote(&bytes[at..])?;
    }
    Some(quote + 1)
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
