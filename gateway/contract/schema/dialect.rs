//! The five drafts of JSON Schema that servers publish.

use jsonschema::Draft;

use super::{SchemaError, WITHIN, normal::edited, quoted, visit};
use crate::{
    json::{Object, Value},
    model::text,
};

/// The keywords that are not meant to say anything about values.
const ANNOTATIONS: &str = "$schema $id id $anchor $defs definitions $comment title description examples deprecated readOnly writeOnly";
/// Offered in place of an unknown keyword.
const COMMON_KEYWORDS: &str = "type enum const properties required additionalProperties items contains pattern \
    minimum maximum exclusiveMinimum exclusiveMaximum minLength maxLength minItems maxItems allOf anyOf oneOf not \
    within";

/// The draft that `$schema` names, however its address is spelled. MCP's default is 2020-12.
pub fn of(schema: &Value) -> Result<Draft, SchemaError> {
    let Some(declared) = schema.get("$schema") else { return Ok(Draft::Draft202012) };
    let path = declared.as_str().and_then(|uri| uri.split_once("://json-schema.org/"));
    match path.map(|(_, path)| path.trim_end_matches(['#', '/'])) {
        Some("draft-04/schema") => Ok(Draft::Draft4),
        Some("draft-06/schema") => Ok(Draft::Draft6),
        Some("draft-07/schema") => Ok(Draft::Draft7),
        Some("draft/2019-09/schema") => Ok(Draft::Draft201909),
        Some("draft/2020-12/schema" | "schema") => Ok(Draft::Draft202012),
        _ => Err(SchemaError::UnknownDialect(quoted(declared))),
    }
}

/// Holds a schema against its draft's meta-schema.
pub fn check(schema: &Value) -> Result<(), SchemaError> {
    // The older ones refuse patterns that JavaScript takes. Compiling finds those that nothing takes.
    meets_meta_schema(schema).or_else(|_| meets_meta_schema(&edited(schema, &mut |_, it| blank_patterns(it))))
}

fn blank_patterns(keywords: &mut Object) {
    if let Some(Value::String(pattern)) = keywords.get_mut("pattern") {
        pattern.clear();
    }
    if let Some(Value::Object(members)) = keywords.get_mut("patternProperties") {
        let schemas = std::mem::take(members).into_iter().map(|(_, schema)| schema);
        members.extend(schemas.enumerate().map(|(position, schema)| (position.to_string(), schema)));
    }
}

fn meets_meta_schema(schema: &Value) -> Result<(), SchemaError> {
    let written = schema.to_serde();
    let verdict = match of(schema)? {
        Draft::Draft4 => jsonschema::draft4::meta::validate(&written),
        Draft::Draft6 => jsonschema::draft6::meta::validate(&written),
        Draft::Draft7 => jsonschema::draft7::meta::validate(&written),
        Draft::Draft201909 => jsonschema::draft201909::meta::validate(&written),
        _ => jsonschema::draft202012::meta::validate(&written),
    };
    verdict.map_err(|error| {
        let (found, place) = (quoted(error.instance()), quoted(error.instance_path()));
        SchemaError::Invalid(format!("{found} is not valid JSON Schema at {place}"))
    })
}

/// The keywords of an operator's schema that would be passed over, each as the rest of a sentence about the schema.
pub fn ignored_keywords(schema: &Value) -> Vec<String> {
    let (Ok(draft), mut found) = (of(schema), Vec::new()) else { return Vec::new() };
    visit(schema, "", &mut |_, inner| {
        let is_annotation = |key: &str| key.starts_with("x-") || ANNOTATIONS.split(' ').any(|it| it == key);
        let is_overridden = draft <= Draft::Draft7 && inner.get("$ref").is_some();
        for keyword in inner.as_object().into_iter().flat_map(|it| it.keys()).filter(|it| !is_annotation(it))
        {
            if !knows(draft, keyword) && keyword != WITHIN {
                let hint = text::did_you_mean(keyword, COMMON_KEYWORDS.split(' ').filter(|it| it != keyword));
                found.push(format!(
                    "has {}, which is no keyword of its JSON Schema draft{hint}",
                    quoted(keyword)
                ));
            } else if is_overridden && keyword != "$ref" {
                found.push(format!("has {} beside `$ref`, where its draft ignores it", quoted(keyword)));
            }
        }
    });
    found
}

/// Whether the keyword says anything about values in that draft. `default` and `format` count, as the
/// repair pass and narrowings use them.
pub fn knows(draft: Draft, keyword: &str) -> bool {
    match keyword {
        "type" | "enum" | "default" | "format" | "$ref" | "allOf" | "anyOf" | "oneOf" | "not" => true,
        "minimum" | "maximum" | "exclusiveMinimum" | "exclusiveMaximum" | "multipleOf" => true,
        "minLength" | "maxLength" | "pattern" | "items" | "minItems" | "maxItems" | "uniqueItems" => true,
        "properties" | "patternProperties" | "additionalProperties" | "required" => true,
        "minProperties" | "maxProperties" | "dependencies" => true,
        "additionalItems" => draft < Draft::Draft202012,
        "const" | "contains" | "propertyNames" => draft >= Draft::Draft6,
        "if" | "then" | "else" => draft >= Draft::Draft7,
        "dependentRequired" | "dependentSchemas" | "minContains" | "maxContains" => draft > Draft::Draft7,
        "unevaluatedProperties" | "unevaluatedItems" => draft > Draft::Draft7,
        "prefixItems" => draft == Draft::Draft202012,
        _ => false,
    }
}
