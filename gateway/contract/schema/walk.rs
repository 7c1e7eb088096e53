//! Finding one's way around a schema, in any dialect.

use std::collections::HashSet;

use percent_encoding::percent_decode_str;

use crate::json::{Value, pointer_token};

/// A schema directly inside another.
pub struct Child<'a> {
    pub keyword: &'a str,
    slot: Slot<'a>,
    pub schema: &'a Value,
}

enum Slot<'a> {
    Only,
    Index(usize),
    Key(&'a str),
}

impl Child<'_> {
    pub fn pointer(&self, parent: &str) -> String {
        match self.slot {
            Slot::Only => format!("{parent}/{}", self.keyword),
            Slot::Index(index) => format!("{parent}/{}/{index}", self.keyword),
            Slot::Key(key) => format!("{parent}/{}/{}", self.keyword, pointer_token(key)),
        }
    }

    /// Whether it is applied to the same value as its parent.
    pub fn is_in_place(&self) -> bool {
        matches!(
            self.keyword,
            "allOf"
                | "anyOf"
                | "oneOf"
                | "not"
                | "if"
                | "then"
                | "else"
                | "dependentSchemas"
                | "dependencies"
        )
    }
}

/// Whether the keyword's value is an object of schemas.
pub fn holds_named_schemas(keyword: &str) -> bool {
    matches!(
        keyword,
        "properties" | "patternProperties" | "$defs" | "definitions" | "dependentSchemas" | "dependencies"
    )
}

/// Whether the keyword's value is a schema or an array of them.
pub fn holds_schemas(keyword: &str) -> bool {
    matches!(keyword, "allOf" | "anyOf" | "oneOf" | "not" | "if" | "then" | "else" | "contentSchema")
        || matches!(keyword, "items" | "prefixItems" | "additionalItems" | "unevaluatedItems" | "contains")
        || matches!(keyword, "additionalProperties" | "unevaluatedProperties" | "propertyNames")
}

pub fn children(schema: &Value) -> Vec<Child<'_>> {
    let mut found = Vec::new();
    for (keyword, value) in schema.as_object().into_iter().flatten() {
        let child = |slot, schema| Child { keyword, slot, schema };
        match value {
            Value::Object(members) if holds_named_schemas(keyword) => {
                found.extend(members.iter().map(|(key, schema)| child(Slot::Key(key), schema)));
            }
            Value::Array(items) if holds_schemas(keyword) => {
                found.extend(items.iter().enumerate().map(|(at, schema)| child(Slot::Index(at), schema)));
            }
            _ if holds_schemas(keyword) => found.push(child(Slot::Only, value)),
            _ => {}
        }
    }
    found.retain(|child| matches!(child.schema, Value::Object(_) | Value::Bool(_)));
    found
}

/// Calls `each` with the schema and every schema inside it. References are not followed.
pub fn visit<'a>(schema: &'a Value, pointer: &str, each: &mut impl FnMut(&str, &'a Value)) {
    each(pointer, schema);
    for child in children(schema) {
        visit(child.schema, &child.pointer(pointer), each);
    }
}

/// Where the `$ref` of `schema` leads, if it is a JSON Pointer into `root`.
fn resolve<'a>(root: &'a Value, schema: &Value) -> Option<(String, &'a Value)> {
    let fragment = schema.get("$ref")?.as_str()?.strip_prefix('#')?;
    let pointer = percent_decode_str(fragment).decode_utf8().ok()?.into_owned();
    let target = root.pointer(&pointer)?;
    Some((pointer, target))
}

/// `root` and every schema that may describe the same value through references, unions and conditions,
/// each with its pointer. What a `not` describes is left out.
pub fn in_place(root: &Value) -> Vec<(String, &Value)> {
    let mut found = vec![(String::new(), root)];
    let mut followed = HashSet::from([std::ptr::from_ref(root)]);
    let mut next = 0;
    while let Some((pointer, schema)) = found.get(next) {
        let inner =
            children(schema).into_iter().filter(|child| child.is_in_place() && child.keyword != "not");
        let mut more: Vec<_> = inner.map(|child| (child.pointer(pointer), child.schema)).collect();
        more.extend(resolve(root, schema));
        found.extend(more.into_iter().filter(|(_, schema)| followed.insert(std::ptr::from_ref(*schema))));
        next += 1;
    }
    found
}

/// The members of a keyword's object; nothing if it has none.
pub fn entries<'a>(schema: &'a Value, keyword: &str) -> impl Iterator<Item = (&'a str, &'a Value)> + use<'a> {
    let members = schema.get(keyword).and_then(Value::as_object);
    members.into_iter().flatten().map(|(key, value)| (key.as_str(), value))
}

/// The elements of a keyword's array; nothing if it has none.
pub fn items<'a>(schema: &'a Value, keyword: &str) -> &'a [Value] {
    schema.get(keyword).and_then(Value::as_array).unwrap_or_default()
}

pub fn required(schema: &Value) -> impl Iterator<Item = &str> {
    items(schema, "required").iter().filter_map(Value::as_str)
}

/// The members that this one schema describes or requires.
pub fn declared(schema: &Value) -> impl Iterator<Item = &str> {
    entries(schema, "properties").map(|(name, _)| name).chain(required(schema))
}

/// The names in the schema's `type`, whether it is one or a list.
pub fn types(schema: &Value) -> impl Iterator<Item = &str> {
    items(schema, "type").iter().chain(schema.get("type")).filter_map(Value::as_str)
}

/// The values in the schema's `enum` and `const`.
pub fn options(schema: &Value) -> impl Iterator<Item = &Value> {
    items(schema, "enum").iter().chain(schema.get("const"))
}

/// Whether there is a `$ref` anywhere in the schema.
pub fn refers(schema: &Value) -> bool {
    schema.get("$ref").is_some() || children(schema).iter().any(|child| refers(child.schema))
}

/// Whether the schema is a `$ref` and nothing else.
pub fn only_refers(schema: &Value) -> bool {
    schema.as_object().is_some_and(|keywords| keywords.len() == 1 && keywords.contains_key("$ref"))
}
