//! The offline gate: every publish rule again, over everything that is served.

use std::{collections::BTreeMap, sync::Arc};

use super::{FlowMap, Problem, Registry, difference::tokens, impact, renames, rules, slips, version};
use crate::{
    config::{Access, Caller, Discovery, Grants},
    contract::classify,
    json::Value,
    model::{ChangeClass, ItemId, ItemKind, ItemPattern, text},
    pins::{Pin, PinnedItem, Pins, in_parallel},
};

/// An item that is not retired, with the rule that applies to it.
struct Served<'a> {
    item: &'a PinnedItem,
    access: Option<Access>,
    tokens: usize,
}

impl Registry<'_> {
    pub fn check(&self) -> Vec<Problem> {
        let items: Vec<_> = self.pins.items().filter(|item| item.newest().is_some()).collect();
        let judged = in_parallel(&items, |item| (self.served(item), self.item_problems(item)));
        let (served, problems): (Vec<_>, Vec<_>) = judged.into_iter().unzip();
        let served: Vec<_> = served.into_iter().flatten().collect();

        let mut problems: Vec<_> = problems.into_iter().flatten().collect();
        problems.extend(self.name_problems(&items));
        let slips = slips::in_policies(self.config, &slips::by_id(self.pins.items()));
        problems.extend(slips.into_iter().map(|slip| slip.problem));
        problems.extend(items.iter().filter_map(|item| self.unapprovable(item)));
        problems.extend(self.code_problems());
        problems.extend(served.iter().filter_map(open_to_everyone));
        if self.config.policies.flow.is_none() {
            problems.extend(FlowMap::new(self.config, self.pins.items()).unguarded_views());
        }
        let callers: Vec<_> = self.config.policies.callers.iter().collect();
        let of_callers = in_parallel(&callers, |(name, caller)| self.caller_problems(name, caller, &served));
        problems.extend(of_callers.into_iter().flatten());
        problems
    }

    /// The labels that name an argument which their pins do not have.
    pub fn unfit_labels(&self) -> Vec<Problem> {
        let slips = super::labelled_arguments::in_labels(self.config, &slips::by_id(self.pins.items()));
        slips.into_iter().map(|slip| slip.problem).collect()
    }

    /// What was published at `base` must still be there, as it was.
    pub fn check_against(&self, base: &Pins, revision: &str) -> Vec<Problem> {
        let versions = base.items().flat_map(|item| item.versions.iter().map(move |pin| (&item.id, pin)));
        let problem = |(id, was): (&ItemId, &Arc<Pin>)| {
            let now = self
                .pins
                .get(id)
                .and_then(|item| item.versions.iter().find(|pin| pin.version == was.version));
            let (rule, what) = match now {
                None => ("version-dropped", "is gone"),
                Some(now) if now.hash != was.hash => ("version-altered", "has been replaced"),
                Some(now) if was.retired.is_some() && now.retired != was.retired => {
                    ("version-altered", "has lost the record of its retirement")
                }
                Some(_) => return None,
            };
            let message = format!("version {} is published in {revision}, and {what}", was.version);
            let help =
                "merge or restore that revision's pins, then use `pinwall publish` or `pinwall retire`";
            Some(Problem::error(rule, id, message, help))
        };
        versions.filter_map(problem).collect()
    }

    fn served<'i>(&self, item: &'i PinnedItem) -> Option<Served<'i>> {
        let newest = item.newest().filter(|pin| pin.kind != ItemKind::Code)?;
        let access = self.config.access(&item.id, newest.side_effect).ok();
        Some(Served { item, access, tokens: tokens(newest.contract(), self.prefix(&item.id)) })
    }

    fn item_problems(&self, item: &PinnedItem) -> Vec<Problem> {
        let id = &item.id;
        if !self.config.settings.upstreams.contains_key(&id.upstream) {
            let help = format!("restore it, or run `pinwall retire '{}/*'`", id.upstream);
            return vec![Problem::error("upstream-gone", id, "its upstream is not in pinwall.toml", help)];
        }
        let mut problems =
            Vec::from_iter(item.newest().and_then(|pin| self.ownership_problem(id, pin.side_effect)));
        for (index, pin) in item.versions.iter().enumerate().filter(|(_, pin)| pin.retired.is_none()) {
            // A retired neighbour may not be the version that this one was compared with.
            let replaced =
                item.versions[..index].last().filter(|pin| pin.retired.is_none()).map(AsRef::as_ref);
            let findings = self.lint(id, pin.contract(), replaced.map(|pin: &Pin| &*pin.definition));
            let mut found = rules::problems(id, pin, &findings, replaced);
            found.extend(replaced.and_then(|replaced| understated(id, replaced, pin)));
            if item.newest().is_some_and(|newest| newest.version != pin.version) {
                let version = text::shell_word(&format!("{id}@{}", pin.version));
                for problem in &mut found {
                    problem.subject = format!("{id}@{}", pin.version);
                    problem.help = format!("a version never changes, so run `pinwall retire {version}`");
                }
            } else {
                found.extend(rules::flagged(id, pin, &findings));
            }
            problems.extend(found);
        }
        if let Some(newest) = item.newest() {
            problems.extend(self.unlabelled_destinations(id, newest));
            // The part may be one that comes and goes.
            let definitions: Vec<_> = item.versions.iter().map(|pin| &*pin.definition).collect();
            let idle = renames::idle_ignores(id, &newest.terms.ignore, &definitions);
            problems.extend(idle.into_iter().map(Problem::into_warning));
        }
        problems
    }

    fn caller_problems(&self, name: &str, caller: &Caller, served: &[Served]) -> Vec<Problem> {
        let grants = &caller.grants;
        let (mut problems, mut unconstrained, mut tokens) = (Vec::new(), BTreeMap::new(), 0);
        let mut instructions = 0;
        let view = served
            .iter()
            .filter(|it| it.access.as_ref().is_some_and(|it| self.config.could_admit(it, caller)));
        for Served { item, tokens: cost, .. } in view {
            let uses = grants.constraint(&item.id);
            let is_carried = match item.id.kind {
                ItemKind::Tool => grants.discovery == Discovery::Full,
                ItemKind::Skill | ItemKind::Instructions => true,
                ItemKind::Prompt | ItemKind::Resource | ItemKind::Code => false,
            };
            if is_carried && item.select(uses, None).is_some() {
                tokens += cost;
                instructions += item.newest().map_or(0, |pin| instruction_chars(pin));
            }
            match uses {
                None => *unconstrained.entry(&item.id.upstream).or_insert(0) += 1,
                Some(_) => problems.extend(stranded(item, name, grants)),
            }
        }
        let subject = format!("caller {name}");
        if caller.issuer.is_some() && !caller.keys.is_empty() {
            let message = "its keys get every scope that its entry allows a token";
            let help = "give the keys an entry of their own, with no `issuer`";
            problems.push(Problem::warning("keys-and-issuer", &subject, message, help));
        }
        if let Some(first) = unconstrained.keys().next() {
            let upstreams: Vec<_> = unconstrained.keys().map(|name| name.as_str()).collect();
            let message = format!("it gets every new major version from {}", upstreams.join(", "));
            let help = format!("give it a constraint such as `uses = {{ \"{first}/*\" = \"^1\" }}`");
            problems.push(Problem::warning("unconstrained-caller", &subject, message, help));
        }
        if instructions > text::MAX_DESCRIPTION_CHARS {
            let message = format!(
                "its upstreams' instructions have {instructions} characters, and Claude Code keeps 2,048"
            );
            let help = "shorten the longest with `pinwall publish UPSTREAM/instructions: --description FILE`";
            problems.push(Problem::warning("long-instructions", &subject, message, help));
        }
        let limit = self.config.settings.limits.view_tokens;
        if tokens > limit {
            let message =
                format!("its view costs about {tokens} tokens, and `limits.view_tokens` is {limit}");
            let help = format!(
                "see `pinwall tools --caller {name}`, and take away the scopes that it does not need, or \
                give it `discovery = \"deferred\"`"
            );
            problems.push(Problem::warning("large-view", &subject, message, help));
        }
        problems
    }
}

