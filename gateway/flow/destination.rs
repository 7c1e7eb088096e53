//! Where data goes: one mail address, one URL or one plain name.
//!
//! The vendor's parser has the last word, and it is not ours. So a value parses only in the spellings that all
//! parsers read alike.

use email_address::EmailAddress;
use percent_encoding::percent_decode_str;
use url::Url;

use super::links;

const MAX_NAME_BYTES: usize = 200;
const MAX_ENTRY_PATH_BYTES: usize = 200;
const MAX_HOST_BYTES: usize = 253;
const MAX_SCHEME_BYTES: usize = 32;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Destination {
    /// In lower case.
    Address {
        mailbox: String,
        domain: String,
    },
    Url(Location),
    /// A channel, a repository, an account number.
    Name(String),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Location {
    pub(super) scheme: String,
    pub(super) host: String,
    /// `None` for the scheme's own.
    pub(super) port: Option<u16>,
    /// `None` if servers would differ on which folder it lies in.
    pub(super) path: Option<String>,
}

impl Destination {
    /// `None` unless the whole value is one destination, beyond doubt.
    pub fn parse(value: &str) -> Option<Self> {
        if value.contains("://") {
            let is_one_word = !value.contains(|c: char| c.is_whitespace() || c.is_control() || c == '\\');
            is_one_word.then(|| Location::parse(value)).flatten().map(Self::Url)
        } else if value.trim_start_matches('@').contains('@') {
            Self::address(value)
        } else {
            is_name(value).then(|| Self::Name(value.to_owned()))
        }
    }

    /// An account or a chat may be a number. Many parsers would round a longer one to another.
    pub(super) fn integer(digits: &str) -> Option<Self> {
        let is_exact = digits.parse::<i64>().is_ok_and(|number| number.unsigned_abs() < 1 << 53);
        is_exact.then(|| Self::Name(digits.to_owned()))
    }

    /// The entry for a URL's path and what lies below it. `None` if only its whole origin would cover it.
    pub(super) fn path_entry(&self) -> Option<String> {
        let Self::Url(Location { path: Some(path), .. }) = self else { return None };
        let path = path.strip_prefix('/')?.trim_end_matches('/');
        let can_be_written = !path.is_empty() && path.len() <= MAX_ENTRY_PATH_BYTES && !path.contains('*');
        can_be_written.then(|| self.entry() + path)
    }

    /// The `trusted` entry that would cover it. Of a URL that is the origin, since the rest may be data.
    pub fn entry(&self) -> String {
        match self {
            Self::Address { mailbox, domain } => format!("{mailbox}@{domain}"),
            Self::Url(Location { scheme, host, port: Some(port), .. }) => {
                format!("{scheme}://{host}:{port}/")
            }
            Self::Url(Location { scheme, host, .. }) => format!("{scheme}://{host}/"),
            Self::Name(name) => name.clone(),
        }
    }

    /// Quotes, comments, `%` and `!` are all valid in a mailbox, and each can route mail elsewhere.
    pub(super) fn address(value: &str) -> Option<Self> {
        let (mailbox, domain) = value.split_once('@')?;
        let is_plain = mailbox.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._+-'".contains(&byte));
        (is_plain && is_domain(domain) && EmailAddress::is_valid(value)).then(|| Self::Address {
            mailbox: mailbox.to_ascii_lowercase(),
            domain: domain.to_ascii_lowercase(),
        })
    }
}

impl Location {
    /// The host must stand in the text as the parser reports it. That rules out user names, escapes, other
    /// alphabets, and addresses in octal or hex.
    pub(super) fn parse(text: &str) -> Option<Self> {
        let (scheme, rest) = text.split_once("://")?;
        let (authority, rest) = rest.split_at(rest.find(['/', '?', '#']).unwrap_or(rest.len()));
        let url = Url::parse(text).ok()?;
        let host = url.host_str()?.to_ascii_lowercase();
        let written = match url.port_or_known_default() {
            Some(port) => authority.strip_suffix(&format!(":{port}")).unwrap_or(authority),
            None => authority,
        };
        let is_plain = scheme.len() <= MAX_SCHEME_BYTES
            && scheme.eq_ignore_ascii_case(url.scheme())
            && written.eq_ignore_ascii_case(&host)
            && (is_domain(&host) || host.starts_with('['));
        let path = rest.split(['?', '#']).next().filter(|path| stays_in_place(path));
        is_plain.then(|| Self {
            scheme: url.scheme().to_owned(),
            host,
            port: url.port(),
            path: path.map(|_| url.path().to_owned()),
        })
    }
}

fn is_domain(host: &str) -> bool {
    let is_label = |label: &str| {
        !label.is_empty() && label.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
    };
    host.len() <= MAX_HOST_BYTES && host.split('.').all(is_label)
}

/// Whether no server could read a step upwards into it, however often it decodes.
fn stays_in_place(path: &str) -> bool {
    percent_decode_str(path).decode_utf8().is_ok_and(|path| {
        !path.contains(|c: char| c.is_control() || matches!(c, '\\' | '%'))
            && !path.split('/').any(|segment| segment.starts_with(".."))
    })
}

fn is_name(value: &str) -> bool {
    let is_plain =
        |word: &str| !word.is_empty() && word.chars().all(|c| c.is_alphanumeric() || "#@_-./:+".contains(c));
    value.len() <= MAX_NAME_BYTES && value.split(' ').all(is_plain) && !links::is_in(value)
}
