//! Characters that a reviewer would not see, or would take for others.

use icu_properties::{
    CodePointMapData, CodePointSetData,
    props::{BidiControl, Emoji, JoiningType, Script},
};
use indexmap::IndexSet;
use unicode_security::{MixedScript, skeleton};

use super::{Finding, Rule};
use crate::{
    contract::{
        Contract,
        schema::{entries, items, quoted, visit},
    },
    json::{Value, pointer_token},
    model::{ItemKind, text::is_hidden},
};

pub fn check(path: &str, text: &str, findings: &mut Vec<Finding>) {
    if text.bytes().all(|byte| matches!(byte, b' '..=b'~' | b'\n' | b'\t')) {
        return;
    }
    let chars: Vec<char> = text.chars().collect();
    let mut hidden = IndexSet::new();
    for (at, &c) in chars.iter().enumerate().filter(|(_, c)| is_hidden(**c)) {
        let before = at.checked_sub(1).map(|at| chars[at]);
        if !is_spelling(before, c, chars.get(at + 1).copied()) {
            hidden.insert(c);
        }
    }
    let rules = [
        (Rule::InvisibleCharacter, "characters that a model reads and a person cannot see"),
        (Rule::BidiControl, "controls that reorder the text on screen"),
        (Rule::TerminalControl, "control characters that a terminal obeys"),
    ];
    for (rule, what) in rules {
        let own = hidden.iter().filter(|c| rule_for(**c) == rule);
        let codes: Vec<String> = own.take(6).map(|&c| format!("U+{:04X}", u32::from(c))).collect();
        if !codes.is_empty() {
            findings.push(rule.at(path, text, format!("holds {what}: {}", codes.join(", "))));
        }
    }
}

fn rule_for(hidden: char) -> Rule {
    match hidden {
        _ if hidden.is_control() => Rule::TerminalControl,
        _ if CodePointSetData::new::<BidiControl>().contains(hidden) => Rule::BidiControl,
        _ => Rule::InvisibleCharacter,
    }
}

/// Whether a hidden character is how a line ending, an emoji or a word of some script is spelled.
/// Each needs a visible neighbour, so that no run of them passes.
fn is_spelling(before: Option<char>, hidden: char, after: Option<char>) -> bool {
    let is_emoji = |c: char| !c.is_ascii() && CodePointSetData::new::<Emoji>().contains(c);
    let joins = |c: char| {
        let script = CodePointMapData::<Script>::new().get(c);
        let is_cursive = CodePointMapData::<JoiningType>::new().get(c) != JoiningType::NonJoining;
        let is_indic = ('\u{900}'..='\u{dff}').contains(&c);
        !is_hidden(c) && (is_indic || (is_cursive && script != Script::Inherited))
    };
    match (before, hidden, after) {
        (_, '\r', Some('\n')) => true,
        (Some('0'..='9' | '#' | '*'), '\u{fe0f}', Some('\u{20e3}')) => true,
        (Some(before), '\u{fe0e}' | '\u{fe0f}', _) => is_emoji(before),
        (Some(before), '\u{200d}', Some(after)) if is_emoji(after) => {
            is_emoji(before) || before == '\u{fe0f}'
        }
        (Some(before), '\u{200c}' | '\u{200d}', _) => joins(before),
        _ => false,
    }
}

/// Names of tools, prompts and their arguments that are spelled to pass for others.
pub fn check_names(contract: Contract<'_>) -> Vec<Finding> {
    let mut findings = Vec::new();
    let mut check = |path: &dyn Fn() -> String, name: &str| {
        if is_confusable(name) {
            let message =
                format!("{} mixes scripts or imitates Latin letters", quoted(name.escape_default()));
            findings.push(Rule::ConfusableName.at(&path(), name, message));
        }
    };
    fn name_of(entry: &Value) -> &str {
        entry.get("name").and_then(Value::as_str).unwrap_or_default()
    }
    match (&contract.terms.name, contract.kind) {
        (_, ItemKind::Resource | ItemKind::Instructions) => {}
        (Some(ours), _) => check(&|| "/terms/name".into(), ours),
        (None, _) => check(&|| "/name".into(), name_of(contract.definition)),
    }
    for (index, argument) in items(contract.definition, "arguments").iter().enumerate() {
        check(&|| format!("/arguments/{index}/name"), name_of(argument));
    }
    visit(contract.input_schema(), contract.input_schema_path(), &mut |pointer, schema| {
        for (name, _) in entries(schema, "properties") {
            check(&|| format!("{pointer}/properties/{}", pointer_token(name)), name);
        }
    });
    findings
}

/// A word wholly in another script is fine, unless each of its letters looks Latin.
fn is_confusable(name: &str) -> bool {
    let is_alphabet = |c: &char| {
        let script = CodePointMapData::<Script>::new().get(*c);
        ![Script::Han, Script::Hiragana, Script::Katakana, Script::Hangul].contains(&script)
    };
    !name.is_ascii()
        && name.split(|c: char| c.is_ascii() && !c.is_ascii_alphabetic()).filter(|word| !word.is_ascii()).any(
            |word| {
                let letters: String =
                    word.chars().filter(|c| c.is_ascii() || (is_alphabet(c) && *c != 'ー')).collect();
                let is_wide = |c: char| ('\u{ff01}'..='\u{ff5e}').contains(&c);
                !letters.as_str().is_single_script()
                    || word.contains(is_wide)
                    || (word.chars().count() > 1
                        && !word.contains('ı')
                        && skeleton(word).all(|c| c.is_ascii()))
            },
        )
}