fn instruction_chars(pin: &Pin) -> usize {
    let vendors = pin.definition.get("instructions").and_then(Value::as_str);
    vendors.map_or(0, |vendors| pin.terms.description.as_deref().unwrap_or(vendors).chars().count())
}

fn understated(id: &ItemId, replaced: &Pin, pin: &Pin) -> Option<Problem> {
    let announced = version::step(&replaced.version, &pin.version);
    let class =
        (announced < ChangeClass::Major).then(|| classify(replaced.contract(), pin.contract()).class)?;
    (class > announced).then(|| {
        let message = format!("the change from {} to {} is {class}", replaced.version, pin.version);
        let help = format!("retire {}, then run `pinwall publish {}`", pin.version, id.shell_word());
        Problem::error("wrong-version", id, message, help)
    })
}

fn open_to_everyone(served: &Served) -> Option<Problem> {
    served.access.as_ref().filter(|access| access.scopes.is_empty()).map(|_| {
        let help = "if that is not meant, name a scope in its access rule";
        Problem::warning("open-to-everyone", &served.item.id, "it needs no scope", help)
    })
}

/// A caller left with no version is an error, unless a reviewer chose that by retiring or breaking.
fn stranded(item: &PinnedItem, name: &str, grants: &Grants) -> Option<Problem> {
    let uses = grants.constraint(&item.id).filter(|uses| impact::working(item, Some(uses)).is_none())?;
    let was_chosen = match item.select(Some(uses), None) {
        Some(_) => item.versions.iter().any(|pin| pin.sign_off.broken_callers.contains(name)),
        // A constraint on a whole upstream need not fit each of its items.
        None => {
            item.versions.iter().any(|pin| uses.matches(&pin.version))
                || !grants.uses.contains_key(&ItemPattern::Item(item.id.clone()))
        }
    };
    let report = if was_chosen { Problem::warning } else { Problem::error };
    let message = format!("`{name}` has no version within {uses} that works");
    let help = format!("change `uses` under [callers.{name}], then run `pinwall check`");
    Some(report("broken-caller", &item.id, message, help))
}
