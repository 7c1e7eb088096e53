//! `[inspect.NAME]`: an outside scanner, and what it is shown.

use std::{collections::BTreeSet, time::Duration};

use super::Template;
use crate::model::{ItemId, ItemPattern, words};

#[derive(Debug, Clone, PartialEq)]
pub struct ScannerSettings {
    pub name: String,
    pub url: Template,
    /// The HMAC key for the signature header.
    pub secret: Option<Template>,
    /// `None` is every item.
    pub items: Option<BTreeSet<ItemPattern>>,
    /// Never empty.
    pub on: BTreeSet<Stage>,
    pub timeout: Duration,
    /// Of a post, and of its answer.
    pub max_bytes: usize,
}

words! {
    /// Which half of a call a scanner sees.
    pub enum Stage {
        Arguments = "arguments",
        Results = "results",
    }
}

impl ScannerSettings {
    pub fn covers(&self, item: &ItemId) -> bool {
        self.items.as_ref().is_none_or(|patterns| patterns.iter().any(|pattern| pattern.matches(item)))
    }
}
