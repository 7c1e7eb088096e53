//! Whether an operator's schema, an approval condition or a narrowing, speaks of arguments that a tool has.
//!
//! JSON Schema passes over whatever does not apply, so a misspelt or renamed argument would turn it off.

use std::collections::{BTreeSet, HashSet};

use super::{
    Contract, Terms,
    schema::{self, Formats, Normal, Place, Schema, Step, WITHIN, entries, quoted},
};
use crate::{
    json::{Value, pointer_token},
    model::text,
};

/// Only two schemas that both refer to themselves can reach this.
const MAX_PLACES: usize = 10_000;

/// The keywords that say nothing about values of other types.
const TYPED_KEYWORDS: [(&str, &[&str]); 4] = [
    ("number", &["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"]),
    ("string", &["pattern", "minLength", "maxLength", "format"]),
    ("array", &["items", "prefixItems", "contains", "minItems", "maxItems", "uniqueItems"]),
    ("object", &["properties", "required", "minProperties", "maxProperties", "propertyNames"]),
];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Guard {
    /// Calls that satisfy it need approval.
    Condition,
    /// Calls must satisfy it.
    Narrowing,
    /// The same, and they must give each argument that it limits.
    RequiringNarrowing,
}

/// How the references in a guard stand to one tool.
#[derive(Debug, Default)]
pub struct Fit {
    /// JSON Pointers to the arguments that it names and the tool declares.
    pub arguments: BTreeSet<String>,
    /// The types and values that it names and an argument can have, each after that argument's pointer.
    values: BTreeSet<String>,
    pub misfits: Vec<Misfit>,
}

#[derive(Debug)]
pub struct Misfit {
    /// As it would stand among those that a [`Fit`] confirms.
    pub reference: String,
    pub kind: MisfitKind,
    /// Follows the guard's name in a sentence.
    pub message: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum MisfitKind {
    /// The tool has no such argument, value or type.
    Absent,
    /// It has one that is spelt almost alike.
    Misspelt,
    /// The guard applies, but a call can get round it.
    Partial,
}

impl Fit {
    pub fn confirmed(&self) -> impl Iterator<Item = &String> {
        self.arguments.iter().chain(&self.values)
    }

    pub fn confirms(&self, reference: &str) -> bool {
        self.arguments.contains(reference) || self.values.contains(reference)
    }
}

impl Guard {
    /// The keywords in the schema that would have no effect, each as the rest of a sentence.
    pub fn idle_keywords(self, written: &Value) -> Vec<String> {
        let mut faults = schema::ignored_keywords(written);
        schema::visit(written, "", &mut |_, inner| {
            if self == Self::Condition && inner.get("format").is_some() {
                faults.push("has `format`, which picks no calls; use `pattern`".into());
            }
            if self == Self::Condition && inner.get("patternProperties").is_some() {
                faults.push(
                    "has `patternProperties`, which cannot be held against the arguments; use `properties`"
                        .into(),
                );
            }
            if inner.get("propertyNames").is_some_and(schema::uses_within) {
                faults.push("has `within` under `propertyNames`, but it applies only to values".into());
            }
        });
        if self == Self::Condition && written.get("additionalProperties") == Some(&Value::Bool(false)) {
            faults.push("has `additionalProperties = false`, so a call with one more argument escapes it; remove that".into());
        }
        faults
    }
}

impl Contract<'_> {
    /// Empty if either schema is unusable, which other rules report.
    pub fn fit(self, guard: Guard, written: &Value) -> Fit {
        let (Ok(rule), Ok(input)) = (Normal::of_guard(written), Normal::of(self.input_schema())) else {
            return Fit::default();
        };
        let mut walk =
            Walk { guard, rule: &rule, is_open: self.terms.open, seen: HashSet::new(), fit: Fit::default() };
        walk.place(&rule.top(), &input.top(), "");
        walk.fit
    }

    /// The arguments that `written` names, which the vendor declared in `earlier` and no longer does. This
    /// also sees a rename behind `--schema` or `--open`.
    pub fn dropped_arguments(self, earlier: Self, written: &Value) -> Vec<String> {
        let terms = Terms::default();
        let (before, now) = (Contract { terms: &terms, ..earlier }, Contract { terms: &terms, ..self });
        // A schema that is broken or blank says nothing about names.
        let is_mended = self.terms.schema.is_some()
            && !Normal::of(now.input_schema()).is_ok_and(|input| !input.top().names().is_empty());
        if is_mended {
            return Vec::new();
        }
        let [had, kept] = [before, now].map(|contract| contract.fit(Guard::Condition, written).arguments);
        had.difference(&kept).map(|path| shown(path)).collect()
    }
}

