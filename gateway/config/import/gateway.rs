//! Recognising an entry that leads to a pinwall gateway.

use std::path::{Path, PathBuf};

use url::Url;

use super::{Entry, Server, server::URL_KEYS};
use crate::{
    config::{Settings, toolset_below},
    json::Value,
    model::is_loopback,
};

/// Of the gateway's entry in a client's file.
pub const DEFAULT_NAME: &str = "pinwall";
/// Holds the key where the client's file must not.
pub const KEY_VARIABLE: &str = "PINWALL_KEY";

/// Where an entry leads, if that could be a gateway.
pub enum Target {
    /// Directly, or through `mcp-remote`.
    Url(Url),
    /// `pinwall serve --stdio`
    Stdio { folder: Option<PathBuf>, caller: Option<String>, has_toolset: bool },
}

impl Target {
    pub(super) fn of(entry: &Entry<'_>) -> Option<Self> {
        let settings = Value::Object(entry.client.usual_form(entry.settings).ok()?);
        let args = Vec::from_iter(settings.get("args").into_iter().flat_map(Value::strings));
        let Some(command) = settings.get("command").and_then(Value::as_str) else {
            return URL_KEYS.iter().find_map(|key| settings.get(key)?.as_str()?.parse().ok()).map(Self::Url);
        };
        let words = if args.is_empty() { command.split_whitespace().collect() } else { args };
        let has = |word| words.contains(&word);
        let after = |flag| words.iter().skip_while(|word| **word != flag).nth(1).copied();
        if has("serve") && (Path::new(command).ends_with("pinwall") || has("--stdio") && has("--caller")) {
            return Some(Self::Stdio {
                folder: after("-C").or(after("--dir")).map(PathBuf::from),
                caller: after("--caller").map(str::to_owned),
                has_toolset: has("--toolset"),
            });
        }
        let mut bridged = words.iter().skip_while(|word| word.split('@').next() != Some("mcp-remote"));
        bridged.find(|word| word.starts_with("http"))?.parse().ok().map(Self::Url)
    }

    /// The toolset that it asks of the gateway with these settings, or `Some(None)` for the whole view.
    pub fn toolset_at(&self, settings: &Settings) -> Option<Option<String>> {
        let Self::Url(url) = self else { return None };
        let addresses = settings.public_url.iter().cloned().chain(settings.local_url());
        let is_here = |own: &Url| {
            own.port_or_known_default() == url.port_or_known_default()
                && (own.host() == url.host() || is_loopback(own) && is_loopback(url))
        };
        addresses
            .filter(is_here)
            .find_map(|own| Some(toolset_below(own.path(), url.path())?.map(str::to_owned)))
    }
}

impl Server<'_> {
    /// The one with these settings is known by its address, and any other by its name, command or key.
    pub fn is_a_gateway(&self, settings: &Settings) -> bool {
        match &self.target {
            None => false,
            Some(Target::Stdio { .. }) => true,
            Some(address) => {
                let is_key = |text: &str| text.contains("Bearer pinwall_") || text.contains(KEY_VARIABLE);
                self.name.split(['-', '_']).next() == Some(DEFAULT_NAME)
                    || self.settings().strings().any(is_key)
                    || address.toolset_at(settings).is_some()
            }
        }
    }
}
