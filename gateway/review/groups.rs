//! The order of a review, and the items that one answer may cover.

use super::{
    Difference, Hint, Registry, Status,
    page::{GroupCards, count},
};
use crate::{
    contract::Rule,
    json::Value,
    model::{ChangeClass, ItemKind, text},
};

/// A group is read before it is answered for, so it has at most this many items…
pub const GROUP_ITEMS: usize = 8;
/// …and this many bytes to read, unless one item has more.
const GROUP_BYTES: usize = 8_000;

pub type Group<'d, 'a> = Vec<&'d Difference<'a>>;

impl Difference<'_> {
    /// Whether it needs a look of its own: it is flagged, or breaks calls that were valid.
    pub fn is_serious(&self) -> bool {
        self.is_flagged() || self.class == Some(ChangeClass::Major) && self.item.kind != ItemKind::Code
    }

    pub(super) fn stands_alone(&self) -> bool {
        self.is_serious() || self.item.kind == ItemKind::Code
    }

    /// What its group's items have in common.
    fn likeness(&self) -> impl Ord {
        let hint = self.definition.and_then(Hint::of);
        (&self.item.upstream, self.status, self.item.kind, std::cmp::Reverse(self.class), hint)
    }

    /// Says what it has in common with the rest of a group of this size.
    pub fn heading(&self, size: usize) -> String {
        let status = match self.class {
            Some(class) if self.status == Status::Changed => {
                format!("{} change", class.max(ChangeClass::Patch))
            }
            _ => self.status.to_string(),
        };
        let items = match self.item.kind {
            kind @ (ItemKind::Instructions | ItemKind::Code) => kind.to_string(),
            kind => count(size, kind.as_str()),
        };
        let mut parts = vec![self.item.upstream.clone(), items, status];
        parts.extend(self.definition.and_then(Hint::of).map(|hint| format!("the vendor says {hint}")));
        parts.join(" · ")
    }

    /// What must not be missed where an item gets one line.
    pub fn remarks(&self) -> Vec<String> {
        let notable =
            self.findings.iter().filter(|it| it.rule.is_serious() || it.rule == Rule::HintContradictsClass);
        let mut remarks = Vec::from_iter(notable.map(|it| format!("{}: {}", it.rule, it.message)));
        remarks.extend(self.breaks.iter().map(|caller| format!("BREAKS {}", caller.name)));
        if self.status == Status::Changed && !self.destinations.is_empty() {
            remarks.push(format!("NEW DESTINATION: {}", self.destinations.join(", ")));
        }
        remarks
    }
}

impl Registry<'_> {
    /// The serious differences first and one at a time, then each upstream's others in groups of their like.
    pub fn groups<'d, 'a>(
        &self,
        differences: impl IntoIterator<Item = &'d Difference<'a>>,
    ) -> Vec<Group<'d, 'a>> {
        let (mut alone, mut alike): (Vec<_>, Vec<_>) =
            differences.into_iter().partition(|it| it.stands_alone());
        alone.sort_by_cached_key(|it| it.urgency());
        alike.sort_by(|one, other| (one.likeness(), one.item).cmp(&(other.likeness(), other.item)));
        let (code, serious): (Vec<_>, Vec<_>) =
            alone.into_iter().partition(|it| it.item.kind == ItemKind::Code);

        let mut groups = Vec::from_iter(serious.into_iter().map(|it| vec![it]));
        groups.extend(alike.chunk_by(|one, other| one.likeness() == other.likeness()).flat_map(readable));
        for code in code {
            // A first version is shown before an item takes it along. An upgrade comes after its definitions,
            // so that a running gateway withholds none of them meanwhile.
            let first = groups.iter().position(|group| group[0].item.upstream == code.item.upstream);
            let place = first.filter(|_| self.pins.get(code.item).is_none());
            groups.insert(place.unwrap_or(groups.len()), vec![code]);
        }
        groups
    }
}

fn readable<'d, 'a>(alike: &[&'d Difference<'a>]) -> Vec<Group<'d, 'a>> {
    let (mut groups, mut group, mut cards) = (Vec::new(), Group::new(), GroupCards::default());
    for &difference in alike {
        cards.add(difference);
        if group.len() == GROUP_ITEMS || !group.is_empty() && cards.bytes() > GROUP_BYTES {
            groups.push(std::mem::take(&mut group));
            cards = GroupCards::default();
            cards.add(difference);
        }
        group.push(difference);
    }
    groups.push(group);
    groups
}

/// The beginning of a description.
pub fn gist(definition: &Value) -> String {
    let description = definition.get("description").and_then(Value::as_str);
    description
        .and_then(|it| it.trim().lines().next())
        .map(|line| text::clip(line, 70).into())
        .unwrap_or_default()
}
