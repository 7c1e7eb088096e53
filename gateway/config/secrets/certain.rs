//! What is sure enough to be a secret that results may be rid of it.

use std::{ops::Range, sync::LazyLock};

use regex_automata::meta::Regex;
use secrecy::ExposeSecret;
use url::Url;

use super::is_secret_name;
use crate::config::{Resolved, Template};

/// Credentials whose makers give them a shape that ordinary text does not have.
static KNOWN_SECRETS: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let shapes = [
        r"-----BEGIN [A-Z ]*PRIVATE KEY-----(?s-u:[[:ascii:]])*?(-----END [A-Z ]*PRIVATE KEY-----|\z)",
        r"(?-u:\b)(AKIA|ASIA)[A-Z0-9]{16}",
        r"(?-u:\b)(gh[pousr]_|github_pat_|glpat-|npm_|hf_|pypi-|xox[abeprs]-)[A-Za-z0-9_-]{20,}",
        r"(?-u:\b)(sk-|[sr]k_(live|test)_)[A-Za-z0-9_-]{16,}",
        r"pinwall_[A-Za-z0-9_-]{43}",
        r"(?-u:\b)AIza[A-Za-z0-9_-]{35}",
        r"(?-u:\b)eyJ[A-Za-z0-9_-]{8,}\.[A-Za-z0-9_-]{8,}\.[A-Za-z0-9_-]*",
        r"(?-u:\b)[Bb]earer [A-Za-z0-9._~+/-]{20,}=*",
    ];
    Regex::new_many(&shapes).ok()
});

/// Where text has a credential of a known shape.
pub fn in_text(text: &str) -> impl Iterator<Item = Range<usize>> {
    KNOWN_SECRETS.iter().flat_map(move |shapes| shapes.find_iter(text)).map(|found| found.range())
}

/// Paths, hosts and user names come from variables too, and must stay readable in results, so a value counts
/// only if its name or its shape says so.
pub fn in_setting(name: &str, template: &Template, resolved: &Resolved, mut found: impl FnMut(&str)) {
    let whole = resolved.text.expose_secret();
    let label = format!("{name} {template}");
    let is_id = label.to_lowercase().ends_with("_id}");
    for part in resolved.secrets.iter().map(ExposeSecret::expose_secret) {
        let named = is_secret_name(&label) || label.contains("${file:");
        if named && !is_address(part) || looks_random(part) && !is_id {
            found(part);
        }
    }
    if is_secret_name(name) && !is_address(whole) {
        // `Bearer abc` is echoed with and without its scheme.
        found(whole.rsplit(' ').next().unwrap_or(whole));
    }
    if let Ok(url) = Url::parse(whole) {
        found(url.password().unwrap_or_default());
        let values = url.query_pairs().filter(|(name, _)| is_secret_name(name));
        values.for_each(|(_, value)| found(&value));
    }
}

fn is_address(value: &str) -> bool {
    let is_path = value.starts_with(['/', '.', '~']) && std::path::Path::new(value).exists();
    is_path || value.contains("://")
}

fn looks_random(value: &str) -> bool {
    value.len() >= 20
        && value.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_=+".contains(&byte))
        && value.bytes().filter(u8::is_ascii_digit).count() >= 3
        && value.bytes().any(|byte| byte.is_ascii_alphabetic())
}
