//! One request to the broker, with the configuration that it is answered under.

use std::{collections::HashMap, net::IpAddr, time::Duration};

use bytes::Bytes;
use http::{HeaderMap, request::Parts};
use http_body_util::{BodyExt, Limited};
use hyper::body::Incoming;
use serde::{Serialize, de::DeserializeOwned};
use tokio::time::timeout;
use url::{Url, form_urlencoded};

use super::{Broker, OAuthError};
use crate::{
    catalog::Catalog,
    config::{BrokerSettings, IssuerSettings, toolset_below},
    console::Cookies,
    credentials::Provider,
};

/// Room for the longest token that is taken.
const MAX_BODY_BYTES: usize = 48 << 10;
const BODY_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Request<'a> {
    pub broker: &'a Broker,
    pub catalog: &'a Catalog,
    pub settings: &'a BrokerSettings,
    pub issuer: &'a IssuerSettings,
    pub provider: Provider<'a>,
    pub source: IpAddr,
    pub headers: HeaderMap,
    /// The body of a POST, and otherwise the query.
    pub payload: Bytes,
}

/// A query or a form. A parameter with no value is absent (RFC 6749, 3.1).
pub struct Params(HashMap<String, String>);

/// What the broker seals. Each opens only as what it is, and only at this address with this provider.
pub trait Sealed: Serialize + DeserializeOwned {
    const KIND: &'static str;

    fn purpose(settings: &BrokerSettings, issuer: &IssuerSettings) -> String {
        format!("broker {} {} {}", Self::KIND, settings.resource, issuer.issuer)
    }
}

impl<'a> Request<'a> {
    pub async fn read(
        broker: &'a Broker,
        head: Parts,
        body: Option<Incoming>,
        source: IpAddr,
        catalog: &'a Catalog,
    ) -> Result<Self, OAuthError> {
        let all = &catalog.config.settings;
        let parts = all.brokered().zip(Provider::of_broker(all, &broker.vault));
        let ((settings, issuer), provider) =
            parts.ok_or_else(|| OAuthError::unavailable("it is not set up"))?;
        let payload = match body {
            Some(body) => match timeout(BODY_TIMEOUT, Limited::new(body, MAX_BODY_BYTES).collect()).await {
                Ok(Ok(whole)) => whole.to_bytes(),
                _ => {
                    return Err(OAuthError::invalid_request(
                        "The body is too long, or did not arrive in time",
                    ));
                }
            },
            None => Bytes::copy_from_slice(head.uri.query().unwrap_or_default().as_bytes()),
        };
        Ok(Self { broker, catalog, settings, issuer, provider, source, headers: head.headers, payload })
    }

    pub fn params(&self) -> Result<Params, OAuthError> {
        let mut params = HashMap::new();
        for (name, value) in form_urlencoded::parse(&self.payload).into_owned() {
            if !value.is_empty() && params.insert(name, value).is_some() {
                return Err(OAuthError::invalid_request("A parameter is given twice"));
            }
        }
        Ok(Params(params))
    }

    pub fn cookies(&self) -> Cookies<'_> {
        Cookies(&self.settings.resource)
    }

    pub fn seal<T: Sealed>(&self, contents: &T, lifetime: Duration) -> Result<String, OAuthError> {
        let purpose = T::purpose(self.settings, self.issuer);
        self.broker.vault.wrap(&purpose, lifetime, contents).map_err(OAuthError::unavailable)
    }

    pub fn open<T: Sealed>(&self, sealed: &str) -> Option<T> {
        self.broker.vault.unwrap(&T::purpose(self.settings, self.issuer), sealed)
    }

    /// The toolset that a token is to be for, given a `resource` and the only toolset that it may be for.
    ///
    /// It goes by the form of the name alone, so that nobody learns which toolsets exist.
    pub fn narrow(&self, bound: Option<&str>, resource: Option<&str>) -> Result<Option<String>, OAuthError> {
        let Some(resource) = resource else { return Ok(bound.map(str::to_owned)) };
        let url = Url::parse(resource).map_err(|_| OAuthError::invalid_target())?;
        match toolset_below(self.settings.resource.as_str(), url.as_str()) {
            Some(toolset) if bound.is_none() || bound == toolset => Ok(toolset.map(str::to_owned)),
            _ => Err(OAuthError::invalid_target()),
        }
    }
}

impl Params {
    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    /// `lacking` is the description of the error.
    pub fn require(&self, name: &str, lacking: &'static str) -> Result<&str, OAuthError> {
        self.get(name).ok_or(OAuthError::invalid_request(lacking))
    }
}
