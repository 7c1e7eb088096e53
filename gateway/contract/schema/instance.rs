//! How the validator reads a value: in place, from a [`Tape`].

use std::{
    borrow::Cow,
    hash::{BuildHasher, RandomState},
    ops::ControlFlow,
    sync::OnceLock,
};

use jsonschema_value::{Array, Json, LazyInstance, NodeIdentity, Object, cmp, types::JsonType};
use serde_json::{Number, Value};

use crate::json::{Children, Kind, Node, Tape};

#[derive(Debug)]
pub struct InPlace;

pub struct Members<'a>(Children<'a>);

impl Json for InPlace {
    type Node<'a> = Node<'a>;
    type PreparedKey = String;
    type StringBuffer = ();

    // A look-up walks the object, so one pass over its members always beats several.
    const KEYS_PER_LOOKUP: usize = 1 << 16;
    const MEMBERS_PER_PROPERTY: usize = 1 << 16;
    const ACYCLIC: bool = true;

    fn prepare_key(key: &str) -> String {
        key.to_owned()
    }

    fn with_string_node<T>((): &mut (), string: &str, work: impl FnOnce(Node<'_>) -> T) -> T {
        work(Tape::of_string(string).root())
    }
}

impl<'a> jsonschema_value::Node<'a, InPlace> for Node<'a> {
    type Object = Self;
    type Array = Self;
    type Number = Number;

    fn as_object(&self) -> Option<Self> {
        (self.kind() == Kind::Object).then_some(*self)
    }

    fn as_array(&self) -> Option<Self> {
        (self.kind() == Kind::Array).then_some(*self)
    }

    #[inline]
    fn as_string(&self) -> Option<Cow<'a, str>> {
        self.as_str()
    }

    #[inline]
    fn as_number(&self) -> Option<Number> {
        Node::as_number(*self)
    }

    fn as_boolean(&self) -> Option<bool> {
        self.as_bool()
    }

    fn is_null(&self) -> bool {
        self.kind() == Kind::Null
    }

    fn is_number(&self) -> bool {
        self.kind() == Kind::Number
    }

    #[inline]
    fn json_type(&self) -> JsonType {
        match self.kind() {
            Kind::Null => JsonType::Null,
            Kind::Bool => JsonType::Boolean,
            Kind::Number => JsonType::Number,
            Kind::String => JsonType::String,
            Kind::Array => JsonType::Array,
            Kind::Object => JsonType::Object,
        }
    }

    fn equals_value(&self, expected: &Value) -> bool {
        match expected {
            Value::Null => self.is_null(),
            Value::Bool(flag) => self.as_bool() == Some(*flag),
            Value::Number(number) => self.as_number().is_some_and(|own| cmp::equal_numbers(&own, number)),
            Value::String(text) => self.as_str().is_some_and(|own| own == *text),
            Value::Array(items) => {
                let mut own = self.children();
                self.kind() == Kind::Array
                    && items.iter().all(|item| own.next().is_some_and(|own| own.equals_value(item)))
                    && own.next().is_none()
            }
            Value::Object(members) => {
                let is_expected = |(key, own): (Cow<'_, str>, Node<'_>)| {
                    members.get(&*key).is_some_and(|member| own.equals_value(member))
                };
                self.kind() == Kind::Object
                    && self.members().all(is_expected)
                    && Object::len(self) == members.len()
            }
        }
    }

    /// Built here, as serde_json reads an object with one of its private keys as something else.
    fn to_value(&self) -> Cow<'a, Value> {
        let own = |node: Node<'_>| node.to_value().into_owned();
        Cow::Owned(match self.kind() {
            Kind::Null | Kind::Bool => self.as_bool().into(),
            Kind::Number => self.as_number().into(),
            Kind::String => self.as_str().into(),
            Kind::Array => self.children().map(own).collect(),
            Kind::Object => self.members().map(|(key, value)| (key, own(value))).collect(),
        })
    }

    /// Every error names its value, and nothing reads that.
    fn lazy_value(&self) -> LazyInstance<'a> {
        let make = match self.kind() {
            Kind::String if self.has_escapes() => |inside: &[u8], _| tree(&[b"\"", inside, b"\""].concat()),
            Kind::String => |text: &[u8], _| String::from_utf8_lossy(text).into(),
            _ => |json: &[u8], _| tree(json),
        };
        LazyInstance::Deferred { bytes: self.text().as_bytes(), tag: 0, make, cell: OnceLock::new() }
    }

    fn identity(&self) -> Option<NodeIdentity> {
        Some(NodeIdentity::new(self.address()))
    }
}

impl<'a> Object<'a, InPlace> for Node<'a> {
    type Node = Self;
    type MemberName = Cow<'a, str>;
    type MembersIter = Members<'a>;

    fn len(&self) -> usize {
        self.count()
    }

    fn get(&self, key: &String) -> Option<Self> {
        self.members().find_map(|(name, value)| (name == *key).then_some(value))
    }

    #[inline]
    fn members(&self) -> Members<'a> {
        Members(self.children())
    }

    fn try_for_each_name_node<B>(
        &self,
        (): &mut (),
        visit: impl FnMut(Node<'_>) -> ControlFlow<B>,
    ) -> ControlFlow<B> {
        self.children().step_by(2).try_for_each(visit)
    }
}

