//! Why a contract cannot be published.

use super::{
    Contract, UriTemplate, headers,
    schema::{self, Formats, Place, Schema, Step, quoted},
};
use crate::{json::Value, model::ItemKind};

impl Contract<'_> {
    /// Every reason why this cannot be served as it stands, each with its fix.
    pub fn faults(self) -> Vec<String> {
        let mut faults: Vec<_> = self.terms.ignore.iter().filter_map(|at| self.ignore_fault(at)).collect();
        if self.kind == ItemKind::Tool {
            self.tool_faults(&mut faults);
            return faults;
        }
        let terms = self.terms;
        let flags = [
            ("--narrow", terms.narrow.is_some()),
            ("--schema", terms.schema.is_some()),
            ("--bind", !terms.bind.is_empty()),
            ("--key-argument", terms.key_argument.is_some()),
            ("--open", terms.open),
        ];
        let misplaced = flags.into_iter().filter(|(_, is_set)| *is_set);
        faults.extend(misplaced.map(|(flag, _)| format!("`{flag}` applies only to tools; leave it out")));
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
            faults.push(format!("the output schema cannot be used: {why}; ask the vendor to mend it"));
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
        match self.terms.narrow.as_ref().map(|narrow| Schema::verified(narrow, Formats::Asserted)) {
            Some(Ok(narrowing)) => self.narrowing_faults(&top, &narrowing.normal().top(), faults),
            Some(Err(why)) => faults.push(format!("the `--narrow` schema cannot be used: {why}")),
            None => {}
        }
        if let Some(argument) = &self.terms.key_argument
            && (argument.is_empty()
                || !takes_strings(&top.step(Step::Member(argument))) && top.names().contains(&**argument))
        {
            faults
                .push(format!("`--key-argument` {} cannot hold a key, which is a string", quoted(argument)));
        }
    }

    fn binding_fault(self, top: &Place<'_>, argument: &str) -> Option<String> {
        let why = if !top.names().contains(argument) {
            format!("is not an argument of this tool{}", suggestion(top, argument))
        } else if !takes_strings(&top.step(Step::Member(argument))) {
            "does not take a string, so it cannot be bound".into()
        } else if self.terms.key_argument.as_deref() == Some(argument) {
            "is also the key argument; choose one".into()
        } else {
            return None;
        };
        Some(format!("`--bind` {} {why}", quoted(argument)))
    }

    /// A narrowing that names no real argument restricts nothing, as after a slip or a vendor's rename.
    fn narrowing_faults(self, top: &Place<'_>, narrowing: &Place<'_>, faults: &mut Vec<String>) {
        let declared = top.names();
        let is_open = self.terms.open || top.invites_extras() || !top.name_patterns().is_empty();
        for name in narrowing.names() {
            let why = if self.terms.bind.contains_key(name) {
                "which is bound; leave it out".into()
            } else if !is_open && !declared.contains(name) {
                format!("which is not an argument of this tool{}", suggestion(top, name))
            } else {
                continue;
            };
            faults.push(format!("the `--narrow` schema names {}, {why}", quoted(name)));
        }
    }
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

fn suggestion(top: &Place<'_>, name: &str) -> String {
    let nearest = crate::model::text::nearest(name, top.names());
    nearest.map(|meant| format!("; did you mean {}?", quoted(meant))).unwrap_or_default()
}
