//! The people who have called with tokens, and what each has called.

use std::{
    collections::{BTreeMap, HashSet},
    time::Duration,
};

use jiff::Timestamp;
use serde::Serialize;

use super::{
    Result, Store,
    backend::{Row, params},
    error::Fault,
    id::Moment,
    origin::{join_names, split_names},
    transaction::Transaction,
};
use crate::model::{Digest, ItemId, NameBearer};

/// For how long after a call it is remembered who made it.
const RETENTION: Duration = Duration::from_hours(90 * 24);

/// As their last token had it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct KnownPerson {
    pub issuer: String,
    pub tenant: String,
    pub subject: String,
    #[serde(rename = "person")]
    pub name: Option<String>,
    /// What every name claim said.
    #[serde(skip)]
    pub names: Vec<String>,
    pub groups: Vec<String>,
    pub last_call: Timestamp,
}

/// A person's last call of one item through one caller.
#[derive(Debug, Clone)]
pub struct PersonUsage {
    pub item: ItemId,
    pub caller: String,
    pub person: KnownPerson,
}

impl KnownPerson {
    pub fn shown_as(&self) -> &str {
        self.name.as_ref().unwrap_or(&self.subject)
    }

    fn bearer(&self) -> NameBearer {
        NameBearer { issuer: self.issuer.clone(), subject: self.subject.clone(), names: self.names.clone() }
    }

    fn id(&self) -> [u8; 32] {
        *Digest::of_parts([&self.issuer, &self.tenant, &self.subject]).as_bytes()
    }

    fn read(row: &mut Row) -> Result<Self, Fault> {
        Ok(Self {
            issuer: row.take()?,
            tenant: row.take()?,
            subject: row.take()?,
            name: row.take()?,
            names: split_names(row.take()?),
            groups: split_names(row.take()?),
            last_call: row.take::<Moment>()?.timestamp(),
        })
    }
}

macro_rules! select_usage {
    ($rest:literal) => {
        concat!(
            "SELECT item, caller, issuer, tenant, subject, person, names, group_names, person_usage.last_call
                FROM person_usage JOIN people ON people.id = person_id ",
            $rest
        )
    };
}

impl Store {
    pub async fn add_person_usage(&self, mut batch: Vec<PersonUsage>) -> Result<()> {
        // Of each the latest, and in one order, so that two replicas never wait for each other's rows.
        batch.sort_by_key(|used| used.person.last_call);
        let bearers = HashSet::<_>::from_iter(batch.iter().map(|used| used.person.bearer()));
        let (mut people, mut calls) = (BTreeMap::new(), BTreeMap::new());
        for PersonUsage { item, caller, person } in batch {
            calls.insert((item.to_string(), caller, person.id()), person.last_call.as_microsecond());
            people.insert(person.id(), person);
        }
        let add = move |tx: &mut Transaction<'_>| {
            let sql = "INSERT INTO people AS old VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8) ON CONFLICT (id) DO UPDATE
                SET person = coalesce(?5, old.person), names = coalesce(?8, old.names), group_names = ?6, last_call = ?7
                WHERE old.last_call < ?7";
            for (id, KnownPerson { issuer, tenant, subject, name, names, groups, last_call }) in &people {
                let (names, groups, time) =
                    (join_names(names), join_names(groups), last_call.as_microsecond());
                tx.execute(sql, params![&id[..], issuer, tenant, subject, name, &groups, time, &names])?;
            }
            let sql = "INSERT INTO person_usage AS old VALUES (?1, ?2, ?3, ?4)
                ON CONFLICT (item, caller, person_id) DO UPDATE SET last_call = ?4 WHERE old.last_call < ?4";
            calls.iter().try_for_each(|((item, caller, id), time)| {
                tx.execute(sql, params![item, caller, &id[..], *time])
            })
        };
        self.worker.write(add).await?;
        // They may have been suspended since they called.
        self.hold_suspended(Vec::from_iter(bearers)).await
    }

    pub async fn forget_absent_people(&self) -> Result<()> {
        let forget = |tx: &mut Transaction<'_>| {
            let oldest = tx.now.before(RETENTION);
            tx.execute("DELETE FROM people WHERE last_call < ?1", params![oldest])?;
            tx.execute("DELETE FROM person_usage WHERE last_call < ?1", params![oldest])
        };
        self.worker.write(forget).await
    }

    /// Those who called last come first.
    pub async fn people(&self) -> Result<Vec<KnownPerson>> {
        self.worker.read(all).await
    }

    /// Everyone who is on record as having called, or asked for an approval, with a token.
    pub async fn name_bearers(&self) -> Result<Vec<NameBearer>> {
        self.worker.read(name_bearers).await
    }

    /// Of these items, or of all.
    pub async fn person_usage(&self, items: Option<Vec<ItemId>>) -> Result<Vec<PersonUsage>> {
        let read = |row: &mut Row| {
            Ok(PersonUsage { item: row.parse()?, caller: row.take()?, person: KnownPerson::read(row)? })
        };
        let gather = move |tx: &mut Transaction<'_>| {
            let Some(items) = &items else { return tx.all(select_usage!(""), &[], read) };
            let mut usage = Vec::new();
            for item in items {
                usage.extend(tx.all(select_usage!("WHERE item = ?1"), params![&item.to_string()], read)?);
            }
            Ok(usage)
        };
        self.worker.read(gather).await
    }
}

pub(super) fn name_bearers(tx: &mut Transaction<'_>) -> Result<Vec<NameBearer>, Fault> {
    let sql = "SELECT issuer, subject, names FROM people
        UNION SELECT issuer, subject, names FROM approvals WHERE issuer IS NOT NULL AND subject IS NOT NULL";
    tx.all(sql, &[], |row| {
        Ok(NameBearer { issuer: row.take()?, subject: row.take()?, names: split_names(row.take()?) })
    })
}

fn all(tx: &mut Transaction<'_>) -> Result<Vec<KnownPerson>, Fault> {
    let sql = "SELECT issuer, tenant, subject, person, names, group_names, last_call FROM people ORDER BY last_call DESC";
    tx.all(sql, &[], KnownPerson::read)
}
