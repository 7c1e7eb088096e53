//! Why a contract cannot be published.

use super::{
    Contract, Guard, Lock, Terms, UriTemplate, headers,
    schema::{self, Formats, Place, Schema, Step, quoted},
};
use crate::{
    json::Value,
    model::{ItemKind, text},
};

impl Contract<'_> {
    /// Every reason why this cannot be served as it stands, each with its fix.
    pub fn faults(self) -> Vec<String> {
        if self.kind == ItemKind::Code {
            let has_terms = *self.terms != Terms::default();
            let terms =
                has_terms.then(|| "code is pinned as it is; leave out the flags for a contract".into());
            return Lock(self.definition).fault().into_iter().chain(terms).collect();
        }
        let mut faults: Vec<_> = self.terms.ignore.iter().filter_map(|at| self.ignore_fault(at)).collect();
        if self.kind == ItemKind::Tool {
            self.tool_faults(&mut faults);
            return faults;
        }
        let terms = self.terms;
        let flags = [
            ("--narrow", terms.narrow.is_some()),
            ("--schema", terms.schema.is_some()),
            ("--output-schema", terms.output_schema.is_some()),
            ("--bind", !terms.bind.is_empty()),
            ("--key-argument", terms.key_argument.is_some()),
            ("--open", terms.open),
        ];
        let misplaced = flags.into_iter().filter(|(_, is_set)| *is_set);
        faults.extend(misplaced.map(|(flag, _)| format!("`{flag}` applies only to tools; leave it out")));
        if self.kind == ItemKind::Skill && terms.description.is_some() {
            faults.push(
                "`--description` cannot replace a skill's, which is part of its SKILL.md; leave it out"
                    .into(),
            );
        }
        faults.extend(self.template_fault());
        faults
    }

    fn ignore_fault(self, pointer: &str) -> Option<String> {
        let why = match pointer.strip_prefix('/') {
            None => "is not a JSON Pointer; write it like `/inputSchema/properties/since/default`",
            Some("name" | "uri" | "uriTemplate" | "inputSchema" | "inputSchema/properties") => {
                "would hide changes to the contract itself; point at the one part that varies"
            }
            Some(_) => return None,
        };
        Some(format!("`--ignore` {} {why}", quoted(pointer)))
    }

    fn template_fault(self) -> Option<String> {
        let own = self.definition.get("uriTemplate")?.as_str().unwrap_or_default();
        let templates = [own, self.terms.name.as_deref().unwrap_or(own)].map(|text| {
            UriTemplate::parse(text).map_err(|why| format!("the URI template {} {why}", quoted(text)))
        });
        match templates {
            [Err(fault), _] | [_, Err(fault)] => Some(fault),
            [Ok(own), Ok(served)] => (own.variables() != served.variables())
                .then(|| format!("`--name` must use the same variables as {}", quoted(own))),
        }
    }

    fn tool_faults(self, faults: &mut Vec<String>) {
        if let Some(Err(why)) = self.output_schema().map(|output| Schema::verified(output, Formats::Ignored))
        {
            let fix = "mend it with `--output-schema FILE`, or drop it with `--ignore /outputSchema`";
            faults.push(format!("the output schema cannot be used: {why}; {fix}"));
        }
        let input = match verified_input(self.input_schema()) {
            Ok(input) => input,
            Err(why) => {
                let fix = "publish it with a mended one, using `--schema FILE`";
                return faults.push(format!("the input schema cannot be used: {why}; {fix}"));
            }
        };
        let top = input.normal().top();
        faults.extend(self.terms.bind.keys().filter_map(|argument| self.binding_fault(&top, argument)));
        if let Some(narrowing) = &self.terms.narrow {
            let found = self.narrowing_faults(narrowing).into_iter();
            faults.extend(found.map(|fault| format!("the `--narrow` schema {fault}")));
        }
        faults.extend(self.terms.key_argument.as_deref().and_then(|argument| key_fault(&top, argument)));
    }

    fn binding_fault(self, top: &Place<'_>, argument: &str) -> Option<String> {
        let why = if !top.names().contains(argument) {
            format!("is not an argument of this tool{}", text::did_you_mean(argument, top.names()))
        } else if !takes_strings(&top.step(Step::Member(argument))) {
            "does not take a string, so it cannot be bound".into()
        } else if self.terms.key_argument.as_deref() == Some(argument) {
            "is also the key argument; choose one".into()
        } else {
            return None;
        };
        Some(format!("`--bind` {} {why}", quoted(argument)))
    }

    fn narrowing_faults(self, written: &Value) -> Vec<String> {
        let narrowing = match Schema::verified_guard(written, Formats::Asserted) {
            Ok(narrowing) => narrowing,
            Err(why) => return vec![format!("cannot be used: {why}")],
        };
        let named = narrowing.normal().top().names();
        let bound = named.into_iter().filter(|name| self.terms.bind.contains_key(*name));
        let mut faults = Guard::Narrowing.idle_keywords(written);
        faults.extend(bound.map(|name| format!("names {}, which is bound; leave it out", quoted(name))));
        faults.extend(self.fit(Guard::Narrowing, written).misfits.into_iter().map(|misfit| misfit.message));
        faults
    }
}

