//! The sign-in broker's grants. A code or a refresh token names a grant and a generation, which is spent once.

use std::time::Duration;

use jiff::Timestamp;

use super::{
    Decider, Result, Store,
    backend::{Param, Row, params},
    error::Fault,
    id::Moment,
    transaction::Transaction,
};
use crate::{
    config::MAX_TOKEN_TTL,
    model::{Digest, Party, Principal, text},
    record::{Event, Record, Who},
};

/// A revocation, and a grant that has expired, are kept until no token can rest on them.
pub const REVOCATION_MEMORY: Duration = MAX_TOKEN_TTL.saturating_add(Duration::from_mins(10));
/// A further one revokes the person's grant that would expire first.
const MAX_GRANTS_EACH: usize = 200;
/// How long a replica that crashes during a refresh holds up the grant.
const LEASE: Duration = Duration::from_secs(6);
/// How often a lease is renewed while the provider is waited for.
pub const LEASE_RENEWAL: Duration = Duration::from_secs(1);
/// A revocation may be committed this long after the moment that it bears.
const COMMIT_LAG: Duration = Duration::from_mins(1);

/// A grant as of a sign-in or a refresh.
pub struct BrokerGrant {
    pub id: Digest,
    pub holder: Principal,
    pub sealed: Option<String>,
    pub lifetime: Duration,
}

/// One request's right to spend a generation, until the grant is advanced or released, or renewals stop.
#[derive(Clone, Copy)]
pub struct GrantLease {
    id: Digest,
    generation: u64,
    number: u64,
}

/// What became of an attempt to lease a generation.
pub enum LeaseOutcome {
    Leased(GrantLease, String),
    /// Another request is spending it.
    Busy,
    /// With the grant's generation now.
    Spent(u64, String),
    /// The grant has expired or is revoked.
    Gone,
}

impl Store {
    /// False if a grant has had this id.
    pub async fn add_broker_grant(&self, grant: BrokerGrant) -> Result<bool> {
        let expire = "DELETE FROM broker_grants WHERE id IN
            (SELECT id FROM broker_grants WHERE expires < ?1 LIMIT 10)";
        let add = "INSERT INTO broker_grants VALUES (?1, 0, ?2, ?3, ?4, ?5, ?6, ?7, 0, ?8, NULL, 0)
            ON CONFLICT DO NOTHING RETURNING id";
        let trim = "UPDATE broker_grants SET revoked = ?1, sealed = NULL WHERE revoked IS NULL AND id IN
            (SELECT id FROM broker_grants WHERE subject = ?2 AND id <> ?3 AND revoked IS NULL AND expires > ?1
                ORDER BY expires DESC LIMIT ?4 OFFSET ?4)
            RETURNING id, caller, issuer, tenant, subject, person";
        let write = move |tx: &mut Transaction<'_>| {
            let BrokerGrant { id, holder, sealed, lifetime } = &grant;
            let Principal { caller, issuer, tenant, subject, .. } = holder;
            tx.execute(expire, params![tx.now.before(REVOCATION_MEMORY)])?;
            let (person, expires) = (person(holder), tx.now + *lifetime);
            let row = params![id, caller, issuer, tenant, subject, &person, sealed, expires];
            if tx.first(add, row, |_| Ok(()))?.is_none() {
                return Ok(false);
            }
            let why = "the person has too many grants";
            revoke(tx, trim, params![tx.now, subject, id, MAX_GRANTS_EACH - 1], None, Some(why)).map(|_| true)
        };
        self.worker.write(write).await
    }

    /// False if an assertion with this id has been shown before.
    pub async fn spend_assertion(&self, id: Digest, time_left: Duration) -> Result<bool> {
        let expire = "DELETE FROM spent_assertions WHERE id IN
            (SELECT id FROM spent_assertions WHERE expires < ?1 LIMIT 10)";
        let add = "INSERT INTO spent_assertions VALUES (?1, ?2) ON CONFLICT DO NOTHING RETURNING id";
        let spend = move |tx: &mut Transaction<'_>| {
            // The margin is for a replica whose clock is behind.
            tx.execute(expire, params![tx.now.before(REVOCATION_MEMORY)])?;
            Ok(tx.first(add, params![&id, tx.now + time_left], |_| Ok(()))?.is_some())
        };
        self.worker.write(spend).await
    }

    pub async fn lease_broker_grant(&self, id: Digest, generation: u64) -> Result<LeaseOutcome> {
        let lease = "UPDATE broker_grants SET leased_until = ?4, leases = leases + 1
            WHERE id = ?1 AND generation = ?2 AND revoked IS NULL AND expires > ?3 AND leased_until <= ?3
            RETURNING leases, sealed";
        let look =
            "SELECT generation, sealed FROM broker_grants WHERE id = ?1 AND revoked IS NULL AND expires > ?2";
        let spend = move |tx: &mut Transaction<'_>| {
            let read = |row: &mut Row| -> Result<(u64, String), Fault> { Ok((row.take()?, row.take()?)) };
            if let Some((number, sealed)) =
                tx.first(lease, params![&id, generation, tx.now, tx.now + LEASE], read)?
            {
                return Ok(LeaseOutcome::Leased(GrantLease { id, generation, number }, sealed));
            }
            let found = tx.first(look, params![&id, tx.now], read)?;
            Ok(match found {
                Some((current, _)) if current == generation => LeaseOutcome::Busy,
                Some((current, sealed)) => LeaseOutcome::Spent(current, sealed),
                None => LeaseOutcome::Gone,
            })
        };
        self.worker.write(spend).await
    }

    /// Does nothing if the lease has ended, or another has replaced it.
    pub async fn renew_broker_lease(&self, lease: GrantLease) -> Result<()> {
        let sql =
            "UPDATE broker_grants SET leased_until = ?3 WHERE id = ?1 AND leases = ?2 AND leased_until > 0";
        self.worker.write(move |tx| tx.execute(sql, params![&lease.id, lease.number, tx.now + LEASE])).await
    }

    /// Spends the leased generation for good. False if the grant was revoked or advanced meanwhile.
    pub async fn advance_broker_grant(&self, grant: BrokerGrant, generation: u64) -> Result<bool> {
        let sql = "UPDATE broker_grants
            SET generation = ?2 + 1, leased_until = 0, caller = ?3, tenant = ?4, person = ?5, sealed = ?6, expires = ?7
            WHERE id = ?1 AND generation = ?2 AND revoked IS NULL RETURNING id";
        let advance = move |tx: &mut Transaction<'_>| {
            let BrokerGrant { id, holder, sealed, lifetime } = &grant;
            let (person, expires) = (person(holder), tx.now + *lifetime);
            let row = params![id, generation, &holder.caller, &holder.tenant, &person, sealed, expires];
            Ok(tx.first(sql, row, |_| Ok(()))?.is_some())
        };
        self.worker.write(advance).await
    }

    /// Lets the leased generation be spent again.
    pub async fn release_broker_grant(&self, lease: GrantLease, sealed: String) -> Result<()> {
        let sql = "UPDATE broker_grants SET leased_until = 0, sealed = ?4
            WHERE id = ?1 AND generation = ?2 AND leases = ?3 AND revoked IS NULL";
        let GrantLease { id, generation, number } = lease;
        self.worker.write(move |tx| tx.execute(sql, params![&id, generation, number, &sealed])).await
    }

    pub async fn revoke_broker_grant(&self, id: Digest, why: String) -> Result<()> {
        let sql = "UPDATE broker_grants SET revoked = ?1, sealed = NULL WHERE id = ?2 AND revoked IS NULL
            RETURNING id, caller, issuer, tenant, subject, person";
        self.worker.write(move |tx| revoke(tx, sql, params![tx.now, &id], None, Some(&why)).map(drop)).await
    }

    /// Those of one person or caller, or all. Returns how many there were.
    pub async fn revoke_broker_grants(&self, holder: Option<Party>, decider: Decider) -> Result<usize> {
        self.worker.write(move |tx| revoke_all(tx, holder.as_ref(), &decider)).await
    }

    /// The grants revoked since an earlier reading, or all that still matter. Returns this reading's time, too.
    pub async fn revoked_broker_grants(&self, since: Option<Timestamp>) -> Result<(Vec<Digest>, Timestamp)> {
        let read = move |tx: &mut Transaction<'_>| {
            let from = match since {
                Some(since) => Moment(since.as_microsecond()).before(COMMIT_LAG),
                None => tx.now.before(REVOCATION_MEMORY),
            };
            let revoked =
                tx.all("SELECT id FROM broker_grants WHERE revoked > ?1", params![from], Row::take)?;
            Ok((revoked, tx.now.timestamp()))
        };
        self.worker.read(read).await
    }
}