struct Walk<'a> {
    guard: Guard,
    rule: &'a Normal,
    is_open: bool,
    seen: HashSet<[Vec<*const Value>; 2]>,
    fit: Fit,
}

impl Walk<'_> {
    fn place(&mut self, rule: &Place<'_>, tool: &Place<'_>, path: &str) {
        let is_silent = |place: &Place<'_>| place.all().next().is_none();
        if is_silent(rule)
            || is_silent(tool)
            || self.seen.len() >= MAX_PLACES
            || !self.seen.insert([rule.identity(), tool.identity()])
        {
            return;
        }
        // The arguments as a whole are an object, whatever the vendor says.
        let types =
            if path.is_empty() { Some(BTreeSet::from(["object"])) } else { allowed(tool, type_names) };
        if !self.types(rule, types.as_ref(), path) {
            return;
        }
        self.values(rule, tool, path);
        for name in rule.all().flat_map(named_members).collect::<BTreeSet<_>>() {
            self.member(rule, tool, path, name);
        }
        let elements = (0..=rule.tuple_length()).map(Step::Element);
        for step in elements.chain([Step::Extra]) {
            self.place(&rule.step(step), &tool.step(step), &format!("{path}/*"));
        }
    }

    fn member(&mut self, rule: &Place<'_>, tool: &Place<'_>, parent: &str, name: &str) {
        let (path, declared) = (format!("{parent}/{}", pointer_token(name)), tool.names());
        if declared.contains(name) {
            self.default(rule, tool, &path, name);
            self.place(&rule.step(Step::Member(name)), &tool.step(Step::Member(name)), &path);
            self.fit.arguments.insert(path);
            return;
        }
        let takes_others = tool.invites_extras()
            || !tool.name_patterns().is_empty()
            || if parent.is_empty() { self.is_open } else { declared.is_empty() };
        let kind = match declared.iter().any(|other| text::is_near(name, other)) {
            true => MisfitKind::Misspelt,
            false if takes_others => return,
            false => MisfitKind::Absent,
        };
        let hint = text::did_you_mean(name, declared);
        let message = format!("names {}, which is not an argument of this tool{hint}", shown(&path));
        self.fit.misfits.push(Misfit { reference: path, kind, message });
    }

    /// False if the rule is for a type that the argument never has. `types` is `None` for any type.
    fn types(&mut self, rule: &Place<'_>, types: Option<&BTreeSet<&str>>, path: &str) -> bool {
        let limited = limited_types(rule.all());
        let named: BTreeSet<_> = rule.all().flat_map(type_names).filter(|name| *name != "null").collect();
        let has_within = rule.all().any(|schema| schema.get(WITHIN).is_some());
        let located = BTreeSet::from_iter(["array", "string"].into_iter().filter(|_| has_within));
        for meant in [&limited, &named, &located].into_iter().filter(|meant| !meant.is_empty()) {
            let reference = format!("{path}: {}", either(meant));
            if let Some(types) = types.filter(|types| types.is_disjoint(meant)) {
                let message =
                    format!("treats {} as {}, but it is {}", shown(path), either(meant), either(types));
                self.fit.misfits.push(Misfit { reference, kind: MisfitKind::Absent, message });
                return false;
            }
            self.fit.values.insert(reference);
        }
        // A value of another type satisfies every limit, and so passes.
        let limits = match self.guard {
            Guard::Condition => limited_types(rule.negated()),
            Guard::Narrowing | Guard::RequiringNarrowing => limited_types(rule.possible()),
        };
        let is_unlimited = |name: &&str| *name != "null" && !limits.contains(name);
        let has_others = types.is_none_or(|types| types.iter().any(is_unlimited));
        if has_others && !limits.is_empty() && named.is_empty() && !has_within {
            let (name, limits) = (shown(path), either(&limits));
            let message =
                format!("limits {name} only as {limits}, and it can have another type; add a `type`");
            self.fit.misfits.push(Misfit { reference: path.into(), kind: MisfitKind::Partial, message });
        }
        true
    }

    /// A narrowing may allow a value that the tool lacks, since that lets nothing through.
    fn values(&mut self, rule: &Place<'_>, tool: &Place<'_>, path: &str) {
        let named: BTreeSet<_> = match self.guard {
            Guard::Condition => rule.all().flat_map(schema::options).filter_map(Value::as_str).collect(),
            Guard::Narrowing | Guard::RequiringNarrowing => {
                rule.negated().flat_map(schema::options).filter_map(Value::as_str).collect()
            }
        };
        let options = allowed(tool, |schema| match type_names(schema).as_slice() {
            ["null"] => vec![None],
            _ => schema::options(schema).map(Value::as_str).collect(),
        });
        for value in named {
            let reference = format!("{path} = {value}");
            let Some(options) = options.as_ref().filter(|options| !options.contains(&Some(value))) else {
                self.fit.values.insert(reference);
                continue;
            };
            let options = || options.iter().flatten().copied();
            let is_near = options().any(|option| text::is_near(value, option));
            let kind = if is_near { MisfitKind::Misspelt } else { MisfitKind::Absent };
            let hint = text::did_you_mean(value, options());
            let message = format!("names {}, which {} cannot be{hint}", quoted(value), shown(path));
            self.fit.misfits.push(Misfit { reference, kind, message });
        }
    }

    /// A call that leaves an argument out gets the vendor's default, which the guard never sees.
    fn default(&mut self, rule: &Place<'_>, tool: &Place<'_>, path: &str, name: &str) {
        let requires = |schema: &Value| schema::required(schema).any(|required| required == name);
        let defaults = tool.step(Step::Member(name)).values("default");
        let Some(default) = defaults.into_iter().find(|default| **default != Value::Null) else { return };
        if tool.certain().any(requires) {
            return;
        }
        // `false` leaves the argument to its default on purpose.
        let verdict = |schema: &Value| {
            let limit = schema.get("properties")?.get(name).filter(|limit| limit.as_object().is_some())?;
            let normal = Normal { body: limit.clone(), ..self.rule.clone() };
            Some(Schema::from_normal(normal, Formats::Ignored).accepts(default.to_text().raw()))
        };
        let fix = match self.guard {
            Guard::Condition if rule.possible().any(|it| requires(it) && verdict(it) == Some(true)) => {
                "take it out of `required`"
            }
            Guard::Condition
                if !rule.negated().any(requires) && rule.negated().any(|it| verdict(it) == Some(false)) =>
            {
                "add it to `required` inside the `not`"
            }
            Guard::Narrowing
                if !rule.certain().any(requires) && rule.certain().any(|it| verdict(it) == Some(false)) =>
            {
                "add it to `required`"
            }
            _ => return,
        };
        let default = quoted(default.to_serde());
        let message = format!("misses calls that leave {} out, which makes it {default}; {fix}", shown(path));
        self.fit.misfits.push(Misfit { reference: path.into(), kind: MisfitKind::Partial, message });
    }
}

