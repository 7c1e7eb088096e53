//! A definition together with what its reviewer decided.

use std::{borrow::Cow, collections::BTreeMap, sync::LazyLock};

use super::{Binding, Terms, order};
use crate::{
    json::{Value, pointer_key},
    model::{Digest, ItemKind, SideEffect},
};

#[derive(Debug, Clone, Copy)]
pub struct Contract<'a> {
    pub kind: ItemKind,
    /// The vendor's list entry as it was sent. Instructions are `{"instructions": TEXT}`.
    pub definition: &'a Value,
    pub side_effect: SideEffect,
    pub terms: &'a Terms,
}

/// Key order, whitespace and escapes do not change it; every other difference does.
pub fn definition_hash(definition: &Value) -> Digest {
    Digest::of(&definition.canonical())
}

impl<'a> Contract<'a> {
    /// All of a definition that its served name depends on.
    pub const NAME_FIELDS: [&'static str; 3] = ["name", "uri", "uriTemplate"];

    /// Whether the upstream still publishes this definition, apart from its ignored parts and the order of
    /// `required`, `enum` and `type`.
    pub fn matches(self, live: &Value) -> bool {
        let live = with_parts_of(self.definition, &self.terms.ignore, live);
        self.terms.pattern
            || *self.definition == *live
            || order::sorted(self.kind, self.definition) == order::sorted(self.kind, &live)
    }

    /// The name, URI or URI template by which callers know the item.
    pub fn served_name(self, prefix: &str) -> String {
        if let Some(name) = &self.terms.name {
            return name.clone();
        }
        let own = self.definition.get(self.name_field()).and_then(Value::as_str).unwrap_or_default();
        match self.kind {
            ItemKind::Tool | ItemKind::Prompt | ItemKind::Skill => format!("{prefix}{own}"),
            ItemKind::Resource | ItemKind::Instructions | ItemKind::Code => own.to_owned(),
        }
    }

    pub(super) fn name_field(self) -> &'static str {
        match self.kind {
            ItemKind::Resource if self.definition.get("uriTemplate").is_some() => "uriTemplate",
            ItemKind::Resource => "uri",
            _ => "name",
        }
    }

    pub(super) fn text_field(self) -> &'static str {
        if self.kind == ItemKind::Instructions { "instructions" } else { "description" }
    }

    /// The reviewer's schema if there is one, or else the vendor's.
    pub(super) fn input_schema(self) -> &'a Value {
        static NO_ARGUMENTS: LazyLock<Value> = LazyLock::new(|| Value::object([]));
        let vendors = self.definition.get("inputSchema").filter(|schema| **schema != Value::Null);
        self.terms.schema.as_ref().or(vendors).unwrap_or(&NO_ARGUMENTS)
    }

    pub(super) fn input_schema_path(self) -> &'static str {
        if self.terms.schema.is_some() { "/terms/schema" } else { "/inputSchema" }
    }

    /// The reviewer's schema if there is one, or else the vendor's, unless the reviewer has dropped it.
    pub fn output_schema(self) -> Option<&'a Value> {
        self.terms.output_schema.as_ref().or(self.vendors_output_schema())
    }

    pub(super) fn vendors_output_schema(self) -> Option<&'a Value> {
        let schema = self.definition.get("outputSchema");
        schema.filter(|schema| **schema != Value::Null && !self.terms.drops_output_schema())
    }

    /// An old version is no way around a restriction, so the newest one's narrowing applies too.
    pub(super) fn narrowings(self, newest: Self) -> impl Iterator<Item = &'a Value> {
        let own = self.terms.narrow.as_ref();
        own.into_iter().chain(newest.terms.narrow.as_ref().filter(|narrow| Some(*narrow) != own))
    }

    pub(super) fn bindings(self, newest: Self) -> BTreeMap<&'a str, Binding> {
        let both = self.terms.bind.iter().chain(&newest.terms.bind);
        both.map(|(argument, source)| (argument.as_str(), *source)).collect()
    }
}

/// `target`, made to agree with `source` at each of the pointers.
pub(super) fn with_parts_of<'v>(source: &Value, pointers: &[String], target: &'v Value) -> Cow<'v, Value> {
    let mut target = Cow::Borrowed(target);
    for pointer in pointers {
        let part = source.pointer(pointer);
        let Some((parent, token)) = pointer.rsplit_once('/').filter(|_| part != target.pointer(pointer))
        else {
            continue;
        };
        let key = pointer_key(token);
        match (target.to_mut().pointer_mut(parent), part) {
            (Some(Value::Object(members)), Some(part)) => drop(members.insert(key, part.clone())),
            (Some(Value::Object(members)), None) => drop(members.shift_remove(&key)),
            (Some(Value::Array(items)), Some(part)) => {
                if let Some(item) = key.parse().ok().and_then(|index: usize| items.get_mut(index)) {
                    item.clone_from(part);
                }
            }
            _ => {}
        }
    }
    target
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::contract::testing::taking;

    #[test]
    fn the_hash_ignores_spelling_and_nothing_else() {
        let hash = |text: &str| definition_hash(&Value::parse(text.as_bytes()).unwrap());
        assert_eq!(hash(r#"{"a":"\u0041","b":1}"#), hash(r#"{ "b": 1, "a": "A" }"#));
        assert_ne!(hash("[9007199254740992]"), hash("[9007199254740993]"));
    }

    #[test]
    fn only_the_ignored_part_may_vary() {
        let ignore = json!({"ignore": ["/inputSchema/properties/a~1b/default"]});
        let pinned = taking(json!({"a/b": {"default": "x"}})).terms(ignore);
        let matches = |properties| pinned.contract().matches(&taking(properties).definition);
        assert!(matches(json!({"a/b": {"default": "y"}})) && matches(json!({"a/b": {}})));
        assert!(!matches(json!({"a/b": {"default": "y", "title": "t"}})) && !matches(json!({})));
    }

    #[test]
    fn terms_survive_storage_and_unknown_ones_are_refused() {
        let stored = Value::from(json!({
            "name": "n", "description": "d", "narrow": {}, "schema": {}, "bind": {"a": "subject"},
            "output_schema": {}, "key_argument": "k", "open": true, "ignore": ["/x"], "pattern": true,
        }));
        assert_eq!(Terms::from_json(&stored).unwrap().to_json(), stored);
        assert!(Terms::from_json(&json!({"limit": 1}).into()).is_err());
    }
}
