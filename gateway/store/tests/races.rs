//! The model test with real concurrency: callers on several threads and replicas race for the same keys, grants
//! and budgets, while approvers, operators and upkeep work on the same rows and replicas crash.
//!
//! A seed fixes what each does, and the machine how they interleave. `PINWALL_MODEL_SEEDS=N` runs more seeds.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::atomic::{AtomicBool, Ordering::SeqCst},
};

use fastrand::Rng;
use futures_util::future::join_all;

use super::*;

on_both!(nothing_runs_twice_and_no_budget_is_overspent);

const REPLICAS: usize = 3;
const CALLERS: usize = 12;
const ORDERS: usize = 40;
/// Each order that has the budget costs 1.5, so this many of them fit.
const AFFORDABLE: usize = 7;

struct World {
    replicas: Vec<Mutex<Arc<Replica>>>,
    operator: Replica,
    orders: Vec<Ask>,
    /// The calls that the vendor executed, for each order.
    executed: Mutex<BTreeMap<usize, Vec<CallId>>>,
    /// Calls that no gateway will send any more.
    finished: Mutex<BTreeSet<CallId>>,
    is_over: AtomicBool,
}

async fn nothing_runs_twice_and_no_budget_is_overspent(db: &Database) {
    for seed in 0..std::env::var("PINWALL_MODEL_SEEDS").map_or(3, |seeds| seeds.parse().unwrap()) {
        println!("seed {seed}");
        let world = World::new(db, seed);
        std::thread::scope(|scope| {
            let world = &world;
            let callers = (0..CALLERS as u64).map(|caller| Rng::with_seed(seed << 8 | caller));
            let callers: Vec<_> =
                callers.map(|rng| scope.spawn(move || block_on(world.call_all(rng)))).collect();
            scope.spawn(|| block_on(world.operate()));
            scope.spawn(|| block_on(world.disturb(db, Rng::with_seed(seed))));
            let ended: Vec<_> = callers.into_iter().map(|caller| caller.join()).collect();
            world.is_over.store(true, SeqCst);
            assert!(ended.iter().all(Result::is_ok));
        });
        world.check().await;
    }
}

fn block_on<T>(work: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(work)
}

impl World {
    fn new(db: &Database, seed: u64) -> Self {
        let (caller, budget) = (format!("caller {seed}"), format!("budget {seed}"));
        let order = |index: usize| {
            let ask = if index.is_multiple_of(2) { Ask::keyed(&index.to_string()) } else { Ask::keyless() };
            let ask = if index.is_multiple_of(5) { ask.held() } else { ask };
            let ask = if index % 4 < 2 { ask.costing("1.5", (&budget, "11.9", DAY)) } else { ask };
            ask.by(&caller).of(index)
        };
        Self {
            replicas: (0..REPLICAS).map(|_| Arc::new(db.replica()).into()).collect(),
            operator: db.replica(),
            orders: (0..ORDERS).map(order).collect(),
            executed: Mutex::default(),
            finished: Mutex::default(),
            is_over: AtomicBool::new(false),
        }
    }

    /// Every caller wants every order done, a few at a time and in the same sequence, so that they collide.
    async fn call_all(&self, mut rng: Rng) {
        for first in (0..ORDERS).step_by(4) {
            join_all((first..first + 4).map(|order| self.call(order, rng.fork()))).await;
        }
    }

    async fn call(&self, order: usize, mut rng: Rng) {
        for _ in 0..4 {
            let replica = Arc::clone(&self.replicas[rng.usize(..REPLICAS)].lock());
            let mut ask = self.orders[order].clone();
            // A replica that has not reloaded yet may know the client under its other owner.
            let owners = [ask.principal.id(), Digest::of(ask.principal.caller.as_bytes())];
            let current = rng.usize(..2);
            ask.owner = Some(RepeatOwner { current: owners[current], other: Some(owners[1 - current]) });
            let Ok(ReserveResult::Permit(permit)) = replica.admit(&ask).await else { continue };
            let (call, fate) = (permit.call(), rng.u8(..10));
            if fate > 2 {
                self.executed.lock().entry(order).or_default().push(call);
            }
            self.finished.lock().insert(call);
            let ending = async {
                match fate {
                    0 | 1 => permit.release(record("released")).await,
                    2 | 3 => drop(permit),
                    _ => {
                        drop(permit.spend().settle("paid".into(), record("ok")).await.map(Receipt::delivered))
                    }
                }
            };
            model::unless_stalled(&replica, ending).await;
        }
    }

    async fn operate(&self) {
        while !self.is_over.load(SeqCst) {
            self.decide_and_resolve().await;
        }
    }

    async fn decide_and_resolve(&self) {
        self.operator.ledger().upkeep().await.unwrap();
        for approval in self.operator.approvals(false, 100).await.unwrap() {
            self.operator.decide(approval.id, Decision::Grant, by("dana")).await.unwrap().unwrap();
        }
        for Call { id, .. } in self.operator.unknown_calls(Window::newest(100)).await.unwrap() {
            if self.finished.lock().contains(&id) {
                let ran = self.executed.lock().values().any(|calls| calls.contains(&id));
                let truth = if ran { Resolution::Done } else { Resolution::NotDone };
                let _ = self.operator.resolve(id, truth, by("dana")).await.unwrap();
            }
        }
    }

    async fn disturb(&self, db: &Database, mut rng: Rng) {
        while !self.is_over.load(SeqCst) {
            let place = &self.replicas[rng.usize(..REPLICAS)];
            let replica = Arc::clone(&place.lock());
            match rng.u8(..20) {
                0 => std::mem::replace(&mut *place.lock(), Arc::new(db.replica())).suffer(Mishap::Down),
                1..4 => replica.suffer(Mishap::CommitInDoubt),
                _ => drop(replica.ledger().upkeep().await),
            }
            // The pace of the ledger sets the pace of the faults.
            for _ in 0..4 {
                self.operator.flush().await.unwrap();
            }
        }
    }

    async fn check(&self) {
        let executed = self.executed.lock().clone();
        assert!(executed.len() > ORDERS / 4, "too little ran to tell: {executed:?}");
        assert!(executed.values().all(|calls| calls.len() == 1), "an order ran twice: {executed:?}");
        let charged = executed.keys().filter(|order| !self.orders[**order].charges.is_empty()).count();
        assert!((1..=AFFORDABLE).contains(&charged), "{charged} orders were charged");

        let records = self.operator.audit_records().await;
        for (order, calls) in executed.iter().filter(|(order, _)| order.is_multiple_of(5)) {
            let is_approved = |record: &serde_json::Value| {
                record["call_id"] == calls[0].to_string() && record["approver"] == "dana"
            };
            assert!(records.iter().any(is_approved), "order {order} ran without a grant");
        }
        // Whatever is charged belongs to a call that ran or may have.
        self.operator.ledger().upkeep().await.unwrap();
        let [Charge { budget, .. }] = self.orders[0].charges[..] else { panic!() };
        let spent = self.operator.spending(budget, None).await.unwrap()[0].spent;
        let possible = (charged..=AFFORDABLE).map(|orders| number(&format!("{}e-1", orders * 15)));
        assert!(Vec::from_iter(possible).contains(&spent), "{spent} is spent on {charged} orders");
    }
}
