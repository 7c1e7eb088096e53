//! What is in a view, and what that costs in tokens.

use serde::Serialize;

use crate::{
    catalog::{ListKind, Offer, View},
    model::{ItemId, SideEffect},
};

#[derive(Serialize)]
pub struct Inventory<'a> {
    pub caller: &'a str,
    /// What the tools and instructions cost on every turn.
    pub tokens: usize,
    /// The gateway's own. With `search_tools` among them, the others are found through it, and not listed.
    pub own_tools: Vec<&'a str>,
    pub tools: Vec<Entry<'a>>,
    /// Prompts, resources, templates, skills and instructions.
    pub others: Vec<Entry<'a>>,
}

#[derive(Serialize)]
pub struct Entry<'a> {
    pub name: &'a str,
    pub item: &'a ItemId,
    pub version: &'a semver::Version,
    pub side_effect: SideEffect,
    pub tokens: usize,
}

impl<'a> Inventory<'a> {
    pub fn of(view: &'a View, caller: &'a str) -> Self {
        let list = view.list(ListKind::Tools);
        let entries = |kinds: &[ListKind]| {
            kinds.iter().flat_map(|kind| &view.list(*kind).offers).map(entry).collect::<Vec<_>>()
        };
        Self {
            caller,
            tokens: view.tokens(),
            own_tools: list.own.iter().map(|tool| tool.name.as_str()).collect(),
            tools: entries(&[ListKind::Tools]),
            others: entries(&[
                ListKind::Prompts,
                ListKind::Resources,
                ListKind::Templates,
                ListKind::Skills,
                ListKind::Instructions,
            ]),
        }
    }
}

fn entry(offer: &Offer) -> Entry<'_> {
    Entry {
        name: offer.name(),
        item: offer.id(),
        version: &offer.pin().version,
        side_effect: offer.side_effect(),
        tokens: offer.tokens(),
    }
}
