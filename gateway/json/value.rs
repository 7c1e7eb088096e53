//! A JSON tree that loses nothing: keys keep their order and numbers keep their digits.

use indexmap::IndexMap;
use serde::{Serialize, Serializer, ser::Error as _};

use super::{Error, Fault, Kind, Raw, raw::Tokens};

/// Equality ignores key order, and tells `1` from `1.0`.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub enum Value {
    #[default]
    Null,
    Bool(bool),
    Number(Number),
    String(String),
    Array(Vec<Value>),
    Object(Object),
}

pub type Object = IndexMap<String, Value, foldhash::fast::RandomState>;

/// A number as it was written.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Number(String);

impl Number {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl Value {
    pub fn parse(bytes: &[u8]) -> Result<Self, Error> {
        Self::build(&mut Raw::parse(bytes)?.tokens(), bytes)
    }

    /// Fails only on a string with a lone surrogate.
    pub fn from_raw(raw: Raw<'_>) -> Result<Self, Error> {
        Self::build(&mut raw.tokens(), raw.bytes())
    }

    fn build(tokens: &mut Tokens<'_>, whole: &[u8]) -> Result<Self, Error> {
        if tokens.take_bracket(b'[') {
            let mut items = Vec::new();
            while !tokens.take_bracket(b']') {
                items.push(Self::build(tokens, whole)?);
            }
            return Ok(Self::Array(items));
        }
        if tokens.take_bracket(b'{') {
            let mut members = Object::default();
            while !tokens.take_bracket(b'}') {
                members.insert(decode(tokens.take_scalar(), whole)?, Self::build(tokens, whole)?);
            }
            return Ok(Self::Object(members));
        }
        let scalar = tokens.take_scalar();
        Ok(match scalar.kind() {
            Kind::Number => Self::Number(Number(scalar.to_string())),
            Kind::String => Self::String(decode(scalar, whole)?),
            _ => scalar.as_bool().map_or(Self::Null, Self::Bool),
        })
    }

    pub fn object<'k>(members: impl IntoIterator<Item = (&'k str, Value)>) -> Self {
        Self::Object(members.into_iter().map(|(key, value)| (key.to_owned(), value)).collect())
    }

    pub fn get(&self, key: &str) -> Option<&Self> {
        self.as_object()?.get(key)
    }

    pub fn get_mut(&mut self, key: &str) -> Option<&mut Self> {
        self.as_object_mut()?.get_mut(key)
    }

    pub fn as_str(&self) -> Option<&str> {
        if let Self::String(text) = self { Some(text) } else { None }
    }

    pub fn as_bool(&self) -> Option<bool> {
        if let Self::Bool(flag) = self { Some(*flag) } else { None }
    }

    pub fn as_array(&self) -> Option<&[Self]> {
        if let Self::Array(items) = self { Some(items) } else { None }
    }

    pub fn as_object(&self) -> Option<&Object> {
        if let Self::Object(members) = self { Some(members) } else { None }
    }

    pub fn as_object_mut(&mut self) -> Option<&mut Object> {
        if let Self::Object(members) = self { Some(members) } else { None }
    }

    /// Every key and string, at any depth.
    pub fn strings(&self) -> Box<dyn Iterator<Item = &str> + '_> {
        match self {
            Self::String(text) => Box::new(std::iter::once(text.as_str())),
            Self::Array(items) => Box::new(items.iter().flat_map(Self::strings)),
            Self::Object(members) => Box::new(
                members.iter().flat_map(|(key, value)| std::iter::once(key.as_str()).chain(value.strings())),
            ),
            _ => Box::new(std::iter::empty()),
        }
    }

    /// Follows a JSON Pointer.
    pub fn pointer(&self, pointer: &str) -> Option<&Self> {
        tokens(pointer)?.try_fold(self, |value, token| match value {
            Self::Array(items) => items.get(token.parse::<usize>().ok()?),
            _ => value.get(&token),
        })
    }

    pub fn pointer_mut(&mut self, pointer: &str) -> Option<&mut Self> {
        tokens(pointer)?.try_fold(self, |value, token| match value {
            Self::Array(items) => items.get_mut(token.parse::<usize>().ok()?),
            _ => value.get_mut(&token),
        })
    }

    /// For libraries that want serde's tree. Numbers beyond 64 bits become the nearest double.
    pub fn to_serde(&self) -> serde_json::Value {
        match self {
            Self::Null => serde_json::Value::Null,
            Self::Bool(flag) => (*flag).into(),
            Self::Number(Number(digits)) => digits.parse::<serde_json::Number>().map_or_else(
                |_| if digits.starts_with('-') { f64::MIN } else { f64::MAX }.into(),
                Into::into,
            ),
            Self::String(text) => text.as_str().into(),
            Self::Array(items) => items.iter().map(Self::to_serde).collect(),
            Self::Object(members) => {
                members.iter().map(|(key, value)| (key.clone(), value.to_serde())).collect()
            }
        }
    }
}

fn decode(string: Raw<'_>, whole: &[u8]) -> Result<String, Error> {
    let offset = string.bytes().as_ptr().addr().saturating_sub(whole.as_ptr().addr());
    string.as_str().map(Into::into).ok_or(Error { fault: Fault::LoneSurrogate, offset })
}

/// Escapes one key for use in a JSON Pointer.
pub fn pointer_token(key: &str) -> String {
    key.replace('~', "~0").replace('/', "~1")
}

/// The key that a step of a JSON Pointer names.
pub fn pointer_key(token: &str) -> String {
    token.replace("~1", "/").replace("~0", "~")
}

fn tokens(pointer: &str) -> Option<impl Iterator<Item = String>> {
    let tokens = pointer.split('/').skip(1).map(pointer_key);
    (pointer.is_empty() || pointer.starts_with('/')).then_some(tokens)
}

impl From<serde_json::Value> for Value {
    fn from(value: serde_json::Value) -> Self {
        use serde_json::Value as Serde;
        match value {
            Serde::Null => Self::Null,
            Serde::Bool(flag) => Self::Bool(flag),
            Serde::Number(number) => Self::Number(Number(number.to_string())),
            Serde::String(text) => Self::String(text),
            Serde::Array(items) => Self::Array(items.into_iter().map(Self::from).collect()),
            Serde::Object(members) => {
                Self::Object(members.into_iter().map(|(key, value)| (key, value.into())).collect())
            }
        }
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self::String(text.to_owned())
    }
}

impl From<String> for Value {
    fn from(text: String) -> Self {
        Self::String(text)
    }
}

impl From<bool> for Value {
    fn from(flag: bool) -> Self {
        Self::Bool(flag)
    }
}

impl From<i64> for Value {
    fn from(number: i64) -> Self {
        Self::Number(Number(number.to_string()))
    }
}

/// Numbers keep their digits through serde_json's text serializers.
impl Serialize for Value {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Null => out.serialize_unit(),
            Self::Bool(flag) => out.serialize_bool(*flag),
            Self::Number(Number(digits)) => serde_json::from_str::<&serde_json::value::RawValue>(digits)
                .map_err(S::Error::custom)?
                .serialize(out),
            Self::String(text) => out.serialize_str(text),
            Self::Array(items) => out.collect_seq(items),
            Self::Object(members) => out.collect_map(members),
        }
    }
}
