//! Asking who owns an upstream's items and who may see them, and the same about an item that differs.

use std::collections::BTreeSet;

use super::{
    dialogue::Dialogue,
    prompt::{Stop, tell, yes_or_no},
};
use crate::{
    cli::outcome::say,
    config::{
        Config, Rule,
        edit::{self, RuleChange},
    },
    model::{Clearance, ItemPattern, SideEffect},
    review::{Candidate, policies},
};

type Names = BTreeSet<String>;

/// Shows the rule that an upstream's items will share, and asks for all of it unless the reviewer keeps it.
pub fn introduce(dialogue: &mut Dialogue, upstream: &str) -> Result<(), Stop> {
    let rule =
        policies::written(&Config::load(dialogue.folder)?, &ItemPattern::Upstream(upstream.to_owned()));
    if let Rule { owner: Some(owner), scopes: Some(scopes), write_scopes: Some(write_scopes), .. } = &rule {
        say("");
        for (key, value) in [
            ("owner", owner.clone()),
            ("scopes", joined(scopes)),
            ("write scopes", joined(write_scopes)),
            ("tenants", rule.tenants.as_ref().map_or("all".into(), joined)),
            ("classification", rule.classification.unwrap_or(Clearance::Internal).to_string()),
        ] {
            tell(&format!("  {key:15} {value}"));
        }
        if dialogue.ask(&format!("Keep these for the items of `{upstream}`? [y/n]"), "y", yes_or_no)? {
            return Ok(());
        }
    }
    ask_upstream(dialogue, upstream, |_| true)
}

/// Asks for these keys of the upstream's rule, and saves each answer as it comes.
pub fn ask_upstream(
    dialogue: &mut Dialogue,
    upstream: &str,
    is_asked: impl Fn(&'static str) -> bool,
) -> Result<(), Stop> {
    let (pattern, subject) =
        (ItemPattern::Upstream(upstream.to_owned()), format!("the items of `{upstream}`"));
    let now = policies::written(&Config::load(dialogue.folder)?, &pattern);
    for key in ["owner", "scopes", "write_scopes", "tenants", "classification"]
        .into_iter()
        .filter(|key| is_asked(key))
    {
        let mut change = RuleChange::default();
        match key {
            "owner" => change.owner = ask_owner(dialogue, &subject, now.owner.as_deref())?,
            "scopes" => {
                change.scopes =
                    ask_scopes(dialogue, &format!("what reads in `{upstream}`"), now.scopes.as_ref())?;
            }
            "write_scopes" => {
                let subject = format!("what writes in `{upstream}`");
                change.write_scopes = ask_scopes(dialogue, &subject, now.write_scopes.as_ref())?;
            }
            "tenants" => change.tenants = ask_tenants(dialogue, &subject, now.tenants.as_ref())?,
            _ => change.classification = ask_classification(dialogue, &subject, now.classification)?,
        }
        policies::save_rules(dialogue.folder, &[(pattern.clone(), change)], tell)?;
    }
    Ok(())
}

pub fn ask_item(dialogue: &mut Dialogue, item: &mut Candidate) -> Result<(), Stop> {
    let config = Config::load(dialogue.folder)?;
    let own = policies::written(&config, &ItemPattern::Item(item.id.clone()));
    let shared = policies::written(&config, &ItemPattern::Upstream(item.id.upstream.clone()));
    let inherited = if item.class() == SideEffect::Read { shared.scopes } else { shared.write_scopes };
    let scopes = config.access(item.id, item.class()).map_or(own.scopes.or(inherited), |it| Some(it.scopes));
    item.rule.scopes = ask_scopes(dialogue, "it", scopes.as_ref())?;
    item.rule.tenants = ask_tenants(dialogue, "it", own.tenants.or(shared.tenants).as_ref())?;
    item.rule.classification =
        ask_classification(dialogue, "it", own.classification.or(shared.classification))?;
    item.rule.owner = ask_owner(dialogue, "it", own.owner.or(shared.owner).as_deref())?;
    Ok(())
}

/// Like those below, it returns `None` if the answer is what applies now.
fn ask_scopes(dialogue: &mut Dialogue, subject: &str, now: Option<&Names>) -> Result<Option<Names>, Stop> {
    let question = format!("Which scopes must a caller have for {subject}?");
    let scopes = dialogue.ask(&question, &now.map(joined).unwrap_or_default(), |answer| match answer {
        "none" => Ok(Names::new()),
        _ => words(answer).ok_or_else(|| "name a scope, or type `none` to open it to every caller".into()),
    })?;
    Ok(Some(scopes).filter(|scopes| Some(scopes) != now))
}

fn ask_tenants(dialogue: &mut Dialogue, subject: &str, now: Option<&Names>) -> Result<Option<Names>, Stop> {
    let default = now.map_or("all".into(), joined);
    dialogue.ask(&format!("Which tenants may see {subject}?"), &default, |answer| match answer {
        _ if answer == default => Ok(None),
        "all" => Err("a rule lists tenants already; name them here, or edit that rule".into()),
        _ => words(answer).map(Some).ok_or_else(|| "name a tenant".into()),
    })
}

fn ask_classification(
    dialogue: &mut Dialogue,
    subject: &str,
    now: Option<Clearance>,
) -> Result<Option<Clearance>, Stop> {
    let now = now.unwrap_or(Clearance::Internal);
    let level = dialogue.ask(&format!("Which classification fits {subject}?"), now.as_str(), |answer| {
        answer.parse::<Clearance>().map_err(|error| error.to_string())
    })?;
    Ok(Some(level).filter(|level| *level != now))
}

/// Adds the team if it is new.
fn ask_owner(dialogue: &mut Dialogue, subject: &str, now: Option<&str>) -> Result<Option<String>, Stop> {
    let teams = Config::load(dialogue.folder)?.policies.teams;
    loop {
        let question = format!("Which team owns {subject}?");
        let owner = dialogue.ask(&question, now.unwrap_or_default(), |answer| match teams.get(answer) {
            Some(team) if team.retired => Err(format!("`{answer}` is retired")),
            None if answer.is_empty() => Err("name a team".into()),
            _ => Ok(answer.to_owned()),
        })?;
        if !teams.contains_key(&owner) {
            let on_call = dialogue
                .ask_text(&format!("`{owner}` is new. Who is on call for it? Enter to name another"))?;
            if on_call.is_empty() {
                continue;
            }
            tell(&format!("added the team to {}", edit::add_team(dialogue.folder, &owner, &on_call)?));
        }
        return Ok(Some(owner).filter(|owner| Some(owner.as_str()) != now));
    }
}

fn joined(names: &Names) -> String {
    if names.is_empty() { "none".into() } else { Vec::from_iter(names.iter().map(String::as_str)).join(" ") }
}

fn words(answer: &str) -> Option<Names> {
    let words = Names::from_iter(answer.split([' ', ',']).filter(|word| !word.is_empty()).map(str::to_owned));
    Some(words).filter(|words| !words.is_empty())
}
