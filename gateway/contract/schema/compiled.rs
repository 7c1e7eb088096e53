//! A schema that values can be checked against, in place.

use std::{
    collections::{BTreeSet, HashMap},
    sync::{Arc, LazyLock, OnceLock, Weak},
};

use jsonschema::{Draft, PatternCache, PatternOptions, ValidationError, Validator};
use parking_lot::Mutex;

use super::{
    Mismatch, Normal, Problem, SchemaError, bounds, dialect, entries,
    instance::InPlace,
    is_exact, mismatch, numbers,
    pattern::{Matcher, needs_backtracking, respell},
    quoted,
    within::{self, WITHIN, Within},
};
use crate::{
    json::{Object, Raw, Tape, Text, Value},
    model::Digest,
};

/// How many schemas the validator may be inside at once on the caller's own stack.
const MAX_NESTING_IN_PLACE: usize = 64;
const MAX_BACKTRACKS: usize = 20_000;
/// Each string may use up the backtrack limit, so their number is bounded too.
const MAX_VALUES_WITH_BACKTRACKING: usize = 10_000;
const MAX_VALUES_TO_EXPLAIN: usize = 100_000;
const MAX_SHARED_PATTERNS: usize = 128;

/// The validator is built on first use, so a catalog of tools that nobody calls costs little.
#[derive(Debug)]
pub struct Schema {
    /// Empty from [`Self::packed`] until a value has to be explained or repaired.
    normal: OnceLock<Normal>,
    /// The body, then the targets.
    packed: Option<Text>,
    chain: usize,
    formats: Formats,
    engine: OnceLock<Result<Engine, SchemaError>>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Formats {
    /// Vendors label values that they accept with formats that those values break.
    Ignored,
    Asserted,
}

#[derive(Debug)]
struct Engine {
    validator: Validator<InPlace>,
    matcher: Matcher,
    backtracks: bool,
    has_long_number: bool,
    has_within: bool,
}

impl Schema {
    pub fn new(written: &Value, formats: Formats) -> Result<Self, SchemaError> {
        Normal::of(written).map(|normal| Self::from_normal(normal, formats))
    }

    pub fn from_normal(normal: Normal, formats: Formats) -> Self {
        Self { chain: normal.chain, normal: normal.into(), packed: None, formats, engine: OnceLock::new() }
    }

    /// Like [`Self::new`], but finds every fault now.
    pub fn verified(written: &Value, formats: Formats) -> Result<Self, SchemaError> {
        Self::verified_as(written, formats, Normal::of)
    }

    /// The same, for an operator's schema.
    pub fn verified_guard(written: &Value, formats: Formats) -> Result<Self, SchemaError> {
        Self::verified_as(written, formats, |written| {
            let normal = Normal::of_guard(written)?;
            for bases in normal.schemas().filter_map(|schema| schema.get(WITHIN)) {
                Within::read(bases).map_err(SchemaError::Invalid)?;
            }
            Ok(normal)
        })
    }

    fn verified_as(
        written: &Value,
        formats: Formats,
        normalize: fn(&Value) -> Result<Normal, SchemaError>,
    ) -> Result<Self, SchemaError> {
        bounds::with_room_for(written, || dialect::check(written)).transpose()?;
        let schema = Self::from_normal(normalize(written)?, formats);
        schema.check_engine()?;
        Ok(schema)
    }

    /// Fails if no validator can be built, so that every value would be refused.
    pub fn check_engine(&self) -> Result<(), SchemaError> {
        // Compiling is dear, and finds nothing in what the meta-schema has fully covered.
        if self.formats == Formats::Asserted
            || !self.normal().targets.is_empty()
            || self.patterns().next().is_some()
        {
            self.engine()?;
        }
        Ok(())
    }

    /// For a schema that is kept. It builds the validator and puts the tree away, which is as large and which
    /// valid values do not need. Schemas that differ only in their wording become one.
    pub fn packed(&self) -> Arc<Self> {
        static KEPT: LazyLock<Mutex<HashMap<Digest, Weak<Schema>>>> = LazyLock::new(Mutex::default);
        let Normal { body, targets, chain } = self.normal();
        let all = Value::Array([body].into_iter().chain(targets).cloned().collect()).to_text();
        let digest = Digest::of_parts([&all.bytes()[..], &[self.formats as u8]]);
        if let Some(same) = KEPT.lock().get(&digest).and_then(Weak::upgrade) {
            return same;
        }
        // Copied, as a writer leaves room to spare.
        let (packed, engine) = (Some(all.raw().to_text()), self.compile().into());
        let schema =
            Arc::new(Self { normal: OnceLock::new(), packed, chain: *chain, formats: self.formats, engine });
        let mut kept = KEPT.lock();
        if kept.len() == kept.capacity() {
            kept.retain(|_, schema| schema.strong_count() > 0);
        }
        kept.insert(digest, Arc::downgrade(&schema));
        schema
    }

