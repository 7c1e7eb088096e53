//! The pins and policies against those of an earlier commit.

use std::collections::BTreeSet;

use super::{
    Difference, FlowMap, Registry, Report, Selection, Status, code::edits_of, destinations,
    difference::tokens, edit::edits, openings,
};
use crate::{
    contract::classify,
    json::Value,
    model::{Digest, ItemId},
    pins::{Pin, PinnedItem, in_parallel},
};

impl<'a> Registry<'a> {
    /// What changed in the pins since `base`, and in each caller's and group's view.
    pub fn diff_against(&self, base: &Registry<'a>, revision: &str, selection: &Selection) -> Report<'a> {
        let ids = self.pins.items().chain(base.pins.items()).map(|item| &item.id);
        let ids = Vec::from_iter(ids.filter(|id| selection.contains(id)).collect::<BTreeSet<_>>());
        let differences = in_parallel(&ids, |id| self.since(id, base.pins.get(id), self.pins.get(id)));
        let mut changes: Vec<_> = differences.into_iter().flatten().collect();
        changes.sort_by_cached_key(Difference::urgency);

        let tampering = self.check_against(base.pins, revision).into_iter();
        let notes = tampering.map(|problem| format!("`{}`: {}", problem.subject, problem.message)).collect();
        let newest =
            |change: &Difference| self.pins.get(change.item).and_then(|item| Some(item.newest()?.hash));
        let parts = changes.iter().flat_map(|it| [it.item.to_string(), format!("{:?}", newest(it))]);
        Report {
            digest: Digest::of_parts(parts),
            base: Some(revision.to_owned()),
            access: self.access_changes(base, &ids),
            ways_out: openings::between(
                &FlowMap::new(base.config, base.pins.items()),
                &FlowMap::new(self.config, self.pins.items()),
                selection,
            ),
            changes,
            settings: Vec::new(),
            notes,
        }
    }

    fn since(
        &self,
        id: &'a ItemId,
        was: Option<&'a PinnedItem>,
        now: Option<&'a PinnedItem>,
    ) -> Option<Difference<'a>> {
        if was == now {
            return None;
        }
        let newest =
            |item: Option<&'a PinnedItem>| item.and_then(|item| Some((item, item.newest()?.as_ref())));
        let difference = match (newest(was), newest(now)) {
            (Some((item, old)), None) => self.removed(item, old),
            (None, Some((_, new))) => {
                let added =
                    Difference { definition: Some(&*new.definition), ..Difference::blank(id, Status::New) };
                let edits = edits("/terms", &Value::object([]), &new.terms.to_json());
                self.arriving_at(Difference { edits, ..added }, new, None)
            }
            (Some((was, old)), Some((now, new))) => {
                let mut changed = self.departing_from(id, old, Status::Changed);
                changed.edits = edits("", &decisions(old), &decisions(new));
                changed.edits.extend(edits_of(id.kind, &old.definition, &new.definition));
                changed.breaks = self.broken(was, Some(now));
                self.arriving_at(changed.classified(classify(old.contract(), new.contract())), new, Some(old))
            }
            (None, None) => Difference::blank(id, Status::Removed),
        };
        Some(Difference { notes: log(was, now), ..difference })
    }

    fn arriving_at(&self, difference: Difference<'a>, new: &Pin, old: Option<&Pin>) -> Difference<'a> {
        let id = difference.item;
        Difference {
            to: Some(new.version.clone()),
            side_effect: Some(new.side_effect),
            tokens_after: tokens(new.contract(), self.prefix(id)),
            destinations: destinations::added(new.contract(), old.map(Pin::contract)),
            ..difference
        }
        .with_findings(self.lint(id, new.contract(), old.map(|pin| &*pin.definition)), Some(new))
    }
}

fn decisions(pin: &Pin) -> Value {
    Value::object([("side_effect", pin.side_effect.as_str().into()), ("terms", pin.terms.to_json())])
}

/// Who published and retired what in between.
fn log(was: Option<&PinnedItem>, now: Option<&PinnedItem>) -> Vec<String> {
    let mut entries = Vec::new();
    for pin in now.into_iter().flat_map(|item| &item.versions) {
        let earlier = was.and_then(|item| item.versions.iter().find(|earlier| earlier.hash == pin.hash));
        let (version, signed) = (&pin.version, &pin.sign_off);
        if earlier.is_none() {
            let reference = signed.reference.as_ref().map(|it| format!(" ({it})")).unwrap_or_default();
            entries.push(format!(
                "{version} was published by {} on {}{reference}",
                signed.reviewer, signed.date
            ));
            entries.extend(
                signed.broken_callers.iter().map(|name| format!("{version} knowingly breaks {name}")),
            );
        }
        if let Some(retired) = pin.retired.as_ref().filter(|_| earlier.is_none_or(|it| it.retired.is_none()))
        {
            entries.push(format!("{version} was retired by {} on {}", retired.by, retired.date));
        }
    }
    entries
}
