//! One of a view's lists, put together when it is first asked for.

use std::sync::{Arc, OnceLock};

use tokio::sync::{Semaphore, SemaphorePermit};

use super::{Offer, OwnTool};
use crate::{
    json::{Members, Text},
    model::{Digest, ItemKind},
};

/// The bytes of all the lists that are kept whole. Past that, a list is joined anew for each response.
static KEPT_BYTES: Semaphore = Semaphore::const_new(32 << 20);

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
pub struct List {
    pub offers: Vec<Offer>,
    /// The gateway's own tools, in the list of tools.
    pub own: Vec<Arc<OwnTool>>,
    /// Its offers can be found and called, but its list leaves them out.
    deferred: bool,
    /// Of the pins that its list shows.
    pub digest: Digest,
    /// As it is, and as changed for the session era.
    lists: [OnceLock<(Text, SemaphorePermit<'static>)>; 2],
    suits_legacy: OnceLock<bool>,
    contents: OnceLock<Digest>,
}

impl ListKind {
    pub const ALL: [Self; 6] =
        [Self::Tools, Self::Prompts, Self::Resources, Self::Templates, Self::Skills, Self::Instructions];

    pub(super) fn of(offer: &Offer) -> Self {
        match offer.id().kind {
            ItemKind::Tool => Self::Tools,
            ItemKind::Prompt => Self::Prompts,
            ItemKind::Resource if offer.is_template() => Self::Templates,
            ItemKind::Resource => Self::Resources,
            ItemKind::Skill => Self::Skills,
            // Code is never offered.
            ItemKind::Instructions | ItemKind::Code => Self::Instructions,
        }
    }
}

impl List {
    pub(super) fn new(mut offers: Vec<Offer>, own: Vec<Arc<OwnTool>>, deferred: bool) -> Self {
        offers.shrink_to_fit();
        let (lists, suits_legacy, contents) = Default::default();
        let list = Self { offers, own, deferred, digest: [0; 32].into(), lists, suits_legacy, contents };
        Self { digest: Digest::of_parts(list.listed().map(|offer| offer.pin().hash.as_bytes())), ..list }
    }

    /// The items whose pinned text is in the list.
    pub fn listed(&self) -> impl Iterator<Item = &Offer> {
        self.in_full().iter().chain(self.own.iter().flat_map(|tool| &tool.quotes))
    }

    /// The offers that the list has an entry for.
    pub fn in_full(&self) -> &[Offer] {
        if self.deferred { &[] } else { &self.offers }
    }

    pub(super) fn entries(&self) -> impl Iterator<Item = &Text> {
        self.own.iter().map(|tool| &tool.served).chain(self.in_full().iter().map(Offer::served))
    }

    /// The definitions as one JSON array.
    pub fn list(&self, modern: bool) -> Text {
        let as_it_is = modern || *self.suits_legacy.get_or_init(|| self.entries().all(suits_legacy));
        let kept = &self.lists[usize::from(!as_it_is)];
        if let Some((list, _)) = kept.get() {
            return list.clone();
        }
        let list = if as_it_is {
            Text::array(self.entries().map(Text::raw))
        } else {
            Text::array(Vec::from_iter(self.entries().map(for_legacy)).iter().map(Text::raw))
        };
        if let Ok(room) = KEPT_BYTES.try_acquire_many(list.bytes().len().try_into().unwrap_or(u32::MAX)) {
            let _ = kept.set((list.clone(), room));
        }
        list
    }

    /// Of the served definitions of all its offers, whether it lists them or not.
    pub fn contents(&self) -> Digest {
        *self
            .contents
            .get_or_init(|| Digest::of_parts(self.offers.iter().map(|offer| offer.served().bytes())))
    }
}

/// Session-era clients reject a whole list over one output schema that is not an object's.
fn suits_legacy(definition: &Text) -> bool {
    let schema = definition.raw().get("outputSchema");
    schema.is_none_or(|schema| schema.text_of("type").as_deref() == Some("object"))
}

fn for_legacy(definition: &Text) -> Text {
    if suits_legacy(definition) {
        return definition.clone();
    }
    let mut members = Members::of(definition);
    members.remove("outputSchema");
    members.to_text()
}
