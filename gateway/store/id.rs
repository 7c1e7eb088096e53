//! Moments on the store's clock, and the ids made from them.

use std::{fmt, ops::Add, str::FromStr, time::Duration};

use jiff::Timestamp;
use serde::{Serialize, Serializer};

use super::{
    backend::{Cell, FromCell, Kind, Param, Typed},
    error::Fault,
};

/// Microseconds since 1970. With PostgreSQL the clock is the server's, so replicas need not agree on one.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Moment(pub i64);

/// An id is a moment above a tag of this many bits. Ids thus sort by age, which spares an index on
/// time, and unlike a counter they tell a caller nothing about other callers' traffic.
pub(super) const TAG_BITS: u32 = 11;

/// A reading of the store's clock.
#[derive(Debug, Clone, Copy)]
pub(super) struct Clock {
    pub now: Moment,
    /// No other connection that writes at this moment has the same.
    pub tag: i64,
}

impl Clock {
    /// `last` is the moment of the connection's previous id.
    pub fn new_id(self, last: &mut Moment) -> i64 {
        *last = self.now.max(Moment(last.0 + 1));
        last.first_id() | self.tag
    }
}

impl Moment {
    pub const PAST: Self = Self(0);
    pub const NEVER: Self = Self(i64::MAX);

    pub fn before(self, span: Duration) -> Self {
        Self(self.0.saturating_sub(micros(span)).max(0))
    }

    /// No id made at or after this moment is lower.
    pub fn first_id(self) -> i64 {
        self.0.saturating_mul(1 << TAG_BITS)
    }

    pub fn of_id(id: impl Into<i64>) -> Self {
        Self(id.into() >> TAG_BITS)
    }

    /// Zero if that is not later.
    pub fn until(self, later: Self) -> Duration {
        Duration::from_micros(later.0.saturating_sub(self.0).try_into().unwrap_or(0))
    }

    pub fn timestamp(self) -> Timestamp {
        Timestamp::from_microsecond(self.0).unwrap_or(Timestamp::MAX)
    }
}

impl Add<Duration> for Moment {
    type Output = Self;

    fn add(self, span: Duration) -> Self {
        Self(self.0.saturating_add(micros(span)))
    }
}

pub(super) fn micros(span: Duration) -> i64 {
    span.as_micros().try_into().unwrap_or(i64::MAX)
}

/// A stretch of a list that has the newest first.
#[derive(Debug, Clone)]
pub struct Window {
    /// `None` is all of them.
    pub tenant: Option<String>,
    /// Only lower ids are listed.
    pub before: i64,
    pub limit: usize,
}

impl Window {
    pub fn newest(limit: usize) -> Self {
        Self { tenant: None, before: i64::MAX, limit }
    }
}

#[derive(Debug, thiserror::Error)]
#[error("an id is 16 hex digits")]
pub struct NotAnId;

macro_rules! integer_columns {
    ($($name:ident)+) => {$(
        impl From<$name> for Param<'_> {
            fn from(value: $name) -> Self {
                Self::Integer(Some(value.0))
            }
        }

        impl From<Option<$name>> for Param<'_> {
            fn from(value: Option<$name>) -> Self {
                Self::Integer(value.map(|value| value.0))
            }
        }

        impl Typed for $name {
            const KIND: Kind = Kind::Integer;
        }

        impl Typed for Option<$name> {
            const KIND: Kind = Kind::Integer;
        }

        impl FromCell for $name {
            fn from_cell(cell: Cell) -> Result<Self, Fault> {
                i64::from_cell(cell).map(Self)
            }
        }
    )+};
}

macro_rules! ids {
    ($($name:ident)+) => {$(
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(pub(super) i64);

        impl From<$name> for i64 {
            fn from(id: $name) -> Self {
                id.0
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(out, "{:016x}", self.0)
            }
        }

        impl FromStr for $name {
            type Err = NotAnId;

            fn from_str(text: &str) -> Result<Self, NotAnId> {
                i64::from_str_radix(text.trim(), 16).map(Self).map_err(|_| NotAnId)
            }
        }

        impl Serialize for $name {
            fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
                out.collect_str(self)
            }
        }

        integer_columns!($name);
    )+};
}

integer_columns!(Moment);
ids!(CallId ApprovalId EntryId RecordId TrustId);

impl EntryId {
    /// Below that of every entry.
    pub const NONE: Self = Self(0);
}

impl CallId {
    pub fn started(self) -> Timestamp {
        Moment::of_id(self).timestamp()
    }
}
