//! A tree that can be put away as text, which takes a seventh of the room.

use std::{borrow::Cow, ops::Deref, sync::OnceLock};

use super::{Text, Value};

/// Dereferencing a packed one builds the tree again, and keeps it.
#[derive(Debug, Clone)]
pub struct Packed {
    text: Option<Text>,
    tree: OnceLock<Value>,
}

impl Packed {
    pub fn pack(&mut self) {
        // Copied, as a writer leaves room to spare.
        self.text = self.tree.take().map(|tree| tree.to_text().raw().to_text()).or(self.text.take());
    }

    /// The tree, without keeping it.
    pub fn unpacked(&self) -> Cow<'_, Value> {
        self.tree.get().map_or_else(|| Cow::Owned(self.parse()), Cow::Borrowed)
    }

    /// The same, but members other than these may be left out.
    pub fn part(&self, keys: &[&str]) -> Cow<'_, Value> {
        let Some(text) = self.text.as_ref().filter(|_| self.tree.get().is_none()) else {
            return self.unpacked();
        };
        let members = text.raw().members().filter(|(key, _)| keys.contains(&&**key));
        let members = members.filter_map(|(key, raw)| Some((key.into_owned(), Value::from_raw(raw).ok()?)));
        Cow::Owned(Value::Object(members.collect()))
    }

    fn parse(&self) -> Value {
        // It was written from a tree, so it reads as one.
        self.text.as_ref().and_then(|text| Value::from_raw(text.raw()).ok()).unwrap_or_default()
    }
}

impl From<Value> for Packed {
    fn from(tree: Value) -> Self {
        Self { text: None, tree: tree.into() }
    }
}

impl Deref for Packed {
    type Target = Value;

    fn deref(&self) -> &Value {
        self.tree.get_or_init(|| self.parse())
    }
}

impl PartialEq for Packed {
    fn eq(&self, other: &Self) -> bool {
        self.unpacked() == other.unpacked()
    }
}
