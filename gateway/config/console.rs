//! The console's keys under `[admin]`.

use std::{
    collections::BTreeSet,
    net::{Ipv4Addr, SocketAddr},
    time::Duration,
};

use url::Url;

use super::{IssuerSettings, Settings};

#[derive(Debug, Clone, PartialEq)]
pub struct ConsoleSettings {
    pub session_ttl: Duration,
    /// Without it, only links from `pinwall console` sign anyone in.
    pub sign_in: Option<ConsoleSignIn>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct ConsoleSignIn {
    /// An `[auth.jwt]` table that has `sign_in`.
    pub issuer: String,
    /// The claims of an ID token that hold a person's scopes.
    pub scope_claims: Vec<String>,
    /// A person needs all of them to be let in. Never empty.
    pub readers: BTreeSet<String>,
    /// Those who have all of them see beyond their own tenants. With none, nobody does.
    pub all_tenants: BTreeSet<String>,
    /// Those who have all of them, and see every tenant, may suspend people and callers. With none, nobody may.
    pub suspenders: BTreeSet<String>,
}

impl Settings {
    /// Who may come in through a provider, and that provider.
    pub fn console_sign_in(&self) -> Option<(&ConsoleSignIn, &IssuerSettings)> {
        let rules = self.admin.as_ref()?.console.sign_in.as_ref()?;
        Some((rules, self.issuers.get(&rules.issuer)?))
    }

    /// Where a browser finds the console. It ends in a slash.
    pub fn console_url(&self) -> Option<Url> {
        let admin = self.admin.as_ref()?;
        let local = match admin.listen {
            any if any.ip().is_unspecified() => SocketAddr::from((Ipv4Addr::LOCALHOST, any.port())),
            address => address,
        };
        match &admin.public_url {
            Some(url) => url.join("/").ok(),
            None => Url::parse(&format!("{}://{local}/", self.scheme())).ok().filter(|_| local.port() != 0),
        }
    }
}
