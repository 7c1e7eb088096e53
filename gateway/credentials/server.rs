//! An authorization server's endpoints, as an operator or an upstream names them.

use std::{collections::HashMap, time::Duration};

use tokio::{sync::Mutex, time::Instant};
use url::Url;

use super::{client::Client, resource::Resource};
use crate::{
    config::is_tamper_proof,
    net::{
        Agent,
        discovery::{self, First, Metadata, well_known},
        shown,
    },
    upstream::Cause,
};

pub(super) const NAME: &str = "pinwall";

/// Each costs up to four requests.
const MAX_NAMED_SERVERS: usize = 8;
/// How long a provider's document is used before it is read again.
const FRESH_FOR: Duration = Duration::from_secs(60);

/// The documents of the configured OpenID providers. Strangers can begin a sign-in, so they must not decide
/// how often a provider is asked.
#[derive(Default)]
pub(super) struct Providers(Mutex<HashMap<String, Reading>>);

type Reading = (Instant, Result<Server, Cause>);

impl Providers {
    pub async fn server(&self, agent: &Agent, issuer: &str) -> Result<Server, Cause> {
        let asked = Instant::now();
        let mut known = self.0.lock().await;
        // A failure counts only for those who were waiting for it.
        let holds = |(at, read): &&Reading| *at > asked || read.is_ok() && at.elapsed() < FRESH_FOR;
        if let Some((_, read)) = known.get(issuer).filter(holds) {
            return read.clone();
        }
        let read = Server::of_issuer(agent, issuer).await;
        known.insert(issuer.to_owned(), (Instant::now(), read.clone()));
        read
    }
}

#[derive(Clone)]
pub(super) struct Server {
    pub metadata: Metadata,
    /// What the upstream calls itself and which scopes it asks for, if it was asked.
    pub resource: Option<String>,
    pub scopes: Vec<String>,
}

impl Server {
    pub fn at(token_url: String, authorization_url: Option<String>) -> Self {
        let authorization = authorization_url.map(|url| ("authorization_endpoint", url));
        Self::of(Metadata::of_endpoints(authorization.into_iter().chain([("token_endpoint", token_url)])))
    }

    pub async fn of_issuer(agent: &Agent, issuer: &str) -> Result<Self, Cause> {
        let url = Url::parse(issuer).map_err(|why| Cause::new(format_args!("`issuer`: {why}")))?;
        match discovery::discover(agent, &url, First::OpenId).await {
            Ok(Some(metadata)) => Ok(Self::of(metadata)),
            Ok(None) => Err(Cause::new(format_args!(
                "{issuer} publishes no metadata; check `issuer`, or set `token_url`"
            ))),
            Err(discovery::Error::OtherIssuer { claimed, place }) => Err(Cause::new(format_args!(
                "the server at {issuer} calls itself `{claimed}`; check `issuer`. If that is the server that you \
                mean, an `oauth` table can have `metadata_url = \"{place}\"` in its place"
            ))),
            Err(other) => Err(Cause::new(other)),
        }
    }

    /// Takes the document's word for its issuer.
    pub async fn described_at(agent: &Agent, place: &str) -> Result<Self, Cause> {
        let place = Url::parse(place).map_err(|why| Cause::new(format_args!("`metadata_url`: {why}")))?;
        let metadata = Metadata::at(agent, &place).await.map_err(Cause::new)?;
        metadata
            .map(Self::of)
            .ok_or_else(|| Cause::new("`metadata_url` leads to no authorization server's metadata"))
    }

    /// Follows the upstream's own word, as the MCP specification lays out.
    pub async fn named_by(agent: &Agent, upstream: &Url) -> Result<Self, Cause> {
        let find = async {
            let resource = Resource::ask(agent, upstream).await?;
            let metadata = match &resource.servers[..] {
                [] => own_server(agent, upstream).await?,
                named => first_of(agent, named).await?,
            };
            let server = Self::of(metadata);
            let scopes = server.with_offline_access(resource.scopes);
            Ok(Self { resource: Some(resource.name), scopes, ..server })
        };
        find.await.map_err(|why: Cause| {
            Cause::new(format_args!(
                "cannot find its authorization server, so name it in `issuer` or `metadata_url`: {why}"
            ))
        })
    }

