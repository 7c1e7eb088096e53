//! Puts a real gateway under load, on loopback, and checks every reply. Linux only: it reads `/proc`.

mod bystander;
mod client;
mod compare;
mod keys;
mod latency;
mod ledger;
mod mock;
mod postgres;
mod process;
mod proxies;
mod request;
mod scale;
mod site;
mod soak;
mod tools;
#[path = "../../site/tool.rs"]
mod typical;
mod verdict;
mod workloads;

use std::{net::SocketAddr, process::ExitCode, time::Duration};

use anyhow::{Result, bail};
use clap::Parser;
use tokio::signal::unix::{SignalKind, signal};

/// Benchmarks of pinwall. PINWALL_BIN names the gateway; without it, the release build is made first.
#[derive(Parser)]
enum Command {
    /// CPU per request, rate, latency and memory, beside nginx and other proxies
    Compare(compare::Options),
    /// The time added to one call at a time, beside nginx and other proxies
    Latency(compare::Plan),
    /// Writes on a PostgreSQL that is 2 ms away, beside SQLite
    Ledger(ledger::Options),
    /// 10,000 tools, 100 upstreams and 10,000 callers, against 60 tools and 10 callers
    Scale(scale::Options),
    /// Paced calls through reloads, upstream restarts and stalled clients
    Soak(soak::Options),
    /// Memory, and one caller's calls, while others ask for more than the gateway may hold
    Bystander(bystander::Options),
    /// What a proxy starts as its stdio upstream
    #[command(hide = true)]
    Relay { mock: SocketAddr, core: Option<usize> },
}

fn main() -> ExitCode {
    let outcome = match Command::parse() {
        Command::Compare(options) => run(compare::run(options)),
        Command::Ledger(options) => run(ledger::run(options)),
        Command::Latency(plan) => run(latency::run(plan)),
        Command::Scale(options) => run(scale::run(options)),
        Command::Soak(options) => run(soak::run(options)),
        Command::Bystander(options) => run(bystander::run(options)),
        Command::Relay { mock, core } => mock::relay(mock, core),
    };
    outcome
        .inspect_err(|error| eprintln!("error: {error:#}"))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

/// The load and the mocks share one thread. A signal drops the benchmark, which ends its processes.
fn run(benchmark: impl Future<Output = Result<()>>) -> Result<()> {
    process::allow_many_files()?;
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let (mut interrupt, mut terminate) =
            (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
        tokio::select! {
            outcome = benchmark => outcome,
            _ = interrupt.recv() => bail!("interrupted"),
            _ = terminate.recv() => bail!("terminated"),
        }
    })
}

fn seconds(text: &str) -> Result<Duration> {
    Ok(Duration::try_from_secs_f64(text.parse()?)?)
}
