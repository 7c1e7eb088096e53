//! The rules that each served version must meet, when it is published and at every `check` after that.

use super::{Problem, Registry};
use crate::{
    config::Approval,
    contract::{Contract, Draft, Finding, Severity, lint},
    json::Value,
    model::{ItemId, ItemKind, SideEffect},
    pins::{Acceptance, Pin, PinnedItem},
};

/// A name that `--accept` takes besides the lint rules'.
pub const CLASS_LOWERED: &str = "class-lowered";

impl Registry<'_> {
    pub(super) fn lint(&self, id: &ItemId, contract: Contract, previous: Option<&Value>) -> Vec<Finding> {
        let Contract { definition, terms, side_effect, .. } = contract;
        lint(Draft { id, definition, terms, side_effect: Some(side_effect), previous }, self.neighbours())
    }

    /// Someone must answer for the item, and a rule must say who sees it.
    pub(super) fn ownership_problem(&self, id: &ItemId, class: SideEffect) -> Option<Problem> {
        if id.kind == ItemKind::Code {
            return None;
        }
        let owner = match self.config.access(id, class) {
            Ok(access) => access.owner,
            Err(missing) => {
                let message = format!("no access rule gives it `{}`", missing.keys.join("` or `"));
                let help = format!(
                    "set that under [access.\"{}/*\"] or the item's own rule in policies/*.toml, or run `pinwall review`",
                    id.upstream
                );
                return Some(Problem::error("no-access-rule", id, message, help));
            }
        };
        let (message, help) = match self.config.policies.teams.get(&owner) {
            Some(team) if !team.retired => return None,
            Some(_) => ("is retired", "name another `owner` in policies/*.toml".to_owned()),
            None => ("is not a team", format!("add [teams.{owner}] with `on_call` to policies/*.toml")),
        };
        let help = format!("{help}, then run `pinwall check`");
        Some(Problem::error("no-owner", id, format!("its owner `{owner}` {message}"), help))
    }

    /// Only a tool call can be approved, so anything else that needs approval is never served.
    pub(super) fn unapprovable(&self, item: &PinnedItem) -> Option<Problem> {
        let id = &item.id;
        let access = self.config.access(id, item.newest()?.side_effect).ok()?;
        let is_requested = matches!(id.kind, ItemKind::Prompt | ItemKind::Resource | ItemKind::Skill);
        (is_requested && access.approval != Approval::Never).then(|| {
            let message = "it needs approval, which only a tool call can get, so it is always withheld";
            let rule = toml_edit::Key::new(id.to_string());
            let help = format!("set `approval = \"never\"` under [access.{rule}], then run `pinwall check`");
            Problem::warning("approval-withholds", id, message, help)
        })
    }
}

/// What is wrong with one version, given its findings and the version that it replaced.
pub(super) fn problems(id: &ItemId, pin: &Pin, findings: &[Finding], replaced: Option<&Pin>) -> Vec<Problem> {
    let item = id.shell_word();
    let faults = pin.contract().faults().into_iter().map(|fault| {
        Problem::error(
            "invalid-contract",
            id,
            fault,
            format!("mend that, then run `pinwall publish {item}` again"),
        )
    });
    let mut problems: Vec<_> = faults.collect();
    for finding in findings.iter().filter(|finding| finding.severity == Severity::Block) {
        if !is_accepted(pin, &acceptance(finding)) {
            let Finding { rule, path, message, .. } = finding;
            let help = format!(
                "read it with `pinwall diff {item}`; if it is harmless, publish with `--accept {rule}`"
            );
            problems.push(Problem::error(rule.as_str(), id, located(message, path), help));
        }
    }
    if let Some(replaced) = replaced
        && lowering(replaced, pin.side_effect).is_some_and(|lowering| !is_accepted(pin, &lowering))
    {
        let help =
            format!("if the lower class is right, run `pinwall publish {item} --accept {CLASS_LOWERED}`");
        problems.push(class_lowered(id, replaced.side_effect, pin.side_effect, help));
    }
    problems
}

/// The serious findings that do not block, and that the version's reviewer has not accepted.
pub(super) fn flagged(id: &ItemId, pin: &Pin, findings: &[Finding]) -> Vec<Problem> {
    let is_open = |it: &&Finding| {
        it.severity == Severity::Warn && it.rule.is_serious() && !is_accepted(pin, &acceptance(it))
    };
    let problem = |Finding { rule, path, message, .. }: &Finding| {
        let item = id.shell_word();
        let help = format!(
            "if that is harmless, run `pinwall publish {item} --accept {rule}`; if not, `pinwall retire {item}`"
        );
        Problem::warning(rule.as_str(), id, located(message, path), help)
    };
    findings.iter().filter(is_open).map(problem).collect()
}

pub(super) fn located(message: &str, path: &str) -> String {
    if path.is_empty() { message.to_owned() } else { format!("{message} (at {path})") }
}

pub(super) fn class_lowered(id: &ItemId, from: SideEffect, to: SideEffect, help: String) -> Problem {
    Problem::error(CLASS_LOWERED, id, format!("its class drops from {from} to {to}"), help)
}

pub(super) fn acceptance(finding: &Finding) -> Acceptance {
    Acceptance { rule: finding.rule.to_string(), path: finding.path.clone(), flagged: finding.digest }
}

/// What a reviewer must accept to give the successor of `replaced` this class.
pub(super) fn lowering(replaced: &Pin, class: SideEffect) -> Option<Acceptance> {
    let acceptance =
        || Acceptance { rule: CLASS_LOWERED.into(), path: "/side_effect".into(), flagged: replaced.hash };
    (class < replaced.side_effect).then(acceptance)
}

/// The flagged text may have moved within the definition, but not changed.
pub(super) fn is_accepted(pin: &Pin, wanted: &Acceptance) -> bool {
    pin.sign_off.accepted.iter().any(|it| it.rule == wanted.rule && it.flagged == wanted.flagged)
}
