//! What time does to the store: leases run out, keys pass their retention, charges their window, and answers
//! their use or their quota. Every replica does this work, and whoever comes first to a row has it.

use std::time::Duration;

use tokio::time::Instant;

use super::{
    ApprovalId, Call, CallId, EntryId, Ledger, Result,
    answers::{self, Stored},
    backend::{Row, params},
    budgets, calls,
    change::{Change, steps},
    error::Fault,
    history,
    holders::Seen,
    outcome,
    transaction::Transaction,
};

pub const UPKEEP_INTERVAL: Duration = Duration::from_secs(2);

/// Rows of each kind that one turn deletes, so that it never holds up calls for long.
const PAGE: usize = 2_000;
/// Turns in one upkeep. Together they delete faster than calls can arrive.
const TURNS: usize = 32;
/// Repeats that waited for a call have read its result by then.
const ANSWER_GRACE: Duration = Duration::from_secs(5);

/// Something that may go.
enum Expired {
    Call(Seen, Option<Stored>),
    /// That of a keyless call past its window, which nothing can ask for.
    UnwantedAnswer(Seen, Option<Stored>),
    AnswerOverQuota(Stored),
    Approval(ApprovalId),
    History(EntryId),
}

steps! {
    run delete_call(call: CallId) = "DELETE FROM calls WHERE id = :call";
    run forget_answer(call: CallId) = "UPDATE calls SET answer = 0 WHERE id = :call";
    require delete_approval(id: ApprovalId) =
        "DELETE FROM approvals
        WHERE id = (SELECT id FROM approvals WHERE id = :id AND expires <= :now FOR UPDATE SKIP LOCKED)";
}

impl Ledger {
    /// Returns the calls that it found abandoned. No other upkeep, on any replica, returns them again.
    pub async fn upkeep(&self) -> Result<Vec<Call>> {
        let (retention, quota) = (self.retention, self.limits.stored_result_bytes);
        self.exhausted.retain(|_, until| *until > Instant::now());
        // An idle gateway only reads.
        for _ in 0..TURNS {
            let find = move |tx: &mut Transaction<'_>| {
                Ok((Expired::find(tx, retention, quota)?, budgets::expired(tx, PAGE)?))
            };
            let (expired, charges) = self.worker.read(find).await?;
            let deleted = self.worker.change_each(expired, |change, it| it.delete(change)).await?;
            let pruned = budgets::prune(&self.worker, charges).await?;
            if !deleted.contains(&true) && !pruned.contains(&true) {
                break;
            }
        }
        let abandoned = self.worker.read(|tx| calls::abandoned(tx, PAGE)).await?;
        let sweep = |change: &mut Change<'_>, call: &Call| {
            outcome::give_up(change, call.id, &call.origin, change.clock.now, None)
        };
        let swept = self.worker.change_each(abandoned.clone(), sweep).await?;
        Ok(abandoned.into_iter().zip(swept).filter_map(|(call, is_swept)| is_swept.then_some(call)).collect())
    }
}

macro_rules! select_with_answer {
    ($rest:literal) => {
        concat!(
            "SELECT id, state, held_until, slot, answer, (SELECT CAST(length(body) AS BIGINT) FROM answers
                WHERE answers.id = answer AND call_id = calls.id) FROM calls ",
            $rest
        )
    };
}

impl Expired {
    /// The oldest of each kind.
    fn find(tx: &mut Transaction<'_>, retention: Duration, quota: usize) -> Result<Vec<Self>, Fault> {
        let (old, mut going) = (tx.now.before(retention), foldhash::HashSet::default());
        let mut read = |row: &mut Row| {
            let seen = Seen::read(row)?;
            let answer = row.take::<Option<i64>>()?.zip(row.take()?).map(|(id, bytes)| Stored { id, bytes });
            Ok((seen, answer.filter(|answer| going.insert(*answer))))
        };
        // A call that still holds its slot stays, however old, and so does one that may get it back.
        let sql = select_with_answer!(
            "WHERE id < ?1 AND (held_until <= ?2 OR slot IS NULL) AND state <> 'running' AND state <> 'unknown'
                AND NOT EXISTS (SELECT 1 FROM calls AS later
                    WHERE (later.state = 'running' OR later.state = 'unknown') AND later.predecessor = calls.id)
            ORDER BY id LIMIT ?3"
        );
        let calls = tx.all(sql, params![old.first_id(), tx.now, PAGE], &mut read)?;
        let sql = select_with_answer!(
            "WHERE keyed = 0 AND collected = 1 AND answer > 0 AND held_until <= ?1 AND coalesce(ended, 0) <= ?1
            LIMIT ?2"
        );
        let unwanted = tx.all(sql, params![tx.now.before(ANSWER_GRACE), PAGE], &mut read)?;
        let evicted = answers::over_quota(tx, &going, quota.try_into().unwrap_or(i64::MAX), PAGE)?;
        let sql = "SELECT id FROM approvals WHERE id < ?1 AND expires <= ?2 ORDER BY id LIMIT ?3";
        let approvals = tx.all(sql, params![old.first_id(), tx.now, PAGE], Row::take)?;
        Ok((calls.into_iter().map(|(call, answer)| Self::Call(call, answer)))
            .chain(unwanted.into_iter().map(|(call, answer)| Self::UnwantedAnswer(call, answer)))
            .chain(evicted.into_iter().map(Self::AnswerOverQuota))
            .chain(approvals.into_iter().map(Self::Approval))
            .chain(history::expired(tx, old, PAGE)?.into_iter().map(Self::History))
            .collect())
    }

    fn delete(&self, change: &mut Change<'_>) -> Result<(), Fault> {
        let answer = match *self {
            Self::Call(seen, answer) => {
                seen.keep(change)?;
                delete_call(change, seen.call)?;
                answer
            }
            Self::UnwantedAnswer(seen, answer) => {
                seen.keep(change)?;
                forget_answer(change, seen.call)?;
                answer
            }
            Self::AnswerOverQuota(answer) => Some(answer),
            Self::Approval(id) => return delete_approval(change, id),
            Self::History(id) => return history::delete_entry(change, id),
        };
        answer.map_or(Ok(()), |answer| answer.delete(change))
    }
}
