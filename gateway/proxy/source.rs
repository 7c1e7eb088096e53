//! Where a request came from, behind the proxies that the operator names.

use std::net::{IpAddr, SocketAddr};

use http::{HeaderMap, HeaderName};

use super::Connection;

static FORWARDED_FOR: HeaderName = HeaderName::from_static("x-forwarded-for");

impl Connection {
    /// Each proxy appends the address that it saw. So the list is read from its end, and only for as long as
    /// the writer is trusted: the rest is the client's own claim.
    pub fn source(&self, headers: &HeaderMap) -> IpAddr {
        let mut source = self.peer.ip().to_canonical();
        if !headers.contains_key(&FORWARDED_FOR) {
            return source;
        }
        let catalog = self.gateway.catalog();
        let trusted = &catalog.config.settings.trusted_proxies;
        let lines = headers.get_all(&FORWARDED_FOR).iter().rev();
        let mut hops = lines.flat_map(|line| line.as_bytes().rsplit(|byte| *byte == b','));
        while trusted.iter().any(|network| network.contains(&source))
            && let Some(earlier) = hops.next().and_then(address)
        {
            source = earlier;
        }
        source
    }
}

/// Some proxies add the port.
fn address(hop: &[u8]) -> Option<IpAddr> {
    let hop = str::from_utf8(hop).ok()?.trim();
    let address = hop.parse().or_else(|_| hop.parse().map(|with_port: SocketAddr| with_port.ip()));
    address.ok().map(|address: IpAddr| address.to_canonical())
}
