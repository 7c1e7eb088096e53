//! Random interleavings of requests, sends, answers, timeouts, hang-ups, reloads, approvals, outages
//! and crashes on two replicas, checked against the vendor's own record of what it executed.
//!
//! Callers with no key retry blindly, mean to repeat, and miss answers that were written to them.
//!
//! `PINWALL_MODEL_SEEDS=N` runs more seeds.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use futures_util::future::join_all;

use super::*;

on_both!(nothing_runs_twice_and_nothing_is_stuck);

const STEPS: usize = 250;
const ORDERS: usize = 12;
/// How often the orders that share a budget may run, all together.
const BUDGET: usize = 4;

async fn nothing_runs_twice_and_nothing_is_stuck(db: &Database) {
    for seed in 0..std::env::var("PINWALL_MODEL_SEEDS").map_or(8, |seeds| seeds.parse().unwrap()) {
        println!("seed {seed}");
        let mut world = World::new(db, seed);
        for _ in 0..STEPS {
            world.step().await;
        }
        world.wind_down().await;
    }
}

struct World<'a> {
    db: &'a Database,
    rng: Rng,
    replicas: [Replica; 2],
    operator: Replica,
    orders: Vec<Order>,
    open: Vec<OpenCall>,
    /// What the vendor executed, and for which order.
    executed: BTreeMap<CallId, usize>,
    /// Calls whose result was written to a caller.
    delivered: BTreeSet<CallId>,
}

/// Something that a caller wants done, and retries.
struct Order {
    ask: Ask,
    /// The execution of its present intention. A keyless order takes up a new one once it knows of this.
    execution: Option<CallId>,
    /// The execution of the intention before.
    known: Option<CallId>,
    /// It times out without a sign, so an answer that was written may go unread.
    is_silent: bool,
    /// Grants that no execution has used.
    grants: usize,
}

struct OpenCall {
    replica: usize,
    order: usize,
    call: CallId,
    stage: Stage,
}

enum Stage {
    Reserved(Permit),
    Sent(Permit),
    TimedOut(Late),
}

impl Order {
    fn learn_of(&mut self, call: CallId) -> bool {
        let is_news = self.ask.key.is_none() && self.execution == Some(call);
        if is_news {
            self.known = self.execution.take();
        }
        is_news
    }
}

impl<'a> World<'a> {
    fn new(db: &'a Database, seed: u64) -> Self {
        let order = |index: usize| {
            let ask = if index.is_multiple_of(4) { Ask::keyed(&index.to_string()) } else { Ask::keyless() };
            let (mut ask, is_silent) = (ask.by(&format!("caller {seed}")).of(index), index % 4 >= 2);
            ask.is_irreversible = index.is_multiple_of(5);
            // The promise to a silent caller ends with the window.
            ask.access.repeat_window = if is_silent { 365 * DAY } else { Duration::ZERO };
            let ask = if index.is_multiple_of(3) { ask.held() } else { ask };
            let ask = if index % 3 == 1 {
                ask.costing("1", (&seed.to_string(), &BUDGET.to_string(), 365 * DAY))
            } else {
                ask
            };
            Order { ask, execution: None, known: None, is_silent, grants: 0 }
        };
        Self {
            db,
            rng: Rng::with_seed(seed),
            replicas: [db.replica(), db.replica()],
            operator: db.replica(),
            orders: (0..ORDERS).map(order).collect(),
            open: Vec::new(),
            executed: BTreeMap::new(),
            delivered: BTreeSet::new(),
        }
    }

    async fn step(&mut self) {
        let replica = self.rng.usize(..2);
        match self.rng.u8(..100) {
            0..30 => self.burst().await,
            30..68 if !self.open.is_empty() => {
                let open = self.open.swap_remove(self.rng.usize(..self.open.len()));
                self.advance(open).await;
            }
            68..74 => self.approve().await,
            74..79 => self.resolve().await,
            79..82 => self.db.advance(*self.rng.choice(&[LEASE / 2, LEASE, 11 * MINUTE]).unwrap()),
            82..85 => drop(self.replicas[replica].ledger().upkeep().await),
            85..87 => self.reload(),
            87..91 => self.replicas[replica]
                .suffer(self.rng.choice([Mishap::Down, Mishap::Full, Mishap::CommitInDoubt]).unwrap()),
            91..93 => {
                std::mem::replace(&mut self.replicas[replica], self.db.replica()).crash();
                self.open.retain(|open| open.replica != replica);
            }
            _ => self.replicas[replica].heal().await,
        }
    }

