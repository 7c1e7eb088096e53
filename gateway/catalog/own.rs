//! The gateway's own tools. They have no pin and no upstream: a view has those that its contents call for.

use std::sync::{Arc, OnceLock};

use serde_json::json;

use super::{Offer, topics};
use crate::{
    config::Discovery,
    contract::{Contract, SchemaError, Terms, ToolRules, skill::Skill},
    json::{Text, Value},
    model::{ItemKind, SideEffect, words},
};

words! {
    /// No pinned tool is served under one of these names, to anyone.
    pub enum OwnName {
        Search = "search_tools",
        Describe = "describe_tools",
        Call = "call_tool",
        LoadSkill = "load_skill",
    }
}

pub struct OwnTool {
    pub name: OwnName,
    /// The items whose pinned text the definition quotes, and that a listing of it therefore shows.
    pub quotes: Vec<Offer>,
    pub served: Text,
    definition: Value,
    rules: OnceLock<Result<ToolRules, SchemaError>>,
}

impl OwnTool {
    /// Those of the view that holds these offers.
    pub(super) fn all_for(offers: &[Offer], discovery: Discovery) -> Vec<Arc<Self>> {
        let mut all = Vec::new();
        if discovery == Discovery::Deferred {
            all.extend([search_tools(offers), describe_tools(), call_tool()]);
        }
        all.extend(load_skill(offers));
        all.into_iter().map(Arc::new).collect()
    }

    /// Its arguments are repaired and checked like any tool's.
    pub fn rules(&self) -> Result<&ToolRules, &SchemaError> {
        let compile = || {
            let (definition, terms) = (&self.definition, &Terms::default());
            let contract =
                Contract { kind: ItemKind::Tool, definition, side_effect: SideEffect::Read, terms };
            ToolRules::compile(contract, contract)
        };
        self.rules.get_or_init(compile).as_ref()
    }

    pub(super) fn new(
        name: OwnName,
        description: &str,
        properties: serde_json::Value,
        required: &[&str],
    ) -> Self {
        let definition = Value::from(json!({
            "name": name.as_str(),
            "description": description,
            "inputSchema": {"type": "object", "properties": properties, "required": required},
            "annotations": {"readOnlyHint": name != OwnName::Call},
        }));
        Self { name, quotes: Vec::new(), served: definition.to_text(), definition, rules: OnceLock::new() }
    }
}

fn search_tools(offers: &[Offer]) -> OwnTool {
    let description = format!(
        "Finds tools for a task, best first. Read the one that you choose with describe_tools, then run it with \
        call_tool. If nothing fits, try other words.\n{}",
        topics::index(offers)
    );
    let properties = json!({
        "query": {"type": "string", "description": "The action and what it acts on, in a few words."},
        "limit": {"type": "integer", "minimum": 1, "default": 5},
    });
    OwnTool::new(OwnName::Search, &description, properties, &["query"])
}

fn describe_tools() -> OwnTool {
    let description = "Returns the full definitions of tools, with their input schemas.";
    let properties = json!({"names": {"type": "array", "items": {"type": "string"}, "maxItems": 100}});
    OwnTool::new(OwnName::Describe, description, properties, &["names"])
}

/// Its description is the index of the view's skills.
fn load_skill(offers: &[Offer]) -> Option<OwnTool> {
    let quotes: Vec<Offer> =
        offers.iter().filter(|offer| offer.id().kind == ItemKind::Skill).cloned().collect();
    let mut description =
        "Loads the instructions for one kind of task. Before a task that one of these skills covers, load it:".to_owned();
    for offer in &quotes {
        // On one line, so that no description can pass for a further entry.
        let words: Vec<_> = Skill(&offer.pin().definition).description().split_whitespace().collect();
        description += &format!("\n- {}: {}", offer.name(), words.join(" "));
    }
    let properties = json!({
        "name": {"type": "string"},
        "file": {"type": "string", "description": "Another file that the skill refers to, by its relative path."},
    });
    (!quotes.is_empty())
        .then(|| OwnTool { quotes, ..OwnTool::new(OwnName::LoadSkill, &description, properties, &["name"]) })
}

fn call_tool() -> OwnTool {
    let description = "Runs a tool that search_tools found, with arguments that fit its input schema.";
    let properties =
        json!({"name": {"type": "string"}, "arguments": {"type": "object", "additionalProperties": true}});
    OwnTool::new(OwnName::Call, description, properties, &["name"])
}