    /// The scopes that an upstream asks for, of a server that it did not name itself.
    pub async fn scopes_wanted_by(&self, agent: &Agent, upstream: &Url) -> Result<Vec<String>, Cause> {
        Ok(self.with_offline_access(Resource::scopes(agent, upstream).await?))
    }

    /// `None` if the metadata does not say.
    pub fn takes(&self, method: &str) -> Option<bool> {
        self.metadata.lists("token_endpoint_auth_methods_supported", method)
    }

    pub fn offers(&self, scope: &str) -> bool {
        self.metadata.lists("scopes_supported", scope) == Some(true)
    }

    pub fn client(&self, id: String, resource: Option<String>) -> Result<Client, Cause> {
        let token_url = secure(self.metadata.text("token_endpoint").unwrap_or_default())?.into();
        let takes = |method| self.takes(method) == Some(true);
        let posts_secret = takes("client_secret_post") && !takes("client_secret_basic");
        let issuer = self.metadata.text("issuer").map(str::to_owned);
        Ok(Client { id, secret: None, is_registered: false, issuer, token_url, posts_secret, resource })
    }

    fn of(metadata: Metadata) -> Self {
        Self { metadata, resource: None, scopes: Vec::new() }
    }

    /// Asking for that scope alone would replace the server's default ones.
    fn with_offline_access(&self, mut scopes: Vec<String>) -> Vec<String> {
        let offline = "offline_access".to_owned();
        if self.offers(&offline) && !scopes.is_empty() && !scopes.contains(&offline) {
            scopes.push(offline);
        }
        scopes
    }
}

pub(super) fn secure(endpoint: &str) -> Result<Url, Cause> {
    match Url::parse(endpoint) {
        Ok(url) if is_tamper_proof(&url) => Ok(url),
        Ok(url) => {
            Err(Cause::new(format_args!("the endpoint `{}` is neither HTTPS nor loopback", shown(&url))))
        }
        Err(why) => Err(Cause::new(format_args!("an endpoint of the authorization server is no URL: {why}"))),
    }
}

/// The first that describes itself. Some upstreams name a server's document in place of its issuer.
async fn first_of(agent: &Agent, named: &[Url]) -> Result<Metadata, Cause> {
    let mut failure = Cause::new("no server that it names publishes metadata");
    for server in named.iter().take(MAX_NAMED_SERVERS) {
        let found = if server.path().contains("/.well-known/") {
            Metadata::at(agent, server)
                .await
                .map(|found| found.filter(|it| it.belongs_at(server)))
                .map_err(Cause::new)
        } else {
            discovery::discover(agent, server, First::OAuth).await.map_err(Cause::new)
        };
        match found {
            Ok(Some(metadata)) => return Ok(metadata),
            Ok(None) => {}
            Err(cause) => failure = cause,
        }
    }
    Err(failure)
}

/// Under revision 2025-03-26 an upstream is its own authorization server, with fixed paths if it has no document.
async fn own_server(agent: &Agent, upstream: &Url) -> Result<Metadata, Cause> {
    for path in [upstream.path(), "/"] {
        let found = discovery::discover(agent, &well_known(upstream, path), First::OAuth).await;
        if let Some(metadata) = found.map_err(Cause::new)? {
            return Ok(metadata);
        }
    }
    let paths = [
        ("authorization_endpoint", "/authorize"),
        ("token_endpoint", "/token"),
        ("registration_endpoint", "/register"),
    ];
    Ok(Metadata::of_endpoints(paths.map(|(key, path)| (key, well_known(upstream, path).into()))))
}