    /// Several requests at once, often for the same order.
    async fn burst(&mut self) {
        let first = self.rng.usize(..ORDERS);
        let pick = |_| (self.rng.usize(..2), (first + self.rng.usize(..2)) % ORDERS);
        let requests: Vec<_> = (0..3).map(pick).collect();
        let admit =
            |&(replica, order): &(usize, usize)| self.replicas[replica].admit(&self.orders[order].ask);
        let admissions = join_all(requests.iter().map(admit)).await;
        for ((replica, order), admission) in requests.into_iter().zip(admissions) {
            if let Ok(admission) = admission {
                self.hear(replica, order, admission).await;
            }
        }
    }

    /// Returns whether the caller was told that its order ran.
    async fn hear(&mut self, replica: usize, order: usize, admission: ReserveResult) -> bool {
        let (call, receipt) = match admission {
            ReserveResult::Permit(permit) => {
                self.open.push(OpenCall {
                    replica,
                    order,
                    call: permit.call(),
                    stage: Stage::Reserved(permit),
                });
                return false;
            }
            ReserveResult::Repeat(Repeat::Replay { call, receipt }) => (call, receipt),
            ReserveResult::Repeat(Repeat::Possible(earlier)) => return self.consider(order, earlier),
            ReserveResult::Repeat(Repeat::KeyConflict) => panic!("order {order} conflicts with itself"),
            _ => return false,
        };
        assert_eq!(self.executed.get(&call), Some(&order), "told of an execution that never was");
        let answer = self.operator.ledger().answer(call).await.unwrap();
        assert!(answer.is_none_or(|answer| answer == call.to_string()));
        let is_keyed = self.orders[order].ask.key.is_some();
        assert!(
            is_keyed || !self.delivered.contains(&call),
            "a call that may be meant was answered as a success"
        );
        self.deliver(order, call, receipt);
        true
    }

    /// Does what `possible_repeat` advises. Returns whether the caller learns that its order ran.
    fn consider(&mut self, index: usize, earlier: Confirmed) -> bool {
        let ran = self.executed.contains_key(&earlier.call);
        assert!(ran || !earlier.ran, "told of an execution that never was");
        let may_yet_be_sent = self.may_yet_be_sent(earlier.call);
        let order = &mut self.orders[index];
        if order.known == Some(earlier.call) || !ran && !may_yet_be_sent {
            order.ask.confirmed = Some(earlier);
        }
        order.learn_of(earlier.call)
    }

    /// Unless the caller has hung up.
    fn deliver(&mut self, order: usize, call: CallId, receipt: Receipt) {
        if self.rng.u8(..4) > 0 {
            receipt.delivered();
            self.delivered.insert(call);
            if !self.orders[order].is_silent || self.rng.bool() {
                self.orders[order].learn_of(call);
            }
        }
    }

    fn may_yet_be_sent(&self, call: CallId) -> bool {
        self.open.iter().any(|open| open.call == call && matches!(open.stage, Stage::Reserved(_)))
    }

    async fn advance(&mut self, OpenCall { replica, order, call, stage }: OpenCall) {
        let (store, answer) = (&self.replicas[replica], call.to_string().into());
        let next = match (stage, self.rng.u8(..10)) {
            (Stage::Reserved(permit), 0..2) => {
                unless_stalled(store, permit.release(record("released"))).await.and(None)
            }
            (Stage::Reserved(permit), 2) => {
                unless_stalled(store, permit.spend().unknown(record("unknown"))).await.and(None)
            }
            (Stage::Reserved(permit), _) => {
                self.execute(order, call);
                Some(Stage::Sent(permit))
            }
            (Stage::Sent(permit), 0..6) => {
                if let Some(receipt) =
                    unless_stalled(store, permit.spend().settle(answer, record("ok"))).await
                {
                    self.deliver(order, call, receipt.unwrap());
                }
                None
            }
            (Stage::Sent(permit), 6..9) => {
                unless_stalled(store, permit.spend().unknown(record("unknown"))).await.map(Stage::TimedOut)
            }
            (Stage::TimedOut(late), 0..6) => {
                unless_stalled(store, late.settle(answer, record("late"))).await.and(None)
            }
            (Stage::Sent(_) | Stage::TimedOut(_), _) => None,
        };
        self.open.extend(next.map(|stage| OpenCall { replica, order, call, stage }));
    }

