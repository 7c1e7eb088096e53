//! One suite for both databases. `cargo test postgres -- --ignored` runs it against PostgreSQL:
//! the server in `PINWALL_TEST_POSTGRES`, or else one that it starts.

/// Makes each of these functions of a `&Database` a test on SQLite and a test on PostgreSQL.
macro_rules! on_both {
    ($($name:ident),+ $(,)?) => {
        mod sqlite {$(
            #[tokio::test]
            async fn $name() {
                super::$name(&super::Database::sqlite()).await;
            }
        )+}

        mod postgres {$(
            #[tokio::test]
            #[ignore = "needs PostgreSQL"]
            async fn $name() {
                super::$name(&super::Database::postgres()).await;
            }
        )+}
    };
}

mod approvals;
mod budgets;
mod database;
mod faults;
mod keyless;
mod keys;
mod model;
mod opening;
mod outdated;
mod races;
#[path = "../../../tests/chaos/postgres.rs"]
mod server;
mod tables;
mod unknown;

use std::time::Duration;

use database::{Database, Mishap, Replica};
use parking_lot::Mutex;

use super::{permit::LEASE, *};
use crate::{
    config::{self, Access},
    json,
    model::{Amount, Clearance, Digest, ItemId, Principal, RepeatOwner},
    record::{Encoded, Event, Record},
};

const MINUTE: Duration = Duration::from_secs(60);
const DAY: Duration = Duration::from_hours(24);

/// A request, with everything that an [`Intent`] borrows.
#[derive(Clone)]
struct Ask {
    principal: Principal,
    item: ItemId,
    version: semver::Version,
    arguments: String,
    key: Option<String>,
    round: Option<String>,
    first_round: Option<CallId>,
    owner: Option<RepeatOwner>,
    confirmed: Option<Confirmed>,
    is_irreversible: bool,
    access: Access,
    charges: Vec<Charge>,
    wait: Duration,
}

/// An answer, in a form that can be compared.
#[derive(Debug, Clone, PartialEq, Eq)]
enum Heard {
    Fresh,
    Replay(String),
    Ran,
    Possible(Confirmed),
    Unknown(CallId),
    Running(CallId),
    Conflict,
    TooMany,
    Pending(ApprovalId),
    Denied(ApprovalId),
    Over(Amount),
}

impl Ask {
    fn keyless() -> Self {
        Self {
            principal: Principal::of_caller("alice", Some("retail")),
            item: "bank/transfer".parse().unwrap(),
            version: semver::Version::new(1, 0, 0),
            arguments: r#"{"amount":5}"#.into(),
            key: None,
            round: None,
            first_round: None,
            owner: None,
            confirmed: None,
            is_irreversible: false,
            charges: Vec::new(),
            wait: Duration::ZERO,
            access: Access {
                scanners: Vec::new(),
                owner: "treasury".into(),
                scopes: [].into(),
                tenants: None,
                classification: Clearance::Internal,
                rate: None,
                budgets: Default::default(),
                approval: config::Approval::Never,
                approvers: [].into(),
                approval_ttl: 60 * MINUTE,
                approval_wait: Duration::ZERO,
                on_drift: config::OnDrift::Withhold,
                record_arguments: false,
                require_key: false,
                repeat_window: 10 * MINUTE,
                unknown_window: 10 * MINUTE,
                repeats: config::Repeats::All,
                labels: crate::flow::Labels::default(),
                results: config::ResultPolicy::default(),
            },
        }
    }

    fn keyed(key: &str) -> Self {
        Self { key: Some(key.into()), ..Self::keyless() }
    }

    fn with(&self, change: impl FnOnce(&mut Self)) -> Self {
        let mut ask = self.clone();
        change(&mut ask);
        ask
    }

    fn by(&self, caller: &str) -> Self {
        self.with(|ask| ask.principal = Principal::of_caller(caller, None))
    }

    fn of(&self, amount: usize) -> Self {
        self.with(|ask| ask.arguments = format!(r#"{{"amount":{amount}}}"#))
    }

    fn confirming(&self, call: CallId, ran: bool) -> Self {
        self.with(|ask| ask.confirmed = Some(Confirmed { call, ran }))
    }

    /// Takes `amount` from the budget of this name.
    fn costing(&self, amount: &str, (name, limit, window): (&str, &str, Duration)) -> Self {
        let (id, [amount, limit]) = (Digest::of(name.as_bytes()), [amount, limit].map(number));
        let charge =
            Charge { id, budget: id, spender: None, tenant: None, amount, limit: Some(limit), window };
        self.with(|ask| ask.charges.push(charge))
    }

    fn held(&self) -> Self {
        self.with(|ask| ask.access.approval = config::Approval::Always)
    }

    fn patient(&self) -> Self {
        self.with(|ask| (ask.wait, ask.access.approval_wait) = (MINUTE / 2, MINUTE / 2))
    }

    fn intent(&self) -> Intent<'_> {
        Intent {
            principal: &self.principal,
            owner: self.owner.unwrap_or(RepeatOwner::of(&self.principal)),
            confirmed: self.confirmed,
            is_ledgered: true,
            is_irreversible: self.is_irreversible,
            item: &self.item,
            version: &self.version,
            pin: Digest::of(self.version.to_string().as_bytes()),
            arguments: Digest::of(self.arguments.as_bytes()),
            action: Digest::of(self.arguments.as_bytes()),
            sent: None,
            key: self.key.as_deref(),
            key_argument: None,
            round: self.round.as_deref(),
            first_round: self.first_round,
            access: &self.access,
            charges: &self.charges,
        }
    }
}

impl Replica {
    async fn admit(&self, ask: &Ask) -> Result<ReserveResult> {
        let arguments = &text(&ask.arguments);
        let on_open = &|approval| self.opened.lock().push(approval);
        let need = (ask.access.approval == config::Approval::Always).then_some(ApprovalNeed {
            arguments,
            on_open,
            flow: None,
            cause: None,
        });
        self.ledger().reserve(&ask.intent(), ask.wait, need, record("send")).await
    }

