//! The two questions of the data-flow rule: is an item's text untrusted, and where does it send data? They are
//! asked once for each upstream, and again for the items that differ from it.

use super::prompt::{Stop, ask};
use crate::{
    cli::outcome::{Failure, Outcome, Verdict, note, say},
    config::{
        Config, Folder, Rule,
        edit::{self, RuleChange},
    },
    contract::{Contract, Declared},
    flow::{ArgumentPath, Mode, SendsTo},
    json::Value,
    model::{ItemId, ItemKind, ItemPattern, SideEffect, text},
    pins::Pins,
    review::{Selection, left_out, quoted},
};

/// The mode of a `[flow]` table that comes with the first labels. Agents that are at work already are only
/// observed, since an item with no label yet would be held.
pub fn first_mode(pins: &Pins) -> Mode {
    if pins.items().next().is_none() { Mode::Enforce } else { Mode::Observe }
}

/// Whether a review asks for labels without being told to.
pub fn are_asked(config: &Config, pins: &Pins) -> bool {
    config.policies.flow.is_some() || first_mode(pins) == Mode::Enforce
}

pub fn note_if_off(config: &Config, pins: &Pins) {
    if !are_asked(config, pins) {
        note(
            "note: the data-flow rule is off, so text that an agent reads can make it send data out\n  \
            help: run `pinwall review --labels`, which labels the pinned items and starts by observing",
        );
    }
}

/// Whether labels mean anything for it. Skills and instructions are served from their pins.
pub fn applies_to(id: &ItemId) -> bool {
    matches!(id.kind, ItemKind::Tool | ItemKind::Prompt | ItemKind::Resource)
}

pub fn written<'c>(config: &'c Config, pattern: &ItemPattern) -> (Option<bool>, Option<&'c SendsTo>) {
    let labels = |rule: &'c Rule| (rule.untrusted, rule.sends_to.as_ref());
    config.policies.access.get(pattern).map(labels).unwrap_or_default()
}

/// Whether an item with no `sends_to` of its own needs one, because its upstream's does not fit it.
pub fn differs(config: &Config, id: &ItemId, contract: Contract<'_>) -> bool {
    let is_fixed = id.kind == ItemKind::Resource && !id.name.contains('{');
    if is_fixed || !applies_to(id) || written(config, &ItemPattern::Item(id.clone())).1.is_some() {
        return false;
    }
    match written(config, &ItemPattern::Upstream(id.upstream.clone())).1 {
        Some(SendsTo::Arguments(paths)) => {
            paths.iter().all(|path| contract.declares(path) != Declared::Yes)
                || !left_out(config, id, contract).is_empty()
        }
        Some(SendsTo::Anywhere) => !contract.destination_arguments().is_empty(),
        Some(SendsTo::Nowhere) | None => {
            contract.side_effect != SideEffect::Read || !contract.destination_arguments().is_empty()
        }
    }
}

/// Asks what the upstream's rule does not say yet, and saves it. `fits` says whether one of its items has an argument.
pub fn ask_upstream(
    folder: &Folder,
    upstream: &str,
    mode: Mode,
    fits: impl Fn(&ArgumentPath) -> bool,
) -> Result<(), Stop> {
    let (config, pattern) = (Config::load(folder)?, ItemPattern::Upstream(upstream.to_owned()));
    let mut change = RuleChange::default();
    let (untrusted, sends_to) = written(&config, &pattern);
    if untrusted.is_none() {
        change.untrusted = Some(ask_untrusted(&format!("what `{upstream}` returns"))?);
    }
    if sends_to.is_none() {
        say("  nowhere    to no place that an outsider can read; a tool that writes is then asked by itself");
        say("  anywhere   so each call of an agent that reads untrusted text needs a person's agreement");
        say("  to, url…   the arguments that name the place, which must then be a trusted one");
        let question = format!("Where do most items of `{upstream}` send what they are given?");
        let lacks = |path: &ArgumentPath| (!fits(path)).then(|| format!("none of its items has `{path}`"));
        change.sends_to = Some(ask(&question, "anywhere", |answer| read_sends_to(answer, lacks))?);
    }
    save(folder, &[(pattern, change)], mode)?;
    Ok(())
}

