//! What the edges hand in, and what they get back.

use std::{net::IpAddr, sync::Arc};

use http::HeaderMap;
use tokio::sync::mpsc;

use super::{Gateway, Parking, admission::Charged};
use crate::{
    audit::{Event, Record},
    auth::Identity,
    catalog::{Generation, View},
    json::{Members, Text},
    model::Principal,
    store::Receipt,
    telemetry::{Ending, Trace},
    upstream::Subscription,
    wire::{Capabilities, Logs, RpcError, budget::Claim},
};

/// An admitted request, with the view that it is answered from.
#[derive(Clone)]
pub struct Request {
    pub params: Members,
    pub envelope: Envelope,
    identity: Arc<Identity>,
    source: Option<IpAddr>,
    view: Arc<View>,
    /// Of the catalog that the view was taken from.
    generation: Generation,
}

/// What comes with a request besides its parameters.
#[derive(Clone, Default)]
pub struct Envelope {
    /// What the view is cut down to.
    pub toolset: Option<Arc<str>>,
    pub client: Client,
    /// From `_meta` or the `Idempotency-Key` header.
    pub key: Option<String>,
    pub trace: Option<Arc<Trace>>,
    /// The HTTP headers, where `Mcp-Param-*` must agree with the arguments.
    pub mirrored: Option<HeaderMap>,
}

/// What the caller can take besides the answer.
#[derive(Clone, Default)]
pub struct Client {
    pub capabilities: Capabilities,
    pub logs: Logs,
    pub progress_token: Option<Text>,
    /// Whole JSON-RPC messages, which reach the caller before the answer.
    pub side_messages: Option<mpsc::Sender<Text>>,
}

pub struct Reply {
    /// A result with no `resultType` is complete.
    pub outcome: Result<Members, RpcError>,
    /// To be marked as delivered when the reply is written to a caller that is still there.
    pub receipts: Vec<Receipt>,
    /// Set while a session-era upstream holds the call open for the caller's input.
    pub parking: Option<Parking>,
    pub subscription: Option<Box<Subscription>>,
    pub ending: Ending,
    /// The room that the upstream's result was read into, kept for a rewritten copy.
    pub claim: Option<Arc<Claim>>,
}

impl Request {
    pub(super) fn new(gateway: &Gateway, sender: Charged, params: Members, envelope: Envelope) -> Self {
        let (source, identity, catalog) = (sender.source(), sender.into_identity(), gateway.catalog());
        let view = catalog.view(&identity, envelope.toolset.as_deref());
        Self { params, envelope, identity, source, view, generation: catalog.generation() }
    }

    pub fn identity(&self) -> &Arc<Identity> {
        &self.identity
    }

    pub fn principal(&self) -> &Principal {
        &self.identity.principal
    }

    pub fn view(&self) -> &Arc<View> {
        &self.view
    }

    pub fn source(&self) -> Option<IpAddr> {
        self.source
    }

    /// The beginning of a record about it: who sent it, and from where.
    pub fn record(&self, event: Event) -> Record<'_> {
        Record { who: self.principal().into(), source: self.source, ..Record::new(event) }
    }

    pub fn trace_id(&self) -> Option<&str> {
        self.envelope.trace.as_deref().map(Trace::id)
    }

    /// Takes on the principal's rights and view as they are now. `None` if its credentials no longer hold.
    pub fn renew(&mut self, gateway: &Gateway) -> Option<()> {
        self.renew_with(gateway, &Arc::clone(&self.identity))
    }

    /// The same, with fresher credentials of the same principal.
    pub fn renew_with(&mut self, gateway: &Gateway, credentials: &Identity) -> Option<()> {
        let catalog = gateway.catalog();
        let renewed = catalog.keyring.renew(credentials);
        self.identity = renewed.filter(|renewed| renewed.principal.id() == self.principal().id())?;
        self.view = catalog.view(&self.identity, self.envelope.toolset.as_deref());
        self.generation = catalog.generation();
        Some(())
    }

    /// Whether renewing it would change nothing.
    pub(super) fn is_current(&self, gateway: &Gateway) -> bool {
        let catalog = gateway.catalog();
        self.generation == catalog.generation()
            && !self.identity.has_lapsed()
            && !catalog.keyring.is_suspended(&self.identity)
    }
}

impl From<Result<Members, RpcError>> for Reply {
    fn from(outcome: Result<Members, RpcError>) -> Self {
        Self {
            outcome,
            receipts: Vec::new(),
            parking: None,
            subscription: None,
            ending: Ending::default(),
            claim: None,
        }
    }
}

impl From<Members> for Reply {
    fn from(result: Members) -> Self {
        Ok(result).into()
    }
}

impl From<RpcError> for Reply {
    fn from(error: RpcError) -> Self {
        Err(error).into()
    }
}
