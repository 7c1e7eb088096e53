//! Whether a schema says anything at all.

use super::{Normal, Place, Step, entries};
use crate::json::Value;

const CONSTRAINING: &[&str] = &["type", "enum", "const", "not", "properties", "items", "pattern"];
const COMPOSING: &[&str] = &["$ref", "allOf", "anyOf", "oneOf"];

/// As written: a reference or a union counts, whatever is behind it.
pub fn says_anything(schema: &Value) -> bool {
    *schema == Value::Bool(false) || has_any(schema, CONSTRAINING) || has_any(schema, COMPOSING)
}

/// A schema generator that breaks leaves a schema that says nothing, which would pass for a widening.
pub fn has_lost_constraints(before: &Value, after: &Value) -> bool {
    let Ok(after) = Normal::of(after) else { return false };
    let after = after.top();
    if constrains_an_argument(&after) {
        return false;
    }
    let (did_constrain, arguments) = match Normal::of(before) {
        Ok(before) => (constrains_an_argument(&before.top()), before.top().names().len()),
        Err(_) => {
            let properties = || entries(before, "properties");
            (properties().any(|(_, property)| says_anything(property)), properties().count())
        }
    };
    let is_deliberate = |schema: &Value| {
        let drops_last_argument = arguments == 1 && schema.get("properties").is_some();
        drops_last_argument || schema.get("additionalProperties") == Some(&false.into())
    };
    let takes_nothing = after.names().is_empty() && after.certain().any(is_deliberate);
    did_constrain && !takes_nothing
}

fn constrains_an_argument(top: &Place<'_>) -> bool {
    top.names().into_iter().any(|name| {
        let argument = top.step(Step::Member(name));
        argument.all().any(|schema| has_any(schema, CONSTRAINING))
            || argument.certain().any(|schema| *schema == Value::Bool(false))
    })
}

fn has_any(schema: &Value, keywords: &[&str]) -> bool {
    keywords.iter().any(|keyword| schema.get(keyword).is_some())
}
