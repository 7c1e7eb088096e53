//! What a reviewer should look at twice. It aids review and is no defence.

mod finding;

pub use finding::{Finding, Rule, Severity};

use super::Terms;
use crate::{
    json::Value,
    model::{ItemId, SideEffect, text},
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

/// The other items of an installation.
#[derive(Debug, Default)]
pub struct Neighbours(Vec<(ItemId, String)>);

impl Neighbours {
    /// Takes each item with its served name.
    pub fn new<'a>(items: impl IntoIterator<Item = (&'a ItemId, String)>) -> Self {
        Self(items.into_iter().map(|(id, served)| (id.clone(), served)).collect())
    }
}

pub fn lint(draft: Draft<'_>, _: &Neighbours) -> Vec<Finding> {
    let all = draft.definition.to_string();
    let hidden = all.contains(|c| c != '\u{fe0f}' && text::is_hidden(c));
    hidden.then(|| Rule::InvisibleCharacter.at("", &all, "holds invisible characters")).into_iter().collect()
}
