//! Gateways on one store, which a chaos run kills in turn.

use std::{env, net::SocketAddr};

use parking_lot::Mutex;

use super::*;

const KILLS_PER_DATABASE_CRASH: usize = 10;

/// The size of a run.
pub fn kills() -> usize {
    if env::var("PINWALL_CHAOS").is_ok_and(|size| size == "long") { 100 } else { 6 }
}

pub trait Database: Sync {
    fn crash(&self);
    /// Makes it whole again.
    fn start(&self);
}

impl Database for Postgres {
    fn crash(&self) {
        self.crash();
    }

    fn start(&self) {
        self.start();
    }
}

pub struct Fleet<'a> {
    site: &'a Site,
    database: Option<&'a dyn Database>,
    gateways: Vec<Mutex<Gateway>>,
    /// Apart from the gateways, so that clients keep calling while one restarts.
    addresses: Mutex<Vec<SocketAddr>>,
}

impl<'a> Fleet<'a> {
    pub fn start(site: &'a Site, replicas: usize, database: Option<&'a dyn Database>) -> Self {
        let gateways: Vec<_> = (0..replicas).map(|_| Mutex::new(site.serve())).collect();
        let addresses = Mutex::new(gateways.iter().map(|gateway| gateway.lock().address).collect());
        Self { site, database, gateways, addresses }
    }

    pub fn any_address(&self) -> SocketAddr {
        *fastrand::choice(self.addresses.lock().iter()).unwrap()
    }

    /// Kills and replaces the gateway whose turn it is, at times with the database down.
    pub fn kill(&self, turn: usize) {
        let outage = self.database.filter(|_| turn % KILLS_PER_DATABASE_CRASH == 2).inspect(|it| it.crash());
        let victim = turn % self.gateways.len();
        let mut gateway = self.gateways[victim].lock();
        gateway.crash();
        *gateway = self.site.serve();
        self.addresses.lock()[victim] = gateway.address;
        outage.inspect(|server| server.start());
    }

    pub fn stop(&self) {
        for gateway in &self.gateways {
            gateway.lock().stop().exits(0);
        }
    }
}
