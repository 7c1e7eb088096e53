//! What a reviewer settles about an item before it is published.

use std::collections::BTreeSet;

use super::{
    prompt::{Stop, ask, ask_text},
    repeats,
};
use crate::{
    cli::outcome::say,
    config::{self, Config, Team, edit::RuleChange},
    json::Value,
    model::{Clearance, ItemId, ItemKind, ItemPattern, SideEffect},
    pins::Pin,
    review::{Decisions, Hint, Term, Workspace},
};

const CLASSES: [(SideEffect, &str); 4] = [
    (SideEffect::Read, "changes nothing"),
    (SideEffect::WriteIdempotent, "twice is the same as once, so it is retried"),
    (SideEffect::WriteNonIdempotent, "twice does harm, so it is never sent again"),
    (SideEffect::Irreversible, "cannot be undone, so each call needs approval"),
];

/// With the default, the item inherits everything.
#[derive(Default)]
pub struct Answers {
    pub decisions: Decisions,
    /// Only what the rules that apply do not say already.
    pub rule: RuleChange,
    /// A team to add, and who is on call for it.
    pub new_team: Option<(String, String)>,
}

impl Answers {
    pub fn ask(
        workspace: &Workspace,
        id: &ItemId,
        definition: &Value,
        pin: Option<&Pin>,
    ) -> Result<Self, Stop> {
        let mut answers = Self::default();
        let mut class = SideEffect::Read;
        if id.kind == ItemKind::Tool {
            class = ask_class(definition, pin.map(|pin| pin.side_effect))?;
            answers.decisions.side_effect = Some(class);
            if repeats::is_offered(&workspace.config, id, Some(class)) {
                answers.rule.repeats = Some(repeats::ask()?);
            }
            answers.ask_narrowing(workspace, pin)?;
        }
        answers.ask_audience(&workspace.config, id, class)?;
        if id.kind == ItemKind::Tool {
            answers.ask_guidance(definition, pin)?;
        }
        Ok(answers)
    }

    /// The config as it will be, so that the publish rules can be tried before any file changes.
    pub fn applied_to(&self, config: &Config, id: &ItemId) -> Config {
        let mut config = config.clone();
        if let Some((team, on_call)) = self.new_team.clone() {
            config.policies.teams.insert(team, Team { on_call, retired: false });
        }
        self.rule.apply(&mut config, ItemPattern::Item(id.clone()));
        config
    }

    fn ask_narrowing(&mut self, workspace: &Workspace, pin: Option<&Pin>) -> Result<(), Stop> {
        let default = if pin.is_some_and(|pin| pin.terms.narrow.is_some()) { "as pinned" } else { "no" };
        let question = "Narrow its arguments? Give a JSON Schema, or a file that holds one";
        let (narrow, reset) = ask(question, default, |answer| match answer {
            "as pinned" => Ok((None, None)),
            "no" | "n" => Ok((None, Some(Term::Narrow))),
            _ if answer.starts_with('{') => {
                Ok((Some(Value::parse(answer.as_bytes()).map_err(|error| error.to_string())?), None))
            }
            path => Ok((
                Some(config::read_json(&workspace.folder.root.join(path)).map_err(|it| it.to_string())?),
                None,
            )),
        })?;
        self.decisions.terms.narrow = narrow;
        self.decisions.reset.extend(reset);
        Ok(())
    }

