//! Whether a large installation costs more per call than a small one, and what it takes to run it.

mod estate;
mod instructions;

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use estate::{Estate, LARGE, OVERSEER, SMALL, caller_name};
use instructions::Counter;
use tokio::{
    task::JoinSet,
    time::{sleep, timeout},
};

use crate::{
    client::{Client, Stream},
    keys,
    process::{Server, WAIT_TIMEOUT},
    request::Era,
    site,
    verdict::Verdict,
};

const QUICK: Duration = Duration::from_secs(2);
const MAX_MIB: f64 = 400.0;
const MAX_GROWTH: f64 = 0.1;

#[derive(clap::Args)]
pub struct Options {
    /// One part alone
    #[arg(value_enum)]
    only: Option<Part>,
    /// Seconds to hold the streams open. The default spans one listing of every upstream
    #[arg(long, default_value = "60", value_parser = crate::seconds)]
    hold: Duration,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Part {
    /// Start, reloads, and the memory of open streams
    Running,
    /// Instructions per call. It needs valgrind
    Instructions,
}

pub async fn run(options: Options) -> Result<()> {
    let program = site::gateway()?;
    let large = Estate::build(&program, LARGE).await?;
    let mut verdict = Verdict::begin();
    verdict.note("Distinct views", LARGE.views());
    if options.only != Some(Part::Instructions) {
        let running = timeout(options.hold + WAIT_TIMEOUT, operate(&large, options.hold, &mut verdict));
        running.await.context("the gateway stopped answering")??;
    }
    if options.only != Some(Part::Running) {
        count(&Estate::build(&program, SMALL).await?, &large, &mut verdict).await?;
    }
    verdict.end()
}

async fn count(small: &Estate, large: &Estate, verdict: &mut Verdict) -> Result<()> {
    let few = Counter::start(small).await?.per_call("small", 0..SMALL.callers).await?;
    verdict.note("Instructions per call: 60 tools, 10 callers", format!("{few:.0}"));
    let mut counter = Counter::start(large).await?;
    for (name, measure, callers) in [
        ("large", "The same: 10,000 tools, 10,000 callers", 0..LARGE.callers),
        ("wide", "The same, by a caller who sees all 10,000", OVERSEER..OVERSEER + 1),
    ] {
        let many = counter.per_call(name, callers).await?;
        let growth = many / few - 1.0;
        let figure = format!("{many:.0} ({:+.1}%)", growth * 100.0);
        verdict.require(measure, figure, format!("within {:.0}%", MAX_GROWTH * 100.0), growth <= MAX_GROWTH);
    }
    Ok(())
}

async fn operate(estate: &Estate, hold: Duration, verdict: &mut Verdict) -> Result<()> {
    let watch = Stopwatch { began: Instant::now(), cpu_before: 0.0 };
    let server = estate.site.serve(None).await?;
    estate.call_as(&caller_name(0)).await?;
    watch.report("Start, until a call is answered", &server, verdict)?;

    let resident = |server: &Server| server.usage().map(|usage| format!("{:.0} MiB", usage.resident_mib));
    verdict.note("Memory at the start", resident(&server)?);
    let mut streams = open_streams(estate).await?;
    verdict.note("Memory with 10,000 streams open", resident(&server)?);
    let before = server.usage()?.cpu_seconds;
    sleep(hold).await;
    let share = (server.usage()?.cpu_seconds - before) / hold.as_secs_f64();
    verdict.note("CPU while they are held and nobody calls", format!("{:.1}% of a core", share * 100.0));

    let watch = admit(estate, &server, "newcomer").await?;
    watch.report("Reload, until a new key's call is answered", &server, verdict)?;
    // What is left of one reload must not count towards the next.
    sleep(QUICK).await;

    estate.withdraw_a_tool(true)?;
    let watch = Stopwatch::start(&server)?;
    server.hang_up()?;
    for stream in &mut streams {
        stream.list_changed().await?;
    }
    watch.report("Reload that changes every view, until all streams have heard", &server, verdict)?;

    let peak = server.usage()?.peak_mib;
    let (figure, target) = (format!("{peak:.0} MiB"), format!("under {MAX_MIB} MiB"));
    verdict.require("Peak memory over all of that", figure, target, peak < MAX_MIB);

    estate.withdraw_a_tool(false)?;
    admit(estate, &server, "second").await?;
    sleep(QUICK).await;
    estate.call_around(LARGE.callers, 0..LARGE.callers).await?;
    verdict.note("Memory once every caller and every tool has also had a call", resident(&server)?);
    estate.list_around().await?;
    verdict.note("Memory once 1,000 callers have also listed their tools", resident(&server)?);
    admit(estate, &server, "third").await?;
    verdict.note("Peak memory after one more reload", format!("{:.0} MiB", server.usage()?.peak_mib));
    server.stop().await
}

/// Adds a caller, and returns once it is served, with a stopwatch that began at the signal.
async fn admit(estate: &Estate, server: &Server, newcomer: &str) -> Result<Stopwatch> {
    estate.admit(&[newcomer])?;
    let watch = Stopwatch::start(server)?;
    server.hang_up()?;
    while estate.call_as(newcomer).await.is_err() {
        sleep(Duration::from_millis(20)).await;
    }
    Ok(watch)
}

/// One for each caller, half of them in each era.
async fn open_streams(estate: &Estate) -> Result<Vec<Stream>> {
    let mut streams = Vec::new();
    for batch in Vec::from_iter(0..LARGE.callers).chunks(100) {
        let mut opening = JoinSet::new();
        for number in batch {
            let (target, key) = (estate.site.target(), keys::api_key(&caller_name(*number)));
            let era = if number % 2 == 0 { Era::Modern } else { Era::Session };
            opening.spawn(async move { Client::connect(&target, era, &key).await?.listen().await });
        }
        for stream in opening.join_all().await {
            streams.push(stream.context("cannot open a stream; `ulimit -Hn` must be above 11,000")?);
        }
    }
    Ok(streams)
}

struct Stopwatch {
    began: Instant,
    cpu_before: f64,
}

impl Stopwatch {
    fn start(server: &Server) -> Result<Self> {
        Ok(Self { cpu_before: server.usage()?.cpu_seconds, began: Instant::now() })
    }

    fn report(self, measure: &str, server: &Server, verdict: &mut Verdict) -> Result<()> {
        let (elapsed, cpu) = (self.began.elapsed(), server.usage()?.cpu_seconds - self.cpu_before);
        let figure = format!("{:.2} s ({cpu:.2} s of CPU)", elapsed.as_secs_f64());
        verdict.require(measure, figure, format!("under {QUICK:?}"), elapsed < QUICK);
        Ok(())
    }
}
