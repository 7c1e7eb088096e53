//! Writing JSON: compact, canonical or indented, and objects spliced from scanned parts.

use std::fmt;

use smallvec::SmallVec;

use super::{Kind, Raw, Text, Value, words::plain_length};

impl Value {
    /// Compact, with keys in their own order.
    pub fn to_text(&self) -> Text {
        Text::written(Style::COMPACT.render(self))
    }

    /// The form that is hashed: compact, keys sorted by their UTF-8 bytes, numbers as written, and
    /// only `"`, `\` and U+0000 to U+001F escaped.
    pub fn canonical(&self) -> Vec<u8> {
        Style { sorted: true, ..Style::COMPACT }.render(self)
    }

    /// Indented by two spaces. Characters for which `escape` holds are written as `\uXXXX`.
    pub fn pretty(&self, escape: fn(char) -> bool) -> String {
        let bytes = Style { indented: true, escape: Some(escape), ..Style::COMPACT }.render(self);
        String::from_utf8_lossy(&bytes).into_owned()
    }
}

impl Raw<'_> {
    /// [`Value::canonical`], without a tree for the flat objects that most arguments are.
    pub fn canonical(self) -> Option<Vec<u8>> {
        let by_tree = || Value::from_raw(self).ok().map(|value| value.canonical());
        if !self.is_object() || memchr::memchr(b'\\', self.bytes()).is_some() {
            return by_tree();
        }
        let mut fields = SmallVec::<[_; 8]>::new();
        for (key, value) in self.fields() {
            if matches!(value.kind(), Kind::Array | Kind::Object) {
                return by_tree();
            }
            fields.push((key, value));
        }
        fields.sort_unstable_by(|one, other| one.0.cmp(&other.0));
        let mut out = Vec::with_capacity(self.bytes().len());
        out.push(b'{');
        for (index, (key, value)) in fields.iter().enumerate() {
            out.extend_from_slice(if index == 0 { b"\"" } else { b",\"" });
            out.extend_from_slice(key);
            out.extend_from_slice(b"\":");
            out.extend_from_slice(value.bytes());
        }
        out.push(b'}');
        Some(out)
    }
}

impl fmt::Display for Value {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.to_text().raw().fmt(out)
    }
}

struct Style {
    sorted: bool,
    indented: bool,
    escape: Option<fn(char) -> bool>,
}

impl Style {
    const COMPACT: Self = Self { sorted: false, indented: false, escape: None };

    fn render(&self, value: &Value) -> Vec<u8> {
        let mut out = Vec::with_capacity(128);
        self.value(&mut out, value, 0);
        out
    }

    fn value(&self, out: &mut Vec<u8>, value: &Value, depth: usize) {
        match value {
            Value::Null => out.extend_from_slice(b"null"),
            Value::Bool(flag) => out.extend_from_slice(if *flag { b"true" } else { b"false" }),
            Value::Number(number) => out.extend_from_slice(number.as_str().as_bytes()),
            Value::String(text) => self.string(out, text),
            Value::Array(items) => self.container(out, *b"[]", items.iter().map(|item| (None, item)), depth),
            Value::Object(members) => {
                let mut members: Vec<_> =
                    members.iter().map(|(key, value)| (Some(key.as_str()), value)).collect();
                if self.sorted {
                    members.sort_unstable_by_key(|(key, _)| *key);
                }
                self.container(out, *b"{}", members.into_iter(), depth);
            }
        }
    }

    fn container<'v>(
        &self,
        out: &mut Vec<u8>,
        [open, close]: [u8; 2],
        entries: impl ExactSizeIterator<Item = (Option<&'v str>, &'v Value)>,
        depth: usize,
    ) {
        let count = entries.len();
        out.push(open);
        for (index, (key, value)) in entries.enumerate() {
            self.new_line(out, depth + 1);
            if let Some(key) = key {
                self.string(out, key);
                out.extend_from_slice(if self.indented { b": " } else { b":" });
            }
            self.value(out, value, depth + 1);
            if index + 1 < count { out.push(b',') } else { self.new_line(out, depth) }
        }
        out.push(close);
    }

    fn new_line(&self, out: &mut Vec<u8>, depth: usize) {
        if self.indented {
            out.push(b'\n');
            out.resize(out.len() + 2 * depth, b' ');
        }
    }

    fn string(&self, out: &mut Vec<u8>, text: &str) {
        let Some(escape) = self.escape else { return write_string(out, text) };
        out.push(b'"');
        let mut start = 0;
        for (at, found) in text.match_indices(|c| c >= ' ' && escape(c)) {
            write_escaped(out, &text.as_bytes()[start..at]);
            found.encode_utf16().for_each(|unit| write_unit(out, unit));
            start = at + found.len();
        }
        write_escaped(out, &text.as_bytes()[start..]);
        out.push(b'"');
    }
}

