//! A write that is sent whole, so that the database never holds a lock while it waits for a gateway.
//!
//! A change is a list of steps. It stops at a lock that is taken, and at a `require` step that finds or touches
//! no row. Nothing is rolled back, so a change states all that it relies on before it writes. Whoever was
//! stopped reads again and decides anew. Other changes in the batch go on.
//!
//! Steps are declared with [`steps`], so that PostgreSQL can be given them all ahead and plan each once. Such a
//! plan must suit any statistics: a step that finds its row by id writes `length(slot) > 0`, since `IS NOT NULL`
//! would offer the planner all of the index on slots.

use super::{
    answers, approvals, audit,
    backend::{Backend, Kind, Param},
    budgets, calls, delivery, entry,
    error::Fault,
    flow, history, holders,
    id::{Clock, Moment},
    links, outcome, permit, upkeep, usage,
};

const MODULES: &[&[Step]] = &[
    answers::STEPS,
    approvals::STEPS,
    audit::STEPS,
    budgets::STEPS,
    calls::STEPS,
    delivery::STEPS,
    entry::STEPS,
    flow::STEPS,
    history::STEPS,
    holders::STEPS,
    links::STEPS,
    outcome::STEPS,
    permit::STEPS,
    upkeep::STEPS,
    usage::STEPS,
];

pub(super) struct Change<'a> {
    pub clock: Clock,
    /// Marks the outbox records that this process will move to the audit log.
    pub process: i64,
    backend: &'a mut dyn Backend,
    last_id: &'a mut Moment,
}

/// One statement, the same for both databases. It names its parameters as `:name`, and the time as `:now`.
pub(super) struct Step {
    pub name: &'static str,
    pub is_required: bool,
    pub sql: &'static str,
    pub params: &'static [(&'static str, Kind)],
}

/// Declares a module's steps, each as a function that adds it to a change.
macro_rules! steps {
    (@step $effect:ident $name:ident($($param:ident: $kind:ty),*) $sql:literal) => {
        $crate::store::change::Step {
            name: concat!(module_path!(), "::", stringify!($name)),
            is_required: steps!(@is_required $effect),
            sql: $sql,
            params: &[
                ("now", $crate::store::backend::Kind::Integer),
                $((stringify!($param), <$kind as $crate::store::backend::Typed>::KIND)),*
            ],
        }
    };
    (@is_required require) => { true };
    (@is_required run) => { false };
    ($($(#[$doc:meta])* $vis:vis $effect:ident $name:ident($($param:ident: $kind:ty),* $(,)?) = $sql:literal;)+) => {
        pub(super) const STEPS: &[$crate::store::change::Step] =
            &[$(steps!(@step $effect $name($($param: $kind),*) $sql)),+];
        $(
            $(#[$doc])*
            #[allow(clippy::too_many_arguments, reason = "a row has many columns")]
            $vis fn $name(
                change: &mut $crate::store::change::Change<'_>,
                $($param: $kind),*
            ) -> ::std::result::Result<(), $crate::store::error::Fault> {
                let step = const { &steps!(@step $effect $name($($param: $kind),*) $sql) };
                change.step(step, $crate::store::backend::params![change.clock.now, $($param),*])
            }
        )+
    };
}

pub(super) use steps;

impl<'a> Change<'a> {
    pub fn open(
        backend: &'a mut dyn Backend,
        clock: Clock,
        process: i64,
        last_id: &'a mut Moment,
    ) -> Result<Self, Fault> {
        backend.open_change()?;
        Ok(Self { clock, process, backend, last_id })
    }

    /// For what has no row that could be locked. `hash` names it.
    pub fn lock(&mut self, hash: &[u8]) -> Result<(), Fault> {
        self.backend.lock(lock_key(hash))
    }

    pub fn step(&mut self, step: &Step, params: &[Param<'_>]) -> Result<(), Fault> {
        self.backend.step(step, params)
    }

    pub fn new_id(&mut self) -> i64 {
        self.clock.new_id(self.last_id)
    }
}

pub(super) fn lock_key(hash: &[u8]) -> i64 {
    hash.first_chunk().copied().map_or(0, i64::from_le_bytes)
}

impl Step {
    pub fn all() -> impl Iterator<Item = &'static Self> {
        MODULES.iter().copied().flatten()
    }

    /// Its statement, with each parameter as `placeholder` writes it from its number and kind.
    pub fn render(&self, placeholder: impl Fn(usize, Kind) -> String) -> String {
        let mut pieces = self.sql.split(':');
        let mut sql = pieces.next().unwrap_or_default().to_owned();
        for piece in pieces {
            let rest = piece.trim_start_matches(|c: char| c.is_ascii_lowercase() || c == '_');
            let name = piece.strip_suffix(rest).unwrap_or_default();
            let param = (1..).zip(self.params).find(|(_, (known, _))| *known == name);
            sql += &param.map_or(format!(":{name}"), |(number, (_, kind))| placeholder(number, *kind));
            sql += rest;
        }
        sql
    }

    pub fn unlisted(&self) -> Fault {
        Fault::Refused(format!("the step {} is not in the list of steps", self.name))
    }
}
