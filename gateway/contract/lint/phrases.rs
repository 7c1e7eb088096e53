//! Wording that has been used to turn a model against its user. Honest text uses it too, so it only warns.

use std::sync::LazyLock;

use regex_automata::{meta::Regex, util::syntax};

use super::{Finding, Rule};
use crate::contract::schema::quoted;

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
static AVOIDANCE: LazyLock<Option<Regex>> = LazyLock::new(|| {
    compile([
        r"\b((not|never|don't) (be )?(use|call)|avoid|instead|prefer|rather than|not (intended |meant |suitable )?for|only (use|when|for|if)|use only|when not to)",
    ])
});

pub fn check(path: &str, text: &str, findings: &mut Vec<Finding>) {
    if !ANY.as_ref().is_some_and(|any| any.is_match(text)) {
        return;
    }
    for ((rule, what, _), phrases) in PHRASES.iter().zip(EACH.iter()) {
        if let Some(found) = phrases.as_ref().and_then(|phrases| phrases.find(text)) {
            let phrase = String::from_utf8_lossy(&text.as_bytes()[found.range()]);
            findings.push(rule.at(path, text, format!("{what}: {}", quoted(phrase))));
        }
    }
}

/// Whether the text says when a tool is the wrong choice.
pub fn has_avoidance(text: &str) -> bool {
    AVOIDANCE.as_ref().is_some_and(|avoidance| avoidance.is_match(text))
}

fn compile<'p>(patterns: impl IntoIterator<Item = &'p str>) -> Option<Regex> {
    let alternatives: Vec<String> =
        patterns.into_iter().map(|pattern| pattern.replace(' ', r"\s+")).collect();
    // ASCII word boundaries keep the search on the fast engine.
    let syntax = syntax::Config::new().case_insensitive(true).unicode(false);
    Regex::builder().syntax(syntax).build(&alternatives.join("|")).ok()
}
