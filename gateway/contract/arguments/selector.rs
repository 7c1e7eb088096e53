//! Picking calls by a schema, for approvals.

use super::{ValidArguments, lookalike, nulls};
use crate::{
    contract::{
        SchemaError,
        schema::{Formats, Schema, Step, declared, uses_within},
    },
    json::Value,
};

/// Holds the schema's negation, so that a call is passed over only when it is certain not to match.
#[derive(Debug)]
pub struct Selector {
    negation: Schema,
    /// The arguments that spare a call only by lying `within` something. Left out, they lead nobody knows where.
    locations: Vec<String>,
}

impl Selector {
    pub fn compile(schema: &Value) -> Result<Self, SchemaError> {
        let normal = Schema::verified_guard(schema, Formats::Ignored)?.normal().clone();
        let top = normal.top();
        let is_location = |name: &&str| top.step(Step::Member(name)).negated().any(uses_within);
        let locations = top.all().flat_map(declared).filter(is_location).map(str::to_owned).collect();
        Ok(Self { negation: Schema::from_normal(normal.negated(), Formats::Ignored), locations })
    }

    /// An upstream's condition can name arguments that only its other tools have.
    pub fn for_tool(mut self, arguments: impl FnOnce() -> Vec<String>) -> Self {
        if !self.locations.is_empty() {
            let declared = arguments();
            self.locations.retain(|name| declared.contains(name));
        }
        self
    }

    /// Also true when it cannot be decided, as when a member differs only in case from one that it names.
    pub fn matches(&self, arguments: &ValidArguments) -> bool {
        let (arguments, rule) = (arguments.text(), self.negation.normal().top());
        !self.negation.accepts(arguments.raw())
            || self.locations.iter().any(|name| arguments.raw().get(name).is_none())
            || lookalike::find(arguments.raw(), &rule, &rule).is_some()
            || nulls::left_out(arguments, &rule).is_some_and(|bare| !self.negation.accepts(bare.raw()))
    }
}
