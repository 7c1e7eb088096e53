//! Which items a review asks for their data-flow labels, and what it suggests. An upstream's labels cover all
//! but the items that differ from them.

use super::{Candidate, Selection, UNLABELLED_DESTINATION, left_out, policies::written};
use crate::{
    config::Config,
    contract::Declared,
    flow::{ArgumentPath, Mode, SendsTo},
    model::{ItemId, ItemKind, ItemPattern, SideEffect},
    pins::{Pin, Pins},
};

/// The mode of a `[flow]` table that comes with the first labels. Agents that are at work already are only
/// observed, since an item with no label yet would be held.
pub fn first_mode(pins: &Pins) -> Mode {
    if pins.items().any(|item| applies_to(&item.id)) { Mode::Observe } else { Mode::Enforce }
}

/// Whether a review asks for labels without being told to.
pub fn are_asked(config: &Config, pins: &Pins) -> bool {
    config.policies.flow.is_some() || first_mode(pins) == Mode::Enforce
}

/// Whether labels mean anything for it. Skills and instructions are served from their pins.
pub fn applies_to(id: &ItemId) -> bool {
    matches!(id.kind, ItemKind::Tool | ItemKind::Prompt | ItemKind::Resource)
}

/// The served items that can have labels, a list for each upstream.
pub fn pinned<'a>(pins: &'a Pins, selection: &Selection) -> Vec<Vec<Candidate<'a>>> {
    let mut upstreams: Vec<Vec<Candidate>> = Vec::new();
    for item in pins.items().filter(|item| selection.contains(&item.id) && applies_to(&item.id)) {
        let Some(pin) = item.newest() else { continue };
        let candidate = Candidate::new(&item.id, &pin.definition, pins);
        match upstreams.last_mut().filter(|items| items[0].id.upstream == item.id.upstream) {
            Some(items) => items.push(candidate),
            None => upstreams.push(vec![candidate]),
        }
    }
    upstreams
}

impl Candidate<'_> {
    /// Whether its upstream's `sends_to` does not fit it, or its own no longer does.
    pub fn needs_label(&self, config: &Config) -> bool {
        applies_to(self.id)
            && (self.differs(config) || self.pin.is_some_and(|pin| self.outdates(pin, config)))
    }

    fn differs(&self, config: &Config) -> bool {
        let (id, contract) = (self.id, self.contract());
        let is_fixed = id.kind == ItemKind::Resource && !id.name.contains('{');
        if is_fixed || written(config, &ItemPattern::Item(id.clone())).sends_to.is_some() {
            return false;
        }
        match written(config, &ItemPattern::Upstream(id.upstream.clone())).sends_to {
            Some(SendsTo::Arguments(paths)) => {
                paths.iter().all(|path| contract.declares(path) != Declared::Yes)
                    || !left_out(config, id, contract).is_empty()
            }
            Some(SendsTo::Anywhere) => !contract.destination_arguments().is_empty(),
            Some(SendsTo::Nowhere) | None => {
                contract.side_effect != SideEffect::Read || !contract.destination_arguments().is_empty()
            }
        }
    }

    /// Whether it gains a destination that its label leaves out, or loses one that the label names.
    fn outdates(&self, pin: &Pin, config: &Config) -> bool {
        let (contract, known) = (self.contract(), left_out(config, self.id, pin.contract()));
        let is_gone = |path: &ArgumentPath| {
            pin.contract().declares(path) == Declared::Yes && contract.declares(path) != Declared::Yes
        };
        left_out(config, self.id, contract).iter().any(|path| !known.contains(path))
            || config.labels(self.id, self.class()).sends_to.arguments().iter().any(is_gone)
    }

    /// The arguments that its label names now, and those that look like destinations.
    pub fn likely_destinations(&self, config: &Config) -> Vec<ArgumentPath> {
        let (contract, now) = (self.contract(), config.labels(self.id, self.class()).sends_to);
        let found = contract.destination_arguments();
        let is_own = |path: &&ArgumentPath| contract.declares(path) == Declared::Yes && !found.contains(path);
        now.arguments().iter().filter(is_own).chain(&found).cloned().collect()
    }

    /// The reviewer has seen the likely destinations, so what the answer leaves out is left out on purpose.
    pub fn label(&mut self, sends_to: SendsTo) {
        self.rule.sends_to = Some(sends_to);
        self.decisions.accept.insert(UNLABELLED_DESTINATION.to_owned());
    }

    /// Whether it was just labelled as reaching outside, which usually brings something back, while its results
    /// count as trusted only because its upstream's do.
    pub fn may_bring_text_back(&self, config: &Config) -> bool {
        self.rule.sends_to.as_ref().is_some_and(|to| *to != SendsTo::Nowhere)
            && !config.labels(self.id, self.class()).untrusted
            && written(config, &ItemPattern::Item(self.id.clone())).untrusted.is_none()
    }
}
