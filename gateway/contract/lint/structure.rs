//! Findings about a definition's shape: its schema, size and hints.

use super::{Draft, Finding, Rule};
use crate::{
    contract::{
        Contract,
        schema::{UNPORTABLE_AT_THE_TOP, entries, has_lost_constraints, items, quoted, says_anything},
    },
    json::{Value, pointer_token},
    model::{
        SideEffect,
        text::{MAX_DESCRIPTION_CHARS, estimate_tokens},
    },
};

const MAX_TOKENS: usize = 2_000;

pub fn check_size(contract: Contract<'_>) -> Option<Finding> {
    let terms = contract.terms;
    let has_our_output = terms.output_schema.is_some() || terms.drops_output_schema();
    let served = if terms.description.is_some() || terms.schema.is_some() || has_our_output {
        contract.served("", contract).to_text()
    } else {
        contract.definition.to_text()
    };
    let tokens = estimate_tokens(served.bytes().len());
    let message = || {
        format!("costs about {tokens} tokens in every context; shorten it with `--description` or `--schema`")
    };
    (tokens > MAX_TOKENS).then(|| Rule::Oversized.at("", served.bytes(), message()))
}

pub fn check_tool(contract: Contract<'_>, draft: Draft<'_>, findings: &mut Vec<Finding>) {
    findings.extend(draft.previous.and_then(|previous| lost_constraints(contract, previous)));
    findings.extend(loose_schema(contract));
    findings.extend(draft.side_effect.and_then(|class| contradicting_hint(contract.definition, class)));

    let vendors = contract.definition.get("description").and_then(Value::as_str);
    let description = contract.terms.description.as_deref().or(vendors).unwrap_or_default();
    if description.chars().count() > MAX_DESCRIPTION_CHARS {
        let message = "Claude Code cuts a description at 2,048 characters; shorten it with `--description`";
        findings.push(Rule::LongDescription.at("/description", description, message));
    }
    if let Some(union) =
        UNPORTABLE_AT_THE_TOP.into_iter().find(|it| contract.input_schema().get(it).is_some())
    {
        let path = format!("{}/{union}", contract.input_schema_path());
        let message = format!(
            "Anthropic's API fails every request that lists a tool with `{union}` at the top of its schema; \
             give it a plain one with `--schema`"
        );
        findings.push(Rule::UnportableSchema.at(&path, union, message));
    }
    let ui = contract.definition.pointer("/_meta/ui").filter(|ui| ui.get("visibility").is_some());
    if ui.is_some_and(|ui| !items(ui, "visibility").contains(&"model".into())) {
        let message = "is meant for the vendor's app page alone, but would be served to models";
        findings.push(Rule::AppOnly.at("/_meta/ui/visibility", "", message));
    }
    if contract.definition.pointer("/execution/taskSupport").and_then(Value::as_str) == Some("required") {
        let message = "must be called as a task of revision 2025-11-25, which the gateway does not do";
        findings.push(Rule::TaskRequired.at("/execution/taskSupport", "", message));
    }
}

fn lost_constraints(contract: Contract<'_>, previous: &Value) -> Option<Finding> {
    let (before, after) = (previous.get("inputSchema")?, contract.input_schema());
    let message =
        "the schema used to constrain its arguments and now constrains none; supply one with `--schema`";
    has_lost_constraints(before, after)
        .then(|| Rule::SchemaLostConstraints.at(contract.input_schema_path(), after.canonical(), message))
}

fn loose_schema(contract: Contract<'_>) -> Option<Finding> {
    let (schema, path) = (contract.input_schema(), contract.input_schema_path());
    let narrowed = |name: &str| {
        let narrowing = contract.terms.narrow.as_ref().and_then(|narrow| narrow.get("properties")?.get(name));
        narrowing.is_some_and(says_anything) || contract.terms.bind.contains_key(name)
    };
    let untyped =
        entries(schema, "properties").find(|(name, property)| !says_anything(property) && !narrowed(name));
    let (path, what) = match (untyped, schema.get("additionalProperties")) {
        _ if !says_anything(schema) => {
            (path.to_owned(), "the schema says nothing about the arguments".into())
        }
        (Some((name, _)), _) => (
            format!("{path}/properties/{}", pointer_token(name)),
            format!("{} takes any value", quoted(name)),
        ),
        (None, Some(rule)) if !says_anything(rule) => {
            (format!("{path}/additionalProperties"), "any undeclared argument is let through".into())
        }
        _ => return None,
    };
    Some(Rule::LooseSchema.at(&path, schema.canonical(), format!("{what}; restrict that with `--narrow`")))
}

fn contradicting_hint(definition: &Value, class: SideEffect) -> Option<Finding> {
    let hint = |name| definition.get("annotations")?.get(name)?.as_bool();
    let contradictions: &[(&str, bool)] = match class {
        SideEffect::Read if hint("readOnlyHint") == Some(true) => &[],
        SideEffect::Read => &[("readOnlyHint", false), ("destructiveHint", true)],
        SideEffect::WriteIdempotent => &[("readOnlyHint", true), ("idempotentHint", false)],
        SideEffect::WriteNonIdempotent => &[("readOnlyHint", true), ("idempotentHint", true)],
        SideEffect::Irreversible => &[("readOnlyHint", true), ("destructiveHint", false)],
    };
    let (name, value) = contradictions.iter().find(|(name, value)| hint(name) == Some(*value))?;
    let message = format!("the vendor says `{name}: {value}`, but the class is {class}");
    Some(Rule::HintContradictsClass.at(&format!("/annotations/{name}"), &message, &message))
}
