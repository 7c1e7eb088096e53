//! Everything that a principal may see. A request is answered from its view alone.

use std::{
    collections::BTreeSet,
    sync::{Arc, LazyLock, OnceLock},
};

use foldhash::{HashMap, HashSet};

use super::{
    Catalog, Offer, OwnTool,
    closed::{Closed, specificity},
};
use crate::{
    config::Discovery,
    contract::skill::has_skill_scheme,
    json::{Members, Text},
    model::{Digest, ItemId, ItemKind, ItemPattern, text},
};

static NOTHING: LazyLock<Arc<View>> =
    LazyLock::new(|| Arc::new(View::new(Vec::new(), Discovery::Full, std::iter::empty())));

pub struct View {
    offers: Vec<Offer>,
    discovery: Discovery,
    /// Only those with something in this view, so that the others are missed like any unknown name.
    toolsets: OnceLock<HashMap<String, Arc<View>>>,
    tools: Shelf,
    prompts: Shelf,
    resources: Shelf,
    templates: Shelf,
    skills: Shelf,
    instructions: Shelf,
    closed: Closed,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ListKind {
    Tools,
    Prompts,
    Resources,
    Templates,
    Skills,
    Instructions,
}

/// The offers of one kind, in a stable order.
pub struct Shelf {
    pub offers: Vec<Offer>,
    /// The gateway's own tools, on the shelf of tools.
    pub own: Vec<Arc<OwnTool>>,
    /// Its offers can be found and called, but its list leaves them out.
    deferred: bool,
    /// Of the pins that its list shows.
    pub digest: Digest,
    by_name: HashMap<Arc<str>, usize>,
    modern: OnceLock<Text>,
    legacy: OnceLock<Text>,
    shown: OnceLock<Digest>,
    contents: OnceLock<Digest>,
}

impl View {
    pub(super) fn new<'a>(
        offers: Vec<Offer>,
        discovery: Discovery,
        pinned: impl Iterator<Item = &'a ItemId>,
    ) -> Self {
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
            tools: shelf(ItemKind::Tool, false).with_own(OwnTool::all_for(&offers, discovery), discovery),
            prompts: shelf(ItemKind::Prompt, false),
            resources: shelf(ItemKind::Resource, false),
            templates: shelf(ItemKind::Resource, true),
            skills: shelf(ItemKind::Skill, false),
            instructions: shelf(ItemKind::Instructions, false),
            closed,
            offers,
            discovery,
            toolsets: OnceLock::new(),
        }
    }

    pub(super) fn within(&self, name: &str, catalog: &Catalog) -> Arc<Self> {
        let cut = |(name, patterns): (&String, &BTreeSet<ItemPattern>)| {
            let is_named = |offer: &&Offer| patterns.iter().any(|pattern| pattern.matches(offer.id()));
            let offers: Vec<Offer> = self.offers.iter().filter(is_named).cloned().collect();
            (!offers.is_empty())
                .then(|| (name.clone(), Arc::new(Self::new(offers, self.discovery, catalog.items.keys()))))
        };
        let views =
            self.toolsets.get_or_init(|| catalog.config.policies.toolsets.iter().filter_map(cut).collect());
        Arc::clone(views.get(name).unwrap_or(&NOTHING))
    }

    pub fn is_empty(&self) -> bool {
        self.offers.is_empty()
    }

    pub fn ids(&self) -> impl Iterator<Item = &ItemId> {
        self.offers.iter().map(Offer::id)
    }

    /// What its list of tools and its instructions cost a model on every turn.
    pub fn tokens(&self) -> usize {
        let carried = self.tools.entries().chain(self.instructions.entries());
        carried.map(|served| text::estimate_tokens(served.bytes().len())).sum()
    }

    /// The same, for a toolset of some of its items.
    pub fn tokens_of(&self, is_kept: impl Fn(&ItemId) -> bool) -> usize {
        let offers = self.offers.iter().filter(|offer| is_kept(offer.id())).cloned().collect();
        Self::new(offers, self.discovery, std::iter::empty()).tokens()
    }

    pub fn own_tool(&self, name: &str) -> Option<&Arc<OwnTool>> {
        self.tools.own.iter().find(|tool| tool.name.as_str() == name)
    }

    pub fn shelf(&self, kind: ListKind) -> &Shelf {
        match kind {
            ListKind::Tools => &self.tools,
            ListKind::Prompts => &self.prompts,
            ListKind::Resources => &self.resources,
            ListKind::Templates => &self.templates,
            ListKind::Skills => &self.skills,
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
        found.filter(|(_, uri)| !crate::upstream::is_app(uri) && !has_skill_scheme(uri))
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
        let (own, modern, legacy, shown, contents) = Default::default();
        Self { offers, own, deferred: false, digest, by_name, modern, legacy, shown, contents }
    }

    fn with_own(self, own: Vec<Arc<OwnTool>>, discovery: Discovery) -> Self {
        let shelf = Self { own, deferred: discovery == Discovery::Deferred, ..self };
        Self { digest: Digest::of_parts(shelf.listed().map(|offer| offer.pin().hash.as_bytes())), ..shelf }
    }

    /// The items whose pinned text is in the list.
    pub fn listed(&self) -> impl Iterator<Item = &Offer> {
        self.in_full().iter().chain(self.own.iter().flat_map(|tool| &tool.quotes))
    }

    /// The offers that the list has an entry for.
    pub fn in_full(&self) -> &[Offer] {
        if self.deferred { &[] } else { &self.offers }
    }

    fn entries(&self) -> impl Iterator<Item = &Text> {
        self.own.iter().map(|tool| &tool.served).chain(self.in_full().iter().map(Offer::served))
    }

    /// The definitions as one JSON array, made once and shared by every response.
    pub fn list(&self, modern: bool) -> &Text {
        let whole = self.modern.get_or_init(|| Text::array(self.entries().map(Text::raw)));
        if modern {
            return whole;
        }
        self.legacy.get_or_init(|| {
            let entries: Vec<Text> = self.entries().map(for_legacy).collect();
            Some(Text::array(entries.iter().map(Text::raw)))
                .filter(|list| list != whole)
                .unwrap_or_else(|| whole.clone())
        })
    }

    /// Changes exactly when what a caller is shown changes.
    pub fn shown(&self) -> Digest {
        *self.shown.get_or_init(|| Digest::of_parts(self.entries().map(Text::bytes)))
    }

    /// Of the served definitions of all its offers, whether it lists them or not.
    pub fn contents(&self) -> Digest {
        *self
            .contents
            .get_or_init(|| Digest::of_parts(self.offers.iter().map(|offer| offer.served().bytes())))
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
