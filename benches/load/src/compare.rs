//! What a request costs in each proxy. They take turns on one core, and the load and the mock have another.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use clap::builder::PossibleValuesParser;
use tokio::{
    task::JoinSet,
    time::{sleep, timeout},
};

use crate::{
    client::Client,
    process,
    proxies::{Proxy, Running},
    request::{Ask, Checker, next_id},
    site,
    verdict::{median, quantile},
    workloads::{self, Stage},
};

const IDLE: &str = "idle";
pub const WARM_UP: Duration = Duration::from_millis(300);
const SETTLING: Duration = Duration::from_secs(2);
/// How long the last replies of a round may take.
pub const OVERTIME: Duration = Duration::from_secs(60);

#[derive(clap::Args)]
pub struct Options {
    /// [default: all]
    #[arg(value_parser = PossibleValuesParser::new(workloads::ALL.iter().map(|it| it.name).chain([IDLE])))]
    workloads: Vec<String>,
    #[command(flatten)]
    plan: Plan,
}

/// Who takes turns, and for how long.
#[derive(clap::Args)]
pub struct Plan {
    /// The length of one round
    #[arg(long, default_value = "1.5", value_parser = crate::seconds)]
    pub seconds: Duration,
    /// Figures are medians over this many rounds
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u8).range(1..))]
    pub rounds: u8,
    /// Another proxy, and the shell command that runs it on 127.0.0.1:$PORT. See docs/performance.md
    #[arg(long, value_name = "NAME=COMMAND")]
    peer: Vec<Proxy>,
}

impl Plan {
    pub fn proxies(&self) -> Vec<Proxy> {
        Proxy::nginx().into_iter().chain([Proxy::Pinwall]).chain(self.peer.iter().cloned()).collect()
    }
}

struct Round {
    cpu_micros: f64,
    rate: f64,
    median_millis: f64,
    tail_millis: f64,
    resident_mib: f64,
}

pub async fn run(options: Options) -> Result<()> {
    let (program, (load_core, core)) = (site::gateway()?, process::two_cores()?);
    process::pin(load_core)?;
    let proxies = options.plan.proxies();
    let is_wanted = |name| options.workloads.is_empty() || options.workloads.iter().any(|it| it == name);

    println!("| Workload | Proxy | CPU, µs | × nginx | Requests/s | p50, ms | p99, ms | Memory, MiB |");
    println!("|---|---|--:|--:|--:|--:|--:|--:|");
    for workload in workloads::ALL.into_iter().filter(|workload| is_wanted(workload.name)) {
        let stage = Stage::set(workload, &program, load_core).await?;
        let results = take_turns(&stage, &proxies, core, &options.plan).await;
        let floor = results[0].as_ref().ok().filter(|_| matches!(proxies[0], Proxy::Nginx(_)));
        let cells = results.iter().map(|rounds| rounds.as_ref().map(|rounds| cells(rounds, floor)));
        proxies.iter().zip(cells).try_for_each(|(proxy, cells)| print_row(workload.name, proxy, cells))?;
    }
    if is_wanted(IDLE) {
        let stage = Stage::set(workloads::CALL, &program, load_core).await?;
        for proxy in &proxies {
            print_row(IDLE, proxy, idle(&stage, proxy, core).await.as_ref().cloned())?;
        }
    }
    Ok(())
}

/// Rounds are interleaved, so that a slow spell of the machine falls on all proxies alike.
async fn take_turns(stage: &Stage, proxies: &[Proxy], core: usize, plan: &Plan) -> Vec<Result<Vec<Round>>> {
    let mut all = Vec::new();
    for proxy in proxies {
        all.push(proxy.start(stage, core).await.map(|running| (running, Vec::new())));
    }
    for _ in 0..plan.rounds {
        for entry in &mut all {
            let Ok((running, rounds)) = entry else { continue };
            match round(stage, running, plan.seconds).await {
                Ok(round) => rounds.push(round),
                Err(error) => *entry = Err(error),
            }
        }
    }
    let mut results = Vec::new();
    for (proxy, entry) in proxies.iter().zip(all) {
        results.push(match entry {
            // Only at a clean exit does an instrumented build write its profile.
            Ok((running, rounds)) if matches!(proxy, Proxy::Pinwall) => {
                running.server.stop().await.map(|()| rounds)
            }
            entry => entry.map(|(_, rounds)| rounds),
        });
    }
    results
}

