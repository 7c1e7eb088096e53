//! Everything that a principal may see. A request is answered from its view alone.

use std::sync::{Arc, LazyLock, OnceLock};

use foldhash::HashMap;

use super::{Catalog, ListKind, Offer, OwnTool, closed::specificity, list::List, section::Section};
use crate::{
    config::Discovery,
    contract::{UriTemplate, skill::has_skill_scheme},
    model::{Digest, ItemId, text},
};

static NOTHING: LazyLock<Arc<View>> = LazyLock::new(|| Arc::new(View::new(Vec::new(), Discovery::Full)));

/// Small until it is listed: calls and streams need only its sections, which other views share.
pub struct View {
    /// In the order of their upstreams.
    pub(super) sections: Vec<Arc<Section>>,
    discovery: Discovery,
    has_untrusted_item: bool,
    own: OnceLock<Vec<Arc<OwnTool>>>,
    lists: [OnceLock<Box<List>>; ListKind::ALL.len()],
    /// Only those with something in this view, so that the others are missed like any unknown name.
    toolsets: OnceLock<HashMap<String, Arc<View>>>,
}

impl View {
    pub(super) fn new(sections: Vec<Arc<Section>>, discovery: Discovery) -> Self {
        let (own, lists, toolsets) = Default::default();
        let has_untrusted_item = sections.iter().any(|section| section.has_untrusted_item);
        Self { sections, discovery, has_untrusted_item, own, lists, toolsets }
    }

    pub(super) fn within(&self, name: &str, catalog: &Catalog) -> Arc<Self> {
        let views = self.toolsets.get_or_init(|| {
            let mut cuts = HashMap::<&String, Vec<_>>::default();
            for (name, cut) in self.sections.iter().flat_map(|section| section.toolsets(catalog)) {
                cuts.entry(name).or_default().push(Arc::clone(cut));
            }
            // The same principal reaches the rest of its view at another address.
            let has_untrusted_item = self.has_untrusted_item;
            let view =
                |sections| Arc::new(Self { has_untrusted_item, ..Self::new(sections, self.discovery) });
            cuts.into_iter().map(|(name, sections)| (name.clone(), view(sections))).collect()
        });
        Arc::clone(views.get(name).unwrap_or(&NOTHING))
    }

    pub fn is_empty(&self) -> bool {
        self.sections.is_empty()
    }

    pub fn ids(&self) -> impl Iterator<Item = &ItemId> {
        self.all().map(Offer::id)
    }

    /// Within a toolset, that is so if it is so of the whole view.
    pub fn has_untrusted_item(&self) -> bool {
        self.has_untrusted_item
    }

    /// The items whose results may carry outsiders' text.
    pub fn untrusted_sources(&self) -> impl Iterator<Item = &Offer> {
        self.all().filter(|offer| offer.item().access.labels.untrusted)
    }

    /// The items whose arguments can reach an outsider. Their labels say what guards each.
    pub fn ways_out(&self) -> impl Iterator<Item = &Offer> {
        self.all().filter(|offer| offer.item().access.labels.is_way_out())
    }

    /// What its list of tools and its instructions cost a model on every turn.
    pub fn tokens(&self) -> usize {
        let carried = self.list(ListKind::Tools).entries().chain(self.list(ListKind::Instructions).entries());
        carried.map(|served| text::estimate_tokens(served.bytes().len())).sum()
    }

    /// The same, for a toolset of some of its items.
    pub fn tokens_of(&self, is_kept: impl Fn(&ItemId) -> bool) -> usize {
        let sections = self.sections.iter().filter_map(|section| section.cut(&is_kept, None));
        Self::new(sections.collect(), self.discovery).tokens()
    }

    pub fn own_tool(&self, name: &str) -> Option<&Arc<OwnTool>> {
        self.own(ListKind::Tools).iter().find(|tool| tool.name.as_str() == name)
    }

    pub fn list(&self, kind: ListKind) -> &List {
        let offers = || self.offers(kind).cloned().collect();
        self.lists[kind as usize]
            .get_or_init(|| Box::new(List::new(offers(), self.own(kind).to_vec(), self.defers(kind))))
    }