    async fn permit(&self, ask: &Ask) -> Permit {
        match self.admit(ask).await.unwrap() {
            ReserveResult::Permit(permit) => permit,
            refusal => panic!("no permit: {:?}", self.heard(refusal).await),
        }
    }

    async fn run(&self, ask: &Ask, answer: &str) -> Receipt {
        finish(self.permit(ask).await, answer).await
    }

    async fn lose(&self, ask: &Ask) -> (CallId, Late) {
        let permit = self.permit(ask).await;
        (permit.call(), permit.spend().unknown(record("unknown")).await)
    }

    /// Asks for a permit, and hands it back if there is one.
    async fn hears(&self, ask: &Ask) -> Heard {
        match self.admit(ask).await.unwrap() {
            ReserveResult::Permit(permit) => {
                permit.release(record("released")).await;
                Heard::Fresh
            }
            refusal => self.heard(refusal).await,
        }
    }

    async fn recalls(&self, ask: &Ask) -> Heard {
        match self.ledger().recall(&ask.intent(), ask.wait).await.unwrap() {
            Some(repeat) => self.heard(ReserveResult::Repeat(repeat)).await,
            None => Heard::Fresh,
        }
    }

    /// Asserts that `recall` and `reserve` both give this answer.
    async fn answers(&self, ask: &Ask, expected: Heard) {
        assert_eq!((self.recalls(ask).await, self.hears(ask).await), (expected.clone(), expected));
    }

    async fn audit_records(&self) -> Vec<serde_json::Value> {
        let records = self.pending_audit(usize::MAX).await.unwrap();
        records.iter().map(|record| serde_json::from_slice(&record.json).unwrap()).collect()
    }

    /// The `outcome` of each record in the outbox.
    async fn outcomes(&self) -> Vec<String> {
        self.audit_records()
            .await
            .iter()
            .map(|record| record["outcome"].as_str().unwrap().to_owned())
            .collect()
    }

    async fn heard(&self, result: ReserveResult) -> Heard {
        match result {
            ReserveResult::Permit(_) => Heard::Fresh,
            ReserveResult::Repeat(Repeat::Replay { call, .. }) => {
                let answer = self.ledger().answer(call).await.unwrap();
                answer.map_or(Heard::Ran, |answer| replay(str::from_utf8(&answer).unwrap()))
            }
            ReserveResult::Repeat(Repeat::Possible(earlier)) => Heard::Possible(earlier),
            ReserveResult::Repeat(Repeat::Unknown { call, .. }) => Heard::Unknown(call),
            ReserveResult::Repeat(Repeat::Running(call)) => Heard::Running(call),
            ReserveResult::Repeat(Repeat::KeyConflict) => Heard::Conflict,
            ReserveResult::Repeat(Repeat::TooManyWaiters | Repeat::TooManyCalls)
            | ReserveResult::TooManyApprovals => Heard::TooMany,
            ReserveResult::ApprovalRequired(approval) => Heard::Pending(approval),
            ReserveResult::OverBudget(shortfall) => Heard::Over(shortfall.left),
            ReserveResult::Superseded => Heard::Conflict,
            ReserveResult::ApprovalDenied(approval) => Heard::Denied(approval),
        }
    }
}

fn possible(call: CallId, ran: bool) -> Heard {
    Heard::Possible(Confirmed { call, ran })
}

fn number(digits: &str) -> Amount {
    Amount::parse(digits).unwrap()
}

fn replay(answer: &str) -> Heard {
    Heard::Replay(answer.into())
}

async fn finish(permit: Permit, answer: &str) -> Receipt {
    permit.spend().settle(answer.to_owned().into(), record("ok")).await.unwrap()
}

fn text(json: &str) -> json::Text {
    json::Text::parse(json.to_owned().into(), 8).unwrap()
}

fn record(outcome: &str) -> Encoded {
    Encoded::new(&Record { outcome: Some(outcome), ..Record::new(Event::Call) })
}

fn by(name: &str) -> Decider {
    Decider::new(name.into(), None)
}

async fn eventually(mut condition: impl AsyncFnMut() -> bool) {
    for _ in 0..3_000 {
        if condition().await {
            return;
        }
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    panic!("it never happened");
}

impl From<String> for Answer {
    fn from(text: String) -> Self {
        Self { body: text.into(), has_failed: false }
    }
}

impl From<&str> for Answer {
    fn from(text: &str) -> Self {
        text.to_owned().into()
    }
}
