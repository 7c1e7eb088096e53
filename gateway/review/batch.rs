//! Choosing the items that one `publish` covers, and giving them its flags.

use std::collections::BTreeSet;

use super::{Decisions, Error, Problem, Publication, Registry, Selection, Status, digest, rules};
use crate::{
    contract::Contract,
    model::{ChangeClass, Digest, ItemId, ItemKind},
    pins::{SignOff, in_parallel},
};

impl<'a> Registry<'a> {
    /// The items that are named, alone or with their upstream.
    pub fn named(&self, selection: &'a Selection) -> BTreeSet<&'a ItemId> {
        let whole = selection.upstreams.iter().flat_map(|upstream| self.publishable(upstream));
        whole.chain(&selection.items).collect()
    }

    /// The pinned items that have changed, and apart from them, each with the reason, those that need a look
    /// of their own: they have changed by more than `most`, or are flagged under a rule that is not in `accept`.
    pub fn changed_within(
        &self,
        selection: &Selection,
        most: Option<ChangeClass>,
        accept: &BTreeSet<String>,
    ) -> (BTreeSet<&'a ItemId>, Vec<(&'a ItemId, String)>) {
        let mut pending = self.pending(selection);
        pending.retain(|it| it.status == Status::Changed && !self.is_set_aside(it.id));
        let reasons = in_parallel(&pending, |it| {
            let larger = most.and_then(|most| self.class_of_change(it.id).filter(|class| *class > most));
            self.open_flag(it.id, accept).or(larger.map(|class| class.to_string()))
        });
        let (mut within, mut left) = (BTreeSet::new(), Vec::new());
        for (it, reason) in pending.iter().zip(reasons) {
            match reason {
                Some(reason) => left.push((it.id, reason)),
                None => drop(within.insert(it.id)),
            }
        }
        (within, left)
    }

    /// The gravest flag on the fetched text that nobody has accepted, of those that would only draw a warning.
    fn open_flag(&self, id: &ItemId, accept: &BTreeSet<String>) -> Option<String> {
        let pin = self.pins.get(id)?.newest()?;
        let fetched = Contract { definition: self.fetched(id)?, ..pin.contract() };
        let flags = rules::flagged(id, pin, &self.lint(id, fetched, Some(&pin.definition)));
        let flag = flags.into_iter().find(|it| !accept.contains(it.rule))?;
        Some(format!("{}: {}", flag.rule, flag.message))
    }

    /// Publishes items under one set of flags. Those for tools pass over other items, unless no tool could be meant.
    pub fn publish_alike(
        &self,
        selection: &Selection,
        ids: BTreeSet<&ItemId>,
        decisions: &Decisions,
        sign_off: &SignOff,
    ) -> Result<Publication, Error> {
        let is_code = |id: &ItemId| id.kind == ItemKind::Code;
        let served = ids.iter().filter(|id| !is_code(id)).count();
        if decisions.terms.name.is_some() && served > 1 {
            return Err(Error::input("`--name` is for one item; run `pinwall publish` on each by itself"));
        }
        let is_tool = |id: &ItemId| id.kind == ItemKind::Tool;
        let could_mean_a_tool = |id: &&ItemId| is_tool(id) || !selection.items.contains(id);
        let for_others = ids.iter().any(could_mean_a_tool).then(|| decisions.without_tool_flags());
        let for_code = Decisions::default();
        let order = |id| match &for_others {
            _ if is_code(id) && served > 0 => (id, &for_code),
            Some(for_others) if !is_tool(id) => (id, for_others),
            _ => (id, decisions),
        };
        Ok(self.publish(&Vec::from_iter(ids.into_iter().map(order)), sign_off))
    }

    /// The digest may be of these items alone, of their upstreams or of everything: each covers them.
    pub fn unexpected(&self, selection: &Selection, expected: Digest) -> Option<Problem> {
        let (all, upstreams) = (self.pending(&Selection::default()), selection.named_upstreams());
        let digests = [
            digest(all.iter().filter(|it| selection.contains(it.id))),
            digest(
                all.iter().filter(|it| upstreams.is_empty() || upstreams.contains(it.id.upstream.as_str())),
            ),
            digest(&all),
        ];
        (!digests.contains(&expected)).then(|| {
            let message = "these are not the differences that `diff` printed that digest for";
            Problem::error(
                "unexpected",
                "--expect",
                message,
                "run `pinwall diff` on the same items, and read it again",
            )
        })
    }
}
