//! A whole definition as lines to read. Nothing is left out, since a model reads all of it.

use super::{Line, Tone};
use crate::{
    json::{Object, Value},
    review::edit::spaced,
};

pub(super) fn outline(definition: &Value) -> Vec<Line> {
    let Some(fields) = definition.as_object() else { return vec![line("definition", definition)] };
    let mut fields: Vec<_> = fields.iter().collect();
    let order = ["name", "title", "description", "inputSchema", "outputSchema"];
    fields.sort_by_key(|(key, _)| order.iter().position(|known| known == key).unwrap_or(order.len()));
    let lines = |(key, value): (&String, &Value)| match (key.as_str(), value) {
        ("inputSchema", Value::Object(schema)) => schema_lines(key, "argument", schema),
        ("outputSchema", Value::Object(schema)) => schema_lines(key, "result", schema),
        ("files", Value::Object(files)) if !files.is_empty() => {
            files.iter().map(|(path, content)| line(&format!("file {path}"), content)).collect()
        }
        _ => vec![line(key, value)],
    };
    fields.into_iter().flat_map(lines).collect()
}

fn line(label: &str, value: &Value) -> Line {
    Line::new(Tone::Plain, label, value.as_str().map_or_else(|| spaced(value), str::to_owned))
}

/// A line for each property, and one for whatever else the schema says.
fn schema_lines(field: &str, noun: &str, schema: &Object) -> Vec<Line> {
    let Some(Value::Object(properties)) = schema.get("properties") else {
        return vec![line(field, &Value::Object(schema.clone()))];
    };
    let required = schema.get("required").and_then(Value::as_array);
    let is_property = |name: &Value| name.as_str().is_some_and(|name| properties.contains_key(name));
    let is_shown = |key: &str, value: &Value| match key {
        "properties" => true,
        "type" => value.as_str() == Some("object"),
        "required" => required.is_some_and(|names| names.iter().all(is_property)),
        _ => false,
    };
    let property = |(name, schema): (&String, &Value)| {
        let is_required = required.unwrap_or_default().iter().any(|it| it.as_str() == Some(name));
        let label = format!("{noun} {name}{}", if is_required { " (required)" } else { "" });
        let text = match (schema.get("description").and_then(Value::as_str), schema.as_object()) {
            (Some(description), Some(keywords)) => {
                format!(
                    "{description}\n{}",
                    spaced(&Value::Object(without(keywords, |key, _| key == "description")))
                )
            }
            _ => spaced(schema),
        };
        Line::new(Tone::Plain, &label, text)
    };
    let rest = Some(without(schema, is_shown)).filter(|rest| !rest.is_empty());
    properties.iter().map(property).chain(rest.map(|rest| line(field, &Value::Object(rest)))).collect()
}

fn without(members: &Object, is_shown: impl Fn(&str, &Value) -> bool) -> Object {
    let rest = members.iter().filter(|(key, value)| !is_shown(key, value));
    rest.map(|(key, value)| (key.clone(), value.clone())).collect()
}