pub fn write_string(out: &mut Vec<u8>, text: &str) {
    let (plain, rest) = text.as_bytes().split_at(plain_length(text.as_bytes()));
    out.push(b'"');
    out.extend_from_slice(plain);
    if !rest.is_empty() {
        write_escaped(out, rest);
    }
    out.push(b'"');
}

fn write_escaped(out: &mut Vec<u8>, mut rest: &[u8]) {
    loop {
        let (plain, special) = rest.split_at(plain_length(rest));
        out.extend_from_slice(plain);
        let Some((&byte, after)) = special.split_first() else { return };
        match byte {
            b'"' | b'\\' => out.extend_from_slice(&[b'\\', byte]),
            0x08 => out.extend_from_slice(b"\\b"),
            0x0c => out.extend_from_slice(b"\\f"),
            b'\n' => out.extend_from_slice(b"\\n"),
            b'\r' => out.extend_from_slice(b"\\r"),
            b'\t' => out.extend_from_slice(b"\\t"),
            _ => write_unit(out, byte.into()),
        }
        rest = after;
    }
}

fn write_unit(out: &mut Vec<u8>, unit: u16) {
    out.extend_from_slice(format!("\\u{unit:04x}").as_bytes());
}

/// Builds one object from parts that are already valid JSON. The caller keeps the keys distinct.
#[derive(Debug)]
pub struct ObjectWriter(Vec<u8>);

impl ObjectWriter {
    pub fn new() -> Self {
        Self::with_capacity(128)
    }

    pub fn with_capacity(bytes: usize) -> Self {
        let mut out = Vec::with_capacity(bytes);
        out.push(b'{');
        Self(out)
    }

    pub fn raw(&mut self, key: &str, value: Raw<'_>) -> &mut Self {
        self.key(key).extend_from_slice(value.bytes());
        self
    }

    pub fn string(&mut self, key: &str, value: &str) -> &mut Self {
        write_string(self.key(key), value);
        self
    }

    pub fn integer(&mut self, key: &str, value: impl itoa::Integer) -> &mut Self {
        self.key(key).extend_from_slice(itoa::Buffer::new().format(value).as_bytes());
        self
    }

    pub fn boolean(&mut self, key: &str, value: bool) -> &mut Self {
        self.key(key).extend_from_slice(if value { b"true" } else { b"false" });
        self
    }

    pub fn array<'a>(&mut self, key: &str, items: impl IntoIterator<Item = Raw<'a>>) -> &mut Self {
        let out = self.key(key);
        out.push(b'[');
        for (index, item) in items.into_iter().enumerate() {
            if index > 0 {
                out.push(b',');
            }
            out.extend_from_slice(item.bytes());
        }
        out.push(b']');
        self
    }

    /// Every member of an object that was written beforehand.
    pub fn splice(&mut self, object: &Text) -> &mut Self {
        if let [b'{', members @ .., b'}'] = &object.bytes()[..]
            && !members.trim_ascii().is_empty()
        {
            self.separate();
            self.0.extend_from_slice(members);
        }
        self
    }

    /// A nested object, written in place.
    pub fn object(&mut self, key: &str, fill: impl FnOnce(&mut Self)) -> &mut Self {
        self.key(key).push(b'{');
        fill(self);
        self.0.push(b'}');
        self
    }

    pub fn finish(&mut self) -> Text {
        let mut out = std::mem::replace(&mut self.0, vec![b'{']);
        out.push(b'}');
        Text::written(out)
    }

    fn separate(&mut self) {
        // No complete value ends in an opening brace.
        if self.0.last() != Some(&b'{') {
            self.0.push(b',');
        }
    }

    fn key(&mut self, key: &str) -> &mut Vec<u8> {
        self.separate();
        write_string(&mut self.0, key);
        self.0.push(b':');
        &mut self.0
    }
}
