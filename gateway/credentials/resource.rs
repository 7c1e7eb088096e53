//! What an upstream says of its own protection: in its challenge, and in its metadata (RFC 9728).

use std::sync::LazyLock;

use http::{
    Request,
    header::{ACCEPT, CONTENT_TYPE, WWW_AUTHENTICATE},
};
use regex_automata::meta::Regex;
use serde_json::Value;
use url::Url;

use crate::{
    net::{Agent, discovery::well_known, shown},
    upstream::Cause,
};

/// Servers leave out quotes and commas that the header's grammar demands.
static PARAMETER: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r#"([A-Za-z_]+) *= *(?:"((?:[^"\\]|\\.)*)"|([^ ,"]*))"#).ok());

pub(super) struct Resource {
    /// What a token is asked for.
    pub name: String,
    pub servers: Vec<Url>,
    pub scopes: Vec<String>,
}

/// The text of `WWW-Authenticate` headers.
pub(super) struct Challenge<'a>(pub &'a str);

impl Resource {
    pub async fn ask(agent: &Agent, upstream: &Url) -> Result<Self, Cause> {
        let challenge = challenge_of(agent, upstream).await?;
        let (challenge, mut document) = (Challenge(&challenge), Value::Null);
        for (place, is_named) in places(&challenge, upstream) {
            let Some(found) = agent.document(&place).await.map_err(Cause::new)? else { continue };
            if found["resource"].as_str().is_some_and(|name| covers(name, upstream)) {
                document = found;
                break;
            }
            // Its token would be one for another service, which the upstream could then use there.
            if is_named {
                return Err(Cause::new(format_args!("the metadata at {} is not its own", shown(&place))));
            }
        }
        let servers = document["authorization_server"].as_str().into_iter();
        let servers = servers.chain(words(&document["authorization_servers"]));
        let servers = servers.map(|server| upstream.join(server.trim())).collect::<Result<_, _>>();
        Ok(Self {
            name: document["resource"].as_str().unwrap_or(upstream.as_str()).to_owned(),
            servers: servers
                .map_err(|why| Cause::new(format_args!("a server that it names is no URL: {why}")))?,
            scopes: wanted_scopes(&challenge, &document),
        })
    }

    /// Where the operator names the server, nothing else is taken from the metadata, so it need not be sound.
    pub async fn scopes(agent: &Agent, upstream: &Url) -> Result<Vec<String>, Cause> {
        let challenge = challenge_of(agent, upstream).await?;
        let challenge = Challenge(&challenge);
        let mut scopes = wanted_scopes(&challenge, &Value::Null);
        for (place, _) in places(&challenge, upstream) {
            if scopes.is_empty()
                && let Ok(Some(document)) = agent.document(&place).await
            {
                scopes = wanted_scopes(&challenge, &document);
            }
        }
        Ok(scopes)
    }
}

impl<'a> Challenge<'a> {
    pub fn get(&self, name: &str) -> Option<&'a str> {
        PARAMETER.as_ref()?.captures_iter(self.0).find_map(|found| {
            let part = |index| found.get_group(index).map(|span| &self.0[span]);
            part(2).or(part(3)).filter(|_| part(1).is_some_and(|key| key.eq_ignore_ascii_case(name)))
        })
    }
}

/// Some servers challenge only a POST, and some only a GET.
async fn challenge_of(agent: &Agent, upstream: &Url) -> Result<String, Cause> {
    let list = br#"{"jsonrpc":"2.0","id":0,"method":"tools/list"}"#;
    let post = Request::post(upstream.as_str()).header(CONTENT_TYPE, "application/json");
    let mut bearer = Vec::new();
    for (request, body) in [(post, &list[..]), (Request::get(upstream.as_str()), &[])] {
        let request = request.header(ACCEPT, "application/json, text/event-stream").body(body.to_vec());
        let response = agent.send(request.map_err(Cause::new)?).await.map_err(Cause::new)?;
        let values = response.headers().get_all(WWW_AUTHENTICATE).iter().filter_map(|it| it.to_str().ok());
        bearer.extend(values.filter(|value| value.to_lowercase().contains("bearer")).map(str::to_owned));
        if Challenge(&bearer.join(", ")).get("resource_metadata").is_some() {
            break;
        }
    }
    Ok(bearer.join(", "))
}

/// Where its metadata may be, and whether the upstream has named that place itself.
fn places(challenge: &Challenge<'_>, upstream: &Url) -> Vec<(Url, bool)> {
    const USUAL: &str = "/.well-known/oauth-protected-resource";
    let named = challenge.get("resource_metadata").filter(|place| !place.is_empty());
    let mut places = Vec::from_iter(named.and_then(|place| Some((upstream.join(place).ok()?, true))));
    let path = upstream.path().trim_end_matches('/');
    for path in [format!("{USUAL}{path}"), format!("{path}{USUAL}"), USUAL.to_owned()] {
        let place = well_known(upstream, &path);
        if places.iter().all(|(known, _)| *known != place) {
            places.push((place, false));
        }
    }
    places
}

/// Whether that resource is the upstream, or a folder above it.
fn covers(resource: &str, upstream: &Url) -> bool {
    let Ok(resource) = Url::parse(resource) else { return false };
    let rest = upstream.path().strip_prefix(resource.path().trim_end_matches('/'));
    resource.origin() == upstream.origin()
        && resource.fragment().is_none()
        && rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

fn wanted_scopes(challenge: &Challenge<'_>, document: &Value) -> Vec<String> {
    let mut scopes =
        indexmap::IndexSet::<&str>::from_iter(challenge.get("scope").unwrap_or_default().split_whitespace());
    if scopes.is_empty() {
        scopes.extend(words(&document["scopes_supported"]));
    }
    scopes.into_iter().map(str::to_owned).collect()
}

fn words(list: &Value) -> impl Iterator<Item = &str> {
    list.as_array().into_iter().flatten().filter_map(Value::as_str)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_parameter_is_found_with_or_without_quotes_but_never_within_another() {
        let header =
            r#"Bearer realm="no \" scope=x", Scope="a b" resource_metadata=https://a.test/m?x=1,error=e"#;
        let found = ["scope", "resource_metadata", "error", "x"].map(|name| Challenge(header).get(name));
        assert_eq!(found, [Some("a b"), Some("https://a.test/m?x=1"), Some("e"), None]);
    }

    #[test]
    fn a_resource_covers_only_its_own_origin_and_whole_segments() {
        let upstream = Url::parse("https://a.test/team/mcp?v=1").unwrap();
        for own in ["https://a.test", "https://A.test:443/team/", "https://a.test/team/mcp"] {
            assert!(covers(own, &upstream), "{own}");
        }
        for other in
            ["https://b.test/team/mcp", "http://a.test", "https://a.test/te", "https://a.test/#x", ""]
        {
            assert!(!covers(other, &upstream), "{other}");
        }
    }
}
