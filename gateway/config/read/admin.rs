//! `[admin]`

use std::{collections::BTreeMap, time::Duration};

use super::{
    console::{self, ConsoleKeys},
    keys::keys,
    settings::PublicUrl,
    values::{Address, TimeOrZero},
};
use crate::config::{AdminSettings, IssuerSettings};

keys! {
    pub AdminKeys {
        /// Where it listens
        #[required = "add `listen = \"127.0.0.1:8766\"`"]
        listen: Address,
        /// The address that browsers use
        #[example = "https://admin.example.com"]
        public_url: PublicUrl,
        /// How long MCP is still served after /readyz begins to fail
        shutdown_grace: TimeOrZero = Duration::ZERO,
        ..console: ConsoleKeys<'a>,
    }
}

pub(super) fn read(
    keys: &AdminKeys<'_>,
    issuers: &BTreeMap<String, IssuerSettings>,
) -> Option<AdminSettings> {
    let public_url = keys.public_url.checked(|field, url| match url.path() {
        "/" => Some(url),
        _ => field.bad_value(
            "the admin listener cannot be served under a path",
            "give it a host name or a port of its own",
        ),
    });
    let (shutdown_grace, console) = (keys.shutdown_grace.get(), console::read(&keys.console, issuers));
    Some(AdminSettings { listen: keys.listen.get()?, public_url, shutdown_grace, console })
}
