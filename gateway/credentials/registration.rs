//! Becoming a client of a server at which the operator has registered none.

use http::header::{ACCEPT, CONTENT_TYPE};
use serde_json::{Value, json};
use url::Url;

use super::{
    client::Client,
    link,
    server::{NAME, Server},
};
use crate::{
    config::{ClientAuth, Settings, is_tamper_proof},
    model::{is_loopback, is_upstream_name},
    net::Agent,
    upstream::Cause,
};

const DOCUMENT: &str = "client.json";
/// Servers take any port for it (RFC 8252, 7.3).
const COMMAND_REDIRECT: &str = "http://127.0.0.1/callback";

/// The client ID metadata document at this path, which begins with `connect`. There is one for any name, so that
/// strangers do not learn which upstreams exist.
pub fn client_document(path: &str, settings: &Settings) -> Option<Value> {
    let [link::START, upstream, DOCUMENT] = Vec::from_iter(path.split('/'))[..] else { return None };
    let public_url = settings.public_url.as_ref().filter(|_| is_upstream_name(upstream))?;
    let for_people = public_url.join(&link::callback_of(upstream)).ok()?;
    let mut document = description(&[for_people.as_str(), COMMAND_REDIRECT], "none");
    document["client_id"] = document_url(public_url, upstream)?.as_str().into();
    Some(document)
}

pub(super) fn document_url(public_url: &Url, upstream: &str) -> Option<Url> {
    public_url.join(&format!("{}/{upstream}/{DOCUMENT}", link::START)).ok().filter(is_tamper_proof)
}

impl Server {
    /// Registering comes first, since a vendor cannot read the document of a gateway on a private network.
    pub(super) async fn enrol(
        &self,
        agent: &Agent,
        redirect: &Url,
        scopes: &[String],
        resource: Option<String>,
        document: Option<Url>,
    ) -> Result<Client, Cause> {
        let reads_documents = self.metadata.is_set("client_id_metadata_document_supported");
        match (self.register(agent, redirect, scopes, resource.clone()).await, document) {
            (Ok(client), _) => Ok(client),
            (Err(_), Some(document)) if reads_documents => self.client(document.into(), resource),
            (Err(why), _) => {
                let other = if reads_documents {
                    ", or set an HTTPS `public_url` that the server can reach"
                } else {
                    ""
                };
                Err(Cause::new(format_args!(
                    "cannot register a client: {why}; register one by hand, and set `client_id`{other}"
                )))
            }
        }
    }

    /// Each login registers afresh, as desktop clients do, so none depends on a client that the server has dropped.
    async fn register(
        &self,
        agent: &Agent,
        redirect: &Url,
        scopes: &[String],
        resource: Option<String>,
    ) -> Result<Client, Cause> {
        let endpoint = self.metadata.text("registration_endpoint");
        let endpoint = endpoint.ok_or_else(|| Cause::new("the server offers no registration"))?;
        let method = ["none"].iter().chain(ClientAuth::WORDS).find(|method| self.takes(method) == Some(true));
        let mut wanted = description(&[redirect.as_str()], method.unwrap_or(&"none"));
        wanted["application_type"] = if is_loopback(redirect) { "native" } else { "web" }.into();
        if !scopes.is_empty() {
            wanted["scope"] = scopes.join(" ").into();
        }
        let request = http::Request::post(endpoint)
            .header(CONTENT_TYPE, "application/json")
            .header(ACCEPT, "application/json")
            .body(wanted.to_string().into_bytes());
        let response = agent.send(request.map_err(Cause::new)?).await.map_err(Cause::new)?;
        let given: Value = serde_json::from_slice(response.body()).unwrap_or_default();
        let text = |name: &str| given[name].as_str().filter(|text| !text.is_empty());
        let Some(id) = text("client_id").filter(|_| response.status().is_success()) else {
            let why = text("error_description").or(text("error")).unwrap_or("no `client_id`");
            return Err(Cause::new(format_args!(
                "the server answered HTTP {} with {why}",
                response.status()
            )));
        };
        // The server may have chosen another method than the one asked for (RFC 7591, 3.2.1).
        let (client, method) = (self.client(id.to_owned(), resource)?, text("token_endpoint_auth_method"));
        Ok(Client {
            secret: text("client_secret").filter(|_| method != Some("none")).map(str::to_owned),
            posts_secret: method.map_or(client.posts_secret, |method| method == ClientAuth::Post.as_str()),
            is_registered: true,
            ..client
        })
    }
}

fn description(redirects: &[&str], method: &str) -> Value {
    json!({
        "client_name": NAME,
        "redirect_uris": redirects,
        "grant_types": ["authorization_code", "refresh_token"],
        "response_types": ["code"],
        "token_endpoint_auth_method": method,
    })
}