pub(super) fn revoke_all(
    tx: &mut Transaction<'_>,
    holder: Option<&Party>,
    by: &Decider,
) -> Result<usize, Fault> {
    let sql = "UPDATE broker_grants SET revoked = ?1, sealed = NULL WHERE revoked IS NULL AND expires > ?1
        AND (?2 IS NULL OR subject = ?2 OR person = ?3) AND (?4 IS NULL OR caller = ?4)
        RETURNING id, caller, issuer, tenant, subject, person";
    let (subject, caller) = match holder.cloned() {
        Some(Party::Person(name)) => (Some(name), None),
        Some(Party::Caller(name)) => (None, Some(name)),
        None => (None, None),
    };
    let person = subject.as_deref().map(text::lower_name);
    revoke(tx, sql, params![tx.now, &subject, &person, &caller], Some(by), by.reason.as_deref())
}

fn person(holder: &Principal) -> Option<String> {
    holder.name.as_deref().map(text::lower_name)
}

/// Runs a statement that revokes grants, and records each.
fn revoke(
    tx: &mut Transaction<'_>,
    sql: &'static str,
    params: &[Param<'_>],
    by: Option<&Decider>,
    reason: Option<&str>,
) -> Result<usize, Fault> {
    let read = |row: &mut Row| -> Result<(Digest, [Option<String>; 5]), Fault> {
        Ok((row.take()?, [row.take()?, row.take()?, row.take()?, row.take()?, row.take()?]))
    };
    let revoked = tx.all(sql, params, read)?;
    for (id, holder) in &revoked {
        let [caller, issuer, tenant, subject, person] = holder.each_ref().map(Option::as_deref);
        tx.audit_decision(Record {
            who: Who { caller, issuer, tenant, subject, person, ..Who::default() },
            name: Some(&id.short()),
            outcome: Some("revoked"),
            approver: by.map(|by| by.name.as_str()),
            approver_name: by.and_then(|by| by.shown_as.as_deref()),
            reason,
            ..Record::new(Event::SignIn)
        })?;
    }
    Ok(revoked.len())
}
