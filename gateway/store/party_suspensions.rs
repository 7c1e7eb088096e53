//! People and callers whom an operator has cut off without a commit.

use jiff::Timestamp;
use serde::Serialize;

use super::{
    Act, ApprovalId, Decider, EntryId, Origin, Result, Store, Switched, Target,
    backend::{Row, params},
    broker_grants,
    error::Fault,
    history,
    id::Moment,
    people,
    suspensions::switch,
    transaction::Transaction,
};
use crate::{
    model::{NameBearer, Party, SuspendedParty, text},
    record::{Record, Who},
};

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct PartySuspension {
    #[serde(flatten)]
    pub who: SuspendedParty,
    pub by: String,
    pub reason: Option<String>,
    pub since: Timestamp,
}

pub struct Suspending {
    pub switched: Switched,
    /// How many of their approvals were pending, or granted and unspent.
    pub withdrawn: usize,
}

impl Store {
    /// One read of a small table, cheap enough to poll.
    pub async fn party_suspensions(&self) -> Result<Vec<PartySuspension>> {
        self.worker.read(all).await
    }

    /// `seen` is as for [`Self::suspend`].
    pub async fn suspend_party(
        &self,
        party: Party,
        decider: Decider,
        seen: Option<EntryId>,
    ) -> Result<Suspending> {
        let sql = "INSERT INTO party_suspensions VALUES (?1, ?2, '[]', ?3, ?4, ?5) ON CONFLICT DO NOTHING RETURNING name";
        let suspend = move |tx: &mut Transaction<'_>| {
            let record = about(&party, decider.record("suspended"));
            let switched =
                switch(tx, &Target::from(&party), Act::Suspended, Some(record), &decider, seen, |tx| {
                    let row = params![party.kind(), party.name(), &decider.name, &decider.reason, tx.now];
                    Ok(tx.first(sql, row, |_| Ok(()))?.is_some())
                })?;
            let bearers = people::name_bearers(tx)?;
            Ok(Suspending { switched, withdrawn: hold(tx, &party, &bearers, &decider)? })
        };
        let suspending = self.worker.write(suspend).await?;
        // A call that was saved meanwhile did not see the suspension, and was not seen by it.
        self.hold_suspended(self.name_bearers().await?).await?;
        Ok(suspending)
    }

    /// Those who bear a suspended name are held by their subject from now on.
    pub async fn hold_suspended(&self, bearers: Vec<NameBearer>) -> Result<()> {
        let mut lacking = self.party_suspensions().await?;
        lacking.retain(|it| bearers.iter().any(|bearer| it.who.has_yet_to_hold(bearer)));
        if lacking.is_empty() {
            return Ok(());
        }
        let hold_all = move |tx: &mut Transaction<'_>| {
            for PartySuspension { who, by, reason, .. } in &lacking {
                hold(tx, &who.party, &bearers, &Decider::new(by.clone(), reason.clone()))?;
            }
            Ok(())
        };
        self.worker.write(hold_all).await
    }

    /// Lifts what was suspended under this name, in any letter case for a person.
    pub async fn resume_party(
        &self,
        party: Party,
        decider: Decider,
        seen: Option<EntryId>,
    ) -> Result<Switched> {
        let sql = "DELETE FROM party_suspensions WHERE kind = ?1 AND name = ?2";
        let resume = move |tx: &mut Transaction<'_>| {
            switch(tx, &Target::from(&party), Act::Resumed, None, &decider, seen, |tx| {
                let lifted = Vec::from_iter(all(tx)?.into_iter().filter(|it| it.is_of(&party)));
                for PartySuspension { who, .. } in &lifted {
                    tx.execute(sql, params![party.kind(), who.party.name()])?;
                    // It is spelled as in the record of its suspension, so that readers can pair the two.
                    tx.audit_decision(about(&who.party, decider.record("resumed")))?;
                    // A call that was under way may have opened one, or handed a grant back.
                    withdraw_approvals(tx, who, &decider)?;
                }
                Ok(!lifted.is_empty())
            })
        };
        self.worker.write(resume).await
    }
}

impl PartySuspension {
    pub fn is_of(&self, party: &Party) -> bool {
        match (&self.who.party, party) {
            (Party::Person(own), Party::Person(name)) => text::is_same_name(own, name),
            (own, _) => own == party,
        }
    }
}

