//! Publishing a plan: first its access rules, so that no item is ever served without its own, then its pins.

use super::{Plan, Row, RuleAnswers, seen};
use crate::{
    config::{Config, edit::RuleChange},
    flow::SendsTo,
    model::{ItemId, ItemPattern, SideEffect},
    pins::{Pins, SignOff},
    review::{Error, Problem, Publication, Registry, Workspace, labels, policies},
};

impl Plan {
    pub fn items(&self) -> impl Iterator<Item = &ItemId> {
        self.rows.iter().map(|row| &row.id)
    }

    /// Like [`Registry::publish`], this writes nothing.
    pub fn publish(&self, registry: &Registry, sign_off: &SignOff) -> Publication {
        let mut problems = Vec::new();
        problems
            .extend(self.rows.iter().filter_map(|row| row.staleness(registry).or_else(|| row.unconfirmed())));
        problems.extend(self.rules.iter().filter_map(|rule| self.misplaced_repeats(rule, registry.pins)));
        if !problems.is_empty() {
            return Publication::refusal(problems);
        }
        registry.publish(&Vec::from_iter(self.rows.iter().map(|row| (&row.id, &row.decisions))), sign_off)
    }

    /// Saves the access rules if `publish` succeeds under them. If not, it returns why.
    pub fn adopt_rules(
        &self,
        workspace: &mut Workspace<'_>,
        publish: impl Fn(&Registry<'_>) -> Publication,
        tell: fn(&str),
    ) -> Result<Option<Publication>, Error> {
        let is_answered =
            self.rules.iter().any(|it| it.change.untrusted.is_some() || it.change.sends_to.is_some());
        let is_open = self.rules.iter().any(|it| it.leaves_sends_to_open || it.leaves_untrusted_open);
        let has_flow =
            is_answered || self.is_for_labels && !is_open || workspace.config.policies.flow.is_some();
        if is_open && !has_flow {
            tell(
                "warning: the plan's labels are unanswered, so the data-flow rule stays off; run `pinwall review --labels`",
            );
        }
        let change = |it: &RuleAnswers| {
            (
                it.pattern.clone(),
                if has_flow { it.with_worst_case(&workspace.config) } else { it.change.clone() },
            )
        };
        let mut changes = Vec::from_iter(self.rules.iter().map(change));
        changes.retain(|(_, change)| *change != RuleChange::default());
        if changes.is_empty() && !self.is_for_labels {
            return Ok(None);
        }
        // Items' own labels go first, since their upstream's may be looser.
        changes.sort_by_key(|(pattern, _)| matches!(pattern, ItemPattern::Upstream(_)));
        let (mut config, pins) = (workspace.config.clone(), Pins::load(workspace.folder)?);
        // An item whose row was deleted stays unpublished, and a rule for it would fail `check`.
        let registry = workspace.registry(&pins);
        changes.retain(|(pattern, _)| match pattern {
            ItemPattern::Item(id) => self.serves(id, &pins) || registry.fetched(id).is_none(),
            ItemPattern::Upstream(_) => true,
        });
        drop(registry);
        changes.iter().for_each(|(pattern, change)| change.apply(&mut config, pattern.clone()));

        let registry = workspace.registry_under(&config, &pins);
        let is_published = |problem: &Problem| {
            self.items().any(|id| problem.subject.split('@').next() == Some(&id.to_string()))
        };
        let mut problems = Vec::from_iter(changes.iter().filter_map(|(it, _)| self.unknown(it, &registry)));
        problems.extend(registry.unfit_labels().into_iter().filter(|problem| !is_published(problem)));
        problems.extend(publish(&registry).problems);
        drop(registry);
        if problems.iter().any(Problem::is_error) {
            return Ok(Some(Publication::refusal(problems)));
        }
        policies::save_rules(workspace.folder, &changes, tell)?;
        if has_flow {
            policies::turn_flow_on(workspace.folder, labels::first_mode(&pins), tell)?;
        }
        workspace.config = config;
        Ok(None)
    }

    /// Whether the item has a pin once the plan is published.
    fn serves(&self, id: &ItemId, pins: &Pins) -> bool {
        pins.get(id).is_some() || self.rows.binary_search_by(|row| row.id.cmp(id)).is_ok()
    }

    fn unknown(&self, pattern: &ItemPattern, registry: &Registry) -> Option<Problem> {
        let is_known = match pattern {
            ItemPattern::Item(id) => self.serves(id, registry.pins),
            ItemPattern::Upstream(name) => registry.config.settings.upstreams.contains_key(name),
        };
        let help = "correct its name in the plan, then run `pinwall publish --plan` again";
        (!is_known).then(|| Problem::error("unknown-item", pattern, "there is no such item", help))
    }

    /// The rule would do nothing today, and would turn the guard off unseen once the class is raised.
    fn misplaced_repeats(&self, rule: &RuleAnswers, pins: &Pins) -> Option<Problem> {
        rule.change.repeats?;
        let row = self.rows.iter().find(|row| rule.pattern.matches(&row.id))?;
        let pinned = || Some(pins.get(&row.id)?.newest()?.side_effect);
        (!row.decisions.side_effect.or_else(pinned).is_some_and(SideEffect::is_ledgered)).then(|| {
            let message = "`repeats` applies only to a `write_non_idempotent` or `irreversible` tool";
            let help = "delete it from the row or change the class, then run `pinwall publish --plan` again";
            Problem::error("not-ledgered", &row.id, message, help)
        })
    }
}

impl Row {
    /// A later fetch may have replaced the definition that the reviewer decided on.
    fn staleness(&self, registry: &Registry) -> Option<Problem> {
        (seen(registry.fetched(&self.id)?) != self.seen).then(|| {
            let help = "write a new plan with `pinwall review --plan FILE`, or delete the row";
            Problem::error("unexpected", &self.id, "a fetch has changed it since the plan was written", help)
        })
    }

    fn unconfirmed(&self) -> Option<Problem> {
        (self.confirmed == Some(false)).then(|| {
            let item = self.id.shell_word();
            let help = format!(
                "read `pinwall diff {item}`, then set `confirmed = true` in its row, or delete the row"
            );
            Problem::error(
                "unconfirmed",
                &self.id,
                "it is flagged or breaking, and its row is not confirmed",
                help,
            )
        })
    }
}

impl RuleAnswers {
    /// An item was asked about because its upstream's label may not fit it, so it must not fall back on that.
    fn with_worst_case(&self, config: &Config) -> RuleChange {
        let (mut change, written) = (self.change.clone(), policies::written(config, &self.pattern));
        if matches!(self.pattern, ItemPattern::Item(_)) {
            if self.leaves_sends_to_open && written.sends_to.is_none() {
                change.sends_to = Some(SendsTo::Anywhere);
            }
            if self.leaves_untrusted_open && written.untrusted.is_none() {
                change.untrusted = Some(true);
            }
        }
        change
    }
}
