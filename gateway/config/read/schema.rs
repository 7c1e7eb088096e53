//! JSON Schemas for editors. They know keys and types; rules that span keys or files are the readers' alone.

use serde_json::{Map, Value as Json, json};

use super::{
    keys::{Key, Table},
    policies::PolicyKeys,
    settings::SettingsKeys,
};

pub trait Schema {
    fn schema() -> Json;
}

pub fn settings_schema() -> Json {
    of_file("pinwall.toml", SettingsKeys::schema())
}

pub fn policy_schema() -> Json {
    of_file("policies/*.toml", PolicyKeys::schema())
}

fn of_file(title: &str, table: Json) -> Json {
    merged(json!({"$schema": "http://json-schema.org/draft-07/schema#", "title": title}), table)
}

pub fn of_table(table: &Table) -> Json {
    let mut schema = described(json!({"type": "object", "additionalProperties": false}), table.description);
    let required = table.all_keys().filter(|key| key.if_missing.is_some()).map(|key| key.name);
    if let names @ [_, ..] = &Vec::from_iter(required)[..] {
        schema["required"] = json!(names);
    }
    schema["properties"] = Map::from_iter(table.all_keys().map(|key| (key.name.into(), of_key(key)))).into();
    merged(schema, table.keywords.map_or(Json::Null, |keywords| keywords()))
}

fn of_key(key: &Key) -> Json {
    let mut schema = described((key.schema)(), key.description);
    if let Some(default) = key.default {
        schema["default"] = default();
    }
    if let Some(example) = key.example {
        let value = if schema["type"] == "array" { &mut schema["items"] } else { &mut schema };
        value["examples"] = json!([example]);
    }
    schema
}

/// The description comes first, and replaces any that the schema has.
fn described(mut schema: Json, description: &str) -> Json {
    if let Some(keywords) = schema.as_object_mut().filter(|_| !description.is_empty()) {
        keywords.shift_insert(0, "description".into(), description.trim().into());
    }
    schema
}

pub fn merged(mut schema: Json, further: Json) -> Json {
    if let (Json::Object(keywords), Json::Object(further)) = (&mut schema, further) {
        keywords.extend(further);
    }
    schema
}

pub fn string() -> Json {
    json!({"type": "string"})
}

pub fn string_like(examples: &[&str]) -> Json {
    json!({"type": "string", "examples": examples})
}
