//! Values that a schema probably accepts: the plainest one, then one departure from it at a time.

use std::ops::ControlFlow::{self, Continue};

use indexmap::IndexSet;

use super::{differences::Side, patterns::Patterns, scalars};
use crate::{
    contract::schema::{Normal, Place, Step, entries, items, options, required, types},
    json::{Object, Value},
};

const MAX_WORK: usize = 4_000;
const MAX_SHAPES: usize = 64;
const MAX_DEPTH: usize = 16;
/// Without a suspected place to head for, a recursive schema would use up the work on its first branch.
const MAX_BLIND_DEPTH: usize = 4;
const MAX_ITEMS: usize = 10_001;
const MAX_FILL: usize = 1 << 18;
const ALL_TYPES: [&str; 6] = ["string", "number", "boolean", "object", "array", "null"];

type Emit<'e> = dyn FnMut(Value) -> ControlFlow<()> + 'e;

/// Schemas that all apply, with one branch of each union chosen.
pub struct Shape<'a>(Vec<&'a Value>);

pub struct Sampler<'a> {
    schema: &'a Normal,
    /// The paths worth departing along; all of them if `None`.
    focus: Option<&'a [&'a str]>,
    patterns: &'a mut Patterns,
    work: usize,
}

/// Where a value is to stand, and what the rival schema says there. Departures aim at its limits.
struct Site<'r> {
    rival: Place<'r>,
    path: String,
    depth: usize,
}