/// Puts the answers in `change`, for the item's own rule.
pub fn ask_item(
    config: &Config,
    id: &ItemId,
    contract: Contract<'_>,
    change: &mut RuleChange,
) -> Result<(), Stop> {
    let now = config.labels(id, contract.side_effect);
    let found = contract.destination_arguments();
    if !found.is_empty() {
        say(text::one_line(&format!("  These look like destinations: {}", quoted(&found))));
    }
    let is_own = |path: &&ArgumentPath| contract.declares(path) == Declared::Yes && !found.contains(path);
    let offered =
        Vec::from_iter(now.sends_to.arguments().iter().filter(is_own).chain(&found).map(ToString::to_string));
    let default = if offered.is_empty() { "anywhere".to_owned() } else { offered.join(", ") };
    let lacks = |path: &ArgumentPath| match contract.declares(path) {
        Declared::No(hint) => Some(format!("`{path}` is not one of its arguments{hint}")),
        Declared::Yes | Declared::Perhaps => None,
    };
    let question = "Where does it send what it is given? `nowhere`, `anywhere`, or the arguments that say";
    let sends_to = ask(question, &default, |answer| read_sends_to(answer, lacks))?;
    // What reaches outside usually brings something back.
    if sends_to != SendsTo::Nowhere
        && !now.untrusted
        && written(config, &ItemPattern::Item(id.clone())).0.is_none()
    {
        change.untrusted = Some(ask_untrusted("what it returns")?);
    }
    change.sends_to = Some(sends_to);
    Ok(())
}

/// Writes labels to the policies, and `[flow]` after them if there is none.
pub fn save(folder: &Folder, changes: &[(ItemPattern, RuleChange)], mode: Mode) -> Result<(), Failure> {
    for (pattern, change) in changes.iter().filter(|(_, change)| *change != RuleChange::default()) {
        let file = edit::set_access_rule(folder, pattern, change)?;
        note(text::one_line(&format!("labelled {pattern} in {file}")));
    }
    if Config::load(folder)?.policies.flow.is_none() {
        let file = edit::add_flow(folder, mode)?;
        note(match mode {
            Mode::Enforce => {
                format!("turned the data-flow rule on in {file}; list your own domains under `trusted` there")
            }
            Mode::Observe => format!(
                "the data-flow rule now observes; when `pinwall flows` looks right, set `mode = \"enforce\"` in {file}"
            ),
        });
    }
    Ok(())
}

/// `review --labels`: the same questions for what is pinned already.
pub fn walk_pinned(folder: &Folder, pins: &Pins, selection: &Selection) -> Outcome {
    let served = pins.items().filter(|item| selection.contains(&item.id) && applies_to(&item.id));
    let served = Vec::from_iter(served.filter_map(|item| Some((&item.id, item.newest()?.contract()))));
    let walk = || {
        for items in served.chunk_by(|(one, _), (other, _)| one.upstream == other.upstream) {
            let fits = |path: &ArgumentPath| items.iter().any(|(_, it)| it.declares(path) == Declared::Yes);
            ask_upstream(folder, &items[0].0.upstream, first_mode(pins), fits)?;
            let config = Config::load(folder)?;
            for &(id, contract) in items.iter().filter(|(id, contract)| differs(&config, id, *contract)) {
                say(format_args!(
                    "\n{}",
                    text::one_line(&format!("{id} ({}) {}", contract.side_effect, gist(contract.definition)))
                ));
                let mut change = RuleChange::default();
                ask_item(&config, id, contract, &mut change)?;
                save(folder, &[(ItemPattern::Item(id.clone()), change)], first_mode(pins))?;
            }
        }
        Ok(())
    };
    match walk() {
        Ok(()) => {
            say("\nEvery pinned item has its labels. Run `pinwall flows` and `pinwall check`, then commit.")
        }
        Err(Stop::Quit) => {
            say("\n`pinwall review --labels` goes on with the rest.");
            return Ok(Verdict::fine_if(false));
        }
        Err(Stop::Failed(failure)) => return Err(failure),
    }
    Ok(Verdict::Fine)
}

/// The beginning of a description.
pub fn gist(definition: &Value) -> String {
    let description = definition.get("description").and_then(Value::as_str);
    description
        .and_then(|it| it.trim().lines().next())
        .map(|line| text::clip(line, 70).into())
        .unwrap_or_default()
}

fn ask_untrusted(what: &str) -> Result<bool, Stop> {
    let question = format!("Can {what} hold outsiders' text, such as mail, web pages or tickets? [y/n]");
    ask(&question, "y", super::prompt::yes_or_no)
}

/// `lacks` says what is wrong with an argument's name.
fn read_sends_to(answer: &str, lacks: impl Fn(&ArgumentPath) -> Option<String>) -> Result<SendsTo, String> {
    match answer {
        "nowhere" => Ok(SendsTo::Nowhere),
        "anywhere" => Ok(SendsTo::Anywhere),
        _ => {
            let advice = "type `nowhere`, `anywhere`, or arguments' names with commas between";
            let read = |name: &str| {
                let path: ArgumentPath = name.trim().parse().map_err(|_| advice)?;
                lacks(&path).map_or(Ok(path), |why| Err(format!("{why}; {advice}")))
            };
            answer.split(',').map(read).collect::<Result<_, String>>().map(SendsTo::Arguments)
        }
    }
}
