//! Validation, the ledger, approvals and rates.

mod approvals;
mod arguments;
mod inspection;
mod keyless;
mod keys;
mod limits;
mod refusals;
mod results;
mod schemas;
mod second_runs;
mod stored;
mod unknown;

use crate::support::*;

/// A running gateway before a bank with a tool of each class.
struct Scene {
    gateway: Gateway,
    alice: Client,
    bank: Mock,
    site: Site,
}

impl Scene {
    fn new() -> Self {
        Self::arranged(|_| {})
    }

    fn arranged(arrange: impl FnOnce(&Site)) -> Self {
        Self::over(Transport::Http, MODERN, arrange)
    }

    fn over(transport: Transport, revision: &'static str, arrange: impl FnOnce(&Site)) -> Self {
        let site = Site::new();
        let bank = site.bank(transport, revision, &["balance", "transfer", "deposit", "close"]);
        arrange(&site);
        let gateway = site.serve();
        Self { alice: gateway.client("alice"), gateway, bank, site }
    }

    /// Alice's transfer of this amount, without a key.
    fn transfer(&self, amount: u32) -> Request {
        self.alice.prepare_call("bank_transfer", json!({"account": "savings", "amount": amount}))
    }
}

/// Repeats the request until it no longer gets this code.
#[track_caller]
fn once_past(code: &str, request: &Request) -> Reply {
    wait_for(&format!("the end of {code}"), || {
        Some(request.send()).filter(|reply| reply.code() != Some(code))
    })
}

/// An id from a refusal's details.
#[track_caller]
fn text(value: &Value) -> String {
    value.as_str().unwrap().to_owned()
}
