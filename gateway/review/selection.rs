//! The items that a command was pointed at.

use std::collections::BTreeSet;

use crate::model::{ItemId, ItemPattern};

/// Naming nothing selects everything.
#[derive(Debug, Clone, Default)]
pub struct Selection {
    /// Named as `UPSTREAM/*`.
    pub upstreams: BTreeSet<String>,
    pub items: BTreeSet<ItemId>,
}

impl Selection {
    pub fn is_everything(&self) -> bool {
        self.upstreams.is_empty() && self.items.is_empty()
    }

    pub fn contains(&self, id: &ItemId) -> bool {
        self.is_everything() || self.upstreams.contains(&id.upstream) || self.items.contains(id)
    }

    /// Every upstream that is named, alone or as part of an item.
    pub fn named_upstreams(&self) -> BTreeSet<&str> {
        self.upstreams.iter().chain(self.items.iter().map(|id| &id.upstream)).map(String::as_str).collect()
    }
}

impl FromIterator<ItemPattern> for Selection {
    fn from_iter<I: IntoIterator<Item = ItemPattern>>(patterns: I) -> Self {
        let mut selection = Self::default();
        for pattern in patterns {
            match pattern {
                ItemPattern::Upstream(name) => selection.upstreams.insert(name),
                ItemPattern::Item(id) => selection.items.insert(id),
            };
        }
        selection
    }
}
