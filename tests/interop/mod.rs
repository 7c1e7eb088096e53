//! Real servers and the official clients, on either side of the gateway.
//!
//! `.ci/steps/interop` installs the pinned packages that `peers/` lists and runs these tests.

mod broker;
mod clients;
#[cfg(target_os = "linux")]
mod code;
mod exfiltration;
mod pairings;
mod parity;
#[cfg(target_os = "linux")]
mod registry;
mod retries;
mod roots;
#[cfg(target_os = "linux")]
mod sandbox;
mod sign_in;
mod upgrade;

use std::{env, path::PathBuf};

use crate::support::*;

/// A file among the installed packages.
fn peer(path: &str) -> PathBuf {
    let folder = env::var_os("PINWALL_INTEROP_DIR").expect("run these tests with .ci/steps/interop");
    PathBuf::from(folder).join(path)
}

fn node_server(package: &str) -> PathBuf {
    peer(&format!("node_modules/{package}/dist/index.js"))
}

/// Publishes fetched items as a reviewer would who accepts every finding.
fn publish(site: &Site, items: &[&str], flags: &[&str]) {
    let diff = site.run(&[&["diff", "--format", "json"], items].concat()).exits(1).json();
    let findings =
        diff["changes"].as_array().unwrap().iter().flat_map(|change| change["findings"].as_array().unwrap());
    let blocking = findings.filter(|finding| finding["severity"] == "block");
    let accepts: Vec<_> =
        blocking.flat_map(|finding| ["--accept", finding["rule"].as_str().unwrap()]).collect();
    site.publish(&[items, flags, &accepts].concat()).exits(0);
}
