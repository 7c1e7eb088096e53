//! What has been spent of each budget.
//!
//! A total is the sum of its charges, and both change together. It still counts those that
//! have left the window until they are pruned, so a call that fits by the total is certain to fit.

use std::time::Duration;

use super::{
    CallId, Result, Store,
    backend::{Row, params},
    change::{Change, steps},
    error::Fault,
    id::Moment,
    transaction::Transaction,
    worker::Worker,
};
use crate::model::{Amount, Digest};

/// How many of a budget's oldest charges one refusal looks at.
const PAGE: usize = 256;
const MAX_SPENDERS: usize = 100_000;

/// What one call takes from one budget.
#[derive(Debug, Clone)]
pub struct Charge {
    /// Names the total. Charges of one call that share it are added once.
    pub id: Digest,
    /// Names the budget, whoever spends it.
    pub budget: Digest,
    /// For the console. `None` where several people share the total.
    pub spender: Option<String>,
    pub tenant: Option<String>,
    pub amount: Amount,
    /// `None` if an approver has the last word.
    pub limit: Option<Amount>,
    pub window: Duration,
}

/// Why a call does not fit.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Shortfall {
    /// Which of its charges.
    pub index: usize,
    pub left: Amount,
    /// `None` if it would not fit however long it waited.
    pub wait: Option<Duration>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Total {
    pub spender: Option<String>,
    pub tenant: Option<String>,
    pub spent: Amount,
}

pub(super) enum Standing {
    Within,
    Prune(Vec<Expired>),
    Over(Shortfall),
}

/// A charge that has left its window, or was given back.
pub(super) struct Expired {
    call: CallId,
    id: Digest,
    amount: Amount,
}

steps! {
    require have_spent_at_most(id: &Digest, whole: i64, fraction: u64) =
        "SELECT 1 WHERE :whole >= 0 AND NOT EXISTS
            (SELECT 1 FROM spending WHERE id = :id AND (whole, fraction) > (:whole, :fraction))";
    run add_to_total(
        id: &Digest, whole: u64, fraction: u64, budget: &Digest, spender: &Option<String>, tenant: &Option<String>,
    ) = "INSERT INTO spending AS total VALUES (:id, :whole, :fraction, :budget, :spender, :tenant)
        ON CONFLICT (id) DO UPDATE SET spender = :spender,
            whole = total.whole + :whole + (total.fraction + :fraction) / 1000000000000000000,
            fraction = (total.fraction + :fraction) % 1000000000000000000";
    run insert_charge(call: CallId, id: &Digest, expires: Moment, whole: u64, fraction: u64) =
        "INSERT INTO charges VALUES (:call, :id, :expires, :whole, :fraction)";
    /// For a call that did not run.
    pub(super) run give_back(call: CallId) = "UPDATE charges SET expires = 0 WHERE call_id = :call";
    require delete_charge(call: CallId, id: &Digest) =
        "DELETE FROM charges WHERE (call_id, spending) IN
            (SELECT call_id, spending FROM charges WHERE call_id = :call AND spending = :id FOR UPDATE SKIP LOCKED)";
    run take_from_total(id: &Digest, whole: u64, fraction: u64) =
        "UPDATE spending SET whole = whole - :whole - CASE WHEN fraction < :fraction THEN 1 ELSE 0 END,
            fraction = (fraction - :fraction + 1000000000000000000) % 1000000000000000000 WHERE id = :id";
    run delete_empty_total(id: &Digest) = "DELETE FROM spending WHERE id = :id AND whole = 0 AND fraction = 0";
}

impl Store {
    /// One total, which lags behind its window by one upkeep.
    pub async fn spent(&self, total: Digest) -> Result<Amount> {
        let sql = "SELECT whole, fraction FROM spending WHERE id = ?1";
        Ok(self.worker.read(move |tx| tx.first(sql, params![&total], amount)).await?.unwrap_or_default())
    }

    /// The totals of one budget, and of one tenant if one is named. They lag behind their window by one upkeep.
    pub async fn spending(&self, budget: Digest, tenant: Option<String>) -> Result<Vec<Total>> {
        let sql = "SELECT spender, tenant, whole, fraction FROM spending
            WHERE budget = ?1 AND (?2 IS NULL OR tenant = ?2) ORDER BY whole DESC LIMIT ?3";
        let read =
            |row: &mut Row| Ok(Total { spender: row.take()?, tenant: row.take()?, spent: amount(row)? });
        self.worker.read(move |tx| tx.all(sql, params![&budget, &tenant, MAX_SPENDERS], read)).await
    }
}

impl Charge {
    /// The most that may have been spent before it. Even with no limit, a total must fit its columns.
    fn room(&self) -> Option<Amount> {
        self.ceiling().checked_sub(self.amount)
    }

