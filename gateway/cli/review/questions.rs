//! What to do with each item of a group, and the questions about an item that is edited by itself.

use std::collections::BTreeMap;

use super::{access, dialogue::Dialogue, prompt::Stop};
use crate::{
    cli::outcome::say,
    config,
    json::Value,
    model::{ItemKind, SideEffect, text},
    review::{Candidate, Hint, Term},
};

const CLASSES: [(SideEffect, &str); 4] = [
    (SideEffect::Read, "changes nothing"),
    (SideEffect::WriteIdempotent, "twice is the same as once, so it is retried"),
    (SideEffect::WriteNonIdempotent, "twice does harm, so it is never sent again"),
    (SideEffect::Irreversible, "cannot be undone, so each call needs approval"),
];

pub enum Choice {
    /// With no class, it inherits its own or needs none.
    Publish(Option<SideEffect>),
    Edit,
    Skip,
}

/// There is no default, so a stray Enter decides nothing.
pub fn ask_choices(dialogue: &mut Dialogue, group: &[Candidate]) -> Result<BTreeMap<usize, Choice>, Stop> {
    let lacks_class = |item: &Candidate| item.is_tool() && item.pin.is_none();
    let can_edit = |item: &Candidate| item.id.kind != ItemKind::Code;
    let (question, example) = match &group[0] {
        first if lacks_class(first) => ("What does a call do? 1 to 4, or [e]dit  [s]kip  [q]uit", "1"),
        first if first.is_tool() => ("[p]ublish  [e]dit  [s]kip  [q]uit, or another class", "p"),
        first if can_edit(first) => ("[p]ublish  [e]dit  [s]kip  [q]uit", "p"),
        _ => ("[p]ublish  [s]kip  [q]uit", "p"),
    };
    say("");
    if group[0].is_tool() {
        say_classes();
    }
    if group.len() > 1 {
        say(format_args!(
            "  One answer covers all. Letters set some apart: `{example} b=s` skips b, and `ab={example}` answers for two."
        ));
    }
    dialogue.ask_each(&Vec::from_iter(0..group.len()), question, "", |place, answer| {
        let item = &group[place];
        match (answer.to_lowercase().as_str(), read_class(answer)) {
            ("s" | "skip", _) => Ok(Choice::Skip),
            ("e" | "edit", _) if can_edit(item) => Ok(Choice::Edit),
            ("p" | "publish", _) if !lacks_class(item) => Ok(Choice::Publish(None)),
            (_, Some(class)) if item.is_tool() => Ok(Choice::Publish(Some(class))),
            _ if lacks_class(item) => Err("a new tool needs a class: type 1, 2, 3 or 4".into()),
            _ => Err("type one of the letters in brackets".into()),
        }
    })
}

pub fn edit(dialogue: &mut Dialogue, item: &mut Candidate) -> Result<(), Stop> {
    say(format_args!("\n{}", text::one_line(&item.id.to_string())));
    if item.is_tool() {
        ask_class(dialogue, item)?;
        ask_narrowing(dialogue, item)?;
    }
    access::ask_item(dialogue, item)?;
    if item.is_tool() {
        ask_guidance(dialogue, item)?;
    }
    Ok(())
}

fn say_classes() {
    for (number, (class, meaning)) in (1..).zip(CLASSES) {
        say(format_args!("  {number}  {class:21} {meaning}"));
    }
}

fn read_class(answer: &str) -> Option<SideEffect> {
    let numbered = (1..).zip(CLASSES).find(|(number, _)| answer == format!("{number}"));
    numbered.map(|(_, (class, _))| class).or_else(|| answer.parse().ok())
}

/// The vendor's hint and the pinned class are shown, and never taken as the answer.
fn ask_class(dialogue: &mut Dialogue, item: &mut Candidate) -> Result<(), Stop> {
    say_classes();
    let hint = Hint::of(item.definition).map(|hint| format!(" The vendor says {hint}.")).unwrap_or_default();
    let pinned = item.pin.map(|pin| format!(" It is pinned as {}.", pin.side_effect)).unwrap_or_default();
    let question = format!("What does a call do?{pinned}{hint}");
    let class =
        dialogue.ask(&question, "", |answer| read_class(answer).ok_or_else(|| "type 1, 2, 3 or 4".into()))?;
    item.decisions.side_effect = Some(class);
    Ok(())
}

fn ask_narrowing(dialogue: &mut Dialogue, item: &mut Candidate) -> Result<(), Stop> {
    let default = if item.pin.is_some_and(|pin| pin.terms.narrow.is_some()) { "as pinned" } else { "no" };
    let (question, folder) =
        ("Narrow its arguments? Give a JSON Schema, or a file that holds one", dialogue.folder);
    let (narrow, reset) = dialogue.ask(question, default, |answer| match answer {
        "as pinned" => Ok((None, None)),
        "no" | "n" => Ok((None, Some(Term::Narrow))),
        _ if answer.starts_with('{') => {
            Ok((Some(Value::parse(answer.as_bytes()).map_err(|error| error.to_string())?), None))
        }
        path => Ok((Some(config::read_json(&folder.root.join(path)).map_err(|it| it.to_string())?), None)),
    })?;
    item.decisions.terms.narrow = narrow;
    item.decisions.reset.extend(reset);
    Ok(())
}

fn ask_guidance(dialogue: &mut Dialogue, item: &mut Candidate) -> Result<(), Stop> {
    let mut sentences = Vec::new();
    for (question, opening) in [
        ("Optional guidance: \"Do not use this tool when…\"", "Do not use this tool when"),
        ("If it is really one step of a larger job, which job?", "This is one step of a larger job:"),
    ] {
        let rest = dialogue.ask_text(question)?;
        sentences.extend((!rest.is_empty()).then(|| format!("{opening} {}.", rest.trim_end_matches('.'))));
    }
    if !sentences.is_empty() {
        item.add_guidance(sentences);
        say("  The description is now ours: later versions keep it, whatever the vendor writes.");
    }
    Ok(())
}
