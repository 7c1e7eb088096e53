//! An item under review, with what its reviewer has said so far.

use std::sync::LazyLock;

use super::{
    BREAKS_CALLERS, CLASS_LOWERED, Decisions, Error, POSSIBLE_RENAME, Problem, Publication,
    UNLABELLED_DESTINATION, Workspace, policies,
};
use crate::{
    config::{Config, edit::RuleChange},
    contract::{Contract, Terms},
    json::Value,
    model::{ItemId, ItemKind, ItemPattern, SideEffect},
    pins::{Pin, Pins, SignOff, Writer},
};

static NO_TERMS: LazyLock<Terms> = LazyLock::new(Terms::default);

pub struct Candidate<'a> {
    pub id: &'a ItemId,
    pub definition: &'a Value,
    /// The newest version that is served.
    pub pin: Option<&'a Pin>,
    pub decisions: Decisions,
    /// Only what the rules that apply do not say already.
    pub rule: RuleChange,
}

impl<'a> Candidate<'a> {
    /// Until more is said, it inherits everything.
    pub fn new(id: &'a ItemId, definition: &'a Value, pins: &'a Pins) -> Self {
        let pin = pins.get(id).and_then(|item| item.newest()).map(AsRef::as_ref);
        Self { id, definition, pin, decisions: Decisions::default(), rule: RuleChange::default() }
    }

    pub fn is_tool(&self) -> bool {
        self.id.kind == ItemKind::Tool
    }

    pub fn class(&self) -> SideEffect {
        self.decisions.side_effect.or(self.pin.map(|pin| pin.side_effect)).unwrap_or(SideEffect::Read)
    }

    pub fn contract(&self) -> Contract<'a> {
        let terms = self.pin.map_or(&*NO_TERMS, |pin| &pin.terms);
        Contract { kind: self.id.kind, definition: self.definition, side_effect: self.class(), terms }
    }

    /// The keys that no access rule gives it.
    pub fn missing_keys(&self, config: &Config) -> Vec<&'static str> {
        let missing = config.access(self.id, self.class()).err().filter(|_| self.id.kind != ItemKind::Code);
        missing.map(|missing| missing.keys).unwrap_or_default()
    }

    /// Adds the reviewer's guidance to the description, which is ours from then on.
    pub fn add_guidance(&mut self, sentences: Vec<String>) {
        let ours = self.pin.and_then(|pin| pin.terms.description.as_deref());
        let current = ours.or(self.definition.get("description").and_then(Value::as_str));
        let paragraphs = current.map(|it| it.trim_end().to_owned()).into_iter().chain(sentences);
        self.decisions.terms.description = Some(Vec::from_iter(paragraphs).join("\n\n"));
    }

    /// Takes one of [`Trial::Objections`] as overruled.
    pub fn overrule(&mut self, objection: &Problem) {
        match objection.rule {
            BREAKS_CALLERS => self.decisions.break_callers = true,
            rule => drop(self.decisions.accept.insert(rule.to_owned())),
        }
    }

    pub fn rule_change(&self) -> (ItemPattern, RuleChange) {
        (ItemPattern::Item(self.id.clone()), self.rule.clone())
    }
}

/// What the publish rules make of a candidate.
pub enum Trial {
    /// A reviewer may overrule each. With none, it can be published.
    Objections(Vec<Problem>),
    Refused(Vec<Problem>),
}

impl Workspace<'_> {
    /// Changes no file.
    pub fn try_out(&self, candidate: &Candidate, config: &Config, pins: &Pins, sign_off: &SignOff) -> Trial {
        let mut config = config.clone();
        candidate.rule.apply(&mut config, ItemPattern::Item(candidate.id.clone()));
        let order = (candidate.id, &candidate.decisions);
        let mut problems = self.registry_under(&config, pins).publish(&[order], sign_off).problems;
        problems.retain(|it| it.is_error() || it.finding().is_some());
        let can_be_overruled = |it: &Problem| {
            it.finding().is_some()
                || [BREAKS_CALLERS, CLASS_LOWERED, POSSIBLE_RENAME, UNLABELLED_DESTINATION].contains(&it.rule)
        };
        if problems.iter().all(can_be_overruled) {
            Trial::Objections(problems)
        } else {
            Trial::Refused(problems)
        }
    }

    /// The policies go first: a rule for an item with no pin opens nothing.
    pub fn publish(
        &self,
        group: &[&Candidate],
        sign_off: &SignOff,
        tell: fn(&str),
    ) -> Result<Publication, Error> {
        policies::save_rules(self.folder, &Vec::from_iter(group.iter().map(|it| it.rule_change())), tell)?;
        let (config, writer) = (Config::load(self.folder)?, Writer::open(self.folder)?);
        let orders = Vec::from_iter(group.iter().map(|it| (it.id, &it.decisions)));
        let publication = self.registry_under(&config, writer.pins()).publish(&orders, sign_off);
        writer.commit(&publication.items)?;
        Ok(publication)
    }
}
