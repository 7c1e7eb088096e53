//! Edits that show a model what the terms enforce. Calls are never checked against the edited schema.

use super::{double, refers, uses_within, walk::in_place};
use crate::json::{Object, Value};

/// Anthropic's API fails a whole request over one tool with any of these at the top of its schema.
pub const UNPORTABLE_AT_THE_TOP: [&str; 3] = ["allOf", "anyOf", "oneOf"];

/// Writes a narrowing into the schema, keyword by keyword. What would take a union at the top, or a
/// keyword that clients do not know, is put in words.
pub fn fold_in(schema: &mut Value, narrowing: &Value) {
    if refers(narrowing) || uses_within(narrowing) {
        return describe(schema, narrowing);
    }
    let lacked =
        Vec::from_iter(UNPORTABLE_AT_THE_TOP.into_iter().filter(|union| schema.get(union).is_none()));
    merge(schema, narrowing, true);
    let Value::Object(keywords) = schema else { return };
    let added =
        Vec::from_iter(lacked.into_iter().filter_map(|union| Some((union, keywords.shift_remove(union)?))));
    if !added.is_empty() {
        describe(schema, &Value::object(added));
    }
}

fn describe(schema: &mut Value, limits: &Value) {
    let earlier = schema.get("description").and_then(Value::as_str).unwrap_or_default();
    let text = format!("{earlier} The arguments must also satisfy this schema: {}", limits.to_text().raw());
    if let Value::Object(keywords) = schema {
        keywords.insert("description".into(), text.trim_start().into());
    }
}

/// Removes every mention of a top-level argument.
pub fn hide(schema: &mut Value, argument: &str) {
    let pointers: Vec<String> = in_place(schema).into_iter().map(|(at, _)| at).collect();
    let unlist = |names: &mut Value| {
        if let Value::Array(names) = names {
            names.retain(|name| name.as_str() != Some(argument));
        }
    };
    let unset = |members: &mut Value| drop(members.as_object_mut().map(|all| all.shift_remove(argument)));
    for pointer in pointers {
        for (keyword, value) in
            schema.pointer_mut(&pointer).and_then(Value::as_object_mut).into_iter().flatten()
        {
            match (keyword.as_str(), &mut *value) {
                ("required", _) => unlist(value),
                ("properties" | "default" | "dependentSchemas", _) => unset(value),
                ("examples", Value::Array(examples)) => examples.iter_mut().for_each(unset),
                ("dependentRequired" | "dependencies", Value::Object(lists)) => {
                    lists.shift_remove(argument);
                    lists.values_mut().for_each(unlist);
                }
                _ => {}
            }
        }
    }
}

fn merge(schema: &mut Value, narrowing: &Value, is_root: bool) {
    let (Value::Object(keywords), Value::Object(limits)) = (&mut *schema, narrowing) else {
        if *schema == Value::Bool(true) || *narrowing == Value::Bool(false) {
            schema.clone_from(narrowing);
        }
        return;
    };
    let mut rest = Object::default();
    for (keyword, limit) in limits {
        let merged = match (keyword.as_str(), keywords.get_mut(keyword), limit) {
            ("$schema" | "$id" | "$comment", ..) => true,
            ("properties", Some(Value::Object(own)), Value::Object(limits)) => {
                merge_properties(own, limits, is_root);
                true
            }
            ("additionalProperties", _, Value::Bool(false)) if limits.contains_key("properties") => {
                keep_only(keywords, &limits["properties"]);
                true
            }
            (_, Some(own), _) => tighten(keyword, own, limit),
            (_, None, _) => keywords.insert(keyword.clone(), limit.clone()).is_none(),
        };
        if !merged {
            rest.insert(keyword.clone(), limit.clone());
        }
    }
    if !rest.is_empty() {
        also(keywords, rest);
    }
}

fn merge_properties(own: &mut Object, limits: &Object, is_root: bool) {
    for (name, limit) in limits {
        match own.get_mut(name) {
            Some(_) if is_root && *limit == Value::Bool(false) => drop(own.shift_remove(name)),
            Some(property) => merge(property, limit, false),
            // A narrowing adds no argument.
            None if is_root => {}
            None => drop(own.insert(name.clone(), limit.clone())),
        }
    }
}

fn keep_only(keywords: &mut Object, allowed: &Value) {
    if let Some(Value::Object(properties)) = keywords.get_mut("properties") {
        properties.retain(|name, _| allowed.get(name).is_some());
    }
    keywords.insert("additionalProperties".into(), false.into());
}

/// Combines two values of one keyword, if one value can say both.
fn tighten(keyword: &str, own: &mut Value, limit: &Value) -> bool {
    match (keyword, &mut *own, limit) {
        (_, own, _) if own == limit => {}
        ("required", Value::Array(names), Value::Array(more)) => {
            let more: Vec<_> = more.iter().filter(|name| !names.contains(name)).cloned().collect();
            names.extend(more);
        }
        ("enum", Value::Array(options), Value::Array(allowed)) => options.retain(|one| allowed.contains(one)),
        ("description", Value::String(text), Value::String(more)) => *text = format!("{text}\n\n{more}"),
        ("items", Value::Object(_), Value::Object(_)) => merge(own, limit, false),
        ("title" | "default" | "examples", ..) => {}
        (_, Value::Number(_), Value::Number(_)) if keyword != "multipleOf" && keyword != "const" => {
            let is_ceiling = keyword.starts_with("max") || keyword.ends_with("Maximum");
            if (double(limit) < double(own)) == is_ceiling {
                own.clone_from(limit);
            }
        }
        _ => return false,
    }
    true
}

fn also(keywords: &mut Object, more: Object) {
    if let Value::Array(parts) = keywords.entry("allOf".into()).or_insert(Value::Array(Vec::new())) {
        parts.push(Value::Object(more));
    }
}
