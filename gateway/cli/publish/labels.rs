//! A plan's `[labels]`. They are saved before the pins, so that no item is ever served without its own.

use crate::{
    cli::{
        outcome::{Failure, note},
        review::{labels, plan::Row, plan_labels::LabelRow},
    },
    config::{Config, edit::RuleChange},
    flow::SendsTo,
    model::ItemPattern,
    pins::Pins,
    review::{Problem, Publication, Registry, Workspace},
};

/// Saves the labels if the plan can be published under them. If not, it returns why.
pub fn adopt(
    workspace: &mut Workspace<'_>,
    rows: &[Row],
    answers: Vec<LabelRow>,
    publish: impl Fn(&Registry<'_>) -> Publication,
) -> Result<Option<Publication>, Failure> {
    let is_answered = |row: &LabelRow| row.change != RuleChange::default();
    if !answers.is_empty() && !answers.iter().any(is_answered) && workspace.config.policies.flow.is_none() {
        note(
            "warning: the plan's [labels] are unanswered, so the data-flow rule stays off; run `pinwall review --labels`",
        );
        return Ok(None);
    }
    let pins = Pins::load(workspace.folder)?;
    let mut changes = Vec::from_iter(answers.into_iter().map(|row| with_worst_case(row, &workspace.config)));
    let mut problems = Vec::new();
    // An item whose row was deleted stays unpublished, and a rule for it would fail `check`.
    changes.retain(|(pattern, _)| {
        let is_known = match pattern {
            ItemPattern::Item(id) if pins.get(id).is_some() || rows.iter().any(|row| row.id == *id) => {
                return true;
            }
            ItemPattern::Item(id) => workspace.registry(&pins).fetched(id).is_some(),
            ItemPattern::Upstream(name) if workspace.config.settings.upstreams.contains_key(name) => {
                return true;
            }
            ItemPattern::Upstream(_) => false,
        };
        let help = "correct its name under [labels], then run `pinwall publish --plan` again";
        problems.extend(
            (!is_known).then(|| Problem::error("unknown-item", pattern, "there is no such item", help)),
        );
        false
    });
    // Items' own labels go first, since their upstream's may be looser.
    changes.sort_by_key(|(pattern, _)| matches!(pattern, ItemPattern::Upstream(_)));
    let mut config = workspace.config.clone();
    changes.iter().for_each(|(pattern, change)| change.apply(&mut config, pattern.clone()));

    let registry = workspace.registry_under(&config, &pins);
    let is_published = |problem: &Problem| {
        rows.iter().any(|row| problem.subject.split('@').next() == Some(&row.id.to_string()))
    };
    problems.extend(registry.unfit_labels().into_iter().filter(|problem| !is_published(problem)));
    problems.extend(publish(&registry).problems);
    drop(registry);
    let trial = Publication { problems, ..Publication::default() };
    if trial.is_refused() {
        return Ok(Some(trial));
    }
    labels::save(workspace.folder, &changes, labels::first_mode(&pins))?;
    workspace.config = config;
    Ok(None)
}

/// An item was asked about because its upstream's label may not fit it, so it must not fall back on that.
fn with_worst_case(
    LabelRow { pattern, mut change, leaves_sends_to_open }: LabelRow,
    config: &Config,
) -> (ItemPattern, RuleChange) {
    if leaves_sends_to_open
        && matches!(pattern, ItemPattern::Item(_))
        && labels::written(config, &pattern).1.is_none()
    {
        change.sends_to = Some(SendsTo::Anywhere);
    }
    (pattern, change)
}