    fn execute(&mut self, index: usize, call: CallId) {
        let order = &mut self.orders[index];
        assert_eq!(order.execution.replace(call), None, "order {index} ran twice");
        if order.ask.access.approval == config::Approval::Always {
            order.grants = order.grants.checked_sub(1).expect("it ran without a grant of its own");
        }
        self.executed.insert(call, index);
        assert!(self.charged() <= BUDGET, "the budget is overspent");
    }

    fn charged(&self) -> usize {
        self.executed.values().filter(|order| !self.orders[**order].ask.charges.is_empty()).count()
    }

    async fn approve(&mut self) {
        for approval in self.operator.approvals(false, 100).await.unwrap() {
            let decision = if self.rng.u8(..8) == 0 { Decision::Deny } else { Decision::Grant };
            let decided = self.operator.decide(approval.id, decision, by("dana")).await.unwrap();
            let asked = |order: &&mut Order| order.ask.intent().arguments == approval.origin.args_hash;
            self.orders.iter_mut().find(asked).unwrap().grants +=
                usize::from(decided.is_ok() && decision == Decision::Grant);
        }
    }

    /// The operator asks the vendor, and leaves alone a call that a stalled gateway may yet send.
    async fn resolve(&mut self) {
        for call in self.operator.calls(false, 100).await.unwrap() {
            if self.may_yet_be_sent(call.id) {
                continue;
            }
            let truth =
                if self.executed.contains_key(&call.id) { Resolution::Done } else { Resolution::NotDone };
            let _ = self.operator.resolve(call.id, truth, by("dana")).await.unwrap();
        }
    }

    /// A new version is published, and the policy changes with it.
    fn reload(&mut self) {
        for Order { ask, is_silent, .. } in &mut self.orders {
            ask.version.minor += 1;
            if !*is_silent {
                ask.access.repeat_window = self.rng.u32(..2) * MINUTE;
            }
        }
    }

    /// With the faults over and the operator at work, every order runs that its budget allows, and is in the audit log.
    async fn wind_down(mut self) {
        self.open.clear();
        join_all(self.replicas.iter().map(Replica::heal)).await;
        self.db.advance(61 * MINUTE);
        for order in 0..ORDERS {
            // With a window, even a keyless order ends by hearing that it ran.
            self.orders[order].is_silent = true;
            self.orders[order].ask.access.repeat_window = 365 * DAY;
            for attempt in 0.. {
                assert!(attempt < 200, "order {order} is stuck");
                let admission = self.replicas[0].admit(&self.orders[order].ask).await.unwrap();
                if matches!(admission, ReserveResult::ApprovalDenied(_)) {
                    self.db.advance(61 * MINUTE);
                }
                if matches!(admission, ReserveResult::OverBudget(_)) && self.charged() == BUDGET {
                    break;
                }
                if self.hear(0, order, admission).await {
                    break;
                }
                while let Some(open) = self.open.pop() {
                    self.advance(open).await;
                }
                self.approve().await;
                self.resolve().await;
            }
        }
        self.resolve().await;
        assert_eq!(self.operator.calls(false, 100).await.unwrap(), []);

        let records = self.operator.audit_records().await;
        for call in self.executed.keys().map(CallId::to_string) {
            let outcomes: Vec<_> = records
                .iter()
                .filter(|record| record["call_id"] == call)
                .map(|record| &record["outcome"])
                .collect();
            assert!(outcomes.len() >= 2 && outcomes[0] == "send", "{call} has the records {outcomes:?}");
        }
        let records = self.operator.pending_audit(usize::MAX).await.unwrap();
        self.operator.acknowledge(records.iter().map(|record| record.id).collect()).await.unwrap();
    }
}

/// Waits for an outcome to be recorded, but not through an outage: there it stays queued.
pub(super) async fn unless_stalled<T>(replica: &Replica, outcome: impl Future<Output = T>) -> Option<T> {
    let mut outcome = std::pin::pin!(outcome);
    tokio::select! {
        biased;
        recorded = &mut outcome => Some(recorded),
        flushed = replica.flush() => if flushed.is_ok() { Some(outcome.await) } else { None },
    }
}