    /// Changes when what a caller is shown in this list changes.
    pub fn shown(&self, kind: ListKind) -> Digest {
        let listed = self.sections.iter().filter(|_| !self.defers(kind));
        let listed = listed.filter_map(|section| section.of_kind(kind).shown()).map(|it| &it.as_bytes()[..]);
        Digest::of_parts(self.own(kind).iter().map(|tool| &tool.served.bytes()[..]).chain(listed))
    }

    pub fn find(&self, kind: ListKind, name: &str) -> Option<&Offer> {
        self.sections.iter().find_map(|section| section.of_kind(kind).find(name))
    }

    /// The resource or template that covers a URI, and the upstream's own URI for it.
    pub fn resource(&self, uri: &str) -> Option<(&Offer, String)> {
        let fixed = self.find(ListKind::Resources, uri).map(|offer| (offer, offer.id().name.clone()));
        let covering = self.sections.iter().flat_map(|section| {
            let templates = section.of_kind(ListKind::Templates).offers.iter();
            templates.filter_map(move |offer| Some((section, offer, offer.expand(uri)?)))
        });
        let found = fixed.or_else(|| {
            let (section, offer, uri) = covering.max_by_key(|(_, offer, _)| specificity(offer.name()))?;
            (!section.closed.claims(&uri, offer.id())).then_some((offer, uri))
        });
        found.filter(|(_, uri)| !crate::contract::is_app(uri) && !has_skill_scheme(uri))
    }

    /// Under which offer a URI is read that a result of `source` linked to: that of a resource which is served
    /// under another URI, or else the source's own.
    pub fn linked(&self, source: &ItemId, uri: &str) -> Option<&Offer> {
        let (section, source) = self.sections.iter().find_map(|section| {
            let at = section.offers.binary_search_by(|offer| offer.id().cmp(source)).ok()?;
            Some((section, &section.offers[at]))
        })?;
        let fixed = section.of_kind(ListKind::Resources).offers.iter().find(|offer| offer.id().name == uri);
        let covering = section.of_kind(ListKind::Templates).offers.iter().filter(|offer| {
            UriTemplate::parse(&offer.id().name).is_ok_and(|template| template.capture(uri).is_some())
        });
        let covering = covering.max_by_key(|offer| specificity(&offer.id().name));
        let pinned = fixed.or(covering.filter(|offer| !section.closed.claims(uri, offer.id())));
        Some(pinned.unwrap_or(source)).filter(|_| !crate::contract::is_app(uri))
    }

    /// The pinned instructions of every upstream in the view, each under its name if there are several.
    pub fn instructions(&self) -> Option<String> {
        let offers = Vec::from_iter(self.offers(ListKind::Instructions));
        let part = |offer: &&Offer| {
            let text = offer.served().raw().text_of("instructions").unwrap_or_default();
            if offers.len() == 1 { text.into_owned() } else { format!("# {}\n\n{text}", offer.id().upstream) }
        };
        let mut parts = Vec::from_iter(offers.iter().map(part));
        // A client that cuts them then loses the end of the longest, and not whole upstreams.
        parts.sort_by_key(String::len);
        (!parts.is_empty()).then(|| parts.join("\n\n"))
    }

    fn all(&self) -> impl Iterator<Item = &Offer> {
        self.sections.iter().flat_map(|section| &section.offers)
    }

    fn offers(&self, kind: ListKind) -> impl Iterator<Item = &Offer> {
        self.sections.iter().flat_map(move |section| &section.of_kind(kind).offers)
    }

    fn defers(&self, kind: ListKind) -> bool {
        kind == ListKind::Tools && self.discovery == Discovery::Deferred
    }

    fn own(&self, kind: ListKind) -> &[Arc<OwnTool>] {
        let all = || {
            let indexed = self.defers(kind).then(|| self.offers(kind));
            OwnTool::all_for(indexed, self.offers(ListKind::Skills))
        };
        if kind == ListKind::Tools { self.own.get_or_init(all) } else { &[] }
    }
}
