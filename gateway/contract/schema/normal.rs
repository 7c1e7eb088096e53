//! One spelling for every dialect, shared by the validator and the prover so that they cannot disagree.

use std::collections::HashMap;

use jsonschema::Draft;

use super::{
    Place, SchemaError, WITHIN, bounds, children, dialect, holds_named_schemas, holds_schemas,
    references::References,
};
use crate::json::{Object, Value};

const MAX_TARGETS: usize = 1_000;
const MAX_SCHEMAS: usize = 100_000;
const TARGET: &str = "#/$defs/";

/// A schema in draft 2020-12, without wording or unused definitions. Every `$ref` is `#/$defs/N`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Normal {
    pub body: Value,
    pub targets: Vec<Value>,
    /// The most schemas that lead one to another without stepping into the value.
    pub chain: usize,
}

impl Normal {
    pub fn of(schema: &Value) -> Result<Self, SchemaError> {
        Self::of_all([schema])
    }

    /// For an operator's schema, which alone can have `within`.
    pub fn of_guard(schema: &Value) -> Result<Self, SchemaError> {
        Self::rewrite([schema], true)
    }

    /// Accepts what each of the schemas accepts.
    pub fn of_all<'a>(schemas: impl IntoIterator<Item = &'a Value>) -> Result<Self, SchemaError> {
        Self::rewrite(schemas, false)
    }

    fn rewrite<'a>(
        schemas: impl IntoIterator<Item = &'a Value>,
        is_guard: bool,
    ) -> Result<Self, SchemaError> {
        let (mut bodies, mut targets) = (Vec::new(), Vec::new());
        for schema in schemas {
            let mut rewriter = Rewriter::new(schema, targets.len(), is_guard)?;
            bodies.push(rewriter.schema(schema)?);
            while let Some(target) = rewriter.targets.get(targets.len() - rewriter.first_number) {
                targets.push(rewriter.schema(target)?);
            }
        }
        let body = match <[Value; 1]>::try_from(bodies) {
            Ok([only]) => only,
            Err(several) => Value::object([("allOf", Value::Array(several))]),
        };
        let mut normal = Self { body, targets, chain: 0 };
        normal.chain = bounds::longest_chain(&normal)?;
        Ok(normal)
    }

    /// Accepts what this schema refuses.
    pub fn negated(self) -> Self {
        Self { body: Value::object([("not", self.body)]), targets: self.targets, chain: self.chain + 1 }
    }

    /// What applies to the whole value.
    pub fn top(&self) -> Place<'_> {
        Place::top(self)
    }

    /// Where the `$ref` of one of its schemas leads.
    pub fn target(&self, schema: &Value) -> Option<&Value> {
        self.targets.get(schema.get("$ref")?.as_str()?.strip_prefix(TARGET)?.parse::<usize>().ok()?)
    }

    /// Every schema in it, each before those inside it.
    pub fn schemas(&self) -> impl Iterator<Item = &Value> {
        let mut pending: Vec<&Value> = self.targets.iter().chain([&self.body]).collect();
        std::iter::from_fn(move || {
            let schema = pending.pop()?;
            pending.extend(children(schema).iter().map(|child| child.schema));
            Some(schema)
        })
    }

    /// A copy in which `edit` has seen each object schema: the original, and its copy to change.
    pub fn edited(&self, edit: &mut impl FnMut(&Value, &mut Object)) -> Self {
        let targets = self.targets.iter().map(|target| edited(target, edit)).collect();
        Self { body: edited(&self.body, edit), targets, chain: self.chain }
    }

    /// As one document.
    pub fn to_value(&self) -> Value {
        let mut document = self.body.clone();
        if let Some(keywords) = document.as_object_mut().filter(|_| !self.targets.is_empty()) {
            let numbered = self.targets.iter().enumerate().map(|(n, target)| (n.to_string(), target.clone()));
            keywords.insert("$defs".into(), Value::Object(numbered.collect()));
        }
        document
    }
}

pub(super) fn edited(schema: &Value, edit: &mut impl FnMut(&Value, &mut Object)) -> Value {
    let Value::Object(keywords) = schema else { return schema.clone() };
    let mut inner = |schema: &Value| Ok::<_, std::convert::Infallible>(edited(schema, edit));
    let copy = keywords.iter().map(|(key, value)| Ok((key.clone(), map_schemas(key, value, &mut inner)?)));
    let Ok::<_, std::convert::Infallible>(mut copy) = copy.collect();
    edit(schema, &mut copy);
    Value::Object(copy)
}

/// A keyword's value with each schema in it replaced.
fn map_schemas<'a, E>(
    keyword: &str,
    value: &'a Value,
    replace: &mut dyn FnMut(&'a Value) -> Result<Value, E>,
) -> Result<Value, E> {
    match value {
        Value::Object(members) if holds_named_schemas(keyword) => {
            let members = members.iter().map(|(name, schema)| Ok((name.clone(), replace(schema)?)));
            members.collect::<Result<_, E>>().map(Value::Object)
        }
        Value::Array(items) if holds_schemas(keyword) => {
            items.iter().map(replace).collect::<Result<_, E>>().map(Value::Array)
        }
        _ if holds_schemas(keyword) => replace(value),
        _ => Ok(value.clone()),
    }
}

