//! A client: one that the operator lists, one with a metadata document, or one that has registered.

use serde_json::Value;
use url::Url;

use super::{OAuthError, Request, registration};
use crate::{
    config::{Template, names_document},
    model::{Digest, text},
};

const MAX_NAME_BYTES: usize = 100;

#[derive(Clone)]
pub struct Client {
    /// Its id, or for one that has registered, a name that is the same each time that it does.
    pub key: String,
    /// The operator's word if it is listed, and otherwise its own.
    pub name: String,
    pub redirect_uris: Vec<String>,
    pub proof: ClientProof,
    pub is_listed: bool,
}

/// What it must show at the token endpoint.
#[derive(Clone)]
pub enum ClientProof {
    None,
    ListedSecret(Template),
    SecretHash(Digest),
    Keys(Value),
    KeysAt(Url),
}

/// Whether a request has shown a code or a token of the broker's, or could be from anyone.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Asker {
    Anyone,
    Holder,
}

impl Client {
    /// What its codes and tokens are bound to. Anyone can register under another's key, but not with its secret.
    pub fn binding(&self) -> Digest {
        match &self.proof {
            ClientProof::SecretHash(hash) => Digest::of_parts([&self.key, &hex::encode(hash.as_bytes())]),
            _ => Digest::of(self.key.as_bytes()),
        }
    }

    /// Nothing is fetched for a client that would not be allowed.
    pub async fn find(request: &Request<'_>, id: &str, asker: Asker) -> Result<Self, OAuthError> {
        let (listed, registered) = (request.settings.listed(id), registration::recall(request, id));
        let key = registered.as_ref().map_or(id, |client| &client.key);
        if request.catalog.config.broker_caller(key).is_none() {
            let description = "This client is not known, or the operator of the gateway has not allowed it";
            let id = text::clip(key, 200);
            return Err(
                OAuthError::invalid_client(description).because(format_args!("`{id}` is not allowed"))
            );
        }
        match listed {
            _ if names_document(id) => {
                let own = request.broker.documents.client(request, id, asker).await?;
                Ok(Self {
                    name: listed.map_or(own.name, |(name, _)| name.clone()),
                    is_listed: listed.is_some(),
                    ..own
                })
            }
            Some((name, listed)) => Ok(Self {
                key: listed.id.clone(),
                name: name.clone(),
                redirect_uris: listed.redirect_uris.clone(),
                proof: listed.secret.clone().map_or(ClientProof::None, ClientProof::ListedSecret),
                is_listed: true,
            }),
            None => registered.ok_or(OAuthError::invalid_client("This client is not registered")),
        }
    }
}

/// What a registration or a document calls the client.
pub fn claimed_name(metadata: &Value) -> String {
    let name = metadata["client_name"].as_str().map(str::trim).filter(|name| !name.is_empty());
    text::clip(&text::one_line(name.unwrap_or("An unnamed application")), MAX_NAME_BYTES).into_owned()
}
