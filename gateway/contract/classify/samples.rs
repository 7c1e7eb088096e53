//! Values that a schema probably accepts: the plainest one, then one departure from it at a time.

use std::ops::ControlFlow::{self, Continue};

use indexmap::IndexSet;

use super::{differences::Side, patterns::Patterns, scalars, shape::Shape};
use crate::{
    contract::schema::{Normal, Place, Step, entries, items, required},
    json::{Object, Value},
};

const MAX_WORK: usize = 4_000;
const MAX_DEPTH: usize = 16;
/// Without a suspected place to head for, a recursive schema would use up the work on its first branch.
const MAX_BLIND_DEPTH: usize = 4;
const MAX_ITEMS: usize = 10_001;
const MAX_FILL: usize = 1 << 18;

type Emit<'e> = dyn FnMut(Value) -> ControlFlow<()> + 'e;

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
        let declared: IndexSet<&str> = shape.declared().collect();
        let takes_extras = site.depth == 0
            || declared.is_empty()
            || shape.part(Step::Extra).iter().any(|rule| **rule != false.into());
        let patterned: Vec<String> = shape
            .schemas()
            .flat_map(|schema| entries(schema, "patternProperties"))
            .filter_map(|(pattern, _)| self.patterns.example(&[pattern], None, 1))
            .collect();
        let mut names: IndexSet<&str> =
            declared.iter().copied().chain(patterned.iter().map(String::as_str)).collect();
        if takes_extras {
            names.extend(site.rival.names().into_iter().chain(["extra"]));
        }
        let rivals = site.rival.names();
        for &name in &names {
            let step = if declared.contains(name) || rivals.contains(name) {
                Step::Member(name)
            } else {
                Step::Extra
            };
            let inner = self.enter(site, step);
            if (inner.is_none() && self.focus.is_some() && rivals.contains(name)) || !self.spend() {
                continue;
            }
            let Some(base) = self.plain_object(shape, IndexSet::from([name]), site.depth) else { continue };
            emit(Value::Object(base.clone()))?;
            if let Some(inner) = inner {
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
        let tuple = shape.schemas().map(|schema| items(schema, "prefixItems").len()).max().unwrap_or(0);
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
        let mut names: IndexSet<&str> = shape.schemas().flat_map(required).chain(also).collect();
        let mut spare = shape.declared().chain(["a", "b", "c"]);
        while names.len() < shape.floor("minProperties") {
            names.insert(spare.next()?);
        }
        for (name, needs) in shape.schemas().flat_map(|schema| entries(schema, "dependentRequired")) {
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
                shape.schemas().find_map(|schema| Some(entries(schema, "patternProperties").next()?.1)),
            );
        }
        schemas
    }

    fn shapes(&mut self, schemas: Vec<&'a Value>) -> Vec<Shape<'a>> {
        let normal = self.schema;
        Shape::all(normal, schemas, || self.spend())
    }

    fn spend(&mut self) -> bool {
        self.work += 1;
        self.work <= MAX_WORK
    }
}
