//! Retrying clients send keyed payments while gateways are killed, the vendor cuts connections and
//! the database crashes. The vendor's own count is the judge.
//!
//! `cargo test chaos::payments -- --ignored --nocapture`; `PINWALL_CHAOS=long` for the full size.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    io::ErrorKind,
    sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
    thread::{self, sleep},
    time::{Duration, Instant},
};

use parking_lot::Mutex;

use super::{
    fleet::{self, Fleet},
    *,
};

const CLIENTS: usize = 32;
/// Payments between one kill and the next.
const WAVE: usize = 100;
/// The vendor cuts the connection after executing one payment in this many.
const CUT_ONE_IN: usize = 200;

#[test]
#[ignore = "waits for leases to run out"]
fn one_gateway_on_sqlite() {
    run(&Site::new(), 1, None);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn two_replicas_on_postgres() {
    let site = Site::new();
    run(&site, 2, Some(&use_postgres(&site)));
}

#[test]
#[ignore = "needs PostgreSQL and PgBouncer"]
fn two_replicas_through_pgbouncer_and_failovers() {
    let site = Site::new();
    run(&site, 2, Some(&Cluster::new(&site)));
}

fn run(site: &Site, replicas: usize, database: Option<&dyn fleet::Database>) {
    let kills = fleet::kills();
    let (payments, start) = (kills * WAVE, Instant::now());
    let bank = site.bank(Transport::Http, MODERN, &["transfer"]);
    let executions = std::sync::Arc::new(AtomicUsize::new(0));
    let counter = executions.clone();
    bank.on("transfer", move |call| {
        counter.fetch_add(1, SeqCst);
        sleep(Duration::from_millis(fastrand::u64(..5)));
        if call.nth % CUT_ONE_IN == 0 { call.cut() } else { call.usual() }
    });

    let fleet = Fleet::start(site, replicas, database);
    let crowd = Crowd::default();
    crowd.at_work(&fleet, || {
        for kill in 0..kills {
            crowd.add(kill * WAVE..(kill + 1) * WAVE);
            let moment = executions.load(SeqCst) + fastrand::usize(WAVE / 2..WAVE);
            eventually("payments to flow", || executions.load(SeqCst) >= moment || crowd.is_idle());
            fleet.kill(kill);
        }
    });

    let ran = executed_once(&bank);
    let (acknowledged, unknown) = (crowd.acknowledged.lock().clone(), crowd.unknown.lock().clone());
    assert_eq!(acknowledged.keys().chain(unknown.keys()).collect::<BTreeSet<_>>().len(), payments);
    assert!(acknowledged.keys().all(|amount| ran.contains(amount)), "an acknowledged payment did not run");
    eventually("every payment that ran to reach the audit log", || {
        let logged: BTreeSet<_> = site
            .audit()
            .iter()
            .filter(|record| record["event"] == "send")
            .map(|record| record["args_hash"].to_string())
            .collect();
        ran.iter().all(|amount| {
            logged.contains(&format!(
                "\"blake3:{}\"",
                blake3::hash(json!({"amount": amount}).to_string().as_bytes())
            ))
        })
    });

    // An operator settles the rest from the vendor's records, and their clients try once more.
    let listed = site.run(&["calls", "list", "--limit", "100000", "--format", "json"]).json();
    let mut undone = Vec::new();
    for call in listed.as_array().unwrap() {
        let amount = call["key"].as_str().unwrap().trim_start_matches("payment-").parse().unwrap();
        assert_eq!(unknown.get(&amount), Some(&call["id"]), "no client was told of {call}");
        let outcome = if ran.contains(&amount) { "done" } else { "not-done" };
        site.run(&["calls", "resolve", call["id"].as_str().unwrap(), "--outcome", outcome]).exits(0);
        undone.extend((outcome == "not-done").then_some(amount));
    }
    bank.on("transfer", Exchange::usual);
    crowd.at_work(&fleet, || crowd.add(unknown.keys().copied()));
    assert_eq!(executed_once(&bank).len(), payments, "a payment never ran");

    fleet.stop();
    site.run(&["audit", "verify"]).exits(0);
    let left_unknown = listed.as_array().unwrap().len();
    println!(
        "{payments} payments, {} requests, {kills} kills, {} cuts, {:.0?}: 0 duplicates, {left_unknown} unknown, of which {} had run",
        crowd.requests.load(SeqCst),
        ran.len() / CUT_ONE_IN,
        start.elapsed(),
        left_unknown - undone.len(),
    );
}

#[track_caller]
fn executed_once(bank: &Mock) -> BTreeSet<usize> {
    let mut ran = BTreeSet::new();
    for arguments in bank.arguments("transfer") {
        assert!(ran.insert(arguments["amount"].as_u64().unwrap() as usize), "{arguments} ran twice");
    }
    ran
}

/// Clients that retry each payment, on any replica, until they hear that it ran or that nobody knows.
#[derive(Default)]
struct Crowd {
    queue: Mutex<VecDeque<usize>>,
    /// Payments that were cut off, to be tried again when there is nothing new.
    later: Mutex<VecDeque<(Instant, usize)>>,
    /// Payments that are queued, put off or in a client's hands.
    open: AtomicUsize,
    requests: AtomicUsize,
    /// The vendor's receipt for each.
    acknowledged: Mutex<BTreeMap<usize, Value>>,
    /// The call's id for each.
    unknown: Mutex<BTreeMap<usize, Value>>,
}

impl Crowd {
    /// Pays while `script` runs, and then until nothing is open.
    fn at_work(&self, fleet: &Fleet, script: impl FnOnce()) {
        let over = AtomicBool::new(false);
        thread::scope(|scope| {
            for _ in 0..CLIENTS {
                scope.spawn(|| {
                    while !over.load(SeqCst) {
                        self.next().map_or_else(
                            || sleep(Duration::from_millis(5)),
                            |amount| self.pay(fleet, amount),
                        );
                    }
                });
            }
            let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
                script();
                while let open @ 1.. = self.open.load(SeqCst) {
                    eventually("a payment to end", || self.open.load(SeqCst) < open);
                }
            }));
            over.store(true, SeqCst);
            outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        });
    }

    /// Every fourth payment is sent by two clients at once.
    fn add(&self, amounts: impl Iterator<Item = usize>) {
        for amount in amounts {
            let copies = if amount % 4 == 0 { 2 } else { 1 };
            self.open.fetch_add(copies, SeqCst);
            self.queue.lock().extend(std::iter::repeat_n(amount, copies));
        }
    }

    fn is_idle(&self) -> bool {
        self.queue.lock().is_empty()
    }

    fn next(&self) -> Option<usize> {
        let due =
            || self.later.lock().pop_front_if(|(time, _)| *time <= Instant::now()).map(|(_, amount)| amount);
        due().or_else(|| self.queue.lock().pop_front())
    }

    fn pay(&self, fleet: &Fleet, amount: usize) {
        let client = Client::new(fleet.any_address(), Some(&api_key("alice")), MODERN);
        self.requests.fetch_add(1, SeqCst);
        match payment(&client, amount).try_send() {
            Ok(reply) if reply.succeeded() => {
                let data = &reply.result()["structuredContent"];
                // A call that an operator resolved as done has no body.
                if !data.is_null() {
                    assert_eq!(data["arguments"]["amount"], amount);
                    assert_eq!(self.acknowledged.lock().entry(amount).or_insert(data.clone()), data);
                }
            }
            Ok(reply) if reply.code() == Some("outcome_unknown") => {
                self.unknown.lock().insert(amount, reply.refused("outcome_unknown")["callId"].clone());
            }
            // Most wait out the dead gateway's lease, as a retry at once would tie up its client.
            Err(error) if error.kind() != ErrorKind::ConnectionRefused && fastrand::u8(..4) > 0 => {
                return self.later.lock().push_back((Instant::now() + Duration::from_secs(10), amount));
            }
            _ => {
                sleep(Duration::from_millis(20));
                return self.queue.lock().push_front(amount);
            }
        }
        self.open.fetch_sub(1, SeqCst);
    }
}