impl<'a> Array<'a, InPlace> for Node<'a> {
    type Node = Self;
    type ElementsIter = Children<'a>;

    fn len(&self) -> usize {
        self.count()
    }

    #[inline]
    fn elements(&self) -> Children<'a> {
        self.children()
    }

    /// Only elements with the same hash are read into trees, which take many times their size.
    fn is_unique(&self) -> bool {
        use jsonschema_value::Node;
        if self.count() < 2 {
            return true;
        }
        let hasher = RandomState::default();
        let mut hashed = Vec::from_iter(self.children().map(|element| (hash(element, &hasher), element)));
        hashed.sort_unstable_by_key(|(hash, _)| *hash);
        !hashed.chunk_by(|one, other| one.0 == other.0).any(|alike| {
            let is_repeated = |at: usize| {
                let value = alike[at].1.to_value();
                alike[..at].iter().any(|(_, earlier)| earlier.equals_value(&value))
            };
            (1..alike.len()).any(is_repeated)
        })
    }
}

/// The same for values that JSON Schema takes to be equal.
fn hash(node: Node<'_>, hasher: &RandomState) -> u64 {
    match node.kind() {
        Kind::Null | Kind::Bool => hasher.hash_one(node.as_bool()),
        Kind::String => hasher.hash_one(node.as_str()),
        Kind::Number => hasher.hash_one(node.as_number().map(|number| {
            let float = number.as_f64().unwrap_or_default();
            let is_whole = float.fract() == 0.0 && float.abs() < 1e30;
            number.as_i128().or(is_whole.then_some(float as i128)).ok_or(float.to_bits())
        })),
        Kind::Array => node.children().fold(0, |before, item| hasher.hash_one((before, hash(item, hasher)))),
        Kind::Object => {
            let members = node.members().map(|(key, value)| hasher.hash_one((key, hash(value, hasher))));
            members.fold(1, u64::wrapping_add)
        }
    }
}

impl<'a> Iterator for Members<'a> {
    type Item = (Cow<'a, str>, Node<'a>);

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        Some((self.0.next()?.as_str()?, self.0.next()?))
    }
}

fn tree(json: &[u8]) -> Value {
    crate::json::Value::parse(json).map(|value| value.to_serde()).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::json::Raw;

    #[test]
    fn values_are_judged_as_their_trees_are() {
        let values = r#"[null, true, false, 0, -0, 1, 1.0, -1, 2.5, 1e2, 18446744073709551615, 18446744073709551616,
            "", "a", "\u0061", "é\n", [], [1], [1.0, 1], [[], {}], [{"a": 1, "b": 2}, {"b": 2, "a": 1}], ["a", "\u0061"],
            {}, {"a": 1}, {"\u0061": [1], "bb": {"a": null}}, {"a": 1, "b": 2}, {"b": 2, "a": 1.0},
            [0, -0.0], [1e2, 100], [9007199254740993, 9007199254740992.0], [[1, 2], [2, 1], null, false, {}, []]]"#;
        let values = Vec::from_iter(Raw::parse(values.as_bytes()).unwrap().elements());
        let tree = |value: &Raw<'_>| serde_json::from_slice::<Value>(value.bytes()).unwrap();
        let types = ["null", "boolean", "integer", "number", "string", "array", "object"];
        let mut schemas = vec![
            json!({"minimum": 0, "exclusiveMaximum": 100, "maxLength": 1, "minItems": 2, "maxProperties": 1}),
            json!({"uniqueItems": true, "propertyNames": {"const": "a"}, "minLength": 2}),
            json!({"properties": {"a": {"type": "array"}}, "required": ["a"], "items": {"type": "integer"}}),
            json!({"additionalProperties": {"$ref": "#"}, "prefixItems": [{"$ref": "#"}], "not": {"const": 1}}),
        ];
        schemas.extend(types.map(|name| json!({"type": name})));
        schemas.extend(values.iter().map(|value| json!({"const": tree(value)})));
        schemas.extend(values.iter().map(|value| json!({"enum": [tree(value), {"z": 0}]})));
        for schema in schemas {
            let in_place = jsonschema::options_for::<InPlace>().build(&schema).unwrap();
            let by_tree = jsonschema::validator_for(&schema).unwrap();
            for value in &values {
                let (tape, tree) = (Tape::of(*value).unwrap(), tree(value));
                assert_eq!(in_place.is_valid(tape.root()), by_tree.is_valid(&tree), "{value} under {schema}");
                let words = |error: jsonschema::ValidationError<'_>| error.to_string();
                let mut lists = [
                    Vec::from_iter(in_place.iter_errors(tape.root()).map(words)),
                    Vec::from_iter(by_tree.iter_errors(&tree).map(words)),
                ];
                lists.iter_mut().for_each(|list| list.sort());
                assert_eq!(lists[0], lists[1]);
            }
        }
    }
}