/// The gateway adds an argument that the vendor lacks, so a misspelt one would never reach the vendor.
fn key_fault(top: &Place<'_>, argument: &str) -> Option<String> {
    let declared = top.names();
    let is_declared = declared.contains(argument);
    let why = if argument.is_empty() || is_declared && !takes_strings(&top.step(Step::Member(argument))) {
        "cannot hold a key, which is a string".to_owned()
    } else {
        let meant = declared.iter().find(|name| !is_declared && text::is_near(argument, name))?;
        format!("is almost the vendor's {}; name that one, or one that is unlike it", quoted(meant))
    };
    Some(format!("`--key-argument` {} {why}", quoted(argument)))
}

fn verified_input(written: &Value) -> Result<Schema, String> {
    if written.as_object().is_none()
        || written.get("type").is_some_and(|kind| kind.as_str() != Some("object"))
    {
        return Err("it must have the type `object`".into());
    }
    headers::header_params(written)?;
    Schema::verified(written, Formats::Ignored).map_err(|why| why.to_string())
}

fn takes_strings(place: &Place<'_>) -> bool {
    let mut types = place.possible().flat_map(schema::types).peekable();
    types.peek().is_none() || types.any(|name| name == "string")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::contract::testing::{Item, item, taking, tool};

    #[track_caller]
    fn assert_fault(item: Item, expected: &str) {
        let faults = item.contract().faults();
        assert!(matches!(&faults[..], [only] if only.contains(expected)), "{faults:?}");
    }

    #[test]
    fn a_schema_must_be_valid_and_stand_alone() {
        let with = |schema| taking(json!({"a": schema}));
        assert_fault(with(json!({"type": "text"})), "at `/properties/a/type`");
        assert_fault(with(json!({"$ref": "https://schemas.invalid/a.json"})), "outside the schema");
        assert_fault(with(json!({"$ref": "other.json"})), "outside the schema");
        assert_fault(with(json!({"$ref": "#/$defs/gone"})), "leads to no schema");
        assert_fault(with(json!({"anyOf": [{"$ref": "#/properties/a"}]})), "loop");
        assert_fault(with(json!({"pattern": "("})), "`--schema FILE`");
        assert_fault(tool(json!({"type": "array"})), "type `object`");
        assert_fault(tool(json!({"$schema": "https://schemas.invalid/mine"})), "is not draft 4");
        assert_fault(with(json!({})).with("outputSchema", json!({"required": 1})), "output schema");
        let mended = with(json!({"type": "text"})).terms(json!({"schema": {"type": "object"}}));
        assert_eq!(mended.contract().faults(), [""; 0]);
    }

    #[test]
    fn unions_may_not_multiply_without_bound() {
        let next = |n: usize| json!({"$ref": format!("#/$defs/{}", n + 1)});
        let doubling = (0..20).map(|n| (n.to_string(), json!({"anyOf": [next(n), next(n)]})));
        let definitions: serde_json::Value = doubling.chain([("20".into(), json!({}))]).collect();
        assert_fault(tool(json!({"$ref": "#/$defs/0", "$defs": definitions})), "alternatives");
    }

    #[test]
    fn header_annotations_follow_the_protocol() {
        let header = |kind: &str, name: &str| json!({"type": kind, "x-mcp-header": name});
        assert_fault(taking(json!({"a": header("string", "A\r\nB")})), "valid header name");
        assert_fault(taking(json!({"a": header("number", "A")})), "needs the type");
        assert_fault(taking(json!({"a": header("string", "A"), "b": header("string", "a")})), "repeats");
        assert_fault(taking(json!({"a": {"items": header("string", "A")}})), "do not lead");
        let nested = taking(json!({"a": {"properties": {"b": header("integer", "B")}}})).rules();
        assert_eq!(nested.header_params()[0].path, ["a", "b"]);
    }

    #[test]
    fn terms_must_fit_the_item() {
        let with = |terms| taking(json!({"amount": {"type": "integer"}, "branch": {}})).terms(terms);
        assert_fault(with(json!({"bind": {"brnach": "tenant"}})), "did you mean `branch`");
        assert_fault(with(json!({"bind": {"amount": "tenant"}})), "does not take a string");
        assert_fault(
            with(json!({"narrow": {"properties": {"amonut": {"maximum": 1}}}})),
            "did you mean `amount`",
        );
        assert_fault(with(json!({"narrow": {"properties": {"branch": {"format": "e-mail"}}}})), "`--narrow`");
        assert_fault(with(json!({"key_argument": "amount"})), "cannot hold a key");
        assert_fault(with(json!({"key_argument": "Branch"})), "almost the vendor's `branch`");
        assert_fault(with(json!({"narrow": {"properties": {"amount": {"maximun": 1}}}})), "no keyword");
        assert_fault(with(json!({"ignore": ["description"]})), "JSON Pointer");
        assert_fault(with(json!({"ignore": ["/inputSchema"]})), "would hide");
        assert_fault(
            item(ItemKind::Prompt, json!({"name": "p"})).terms(json!({"open": true})),
            "only to tools",
        );
        let template = |text: &str| item(ItemKind::Resource, json!({"uriTemplate": text}));
        assert_fault(template("a://{id"), "unmatched brace");
        assert_fault(template("a://{id}").terms(json!({"name": "b://{key}"})), "same variables");
    }
}