fn all(tx: &mut Transaction<'_>) -> Result<Vec<PartySuspension>, Fault> {
    let sql = "SELECT kind, name, subjects, suspended_by, reason, since FROM party_suspensions ORDER BY since, name";
    tx.all(sql, &[], |row| {
        let party = if row.take::<String>()? == "caller" { Party::Caller } else { Party::Person };
        let party = party(row.take()?);
        let who = SuspendedParty { party, subjects: read_subjects(row)? };
        Ok(PartySuspension {
            who,
            by: row.take()?,
            reason: row.take()?,
            since: row.take::<Moment>()?.timestamp(),
        })
    })
}

fn read_subjects(row: &mut Row) -> Result<Vec<(String, String)>, Fault> {
    serde_json::from_str(&row.take::<String>()?).map_err(|error| Fault::Corrupt(error.to_string()))
}

/// Adds those who bear its name to a suspension, and ends the grants of all whom it holds. Returns how many
/// approvals that withdrew.
fn hold(
    tx: &mut Transaction<'_>,
    party: &Party,
    bearers: &[NameBearer],
    decider: &Decider,
) -> Result<usize, Fault> {
    // Locks the row, so that no other replica's additions are lost.
    let sql =
        "UPDATE party_suspensions SET subjects = subjects WHERE kind = ?1 AND name = ?2 RETURNING subjects";
    let Some(subjects) = tx.first(sql, params![party.kind(), party.name()], read_subjects)? else {
        return Ok(0);
    };
    let mut who = SuspendedParty { party: party.clone(), subjects };
    for bearer in bearers {
        if who.has_yet_to_hold(bearer) {
            who.subjects.push((bearer.issuer.clone(), bearer.subject.clone()));
        }
    }
    let subjects = serde_json::to_string(&who.subjects).unwrap_or_default();
    let sql = "UPDATE party_suspensions SET subjects = ?3 WHERE kind = ?1 AND name = ?2";
    tx.execute(sql, params![party.kind(), party.name(), &subjects])?;
    // Otherwise the tokens on a lost laptop would work again once its owner is resumed.
    let holders = who.subjects.iter().map(|(_, subject)| Party::Person(subject.clone()));
    for holder in holders.chain([party.clone()]) {
        broker_grants::revoke_all(tx, Some(&holder), decider)?;
    }
    withdraw_approvals(tx, &who, decider)
}

/// They expire now. A denial would go on refusing the same call after the suspension.
fn withdraw_approvals(
    tx: &mut Transaction<'_>,
    who: &SuspendedParty,
    decider: &Decider,
) -> Result<usize, Fault> {
    let sql =
        "SELECT id, caller, subject, tenant, item, version, pin, args_hash, action, person, group_names,
            names, issuer
        FROM approvals WHERE (state = 'pending' OR state = 'granted') AND expires > ?1 ORDER BY id";
    let read = |row: &mut Row| Ok((row.take::<ApprovalId>()?, Origin::read(row)?));
    let open = tx.all(sql, params![tx.now], read)?;
    let sql = "UPDATE approvals SET state = 'withdrawn', expires = ?2, decided_by = ?3, reason = ?4,
        decided_by_name = ?5
        WHERE id = ?1 AND (state = 'pending' OR state = 'granted') AND expires > ?2 RETURNING id";
    let reason = format!("{} was suspended", who.party);
    let (decider, mut withdrawn) = (Decider { reason: Some(reason), ..decider.clone() }, 0);
    for (id, origin) in open.iter().filter(|(_, it)| who.covers(&it.caller, it.subject.as_deref(), &it.names))
    {
        if tx
            .first(sql, params![*id, tx.now, &decider.name, &decider.reason, &decider.shown_as], |_| Ok(()))?
            .is_some()
        {
            history::add(tx, *id, Act::Withdrawn, &decider)?;
            let record = origin.describe(decider.record("withdrawn"));
            tx.audit_decision(Record { approval_id: Some(&id.to_string()), ..record })?;
            withdrawn += 1;
        }
    }
    Ok(withdrawn)
}

fn about<'a>(party: &'a Party, record: Record<'a>) -> Record<'a> {
    let who = match party {
        Party::Person(name) => Who { person: Some(name), ..Who::default() },
        Party::Caller(name) => Who { caller: Some(name), ..Who::default() },
    };
    Record { who, ..record }
}
