//! Opening one connection to an origin: directly or through a proxy, in the clear or under TLS.

use std::{io, net::IpAddr};

use bytes::Bytes;
use http::{
    HeaderValue, Request, Uri,
    header::{HOST, PROXY_AUTHORIZATION},
};
use http_body_util::Full;
use hyper::client::conn::http1::{self, SendRequest};
use hyper_util::{client::proxy::matcher::Intercept, rt::TokioIo};
use rustls::pki_types::ServerName;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::lookup_host,
};
use url::{Host, Position, Url};

use super::{Fence, Proxies, Socket, Trust, tcp::Connector};

pub(super) type Sender = SendRequest<Full<Bytes>>;

/// How an origin is reached. By default, with the system's authorities and the environment's proxy.
#[derive(Clone, Default)]
pub struct Route {
    pub trust: Trust,
    pub proxies: Proxies,
    /// For a URL that a stranger chose: the addresses that it may lead to. Where a proxy resolves
    /// the name, only the proxy can check that.
    pub fence: Option<Fence>,
}

pub(super) struct Dialer {
    server: Server,
    authority: HeaderValue,
    proxy: Option<Intercept>,
    route: Route,
    /// To the proxy, if there is one.
    tcp: Connector,
}

struct Server {
    host: String,
    port: u16,
    tls: bool,
}

trait Stream: AsyncRead + AsyncWrite + Unpin + Send + 'static {}
impl<T: AsyncRead + AsyncWrite + Unpin + Send + 'static> Stream for T {}

impl Dialer {
    pub fn new(url: &Url, route: &Route) -> Option<Self> {
        Some(Self {
            server: Server::of(url)?,
            authority: url[Position::BeforeHost..Position::AfterPort].parse().ok()?,
            proxy: route.proxies.towards(url),
            route: route.clone(),
            tcp: Connector::default(),
        })
    }

    /// Completes a request whose URI is a path and query.
    pub fn address(&self, request: &mut Request<Full<Bytes>>) -> Result<(), http::Error> {
        request.headers_mut().insert(HOST, self.authority.clone());
        // Proxies tunnel only TLS. They relay the rest, and need the whole URL for that.
        if let Some(proxy) = self.proxy.as_ref().filter(|_| !self.server.tls) {
            let whole = Uri::builder().scheme("http").authority(self.authority.as_bytes());
            *request.uri_mut() = whole.path_and_query(request.uri().to_string()).build()?;
            sign(request, proxy);
        }
        Ok(())
    }

    pub async fn connect(&self) -> io::Result<Sender> {
        let (server, trust) = (&self.server, &self.route.trust);
        if server.host.parse().is_ok_and(|address| !self.admits(address)) {
            return Err(self.fenced_off());
        }
        let Some(proxy) = &self.proxy else {
            return server.greet(self.connect_directly().await?, trust).await;
        };
        let blame = |error| io::Error::other(format!("the proxy at {}: {error}", proxy.uri()));
        let relay = self.connect_to(proxy).await.map_err(blame)?;
        if !server.tls {
            return Ok(relay);
        }
        server.greet(self.tunnel(relay, proxy).await.map_err(blame)?, trust).await
    }

    async fn connect_directly(&self) -> io::Result<Socket> {
        let found = lookup_host((self.server.host.as_str(), self.server.port)).await?;
        let admitted: Vec<_> = found.filter(|address| self.admits(address.ip())).collect();
        if admitted.is_empty() {
            return Err(self.fenced_off());
        }
        self.tcp.connect(admitted).await.map(Socket::new)
    }

    async fn connect_to(&self, proxy: &Intercept) -> io::Result<Sender> {
        let server = Url::parse(&proxy.uri().to_string()).ok().as_ref().and_then(Server::of);
        let server = server.ok_or_else(|| io::Error::other("only HTTP and HTTPS proxies are supported"))?;
        let addresses = lookup_host((server.host.as_str(), server.port)).await?.collect();
        let tcp = Socket::new(self.tcp.connect(addresses).await?);
        server.greet(tcp, &self.route.trust.anonymous()).await
    }

    async fn tunnel(&self, mut relay: Sender, proxy: &Intercept) -> io::Result<impl Stream> {
        let Server { host, port, .. } = &self.server;
        let target = if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") };
        let request = Request::connect(&target).header(HOST, &target).body(Full::default());
        let mut request = request.map_err(io::Error::other)?;
        sign(&mut request, proxy);
        let response = relay.send_request(request).await.map_err(io::Error::other)?;
        if !response.status().is_success() {
            return Err(io::Error::other(format!("it answered HTTP {} for {target}", response.status())));
        }
        Ok(TokioIo::new(hyper::upgrade::on(response).await.map_err(io::Error::other)?))
    }

    fn admits(&self, address: IpAddr) -> bool {
        self.route.fence.is_none_or(|fence| fence.admits(address))
    }

    fn fenced_off(&self) -> io::Error {
        io::Error::new(
            io::ErrorKind::PermissionDenied,
            format!("{} is an internal address", self.server.host),
        )
    }
}

impl Server {
    fn of(url: &Url) -> Option<Self> {
        let host = match url.host()? {
            Host::Ipv6(address) => address.to_string(),
            other => other.to_string(),
        };
        let tls = ["http", "https"].iter().position(|scheme| *scheme == url.scheme())? == 1;
        Some(Self { host, port: url.port_or_known_default()?, tls })
    }

    async fn greet(&self, stream: impl Stream, trust: &Trust) -> io::Result<Sender> {
        if !self.tls {
            return speak_http(stream).await;
        }
        let name = ServerName::try_from(self.host.clone()).map_err(io::Error::other)?;
        speak_http(trust.connector()?.connect(name, stream).await?).await
    }
}

async fn speak_http(stream: impl Stream) -> io::Result<Sender> {
    let (sender, driver) = http1::handshake(TokioIo::new(stream)).await.map_err(io::Error::other)?;
    tokio::spawn(driver.with_upgrades());
    Ok(sender)
}

fn sign(request: &mut Request<Full<Bytes>>, proxy: &Intercept) {
    request.headers_mut().extend(proxy.basic_auth().map(|value| (PROXY_AUTHORIZATION, value.clone())));
}
