//! Everything that a principal may see. A request is answered from its view alone.

use std::sync::{Arc, OnceLock};

use foldhash::{HashMap, HashSet};

use super::{
    Offer,
    closed::{Closed, specificity},
};
use crate::{
    json::{Members, Text},
    model::{Digest, ItemId, ItemKind},
};

pub struct View {
    tools: Shelf,
    prompts: Shelf,
    resources: Shelf,
    templates: Shelf,
    instructions: Shelf,
    closed: Closed,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ListKind {
    Tools,
    Prompts,
    Resources,
    Templates,
    Instructions,
}

/// The offers of one kind, in a stable order.
pub struct Shelf {
    pub offers: Vec<Offer>,
    /// Of the pins on it.
    pub digest: Digest,
    by_name: HashMap<Arc<str>, usize>,
    modern: OnceLock<Text>,
    legacy: OnceLock<Text>,
    shown: OnceLock<Digest>,
}

impl View {
    pub(super) fn new<'a>(offers: Vec<Offer>, pinned: impl Iterator<Item = &'a ItemId>) -> Self {
        let mut closed = Closed::default();
        if offers.iter().any(|offer| offer.id().kind == ItemKind::Resource && offer.is_template()) {
            let open: HashSet<&ItemId> = offers.iter().map(Offer::id).collect();
            pinned
                .filter(|id| id.kind == ItemKind::Resource && !open.contains(id))
                .for_each(|id| closed.add(id));
        }
        let shelf = |kind, templates| {
            Shelf::new(
                offers
                    .iter()
                    .filter(|offer| {
                        offer.id().kind == kind
                            && (kind != ItemKind::Resource || offer.is_template() == templates)
                    })
                    .cloned()
                    .collect(),
            )
        };
        Self {
            tools: shelf(ItemKind::Tool, false),
            prompts: shelf(ItemKind::Prompt, false),
            resources: shelf(ItemKind::Resource, false),
            templates: shelf(ItemKind::Resource, true),
            instructions: shelf(ItemKind::Instructions, false),
            closed,
        }
    }

    pub fn shelf(&self, kind: ListKind) -> &Shelf {
        match kind {
            ListKind::Tools => &self.tools,
            ListKind::Prompts => &self.prompts,
            ListKind::Resources => &self.resources,
            ListKind::Templates => &self.templates,
            ListKind::Instructions => &self.instructions,
        }
    }

    pub fn find(&self, kind: ListKind, name: &str) -> Option<&Offer> {
        let shelf = self.shelf(kind);
        shelf.offers.get(*shelf.by_name.get(name)?)
    }

    /// The resource or template that covers a URI, and the upstream's own URI for it.
    pub fn resource(&self, uri: &str) -> Option<(&Offer, String)> {
        let fixed = self.find(ListKind::Resources, uri).map(|offer| (offer, offer.id().name.clone()));
        let covering = || self.templates.offers.iter().filter_map(|offer| Some((offer, offer.expand(uri)?)));
        let best = || covering().max_by_key(|(offer, _)| specificity(offer.name()));
        let found = fixed.or_else(|| best().filter(|(offer, uri)| !self.closed.claims(uri, offer.id())));
        found.filter(|(_, uri)| !crate::upstream::is_app(uri))
    }

    /// The pinned instructions of every upstream in the view, each under its name if there are several.
    pub fn instructions(&self) -> Option<String> {
        let offers = &self.instructions.offers;
        let section = |offer: &Offer| {
            let text = offer.served().raw().text_of("instructions").unwrap_or_default();
            if offers.len() == 1 { text.into_owned() } else { format!("# {}\n\n{text}", offer.id().upstream) }
        };
        (!offers.is_empty()).then(|| offers.iter().map(section).collect::<Vec<_>>().join("\n\n"))
    }
}

impl Shelf {
    fn new(offers: Vec<Offer>) -> Self {
        let by_name =
            offers.iter().enumerate().map(|(index, offer)| (Arc::clone(offer.name()), index)).collect();
        let digest = Digest::of_parts(offers.iter().map(|offer| offer.pin().hash.as_bytes()));
        let (modern, legacy, shown) = Default::default();
        Self { offers, digest, by_name, modern, legacy, shown }
    }

    /// The definitions as one JSON array, made once and shared by every response.
    pub fn list(&self, modern: bool) -> &Text {
        let whole =
            self.modern.get_or_init(|| Text::array(self.offers.iter().map(|offer| offer.served().raw())));
        if modern {
            return whole;
        }
        self.legacy.get_or_init(|| {
            let entries: Vec<Text> = self.offers.iter().map(|offer| for_legacy(offer.served())).collect();
            Some(Text::array(entries.iter().map(Text::raw)))
                .filter(|list| list != whole)
                .unwrap_or_else(|| whole.clone())
        })
    }

    /// Changes exactly when what a caller is shown changes.
    pub fn shown(&self) -> Digest {
        *self.shown.get_or_init(|| Digest::of_parts(self.offers.iter().map(|offer| offer.served().bytes())))
    }
}

/// Session-era clients reject a whole list over one output schema that is not an object's.
fn for_legacy(definition: &Text) -> Text {
    let schema = definition.raw().get("outputSchema");
    if schema.is_none_or(|schema| schema.text_of("type").as_deref() == Some("object")) {
        return definition.clone();
    }
    let mut members = Members::of(definition);
    members.remove("outputSchema");
    members.to_text()
}
