//! A batch of changes as one statement: the call of a function that holds every step.
//!
//! The function keeps its plans on the server, so they survive a pooler, which prepared statements do not.
//! Its name is made from its text, so that two builds can run side by side.

use std::sync::LazyLock;

use foldhash::HashMap;
use tokio_postgres::types::{ToSql, Type};

use super::{DURABLE, storable};
use crate::{
    model::Digest,
    store::{
        backend::{Kind, Param},
        change::Step,
        error::Fault,
    },
};

const END_OF_CHANGE: i32 = 0;
const LOCK: i32 = 1;
const REPLAN: i32 = 2;
const FIRST_STEP: i32 = 3;

/// The server has room for some thousands of locks in all.
const MAX_LOCKS: usize = 256;
const MAX_STEPS: usize = 4096;
const MAX_BYTES: usize = 8 << 20;

pub static FUNCTION: LazyLock<Function> = LazyLock::new(Function::new);

pub struct Function {
    pub name: String,
    pub definition: String,
    /// Takes the format that is expected and a [`Batch`]. Gives the format, and which changes were applied.
    pub call: String,
    numbers: HashMap<&'static str, i32>,
}

/// Each parameter has a place in all three arrays, and a value in that of its kind.
#[derive(Default)]
pub struct Batch {
    steps: Vec<i32>,
    integers: Vec<Option<i64>>,
    texts: Vec<Option<String>>,
    blobs: Vec<Option<Vec<u8>>>,
    is_open: bool,
    locks: usize,
    bytes: usize,
}

impl Batch {
    pub fn open_change(&mut self) {
        self.end_change();
        self.is_open = true;
    }

    pub fn end_change(&mut self) {
        if std::mem::take(&mut self.is_open) {
            self.steps.push(END_OF_CHANGE);
        }
    }

    /// Tables may have grown since the server planned the steps.
    pub fn replan(&mut self) {
        if self.steps.is_empty() {
            self.steps.push(REPLAN);
        }
    }

    pub fn lock(&mut self, key: i64) {
        self.locks += 1;
        self.push(LOCK, &[key.into()]);
    }

    pub fn step(&mut self, step: &Step, params: &[Param<'_>]) -> Result<(), Fault> {
        self.push(*FUNCTION.numbers.get(step.name).ok_or_else(|| step.unlisted())?, params);
        Ok(())
    }

    pub fn is_full(&self) -> bool {
        self.locks >= MAX_LOCKS || self.steps.len() >= MAX_STEPS || self.bytes >= MAX_BYTES
    }

    pub fn params<'a>(&'a self, format: &'a i64) -> [(&'a (dyn ToSql + Sync), Type); 5] {
        [
            (format, Type::INT8),
            (&self.steps, Type::INT4_ARRAY),
            (&self.integers, Type::INT8_ARRAY),
            (&self.texts, Type::TEXT_ARRAY),
            (&self.blobs, Type::BYTEA_ARRAY),
        ]
    }

    fn push(&mut self, step: i32, params: &[Param<'_>]) {
        self.steps.push(step);
        for param in params {
            let (integer, text, blob) = match *param {
                Param::Integer(integer) => (integer, None, None),
                Param::Text(text) => (None, text, None),
                Param::Blob(blob) => (None, None, blob),
            };
            self.bytes += blob.map_or(0, <[u8]>::len);
            self.integers.push(integer);
            self.texts.push(text.map(storable));
            self.blobs.push(blob.map(<[u8]>::to_vec));
        }
    }
}

impl Function {
    fn new() -> Self {
        let numbered = || (FIRST_STEP..).zip(Step::all());
        let branches = String::from_iter(numbered().map(|(number, step)| branch(number, step)));
        // A plan that was made while a table was empty must still suit it when it is large.
        let body = format!(
            "(_steps integer[], _integers bigint[], _texts text[], _blobs bytea[]) RETURNS boolean[]
            LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET jit = off
            SET lock_timeout = '2s' AS $$
            DECLARE _step integer; _at integer := 0; _goes_on boolean := true; _applied boolean[] := '{{}}';
            BEGIN
                IF current_setting('transaction_isolation') <> 'read committed' THEN
                    RAISE 'each step must see the newest commits; run ALTER ROLE % SET \
                        default_transaction_isolation = ''read committed''', current_user;
                END IF;
                PERFORM {DURABLE};
                FOREACH _step IN ARRAY _steps LOOP
                    CASE _step
                    WHEN {END_OF_CHANGE} THEN _applied := array_append(_applied, _goes_on); _goes_on := true;
                    WHEN {LOCK} THEN _at := _at + 1;
                        IF _goes_on THEN _goes_on := pg_try_advisory_xact_lock(_integers[_at]); END IF;
                    WHEN {REPLAN} THEN EXECUTE 'DISCARD PLANS';
                    {branches}
                    END CASE;
                END LOOP;
                RETURN _applied;
            END $$"
        );
        let name = format!("pinwall_apply_{}", hex::encode(&Digest::of(body.as_bytes()).as_bytes()[..6]));
        Self {
            definition: format!("CREATE OR REPLACE FUNCTION {name}{body}"),
            call: format!(
                "SELECT version, CASE WHEN version = $1 THEN {name}($2, $3, $4, $5) END FROM pinwall_format"
            ),
            name,
            numbers: numbered().map(|(number, step)| (step.name, number)).collect(),
        }
    }
}

fn branch(number: i32, step: &Step) -> String {
    let sql = step.render(|place, kind| match kind {
        Kind::Integer => format!("_integers[_at + {place}]"),
        Kind::Text => format!("_texts[_at + {place}]"),
        Kind::Blob => format!("_blobs[_at + {place}]"),
    });
    let sql = sql.strip_prefix("SELECT").map_or(sql.clone(), |rest| format!("PERFORM{rest}"));
    let check = if step.is_required { " _goes_on := FOUND;" } else { "" };
    let (name, count) = (step.name, step.params.len());
    format!("WHEN {number} THEN -- {name}\nIF _goes_on THEN {sql};{check} END IF; _at := _at + {count};\n")
}
