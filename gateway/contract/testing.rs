//! Fixtures for this folder's tests.

use serde_json::{Value as Json, json};

use super::{Contract, Terms, ToolRules, Violation};
use crate::{
    json::{Text, Value},
    model::{ItemKind, Principal, SideEffect},
};

/// A contract that owns its parts.
#[derive(Debug, Clone)]
pub struct Item {
    pub kind: ItemKind,
    pub definition: Value,
    pub side_effect: SideEffect,
    pub terms: Terms,
}

/// A tool with this input schema.
pub fn tool(schema: Json) -> Item {
    item(ItemKind::Tool, json!({"name": "quote", "inputSchema": schema}))
}

/// A tool with these arguments, all optional.
pub fn taking(properties: Json) -> Item {
    tool(json!({"type": "object", "properties": properties}))
}

pub fn item(kind: ItemKind, definition: Json) -> Item {
    Item { kind, definition: definition.into(), side_effect: SideEffect::Read, terms: Terms::default() }
}

pub fn text(json: impl ToString) -> Text {
    Text::parse(json.to_string().into(), 128).unwrap()
}

pub fn caller() -> Principal {
    Principal::of_caller("bot", Some("retail"))
}

impl Item {
    pub fn with(mut self, field: &str, value: Json) -> Self {
        self.definition.as_object_mut().unwrap().insert(field.into(), value.into());
        self
    }

    pub fn terms(self, terms: Json) -> Self {
        Self { terms: Terms::from_json(&terms.into()).unwrap(), ..self }
    }

    pub fn class(self, side_effect: SideEffect) -> Self {
        Self { side_effect, ..self }
    }

    pub fn contract(&self) -> Contract<'_> {
        Contract {
            kind: self.kind,
            definition: &self.definition,
            side_effect: self.side_effect,
            terms: &self.terms,
        }
    }

    pub fn served(&self) -> Json {
        self.contract().served("shop_", self.contract()).to_serde()
    }

    pub fn rules(&self) -> ToolRules {
        ToolRules::compile(self.contract(), self.contract()).unwrap()
    }

    /// What the upstream would receive, or the violations, one a line.
    pub fn call(&self, arguments: impl ToString) -> Result<String, String> {
        let line = |Violation { path, message }: &Violation| format!("{path} {message}").trim().to_owned();
        let verdict = self.rules().validate(&text(arguments), &caller(), None);
        let verdict = verdict.map_err(|all| all.iter().map(line).collect::<Vec<_>>().join("\n"));
        verdict.map(|valid| valid.text().raw().to_string())
    }
}