async fn round(stage: &Stage, proxy: &Running, length: Duration) -> Result<Round> {
    let workload = stage.workload;
    let measuring = async {
        let mut callers = Vec::new();
        for _ in 0..workload.connections {
            let client = Client::connect(&proxy.target, workload.era, &stage.bearer).await?;
            callers.push((client, Checker::new(workload.ask)));
        }
        drive(&mut callers, workload.ask, WARM_UP).await?;
        let (calls, before, began) = (stage.calls(), proxy.server.usage()?, Instant::now());
        let waits = drive(&mut callers, workload.ask, length).await?;
        let (elapsed, after) = (began.elapsed(), proxy.server.usage()?);
        let (answered, arrived) = (waits.len(), stage.calls() - calls);
        let due = workload.ask.tool().map_or(0, |_| answered as u64);
        ensure!(arrived == due, "{answered} requests were answered, but the upstream had {arrived} calls");
        Ok(Round {
            cpu_micros: (after.cpu_seconds - before.cpu_seconds) * 1e6 / answered as f64,
            rate: answered as f64 / elapsed.as_secs_f64(),
            median_millis: median(waits.iter().copied()),
            tail_millis: quantile(waits, 0.99),
            resident_mib: after.resident_mib,
        })
    };
    timeout(length + OVERTIME, measuring).await.context("a reply never came")?
}

/// Each caller asks again as soon as it has its reply. Returns every wait, in milliseconds.
pub async fn drive(callers: &mut Vec<(Client, Checker)>, ask: Ask, length: Duration) -> Result<Vec<f64>> {
    let (end, mut busy) = (Instant::now() + length, JoinSet::new());
    for (mut client, mut checker) in callers.drain(..) {
        busy.spawn(async move {
            let mut waits = Vec::new();
            while let began = Instant::now()
                && began < end
            {
                let id = next_id();
                let response = client.ask(id, "", ask).await?;
                let reply = client.read(response).await?;
                waits.push(began.elapsed().as_secs_f64() * 1e3);
                checker.check(id, reply)?;
            }
            anyhow::Ok(((client, checker), waits))
        });
    }
    let mut all = Vec::new();
    while let Some(done) = busy.join_next().await {
        let (caller, waits) = done??;
        callers.push(caller);
        all.extend(waits);
    }
    Ok(all)
}

async fn idle(stage: &Stage, proxy: &Proxy, core: usize) -> Result<String> {
    let running = proxy.start(stage, core).await?;
    sleep(SETTLING).await;
    Ok(format!("| | | | | {:.1}", running.server.usage()?.resident_mib))
}

fn cells(rounds: &[Round], floor: Option<&Vec<Round>>) -> String {
    let of = |figure: fn(&Round) -> f64| median(rounds.iter().map(figure));
    let ratio = floor.map(|floor| {
        let ratios = rounds.iter().zip(floor).map(|(own, floor)| own.cpu_micros / floor.cpu_micros);
        format!("{:.2}", median(ratios))
    });
    format!(
        "{:.1} | {} | {:.0} | {:.2} | {:.2} | {:.1}",
        of(|round| round.cpu_micros),
        ratio.unwrap_or_default(),
        of(|round| round.rate),
        of(|round| round.median_millis),
        of(|round| round.tail_millis),
        of(|round| round.resident_mib),
    )
}

/// A peer may lack what a workload needs. Any other failure ends the run.
fn print_row(workload: &str, proxy: &Proxy, cells: Result<String, &anyhow::Error>) -> Result<()> {
    let name = proxy.name();
    let cells = cells.or_else(|error| {
        let failure = format!("{name} failed `{workload}`: {error:#}");
        ensure!(matches!(proxy, Proxy::Peer { .. }), failure);
        eprintln!("{failure}");
        Ok("failed | | | | |".to_owned())
    })?;
    println!("| {workload} | {name} | {cells} |");
    Ok(())
}
