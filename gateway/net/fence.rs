//! Which addresses a URL may lead to when a stranger has chosen it.

use std::net::{IpAddr, Ipv4Addr};

use ipnet::IpNet;
use url::{Host, Url};

/// The first range that holds an address decides. All other addresses are public.
const RANGES: [(&str, Zone); 20] = [
    // Clouds' metadata services that lie within the private ranges.
    ("100.100.100.200/32", Zone::Reserved),
    ("fd00:ec2::/32", Zone::Reserved),
    ("127.0.0.0/8", Zone::Loopback),
    ("::1/128", Zone::Loopback),
    ("10.0.0.0/8", Zone::Private),
    ("100.64.0.0/10", Zone::Private),
    ("172.16.0.0/12", Zone::Private),
    ("192.168.0.0/16", Zone::Private),
    ("fc00::/7", Zone::Private),
    ("0.0.0.0/8", Zone::Reserved),
    ("169.254.0.0/16", Zone::Reserved),
    ("192.0.0.0/24", Zone::Reserved),
    ("198.18.0.0/15", Zone::Reserved),
    ("224.0.0.0/3", Zone::Reserved),
    ("fe80::/9", Zone::Reserved),
    ("ff00::/8", Zone::Reserved),
    // Tunnels and translators, which can lead to any IPv4 address.
    ("::/96", Zone::Reserved),
    ("64:ff9b:1::/48", Zone::Reserved),
    ("2001::/32", Zone::Reserved),
    ("2002::/16", Zone::Reserved),
];

/// Admits public addresses, and those of the zone that the stranger is known to be in.
#[derive(Debug, Clone, Copy)]
pub struct Fence(Zone);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Zone {
    Public,
    Loopback,
    Private,
    Reserved,
}

impl Fence {
    /// A name counts as public, since its owner decides what it resolves to.
    pub fn around(stranger: &Url) -> Self {
        Self(match stranger.host() {
            Some(Host::Ipv4(address)) => Zone::of(address.into()),
            Some(Host::Ipv6(address)) => Zone::of(address.into()),
            Some(Host::Domain(name)) if name.rsplit('.').next() == Some("localhost") => Zone::Loopback,
            _ => Zone::Public,
        })
    }

    pub(super) fn admits(self, address: IpAddr) -> bool {
        match Zone::of(address) {
            Zone::Public => true,
            Zone::Reserved => false,
            zone => zone == self.0,
        }
    }
}

impl Zone {
    fn of(address: IpAddr) -> Self {
        let address = match address.to_canonical() {
            // NAT64, through which a network without IPv4 reaches all such hosts.
            IpAddr::V6(address) if address.segments().starts_with(&[0x64, 0xff9b, 0, 0, 0, 0]) => {
                let [.., a, b, c, d] = address.octets();
                Ipv4Addr::new(a, b, c, d).into()
            }
            address => address,
        };
        let holds = |range: &str| range.parse::<IpNet>().is_ok_and(|range| range.contains(&address));
        RANGES.iter().find(|(range, _)| holds(range)).map_or(Self::Public, |(_, zone)| *zone)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stranger_reaches_public_addresses_and_its_own_zone() {
        assert!(RANGES.iter().all(|(range, _)| range.parse::<IpNet>().is_ok()));
        let strangers = ["https://vendor.test", "http://localhost:1", "http://[::1]", "https://10.1.2.3"];
        for (addresses, expected) in [
            (&["203.0.113.7", "2001:db8::7", "64:ff9b::cb00:7107"][..], [true; 4]),
            (&["127.8.0.1", "::1", "::ffff:127.0.0.1"], [false, true, true, false]),
            (&["172.31.0.1", "100.64.0.1", "fd12::1", "64:ff9b::a00:1"], [false, false, false, true]),
            (
                &["169.254.0.1", "fd00:ec2::1", "0.0.0.0", "::", "::a00:1", "2002:a00:1::", "fe80::1"],
                [false; 4],
            ),
        ] {
            for address in addresses {
                let admits = |it: &str| Fence::around(&it.parse().unwrap()).admits(address.parse().unwrap());
                assert_eq!(strangers.map(admits), expected, "{address}");
            }
        }
    }
}
