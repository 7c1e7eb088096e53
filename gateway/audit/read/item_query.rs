//! The item that someone searches for, by any of the names that they may know it by.

use std::str::FromStr;

use crate::{
    config::Settings,
    model::{ItemKind, ItemPattern, text::is_same_name},
    pins::PinnedItem,
};

/// `pay/release`, `pay/*`, the served name `pay_release`, or either half alone, in any letter case.
#[derive(Debug, Clone)]
pub struct ItemQuery {
    typed: String,
    /// The ids of the pinned items that it names. With none, the text is matched by its looks.
    known: Vec<String>,
}

impl ItemQuery {
    /// Records hold ids, so only the pins can tell which item a `prefix` or `--name` gave this name.
    pub fn among<'a>(mut self, pinned: impl Iterator<Item = &'a PinnedItem>, settings: &Settings) -> Self {
        for item in pinned {
            let id = item.id.to_string();
            if id == self.typed {
                return Self { known: vec![id], ..self };
            }
            let Some(upstream) = settings.upstreams.get(&item.id.upstream) else { continue };
            if item.versions.iter().any(|pin| is_same_name(&pin.served_name(&upstream.prefix), &self.typed)) {
                self.known.push(id);
            }
        }
        self
    }

    /// Whether a caller asked for this very name.
    pub fn is_named(&self, name: &str) -> bool {
        is_same_name(&self.typed, name)
    }

    /// Whether a record's `item` is meant. A suspension of `pay/*` is about each of pay's items.
    pub(super) fn covers(&self, item: &str) -> bool {
        let Some((upstream, name)) = item.split_once('/') else { return false };
        if !self.known.is_empty() {
            let is_within = |id: &str| name == "*" && id.split('/').next() == Some(upstream);
            return self.known.iter().any(|id| id == item || is_within(id));
        }
        let own = name.split_once(':').filter(|(kind, _)| ItemKind::WORDS.contains(kind));
        let own = own.map_or(name, |(_, own)| own);
        let rest =
            self.typed.split_at_checked(upstream.len()).filter(|(head, _)| is_same_name(head, upstream));
        let is_in_upstream = |rest: &str| match rest.split_at_checked(1) {
            Some(("/", rest)) => rest == "*" || name == "*" || is_same_name(rest, name),
            // The usual prefix, which also finds items whose pins are gone.
            Some(("_", rest)) => is_same_name(rest, own),
            _ => rest.is_empty(),
        };
        rest.is_some_and(|(_, rest)| is_in_upstream(rest)) || self.is_named(own)
    }
}

impl FromStr for ItemQuery {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let typed = match text.trim() {
            "" => return Err("write UPSTREAM/TOOL, UPSTREAM/*, or the name that it is served by"),
            text => text.parse::<ItemPattern>().map_or_else(|_| text.to_owned(), |it| it.to_string()),
        };
        Ok(Self { typed, known: Vec::new() })
    }
}
