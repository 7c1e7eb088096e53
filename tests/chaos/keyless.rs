//! Clients without keys each mean to make the same payment one to three times. They time out silently,
//! hang up and cancel, while gateways are killed, the vendor cuts connections and the database crashes.
//! The vendor's own count is the judge.
//!
//! `cargo test chaos::keyless -- --ignored --nocapture`; `PINWALL_CHAOS=long` for the full size.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    thread::{self, ScopedJoinHandle, sleep},
    time::{Duration, Instant},
};

use parking_lot::Mutex;

use super::{
    fleet::{self, Fleet},
    *,
};

/// Clients that start between one kill and the next.
const WAVE: usize = 30;
/// No wave starts while this many are still at work, most of them waiting out a dead gateway's lease.
const MAX_CLIENTS: usize = 90;
/// The vendor cuts the connection after executing one payment in this many.
const CUT_ONE_IN: usize = 50;
const PAYMENT_TIMEOUT: Duration = Duration::from_mins(2);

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

fn run(site: &Site, replicas: usize, database: Option<&dyn fleet::Database>) {
    let (kills, start) = (fleet::kills(), Instant::now());
    let (bank, vendor) = (site.bank(Transport::Http, MODERN, &["transfer"]), Vendor::default());
    vendor.serve(&bank);
    // Short, so that clients outlast it.
    site.access("bank/transfer", json!({"unknown_window": "2s"}));
    let fleet = Fleet::start(site, replicas, database);
    let clients = ERAS.map(|era| Client::new(fleet.any_address(), Some(&api_key("alice")), era).opened());

    let tally = Tally::default();
    thread::scope(|scope| {
        let mut payers: Vec<ScopedJoinHandle<()>> = Vec::new();
        for kill in 0..kills {
            let at_work =
                |payers: &[ScopedJoinHandle<()>]| payers.iter().filter(|it| !it.is_finished()).count();
            eventually("clients to finish", || at_work(&payers) < MAX_CLIENTS);
            for amount in kill * WAVE..(kill + 1) * WAVE {
                let payer = Payer::new(amount, &clients[amount % 2], &fleet, &vendor, &tally);
                payers.push(scope.spawn(move || payer.run(1 + amount % 3)));
            }
            let left = fastrand::usize(WAVE / 4..WAVE * 3 / 4);
            eventually("payments to flow", || at_work(&payers[kill * WAVE..]) <= left);
            fleet.kill(kill);
        }
    });
    fleet.stop();
    site.run(&["audit", "verify"]).exits(0);

    println!("{} clients without keys, {kills} kills, {:.0?}", kills * WAVE, start.elapsed());
    for (event, label) in LABELS {
        println!("{:8} {label}", tally.of(event));
    }
    let faults = [Event::Duplicate, Event::FalseSuccess, Event::WrongReplay];
    assert_eq!(faults.map(|event| (event, tally.of(event))), faults.map(|event| (event, 0)));
    assert_eq!(bank.count("transfer"), tally.of(Event::Meant));
    for event in [Event::SilentTimeout, Event::HangUp, Event::Cancellation, Event::Twins, Event::Token] {
        assert!(tally.of(event) > 0, "the run had no {event:?}");
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Event {
    Meant,
    Twins,
    SilentTimeout,
    HangUp,
    Cancellation,
    Token,
    AskedVendor,
    ReplayToRetry,
    ReplayToMeant,
    WrongReplay,
    FalseSuccess,
    Duplicate,
}

const LABELS: [(Event, &str); 12] = [
    (Event::Meant, "payments meant"),
    (Event::Twins, "pairs of equal payments sent at once"),
    (Event::SilentTimeout, "silent time-outs"),
    (Event::HangUp, "hang-ups"),
    (Event::Cancellation, "cancellations"),
    (Event::Token, "tokens taken up to repeat a payment"),
    (Event::AskedVendor, "unknown outcomes checked with the vendor"),
    (Event::ReplayToRetry, "retries given the one replay after a hang-up or cancellation"),
    (Event::ReplayToMeant, "meant calls given that one replay"),
    (Event::WrongReplay, "other replays"),
    (Event::FalseSuccess, "other meant calls answered as successes without having run"),
    (Event::Duplicate, "duplicates"),
];

#[derive(Default)]
struct Tally(Mutex<BTreeMap<Event, usize>>);

impl Tally {
    fn add(&self, event: Event, count: usize) {
        *self.0.lock().entry(event).or_default() += count;
    }

    fn of(&self, event: Event) -> usize {
        self.0.lock().get(&event).copied().unwrap_or(0)
    }
}

/// Counts the payments of each amount. A receipt is that count, so it tells a client which payment it is for.
#[derive(Clone, Default)]
struct Vendor(Arc<Mutex<BTreeMap<usize, usize>>>);

impl Vendor {
    fn serve(&self, bank: &Mock) {
        let vendor = self.clone();
        bank.on("transfer", move |call| {
            let amount = call.request.arguments()["amount"].as_u64().unwrap() as usize;
            let receipt = *vendor.0.lock().entry(amount).and_modify(|runs| *runs += 1).or_insert(1);
            sleep(Duration::from_millis(fastrand::u64(..60)));
            if call.nth % CUT_ONE_IN == 0 {
                call.cut()
            } else {
                call.reply_text(&format!("receipt<{receipt}>"))
            }
        });
    }

    fn runs(&self, amount: usize) -> usize {
        self.0.lock().get(&amount).copied().unwrap_or(0)
    }
}

fn receipt(reply: &Reply) -> Option<usize> {
    reply.text().split_once("receipt<")?.1.split_once('>')?.0.parse().ok()
}

/// A client with an amount of its own. Its payments are numbered from 1, as their receipts are.
struct Payer<'a> {
    amount: usize,
    client: &'a Client,
    fleet: &'a Fleet<'a>,
    vendor: &'a Vendor,
    tally: &'a Tally,
    /// Requests that timed out silently, with their payments. They stay connected.
    unread: Vec<(usize, Pending)>,
    /// Cancelled requests stay connected too, so that the cancellation is the only sign.
    cancelled: Vec<Pending>,
    /// Payments that had a hang-up or a cancellation, and those whose result has been replayed.
    abandoned: BTreeSet<usize>,
    replayed: BTreeSet<usize>,
}

impl<'a> Payer<'a> {
    fn new(
        amount: usize,
        client: &'a Client,
        fleet: &'a Fleet,
        vendor: &'a Vendor,
        tally: &'a Tally,
    ) -> Self {
        let (unread, cancelled, abandoned, replayed) = Default::default();
        Self { amount, client, fleet, vendor, tally, unread, cancelled, abandoned, replayed }
    }

    fn run(mut self, payments: usize) {
        self.tally.add(Event::Meant, payments);
        if payments > 1 && fastrand::u8(..4) == 0 {
            self.send_twins();
        }
        // Taken after each payment, or a duplicate could pass for the next one.
        let mut duplicates = 0;
        for payment in 1..=payments {
            self.pay(payment);
            duplicates = duplicates.max(self.runs().saturating_sub(payment));
        }
        for (payment, request) in std::mem::take(&mut self.unread) {
            if let Some(reply) = request.try_finish().ok().filter(Reply::succeeded) {
                self.judge_success(payment, &reply);
            }
        }
        self.tally.add(Event::Duplicate, duplicates.max(self.runs().saturating_sub(payments)));
    }

    /// Sends the first two payments at once. Whichever does not run is left to `pay`.
    fn send_twins(&self) {
        self.tally.add(Event::Twins, 1);
        let twins = [(); 2].map(|()| self.request(None).try_start());
        let replies = twins.into_iter().filter_map(|twin| twin.and_then(Pending::try_finish).ok());
        let successes = replies.filter(Reply::succeeded).count();
        self.tally.add(Event::FalseSuccess, successes.saturating_sub(self.runs()));
    }

    /// Tries until the client has reason to believe that this payment ran.
    fn pay(&mut self, payment: usize) {
        let (start, mut token, mut last) = (Instant::now(), None, None);
        // At first the client is impatient every other time.
        for attempt in 0.. {
            assert!(start.elapsed() < PAYMENT_TIMEOUT, "payment {payment} of {}: {last:?}", self.amount);
            let request = self.request(token.as_ref());
            if attempt < 4 && fastrand::bool() {
                self.give_up_on(payment, &request);
                // Some learn from their statement that it ran, and never retry.
                if fastrand::u8(..3) == 0 && self.runs() >= payment {
                    return;
                }
                sleep(Duration::from_millis(fastrand::u64(..80)));
                continue;
            }
            last = request.try_send().ok();
            match &last {
                Some(reply) if reply.succeeded() => {
                    if self.judge_success(payment, reply) {
                        return;
                    }
                }
                Some(reply) if reply.code() == Some("possible_repeat") => {
                    let newest = receipt(reply).unwrap_or_else(|| {
                        self.tally.add(Event::AskedVendor, 1);
                        self.runs()
                    });
                    if newest >= payment {
                        return;
                    }
                    self.tally.add(Event::Token, 1);
                    token = Some(reply.refused("possible_repeat")["repeatToken"].clone());
                }
                _ => sleep(Duration::from_millis(200)),
            }
        }
    }

    /// Stops waiting once the vendor has the payment, or sooner.
    fn give_up_on(&mut self, payment: usize, request: &Request) {
        let Ok(pending) = request.try_start() else { return };
        let deadline = Instant::now() + Duration::from_millis(fastrand::u64(..300));
        eventually("the time-out", || self.runs() >= payment || Instant::now() > deadline);
        if fastrand::bool() {
            self.tally.add(Event::SilentTimeout, 1);
            return self.unread.push((payment, pending));
        }
        self.abandoned.insert(payment);
        if self.client.is_modern() {
            return self.tally.add(Event::HangUp, 1);
        }
        self.tally.add(Event::Cancellation, 1);
        let cancellation =
            notification("notifications/cancelled", json!({"requestId": request.message["id"]}));
        self.on_any_replica().post(cancellation).try_send().ok();
        self.cancelled.push(pending);
    }

    /// Returns whether the success is this payment's own.
    fn judge_success(&mut self, payment: usize, reply: &Reply) -> bool {
        let receipt = receipt(reply).unwrap_or_else(|| panic!("a success with no receipt: {reply:?}"));
        let is_own = receipt >= payment;
        let is_the_one_replay =
            reply.is_replay() && self.abandoned.contains(&receipt) && self.replayed.insert(receipt);
        match (is_own, is_the_one_replay) {
            (true, true) => self.tally.add(Event::ReplayToRetry, 1),
            (true, false) => self.tally.add(Event::WrongReplay, usize::from(reply.is_replay())),
            (false, true) => self.tally.add(Event::ReplayToMeant, 1),
            (false, false) => self.tally.add(Event::FalseSuccess, 1),
        }
        is_own
    }

    fn request(&self, token: Option<&Value>) -> Request {
        let arguments = patched(json!({"amount": self.amount}), json!({"pinwall_repeat": token}));
        self.on_any_replica().prepare_call("bank_transfer", arguments)
    }

    fn on_any_replica(&self) -> Client {
        let mut client = self.client.clone();
        client.address = self.fleet.any_address();
        client
    }

    fn runs(&self) -> usize {
        self.vendor.runs(self.amount)
    }
}