/// All that `list` allows at a place, or `None` if some alternative there sets no bound.
fn allowed<'a, T: Ord>(place: &Place<'a>, list: impl Fn(&'a Value) -> Vec<T>) -> Option<BTreeSet<T>> {
    if let Some(certain) = place.certain().map(&list).find(|listed| !listed.is_empty()) {
        return Some(certain.into_iter().collect());
    }
    let is_alternative = |schema: &&Value| {
        **schema != Value::Bool(false)
            && schema.get("$ref").is_none()
            && !schema::children(schema).iter().any(|child| child.is_in_place())
    };
    let lists: Vec<_> = place.possible().filter(is_alternative).map(list).collect();
    (!lists.is_empty() && lists.iter().all(|listed| !listed.is_empty()))
        .then(|| lists.into_iter().flatten().collect())
}

/// The types that a schema names, or else those of the values that it lists. Integers count as numbers.
fn type_names(schema: &Value) -> Vec<&str> {
    let named: Vec<_> =
        schema::types(schema).map(|name| if name == "integer" { "number" } else { name }).collect();
    let type_of = |value: &Value| match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(_) => "number",
        Value::String(_) => "string",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    };
    if named.is_empty() { schema::options(schema).map(type_of).collect() } else { named }
}

fn limited_types<'a>(schemas: impl Iterator<Item = &'a Value>) -> BTreeSet<&'a str> {
    let of_schema = |schema: &'a Value| {
        let is_used = move |keywords: &[&str]| keywords.iter().any(|keyword| schema.get(keyword).is_some());
        TYPED_KEYWORDS.into_iter().filter(move |(_, keywords)| is_used(keywords)).map(|(name, _)| name)
    };
    schemas.flat_map(of_schema).collect()
}

fn named_members(schema: &Value) -> impl Iterator<Item = &str> {
    let dependent =
        entries(schema, "dependentRequired").flat_map(|(name, others)| others.strings().chain([name]));
    schema::declared(schema).chain(dependent).chain(entries(schema, "dependentSchemas").map(|(name, _)| name))
}

fn either(types: &BTreeSet<&str>) -> String {
    let with_article =
        |name: &&str| format!("{} {name}", if name.starts_with(['a', 'o']) { "an" } else { "a" });
    types.iter().map(with_article).collect::<Vec<_>>().join(" or ")
}