struct Rewriter<'a> {
    draft: Draft,
    is_guard: bool,
    references: References<'a>,
    /// The schemas referred to so far, numbered from `first_number`.
    targets: Vec<&'a Value>,
    numbers: HashMap<*const Value, usize>,
    first_number: usize,
    written: usize,
}

impl<'a> Rewriter<'a> {
    fn new(root: &'a Value, first_number: usize, is_guard: bool) -> Result<Self, SchemaError> {
        let draft = dialect::of(root)?;
        let references = References::new(root, draft);
        Ok(Self {
            draft,
            is_guard,
            references,
            targets: Vec::new(),
            numbers: HashMap::new(),
            first_number,
            written: 0,
        })
    }

    /// Malformed parts are copied, for the validator to refuse.
    fn schema(&mut self, schema: &'a Value) -> Result<Value, SchemaError> {
        let Value::Object(keywords) = schema else { return Ok(schema.clone()) };
        self.written += 1;
        if self.written > MAX_SCHEMAS {
            return Err(SchemaError::TooComplex(MAX_SCHEMAS, "subschemas"));
        }
        if let Some(keyword) =
            ["$dynamicRef", "$recursiveRef"].into_iter().find(|k| keywords.contains_key(*k))
        {
            return Err(SchemaError::Unsupported(keyword));
        }
        let overrides_siblings = self.draft <= Draft::Draft7 && keywords.contains_key("$ref");
        let mut out = Object::default();
        for (keyword, value) in keywords {
            if keyword == "$ref" {
                out.insert(keyword.clone(), self.reference(schema, value)?);
            } else if (dialect::knows(self.draft, keyword) || self.is_guard && keyword == WITHIN)
                && (!overrides_siblings || keyword == "default")
            {
                out.insert(keyword.clone(), map_schemas(keyword, value, &mut |inner| self.schema(inner))?);
            }
        }
        self.modernise(&mut out);
        if keywords.get("nullable") == Some(&Value::Bool(true)) {
            admit_null(&mut out);
        }
        Ok(Value::Object(out))
    }

    fn reference(&mut self, holder: &Value, reference: &Value) -> Result<Value, SchemaError> {
        let target = self.references.follow(holder, reference)?;
        let number = *self.numbers.entry(target).or_insert_with(|| {
            self.targets.push(target);
            self.first_number + self.targets.len() - 1
        });
        if number >= MAX_TARGETS {
            return Err(SchemaError::TooComplex(MAX_TARGETS, "definitions in use"));
        }
        Ok(format!("{TARGET}{number}").into())
    }

    fn modernise(&self, keywords: &mut Object) {
        let additional = keywords.shift_remove("additionalItems");
        if self.draft < Draft::Draft202012 && matches!(keywords.get("items"), Some(Value::Array(_))) {
            rename(keywords, "items", "prefixItems");
            keywords.extend(additional.map(|schema| ("items".to_owned(), schema)));
        }
        for (flag, bound) in [("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")] {
            if self.draft == Draft::Draft4 && keywords.shift_remove(flag) == Some(Value::Bool(true)) {
                rename(keywords, bound, flag);
            }
        }
        let Some(Value::Object(dependencies)) = keywords.shift_remove("dependencies") else { return };
        for (name, needs) in dependencies {
            let keyword = if needs.as_array().is_some() { "dependentRequired" } else { "dependentSchemas" };
            if let Value::Object(members) = keywords.entry(keyword.into()).or_insert(Value::object([])) {
                members.entry(name).or_insert(needs);
            }
        }
    }
}

/// OpenAPI's `nullable: true`, by which vendors mean that null is valid whatever else the schema says.
fn admit_null(keywords: &mut Object) {
    let judges_null = ["$ref", "const", "allOf", "anyOf", "oneOf", "not", "if"];
    if judges_null.iter().any(|keyword| keywords.contains_key(*keyword)) {
        let default = keywords.shift_remove_entry("default");
        let either = vec![Value::Object(std::mem::take(keywords)), Value::object([("type", "null".into())])];
        keywords.insert("anyOf".into(), Value::Array(either));
        return keywords.extend(default);
    }
    if let Some(only @ Value::String(_)) = keywords.get_mut("type") {
        *only = Value::Array(vec![std::mem::take(only)]);
    }
    for (keyword, null) in [("type", "null".into()), ("enum", Value::Null)] {
        if let Some(Value::Array(allowed)) = keywords.get_mut(keyword)
            && !allowed.contains(&null)
        {
            allowed.push(null);
        }
    }
}

fn rename(keywords: &mut Object, from: &str, to: &str) {
    if let Some(value) = keywords.shift_remove(from) {
        keywords.insert(to.into(), value);
    }
}
