//! Scanned JSON with a list of its keys and values, for reading it in any order without a tree.

use std::borrow::Cow;

use serde_json::Number;

use super::{
    DEFAULT_DEPTH, Kind, Raw,
    raw::{is_separator, word_length},
    scan::{self, Halves},
};

pub struct Tape<'a> {
    /// In the order of the text: a container is followed by all that it holds.
    tokens: Vec<Token<'a>>,
    /// The most containers that lie one inside another.
    pub depth: usize,
    /// The members and elements of all containers, where an empty one counts as having one.
    pub values: usize,
    /// Whether some number may have more precision than a double.
    pub has_long_number: bool,
}

/// A key or a value.
struct Token<'a> {
    /// As it was written, but a string has no quotes.
    text: &'a str,
    /// How many of the tokens that follow lie inside it.
    inner: u32,
    /// Its members or elements.
    count: u32,
    kind: Kind,
    has_escapes: bool,
}

/// A key or a value on a [`Tape`]: its token, and those inside it.
#[derive(Clone, Copy)]
pub struct Node<'a>(&'a [Token<'a>]);

/// The elements of an array, or the keys and values of an object in turn.
pub struct Children<'a>(&'a [Token<'a>]);

impl<'a> Tape<'a> {
    /// `None` if the value holds a number beyond a double or half of a surrogate pair, is nested
    /// [`DEFAULT_DEPTH`] deep, or has 4 GiB.
    pub fn of(value: Raw<'a>) -> Option<Self> {
        u32::try_from(value.bytes().len()).ok()?;
        let text = simdutf8::basic::from_utf8(value.bytes()).ok()?;
        let tokens = Vec::with_capacity((text.len() / 6 + 4).min(64 << 10));
        let mut tape = Self { tokens, depth: 0, values: 0, has_long_number: false };
        tape.value(text, 0, 0)?;
        Some(tape)
    }

    /// For one string, which is given decoded.
    pub fn of_string(string: &'a str) -> Self {
        Self { tokens: vec![Token::new(Kind::String, string)], depth: 0, values: 0, has_long_number: false }
    }

    pub fn root(&self) -> Node<'_> {
        Node(&self.tokens)
    }

    /// Returns where the value ends. It trusts the scan for the grammar.
    #[inline(always)]
    fn value(&mut self, text: &'a str, start: usize, depth: usize) -> Option<usize> {
        let bytes = text.as_bytes();
        match bytes.get(start)? {
            b'"' => {
                let (end, has_escapes) = scan::string(bytes, start, Halves::Refused).ok()?;
                self.tokens
                    .push(Token { has_escapes, ..Token::new(Kind::String, text.get(start + 1..end - 1)?) });
                Some(end)
            }
            b'{' => self.container(Kind::Object, text, start, depth + 1),
            b'[' => self.container(Kind::Array, text, start, depth + 1),
            _ => {
                let end = start + word_length(&bytes[start..]);
                self.word(text.get(start..end)?).map(|()| end)
            }
        }
    }

    fn container(&mut self, kind: Kind, text: &'a str, start: usize, depth: usize) -> Option<usize> {
        if depth == DEFAULT_DEPTH {
            return None;
        }
        let (index, mut at, mut children) = (self.tokens.len(), start + 1, 0);
        self.tokens.push(Token::new(kind, ""));
        loop {
            match *text.as_bytes().get(at)? {
                b'}' | b']' => break,
                byte if is_separator(byte) => at += 1,
                _ => (at, children) = (self.value(text, at, depth)?, children + 1),
            }
        }
        let count = if kind == Kind::Object { children / 2 } else { children };
        let inner = (self.tokens.len() - index - 1) as u32;
        self.tokens[index] = Token { inner, count, ..Token::new(kind, text.get(start..=at)?) };
        (self.depth, self.values) = (self.depth.max(depth), self.values + count.max(1) as usize);
        Some(at + 1)
    }

    /// `None` for a number beyond a double.
    #[inline(always)]
    fn word(&mut self, word: &'a str) -> Option<()> {
        let kind = match word.as_bytes() {
            [] => return None,
            [b'n', ..] => Kind::Null,
            [b't' | b'f', ..] => Kind::Bool,
            [b'-', digits @ ..] | digits => {
                if digits.len() > f64::DIGITS as usize || digits.iter().any(|&byte| byte > b'9') {
                    self.has_long_number = true;
                    word.parse::<Number>().ok()?;
                }
                Kind::Number
            }
        };
        self.tokens.push(Token::new(kind, word));
        Some(())
    }
}

impl<'a> Token<'a> {
    #[inline(always)]
    fn new(kind: Kind, text: &'a str) -> Self {
        Self { text, inner: 0, count: 0, kind, has_escapes: false }
    }
}

impl<'a> Node<'a> {
    #[inline]
    pub fn kind(self) -> Kind {
        self.0[0].kind
    }

    /// As it was written, but a string has no quotes.
    #[inline]
    pub fn text(self) -> &'a str {
        self.0[0].text
    }

    /// Whether its text is a string's, and has to be decoded.
    pub fn has_escapes(self) -> bool {
        self.0[0].has_escapes
    }

    /// Of its members or elements.
    #[inline]
    pub fn count(self) -> usize {
        self.0[0].count as usize
    }

    /// What tells it from every other node that exists at the same time.
    pub fn address(self) -> usize {
        self.0.as_ptr().addr()
    }

    #[inline]
    pub fn as_str(self) -> Option<Cow<'a, str>> {
        match self.0[0] {
            Token { text, has_escapes: true, .. } => scan::unescape(text.as_bytes(), None),
            Token { text, kind, .. } => (kind == Kind::String).then_some(text.into()),
        }
    }

    /// Beyond 64 bits, the nearest double.
    #[inline]
    pub fn as_number(self) -> Option<Number> {
        let digits = (self.kind() == Kind::Number).then(|| self.text())?;
        match digits.parse::<u64>() {
            Ok(whole) => Some(whole.into()),
            Err(_) => digits.parse().ok(),
        }
    }

    #[inline]
    pub fn as_bool(self) -> Option<bool> {
        (self.kind() == Kind::Bool).then(|| self.text() == "true")
    }

    /// Nothing, unless it is an array or an object.
    #[inline]
    pub fn children(self) -> Children<'a> {
        Children(&self.0[1..])
    }
}

impl<'a> Iterator for Children<'a> {
    type Item = Node<'a>;

    #[inline]
    fn next(&mut self) -> Option<Node<'a>> {
        let length = 1 + self.0.first()?.inner as usize;
        self.0.split_off(..length).map(Node)
    }
}
