//! One item's card: the verdict first, then the evidence.

use super::{Card, Line, Tone, outline::outline};
use crate::{
    contract::{Finding, Lock, Rule},
    json::Value,
    model::{ChangeClass, ItemKind, text},
    review::{Difference, Status, edit::spaced, rules::located},
};

impl Card {
    pub fn of(difference: &Difference) -> Self {
        let (badge, tone) = match (difference.status, difference.class) {
            (Status::Removed, _) => ("removed", Tone::Danger),
            (Status::New, _) | (_, None) => ("new", Tone::Fresh),
            (_, Some(ChangeClass::Major)) => ("major", Tone::Danger),
            (_, Some(ChangeClass::Minor)) => ("minor", Tone::Caution),
            (_, Some(ChangeClass::Patch | ChangeClass::None)) => ("patch", Tone::Plain),
        };
        let mut lines = verdicts(difference);
        match difference.definition {
            Some(lock) if difference.item.kind == ItemKind::Code => lines.extend(Self::code(lock).lines),
            definition => lines.extend(definition.into_iter().flat_map(outline)),
        }
        lines.extend(difference.edits.iter().map(|edit| Line::marked(Tone::Plain, &edit.path, &edit.spans)));
        Self::new(badge, tone, &difference.item.to_string(), &facts(difference), lines)
    }

    /// The packages of a lock.
    pub fn code(lock: &Value) -> Self {
        let lines = Lock(lock).summary().into_iter().map(|(name, line)| Line::new(Tone::Plain, name, line));
        Self::new("code", Tone::Fresh, "what its upstream runs", "", lines.collect())
    }

    /// A definition exactly as it would be served.
    pub fn served(definition: &Value) -> Self {
        let tokens = text::estimate_tokens(definition.to_text().bytes().len());
        Self::new(
            "served",
            Tone::Fresh,
            "what a model reads",
            &format!("{tokens} tokens"),
            outline(definition),
        )
    }
}

fn facts(difference: &Difference) -> String {
    let Difference { from, to, tokens_before: before, tokens_after: after, .. } = difference;
    let versions = match (from, to) {
        (Some(from), Some(to)) if from != to => Some(format!("{from} → {to}")),
        _ => from.as_ref().or(to.as_ref()).map(ToString::to_string),
    };
    if difference.item.kind == ItemKind::Code {
        return versions.unwrap_or_default();
    }
    let tokens = match difference.status {
        Status::Changed if before != after => {
            format!("{after} tokens ({:+})", *after as i64 - *before as i64)
        }
        _ => format!("{} tokens", before.max(after)),
    };
    let facts = [versions, difference.side_effect.map(|class| class.to_string()), Some(tokens)];
    facts.into_iter().flatten().collect::<Vec<_>>().join(" · ")
}

fn verdicts(difference: &Difference) -> Vec<Line> {
    let mut lines = Vec::new();
    for caller in &difference.breaks {
        let last_call = caller.last_call.map(|time| format!("; last call {}", time.strftime("%F %R UTC")));
        let text = format!("{} {}{}", caller.name, caller.reason, last_call.unwrap_or_default());
        let text = caller.named_people().map(|people| format!("{text}; used by {people}")).unwrap_or(text);
        lines.push(Line::new(Tone::Danger, "breaks", text));
    }
    let (serious, advice): (Vec<_>, Vec<_>) = difference.findings.iter().partition(|it| it.rule.is_serious());
    lines.extend(serious.into_iter().map(|it| finding(Tone::Danger, it.severity.as_str(), it)));
    // The edits say all there is to say about a patch.
    for reason in difference.reasons.iter().filter(|reason| reason.class > ChangeClass::Patch) {
        let tone = if reason.class == ChangeClass::Major { Tone::Danger } else { Tone::Caution };
        lines.push(Line::new(tone, reason.class.as_str(), located(&reason.message, &reason.path)));
    }
    if let Some(witness) = &difference.witness {
        lines.push(Line::new(
            Tone::Danger,
            "witness",
            format!("{} was valid and is now refused", spaced(witness)),
        ));
    }
    lines.extend(advice.into_iter().map(|it| finding(Tone::Caution, it.severity.as_str(), it)));
    lines.extend(difference.accepted.iter().map(|it| finding(Tone::Caution, "accepted", it)));
    if !difference.destinations.is_empty() {
        let text = format!("data may go where this says: {}", difference.destinations.join(", "));
        lines.push(Line::new(Tone::Caution, "destination", text));
    }
    lines.extend(difference.notes.iter().map(|note| Line::new(Tone::Plain, "note", note)));
    if !difference.suggested_ignores.is_empty() {
        let command = format!("pinwall publish {}{}", difference.item.shell_word(), ignore_flags(difference));
        let text = format!("if this part varies by itself, leave it out of the comparison:\n{command}");
        lines.push(Line::new(Tone::Fresh, "hint", text));
    }
    lines
}

fn finding(tone: Tone, word: &str, Finding { rule, path, message, .. }: &Finding) -> Line {
    let text = match rule {
        // In the same words for every item, so that a report says it once.
        Rule::RenamedSibling => {
            "names a tool as its vendor does, not as it is served; mend that with `--served-names`".into()
        }
        _ => located(message, path),
    };
    Line::new(tone, &format!("{word} {rule}"), text)
}

pub(super) fn ignore_flags(difference: &Difference) -> String {
    difference.suggested_ignores.iter().map(|it| format!(" --ignore {}", text::shell_word(it))).collect()
}
