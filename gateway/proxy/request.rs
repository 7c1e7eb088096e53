//! A request as it passes through a listener's layers. Its type says how far it has come.

use std::{net::SocketAddr, sync::Arc};

use http::request::Parts;
use hyper::body::Incoming;

use super::{Traffic, connections::ConnectionPlace};
use crate::{auth::Identity, call::Gateway};

/// What the requests of one connection share. Cloning its `Arc` touches nothing that other connections do.
pub struct Connection {
    pub gateway: Arc<Gateway>,
    pub traffic: Arc<Traffic>,
    /// The listener's address.
    pub local: SocketAddr,
    pub peer: SocketAddr,
    /// On the MCP listener, unless it is beyond the limit on connections.
    pub place: Option<ConnectionPlace>,
    /// It presented a client certificate, or none is asked for.
    pub is_certified: bool,
}

pub struct HttpRequest {
    /// Boxed, as every layer moves the request.
    pub head: Box<Parts>,
    pub body: Incoming,
    pub connection: Arc<Connection>,
}

/// A request whose caller is known, and later charged.
pub struct Authenticated<C = Arc<Identity>, B = Incoming> {
    pub head: Box<Parts>,
    pub body: B,
    pub connection: Arc<Connection>,
    pub caller: C,
}

impl HttpRequest {
    pub fn new(request: http::Request<Incoming>, connection: &Arc<Connection>) -> Self {
        let (head, body) = request.into_parts();
        Self { head: Box::new(head), body, connection: Arc::clone(connection) }
    }
}

impl From<HttpRequest> for Incoming {
    fn from(request: HttpRequest) -> Self {
        request.body
    }
}

impl From<Authenticated> for Incoming {
    fn from(request: Authenticated) -> Self {
        request.body
    }
}
