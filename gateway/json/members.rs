//! Editing the top level of an object, and sending it on, without reading or copying what lies below.

use std::borrow::Cow;

use bytes::Bytes;
use smallvec::SmallVec;

use super::{ObjectWriter, Raw, Text, write_string};

/// These need no allocation.
const USUAL_KEYS: [&str; 7] =
    ["name", "arguments", "_meta", "content", "resultType", "isError", "structuredContent"];

/// An object split one level deep. Its values share the bytes that they arrived in.
#[derive(Debug, Clone, Default)]
pub struct Members(Vec<(Cow<'static, str>, Text)>);

impl Members {
    pub fn of(object: &Text) -> Self {
        // With room for the two that a revision adds to most results.
        let mut members = Vec::with_capacity(6);
        for (key, value) in object.fields() {
            let usual = USUAL_KEYS.into_iter().find(|usual| usual.as_bytes() == &*key);
            let key = usual.map_or_else(|| String::from_utf8_lossy(&key).into_owned().into(), Cow::Borrowed);
            members.push((key, object.share(value)));
        }
        Self(members)
    }

    pub fn with(mut self, key: &'static str, value: Text) -> Self {
        self.set(key, value);
        self
    }

    pub fn get(&self, key: &str) -> Option<&Text> {
        self.0.iter().find_map(|(name, value)| (name == key).then_some(value))
    }

    pub fn text_of(&self, key: &str) -> Option<Cow<'_, str>> {
        self.get(key)?.raw().as_str()
    }

    pub fn set(&mut self, key: &'static str, value: Text) {
        match self.0.iter_mut().find(|(name, _)| name == key) {
            Some(member) => member.1 = value,
            None => self.0.push((key.into(), value)),
        }
    }

    pub fn remove(&mut self, key: &str) -> Option<Text> {
        let index = self.0.iter().position(|(name, _)| name == key)?;
        Some(self.0.remove(index).1)
    }

    pub fn retain(&mut self, mut keep: impl FnMut(&str) -> bool) {
        self.0.retain(|(key, _)| keep(key));
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, Raw<'_>)> {
        self.0.iter().map(|(key, value)| (&**key, value.raw()))
    }

    /// About how many bytes the object takes when written.
    pub fn size(&self) -> usize {
        self.iter().map(|(key, value)| key.len() + value.bytes().len() + 4).sum::<usize>() + 2
    }

    pub fn to_text(&self) -> Text {
        let mut out = ObjectWriter::with_capacity(self.size());
        self.iter().for_each(|(key, value)| _ = out.raw(key, value));
        out.finish()
    }
}

/// Output in pieces: small parts are gathered into one buffer, large ones are shared as they are.
#[derive(Debug)]
pub struct Rope {
    pieces: SmallVec<[Bytes; 2]>,
    tail: Vec<u8>,
}

impl Rope {
    const WORTH_SHARING: usize = 8 << 10;

    pub fn new() -> Self {
        Self { pieces: SmallVec::new(), tail: Vec::with_capacity(512) }
    }

    /// Punctuation, or anything else that the caller knows to be well formed.
    pub fn literal(&mut self, bytes: &[u8]) {
        self.tail.extend_from_slice(bytes);
    }

    pub fn text(&mut self, text: &Text) {
        self.piece(text.bytes());
    }

    /// Part of what the caller knows to be well formed.
    pub fn piece(&mut self, bytes: &Bytes) {
        if bytes.len() < Self::WORTH_SHARING {
            return self.literal(bytes);
        }
        self.pieces.extend([std::mem::take(&mut self.tail).into(), bytes.clone()]);
    }

    pub fn size(&self) -> usize {
        self.pieces.iter().map(Bytes::len).sum::<usize>() + self.tail.len()
    }

    pub fn members(&mut self, members: &Members) {
        self.literal(b"{");
        for (index, (key, value)) in members.0.iter().enumerate() {
            self.literal(if index == 0 { b"" } else { b"," });
            write_string(&mut self.tail, key);
            self.literal(b":");
            self.text(value);
        }
        self.literal(b"}");
    }

    pub fn into_pieces(mut self) -> impl Iterator<Item = Bytes> {
        self.pieces.push(self.tail.into());
        self.pieces.into_iter().filter(|piece| !piece.is_empty())
    }
}

impl FromIterator<Bytes> for Rope {
    fn from_iter<I: IntoIterator<Item = Bytes>>(pieces: I) -> Self {
        Self { pieces: pieces.into_iter().collect(), tail: Vec::new() }
    }
}

impl From<Text> for Rope {
    fn from(text: Text) -> Self {
        Self { pieces: [text.bytes().clone()].into_iter().collect(), tail: Vec::new() }
    }
}
