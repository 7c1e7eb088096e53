//! The three column types that the store uses, going in and coming out.

use std::{any::type_name, str::FromStr};

use bytes::Bytes;

use crate::{model::Digest, store::error::Fault};

/// Even a null has a type, as PostgreSQL requires.
#[derive(Debug, Clone, Copy)]
pub enum Param<'a> {
    Integer(Option<i64>),
    Text(Option<&'a str>),
    Blob(Option<&'a [u8]>),
}

#[derive(Debug, Clone, Copy)]
pub enum Kind {
    Integer,
    Text,
    Blob,
}

/// Says which [`Param`] its values become.
pub trait Typed {
    const KIND: Kind;
}

#[derive(Debug)]
pub enum Cell {
    Null,
    Integer(i64),
    Text(String),
    Blob(Vec<u8>),
}

/// Gives up its columns from left to right.
pub struct Row(std::vec::IntoIter<Cell>);

pub trait FromCell: Sized {
    fn from_cell(cell: Cell) -> Result<Self, Fault>;
}

macro_rules! params {
    ($($value:expr),* $(,)?) => { &[$($crate::store::backend::Param::from($value)),*] };
}

pub(crate) use params;

impl Row {
    pub fn new(cells: Vec<Cell>) -> Self {
        Self(cells.into_iter())
    }

    pub fn take<T: FromCell>(&mut self) -> Result<T, Fault> {
        T::from_cell(self.0.next().ok_or_else(unexpected::<T>)?)
    }

    pub fn parse<T: FromStr>(&mut self) -> Result<T, Fault> {
        self.take::<String>()?.parse().map_err(|_| unexpected::<T>())
    }
}

fn unexpected<T>() -> Fault {
    Fault::Corrupt(format!("a column does not hold the {} that it should", type_name::<T>()))
}

macro_rules! conversions {
    ($($source:ty => |$value:ident| $kind:ident($inner:expr);)+) => {$(
        impl<'a> From<$source> for Param<'a> {
            fn from($value: $source) -> Self {
                Self::$kind($inner)
            }
        }

        impl<'a> Typed for $source {
            const KIND: Kind = Kind::$kind;
        }
    )+};
}

conversions! {
    i64 => |value| Integer(Some(value));
    Option<i64> => |value| Integer(value);
    u64 => |value| Integer(Some(value.try_into().unwrap_or(i64::MAX)));
    usize => |value| Integer(Some(value.try_into().unwrap_or(i64::MAX)));
    bool => |value| Integer(Some(value.into()));
    &'a str => |value| Text(Some(value));
    &'a String => |value| Text(Some(value));
    &'a Option<String> => |value| Text(value.as_deref());
    &'a [u8] => |value| Blob(Some(value));
    Option<&'a [u8]> => |value| Blob(value);
    &'a Digest => |value| Blob(Some(value.as_bytes()));
}

macro_rules! readings {
    ($($target:ty: $variant:ident($value:ident) => $reading:expr;)+) => {$(
        impl FromCell for $target {
            fn from_cell(cell: Cell) -> Result<Self, Fault> {
                let reading = if let Cell::$variant($value) = cell { $reading } else { None };
                reading.ok_or_else(unexpected::<Self>)
            }
        }
    )+};
}

readings! {
    i64: Integer(value) => Some(value);
    u64: Integer(value) => value.try_into().ok();
    bool: Integer(value) => Some(value != 0);
    String: Text(value) => Some(value);
    Bytes: Blob(value) => Some(value.into());
    [u8; 32]: Blob(value) => value.try_into().ok();
    Digest: Blob(value) => <[u8; 32]>::try_from(value).ok().map(Digest::from);
}

impl<T: FromCell> FromCell for Option<T> {
    fn from_cell(cell: Cell) -> Result<Self, Fault> {
        match cell {
            Cell::Null => Ok(None),
            cell => T::from_cell(cell).map(Some),
        }
    }
}