/// An argument as people write it: `amount`, or `lines/*/amount`.
fn shown(path: &str) -> String {
    path.strip_prefix('/').map_or_else(|| "the call".into(), quoted)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::contract::testing::{taking, tool};

    fn misfits(guard: Guard, schema: serde_json::Value) -> String {
        let line = json!({"type": "object", "properties": {"sum": {"type": "number"}, "rest": {"$ref": "#/$defs/line"}}});
        let properties = json!({
            "amount": {"type": "integer"},
            "unit": {"anyOf": [{"enum": ["EUR", "USD"]}, {"type": "null"}]},
            "to": {"type": ["string", "array"]},
            "dry": {"type": "boolean", "default": false},
            "lines": {"type": "array", "items": {"$ref": "#/$defs/line"}},
            "labels": {"type": "object"},
        });
        let pay = tool(json!({"type": "object", "properties": properties, "$defs": {"line": line}}));
        let misfits = pay.contract().fit(guard, &schema.into()).misfits;
        misfits.into_iter().map(|misfit| misfit.message).collect::<Vec<_>>().join("\n")
    }

    fn on(name: &str, limit: serde_json::Value) -> serde_json::Value {
        json!({"properties": {name: limit}})
    }

    #[test]
    fn a_name_is_checked_wherever_it_stands() {
        let slip = json!({"required": ["ammount"]});
        let cases = [
            (json!({"not": {"anyOf": [slip]}}), "did you mean `amount`"),
            (json!({"if": slip, "then": true}), "`ammount`"),
            (json!({"$ref": "#/$defs/a", "$defs": {"a": slip}}), "`ammount`"),
            (json!({"dependentRequired": {"amount": ["unti"]}}), "`unti`"),
            (on("lines", json!({"contains": on("rest", on("total", json!({})))})), "`lines/*/rest/total`"),
            (on("unit", json!({"const": "usd"})), "`unit` cannot be; did you mean `USD`"),
            (on("lines", json!({"pattern": "x"})), "as a string, but it is an array"),
            (on("dry", json!({"const": "true"})), "but it is a boolean"),
            (json!({"minimum": 5}), "treats the call as a number"),
        ];
        for (schema, expected) in cases {
            let found = misfits(Guard::Condition, schema);
            assert!(found.contains(expected), "{found}");
        }
    }

    #[test]
    fn what_the_tool_has_or_leaves_free_fits() {
        let recursive = json!({"properties": {"sum": {"type": "integer"}, "rest": {"$ref": "#/$defs/a"}}});
        let limits = json!({
            "amount": {"maximum": 5},
            "unit": {"enum": ["EUR"]},
            "labels": {"required": ["any"]},
            "lines": {"items": {"$ref": "#/$defs/a"}},
        });
        for guard in [Guard::Condition, Guard::Narrowing] {
            assert_eq!(misfits(guard, json!({"properties": limits, "$defs": {"a": recursive}})), "");
        }
    }

    #[test]
    fn an_open_tool_still_shows_a_misspelling() {
        let open = taking(json!({"amount": {}})).terms(json!({"open": true}));
        let count = |name: &str| {
            open.contract().fit(Guard::Condition, &json!({"required": [name]}).into()).misfits.len()
        };
        assert_eq!(["ammount", "Amount", "abroad"].map(count), [1, 1, 0]);
    }

    #[test]
    fn another_type_or_a_default_is_no_way_round() {
        let ours = on("to", json!({"pattern": "@example.com$"}));
        assert!(misfits(Guard::Narrowing, ours.clone()).contains("only as a string"));
        assert!(misfits(Guard::Condition, json!({"not": ours})).contains("add a `type`"));
        assert_eq!(misfits(Guard::Condition, ours), "");
        assert_eq!(misfits(Guard::Narrowing, on("to", json!({"type": "string", "pattern": "x"}))), "");

        assert!(
            misfits(Guard::Narrowing, on("dry", json!({"const": true}))).contains("add it to `required`")
        );
        let real = json!({"required": ["dry"], "properties": {"dry": {"const": false}}});
        assert!(misfits(Guard::Condition, real).contains("take it out of `required`"));
        let unless_dry = json!({"not": on("dry", json!({"const": true}))});
        assert!(misfits(Guard::Condition, unless_dry).contains("inside the `not`"));
    }

    #[test]
    fn a_keyword_without_effect_is_found() {
        let idle = |schema: serde_json::Value| Guard::Condition.idle_keywords(&schema.into()).join("\n");
        assert!(idle(on("amount", json!({"maximun": 5}))).contains("did you mean `maximum`"));
        assert!(idle(on("to", json!({"format": "email"}))).contains("`format`"));
        assert!(idle(json!({"patternProperties": {"^ammount$": {}}})).contains("`patternProperties`"));
        assert!(idle(json!({"additionalProperties": false})).contains("escapes it"));
        assert_eq!(idle(json!({"title": "Large", "x-note": 1, "properties": {"maximun": {}}})), "");
    }
}
