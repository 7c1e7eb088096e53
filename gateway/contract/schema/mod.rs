//! Reading, editing and compiling JSON Schemas.
//!
//! `walk` and `edit` work on schemas as they were written. All else works on the [`Normal`] form.

mod bounds;
mod compiled;
mod dialect;
mod edit;
mod instance;
mod location;
mod mismatch;
mod normal;
mod numbers;
mod pattern;
mod place;
mod references;
mod substance;
mod walk;
mod within;

pub use bounds::on_large_stack;
pub use compiled::{Formats, Schema};
pub use dialect::ignored_keywords;
pub use edit::{UNPORTABLE_AT_THE_TOP, fold_in, hide};
pub use mismatch::{Mismatch, Problem};
pub use normal::Normal;
pub use numbers::{double, is_exact};
pub use pattern::{Matcher, respell};
pub use place::{Place, Step};
pub use substance::{has_lost_constraints, says_anything};
pub use walk::{
    children, declared, entries, holds_named_schemas, holds_schemas, items, only_refers, options, refers,
    required, types, visit,
};
pub use within::{WITHIN, uses_within};

/// Quoted parts are clipped, and their hidden characters spelled out.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum SchemaError {
    #[error("its `$schema`, {0}, is not draft 4, 6, 7, 2019-09 or 2020-12")]
    UnknownDialect(String),
    #[error("its `$ref` {0} leads outside the schema, and nothing is ever fetched")]
    RemoteReference(String),
    #[error("its `$ref` {0} leads to no schema")]
    DanglingReference(String),
    #[error("it uses `{0}`, which is not supported")]
    Unsupported(&'static str),
    #[error("its references form a loop that never steps into the value")]
    Loop,
    #[error("it has more than {0} {1}")]
    TooComplex(usize, &'static str),
    #[error("{0}")]
    Invalid(String),
}

/// Someone else's text, made fit for one line of a message.
pub fn quoted(text: impl std::fmt::Display) -> String {
    use crate::model::text::{clip, one_line};
    format!("`{}`", one_line(&clip(&text.to_string(), 120)))
}
