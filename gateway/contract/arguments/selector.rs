//! Picking calls by a schema, for approvals.

use super::{ValidArguments, lookalike, nulls};
use crate::{
    contract::{
        SchemaError,
        schema::{Formats, Schema},
    },
    json::Value,
};

/// Holds the schema's negation, so that a call is passed over only when it is certain not to match.
#[derive(Debug)]
pub struct Selector(Schema);

impl Selector {
    pub fn compile(schema: &Value) -> Result<Self, SchemaError> {
        let normal = Schema::verified_guard(schema, Formats::Ignored)?.normal().clone();
        Ok(Self(Schema::from_normal(normal.negated(), Formats::Ignored)))
    }

    /// Also true when it cannot be decided, as when a member differs only in case from one that it names.
    pub fn matches(&self, arguments: &ValidArguments) -> bool {
        let (arguments, rule) = (arguments.text(), self.0.normal().top());
        !self.0.accepts(arguments.raw())
            || lookalike::find(arguments.raw(), &rule, &rule).is_some()
            || nulls::left_out(arguments, &rule).is_some_and(|bare| !self.0.accepts(bare.raw()))
    }
}