    fn ask_audience(&mut self, config: &Config, id: &ItemId, class: SideEffect) -> Result<(), Stop> {
        // Blanks in place of missing keys let the other keys' values show, and offer no default themselves.
        let missing = config.access(id, class).err().map(|missing| missing.keys).unwrap_or_default();
        let rule = RuleChange {
            owner: missing.contains(&"owner").then(String::new),
            scopes: missing.iter().any(|key| key.ends_with("scopes")).then(|| [String::new()].into()),
            ..RuleChange::default()
        };
        let now = Self { rule, ..Self::default() }.applied_to(config, id).access(id, class)?;

        let default = if now.scopes.is_empty() { "none".into() } else { joined(&now.scopes) };
        let scopes = ask("Which scopes must a caller have?", &default, |answer| match answer {
            "" => Err("name a scope, or type `none` to open it to every caller".into()),
            "none" => Ok(BTreeSet::new()),
            _ => Ok(words(answer)),
        })?;
        let default = now.tenants.as_ref().map_or("all".into(), joined);
        let tenants = ask("Which tenants may see it?", &default, |answer| match (answer, &now.tenants) {
            ("all", None) => Ok(None),
            ("all", Some(_)) => Err("a rule lists tenants already; name them here, or edit that rule".into()),
            _ => Ok(Some(words(answer))),
        })?;
        let classification = ask("What is its classification?", now.classification.as_str(), |answer| {
            answer.parse::<Clearance>().map_err(|error| error.to_string())
        })?;
        let owner = self.ask_owner(config, &now.owner)?;
        self.rule = RuleChange {
            owner: Some(owner).filter(|owner| *owner != now.owner),
            scopes: Some(scopes).filter(|scopes| *scopes != now.scopes),
            tenants: tenants.filter(|tenants| Some(tenants) != now.tenants.as_ref()),
            classification: Some(classification).filter(|level| *level != now.classification),
            ..self.rule.clone()
        };
        Ok(())
    }

    fn ask_owner(&mut self, config: &Config, default: &str) -> Result<String, Stop> {
        loop {
            let owner =
                ask("Which team owns it?", default, |answer| match config.policies.teams.get(answer) {
                    Some(team) if team.retired => Err(format!("`{answer}` is retired")),
                    None if answer.is_empty() => Err("name a team".into()),
                    _ => Ok(answer.to_owned()),
                })?;
            if config.policies.teams.contains_key(&owner) {
                return Ok(owner);
            }
            let on_call = ask_text("That team is new. Who is on call for it? Enter to name another", "")?;
            if !on_call.is_empty() {
                self.new_team = Some((owner.clone(), on_call));
                return Ok(owner);
            }
        }
    }

    fn ask_guidance(&mut self, definition: &Value, pin: Option<&Pin>) -> Result<(), Stop> {
        let avoid = ask_text("Optional guidance: \"Do not use this tool when…\"", "")?;
        let job = ask_text("If it is really one step of a larger job, which job?", "")?;
        let sentence = |opening: &str, rest: String| {
            (!rest.is_empty()).then(|| format!("{opening} {}.", rest.trim_end_matches('.')))
        };
        let added = [
            sentence("Do not use this tool when", avoid),
            sentence("This is one step of a larger job:", job),
        ];
        if added.iter().any(Option::is_some) {
            let ours = pin.and_then(|pin| pin.terms.description.as_deref());
            let current = ours.or(definition.get("description").and_then(Value::as_str));
            let paragraphs =
                current.map(|it| it.trim_end().to_owned()).into_iter().chain(added.into_iter().flatten());
            self.decisions.terms.description = Some(paragraphs.collect::<Vec<_>>().join("\n\n"));
            say("  The description is now ours: later versions keep it, whatever the vendor writes.");
        }
        Ok(())
    }
}

/// The vendor's hint is shown and never taken as the answer.
fn ask_class(definition: &Value, pinned: Option<SideEffect>) -> Result<SideEffect, Stop> {
    for (number, (class, meaning)) in (1..).zip(CLASSES) {
        say(format_args!("  {number}  {class:21} {meaning}"));
    }
    let hint = vendor_hint(definition).map(|hint| format!(" The vendor says {hint}.")).unwrap_or_default();
    ask(&format!("What does a call do?{hint}"), pinned.map_or("", SideEffect::as_str), |answer| {
        let chosen = (1..)
            .zip(CLASSES)
            .find(|(number, (class, _))| answer == format!("{number}") || answer == class.as_str());
        chosen.map(|(_, (class, _))| class).ok_or_else(|| "type 1, 2, 3 or 4".to_owned())
    })
}

pub fn vendor_hint(definition: &Value) -> Option<&'static str> {
    Hint::of(definition).map(Hint::as_str)
}

fn joined(names: &BTreeSet<String>) -> String {
    names.iter().map(String::as_str).collect::<Vec<_>>().join(" ")
}

fn words(answer: &str) -> BTreeSet<String> {
    answer.split([' ', ',']).filter(|word| !word.is_empty()).map(str::to_owned).collect()
}
