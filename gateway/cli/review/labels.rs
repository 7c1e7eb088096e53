//! The two questions of the data-flow rule: is an item's text untrusted, and where does it send data? They are
//! asked once for each upstream, and again for the items that differ from it.

use super::{
    dialogue::{self, Dialogue},
    prompt::{Stop, tell, yes_or_no},
};
use crate::{
    cli::outcome::{Outcome, Verdict, say},
    config::{Config, Folder, edit::RuleChange},
    contract::Declared,
    flow::{ArgumentPath, Mode, SendsTo},
    model::ItemPattern,
    pins::Pins,
    review::{Candidate, GROUP_ITEMS, Selection, gist, labels, policies, quoted},
};

const OUTSIDERS: &str = "hold outsiders' text, such as mail, web pages or tickets? [y/n]";

/// Asks what the rule of these items' upstream does not say yet, and saves it.
pub fn ask_upstream(dialogue: &mut Dialogue, items: &[Candidate], mode: Mode) -> Result<(), Stop> {
    let Some(upstream) = items.first().map(|it| &it.id.upstream) else { return Ok(()) };
    let (folder, pattern) = (dialogue.folder, ItemPattern::Upstream(upstream.clone()));
    let (now, mut change) = (policies::written(&Config::load(folder)?, &pattern), RuleChange::default());
    if now.untrusted.is_none() {
        change.untrusted =
            Some(dialogue.ask(&format!("Can what `{upstream}` returns {OUTSIDERS}"), "y", yes_or_no)?);
    }
    if now.sends_to.is_none() {
        say("  nowhere    to no place that an outsider can read; tools that write are then asked again");
        say("  anywhere   so each call of an agent that reads untrusted text needs a person's agreement");
        say("  to, url…   the arguments that name the place, which must then be a trusted one");
        let question = format!("Where do most items of `{upstream}` send what they are given?");
        let lacks = |path: &ArgumentPath| {
            let fits = items.iter().any(|it| it.contract().declares(path) == Declared::Yes);
            (!fits).then(|| format!("none of its items has `{path}`"))
        };
        change.sends_to = Some(dialogue.ask(&question, "anywhere", |answer| read_sends_to(answer, lacks))?);
    }
    policies::save_rules(folder, &[(pattern, change)], tell)?;
    Ok(policies::turn_flow_on(folder, mode, tell)?)
}

/// Asks about those of the chosen items that need labels of their own. Those that seem to name a destination are
/// asked apart, so that a `nowhere` for the others never covers them.
pub fn ask_items(dialogue: &mut Dialogue, group: &mut [Candidate], chosen: &[usize]) -> Result<(), Stop> {
    let config = Config::load(dialogue.folder)?;
    let likely = Vec::from_iter(group.iter().map(|it| it.likely_destinations(&config)));
    let (plain, addressed): (Vec<_>, Vec<_>) = chosen
        .iter()
        .copied()
        .filter(|it| group[*it].needs_label(&config))
        .partition(|it| likely[*it].is_empty());
    for (places, answers, default) in
        [(addressed, "`as-listed`, `nowhere`", "as-listed"), (plain, "`nowhere`", "anywhere")]
    {
        dialogue::list(group, &places, |place| match &likely[place][..] {
            [] => gist(group[place].definition),
            paths => format!("these look like destinations: {}", quoted(paths)),
        });
        let question =
            format!("Where does a call send what it is given? {answers}, `anywhere`, or arguments");
        let labels = dialogue.ask_each(&places, &question, default, |place, answer| match answer {
            "as-listed" if !likely[place].is_empty() => Ok(SendsTo::Arguments(likely[place].clone())),
            _ => read_sends_to(answer, |path| match group[place].contract().declares(path) {
                Declared::No(hint) => {
                    Some(format!("`{path}` is not an argument of {}{hint}", group[place].id))
                }
                Declared::Yes | Declared::Perhaps => None,
            }),
        })?;
        labels.into_iter().for_each(|(place, sends_to)| group[place].label(sends_to));
    }
    let outward = Vec::from_iter(chosen.iter().copied().filter(|it| group[*it].may_bring_text_back(&config)));
    let question = format!("Can what a call returns {OUTSIDERS}");
    for (place, untrusted) in dialogue.ask_each(&outward, &question, "y", |_, answer| yes_or_no(answer))? {
        group[place].rule.untrusted = Some(untrusted);
    }
    Ok(())
}

/// `review --labels`: the same questions for what is pinned already.
pub fn walk_pinned(folder: &Folder, pins: &Pins, selection: &Selection) -> Outcome {
    let walk = || -> Result<(), Stop> {
        for mut items in labels::pinned(pins, selection) {
            let mut dialogue = Dialogue::open(folder, &items)?;
            ask_upstream(&mut dialogue, &items, labels::first_mode(pins))?;
            dialogue.finish()?;
            let config = Config::load(folder)?;
            items.retain(|it| it.needs_label(&config));
            for group in items.chunks_mut(GROUP_ITEMS) {
                say("");
                let (mut dialogue, all) = (Dialogue::open(folder, group)?, Vec::from_iter(0..group.len()));
                ask_items(&mut dialogue, group, &all)?;
                policies::save_rules(
                    folder,
                    &Vec::from_iter(group.iter().map(Candidate::rule_change)),
                    tell,
                )?;
                dialogue.finish()?;
            }
        }
        Ok(())
    };
    match walk() {
        Ok(()) => {
            say("\nEvery pinned item has its labels. Run `pinwall flows` and `pinwall check`, then commit.");
            Ok(Verdict::Fine)
        }
        Err(Stop::Quit) => {
            say("\n`pinwall review --labels` goes on with the rest.");
            Ok(Verdict::Findings)
        }
        Err(Stop::Failed(failure)) => Err(failure),
    }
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
