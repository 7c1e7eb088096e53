//! What a vendor's rename, of an item or of a part of one, would leave without its guard.

use std::collections::BTreeSet;

use super::{Decisions, Problem, Registry, slips, version};
use crate::{
    config::Approval,
    contract::{Contract, Guard},
    json::Value,
    model::{ItemId, ItemPattern, SideEffect, text},
    pins::{Pin, PinnedItem},
};

/// A name that `--accept` takes.
pub const POSSIBLE_RENAME: &str = "possible-rename";

impl Registry<'_> {
    /// The slips that would leave these new versions unguarded.
    pub(super) fn slips_of(&self, drafts: &[PinnedItem]) -> Vec<Problem> {
        let items = slips::by_id(self.pins.items().chain(drafts));
        let of_drafts = |slip: slips::Slip| {
            let unguarded = slip.unguarded?;
            let draft = drafts.iter().find(|draft| unguarded.matches(&draft.id))?;
            // What is left to do may come next: retiring an older version, or publishing another item.
            let is_older = slip.problem.subject.starts_with(&format!("{}@", draft.id));
            let is_fetched = slip
                .problem
                .subject
                .parse()
                .is_ok_and(|id| !items.contains_key(&id) && self.fetched(&id).is_some());
            Some(if is_older || is_fetched { slip.problem.into_warning() } else { slip.problem })
        };
        slips::in_policies(self.config, &items).into_iter().filter_map(of_drafts).collect()
    }

    /// The items that a rule or a pin may guard, and that the last fetch does not list.
    pub(super) fn unlisted(&self) -> BTreeSet<&ItemId> {
        let policies = &self.config.policies;
        let narrowed = policies.narrowings.values().flat_map(|table| table.keys());
        let ruled = policies.access.keys().chain(narrowed).filter_map(|pattern| match pattern {
            ItemPattern::Item(id) => Some(id),
            ItemPattern::Upstream(_) => None,
        });
        let is_limited = |pin: &Pin| {
            pin.terms.narrow.is_some() || !pin.terms.bind.is_empty() || pin.side_effect != SideEffect::Read
        };
        let limited = self.pins.items().filter(|item| version::baseline(item).is_some_and(is_limited));
        // A reviewer's pattern is in no fetch.
        let is_pattern = |id: &ItemId| match self.pins.get(id).and_then(version::baseline) {
            Some(pin) => pin.terms.pattern,
            None => id.name.contains('{'),
        };
        let is_gone = |id: &&ItemId| self.fetches.get(&id.upstream).is_some_and(|fetched| fetched.lacks(id));
        ruled.chain(limited.map(|item| &item.id)).filter(is_gone).filter(|id| !is_pattern(id)).collect()
    }

    /// Objects to a first version if an unlisted item has a guard that this one lacks.
    pub(super) fn possible_rename(
        &self,
        id: &ItemId,
        new: Contract,
        unlisted: &BTreeSet<&ItemId>,
    ) -> Option<Problem> {
        let mut siblings = unlisted.iter().filter(|old| (&old.upstream, old.kind) == (&id.upstream, id.kind));
        siblings.find_map(|old| {
            let access = |id| self.config.access(id, new.side_effect).ok();
            let has_rule = self.config.policies.access.contains_key(&ItemPattern::Item((*old).clone()));
            let pin = self.pins.get(old).and_then(version::baseline);
            let (guard, fix) = if has_rule && access(old) != access(id) {
                ("an access rule", "move that rule in policies/*.toml")
            } else if self.loses_narrowing(old, id) {
                ("an entry in a `narrow` table", "move that entry in policies/*.toml")
            } else if pin.is_some_and(|pin| lacks_limits(new, pin)) {
                ("a narrowing or a binding", "publish this with the same `--narrow` and `--bind`")
            } else {
                self.lost_by_write(id, new, pin.filter(|pin| pin.retired.is_none())?)?
            };
            let message = format!("`{old}` has {guard} that this lacks, and the vendor does not list it");
            let help = format!("if this is the item meant, {fix}; if not, add `--accept {POSSIBLE_RENAME}`");
            Some(Problem::error(POSSIBLE_RENAME, id, message, help))
        })
    }

    fn loses_narrowing(&self, old: &ItemId, new: &ItemId) -> bool {
        let [old, new] = [old, new].map(|id| ItemPattern::Item(id.clone()));
        let limits = |schema: &Value| schema.as_object().is_some_and(|keywords| !keywords.is_empty());
        let mut tables = self.config.policies.narrowings.values();
        tables.any(|table| table.get(&old).is_some_and(limits) && !table.contains_key(&new))
    }

    /// The guard of a write that is still in service, and its fix, if another write would take its place without.
    fn lost_by_write(&self, id: &ItemId, new: Contract, old: &Pin) -> Option<(&'static str, &'static str)> {
        let misses_condition = || match self.config.access(id, new.side_effect).map(|access| access.approval)
        {
            Ok(Approval::When(condition)) => {
                let fits = |tool: Contract| !tool.fit(Guard::Condition, &condition).arguments.is_empty();
                fits(old.contract()) && !fits(new)
            }
            _ => false,
        };
        match new.side_effect {
            SideEffect::Read => None,
            class if class < old.side_effect => Some(("a higher class", "publish this with that class")),
            _ if old.terms.key_argument.is_some() && new.terms.key_argument.is_none() => {
                Some(("a key argument", "publish this with `--key-argument`"))
            }
            _ => misses_condition()
                .then_some(("an argument that `approval` names", "give this an `approval` of its own")),
        }
    }
}