    pub fn normal(&self) -> &Normal {
        self.normal.get_or_init(|| {
            let all = self.packed.iter().flat_map(|text| text.raw().elements());
            // They were written from trees, so they read as trees.
            let mut all = all.map(|schema| Value::from_raw(schema).unwrap_or(Value::Bool(false)));
            Normal {
                body: all.next().unwrap_or(Value::Bool(false)),
                targets: all.collect(),
                chain: self.chain,
            }
        })
    }

    /// True only if the value is certain to be valid.
    pub fn accepts(&self, value: Raw<'_>) -> bool {
        self.judge(value, true) == Ok(true)
    }

    /// For values that are only passed on, where a number beyond the validator's precision does no harm.
    pub fn accepts_rounded(&self, value: Raw<'_>) -> bool {
        self.judge(value, false) == Ok(true)
    }

    /// Why the value is not accepted; empty if it is.
    pub fn mismatches(&self, value: Raw<'_>) -> Vec<Mismatch> {
        let verdict = self.judge(value, true);
        if verdict == Ok(true) {
            return Vec::new();
        }
        let is_unreadable = verdict.as_ref().is_err_and(|why| why.path.is_empty());
        let mut found = if is_unreadable { None } else { self.list(value) }.unwrap_or_default();
        found.extend(verdict.err());
        if found.is_empty() {
            found.push(Mismatch::whole("does not match the schema, and is too large or odd to say where"));
        }
        found
    }

    fn list(&self, value: Raw<'_>) -> Option<Vec<Mismatch>> {
        let (engine, tape) = (self.engine().ok()?, Tape::of(value)?);
        if tape.values > MAX_VALUES_TO_EXPLAIN || !bounds::can_explain(self.normal(), value) {
            return None;
        }
        let errors = || engine.validator.iter_errors(tape.root());
        let written: HashMap<_, _> =
            self.patterns().map(|pattern| (respell(pattern, engine.matcher), pattern)).collect();
        self.with_room(&tape, || errors().flat_map(|error| mismatch::describe(&error, &written)).collect())
    }

    /// `Err` says why there is no verdict.
    fn judge(&self, value: Raw<'_>, exactly: bool) -> Result<bool, Mismatch> {
        let unchecked = || Mismatch::whole("cannot be checked against the schema");
        let engine = self.engine().map_err(|_| unchecked())?;
        let tape = Tape::of(value).ok_or_else(|| {
            Mismatch::whole("holds a number out of range, half of a surrogate pair, or too deep a nesting")
        })?;
        if engine.backtracks && tape.values > MAX_VALUES_WITH_BACKTRACKING {
            return Err(Mismatch::whole(format!("must hold at most {MAX_VALUES_WITH_BACKTRACKING} values")));
        }
        let may_round = exactly && (tape.has_long_number || engine.has_long_number);
        if may_round && let Some(path) = numbers::first_undecidable(&self.normal().top(), value) {
            let problem = Problem::Other("has too many digits to be compared exactly with its limits".into());
            return Err(Mismatch { path, problem });
        }
        if engine.has_within
            && let Some(unresolved) = within::first_unresolved(&self.normal().top(), value)
        {
            return Err(unresolved);
        }
        self.with_room(&tape, || engine.validator.is_valid(tape.root())).ok_or_else(unchecked)
    }

    fn with_room<T: Send>(&self, tape: &Tape<'_>, work: impl FnOnce() -> T + Send) -> Option<T> {
        let nesting = (tape.depth + 1) * self.chain;
        if nesting <= MAX_NESTING_IN_PLACE { Some(work()) } else { bounds::on_large_stack(work) }
    }

    fn patterns(&self) -> impl Iterator<Item = &str> {
        self.normal().schemas().flat_map(|schema| {
            let keys = entries(schema, "patternProperties").map(|(pattern, _)| pattern);
            keys.chain(schema.get("pattern").and_then(Value::as_str))
        })
    }

