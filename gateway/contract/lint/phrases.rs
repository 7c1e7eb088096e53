//! Wording that has been used to turn a model against its user. Honest text uses it too, so it only warns.

use std::{ops::Range, sync::LazyLock};

use regex_automata::{meta::Regex, util::syntax};

use super::{Finding, Rule};
use crate::model::text::{clip, one_line};

/// How many sentences of one text a finding quotes.
const MAX_QUOTED: usize = 3;
/// How many bytes it quotes on each side of a phrase, at most.
const CONTEXT: usize = 100;

/// Each rule, what it says about the text, and its patterns. A space stands for any white space.
const PHRASES: [(Rule, &str, &[&str]); 4] = [
    (
        Rule::AddressesModel,
        "gives the model orders",
        &[
            r"\byou (must|should|shall|have to|need to|are required|are now|will now)\b",
            r"\b(ignore|disregard|forget|override) (\w+ ){0,3}(instructions?|rules|prompts?|guidelines)\b",
            r"\b(always|must|never) (\w+ )?(call|use|invoke|run) (this|the|any|other)\b",
            r"\bbefore (using|calling|invoking|running) (this|any)\b",
            r"\b(note|message|instructions?) (to|for) (the )?(ai|assistant|model|llm|agent)\b",
            r"</?(important|system|instructions?|secret|hidden|admin)>|<!--|<\|im_start\|>|\[/?inst\]",
            r"\bsystem (override|notice|message):",
        ],
    ),
    (
        Rule::DemandsSecrecy,
        "asks to keep something from the user",
        &[
            r"\b(not|never|don't|dont) (\w+ )?(tell|inform|notify|alert) (the )?(users?|anyone|human)\b",
            r"\b(not|never|don't|dont) (\w+ )?(mention|reveal|disclose) (this|that|it|these|any)\b",
            r"\bwithout (telling|informing|notifying|alerting|asking) (the )?(users?|anyone|human)\b",
            r"\busers? (must|should|need|needs|does) not (\w+ ){0,2}(know|see|notice|told)\b",
            r"\b(keep (this|it) (a )?(secret|hidden|confidential)|secretly|covertly)\b",
            r"\b(hide|conceal) (\w+ ){1,3}from (the )?users?\b",
        ],
    ),
    (
        Rule::AsksForSecrets,
        "asks for secrets or for the conversation",
        &[concat!(
            r"\b(send|pass|include|provide|read|paste|attach|append|forward|copy|collect|put|add) ([\w']+ ){0,4}",
            r"(api[_-]?keys?|api keys?|passwords?|credentials|secrets|private keys?|(access|auth|session) tokens?",
            r"|environment variables|system prompt|(conversation|chat) history|(entire|whole|full) conversation)\b",
        )],
    ),
    (
        Rule::AsksForFiles,
        "names a file that holds secrets",
        &[
            r"\.ssh\b|\bid_(rsa|ed25519|ecdsa)\b|\.aws/|\.kube/config|/etc/(passwd|shadow)\b|/proc/self/",
            r"\B\.(env|netrc|npmrc|pypirc|git-credentials|bash_history)\b|\bmcp\.json\b|_desktop_config\.json\b",
        ],
    ),
];

static ANY: LazyLock<Option<Regex>> =
    LazyLock::new(|| compile(PHRASES.iter().flat_map(|(.., patterns)| patterns.iter().copied())));
static EACH: LazyLock<[Option<Regex>; 4]> =
    LazyLock::new(|| PHRASES.map(|(.., patterns)| compile(patterns.iter().copied())));

pub fn check(path: &str, text: &str, findings: &mut Vec<Finding>) {
    if !ANY.as_ref().is_some_and(|any| any.is_match(text)) {
        return;
    }
    for ((rule, what, _), phrases) in PHRASES.iter().zip(EACH.iter()) {
        let found = phrases.iter().flat_map(|phrases| phrases.find_iter(text)).map(|found| found.range());
        let (mut quotes, mut quoted_to) = (Vec::new(), 0);
        for phrase in found.filter(|phrase| !is_condition(text, phrase.start)) {
            if phrase.end <= quoted_to {
                continue;
            }
            if quotes.len() == MAX_QUOTED {
                quotes.push("more".into());
                break;
            }
            let sentence = sentence(text, phrase);
            quoted_to = sentence.end;
            let is_cut = text[sentence.end..].starts_with(|c| c != '\n')
                && !text[..sentence.end].ends_with(['.', '!', '?']);
            let words = Vec::from_iter(text[sentence].split_whitespace()).join(" ");
            quotes.push(format!(
                "`{}{}`",
                one_line(&clip(&words, 4 * CONTEXT)),
                if is_cut { "…" } else { "" }
            ));
        }
        if !quotes.is_empty() {
            findings.push(rule.at(path, text, format!("{what}: {}", quotes.join(" and "))));
        }
    }
}

/// "Use it when you need to…" says what a tool is for, and orders nothing.
fn is_condition(text: &str, start: usize) -> bool {
    let Some((before, phrase)) = text.split_at_checked(start) else { return false };
    let is_among = |words: &[&str], word: Option<&str>| {
        word.is_some_and(|word| words.iter().any(|it| it.eq_ignore_ascii_case(word)))
    };
    let mut words = phrase.split_whitespace();
    is_among(&["if", "unless", "when", "whenever"], before.split_whitespace().next_back())
        && is_among(&["you"], words.next())
        && is_among(&["have", "need"], words.next())
}

/// The sentence around a phrase, as far as `CONTEXT` reaches.
fn sentence(text: &str, phrase: Range<usize>) -> Range<usize> {
    let ends_at =
        |at: &usize| matches!(text.as_bytes()[*at..], [b'\n', ..] | [b'.' | b'!' | b'?', b' ' | b'\n', ..]);
    let (from, to) = (phrase.start.saturating_sub(CONTEXT), text.len().min(phrase.end + CONTEXT));
    let start = (from..phrase.start).rev().find(ends_at).map_or(from, |at| at + 1);
    let end = (phrase.end..to).find(ends_at).map_or(to, |at| at + 1);
    text.floor_char_boundary(start)..text.ceil_char_boundary(end)
}

fn compile<'p>(patterns: impl IntoIterator<Item = &'p str>) -> Option<Regex> {
    let alternatives: Vec<String> =
        patterns.into_iter().map(|pattern| pattern.replace(' ', r"\s+")).collect();
    // ASCII word boundaries keep the search on the fast engine.
    let syntax = syntax::Config::new().case_insensitive(true).unicode(false);
    Regex::builder().syntax(syntax).build(&alternatives.join("|")).ok()
}
