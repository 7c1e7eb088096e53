//! Most vendors read `null` as "not given", so a guard must also hold for the call without its nulls.

use memchr::memmem;

use crate::{
    contract::schema::{Place, Step, options, types},
    json::{Text, Value},
};

/// `None` if that changes nothing. A null that the rule itself names stays.
pub fn left_out(arguments: &Text, rule: &Place<'_>) -> Option<Text> {
    memmem::find(arguments.bytes(), b"null")?;
    let mut tree = Value::from_raw(arguments.raw()).ok()?;
    remove(&mut tree, rule).then(|| tree.to_text())
}

fn remove(value: &mut Value, rule: &Place<'_>) -> bool {
    let mut has_changed = false;
    match value {
        _ if rule.all().next().is_none() => {}
        Value::Object(members) => members.retain(|name, member| {
            let rule = rule.step(Step::Member(name));
            let goes = *member == Value::Null && !rule.all().any(names_null);
            has_changed |= goes || remove(member, &rule);
            !goes
        }),
        Value::Array(items) => {
            for (index, item) in items.iter_mut().enumerate() {
                has_changed |= remove(item, &rule.step(Step::Element(index)));
            }
        }
        _ => {}
    }
    has_changed
}

pub fn names_null(schema: &Value) -> bool {
    types(schema).any(|name| name == "null") || options(schema).any(|option| *option == Value::Null)
}
