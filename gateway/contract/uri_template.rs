//! RFC 6570 URI templates, read backwards: does a URI belong to a template, and with which values?
//!
//! A template is a permission, so a value may never lead out of the place that the template gives it,
//! however often the upstream decodes it. Matching is one pass of an automaton.

use std::{collections::BTreeMap, fmt, sync::OnceLock};

use percent_encoding::percent_decode;
use regex_automata::meta::Regex;

const MAX_TEMPLATE: usize = 2048;
const MAX_VARIABLES: usize = 32;
const MAX_URI: usize = 16 * 1024;
/// A value that is still changing after this many decodings is refused.
const MAX_DECODINGS: usize = 4;

#[derive(Debug, Clone)]
pub struct UriTemplate {
    text: String,
    parts: Vec<Part>,
    matcher: OnceLock<Option<Regex>>,
}

/// Each variable's value as it stood in the URI, still percent-encoded.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Vars(BTreeMap<String, String>);

/// Reads on from the template's text.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum TemplateError {
    #[error("has an unmatched brace")]
    Brace,
    #[error("has an expression that RFC 6570 does not define")]
    Expression,
    #[error("is longer than {MAX_TEMPLATE} bytes or has more than {MAX_VARIABLES} variables")]
    TooLarge,
}

#[derive(Debug, Clone)]
enum Part {
    Literal(String),
    /// The operator, `\0` for none, and its variables.
    Expression(char, Vec<Variable>),
}

#[derive(Debug, Clone)]
struct Variable {
    name: String,
    explodes: bool,
    max_chars: Option<usize>,
}

impl Vars {
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(name, value)| (name.as_str(), value.as_str()))
    }
}

impl UriTemplate {
    pub fn parse(text: &str) -> Result<Self, TemplateError> {
        let (mut parts, mut rest) = (Vec::new(), text);
        while !rest.is_empty() {
            let (literal, after) = rest.split_at(rest.find(['{', '}']).unwrap_or(rest.len()));
            parts.push(Part::Literal(literal.to_owned()));
            if after.is_empty() {
                break;
            }
            let inside;
            (inside, rest) =
                after.strip_prefix('{').and_then(|open| open.split_once('}')).ok_or(TemplateError::Brace)?;
            parts.push(expression(inside).ok_or(TemplateError::Expression)?);
        }
        let template = Self { text: text.to_owned(), parts, matcher: OnceLock::new() };
        let fits = text.len() <= MAX_TEMPLATE && template.slots().count() <= MAX_VARIABLES;
        if fits { Ok(template) } else { Err(TemplateError::TooLarge) }
    }

    /// The values with which the template yields `uri`, unless one of them could lead elsewhere.
    pub fn capture(&self, uri: &str) -> Option<Vars> {
        let opening = if let Some(Part::Literal(text)) = self.parts.first() { text.as_str() } else { "" };
        if uri.len() > MAX_URI || !uri.starts_with(opening) {
            return None;
        }
        let matcher = self.matcher.get_or_init(|| Regex::new(&self.pattern()).ok()).as_ref()?;
        let mut groups = matcher.create_captures();
        matcher.captures(uri, &mut groups);
        groups.get_match()?;

        let mut vars = Vars::default();
        for ((operator, variable), span) in self.slots().zip(groups.iter().skip(1)) {
            let Some(span) = span else { continue };
            let value = &uri[span.range()];
            let earlier = vars.0.insert(variable.name.clone(), value.to_owned());
            let fits = |most| percent_decode(value.as_bytes()).decode_utf8_lossy().chars().count() <= most;
            let in_path = !uri[..span.start].contains(['?', '#']);
            let stays = if in_path {
                stays_in_path(uri, span.range(), operator == '+' || (operator == '/' && variable.explodes))
            } else {
                decoded(value).is_some_and(|plain| !climbs(&plain))
            };
            if !stays
                || earlier.is_some_and(|earlier| earlier != value)
                || !variable.max_chars.is_none_or(fits)
            {
                return None;
            }
        }
        // Only one spelling is accepted, so that what was checked is what is sent.
        (self.expand(&vars) == uri).then_some(vars)
    }

    /// Values are written as they were captured. Where they come from another template, check the
    /// result with [`Self::capture`].
    pub fn expand(&self, vars: &Vars) -> String {
        let mut uri = String::new();
        for part in &self.parts {
            match part {
                Part::Literal(text) => uri.push_str(text),
                Part::Expression(operator, variables) => {
                    let (mut lead, separator) = punctuation(*operator);
                    for (name, value) in variables.iter().filter_map(|each| vars.0.get_key_value(&each.name))
                    {
                        let label = if is_named(*operator) { name.as_str() } else { "" };
                        uri.extend([lead, label, if label.is_empty() { "" } else { "=" }, value]);
                        lead = separator;
                    }
                }
            }
        }
        uri
    }

    /// One URI that the template yields.
    pub fn example(&self) -> String {
        self.expand(&Vars(
            self.slots().map(|(_, variable)| (variable.name.clone(), "1".to_owned())).collect(),
        ))
    }

