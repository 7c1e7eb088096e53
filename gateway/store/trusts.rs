//! Destinations that someone has trusted for one person and one tool, for a time.

use std::{str::FromStr, time::Duration};

use jiff::Timestamp;
use serde::Serialize;

use super::{
    Act, ApprovalId, Decider, HeldFlow, Origin, Result, Store, TrustId, Window,
    backend::{Row, params},
    error::Fault,
    history,
    id::Moment,
    origin::full_name,
    transaction::Transaction,
};
use crate::{
    config::parse_duration,
    model::{Digest, ItemId, text},
    record::{Record, Who},
};

/// What is to last longer belongs in the policies, where it is reviewed.
const MAX_TIME: Duration = Duration::from_hours(90 * 24);

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Trust {
    pub id: TrustId,
    pub item: ItemId,
    pub destination: String,
    pub expires: Timestamp,
    pub trusted_by: String,
    /// Set where `trusted_by` is a subject.
    pub trusted_by_name: Option<String>,
    /// The client that the call came from. The trust holds for the person's others too.
    pub caller: String,
    pub subject: Option<String>,
    pub person: Option<String>,
    pub issuer: Option<String>,
    pub tenant: Option<String>,
}

/// For how long a destination is trusted.
#[derive(Debug, Clone, Copy)]
pub struct TrustTime(Duration);

impl FromStr for TrustTime {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let time = parse_duration(text).filter(|time| !time.is_zero() && *time <= MAX_TIME);
        time.map(Self).ok_or("write a time of up to 90 days, such as 8h or 30d")
    }
}

macro_rules! with_columns {
    ($before:literal, $after:literal) => {
        concat!(
            $before,
            " id, item, destination, expires, trusted_by, trusted_by_name, caller, subject, person, issuer, tenant ",
            $after
        )
    };
}

impl Store {
    /// The destinations that are trusted for this person and tool now.
    pub async fn trusted(&self, person_id: Digest, item: &ItemId, counts_own: bool) -> Result<Vec<String>> {
        let sql = "SELECT destination FROM trusts
            WHERE person_id = ?1 AND item = ?2 AND expires > ?3 AND (is_own = 0 OR ?4 = 1)";
        let item = item.to_string();
        self.worker
            .read_for(person_id, move |tx| {
                tx.all(sql, params![&person_id, &item, tx.now, counts_own], Row::take)
            })
            .await
    }

    /// Those that are in force, of one subject if one is named.
    pub async fn trusts(&self, subject: Option<String>, window: Window) -> Result<Vec<Trust>> {
        let Window { tenant, before, limit } = window;
        let sql = with_columns!(
            "SELECT",
            "FROM trusts WHERE expires > ?1 AND (?2 IS NULL OR tenant = ?2) AND (?3 IS NULL OR subject = ?3)
                AND id < ?4 ORDER BY id DESC LIMIT ?5"
        );
        self.worker
            .read(move |tx| tx.all(sql, params![tx.now, &tenant, &subject, before, limit], Trust::read))
            .await
    }

    pub async fn trust(&self, id: TrustId) -> Result<Option<Trust>> {
        let sql = with_columns!("SELECT", "FROM trusts WHERE id = ?1 AND expires > ?2");
        self.worker.read(move |tx| tx.first(sql, params![id, tx.now], Trust::read)).await
    }

    /// Returns what it ended, or `None` if no such trust is in force.
    pub async fn end_trust(&self, id: TrustId, decider: Decider) -> Result<Option<Trust>> {
        let sql = with_columns!("DELETE FROM trusts WHERE id = ?1 AND expires > ?2 RETURNING", "");
        let end = move |tx: &mut Transaction<'_>| {
            let Some(trust) = tx.first(sql, params![id, tx.now], Trust::read)? else { return Ok(None) };
            history::add(tx, id, Act::TrustEnded, &decider)?;
            tx.audit_decision(trust.describe(decider.record("trust_ended")))?;
            Ok(Some(trust))
        };
        self.worker.write(end).await
    }
}

/// Trusts each destination that the approval's call is held for, in place of any earlier trust in it.
pub(super) fn add(
    tx: &mut Transaction<'_>,
    approval: ApprovalId,
    origin: &Origin,
    flow: &HeldFlow,
    decider: &Decider,
    TrustTime(time): TrustTime,
) -> Result<(), Fault> {
    let sql = with_columns!(
        "INSERT INTO trusts (id, person_id, item, destination, expires, trusted_by, is_own,
            caller, subject, person, issuer, tenant, trusted_by_name)
        VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12, ?13)
        ON CONFLICT (person_id, item, destination)
            DO UPDATE SET expires = ?5, trusted_by = ?6, is_own = ?7, trusted_by_name = ?13
        RETURNING",
        ""
    );
    tx.execute("DELETE FROM trusts WHERE expires <= ?1", params![tx.now])?;
    let until = format!("until {:.0}", (tx.now + time).timestamp());
    history::add(tx, approval, Act::Trusted, &Decider { reason: Some(until.clone()), ..decider.clone() })?;
    let Origin { caller, subject, person, tenant, .. } = origin;
    let (item, approval, by) = (&origin.item.to_string(), approval.to_string(), &decider.name);
    for destination in &flow.hold.destinations {
        let (id, expires, is_own) = (tx.new_id(), tx.now + time, origin.is_by(by));
        let (person_id, issuer) = (&flow.person_id, &flow.issuer);
        let row = params![
            id,
            person_id,
            item,
            destination,
            expires,
            by,
            is_own,
            caller,
            subject,
            person,
            issuer,
            tenant,
            &decider.shown_as
        ];
        let Some(trust) = tx.first(sql, row, Trust::read)? else { continue };
        let decision =
            Record { approval_id: Some(&approval), reason: Some(&until), ..decider.record("trusted") };
        tx.audit_decision(trust.describe(decision))?;
    }
    Ok(())
}

impl Trust {
    /// Whom it is for, as people call them.
    pub fn holder(&self) -> &str {
        self.person.as_ref().or(self.subject.as_ref()).unwrap_or(&self.caller)
    }

    /// Whether it is for this subject, name or caller, in any letter case.
    pub fn is_for(&self, name: &str) -> bool {
        self.subject.iter().chain(&self.person).chain([&self.caller]).any(|own| text::is_same_name(own, name))
    }

    /// Who trusted it, for people to read.
    pub fn decider(&self) -> String {
        full_name(&self.trusted_by, self.trusted_by_name.as_deref())
    }

    fn read(row: &mut Row) -> Result<Self, Fault> {
        Ok(Self {
            id: row.take()?,
            item: row.parse()?,
            destination: row.take()?,
            expires: row.take::<Moment>()?.timestamp(),
            trusted_by: row.take()?,
            trusted_by_name: row.take()?,
            caller: row.take()?,
            subject: row.take()?,
            person: row.take()?,
            issuer: row.take()?,
            tenant: row.take()?,
        })
    }

    fn describe<'a>(&'a self, record: Record<'a>) -> Record<'a> {
        let who = Who {
            caller: Some(&self.caller),
            subject: self.subject.as_deref(),
            person: self.person.as_deref(),
            issuer: self.issuer.as_deref(),
            tenant: self.tenant.as_deref(),
            ..Who::default()
        };
        Record { who, item: Some(&self.item), name: Some(&self.destination), ..record }
    }
}
