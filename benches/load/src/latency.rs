//! The time that each proxy adds to a small call, when there is only one at a time.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tokio::time::timeout;

use crate::{
    client::{Client, Target},
    compare::{OVERTIME, Plan, WARM_UP, drive},
    process,
    request::Checker,
    site,
    verdict::{median, quantile},
    workloads::{CALL, Stage},
};

/// The median and the 99th percentile of one round, in microseconds.
type Round = [f64; 2];

pub async fn run(plan: Plan) -> Result<()> {
    let (program, (load_core, core)) = (site::gateway()?, process::two_cores()?);
    process::pin(load_core)?;
    let (stage, proxies) = (Stage::set(CALL, &program, load_core).await?, plan.proxies());
    let mut running = Vec::new();
    for proxy in &proxies {
        running.push(proxy.start(&stage, core).await.with_context(|| proxy.name().to_owned())?);
    }
    let direct = Target { address: stage.http.address(), tls: None };
    let proxied = proxies.iter().zip(&running).map(|(proxy, running)| (proxy.name(), &running.target));
    let routes = [("none", &direct)].into_iter().chain(proxied);
    let mut routes = Vec::from_iter(routes.map(|(name, target)| (name, target, Vec::new())));
    for _ in 0..plan.rounds {
        for (name, target, rounds) in &mut routes {
            let round = timeout(plan.seconds + OVERTIME, round(&stage, target, plan.seconds)).await;
            rounds.push(round.context("a reply never came").flatten().context(name.to_owned())?);
        }
    }

    println!("| Proxy | p50, µs | p99, µs | Added to p50, µs | Added to p99, µs |\n|---|--:|--:|--:|--:|");
    for (name, _, rounds) in &routes {
        let [p50, p99] = [0, 1].map(|at| median(rounds.iter().map(|round| round[at])));
        let beside_direct = || rounds.iter().zip(&routes[0].2);
        let added = [0, 1].map(|at| median(beside_direct().map(|(own, direct)| own[at] - direct[at])));
        println!("| {name} | {p50:.0} | {p99:.0} | {:.0} | {:.0} |", added[0], added[1]);
    }
    Ok(())
}

async fn round(stage: &Stage, target: &Target, length: Duration) -> Result<Round> {
    let client = Client::connect(target, CALL.era, &stage.bearer).await?;
    let mut caller = vec![(client, Checker::new(CALL.ask))];
    drive(&mut caller, CALL.ask, WARM_UP).await?;
    let before = stage.calls();
    let waits = drive(&mut caller, CALL.ask, length).await?;
    let (answered, arrived) = (waits.len() as u64, stage.calls() - before);
    ensure!(arrived == answered, "{answered} requests were answered, but the upstream had {arrived} calls");
    Ok([0.5, 0.99].map(|share| quantile(waits.iter().copied(), share) * 1e3))
}
