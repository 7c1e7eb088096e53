//! Keeping the validator's time and stack in bounds, whatever the schema and the value.

use std::collections::HashMap;

use super::{Normal, SchemaError, Step, children, items};
use crate::json::{Raw, Value};

const MAX_CHAIN: usize = 48;
const MAX_BRANCHES: usize = 20_000;

/// The most schemas that lead one to another without stepping into the value. Refuses loops, and
/// unions that multiply through references.
pub fn longest_chain(normal: &Normal) -> Result<usize, SchemaError> {
    let mut known = HashMap::new();
    normal
        .schemas()
        .try_fold(0, |longest, schema| Ok(longest.max(spread(normal, schema, 1, &mut known)?.chain)))
}

#[derive(Clone, Copy)]
struct Spread {
    chain: usize,
    branches: usize,
}

/// `known` holds `None` for the schemas that are being measured.
fn spread(
    normal: &Normal,
    schema: &Value,
    depth: usize,
    known: &mut HashMap<*const Value, Option<Spread>>,
) -> Result<Spread, SchemaError> {
    let too_long = SchemaError::TooComplex(MAX_CHAIN, "references and unions inside one another");
    let mut total = Spread { chain: 1, branches: 1 };
    let inner = same_value(normal, schema);
    if inner.is_empty() {
        return Ok(total);
    }
    if let Some(known) = known.get(&std::ptr::from_ref(schema)) {
        return known.ok_or(SchemaError::Loop);
    }
    if depth > MAX_CHAIN {
        return Err(too_long);
    }
    known.insert(schema, None);
    for inner in inner {
        let Spread { chain, branches } = spread(normal, inner, depth + 1, known)?;
        total = Spread { chain: total.chain.max(chain + 1), branches: total.branches + branches };
    }
    known.insert(schema, Some(total));
    match total {
        Spread { chain, .. } if chain > MAX_CHAIN => Err(too_long),
        Spread { branches, .. } if branches > MAX_BRANCHES => {
            Err(SchemaError::TooComplex(MAX_BRANCHES, "alternatives for one value"))
        }
        _ => Ok(total),
    }
}

fn same_value<'a>(normal: &'a Normal, schema: &'a Value) -> Vec<&'a Value> {
    let inner = children(schema).into_iter().filter(|child| child.is_in_place());
    inner.map(|child| child.schema).chain(normal.target(schema)).collect()
}

/// Whether listing every error is affordable. The validator then tries each branch of each union on
/// each part of the value, and keeps what it finds.
pub fn can_explain(normal: &Normal, value: Raw<'_>) -> bool {
    const VISIT: usize = 8;
    const BYTES_PER_UNIT: usize = 64;
    let mut budget: usize = 500_000;
    let mut pending = vec![(&normal.body, value)];
    while let Some((schema, value)) = pending.pop() {
        let before = pending.len();
        pending.extend(same_value(normal, schema).into_iter().map(|inner| (inner, value)));
        for (name, part) in value.members() {
            pending.extend(Step::Member(&name).from(schema).map(|(inner, _)| (inner, part)));
        }
        for (index, part) in value.elements().enumerate() {
            pending.extend(Step::Element(index).from(schema).map(|(inner, _)| (inner, part)));
        }
        let visits = pending.len() - before;
        let cost = visits * VISIT + value.bytes().len() / BYTES_PER_UNIT + items(schema, "enum").len() / 2;
        let Some(left) = budget.checked_sub(cost) else { return false };
        budget = left;
    }
    true
}

/// Runs work that recurses as deep as a schema or a value leads it. `None` if it could not run, or panicked.
pub fn on_large_stack<T: Send>(work: impl FnOnce() -> T + Send) -> Option<T> {
    // Pages that are never touched cost nothing.
    let thread = std::thread::Builder::new().stack_size(256 << 20);
    std::thread::scope(|scope| thread.spawn_scoped(scope, work).ok()?.join().ok())
}

/// Runs work on a schema in place if the schema is shallow, and otherwise on a large stack.
pub fn with_room_for<T: Send>(schema: &Value, work: impl FnOnce() -> T + Send) -> Option<T> {
    fn is_shallow(schema: &Value, levels: u8) -> bool {
        levels > 0
            && schema.get("$ref").is_none()
            && children(schema).iter().all(|child| is_shallow(child.schema, levels - 1))
    }
    if is_shallow(schema, 6) { Some(work()) } else { on_large_stack(work) }
}
