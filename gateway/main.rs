//! pinwall: an MCP gateway that serves only reviewed definitions.

mod app;
mod audit;
mod auth;
mod broker;
mod call;
mod catalog;
mod cli;
mod config;
mod console;
mod contract;
mod credentials;
mod decisions;
mod doctor;
mod eval;
mod evidence;
mod explain;
mod fetch;
mod flow;
mod inspect;
mod json;
mod login;
mod model;
mod net;
mod notify;
mod pins;
mod probe;
mod provenance;
mod proxy;
mod record;
mod review;
mod rollout;
mod sandbox;
mod search;
mod servers;
mod simulate;
mod store;
mod telemetry;
mod upstream;
mod usage;
mod wire;

/// The system's allocator took over a quarter of the time of `check` and `diff`.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    cli::main()
}
