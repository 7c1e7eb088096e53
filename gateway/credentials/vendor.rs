//! One connection's `oauth` table, put to use.

use std::{collections::BTreeMap, sync::Arc};

use tokio::sync::OnceCell;
use url::Url;

use super::{
    Authorization, Vault,
    client::{Ask, Client, Denial, Means},
    registration::document_url,
    server::Server,
    tokens::Credential,
};
use crate::{
    config::{AuthorizationServer, Connection, Grant, Network, OAuth, Template, UpstreamSettings},
    model::{Digest, Principal, text},
    net::Agent,
    store::{Connecting, Decider},
    upstream::{self, Cause},
};

/// Google ignores `offline_access`. It gives a refresh token only for these, and without the second only once.
const GOOGLE: (&str, [(&str, &str); 2]) =
    ("https://accounts.google.com", [("access_type", "offline"), ("prompt", "consent")]);

pub struct Vendor {
    pub(super) name: String,
    /// Set if the tenant has a connection of its own.
    tenant: Option<String>,
    url: Template,
    network: Network,
    pub(super) oauth: Arc<OAuth>,
    pub(super) vault: Vault,
    /// For the grants without a login, whose server the operator has named.
    direct_server: OnceCell<Server>,
}

impl Vendor {
    /// `None` unless the tenant's connection to the upstream has an `oauth` table.
    pub fn find(
        vault: &Vault,
        name: &str,
        settings: &UpstreamSettings,
        tenant: Option<&str>,
    ) -> Option<Self> {
        match tenant.filter(|_| !settings.tenants.is_empty()) {
            Some(tenant) => Self::new(vault, name, Some(tenant), settings.tenants.get(tenant)?),
            None => {
                Self::new(vault, name, None, &settings.connection).filter(|_| settings.tenants.is_empty())
            }
        }
    }

    pub(super) fn new(
        vault: &Vault,
        name: &str,
        tenant: Option<&str>,
        connection: &Connection,
    ) -> Option<Self> {
        let Connection::Http { url, network, oauth: Some(oauth), .. } = connection else { return None };
        Some(Self {
            name: name.to_owned(),
            tenant: tenant.map(str::to_owned),
            url: url.clone(),
            network: Network::clone(network),
            oauth: Arc::clone(oauth),
            vault: vault.clone(),
            direct_server: OnceCell::new(),
        })
    }

    pub fn grant(&self) -> Grant {
        self.oauth.grant
    }

    /// Returns the address at which a person agrees, too. `further` scopes are added to the usual ones.
    pub async fn start_login(
        &self,
        redirect: &Url,
        further: &[String],
    ) -> Result<(Authorization, Url), Cause> {
        // Nobody should go through a login that cannot be kept.
        self.vault.cipher()?;
        self.vault.store()?.ready().await.map_err(Cause::new)?;

        let (agent, oauth) = (self.means()?.agent, &self.oauth);
        let server = self.server(&agent).await?;
        let mut scopes = match (&oauth.scopes, &oauth.server) {
            (Some(scopes), _) => scopes.clone(),
            (None, AuthorizationServer::NamedByUpstream) => server.scopes.clone(),
            (None, _) => {
                let upstream = self.address()?;
                let steered = Agent { steered_by: Some(upstream.clone()), ..agent.clone() };
                server.scopes_wanted_by(&steered, &upstream).await?
            }
        };
        for scope in further {
            if !scopes.contains(scope) {
                scopes.push(scope.clone());
            }
        }
        let client = match self.configured_client(&server)? {
            Some(client) => client,
            None => {
                let document = self.vault.public_url().and_then(|url| document_url(url, &self.name));
                server.enrol(&agent, redirect, &scopes, self.resource(&server)?, document).await?
            }
        };
        let places = [client.issuer.as_deref(), server.metadata.text("authorization_endpoint")];
        let is_google = places.iter().flatten().any(|place| {
            Url::parse(place).is_ok_and(|place| place.origin().ascii_serialization() == GOOGLE.0)
        });
        let mut extra = BTreeMap::from_iter(GOOGLE.1.into_iter().filter(|_| is_google));
        extra.extend(oauth.audience.as_deref().map(|audience| ("audience", audience)));
        extra.extend(oauth.authorization_params.iter().map(|(name, value)| (name.as_str(), value.as_str())));
        Authorization::start(&server, client, redirect, scopes, &Vec::from_iter(extra))
    }

    /// Redeems the code in `query`, and keeps the tokens for `owner`, or else for the installation.
    /// Returns whether they can be refreshed.
    pub async fn finish_login(
        &self,
        started: Authorization,
        query: &str,
        owner: Option<&Principal>,
        by: Decider,
    ) -> Result<bool, Cause> {
        let credential = started.finish(&self.means()?, query).await?;
        self.connect(owner, Some(&credential), by).await?;
        Ok(credential.tokens.refresh.is_some())
    }

    /// Returns whether there was a login.
    pub async fn forget_login(&self, owner: Option<&Principal>, by: Decider) -> Result<bool, Cause> {
        self.connect(owner, None, by).await
    }

    async fn connect(
        &self,
        owner: Option<&Principal>,
        credential: Option<&Credential>,
        by: Decider,
    ) -> Result<bool, Cause> {
        let slot = self.slot(owner)?;
        let sealed = credential.map(|credential| self.vault.seal(slot, credential)).transpose()?;
        let note = Connecting { upstream: self.name.clone(), principal: owner.cloned(), by };
        self.vault.store()?.connect(slot, sealed, note).await.map_err(Cause::new)
    }