    fn ceiling(&self) -> Amount {
        self.limit.unwrap_or(Amount::MAX + Amount::MAX)
    }
}

/// Stops the change unless every charge fits, and keeps it so until the commit.
pub(super) fn keep_room(change: &mut Change<'_>, charges: &[Charge]) -> Result<(), Fault> {
    charges.iter().try_for_each(|charge| {
        let room = charge.room().map(Amount::parts);
        let (whole, fraction) = room.map_or((-1, 0), |(whole, fraction)| (whole.cast_signed(), fraction));
        change.lock(charge.id.as_bytes())?;
        have_spent_at_most(change, &charge.id, whole, fraction)
    })
}

/// Whether they fit is for [`keep_room`] to say.
pub(super) fn charge(change: &mut Change<'_>, call: CallId, charges: &[Charge]) -> Result<(), Fault> {
    for (index, Charge { id, budget, spender, tenant, amount, window, .. }) in charges.iter().enumerate() {
        if *amount == Amount::ZERO || charges[..index].iter().any(|earlier| earlier.id == *id) {
            continue;
        }
        let ((whole, fraction), expires) = (amount.parts(), change.clock.now + *window);
        add_to_total(change, id, whole, fraction, budget, spender, tenant)?;
        insert_charge(change, call, id, expires, whole, fraction)?;
    }
    Ok(())
}

/// Of several shortfalls, it gives the one that lasts longest.
pub(super) fn standing(tx: &mut Transaction<'_>, charges: &[Charge]) -> Result<Standing, Fault> {
    let mut shortfalls = Vec::new();
    for (index, charge) in charges.iter().enumerate() {
        let sql = "SELECT whole, fraction FROM spending WHERE id = ?1";
        let spent = tx.first(sql, params![&charge.id], amount)?.unwrap_or_default();
        if charge.room().is_some_and(|room| spent <= room) {
            continue;
        }
        // One statement, so that the total is that of these very charges.
        let sql = "SELECT call_id, spending, charges.whole, charges.fraction, expires, total.whole, total.fraction
            FROM charges JOIN spending AS total ON total.id = spending WHERE spending = ?1 ORDER BY expires LIMIT ?2";
        let read = |row: &mut Row| Ok((Expired::read(row)?, row.take::<Moment>()?, amount(row)?));
        let mut oldest = tx.all(sql, params![&charge.id, PAGE], read)?;
        let spent = oldest.first().map_or(Amount::ZERO, |(.., total)| *total);
        let expired = oldest.partition_point(|(_, expires, _)| *expires <= tx.now);
        if expired > 0 {
            return Ok(Standing::Prune(oldest.drain(..expired).map(|(charge, ..)| charge).collect()));
        }
        let wait = match charge.room() {
            Some(room) if spent <= room => continue,
            Some(room) => {
                let mut rest = spent;
                let enough = oldest.iter().find(|(charge, ..)| {
                    rest = rest.saturating_sub(charge.amount);
                    rest <= room
                });
                Some(enough.map_or(charge.window, |(_, expires, _)| tx.now.until(*expires)))
            }
            None => None,
        };
        shortfalls.push(Shortfall { index, left: charge.ceiling().saturating_sub(spent), wait });
    }
    let longest = shortfalls.into_iter().max_by_key(|shortfall| shortfall.wait.unwrap_or(Duration::MAX));
    Ok(longest.map_or(Standing::Within, Standing::Over))
}

pub(super) fn expired(tx: &mut Transaction<'_>, limit: usize) -> Result<Vec<Expired>, Fault> {
    let sql = "SELECT call_id, spending, whole, fraction FROM charges WHERE expires <= ?1 ORDER BY expires LIMIT ?2";
    tx.all(sql, params![tx.now, limit], Expired::read)
}

/// Says which it pruned. Another replica may be at the same work.
pub(super) async fn prune(worker: &Worker, expired: Vec<Expired>) -> Result<Vec<bool>> {
    let prune = |change: &mut Change<'_>, Expired { call, id, amount }: &Expired| {
        let (whole, fraction) = amount.parts();
        change.lock(id.as_bytes())?;
        delete_charge(change, *call, id)?;
        take_from_total(change, id, whole, fraction)?;
        delete_empty_total(change, id)
    };
    worker.change_each(expired, prune).await
}

impl Expired {
    fn read(row: &mut Row) -> Result<Self, Fault> {
        Ok(Self { call: row.take()?, id: row.take()?, amount: amount(row)? })
    }
}

fn amount(row: &mut Row) -> Result<Amount, Fault> {
    Ok(Amount::from_parts(row.take()?, row.take()?))
}