/// Whether the pin has limits that the new item lacks. Arguments may be renamed along with their tool, so
/// only a retired pin's must be among the new item's.
fn lacks_limits(new: Contract, pin: &Pin) -> bool {
    let lacks = pin.terms.bind.len() > new.terms.bind.len()
        || pin.terms.narrow.is_some() && new.terms.narrow.is_none();
    if lacks && pin.retired.is_none() {
        return true;
    }
    let has_any = |guard: &Value| !new.fit(Guard::Condition, guard).arguments.is_empty();
    let unbound = pin.terms.bind.keys().filter(|name| !new.terms.bind.contains_key(*name));
    has_any(&naming(unbound)) || new.terms.narrow.is_none() && pin.terms.narrow.as_ref().is_some_and(has_any)
}

/// The terms of a new version that refer to nothing in it. A flag that is given again is taken as meant.
pub(super) fn stale_terms(id: &ItemId, new: Contract, earlier: &Pin, decisions: &Decisions) -> Vec<Problem> {
    let (terms, given) = (new.terms, &decisions.terms);
    let bound = terms.bind.keys().filter(|name| !given.bind.contains_key(*name));
    let inherited = [
        ("bind", Some(naming(bound))),
        ("key-argument", given.key_argument.is_none().then(|| naming(&terms.key_argument))),
        ("narrow", terms.narrow.clone().filter(|_| given.narrow.is_none())),
    ];
    let mut stale = Vec::new();
    for (flag, guard) in inherited {
        let dropped = guard.iter().flat_map(|guard| new.dropped_arguments(earlier.contract(), guard));
        stale.extend(dropped.map(|argument| (flag, argument)));
    }
    // The part itself may come and go, as that is one way to vary.
    let has_parent = |definition: &Value, pointer: &str| {
        pointer.rsplit_once('/').is_some_and(|(parent, _)| definition.pointer(parent).is_some())
    };
    let moved = terms
        .ignore
        .iter()
        .filter(|it| has_parent(&earlier.definition, it) && !has_parent(new.definition, it));
    stale.extend(moved.map(|pointer| ("ignore", format!("`{pointer}`"))));
    let problem = |(flag, name): (&str, String)| {
        let message = format!("`--{flag}` names {name}, which the vendor no longer has");
        let help =
            format!("publish it with `--reset {flag}`, and with `--{flag}` for whatever took its place");
        Problem::error("stale-term", id, message, help)
    };
    stale.into_iter().map(problem).collect()
}

/// The pointers that lead nowhere in any of an item's definitions.
pub(super) fn idle_ignores(id: &ItemId, pointers: &[String], definitions: &[&Value]) -> Vec<Problem> {
    let is_idle = |pointer: &&String| {
        pointer.starts_with('/') && definitions.iter().all(|definition| definition.pointer(pointer).is_none())
    };
    let problem = |pointer: &String| {
        let (parent, last) = pointer.rsplit_once('/').unwrap_or_default();
        let parents = definitions.iter().filter_map(|definition| definition.pointer(parent)?.as_object());
        let hint = text::did_you_mean(last, parents.flat_map(|members| members.keys().map(String::as_str)));
        let message = format!("`--ignore` names `{pointer}`, which is no part of its definition{hint}");
        let help = "take the pointer from `pinwall diff`; `--reset ignore` drops those that are pinned";
        Problem::error("unknown-pointer", id, message, help)
    };
    pointers.iter().filter(is_idle).map(problem).collect()
}

/// A schema that only names these arguments.
fn naming<'a>(arguments: impl IntoIterator<Item = &'a String>) -> Value {
    Value::object([(
        "required",
        Value::Array(arguments.into_iter().map(|name| name.as_str().into()).collect()),
    )])
}
