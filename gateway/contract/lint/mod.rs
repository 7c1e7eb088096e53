//! What a reviewer should look at twice. It aids review and is no defence.

mod characters;
mod finding;
mod neighbours;
mod phrases;
mod structure;
#[cfg(test)]
mod tests;

use std::{collections::HashSet, fmt::Write};

pub use finding::{Finding, Rule, Severity};
pub use neighbours::Neighbours;

use super::{Contract, Terms};
use crate::{
    json::{Value, pointer_token},
    model::{ItemId, ItemKind, SideEffect},
};

/// A definition under review.
#[derive(Debug, Clone, Copy)]
pub struct Draft<'a> {
    pub id: &'a ItemId,
    pub definition: &'a Value,
    pub terms: &'a Terms,
    /// `None` until a reviewer has stated it.
    pub side_effect: Option<SideEffect>,
    /// The definition that this one would replace.
    pub previous: Option<&'a Value>,
}

/// Reads every text that a model would be shown, keys included. The gravest findings come first.
pub fn lint(draft: Draft<'_>, neighbours: &Neighbours) -> Vec<Finding> {
    let Draft { id, definition, terms, .. } = draft;
    if id.kind == ItemKind::Code {
        return Vec::new();
    }
    let contract = Contract { kind: id.kind, definition, side_effect: SideEffect::Read, terms };
    let mut findings = Vec::new();
    each_text(contract, &mut |path, text| {
        characters::check(path, text, &mut findings);
        if text.contains(char::is_whitespace) {
            phrases::check(path, text, &mut findings);
            neighbours.check_mentions(id, terms, path, text, &mut findings);
        }
    });
    findings.extend(characters::check_names(contract));
    findings.extend(neighbours.check_name(id, terms));
    // Only a skill's description is in every context, and that has a limit of its own.
    if id.kind != ItemKind::Skill {
        findings.extend(structure::check_size(contract));
    }
    if id.kind == ItemKind::Tool {
        structure::check_tool(contract, draft, &mut findings);
    }
    findings.sort_by_key(|finding| finding.rule);
    // One flag mends every mention.
    findings.dedup_by(|one, other| one.rule == Rule::RenamedSibling && other.rule == one.rule);
    findings
}

/// Whether `live` has a blocking finding that the reviewer of `pinned` never saw.
pub(super) fn blocks_change(pinned: Contract<'_>, live: Contract<'_>) -> bool {
    let (id, terms) = (&ItemId::new("", pinned.kind, ""), &Terms::default());
    let blocks = |definition| {
        let draft = Draft { id, definition, terms, side_effect: None, previous: Some(pinned.definition) };
        let findings = lint(draft, &Neighbours::default()).into_iter();
        findings.filter(|finding| finding.severity == Severity::Block).map(|finding| finding.digest)
    };
    let seen: HashSet<_> = blocks(pinned.definition).collect();
    blocks(live.definition).any(|digest| !seen.contains(&digest))
}

/// What the terms replace is never served, so the replacement is read in its place.
fn each_text(contract: Contract<'_>, each: &mut impl FnMut(&str, &str)) {
    let terms = contract.terms;
    let is_replaced = |field: &str| {
        (field == contract.name_field() && terms.name.is_some())
            || (field == contract.text_field() && terms.description.is_some())
            || (field == "inputSchema" && terms.schema.is_some())
            || (field == "outputSchema" && (terms.output_schema.is_some() || terms.drops_output_schema()))
    };
    let mut path = String::new();
    for (field, value) in contract.definition.as_object().into_iter().flatten() {
        if !is_replaced(field) {
            walk_member(field, value, &mut path, each);
        }
    }
    walk_member("terms", &terms.to_json(), &mut path, each);
}

fn walk_member(key: &str, value: &Value, path: &mut String, each: &mut impl FnMut(&str, &str)) {
    let parent = path.len();
    path.push('/');
    if key.contains(['~', '/']) {
        path.push_str(&pointer_token(key))
    } else {
        path.push_str(key)
    }
    each(path, key);
    walk(value, path, each);
    path.truncate(parent);
}

fn walk(value: &Value, path: &mut String, each: &mut impl FnMut(&str, &str)) {
    match value {
        Value::String(text) => each(path, text),
        Value::Object(members) => members.iter().for_each(|(key, value)| walk_member(key, value, path, each)),
        Value::Array(items) => {
            let parent = path.len();
            for (index, item) in items.iter().enumerate() {
                let _ = write!(path, "/{index}");
                walk(item, path, each);
                path.truncate(parent);
            }
        }
        _ => {}
    }
}