    /// The variables' names, sorted.
    pub fn variables(&self) -> Vec<&str> {
        let mut names: Vec<_> = self.slots().map(|(_, variable)| variable.name.as_str()).collect();
        names.sort_unstable();
        names.dedup();
        names
    }

    fn slots(&self) -> impl Iterator<Item = (char, &Variable)> {
        self.parts.iter().flat_map(|part| {
            let (operator, variables) = match part {
                Part::Expression(operator, variables) => (*operator, variables.as_slice()),
                Part::Literal(_) => ('\0', [].as_slice()),
            };
            variables.iter().map(move |variable| (operator, variable))
        })
    }

    /// One group for each variable, in order.
    fn pattern(&self) -> String {
        let mut pattern = String::from("^");
        for part in &self.parts {
            match part {
                Part::Literal(text) => pattern += &regex_syntax::escape(text),
                Part::Expression(operator, variables) => {
                    pattern.extend(
                        variables.iter().enumerate().map(|(at, each)| group(*operator, at == 0, each)),
                    );
                }
            }
        }
        pattern + "$"
    }
}

impl fmt::Display for UriTemplate {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.text)
    }
}

fn expression(inside: &str) -> Option<Part> {
    let operator = inside.chars().next().filter(|first| "+#./;?&".contains(*first));
    let variable = |spec: &str| {
        let (name, max_chars) = match spec.split_once(':') {
            Some((name, length)) => (name, Some(length.parse().ok().filter(|n| (1..10_000).contains(n))?)),
            None => (spec.strip_suffix('*').unwrap_or(spec), None),
        };
        // Hyphens are outside the RFC, but servers use them.
        let is_name =
            !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "_.%-".contains(c));
        is_name.then(|| Variable { name: name.to_owned(), explodes: spec.ends_with('*'), max_chars })
    };
    let list = &inside[operator.map_or(0, char::len_utf8)..];
    Some(Part::Expression(operator.unwrap_or('\0'), list.split(',').map(variable).collect::<Option<_>>()?))
}

/// What stands before an expression's first value, and before each further one.
fn punctuation(operator: char) -> (&'static str, &'static str) {
    match operator {
        '#' => ("#", ","),
        '.' => (".", "."),
        '/' => ("/", "/"),
        ';' => (";", ";"),
        '?' => ("?", "&"),
        '&' => ("&", "&"),
        _ => ("", ","),
    }
}

fn is_named(operator: char) -> bool {
    matches!(operator, ';' | '?' | '&')
}

fn group(operator: char, is_first: bool, variable: &Variable) -> String {
    let barred = match operator {
        '#' => "#",
        '+' => "?#",
        '/' if variable.explodes => "?#",
        '?' | '&' => "&#",
        _ => "/?#&;",
    };
    let value = format!(r"([^\x00-\x20\x7f\\{{}}{}]+?)", regex_syntax::escape(barred));
    let (lead, separator) = punctuation(operator);
    let label = if is_named(operator) { regex_syntax::escape(&variable.name) + "=" } else { String::new() };
    match (lead, is_first) {
        ("", true) => value,
        ("", false) => format!("(?:,{value})?"),
        _ => format!("(?:[{}]{label}{value})?", regex_syntax::escape(&format!("{lead}{separator}"))),
    }
}

/// Whether the value at `span` keeps to its place in the URI's authority or path.
fn stays_in_path(uri: &str, span: std::ops::Range<usize>, spans_segments: bool) -> bool {
    let (before, after) = (&uri[..span.start], &uri[span.end..]);
    // Whole segments are judged, as a value may join its neighbours to spell `..` or `%2e`.
    let start = before.rfind('/').map_or(0, |slash| slash + 1);
    let end = span.end + after.find(['/', '?', '#']).unwrap_or(after.len());
    let Some(plain) = decoded(&uri[start..end]) else { return false };
    let authority = before.split_once("://").map(|(_, rest)| rest).filter(|rest| !rest.contains('/'));
    let value = &uri[span];
    let moves_host = authority.is_some_and(|host| {
        let host_goes_on = !after.is_empty() && !after.starts_with(['/', '?', '#']);
        let extends =
            !host.is_empty() && (value.contains('@') || (spans_segments && !value.starts_with('/')));
        extends || (host_goes_on && value.contains('/'))
    });
    // Joined to a folder, a path that starts at the root replaces that folder.
    let restarts = plain.starts_with(b"/") && authority.is_none();
    let splits = if spans_segments { restarts } else { plain.contains(&b'/') };
    !(climbs(&plain) || splits || moves_host || plain.contains(&b'\\'))
}

/// The bytes after as many decodings as change them. `None` for control characters and invalid UTF-8,
/// which hide separators from one reader and show them to the next.
fn decoded(text: &str) -> Option<Vec<u8>> {
    let mut bytes = text.as_bytes().to_vec();
    for _ in 0..=MAX_DECODINGS {
        let next: Vec<u8> = percent_decode(&bytes).collect();
        if next == bytes {
            // Compatibility normalisation turns these into dots and slashes.
            let is_plain =
                |c: char| !c.is_control() && !"\u{2024}\u{2025}\u{fe52}\u{ff0e}\u{ff0f}\u{ff3c}".contains(c);
            return str::from_utf8(&next).is_ok_and(|text| text.chars().all(is_plain)).then_some(bytes);
        }
        bytes = next;
    }
    None
}