    /// A token for the gateway's own client or, given a caller's token, for that caller.
    pub(super) async fn ask_directly(&self, subject: Option<&str>) -> Result<Credential, Denial> {
        let (means, oauth) = (self.means()?, &self.oauth);
        let server = self.direct_server.get_or_try_init(|| self.server(&means.agent)).await?;
        let client = self.configured_client(server)?.ok_or_else(|| Cause::new("`client_id` is not set"))?;
        let scopes = oauth.scopes.clone().unwrap_or_default();
        let ask = match subject {
            Some(subject) if oauth.grant == Grant::OnBehalfOf => Ask::OnBehalfOf { subject, scopes: &scopes },
            _ => Ask::Direct { subject, scopes: &scopes, audience: oauth.audience.as_deref() },
        };
        Ok(Credential { tokens: client.request(&means, ask).await?, client, login: 0, scopes })
    }

    pub(super) async fn refresh(&self, old: &Credential, refresh_token: &str) -> Result<Credential, Denial> {
        let mut tokens = old.client.request(&self.means()?, Ask::Refresh(refresh_token)).await?;
        tokens.refresh.get_or_insert_with(|| refresh_token.to_owned());
        Ok(Credential { tokens, ..old.clone() })
    }

    /// Where an owner's tokens are kept. Tokens must never reach another address or go with another
    /// client's secret, so a change to any of those leaves them behind.
    pub(super) fn slot(&self, owner: Option<&Principal>) -> Result<Digest, Cause> {
        let oauth = &self.oauth;
        let server = match &oauth.server {
            AuthorizationServer::NamedByUpstream => String::new(),
            AuthorizationServer::Issuer(url)
            | AuthorizationServer::Metadata(url)
            | AuthorizationServer::Endpoints { token: url, .. } => self.vault.fill(url)?,
        };
        let client = oauth.client.as_ref().map(|client| self.vault.fill(&client.id)).transpose()?;
        // A login outlives an edit of `scopes`, since only its owner could replace it.
        let scopes = oauth.scopes.as_ref().filter(|_| !oauth.grant.is_login());
        let owner = owner.map(|owner| owner.id().to_string());
        let place = (&self.name, &self.tenant, self.address()?.to_string(), owner);
        let terms = (oauth.grant.as_str(), server, client, scopes, &oauth.resource, &oauth.audience);
        Ok(Digest::of(&serde_json::to_vec(&(place, terms)).map_err(Cause::new)?))
    }

    /// Says who can log in, and how. `scopes` are those that the login must have besides the usual ones.
    pub(super) fn login_needed(&self, owner: Option<&Principal>, why: &str, scopes: &[String]) -> Cause {
        let flag = |name: &str, value: &String| format!(" --{name} {}", text::shell_word(value));
        let whose = match owner {
            Some(Principal { subject: Some(_), .. }) => return Cause::login_needed(why, scopes),
            Some(owner) => Some(flag("caller", &owner.caller)),
            None => self.tenant.as_ref().map(|tenant| flag("tenant", tenant)),
        };
        let flags: String =
            whose.into_iter().chain(scopes.iter().map(|scope| flag("scope", scope))).collect();
        Cause::login_needed(format_args!("{why}; run `pinwall login {}{flags}`", self.name), scopes)
    }

    /// The upstream's URL, less the parts that may hold secrets.
    pub(super) fn address(&self) -> Result<Url, Cause> {
        let mut url = Url::parse(&self.vault.fill(&self.url)?)
            .map_err(|why| Cause::new(format_args!("`url`: {why}")))?;
        let _ = (url.set_username(""), url.set_password(None));
        url.set_query(None);
        url.set_fragment(None);
        Ok(url)
    }

    fn resource(&self, server: &Server) -> Result<Option<String>, Cause> {
        let address = self.address()?;
        let own = if address.path() == "/" { address.origin().ascii_serialization() } else { address.into() };
        // Entra tells the resource from the scopes, and refuses the parameter.
        let own = (self.grant() != Grant::OnBehalfOf).then_some(own);
        let resource = self.oauth.resource.clone().or_else(|| server.resource.clone()).or(own);
        Ok(resource.filter(|resource| !resource.is_empty()))
    }

    fn configured_client(&self, server: &Server) -> Result<Option<Client>, Cause> {
        let Some(client) = &self.oauth.client else { return Ok(None) };
        server.client(self.vault.fill(&client.id)?, self.resource(server)?).map(Some)
    }

    async fn server(&self, agent: &Agent) -> Result<Server, Cause> {
        let fill = |template| self.vault.fill(template);
        match &self.oauth.server {
            AuthorizationServer::NamedByUpstream => Server::named_by(agent, &self.address()?).await,
            AuthorizationServer::Issuer(issuer) => Server::of_issuer(agent, &fill(issuer)?).await,
            AuthorizationServer::Metadata(place) => Server::described_at(agent, &fill(place)?).await,
            AuthorizationServer::Endpoints { token, authorization } => {
                Ok(Server::at(fill(token)?, authorization.as_ref().map(fill).transpose()?))
            }
        }
    }

    fn means(&self) -> Result<Means<'_>, Cause> {
        let mut route = upstream::route(&self.network, self.vault.root())?;
        // A server behind a private CA often leaves its logins to a public provider.
        route.trust.keep_system = route.trust.authorities.is_some();
        let is_steered = self.oauth.server == AuthorizationServer::NamedByUpstream;
        let agent = Agent { route, steered_by: is_steered.then(|| self.address()).transpose()? };
        let proof = self.oauth.client.as_ref().and_then(|client| client.proof.as_ref());
        Ok(Means { agent, proof, vault: &self.vault })
    }
}
