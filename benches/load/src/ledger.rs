//! Keyed writes on a PostgreSQL in another zone, beside SQLite: their rate, one alone, one beside a flood, and
//! the lists that people read once the ledger is large.

use std::{
    path::Path,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use tokio::task::JoinSet;

use crate::{
    client::Client,
    compare::drive,
    keys,
    mock::{Mock, Transport},
    postgres::Postgres,
    process::Server,
    request::{Ask, Checker, Era, next_id},
    site::{self, Site},
    tools::Tool,
    verdict::{Verdict, median, quantile},
};

const WRITE: Ask = Ask::Write(Tool::Echo);
const ROUND_TRIP: Duration = Duration::from_millis(2);
const WARM_UP: Duration = Duration::from_millis(500);
/// To each replica.
const CONNECTIONS: usize = 48;
const FLOOD: usize = 3000;

const FILL: &str = "
    CREATE TEMPORARY VIEW made AS SELECT (SELECT min(id) FROM calls) - n * 4096::bigint AS id,
        sha256(n::text::bytea) AS hash FROM generate_series(1, 1000000) AS n;
    INSERT INTO approvals (id, principal, request, state, expires, ttl, arguments, caller, item, version, pin,
        args_hash, action) SELECT id, hash, hash, 'pending', 0, 0, '{}', 'agent', 'mock/echo', '1.0.0', hash, hash, hash
        FROM made;
    INSERT INTO calls (id, slot, state, held_until, hold, keyed, caller, item, version, pin, args_hash, action)
        SELECT id, hash, 'done', 0, 0, 1, 'agent', 'mock/echo', '1.0.0', hash, hash, hash FROM made;
    ANALYZE";

#[derive(clap::Args)]
pub struct Options {
    /// The length of each measurement
    #[arg(long, default_value = "4", value_parser = crate::seconds)]
    seconds: Duration,
    /// Also time the lists of approvals and calls, with a million of each
    #[arg(long)]
    lists: bool,
}

struct Replica {
    server: Server,
    site: Site,
}

pub async fn run(Options { seconds, lists }: Options) -> Result<()> {
    let (program, database) = (site::gateway()?, Postgres::start().await?);
    let mock = Mock::start("mock", Transport::Json, Tool::mixed(60))?;
    let mut verdict = Verdict::begin();

    let local = [Replica::start(&program, &mock, "").await?];
    let sqlite = measure(&mock, &local, 2 * CONNECTIONS, seconds).await?.rate;
    verdict.note("Writes a second, one gateway on SQLite", format!("{sqlite:.0}"));
    drop(local);

    let (store, mut replicas) = (format!("[store]\nurl = '{}'\n", database.url(ROUND_TRIP)?), Vec::new());
    for count in 1..=3 {
        replicas.push(Replica::start(&program, &mock, &store).await?);
        let used = || {
            let gateways = replicas.iter().map(|replica| Ok(replica.server.usage()?.cpu_seconds));
            anyhow::Ok((gateways.sum::<Result<f64>>()?, database.cpu_seconds()?, mock.calls()))
        };
        let (before, rate, after) =
            (used()?, measure(&mock, &replicas, CONNECTIONS, seconds).await?.rate, used()?);
        verdict.note(&format!("Writes a second, {count} on PostgreSQL"), format!("{rate:.0}"));
        if count == 2 {
            verdict.require(
                "The same, over SQLite's",
                format!("{:.2}", rate / sqlite),
                0.3,
                rate >= 0.3 * sqlite,
            );
            let [gateway, server] =
                [after.0 - before.0, after.1 - before.1].map(|it| it * 1e6 / (after.2 - before.2) as f64);
            verdict.note("CPU of a write, gateway and database", format!("{gateway:.0} and {server:.0} µs"));
        }
    }
    let trips =
        median(measure(&mock, &replicas[..1], 1, seconds).await?.waits) / (ROUND_TRIP.as_secs_f64() * 1e3);
    verdict.require("Round trips of a call alone", format!("{trips:.1}"), 5, trips <= 5.0);
    let slowest = quantile(beside_a_flood(&replicas[..2], seconds).await?, 0.99);
    verdict.note("99th percentile of others, beside one caller's flood", format!("{slowest:.0} ms"));

    if lists {
        database.execute(FILL).await?;
        time_lists(&replicas[0].site, &verdict).await?;
    }
    verdict.end()
}

struct Measured {
    rate: f64,
    /// In milliseconds.
    waits: Vec<f64>,
}

async fn measure(
    mock: &Mock,
    replicas: &[Replica],
    connections: usize,
    length: Duration,
) -> Result<Measured> {
    let mut callers = connect(replicas, connections, "agent").await?;
    drive(&mut callers, WRITE, WARM_UP).await?;
    let (calls, began) = (mock.calls(), Instant::now());
    let waits = drive(&mut callers, WRITE, length).await?;
    let (answered, arrived) = (waits.len(), mock.calls() - calls);
    ensure!(arrived == answered as u64, "{answered} writes were answered, but the upstream had {arrived}");
    Ok(Measured { rate: answered as f64 / began.elapsed().as_secs_f64(), waits })
}

/// The flood goes to the first replica, and pays no heed to refusals.
async fn beside_a_flood(replicas: &[Replica], length: Duration) -> Result<Vec<f64>> {
    let (mut others, mut flood) = (connect(replicas, 1, "agent").await?, JoinSet::<Result<()>>::new());
    for (mut client, _) in connect(&replicas[..1], FLOOD, "flooder").await? {
        flood.spawn(async move {
            loop {
                let response = client.ask(next_id(), "", WRITE).await?;
                client.read(response).await?;
            }
        });
    }
    drive(&mut others, WRITE, length).await
}

async fn time_lists(site: &Site, verdict: &Verdict) -> Result<()> {
    let newest: Value = serde_json::from_slice(&site.run("approvals list --all --format json").await?)?;
    let show = format!("approvals show {}", newest[0]["id"].as_str().context("no approval is listed")?);
    for command in ["approvals list", "approvals list --all", &show, "calls list", "calls list --all"] {
        let began = Instant::now();
        site.run(command).await?;
        verdict.note(&format!("`{command}`, with a million rows"), format!("{:.0?}", began.elapsed()));
    }
    Ok(())
}

async fn connect(replicas: &[Replica], each: usize, caller: &str) -> Result<Vec<(Client, Checker)>> {
    let mut callers = Vec::new();
    for replica in replicas.iter().flat_map(|replica| std::iter::repeat_n(replica, each)) {
        let client = Client::connect(&replica.site.target(), Era::Modern, &keys::api_key(caller)).await?;
        callers.push((client, Checker::new(WRITE)));
    }
    Ok(callers)
}

impl Replica {
    async fn start(program: &Path, mock: &Mock, store: &str) -> Result<Self> {
        let site = Site::new(program)?;
        site.configure(&(site::upstream(mock, None)? + "prefix = ''\n" + store))?;
        site.write(
            "policies/callers.toml",
            &["agent", "flooder"].map(|it| site::caller(it, &["mock"])).concat(),
        )?;
        site.publish(&["mock"], site::WRITE).await?;
        Ok(Self { server: site.serve(None).await?, site })
    }
}
