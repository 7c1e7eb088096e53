//! The ways out that a change to the pins or the policies opens, or guards less than before.

use std::collections::{BTreeMap, HashMap};

use serde::Serialize;

use super::{
    Selection,
    destinations::quoted,
    flows::{FlowMap, Guard, ViewFlows, WayOut},
};
use crate::{
    flow::{SendsTo, Trusted},
    model::ItemId,
};

#[derive(Debug, Serialize)]
pub struct Opening {
    pub item: ItemId,
    pub change: String,
    /// Such as `caller support-bot`.
    pub views: Vec<String>,
}

pub(super) fn between(before: &FlowMap<'_>, after: &FlowMap<'_>, selection: &Selection) -> Vec<Opening> {
    let earlier = before.viewers();
    let mut openings = BTreeMap::<_, Vec<String>>::new();
    for viewer in after.viewers() {
        let was = earlier.iter().find(|it| (it.kind, it.name) == (viewer.kind, viewer.name));
        let more_agree = was.is_some_and(|was| before.who_agrees(was) < after.who_agrees(&viewer));
        let (was, is) = (was.map(|viewer| before.view(viewer)), after.view(&viewer));
        let (old, new) = (was.as_ref().map(by_item).unwrap_or_default(), by_item(&is));
        for id in is.items.iter().map(|item| item.id()).filter(|id| selection.contains(id)) {
            let old = old.get(id).filter(|old| old.guard != Guard::NotNeeded);
            let change = match (old, new.get(id)) {
                (None, Some(new)) if new.guard != Guard::NotNeeded => {
                    Some(format!("a new way out, to {}: {}", new.target(), new.rule()))
                }
                (Some(old), new) if old.guard >= Guard::Destinations => {
                    loosening((before, old), (after, new), more_agree)
                }
                _ => None,
            };
            if let Some(change) = change {
                openings.entry((id.clone(), change)).or_default().push(is.title());
            }
        }
    }
    openings.into_iter().map(|((item, change), views)| Opening { item, change, views }).collect()
}

fn by_item<'a>(view: &ViewFlows<'a>) -> HashMap<&'a ItemId, WayOut<'a>> {
    view.ways_out.iter().map(|way| (way.item.id(), *way)).collect()
}

/// For a way out that the rule guarded before.
fn loosening(
    (before, old): (&FlowMap<'_>, &WayOut<'_>),
    (after, new): (&FlowMap<'_>, Option<&WayOut<'_>>),
    more_agree: bool,
) -> Option<String> {
    let Some(new) = new else { return Some("never held now: it is labelled as sending nowhere".into()) };
    if new.guard < Guard::Destinations {
        return Some(format!("never held now: {}", new.rule()));
    }
    let mut changes = Vec::new();
    if let (Guard::Destinations, SendsTo::Arguments(paths)) = (new.guard, &new.item.access.labels.sends_to) {
        if old.guard == Guard::EveryCall {
            changes.push(format!("held only for an untrusted {} now", quoted(paths)));
        } else {
            let listed = old.item.access.labels.sends_to.arguments().iter();
            let dropped = Vec::from_iter(listed.filter(|path| !paths.contains(path)).cloned());
            changes
                .extend((!dropped.is_empty()).then(|| format!("{} is no longer checked", quoted(&dropped))));
        }
        let known = trusted(before, old);
        let added = trusted(after, new).into_iter().filter(|entry| !known.contains(entry));
        let added = Vec::from_iter(added.map(ToString::to_string));
        changes.extend((!added.is_empty()).then(|| format!("it now trusts {}", added.join(", "))));
    }
    // Whoever agrees to a destructive call has had no reason to look for data in it.
    let (was, is) = (&old.item.access.labels, &new.item.access.labels);
    let reaches_further = match &was.sends_to {
        SendsTo::Nowhere => is.is_way_out(),
        SendsTo::Arguments(_) => is.sends_to == SendsTo::Anywhere,
        SendsTo::Anywhere => false,
    };
    if was.destructive && reaches_further && new.guard == Guard::EveryCall {
        changes.push(format!("it now sends to {}: {}", new.target(), new.rule()));
    }
    changes.extend(more_agree.then(|| "whoever asks may now agree".to_owned()));
    (!changes.is_empty()).then(|| changes.join("; "))
}

fn trusted<'a>(map: &FlowMap<'a>, way: &WayOut<'a>) -> Vec<&'a Trusted> {
    let shared = map.config.policies.flow.iter().flat_map(|flow| &flow.trusted);
    shared.chain(&way.item.access.labels.trusted).collect()
}
