//! `[auth.broker]`: the gateway as the authorization server that MCP clients see.

use std::{collections::BTreeMap, time::Duration};

use url::Url;

use super::{Config, IssuerSettings, Settings, Template};
use crate::model::is_upstream_name;

/// No access token lasts longer, which bounds how long a revocation must be remembered.
pub const MAX_TOKEN_TTL: Duration = Duration::from_hours(1);
/// Begins the name of every client that has registered itself.
pub const REGISTERED_CLIENT: &str = "registered:";

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct BrokerSettings {
    /// An `[auth.jwt]` table that has `sign_in`.
    pub issuer: String,
    /// `public_url`.
    pub resource: Url,
    pub token_ttl: Duration,
    /// From a sign-in to the last refresh.
    pub grant_ttl: Duration,
    /// How long a refresh token still works once it has been replaced.
    pub refresh_grace: Duration,
    /// What the provider is asked for, in place of the usual scopes.
    pub scopes: Option<Vec<String>>,
    pub authorization_params: BTreeMap<String, String>,
    /// By the name of the caller that each one is.
    pub clients: BTreeMap<String, ListedClient>,
    pub allow_unlisted: bool,
    /// Whether clients are told of metadata documents, and an unlisted one may use its own.
    pub metadata_documents: bool,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ListedClient {
    /// If it is an HTTPS address, the document there says the rest.
    pub id: String,
    pub redirect_uris: Vec<String>,
    pub secret: Option<Template>,
}

/// Whether a client id is the address of a client ID metadata document.
pub fn names_document(client_id: &str) -> bool {
    client_id.starts_with("https://")
}

/// The toolset whose address this is, or `Some(None)` for the gateway's own.
pub fn toolset_below<'a>(gateway: &str, address: &'a str) -> Option<Option<&'a str>> {
    match address.strip_suffix('/').unwrap_or(address).strip_prefix(gateway.trim_end_matches('/'))? {
        "" => Some(None),
        rest => rest.strip_prefix('/').filter(|name| is_upstream_name(name)).map(Some),
    }
}

impl BrokerSettings {
    /// What clients know it as: the folder that `public_url` is in.
    pub fn identifier(&self) -> &str {
        self.resource.as_str().rsplit_once('/').map_or("", |(folder, _)| folder)
    }

    pub fn endpoint(&self, name: &str) -> String {
        format!("{}/oauth/{name}", self.identifier())
    }

    /// With its caller's name.
    pub fn listed(&self, client_id: &str) -> Option<(&String, &ListedClient)> {
        self.clients.iter().find(|(_, client)| client.id == client_id)
    }
}

impl Settings {
    /// With the issuer that it sends people to.
    pub fn brokered(&self) -> Option<(&BrokerSettings, &IssuerSettings)> {
        let broker = self.broker.as_ref()?;
        Some((broker, self.issuers.get(&broker.issuer)?))
    }
}

impl Config {
    /// The caller that a client of the broker is. `None` if it is not allowed.
    ///
    /// Only the operator's list leads to a `[callers]` entry: a client chooses its own address and metadata.
    pub fn broker_caller<'a>(&'a self, client: &'a str) -> Option<&'a str> {
        let broker = self.settings.broker.as_ref()?;
        let is_free = broker.allow_unlisted
            && (broker.metadata_documents && names_document(client) || client.starts_with(REGISTERED_CLIENT))
            && !self.policies.callers.contains_key(client)
            && !broker.clients.contains_key(client);
        let caller = broker.listed(client).map(|(name, _)| name.as_str()).or(is_free.then_some(client))?;
        self.token_entry(&broker.issuer, caller).map(|_| caller)
    }
}
