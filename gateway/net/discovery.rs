//! Finding the document in which an issuer describes itself, by OpenID Connect Discovery or RFC 8414.

use std::io;

use indexmap::IndexSet;
use serde_json::Value;
use url::Url;

use super::Agent;
use crate::model::text;

/// An authorization server's document.
#[derive(Debug, Clone)]
pub struct Metadata(Value);

/// Which of the two documents is looked for first. A server may have both, and they may differ.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum First {
    OpenId,
    /// The order that MCP prescribes.
    OAuth,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Fetch(#[from] io::Error),
    #[error("the document at {place} is for the issuer `{claimed}`")]
    OtherIssuer { claimed: String, place: Box<Url> },
}

/// `None` if the issuer publishes no document. One that names another issuer is an error.
pub async fn discover(agent: &Agent, issuer: &Url, first: First) -> Result<Option<Metadata>, Error> {
    let mut places = places(issuer);
    places.rotate_right(usize::from(first == First::OpenId));
    // Some issuers with a path publish at their origin's root, which may as well be another issuer's.
    let root = well_known(issuer, "/.well-known/oauth-authorization-server");
    let mut failure = None;
    for place in IndexSet::<&Url>::from_iter(places.iter().chain([&root])) {
        match Metadata::at(agent, place).await {
            Ok(Some(metadata)) if metadata.is_of(issuer) => return Ok(Some(metadata)),
            Ok(Some(other)) if places.contains(place) => {
                let claimed = text::clip(other.text("issuer").unwrap_or_default(), 200).into_owned();
                return Err(Error::OtherIssuer { claimed, place: Box::new(place.clone()) });
            }
            Ok(_) => {}
            // The server is there, so its other document may do.
            Err(error) if error.kind() == io::ErrorKind::InvalidData => failure = failure.or(Some(error)),
            Err(error) => return Err(error.into()),
        }
    }
    failure.map_or(Ok(None), |error| Err(error.into()))
}

fn places(issuer: &Url) -> [Url; 3] {
    let path = issuer.path().trim_end_matches('/');
    [
        format!("/.well-known/oauth-authorization-server{path}"),
        format!("/.well-known/openid-configuration{path}"),
        format!("{path}/.well-known/openid-configuration"),
    ]
    .map(|path| well_known(issuer, &path))
}

/// That path at the same origin.
pub fn well_known(base: &Url, path: &str) -> Url {
    let mut place = base.clone();
    place.set_path(path);
    place.set_query(None);
    place.set_fragment(None);
    place
}

impl Metadata {
    /// For a server that has no document.
    pub fn of_endpoints<'a>(endpoints: impl IntoIterator<Item = (&'a str, String)>) -> Self {
        Self(endpoints.into_iter().collect())
    }

    /// Takes the document's word for its issuer. `None` if there is no such document.
    pub async fn at(agent: &Agent, place: &Url) -> io::Result<Option<Self>> {
        // Some servers answer every path with the same object.
        let is_one = |it: &Self| it.text("issuer").or(it.text("token_endpoint")).is_some();
        Ok(agent.document(place).await?.map(Self).filter(is_one))
    }

    /// Whether it is its issuer's place, with the well-known part before or after the issuer's path.
    pub fn belongs_at(&self, place: &Url) -> bool {
        let names = ["/.well-known/oauth-authorization-server", "/.well-known/openid-configuration"];
        let path = names.iter().fold(place.path().to_owned(), |path, name| path.replacen(name, "", 1));
        self.is_of(&well_known(place, &path))
    }

    fn is_of(&self, issuer: &Url) -> bool {
        let claimed = self.text("issuer").and_then(|claimed| Url::parse(claimed).ok());
        claimed.is_some_and(|it| it.as_str().trim_end_matches('/') == issuer.as_str().trim_end_matches('/'))
    }

    pub fn text(&self, key: &str) -> Option<&str> {
        self.0.get(key)?.as_str()
    }

    pub fn is_set(&self, key: &str) -> bool {
        self.0.get(key) == Some(&Value::Bool(true))
    }

    /// Whether that list holds the word. `None` if there is no such list.
    pub fn lists(&self, key: &str, word: &str) -> Option<bool> {
        Some(self.0.get(key)?.as_array()?.iter().any(|listed| listed == word))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_document_belongs_before_or_after_its_own_issuers_path() {
        let metadata = Metadata::of_endpoints([("issuer", "https://a.test/team".to_owned())]);
        let belongs = |place: &str| metadata.belongs_at(&place.parse().unwrap());
        assert!(belongs("https://a.test/team/.well-known/oauth-authorization-server"));
        assert!(belongs("https://a.test/.well-known/openid-configuration/team"));
        assert!(!belongs("https://a.test/.well-known/openid-configuration"));
        assert!(!belongs("https://b.test/team/.well-known/openid-configuration"));
    }
}