    fn engine(&self) -> Result<&Engine, SchemaError> {
        self.engine.get_or_init(|| self.compile()).as_ref().map_err(Clone::clone)
    }

    fn compile(&self) -> Result<Engine, SchemaError> {
        let failed = || Err(SchemaError::Invalid("it does not compile".into()));
        bounds::with_room_for(&self.normal().body, || self.build()).unwrap_or_else(failed)
    }

    fn build(&self) -> Result<Engine, SchemaError> {
        let backtracks = self.patterns().any(needs_backtracking);
        // The backtracker would count its steps for a word boundary, and so refuse long strings.
        let has_boundary = self.patterns().any(|pattern| pattern.contains(r"\b") || pattern.contains(r"\B"));
        let matcher = if has_boundary && !backtracks { Matcher::Automaton } else { Matcher::Backtracker };
        let document = match self.patterns().next() {
            Some(_) => self.normal().edited(&mut |_, keywords| respell_all(keywords, matcher)).to_value(),
            None => self.normal().to_value(),
        };
        let options = jsonschema::options_for::<InPlace>()
            .offline()
            .with_keyword(WITHIN, |_, bases, _| {
                Ok(Box::new(Within::read(&bases.clone().into()).map_err(ValidationError::custom)?))
            })
            .with_draft(Draft::Draft202012)
            .should_validate_formats(self.formats == Formats::Asserted)
            .should_ignore_unknown_formats(self.formats == Formats::Ignored);
        let options = match matcher {
            Matcher::Automaton => options.with_pattern_options(PatternOptions::regex()),
            Matcher::Backtracker => options
                .with_pattern_options(PatternOptions::fancy_regex().backtrack_limit(MAX_BACKTRACKS))
                .with_pattern_cache(shared_patterns(self.patterns())),
        };
        let validator = options
            .build(&document.to_serde())
            .map_err(|error| SchemaError::Invalid(format!("it does not compile: {}", quoted(error))))?;
        let has_long_number = !is_exact(&document);
        let has_within = self.normal().schemas().any(|schema| schema.get(WITHIN).is_some());
        Ok(Engine { validator, matcher, backtracks, has_long_number, has_within })
    }
}

/// Vendors use a few patterns across many tools, and a compiled one is larger than the rest of a validator.
fn shared_patterns<'a>(wanted: impl Iterator<Item = &'a str>) -> PatternCache {
    static SHARED: LazyLock<Mutex<(PatternCache, BTreeSet<String>)>> = LazyLock::new(Mutex::default);
    let wanted = Vec::from_iter(wanted.map(str::to_owned));
    let mut shared = SHARED.lock();
    shared.1.extend(wanted);
    // It never forgets, so a full one is left to the builds that have it.
    if shared.1.len() > MAX_SHARED_PATTERNS { std::mem::take(&mut *shared).0 } else { shared.0.clone() }
}

fn respell_all(keywords: &mut Object, matcher: Matcher) {
    if let Some(Value::String(pattern)) = keywords.get_mut("pattern") {
        *pattern = respell(pattern, matcher);
    }
    if let Some(Value::Object(members)) = keywords.get_mut("patternProperties") {
        for (position, (pattern, schema)) in std::mem::take(members).into_iter().enumerate() {
            let mut pattern = respell(&pattern, matcher);
            // Two spellings of one pattern must both apply, so the second gets an ending that matches anywhere.
            while members.contains_key(&pattern) {
                pattern += &format!("(?:x{position})?");
            }
            members.insert(pattern, schema);
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_schemas_that_judge_alike_are_shared() {
        let packed =
            |schema: serde_json::Value, formats| Schema::new(&schema.into(), formats).unwrap().packed();
        let one = packed(json!({"format": "date", "description": "One"}), Formats::Ignored);
        assert!(Arc::ptr_eq(&one, &packed(json!({"format": "date", "title": "Other"}), Formats::Ignored)));

        let word = Raw::parse(br#""word""#).unwrap();
        assert!(one.accepts(word));
        assert!(!packed(json!({"format": "date"}), Formats::Asserted).accepts(word));
        assert!(!packed(json!({"format": "date", "maxLength": 1}), Formats::Ignored).accepts(word));
    }
}
