//! The ledger under faults: a store that is down, full or damaged, and gateways that are killed or restarted.

mod cluster;
mod commands;
mod failover;
mod fleet;
mod keyless;
pub mod nginx;
mod payments;
mod postgres;
pub mod replica;
mod rolling;
mod store;

use cluster::Cluster;
use postgres::Postgres;

use crate::support::*;

pub fn use_postgres(site: &Site) -> Postgres {
    let server = Postgres::new();
    site.env("DATABASE_URL", &server.url());
    site.configure(json!({"store": {"url": "${DATABASE_URL}", "ca": server.certificate()}}));
    server
}

/// Pays `amount`, under a key of its own.
fn payment(client: &Client, amount: usize) -> Request {
    client.prepare_call("bank_transfer", json!({"amount": amount})).key(&format!("payment-{amount}"))
}
