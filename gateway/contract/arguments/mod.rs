//! What may be sent to a tool, and what may come back.

mod admission;
mod lookalike;
mod narrowing;
mod nulls;
mod repair;
mod selector;
#[cfg(test)]
mod tests;
mod violation;

use std::{borrow::Cow, sync::Arc};

use admission::Admission;
pub use narrowing::{Narrowing, Narrowings};
use repair::Repair;
pub use selector::Selector;
pub use violation::Violation;

use super::{
    Binding, Contract, HeaderParam, SchemaError, headers,
    schema::{Formats, Mismatch, Normal, Problem, Schema},
    served,
};
use crate::{
    json::{Kind, Members, ObjectWriter, Raw, Text, pointer_token},
    model::{Principal, SideEffect},
};

/// One version of a tool, ready to check calls.
#[derive(Debug)]
pub struct ToolRules {
    admission: Admission,
    input: Arc<Schema>,
    narrowings: Vec<Schema>,
    output: Option<Arc<Schema>>,
    bound: Vec<Bound>,
    key: Option<KeyArgument>,
    header_params: Vec<HeaderParam>,
    is_read: bool,
}

/// Arguments that passed [`ToolRules::validate`]; there is no other way to make them.
#[derive(Debug, Clone)]
pub struct ValidArguments(Text);

#[derive(Debug)]
struct Bound {
    name: String,
    source: Binding,
    /// False for an argument that only a newer version has, of which this schema knows nothing.
    is_declared: bool,
}

#[derive(Debug)]
enum KeyArgument {
    Vendors(String),
    /// The vendor never sees it.
    Added(String, Box<Schema>),
}

impl ValidArguments {
    /// Exactly what the upstream is to receive.
    pub fn text(&self) -> &Text {
        &self.0
    }
}

/// How the arguments miss a narrowing, as they are or with their nulls left out.
fn outside(narrowing: &Schema, arguments: &Text) -> Vec<Mismatch> {
    let mismatches = narrowing.mismatches(arguments.raw());
    if !mismatches.is_empty() {
        return mismatches;
    }
    let bare = nulls::left_out(arguments, &narrowing.normal().top());
    bare.map(|bare| narrowing.mismatches(bare.raw())).unwrap_or_default()
}

impl ToolRules {
    /// Fails if no call could pass these rules.
    pub fn check_usable(contract: Contract<'_>, newest: Contract<'_>) -> Result<(), SchemaError> {
        Self::compile(contract, newest)?;
        Schema::new(contract.input_schema(), Formats::Ignored)?.check_engine()
    }

    /// The narrowing and bindings of `newest`, the item's newest version, apply as well.
    pub fn compile(contract: Contract<'_>, newest: Contract<'_>) -> Result<Self, SchemaError> {
        let input = Schema::new(contract.input_schema(), Formats::Ignored)?;
        let key = match (contract.added_key_argument(), &contract.terms.key_argument) {
            (Some(name), _) => Some(KeyArgument::Added(
                name.into(),
                Schema::new(&served::key_schema(), Formats::Ignored)?.into(),
            )),
            (None, name) => name.clone().map(KeyArgument::Vendors),
        };
        let top = input.normal().top();
        let (bindings, declared) = (contract.bindings(newest), top.names());
        let bind = |(&name, &source)| Bound {
            name: String::from(name),
            source,
            is_declared: declared.contains(name),
        };
        let narrowings = contract
            .narrowings(newest)
            .map(|schema| Ok(Schema::from_normal(Normal::of_guard(schema)?, Formats::Asserted)));
        Ok(Self {
            admission: Admission::new(&top, contract.terms.open, bindings.keys().copied())?,
            narrowings: narrowings.collect::<Result<_, SchemaError>>()?,
            output: contract
                .output_schema()
                .map(|schema| Schema::new(schema, Formats::Ignored).map(Arc::new))
                .transpose()?,
            bound: bindings.iter().map(bind).collect(),
            key,
            header_params: headers::header_params(contract.input_schema()).map_err(SchemaError::Invalid)?,
            is_read: newest.side_effect == SideEffect::Read,
            input: Arc::new(input),
        })
    }

    /// For rules that are kept: see [`Schema::packed`].
    pub fn packed(self) -> Self {
        Self { input: self.input.packed(), output: self.output.map(|schema| schema.packed()), ..self }
    }

    /// Checks a call's arguments, repairing them if need be. Valid ones are passed on byte for byte,
    /// unless the terms add or remove a member. `key` is the call's idempotency key, from wherever it came.
    pub fn validate(
        &self,
        arguments: &Text,
        principal: &Principal,
        key: Option<&str>,
    ) -> Result<ValidArguments, Vec<Violation>> {
        self.validate_narrowed(arguments, principal, key, &[])
    }

    /// The same, under the narrowings of the principal's groups and caller as well.
    pub fn validate_narrowed(
        &self,
        arguments: &Text,
        principal: &Principal,
        key: Option<&str>,
        narrowings: &[&Narrowing],
    ) -> Result<ValidArguments, Vec<Violation>> {
        let refuse = |mismatches| violation::list(mismatches, Some(&self.admission));
        let (mut arguments, mut faults) = self.admit(arguments, key).map_err(|fault| refuse(vec![fault]))?;
        let mut repair = Repair::new(&self.input, self.is_read);
        loop {
            let filled = self.fill(&arguments, principal, true).map_err(|fault| refuse(vec![fault]))?;
            let mut mismatches = self.input.mismatches(filled.raw());
            mismatches.iter_mut().for_each(|mismatch| self.admission.conceal(mismatch));
            if let Some(repaired) = repair.apply(&arguments, &mismatches) {
                arguments = repaired;
                continue;
            }
            mismatches.extend(self.narrowings.iter().flat_map(|schema| outside(schema, &arguments)));
            mismatches.extend(self.narrowings.iter().filter_map(|schema| self.evasion(schema, &arguments)));
            for narrowing in narrowings {
                mismatches.extend(narrowing.mismatches(&arguments, |name| self.admission.declares(name)));
                mismatches.extend(self.evasion(&narrowing.schema, &arguments));
            }
            faults.extend(mismatches.into_iter().map(|mismatch| repair.as_sent(mismatch)));
            if !faults.is_empty() {
                return Err(refuse(faults));
            }
            return self
                .fill(&filled, principal, false)
                .map(ValidArguments)
                .map_err(|fault| refuse(vec![fault]));
        }
    }