impl<'a> Sampler<'a> {
    pub fn new(schema: &'a Normal, focus: Option<&'a [&'a str]>, patterns: &'a mut Patterns) -> Self {
        Self { schema, focus, patterns, work: 0 }
    }

    /// Returns whether `emit` ended the search.
    pub fn sample(&mut self, rival: &Place<'_>, emit: &mut Emit<'_>) -> bool {
        let site = Site { rival: rival.clone(), path: Side::Input.path().into(), depth: 0 };
        self.each(vec![&self.schema.body], &site, emit).is_break()
    }

    fn each(&mut self, schemas: Vec<&'a Value>, site: &Site<'_>, emit: &mut Emit<'_>) -> ControlFlow<()> {
        for shape in self.shapes(schemas) {
            if let Some(listed) = shape.options() {
                listed.into_iter().take_while(|_| self.spend()).try_for_each(|one| emit(one.clone()))?;
                continue;
            }
            for kind in shape.types() {
                match kind {
                    _ if !self.spend() => return Continue(()),
                    "object" => self.objects(&shape, site, emit)?,
                    "array" => self.arrays(&shape, site, emit)?,
                    _ => {
                        let values = scalars::of(kind, &shape, Some(&site.rival), self.patterns);
                        self.work += values.len();
                        values.into_iter().try_for_each(&mut *emit)?;
                    }
                }
            }
        }
        Continue(())
    }

    fn objects(&mut self, shape: &Shape<'a>, site: &Site<'_>, emit: &mut Emit<'_>) -> ControlFlow<()> {
        let Some(base) = self.plain_object(shape, IndexSet::new(), site.depth) else { return Continue(()) };
        emit(Value::Object(base))?;
        let declared = shape.names();
        let takes_extras = site.depth == 0
            || declared.is_empty()
            || shape.part(Step::Extra).iter().any(|rule| **rule != false.into());
        let patterned: Vec<String> = shape
            .0
            .iter()
            .flat_map(|schema| entries(schema, "patternProperties"))
            .filter_map(|(pattern, _)| self.patterns.example(&[pattern], None, 1))
            .collect();
        let mut names: IndexSet<&str> =
            declared.iter().copied().chain(patterned.iter().map(String::as_str)).collect();
        if takes_extras {
            names.extend(site.rival.names().into_iter().chain(["extra"]));
        }
        for &name in &names {
            let Some(base) = self.plain_object(shape, IndexSet::from([name]), site.depth) else { continue };
            emit(Value::Object(base.clone()))?;
            let step = Step::Member(name);
            let is_named = declared.contains(name) || site.rival.names().contains(name);
            if let Some(inner) = self.enter(site, if is_named { step } else { Step::Extra }) {
                self.each(self.member(shape, name), &inner, &mut |value| {
                    let mut members = base.clone();
                    members.insert(name.to_owned(), value);
                    emit(Value::Object(members))
                })?;
            }
        }
        self.plain_object(shape, names, site.depth).map_or(Continue(()), |all| emit(Value::Object(all)))
    }

    fn arrays(&mut self, shape: &Shape<'a>, site: &Site<'_>, emit: &mut Emit<'_>) -> ControlFlow<()> {
        let least = shape.floor("minItems");
        let beyond =
            site.rival.values("maxItems").into_iter().filter_map(scalars::count).map(|most| most + 1);
        for length in
            IndexSet::<usize>::from_iter([least, least.max(1), least.max(2)].into_iter().chain(beyond))
        {
            self.plain_array(shape, length, site.depth)
                .map_or(Continue(()), |all| emit(Value::Array(all)))?;
        }
        let tuple = shape.0.iter().map(|schema| items(schema, "prefixItems").len()).max().unwrap_or(0);
        for at in 0..=tuple.max(site.rival.tuple_length()) {
            let Some(inner) = self.enter(site, Step::Element(at)) else { continue };
            let Some(base) = self.plain_array(shape, least.max(at + 1), site.depth) else { continue };
            self.each(shape.part(Step::Element(at)), &inner, &mut |value| {
                let mut elements = base.clone();
                elements[at] = value;
                emit(Value::Array(elements))
            })?;
        }
        Continue(())
    }

    fn enter<'r>(&self, site: &Site<'r>, step: Step<'_>) -> Option<Site<'r>> {
        let (path, rival) = (step.pointer(&site.path), site.rival.step(step));
        let is_worthwhile = match self.focus {
            Some(paths) => paths.iter().any(|suspect| suspect.starts_with(&path)),
            None => site.depth < MAX_BLIND_DEPTH,
        };
        (is_worthwhile && rival.all().next().is_some()).then_some(Site { rival, path, depth: site.depth + 1 })
    }

    /// The `nth` plainest value; they differ where that is easy, for `uniqueItems`.
    fn plain(&mut self, schemas: Vec<&'a Value>, nth: usize, depth: usize) -> Option<Value> {
        if depth > MAX_DEPTH || !self.spend() {
            return None;
        }
        self.shapes(schemas).into_iter().find_map(|shape| {
            if let Some(listed) = shape.options() {
                return listed.get(nth % listed.len().max(1)).copied().cloned();
            }
            shape.types().into_iter().find_map(|kind| match kind {
                "object" => self.plain_object(&shape, IndexSet::new(), depth).map(Value::Object),
                "array" => self.plain_array(&shape, shape.floor("minItems"), depth).map(Value::Array),
                _ => {
                    let values = scalars::of(kind, &shape, None, self.patterns);
                    values.get(nth % values.len().max(1)).cloned()
                }
            })
        })
    }

    /// Holds the required members, those in `also`, and whatever these need in turn.
    fn plain_object(&mut self, shape: &Shape<'a>, also: IndexSet<&str>, depth: usize) -> Option<Object> {
        let mut names: IndexSet<&str> =
            shape.0.iter().flat_map(|schema| required(schema)).chain(also).collect();
        let mut spare = shape.names().into_iter().chain(["a", "b", "c"]);
        while names.len() < shape.floor("minProperties") {
            names.insert(spare.next()?);
        }
        for (name, needs) in shape.0.iter().flat_map(|schema| entries(schema, "dependentRequired")) {
            if names.contains(name) {
                names.extend(needs.as_array().into_iter().flatten().filter_map(Value::as_str));
            }
        }
        let member =
            |name: &str| Some((name.to_owned(), self.plain(self.member(shape, name), 0, depth + 1)?));
        names.into_iter().map(member).collect()
    }

    fn plain_array(&mut self, shape: &Shape<'a>, length: usize, depth: usize) -> Option<Vec<Value>> {
        const DISTINCT: usize = 8;
        let is_unique = shape.values("uniqueItems").any(|flag| *flag == true.into());
        let mut elements = Vec::new();
        for at in 0..length.min(DISTINCT) {
            let mut schemas = shape.part(Step::Element(at));
            schemas.extend(shape.values("contains").filter(|_| at == 0));
            elements.push(self.plain(schemas, if is_unique { at } else { 0 }, depth + 1)?);
        }
        if let Some(last) = elements.last().filter(|_| length > DISTINCT).cloned() {
            let size = length.saturating_mul(last.canonical().len());
            self.work += size.min(MAX_FILL) / 256;
            (length <= MAX_ITEMS && size <= MAX_FILL).then(|| elements.resize(length, last))?;
        }
        Some(elements)
    }

    /// A member that no `properties` names is taken to match the first name pattern, if there is one.
    fn member(&self, shape: &Shape<'a>, name: &str) -> Vec<&'a Value> {
        let mut schemas = shape.part(Step::Member(name));
        if schemas.is_empty() {
            schemas.extend(
                shape.0.iter().find_map(|schema| Some(entries(schema, "patternProperties").next()?.1)),
            );
        }
        schemas
    }

    fn shapes(&mut self, mut schemas: Vec<&'a Value>) -> Vec<Shape<'a>> {
        schemas.reverse();
        let mut shapes = Vec::new();
        // What is chosen so far, the schemas still to take in, and the unions still to choose from.
        let mut forks = vec![(Vec::new(), schemas, Vec::<Vec<Vec<&Value>>>::new())];
        while let Some((mut chosen, mut pending, mut unions)) = forks.pop() {
            while let Some(schema) = pending.pop() {
                chosen.push(schema);
                pending.extend(items(schema, "allOf").iter().rev().chain(self.schema.target(schema)));
                unions.extend(alternatives(schema));
            }
            if shapes.len() == MAX_SHAPES || !self.spend() {
                break;
            } else if chosen.contains(&&Value::Bool(false)) {
                continue;
            }
            match unions.pop() {
                Some(branches) => {
                    let branches = branches.into_iter().take(MAX_SHAPES).rev();
                    forks.extend(branches.map(|branch| (chosen.clone(), branch, unions.clone())));
                }
                None => shapes.push(Shape(chosen)),
            }
        }
        shapes
    }

    fn spend(&mut self) -> bool {
        self.work += 1;
        self.work <= MAX_WORK
    }
}

/// The schema's unions and its condition, each as a list of ways to satisfy it.
fn alternatives(schema: &Value) -> impl Iterator<Item = Vec<Vec<&Value>>> {
    let union = |keyword| items(schema, keyword).iter().map(|branch| vec![branch]).collect();
    let present = |keywords: &[&str]| keywords.iter().filter_map(|keyword| schema.get(keyword)).collect();
    let condition = schema.get("if").map(|_| vec![present(&["if", "then"]), present(&["else"])]);
    [union("anyOf"), union("oneOf"), condition.unwrap_or_default()]
        .into_iter()
        .filter(|all: &Vec<_>| !all.is_empty())
}

impl<'a> Shape<'a> {
    pub fn values(&self, keyword: &str) -> impl Iterator<Item = &'a Value> {
        self.0.iter().filter_map(move |schema| schema.get(keyword))
    }

    pub fn floor(&self, keyword: &str) -> usize {
        self.values(keyword).filter_map(scalars::count).max().unwrap_or(0)
    }

    fn names(&self) -> IndexSet<&'a str> {
        let each = self
            .0
            .iter()
            .flat_map(|schema| entries(schema, "properties").map(|(name, _)| name).chain(required(schema)));
        each.collect()
    }

    fn part(&self, step: Step<'_>) -> Vec<&'a Value> {
        self.0.iter().filter_map(|schema| step.surely_from(schema)).collect()
    }

    /// The values that every `enum` and `const` allows, if there is any such keyword.
    fn options(&self) -> Option<Vec<&'a Value>> {
        let mut lists = self.0.iter().filter(|schema| schema.get("enum").or(schema.get("const")).is_some());
        let mut common: Vec<&Value> = options(lists.next()?).collect();
        for schema in lists {
            common.retain(|value| options(schema).any(|other| other == *value));
        }
        Some(common)
    }

    fn types(&self) -> Vec<&'a str> {
        let mut common = ALL_TYPES.to_vec();
        for schema in self.0.iter().filter(|schema| schema.get("type").is_some()) {
            let has = |name: &str| types(schema).any(|own| own == name);
            let meet = |&kind: &&'a str| match kind {
                "number" | "integer" if has("number") => Some(kind),
                "number" => has("integer").then_some("integer"),
                _ => has(kind).then_some(kind),
            };
            common = common.iter().filter_map(meet).collect();
        }
        common
    }
}