/// Whether a segment is dots alone, also with the spaces or parameters that some servers strip.
fn climbs(plain: &[u8]) -> bool {
    plain.split(|byte| matches!(byte, b'/' | b'\\')).any(|segment| {
        let name = segment.split(|byte| matches!(byte, b';' | b'?' | b'#')).next().unwrap_or_default();
        name.contains(&b'.') && name.iter().all(|byte| matches!(byte, b'.' | b' '))
    })
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    fn admits(template: &str, uri: &str) -> bool {
        UriTemplate::parse(template).unwrap().capture(uri).is_some()
    }

    #[test]
    fn each_operator_is_read_backwards() {
        for (template, uri) in [
            ("shop://orders/{id}", "shop://orders/A-7%20b"),
            ("shop://{kind}/{id}.json", "shop://orders/v1.2.json"),
            ("users://{mail}/profile", "users://ann@example.com/profile"),
            ("file:///docs/{+path}", "file:///docs/a/b/.hidden..txt"),
            ("file://{+path}", "file:///docs/a.txt"),
            ("repo://{owner}/contents{/path*}", "repo://ann/contents/src/main.rs"),
            ("repo://{owner}/contents{/path*}", "repo://ann/contents"),
            ("shop://find{?q,limit}", "shop://find?q=a%2Fb&limit=5"),
            ("shop://find{?q,limit}", "shop://find?limit=5"),
            ("shop://a{.format}{;v}{#part}", "shop://a.csv;v=2#top"),
            ("shop://{x,y}/{id:3}", "shop://1,2/é23"),
        ] {
            assert!(admits(template, uri), "{template} should admit {uri}");
        }
    }

    #[test]
    fn no_value_leads_out_of_its_place() {
        let values = [
            "",
            "..",
            ".",
            "%2e%2E",
            "%252e%252e",
            "a/b",
            "a%2Fb",
            "a%5cb",
            "a\\b",
            "..;x",
            "..%20",
            "a%00",
            "%c0%ae",
            "a?x=1",
            "‥",
        ];
        for value in values {
            assert!(!admits("shop://orders/{id}", &format!("shop://orders/{value}")), "{value}");
        }
        for value in ["../x", "a/../../x", "a/..%2fx", "a/%2e%2e/x", "/etc/x", "%2fetc", "a/.."] {
            assert!(!admits("file:///docs/{+path}", &format!("file:///docs/{value}")), "{value}");
        }
        for (template, uri) in [
            ("shop://a/.{x}/b", "shop://a/../b"),
            ("shop://a/{x}{y}/b", "shop://a/%2e%2e/b"),
            ("https://{team}.example.com/x", "https://other.invalid/.example.com/x"),
            ("https://{+team}.example.com/x", "https://other.invalid/.example.com/x"),
            ("https://example.com{+path}", "https://example.com@other.invalid/"),
            ("https://example.com{+path}", "https://example.com.other.invalid/"),
            ("shop://find{?q}", "shop://find?q=a&admin=1"),
            ("shop://find?q={q}", "shop://find?q=a&admin=1"),
            ("shop://find{?q}", "shop://find?q=../x"),
            ("shop://{id}/{id}", "shop://1/2"),
            ("shop://{id:2}", "shop://123"),
        ] {
            assert!(!admits(template, uri), "{template} should not admit {uri}");
        }
    }

    #[test]
    fn values_carry_over_to_another_template() {
        let [ours, theirs] =
            ["ours://{b}/{a}", "v://x/{a}{?b}"].map(|text| UriTemplate::parse(text).unwrap());
        assert_eq!(theirs.expand(&ours.capture("ours://1/a%20b").unwrap()), "v://x/a%20b?b=1");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn whatever_matches_stays_under_the_template(
            tail in prop::sample::select(vec!["/{a}", "/{+a}", "{/a*}", "/{a}{b}", "/{a}/{+b}", "/.{a}", "/x{.a}{/b}"]),
            values in prop::collection::vec(r"(\.|\.\.|/|%2e|%2E|%2f|%25|2e|%5c|%|a|x){1,7}", 20),
        ) {
            let template = UriTemplate::parse(&format!("https://host.example/root{tail}")).unwrap();
            for value in values {
                let mut uri = format!("https://host.example/root/{value}");
                if template.capture(&uri).is_none() {
                    continue;
                }
                for _ in 0..4 {
                    let resolved = url::Url::parse(&uri).unwrap();
                    prop_assert!(resolved.as_str().starts_with("https://host.example/root/"), "{value} gives {resolved}");
                    uri = percent_decode(uri.as_bytes()).decode_utf8_lossy().into_owned();
                }
            }
        }
    }
}
