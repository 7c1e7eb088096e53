//! How an HTTP upstream is reached, and where its tokens come from.

use std::path::PathBuf;

use super::Template;
use crate::model::words;

/// Paths start at the installation's folder.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Network {
    /// Certificates that the upstream's must chain to, in place of the system's.
    pub ca: Option<PathBuf>,
    /// A chain and its key.
    pub client_certificate: Option<(PathBuf, PathBuf)>,
    /// In place of the environment's. Empty for none.
    pub proxy: Option<Template>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct OAuth {
    pub grant: Grant,
    pub server: AuthorizationServer,
    /// Without one, each login registers a client.
    pub client: Option<OAuthClient>,
    pub scopes: Option<Vec<String>>,
    /// In place of the upstream's URL. Empty for none.
    pub resource: Option<String>,
    pub audience: Option<String>,
    /// For token exchange: the one `[auth.jwt.NAME]` whose tokens may be shown to the server.
    pub caller_issuer: Option<String>,
}

words! {
    pub enum Grant {
        ClientCredentials = "client_credentials",
        TokenExchange = "token_exchange",
        SharedLogin = "shared_login",
        PerUser = "per_user",
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum AuthorizationServer {
    /// Such a server is never given a secret of the operator's or a caller's.
    NamedByUpstream,
    Issuer(Template),
    Endpoints {
        token: Template,
        authorization: Option<Template>,
    },
}

/// A client that the operator has registered.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct OAuthClient {
    pub id: Template,
    pub proof: Option<ClientProof>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum ClientProof {
    Secret { secret: Template, sent_as: Option<ClientAuth> },
    PrivateKey { pem: Template, key_id: Option<String> },
}

words! {
    pub enum ClientAuth {
        Basic = "client_secret_basic",
        Post = "client_secret_post",
    }
}

/// The gateway's own client at the callers' OpenID provider, through which a browser shows whose it is.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct SignIn {
    pub client: OAuthClient,
    pub scopes: Vec<String>,
    /// The claim of an ID token that equals the subject of the same person's access tokens.
    pub subject: String,
}

impl Grant {
    /// Each principal has a token of its own.
    pub fn is_personal(self) -> bool {
        matches!(self, Self::TokenExchange | Self::PerUser)
    }

    /// It begins with a person at a browser.
    pub fn is_login(self) -> bool {
        matches!(self, Self::SharedLogin | Self::PerUser)
    }
}