    /// Whether the arguments need no repair and break no rule.
    pub(super) fn accepts_as_sent(&self, arguments: &Text, principal: &Principal) -> bool {
        let Ok((arguments, faults)) = self.admit(arguments, None) else { return false };
        faults.is_empty()
            && self.fill(&arguments, principal, true).is_ok_and(|filled| self.input.accepts(filled.raw()))
            && self.narrowings.iter().all(|schema| outside(schema, &arguments).is_empty())
    }

    /// The idempotency key in the tool's key argument, if it has one.
    pub fn key_in<'a>(&self, arguments: Raw<'a>) -> Option<Cow<'a, str>> {
        let (KeyArgument::Vendors(name) | KeyArgument::Added(name, _)) = self.key.as_ref()?;
        let value = arguments.get(name)?;
        let key = if value.kind() == Kind::Number { value.to_string().into() } else { value.as_str()? };
        (!key.is_empty()).then_some(key)
    }

    /// Holds a finished, successful result against the output schema. The error quotes nothing of the result.
    pub fn check_result(&self, result: &Members) -> Result<(), String> {
        let Some(schema) = &self.output else { return Ok(()) };
        if result.get("isError") == Some(&Text::TRUE) {
            return Ok(());
        }
        let content = result.get("structuredContent").map(Text::raw);
        let content =
            content.ok_or("the result lacks the structured content that its output schema promises")?;
        if schema.accepts_rounded(content) { Ok(()) } else { Err(violation::of_result(schema, content)) }
    }

    /// Paths lead into [`ValidArguments`], so bound arguments are among them.
    pub fn header_params(&self) -> &[HeaderParam] {
        &self.header_params
    }

    /// The members that the schemas are to judge, and the faults of the others.
    fn admit(&self, arguments: &Text, key: Option<&str>) -> Result<(Text, Vec<Mismatch>), Mismatch> {
        if !matches!(arguments.raw().kind(), Kind::Object | Kind::Null) {
            return Err(Mismatch::whole("must be an object"));
        }
        let missing_key = match &self.key {
            Some(KeyArgument::Vendors(name))
                if arguments.raw().get(name).is_none_or(|sent| sent == Raw::NULL) =>
            {
                key.map(|key| (name.as_str(), key))
            }
            _ => None,
        };
        let is_plain = |name: &str| self.admission.admits(name) && self.added_key(name).is_none();
        let members = || arguments.raw().members();
        if missing_key.is_none() && arguments.raw().is_object() && members().all(|(name, _)| is_plain(&name))
        {
            return Ok((arguments.clone(), Vec::new()));
        }
        let (mut kept, mut faults) = (ObjectWriter::with_capacity(arguments.bytes().len()), Vec::new());
        for (name, value) in members().filter(|(name, _)| missing_key.is_none_or(|(key, _)| key != name)) {
            let at = |problem| Mismatch { path: format!("/{}", pointer_token(&name)), problem };
            match self.added_key(&name) {
                Some(_) if value == Raw::NULL => {}
                Some(schema) => {
                    faults.extend(schema.mismatches(value).into_iter().map(|fault| at(fault.problem)))
                }
                None if self.admission.admits(&name) => drop(kept.raw(&name, value)),
                None if faults.len() > violation::MAX_LISTED => {}
                None => faults.push(at(Problem::Undeclared)),
            }
        }
        if let Some((name, key)) = missing_key {
            kept.string(name, key);
        }
        Ok((kept.finish(), faults))
    }

    /// A member that the narrowing would overlook, and that the upstream may take for one that it limits.
    fn evasion(&self, narrowing: &Schema, arguments: &Text) -> Option<Mismatch> {
        let path = lookalike::find(arguments.raw(), &narrowing.normal().top(), &self.input.normal().top())?;
        Some(Mismatch { path, problem: Problem::Undeclared })
    }

    fn added_key(&self, argument: &str) -> Option<&Schema> {
        match &self.key {
            Some(KeyArgument::Added(name, schema)) if name == argument => Some(schema),
            _ => None,
        }
    }

    /// Adds the bound arguments that this version's schema declares, or the rest.
    fn fill(&self, arguments: &Text, principal: &Principal, declared: bool) -> Result<Text, Mismatch> {
        let mut bound = self.bound.iter().filter(|bound| bound.is_declared == declared).peekable();
        if bound.peek().is_none() {
            return Ok(arguments.clone());
        }
        let mut filled = ObjectWriter::with_capacity(arguments.bytes().len() + 64);
        for (name, value) in arguments.raw().members() {
            filled.raw(&name, value);
        }
        for Bound { name, source, .. } in bound {
            let value = match source {
                Binding::Tenant => principal.tenant.as_deref(),
                Binding::Caller => Some(principal.caller.as_str()),
                Binding::Subject => principal.subject.as_deref(),
            };
            filled.string(name, value.ok_or_else(admission::unfit_caller)?);
        }
        Ok(filled.finish())
    }
}
