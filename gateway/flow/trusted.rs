//! An entry of a `trusted` list, and the destinations that it covers.

use std::{fmt, str::FromStr};

use super::{Destination, destination::Location};
use crate::model::text;

/// `kim@example.com`, `*@example.com`, `*@*.example.com`, `https://*.example.com/docs`, or a plain name.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Trusted {
    written: String,
    /// With its wildcards left out.
    base: Destination,
    any_mailbox: bool,
    /// In place of the domain itself.
    subdomains: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum BadEntry {
    #[error("`*` stands only for a whole mailbox or for subdomains")]
    Wildcard,
    #[error("a URL here ends with its path, which has no `..` and no escaped `%`")]
    Path,
    #[error("this is not one address, URL or plain name")]
    Unclear,
}

impl Trusted {
    pub fn covers(&self, destination: &Destination) -> bool {
        match (&self.base, destination) {
            (Destination::Name(ours), Destination::Name(name)) => ours == name,
            (
                Destination::Address { mailbox: ours, domain: base },
                Destination::Address { mailbox, domain },
            ) => (self.any_mailbox || ours == mailbox) && self.covers_host(base, domain),
            (Destination::Url(ours), Destination::Url(url)) => {
                self.is_for_origin_of(destination) && is_under(ours, url)
            }
            _ => false,
        }
    }

    /// Whatever the path.
    pub(super) fn is_for_origin_of(&self, destination: &Destination) -> bool {
        let (Destination::Url(ours), Destination::Url(url)) = (&self.base, destination) else { return false };
        (&ours.scheme, ours.port) == (&url.scheme, url.port) && self.covers_host(&ours.host, &url.host)
    }

    fn covers_host(&self, base: &str, host: &str) -> bool {
        host.strip_suffix(base)
            .is_some_and(|rest| if self.subdomains { rest.ends_with('.') } else { rest.is_empty() })
    }
}

fn is_under(entry: &Location, url: &Location) -> bool {
    let folder = entry.path.as_deref().unwrap_or_default().trim_end_matches('/');
    let rest = url.path.as_deref().and_then(|path| path.strip_prefix(folder));
    folder.is_empty() || rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

impl FromStr for Trusted {
    type Err = BadEntry;

    fn from_str(written: &str) -> Result<Self, BadEntry> {
        let any_mailbox = written.starts_with("*@");
        let bare = if any_mailbox { written.replacen('*', "any", 1) } else { written.to_owned() };
        let before_host = if bare.contains("://") { "://" } else { "@" };
        let wild =
            bare.split_once(before_host).and_then(|(head, host)| Some((head, host.strip_prefix("*.")?)));
        let subdomains = wild.is_some();
        let bare = wild.map_or(bare.clone(), |(head, host)| [head, before_host, host].concat());
        if bare.contains('*') {
            return Err(BadEntry::Wildcard);
        }
        let base = Destination::parse(&bare).filter(|_| text::one_line(written) == written);
        let base = base.ok_or(BadEntry::Unclear)?;
        let is_numeric = |host: &str| host.starts_with('[') || host.parse::<std::net::Ipv4Addr>().is_ok();
        match &base {
            Destination::Url(url) if url.path.is_none() || bare.contains(['?', '#']) => Err(BadEntry::Path),
            Destination::Url(url) if subdomains && is_numeric(&url.host) => Err(BadEntry::Wildcard),
            Destination::Name(_) if subdomains => Err(BadEntry::Wildcard),
            _ => Ok(Self { written: written.to_owned(), base, any_mailbox, subdomains }),
        }
    }
}

impl fmt::Display for Trusted {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.written)
    }
}
