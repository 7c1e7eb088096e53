//! Callers who sign in with tokens, and TLS on the listener.

mod claims;
mod commands;
pub mod issuer;
mod keys;
mod people;
mod principals;
mod tls;
mod tokens;

pub use issuer::Issuer;
use issuer::{AUDIENCE, Key, Provider, now};

use crate::support::*;

/// `bank` with these tools, and the issuer `corp`, whose keys are in a file.
fn bank(tools: &[&str]) -> (Site, Mock, Issuer) {
    let site = Site::new();
    let bank = site.bank(Transport::Http, MODERN, tools);
    let corp = Issuer::in_file(&site, "corp");
    (site, bank, corp)
}

fn holder(gateway: &Gateway, token: &str) -> Client {
    Client::new(gateway.address, Some(token), MODERN)
}

fn status(gateway: &Gateway, token: &str) -> u16 {
    holder(gateway, token).request("tools/list", json!({})).status
}

#[track_caller]
fn tools(gateway: &Gateway, token: &str) -> Vec<String> {
    holder(gateway, token).names(List::Tools)
}

/// Stops the gateway, and gives these fields of each record of this event.
fn audited(site: &Site, gateway: &Gateway, event: &str, fields: &[&str]) -> Vec<String> {
    gateway.stop();
    let line = |record: &Value| {
        fields.iter().map(|field| record[*field].as_str().unwrap_or("-")).collect::<Vec<_>>().join(" ")
    };
    site.audit().iter().filter(|record| record["event"] == event).map(line).collect()
}
