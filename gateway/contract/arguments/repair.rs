//! Lossless, unambiguous fixes for the slips that models make. Only a value that is invalid as sent is touched.

use crate::{
    contract::schema::{Mismatch, Place, Problem, Schema, Step, required},
    json::{Text, Value, pointer_key},
};

/// JSON in a string may itself hold a number in a string, so one round is not always enough.
const MAX_ROUNDS: usize = 4;

pub struct Repair<'a> {
    schema: &'a Schema,
    /// Some clients send `""` for what is unset. In a write it may mean "clear this", so there it is refused.
    drops_empty_strings: bool,
    rounds: usize,
    /// Where a default was filled in.
    defaulted: Vec<String>,
}

impl<'a> Repair<'a> {
    pub fn new(schema: &'a Schema, drops_empty_strings: bool) -> Self {
        Self { schema, drops_empty_strings, rounds: 0, defaulted: Vec::new() }
    }

    /// The arguments with every fix that applies, or `None` if none does.
    pub fn apply(&mut self, arguments: &Text, mismatches: &[Mismatch]) -> Option<Text> {
        let drops_empty_strings = self.drops_empty_strings;
        let is_fixable = |found: &&Mismatch| {
            !found.path.is_empty() && (drops_empty_strings || !matches!(found.problem, Problem::Other(_)))
        };
        let mut fixable = mismatches.iter().filter(is_fixable).peekable();
        if fixable.peek().is_none() || self.rounds == MAX_ROUNDS {
            return None;
        }
        self.rounds += 1;
        let mut tree = Value::from_raw(arguments.raw()).ok()?;
        let fixed = fixable.filter_map(|mismatch| self.fix(&mut tree, mismatch)).count();
        // Unquoting adds depth, so the scan runs again.
        (fixed > 0).then(|| Text::parse(tree.to_text().bytes().clone(), crate::json::DEFAULT_DEPTH).ok())?
    }

    /// A default that turned out to be invalid is reported as what the caller did: leave the argument out.
    pub fn as_sent(&self, mismatch: Mismatch) -> Mismatch {
        match self.default_around(&mismatch) {
            Some(path) => Mismatch { path: path.clone(), problem: Problem::Missing },
            None => mismatch,
        }
    }

    fn default_around(&self, mismatch: &Mismatch) -> Option<&String> {
        let mut enclosing = mismatch.path.match_indices('/').map(|(at, _)| &mismatch.path[..at]);
        let find = |path: &str| self.defaulted.binary_search_by(|known| known.as_str().cmp(path)).ok();
        self.defaulted.get(enclosing.find_map(find).or_else(|| find(&mismatch.path))?)
    }

    fn fix(&mut self, tree: &mut Value, mismatch: &Mismatch) -> Option<()> {
        if self.default_around(mismatch).is_some() {
            return None;
        }
        let (parent, token) = mismatch.path.rsplit_once('/')?;
        let name = pointer_key(token);
        match (tree.pointer(&mismatch.path), &mismatch.problem) {
            (None, Problem::Missing) => {
                let defaults = self.place(tree, parent)?.step(Step::Member(&name)).values("default");
                let [default] = defaults[..] else { return None };
                tree.pointer_mut(parent)?.as_object_mut()?.insert(name, default.clone());
                let at = self.defaulted.binary_search(&mismatch.path).err()?;
                self.defaulted.insert(at, mismatch.path.clone());
            }
            (Some(Value::Null), Problem::Expected { .. } | Problem::Forms(_)) => {
                self.leave_out(tree, parent, &name)?;
            }
            (Some(Value::String(text)), _) if text.is_empty() && self.drops_empty_strings => {
                self.leave_out(tree, parent, &name)?;
            }
            (Some(Value::String(text)), Problem::Expected { types, options }) => {
                *tree.pointer_mut(&mismatch.path)? = unquote(text, types, options)?;
            }
            _ => return None,
        }
        Some(())
    }

    /// Removes a member, if it is declared and optional.
    fn leave_out(&self, tree: &mut Value, parent: &str, name: &str) -> Option<Value> {
        let place = self.place(tree, parent)?;
        let is_required = place.possible().flat_map(required).any(|needed| needed == name);
        (place.names().contains(name) && !is_required).then_some(())?;
        tree.pointer_mut(parent)?.as_object_mut()?.shift_remove(name)
    }

    fn place(&self, tree: &Value, pointer: &str) -> Option<Place<'a>> {
        let (mut place, mut value) = (self.schema.normal().top(), tree);
        for name in pointer.split('/').skip(1).map(pointer_key) {
            (place, value) = match value {
                Value::Array(items) => {
                    let index = name.parse().ok()?;
                    (place.step(Step::Element(index)), items.get(index)?)
                }
                _ => (place.step(Step::Member(&name)), value.get(&name)?),
            };
        }
        Some(place)
    }
}

/// The JSON inside a string, if it is of a kind that the schema expects there.
fn unquote(text: &str, types: &[&str], options: &[Value]) -> Option<Value> {
    let value = Value::parse(text.as_bytes()).ok()?;
    let is_bare = text.trim() == text;
    let kinds: &[&str] = match value {
        Value::Number(_) if is_bare => &["integer", "number"],
        Value::Bool(_) if is_bare => &["boolean"],
        Value::Array(_) => &["array"],
        Value::Object(_) => &["object"],
        _ => return None,
    };
    (kinds.iter().any(|kind| types.contains(kind)) || options.contains(&value)).then_some(value)
}
