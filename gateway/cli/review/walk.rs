//! The interactive review: one item at a time, each saved as soon as it is decided.

use anstyle::Style;

use super::{
    labels,
    prompt::{Stop, choose, confirm},
    questions::Answers,
};
use crate::{
    cli::{
        outcome::{Outcome, Verdict, columns, say},
        problems::{self, Stream},
        publish::announce,
    },
    config::{
        Config,
        edit::{self, RuleChange},
    },
    contract::{Contract, Declared, Rule, Severity, Terms},
    flow::{ArgumentPath, Mode},
    json::Value,
    model::{ItemId, ItemKind, ItemPattern, SideEffect, text},
    pins::{Pin, Pins, Retirement, SignOff, Writer},
    review::{
        BREAKS_CALLERS, CLASS_LOWERED, POSSIBLE_RENAME, Selection, UNLABELLED_DESTINATION, Workspace,
        left_out,
        page::{Card, Terminal, count},
    },
};

struct Walk<'a> {
    workspace: Workspace<'a>,
    sign_off: &'a SignOff,
    /// The mode of a `[flow]` table that it may add. `None` if it asks for no labels.
    labelling: Option<Mode>,
}

pub fn run(workspace: Workspace, selection: &Selection, sign_off: &SignOff) -> Outcome {
    let pins = Pins::load(workspace.folder)?;
    let mut queue: Vec<_> =
        workspace.registry(&pins).diff(selection).changes.iter().map(|it| it.item.clone()).collect();
    // A first version of code is shown before an item takes it along. An upgrade comes after its definitions,
    // so that a running gateway withholds none of them meanwhile.
    queue.sort_by_key(|id| match (id.kind, pins.get(id)) {
        (ItemKind::Code, None) => 0,
        (ItemKind::Code, Some(_)) => 2,
        _ => 1,
    });
    let labelling = labels::are_asked(&workspace.config, &pins).then(|| labels::first_mode(&pins));
    let mut walk = Walk { workspace, sign_off, labelling };
    let mut decided = 0;
    for (index, id) in queue.iter().enumerate() {
        let progress = format!("── {} of {} ", index + 1, queue.len());
        say(format_args!("\n{0}{progress:─<1$}{0:#}", Style::new().dimmed(), columns().unwrap_or(80)));
        match walk.item(id) {
            Ok(is_decided) => decided += usize::from(is_decided),
            Err(Stop::Quit) => break,
            Err(Stop::Failed(failure)) => return Err(failure),
        }
    }
    match queue.len() - decided {
        0 if decided == 0 => say("Nothing to review: the last fetch matches the pins."),
        0 => say(format_args!("\nDecided {}. Run `pinwall check`, then commit.", count(decided, "item"))),
        left => say(format_args!(
            "\nDecided {}; `pinwall review` goes on with the other {left}.",
            count(decided, "item")
        )),
    }
    Ok(Verdict::fine_if(decided == queue.len()))
}

