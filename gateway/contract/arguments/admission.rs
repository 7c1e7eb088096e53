//! Which top-level arguments a caller may send.

use foldhash::HashSet;

use super::lookalike::fold;
use crate::{
    contract::{
        SchemaError,
        schema::{Formats, Mismatch, Place, Problem, Schema},
    },
    json::{Value, pointer_token},
    model::text,
};

#[derive(Debug)]
pub struct Admission {
    /// Declared and not bound.
    names: HashSet<String>,
    bound: Vec<String>,
    /// The declared and bound names with their case folded. No extra may pass for one of them.
    reserved: HashSet<String>,
    extras: Extras,
}

#[derive(Debug)]
enum Extras {
    None,
    /// Those whose name this schema accepts.
    Matching(Box<Schema>),
    Any,
}

impl Admission {
    pub fn new<'a>(
        top: &Place<'_>,
        open: bool,
        bound: impl Iterator<Item = &'a str>,
    ) -> Result<Self, SchemaError> {
        let bound: Vec<String> = bound.map(str::to_owned).collect();
        let names = top.names().into_iter().map(str::to_owned).filter(|name| !bound.contains(name)).collect();
        let reserved = top.names().into_iter().chain(bound.iter().map(String::as_str)).map(fold).collect();
        let patterns = top.name_patterns();
        let extras = if open || top.invites_extras() {
            Extras::Any
        } else if patterns.is_empty() {
            Extras::None
        } else {
            let each = patterns.into_iter().map(|pattern| Value::object([("pattern", pattern.into())]));
            let any = Value::object([("anyOf", Value::Array(each.collect()))]);
            Extras::Matching(Schema::new(&any, Formats::Ignored)?.into())
        };
        Ok(Self { names, bound, reserved, extras })
    }

    pub fn declares(&self, name: &str) -> bool {
        self.names.contains(name)
    }

    pub fn admits(&self, name: &str) -> bool {
        let is_free = || !self.reserved.contains(&fold(name));
        self.names.contains(name)
            || match &self.extras {
                Extras::None => false,
                Extras::Matching(names) => is_free() && names.accepts(Value::from(name).to_text().raw()),
                Extras::Any => is_free(),
            }
    }

    /// The argument that `name` is most likely a slip for.
    pub fn nearest(&self, name: &str) -> Option<&str> {
        let mut names: Vec<&str> = self.names.iter().map(String::as_str).collect();
        names.sort_unstable();
        text::nearest(name, names)
    }

    /// Takes every mention of a bound argument out of a mismatch.
    pub fn conceal(&self, mismatch: &mut Mismatch) {
        if self.bound.iter().any(|name| mismatch.is_within(&format!("/{}", pointer_token(name)))) {
            *mismatch = unfit_caller();
        } else if let Problem::Forms(forms) = &mut mismatch.problem {
            forms.iter_mut().for_each(|form| self.conceal(form));
        }
    }
}

pub fn unfit_caller() -> Mismatch {
    Mismatch::whole("cannot be sent with this caller's identity, whatever they are; tell the user")
}
