//! Times `search_tools` over 10,000 tools, as a client on stdio sees it: `cargo bench --bench search`.

mod site;

use std::{
    fs,
    io::{BufRead, BufReader, Write},
    process::Stdio,
    time::Instant,
};

use serde_json::{Value, json};
use site::{Outcome, Site, TOOLS_EACH, UPSTREAMS};

const RUNS: usize = 1000;
/// All the tools have the same wording, so every word but a number matches every one: the worst case.
const QUERIES: [&str; 3] = [
    "ledger 317",
    "find disputed entries",
    "look for the newest pending entries of an account with their amount, counterparty, tags and booking date",
];

fn main() -> Outcome {
    site::run(benchmark)
}

fn benchmark(site: &Site) -> Outcome {
    site.release(1)?;
    site.publish_all()?;
    let scopes = json!(Vec::from_iter(site::upstreams()));
    let caller = format!("[callers.seeker]\nscopes = {scopes}\ndiscovery = 'deferred'");
    fs::write(site.0.join("policies/seeker.toml"), caller)?;
    let mut serve = site.command("serve --stdio --caller seeker");
    let mut gateway = serve.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
    let (mut input, output) = gateway.stdin.take().zip(gateway.stdout.take()).ok_or("no pipes")?;
    let mut answers = BufReader::new(output).lines();
    let mut ask = |method: &str, params: Value| -> Outcome<(Value, f64)> {
        let request = format!("{}\n", json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}));
        let start = Instant::now();
        input.write_all(request.as_bytes())?;
        let answer = answers.next().ok_or("the gateway has stopped")??;
        let milliseconds = start.elapsed().as_secs_f64() * 1e3;
        Ok((serde_json::from_str(&answer)?, milliseconds))
    };
    ask("initialize", json!({"protocolVersion": "2025-11-25"}))?;
    let mut search = |query: &str| -> Outcome<f64> {
        let (answer, time) =
            ask("tools/call", json!({"name": "search_tools", "arguments": {"query": query}}))?;
        answer
            .pointer("/result/structuredContent/tools/4")
            .ok_or_else(|| format!("too few hits: {answer}"))?;
        Ok(time)
    };

    println!(
        "{} tools; the first search, which builds the index: {:.0} ms",
        UPSTREAMS * TOOLS_EACH,
        search("ledger")?
    );
    for query in QUERIES {
        let mut times = (0..RUNS).map(|_| search(query)).collect::<Outcome<Vec<_>>>()?;
        times.sort_by(f64::total_cmp);
        let (words, median, slow) = (query.split(' ').count(), times[RUNS / 2], times[RUNS * 99 / 100]);
        println!("{words:2} words: median {median:.2} ms, 99th percentile {slow:.2} ms");
    }
    drop(input);
    Ok(gateway.wait().map(drop)?)
}