impl Walk<'_> {
    /// Returns whether the item was decided. The fetch stays in memory, so what is shown is what is pinned.
    fn item(&mut self, id: &ItemId) -> Result<bool, Stop> {
        self.workspace.config = Config::load(self.workspace.folder)?;
        let pins = Pins::load(self.workspace.folder)?;
        let registry = self.workspace.registry(&pins);
        let Some(pending) = registry.pending_on(id) else { return Ok(true) };
        let difference = registry.difference(&pending);
        let pin = pins.get(id).and_then(|item| item.newest()).map(AsRef::as_ref);
        let Some((definition, _)) = pending.fetched else {
            show(&Card::of(&difference));
            return self.offer_retirement(id);
        };
        let is_code = id.kind == ItemKind::Code;
        let pin = pin.filter(|_| !is_code);
        // The differences come last, next to the question.
        if let Some(pin) = pin {
            let contract = Contract { definition, ..pin.contract() };
            show(&Card::served(&contract.served(registry.prefix(id), contract)));
        }
        show(&Card::of(&difference));

        let (definition, suggested_ignores) = (definition.clone(), difference.suggested_ignores);
        let definition = &definition;
        drop(registry);

        let mut offers = vec!["publish"];
        offers.extend(pin.map(|_| "edit the terms first"));
        offers.extend(suggested_ignores.first().map(|_| "ignore what varies"));
        offers.extend(["skip", "quit"]);
        loop {
            let mut answers = Answers::default();
            match choose(&offers)? {
                "skip" => return Ok(false),
                "quit" => return Err(Stop::Quit),
                "ignore what varies" => {
                    if pin.is_none() {
                        answers = Answers::ask(&self.workspace, id, definition, None)?;
                    }
                    answers.decisions.terms.ignore.clone_from(&suggested_ignores)
                }
                "publish" if pin.is_some() || is_code => {}
                _ => answers = Answers::ask(&self.workspace, id, definition, pin)?,
            }
            self.label(id, definition, pin, &mut answers)?;
            if self.settle(id, &pins, &mut answers)? && self.save(id, &answers)? {
                return Ok(true);
            }
        }
    }

    /// Asks about the upstream if nobody has yet, and about the item if it differs or gains a destination.
    fn label(
        &mut self,
        id: &ItemId,
        definition: &Value,
        pin: Option<&Pin>,
        answers: &mut Answers,
    ) -> Result<(), Stop> {
        let Some(mode) = self.labelling.filter(|_| labels::applies_to(id)) else { return Ok(()) };
        let no_terms = Terms::default();
        let side_effect =
            answers.decisions.side_effect.or(pin.map(|pin| pin.side_effect)).unwrap_or(SideEffect::Read);
        let terms = pin.map_or(&no_terms, |pin| &pin.terms);
        let contract = Contract { kind: id.kind, definition, side_effect, terms };
        let fits = |path: &ArgumentPath| {
            let mut siblings = self.workspace.fetches.get(&id.upstream).into_iter().flat_map(|it| &it.items);
            siblings.any(|(id, definition)| {
                Contract { kind: id.kind, definition, terms: &no_terms, ..contract }.declares(path)
                    == Declared::Yes
            })
        };
        labels::ask_upstream(self.workspace.folder, &id.upstream, mode, fits)?;
        self.workspace.config = Config::load(self.workspace.folder)?;

        let config = &self.workspace.config;
        let is_outdated = |pin: &Pin| {
            let known = left_out(config, id, pin.contract());
            let is_gone = |path: &ArgumentPath| {
                pin.contract().declares(path) == Declared::Yes && contract.declares(path) != Declared::Yes
            };
            left_out(config, id, contract).iter().any(|path| !known.contains(path))
                || config.labels(id, side_effect).sends_to.arguments().iter().any(is_gone)
        };
        if labels::differs(config, id, contract) || pin.is_some_and(is_outdated) {
            labels::ask_item(config, id, contract, &mut answers.rule)?;
            // The reviewer has just seen them, and what the answer leaves out is left out on purpose.
            answers.decisions.accept.insert(UNLABELLED_DESTINATION.to_owned());
        }
        Ok(())
    }

    /// Tries the publish rules, and asks about each objection that a reviewer may overrule.
    fn settle(&self, id: &ItemId, pins: &Pins, answers: &mut Answers) -> Result<bool, Stop> {
        let config = answers.applied_to(&self.workspace.config, id);
        let registry = self.workspace.registry_under(&config, pins);
        let trial = registry.publish(&[(id, &answers.decisions)], self.sign_off);
        let (errors, warnings): (Vec<_>, Vec<_>) = trial.problems.into_iter().partition(|it| it.is_error());
        let is_acceptable = |rule: &str| {
            [CLASS_LOWERED, POSSIBLE_RENAME, UNLABELLED_DESTINATION].contains(&rule)
                || rule.parse().is_ok_and(|it: Rule| it.severity() == Severity::Block)
        };
        if !errors.iter().all(|it| is_acceptable(it.rule) || it.rule == BREAKS_CALLERS) {
            problems::show(&errors, Stream::Output);
            return Ok(false);
        }
        problems::show(&warnings, Stream::Output);
        for error in errors {
            if !confirm(&format!("{}: {}. Publish anyway?", error.rule, error.message))? {
                return Ok(false);
            }
            match error.rule {
                BREAKS_CALLERS => answers.decisions.break_callers = true,
                rule => drop(answers.decisions.accept.insert(rule.to_owned())),
            }
        }
        Ok(true)
    }

    /// The policy goes first: a rule for an item with no pin opens nothing.
    fn save(&self, id: &ItemId, answers: &Answers) -> Result<bool, Stop> {
        let folder = self.workspace.folder;
        let edit_policies = || {
            if let Some((team, on_call)) = &answers.new_team {
                say(format_args!("added the team to {}", edit::add_team(folder, team, on_call)?));
            }
            if answers.rule != RuleChange::default() {
                let file = edit::set_access_rule(folder, &ItemPattern::Item(id.clone()), &answers.rule)?;
                say(format_args!("wrote its access rule to {file}"));
            }
            Ok::<_, edit::EditError>(())
        };
        if let Err(error) = edit_policies() {
            say(text::visible(&error.to_string()));
            return Ok(false);
        }
        let (config, writer) = (Config::load(folder)?, Writer::open(folder)?);
        let publication = self
            .workspace
            .registry_under(&config, writer.pins())
            .publish(&[(id, &answers.decisions)], self.sign_off);
        writer.commit(&publication.items)?;
        if publication.is_refused() {
            problems::show(&publication.problems, Stream::Output);
        }
        publication.published.iter().for_each(announce);
        Ok(!publication.is_refused())
    }

    fn offer_retirement(&self, id: &ItemId) -> Result<bool, Stop> {
        match choose(&["retire", "skip", "quit"])? {
            "retire" => {}
            "skip" => return Ok(false),
            _ => return Err(Stop::Quit),
        }
        let writer = Writer::open(self.workspace.folder)?;
        let retirement = Retirement { by: self.sign_off.reviewer.clone(), date: self.sign_off.date };
        let retire = |item| self.workspace.registry(writer.pins()).retire(item, None, &retirement, &[]).0;
        let retired = writer.pins().get(id).map(retire);
        writer.commit(retired.as_slice())?;
        say(format_args!("retired {}", text::one_line(&id.to_string())));
        Ok(true)
    }
}

fn show(card: &Card) {
    say(format_args!("{}\n", Terminal(card, columns())));
}
